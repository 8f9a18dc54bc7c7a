"""The tiled engine on ImageNet-size networks: audited cycles, and the processor time to plan, build and simulate.

python -m benchmarks.engine RESNET18 [--same-bits] [--topologies]

RESNET18 is the folder that projects/resnet18_camera/prepare.py wrote.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import convloom
from benchmarks import SHARED
from benchmarks.processes import command
from benchmarks.tables import LIMIT_HEADINGS, print_headings, print_row, report
from convloom.compiler.crosscheck import disagreements
from convloom.network.quantized import QuantizedEltwise
from tests.support.cases import CASES
from tests.support.engines import tiled_differences

KV260 = {"architecture": "tiled", "clock_mhz": 250, "budget.dsp": 1150}
PYNQ = {"architecture": "tiled", "board": "pynq-z2", "clock_mhz": 100, "budget.dsp": 220}
SIMULATED_FRAMES = 10
HEADINGS = (
    "Network | Cycles | Planned | DSP | BRAM18 | URAM | LUT | LUT floor | Fabric multipliers "
    "| DDR bytes | Saved by the sums | Problems"
)


class Network(NamedTuple):
    project: Path
    overrides: dict[str, Any]
    max_cycles: int


def networks(resnet18: Path) -> dict[str, Network]:
    return {
        "ResNet-18": Network(resnet18, KV260, 930_000),
        "`mobilenetv2`": Network(SHARED / "cases/mobilenetv2.yaml", KV260, 250_000),
        "`shufflenetv2`": Network(SHARED / "cases/shufflenetv2.yaml", KV260, 150_000),
        "ResNet-18, PYNQ-Z2": Network(resnet18, PYNQ, 6_500_000),
    }


def round_trip_bytes(plan: convloom.Plan) -> int:
    """What the sums would move if every branch were written to external memory and read back."""
    sums = (node for node in plan.model.graph.nodes if isinstance(node, QuantizedEltwise))
    return sum(2 * len(node.inputs) * node.shape.size for node in sums)


def audited(label: str, network: Network, folder: Path) -> bool:
    project = convloom.load(network.project, network.overrides)
    design = convloom.build(project, folder)  # which fails unless it is bit-exact and passes the audit
    audit = design.audit()
    assert audit.cycles_per_frame is not None
    problems = disagreements(audit, design.plan) + ["too slow"] * (
        audit.cycles_per_frame > network.max_cycles
    )
    counts = [audit.cycles_per_frame, design.plan["cycles_per_frame"], *audit.resources[:3]]
    counts += design.plan["resources"]["lut"], audit.resources.lut, audit.fabric_multipliers
    counts += audit.ddr_bytes_per_frame, round_trip_bytes(convloom.plan(project))
    print_row(label, *(f"{count:,}" for count in counts), "; ".join(problems) or "none")
    return not problems


def timed(resnet18: Path, scratch: Path) -> bool:
    built, cache = scratch / "timed", scratch / "cache"
    met = [report("ResNet-18 `plan`, s", command("plan", resnet18)[0], most=60)]
    seconds, megabytes = command("build", resnet18, "-o", built, cache=cache)
    met += [
        report("ResNet-18 cold `build`, s", seconds, most=180),
        report("The same, MB", megabytes, most=4000),
    ]
    pictures = np.random.default_rng(0).integers(0, 256, (SIMULATED_FRAMES, 224, 224, 3), np.uint8)
    np.save(scratch / "pictures.npy", pictures)
    seconds, _ = command(
        "run", built, scratch / "pictures.npy", "-o", scratch / "out.npz", "--jobs", 1, cache=cache
    )
    return all([*met, report("ResNet-18 C simulation, s for each frame", seconds / SIMULATED_FRAMES, most=2)])


def same_bits(name: str, scratch: Path) -> bool:
    stream = convloom.build(CASES[name].load(SHARED), scratch / "stream")
    differences = tiled_differences(stream, CASES[name], SHARED, scratch / "tiled")
    print(f"{name}: {'; '.join(differences) or 'the same bits in both architectures'}", flush=True)
    return not differences


def topology(name: str) -> bool:
    model = Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"
    samples = np.random.default_rng(0).normal(size=(8, 3, 224, 224)).astype(np.float32)
    plan = convloom.plan(convloom.load(model, {"board": "kv260", "calibration": samples}))
    print(f"{name}: {plan.cycles_per_frame:,} cycles (estimated)", flush=True)
    return plan.fits


def main(scratch: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("--same-bits", action="store_true", help="also build each stream case both ways")
    parser.add_argument("--topologies", action="store_true", help="also plan ResNet-50 and VGG-19")
    options = parser.parse_args()
    print_headings(HEADINGS)
    met = [
        audited(label, network, scratch / "built") for label, network in networks(options.resnet18).items()
    ]
    print_headings(LIMIT_HEADINGS)
    met.append(timed(options.resnet18, scratch))
    met += [same_bits(name, scratch) for name in CASES if options.same_bits]
    met += [topology(name) for name in ("resnet50", "vgg19") if options.topologies]
    return int(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
