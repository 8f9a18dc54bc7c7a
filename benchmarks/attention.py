"""Networks with attention or LayerNorm on a KV260's engine: audited cycles, and top-1 beside float.

python -m benchmarks.attention RESNET18 MODELS [--pictures PICTURES] [--only NAME...]

The calibration pictures are those of RESNET18, as projects/resnet18_camera/prepare.py wrote it. The exports are kept
in the folder MODELS. PICTURES is as for benchmarks.imagenet.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import convloom
from benchmarks.imagenet import measure, sample_pictures
from benchmarks.tables import print_headings, print_row
from benchmarks.zoo import EXPORTERS, timm_project, yolo_project
from convloom.compiler.crosscheck import disagreements

MAX_CYCLES = {
    "deit_tiny_patch16_224.fb_in1k": 1_100_000,
    "convnext_atto.d2_in1k": 700_000,
    "yolo11n": 2_600_000,
    "mobilevit_xxs": math.inf,
}
MAX_LOSS = 0.015


def audited(name: str, exporter: str, project: convloom.Project, pictures: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        design = convloom.build(project, Path(scratch, "built"))  # which fails unless it is bit-exact
        audit, plan = design.audit(), design.plan
    assert audit.cycles_per_frame is not None
    problems = disagreements(audit, plan) + ["too slow"] * (audit.cycles_per_frame > MAX_CYCLES[name])
    counts = audit.cycles_per_frame, plan["cycles_per_frame"], *audit.resources[:3], plan["resources"]["lut"]
    scores = ["", ""]
    if pictures:
        result = measure(project, pictures)
        assert result.top1 is not None and result.float_top1 is not None
        scores = [f"{result.top1:.1%}", f"{result.float_top1:.1%}"]
        problems += ["inaccurate"] * (round(result.float_top1 - result.top1, 6) > MAX_LOSS)
    print_row(
        f"`{name}`", exporter, *(f"{count:,}" for count in counts), *scores, "; ".join(problems) or "none"
    )
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("--pictures", type=sample_pictures, default=[], metavar="PICTURES")
    parser.add_argument("--only", nargs="+", choices=MAX_CYCLES, default=MAX_CYCLES, metavar="NAME")
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)
    calibration, met = options.resnet18 / "calibration", []
    print_headings(
        "Network | Exporter | Cycles | Planned | DSP | BRAM18 | URAM | LUT | Top-1 | Float | Problems"
    )
    for name in options.only:
        if name.startswith("yolo"):
            met.append(audited(name, "its own", yolo_project(name, calibration, options.models), []))
            continue
        for exporter in EXPORTERS:
            project = timm_project(name, exporter, calibration, options.models)
            met.append(audited(name, exporter, project, options.pictures if "." in name else []))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
