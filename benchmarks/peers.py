"""Convloom beside its peers: audited cycles beside published designs, and simulation beside hls4ml and onnxruntime.

python -m benchmarks.peers RESNET18 [--hls4ml VENV] [--only hardware|simulation]

RESNET18 is the folder that projects/resnet18_camera/prepare.py wrote. VENV is made if it does not exist.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # every time is for one core

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnxruntime import quantization

import convloom
from benchmarks import SHARED
from benchmarks.cases import EVERY_CASE
from benchmarks.engine import networks
from benchmarks.processes import command
from benchmarks.tables import print_headings, print_row
from benchmarks.tool_time import PICTURES, hls4ml
from convloom.compiler.build import run_build
from convloom.compiler.crosscheck import disagreements
from convloom.compiler.design import MODEL_FOLDER
from convloom.data import open_samples
from convloom.evaluate.running import Engine
from convloom.network.storage import load_model
from tests.support.cases import Case

RESNET18_FRAMES = 16
RUNS = 3

# docs/figures.md gives the sources.
NN2FPGA_RESNET8 = "NN2FPGA: 8,291 cycles, 767 DSPs, 55.4k LUTs"
NN2FPGA_RESNET20 = "NN2FPGA: 32,890 cycles, 636 DSPs, 65.0k LUTs"


class Row(NamedTuple):
    label: str
    project: convloom.Project
    max_cycles: float | None
    published: str
    case: Case | None = None  # which has the accuracy to keep


def hardware_rows(resnet18: Path) -> Iterator[Row]:
    most = "95% of DSPs, 85% of LUTs"
    for name, label, limit, published in (
        ("resnet8_767", "`resnet8`, 767 DSPs", 8_192, NN2FPGA_RESNET8),
        ("resnet8_most", f"`resnet8`, {most}", 5_500, NN2FPGA_RESNET8),
        ("resnet20", "`resnet20`, 636 DSPs", 32_768, NN2FPGA_RESNET20),
        ("resnet20_most", f"`resnet20`, {most}", 18_700, NN2FPGA_RESNET20),
        ("vww", "`vww`, 626 DSPs", 7_500, "fpgaConvNet, ZC706: a latency of 144,061 cycles, 564 DSPs"),
    ):
        yield Row(label, EVERY_CASE[name].load(SHARED), limit, published, EVERY_CASE[name])
    for name, cycles in (("ResNet-18", 1_403_000), ("`mobilenetv2`", 891_000)):
        path, overrides, limit = networks(resnet18)[name]
        published = f"DPU B4096: {cycles:,} cycles, about 690 DSPs at twice the clock"
        yield Row(f"{name}, tiled, 1,150 DSPs", convloom.load(path, overrides), limit, published)


def hardware(row: Row, folder: Path) -> bool:
    build = run_build(row.project, folder, force=False)  # which fails unless it is exact and passes the audit
    audit, cycles = build.audit, build.audit.cycles_per_frame
    assert cycles is not None
    result = (
        build.design.evaluate(row.project.evaluation, "reference", jobs=1) if row.case else build.accuracy
    )
    problems = disagreements(audit, build.design.plan) + (row.case.misses(0, result) if row.case else [])
    problems += ["MISSED"] * (cycles > (row.max_cycles or cycles))
    counts = cycles, audit.resources.dsp, build.plan.resources.lut, audit.fabric_multipliers
    accuracy = (
        f"{result.sqnr_db:.1f} dB" if result.top1 is None else f"{result.top1:.1%} ({result.float_top1:.1%})"
    )
    goal = "; ".join([f"{row.max_cycles:,}", *problems] if row.max_cycles else problems)
    print_row(row.label, *(f"{count:,}" for count in counts), accuracy, goal, row.published)
    return not problems


def rate(work: Callable[[], object], frames: int) -> float:
    """Frames for each second of processor time: the median of a few runs."""
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return frames / float(np.median(seconds))


def our_rate(folder: Path, pictures: Any, on: Engine) -> float:
    design = convloom.Design.open(folder)
    return rate(lambda: design.run(pictures, on, jobs=1), len(pictures))


def onnxruntime_rate(folder: Path, project: convloom.Project, pictures: Any) -> float:
    """Its own static quantization of the same float model, on the same calibration data."""
    model = load_model(folder / MODEL_FOLDER)

    def feeds(source: Any) -> list[dict[str, Any]]:
        samples = open_samples(source, model.model_input, model.input).load().samples
        return [{model.model_input.name: sample} for sample in model.float_input(samples)]

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        waiting = iter(feeds(project.calibration))

        def get_next(self) -> dict[str, Any] | None:
            return next(self.waiting, None)

    target, kinds = folder.with_suffix(".int8.onnx"), quantization.QuantType
    quantization.quant_pre_process(folder / MODEL_FOLDER / "float.onnx", target, skip_symbolic_shape=True)
    quantization.quantize_static(target, target, Reader(), per_channel=True, activation_type=kinds.QUInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, inputs = onnxruntime.InferenceSession(target, options), feeds(pictures)
    return rate(lambda: [session.run(None, feed) for feed in inputs], len(inputs))


def timing(label: str, ours: float, goal: str, met: bool, peers: str) -> bool:
    print_row(label, f"{ours:,.1f}", goal + ("" if met else "; MISSED"), peers)
    return met


def resnet8_simulation(venv: Path, scratch: Path) -> list[bool]:
    pictures = np.load(PICTURES)["images"]
    with hls4ml(venv, scratch / "hls4ml") as simulate:
        peer = simulate(len(pictures))
    peer_seconds, theirs = peer["seconds"], peer["frames_per_second"]
    path, built, cache = SHARED / "cases/resnet8.yaml", scratch / "resnet8", scratch / "cache"
    seconds = command("build", path, "-o", built, cache=cache)[0]
    seconds += command("eval", built, PICTURES, "--jobs", 1, cache=cache)[0]
    ours, integer = (
        our_rate(built, pictures, "reference"),
        onnxruntime_rate(built, convloom.load(path), pictures),
    )
    peers = f"hls4ml: {theirs:.1f}, so {ours / theirs:.0f} times; onnxruntime int8: {integer:,.0f}"
    met = [timing("ResNet-8 reference, frames/s", ours, "100 times hls4ml", ours >= 100 * theirs, peers)]
    top1 = convloom.Design.open(built).evaluate(PICTURES, "reference", jobs=1).top1
    label = f"ResNet-8 from its file to 1,000 frames scored (top-1 {top1:.1%}), cold, s"
    peers = f"hls4ml {peer['version']}: {peer_seconds:.0f} (top-1 {peer['top1']:.1%})"
    return [*met, timing(label, seconds, "a fifth of hls4ml's", seconds <= peer_seconds / 5, peers)]


def resnet18_simulation(resnet18: Path, built: Path) -> list[bool]:
    project = convloom.load(resnet18, networks(resnet18)["ResNet-18"].overrides)
    convloom.build(project, built)
    pictures = np.random.default_rng(0).integers(0, 256, (RESNET18_FRAMES, 224, 224, 3), np.uint8)
    peers = f"onnxruntime int8: {onnxruntime_rate(built, project, pictures):,.0f}"
    simulated, reference = our_rate(built, pictures[:4], "csim"), our_rate(built, pictures, "reference")
    return [
        timing("ResNet-18 C simulation, frames/s", simulated, "1", simulated >= 1, peers),
        timing("ResNet-18 reference, frames/s", reference, "5", reference >= 5, peers),
    ]


def main(scratch: Path) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("--hls4ml", type=Path, metavar="VENV", default=Path("out/hls4ml"))
    parser.add_argument("--only", choices=("hardware", "simulation"))
    options = parser.parse_args()
    os.environ["CONVLOOM_CACHE"] = str(scratch / "cache")
    logging.disable(logging.WARNING)  # onnxruntime's advice
    met = []
    if options.only != "hardware":
        print_headings("On one core | Convloom | Goal | Peers, in the same run")
        met += resnet8_simulation(options.hls4ml.absolute(), scratch)
        met += resnet18_simulation(options.resnet18, scratch / "resnet18")
    if options.only != "simulation":
        print_headings(
            "KV260, 8 bits | Cycles | DSP | LUT | Fabric multipliers | Top-1 (float), or SQNR | Goal | Published"
        )
        met += [hardware(row, scratch / "built") for row in hardware_rows(options.resnet18)]
    return int(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
