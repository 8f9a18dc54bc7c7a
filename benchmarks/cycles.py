"""Audited cycles and synthesized LUTs on a KV260, beside their goals and the peers' published designs.

python -m benchmarks.cycles RESNET18 MODELS PICTURES [--only NAME...] [--estimated-luts]

RESNET18 is the folder that projects/resnet18_camera/prepare.py wrote. timm's exports are kept in the folder MODELS.
PICTURES is as for benchmarks.imagenet.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import convloom
from benchmarks import SHARED
from benchmarks.cases import EVERY_CASE
from benchmarks.engine import networks
from benchmarks.imagenet import MAX_HELD_OUT_LOSS, calibration_folder, loss, measure_held_out, sample_pictures
from benchmarks.tables import print_headings, print_row
from benchmarks.zoo import timm_project
from convloom.compiler.build import Build, run_build
from convloom.compiler.crosscheck import disagreements
from convloom.compiler.open_synthesis import synthesize_with_yosys
from convloom.evaluate.evaluation import Evaluation

# docs/figures.md gives the sources.
PUBLISHED = {
    "resnet8_767": "NN2FPGA: 8,291 cycles, 767 DSPs, 55.4k LUTs",
    "resnet20": "NN2FPGA: 32,890 cycles, 636 DSPs, 65.0k LUTs",
    "resnet8_4bit_794": "NN2FPGA: 4,096 cycles, 794 DSPs, 40.4k LUTs",
    "resnet8_auto": "",
    "vww": "fpgaConvNet, ZC706: a latency of 144,061 cycles, 564 DSPs",
    "resnet18": "DPU B4096: 1,403,000 cycles",
    "resnet50": "DPU B4096: 3,030,000 cycles",
    "mobilenetv2": "DPU B4096: 891,000 cycles",
    "efficientnet_b0": "",
    "mobilenetv3_small": "",
}
TRAINED = {  # timm's name, and the goal
    "resnet50": ("resnet50.a1_in1k", 2_200_000),
    "efficientnet_b0": ("efficientnet_b0.ra_in1k", 550_000),
    "mobilenetv3_small": ("mobilenetv3_small_100.lamb_in1k", 130_000),
}


class Row(NamedTuple):
    project: convloom.Project
    max_cycles: float
    score: Callable[[Build], tuple[Evaluation, list[str]]]  # and what that misses


def stream_row(name: str) -> Row:
    case = EVERY_CASE[name]
    project = case.load(SHARED)

    def score(build: Build) -> tuple[Evaluation, list[str]]:
        result = build.design.evaluate(project.evaluation, "reference", jobs=1)
        return result, case.misses(0, result)

    return Row(project, case.max_cycles, score)


def engine_row(name: str, resnet18: Path) -> Row:
    path, overrides, goal = networks(resnet18)["ResNet-18" if name == "resnet18" else f"`{name}`"]
    budget = {"budget.lut": 65_000} if name == "resnet18" else {}
    return Row(convloom.load(path, overrides | budget), goal, lambda build: (build.accuracy, []))


def trained_row(name: str, models: Path, pictures: list[Path], scratch: Path) -> Row:
    model, goal = TRAINED[name]
    calibration = calibration_folder(pictures, scratch / "calibration")

    def score(build: Build) -> tuple[Evaluation, list[str]]:
        result = measure_held_out(build.plan.model, pictures)
        return result, ["top-1"] * (loss(result) > MAX_HELD_OUT_LOSS)

    return Row(timm_project(model, "torchscript", calibration, models), goal, score)


def measure(name: str, row: Row, folder: Path, *, synthesizes: bool) -> bool:
    build = run_build(row.project, folder, force=False)  # which fails unless it is exact and passes the audit
    audit, plan, cycles = build.audit, build.plan, build.audit.cycles_per_frame
    assert cycles is not None
    result, missed = row.score(build)
    missed += disagreements(audit, build.design.plan) + ["cycles"] * (cycles > row.max_cycles)
    luts = f"({plan.resources.lut:,})"
    if synthesizes:
        total = synthesize_with_yosys(build.design).total
        missed += ["LUTs"] * (total.lut > plan.budget.lut) + ["DSPs"] * (total.dsp > plan.budget.dsp)
        luts = f"{total.lut:,} {luts}"
    accuracy = (
        f"{result.sqnr_db:.1f} dB" if result.top1 is None else f"{result.top1:.1%} ({result.float_top1:.1%})"
    )
    print_row(
        f"`{name}`",
        f"{plan.budget.dsp:,} DSPs, {plan.budget.lut:,} LUTs",
        f"{cycles:,}",
        f"{row.max_cycles:,}" + (f"; MISSED: {', '.join(missed)}" if missed else ""),
        f"{audit.resources.dsp:,}",
        luts,
        accuracy,
        PUBLISHED[name],
    )
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("pictures", type=sample_pictures, metavar="PICTURES")
    parser.add_argument("--only", nargs="+", choices=PUBLISHED, default=PUBLISHED, metavar="NAME")
    parser.add_argument(
        "--estimated-luts", action="store_true", help="leave out Yosys, which takes minutes for each"
    )
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)
    print_headings("Case | Budget | Cycles | Goal | DSP | LUT (planned) | Top-1 (float), or SQNR | Published")
    met = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            if name in TRAINED:
                row = trained_row(name, options.models, options.pictures, Path(scratch))
            else:
                row = stream_row(name) if name in EVERY_CASE else engine_row(name, options.resnet18)
            met.append(measure(name, row, Path(scratch, "built"), synthesizes=not options.estimated_luts))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
