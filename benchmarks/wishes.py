"""Designs for the least area or latency: cycles from the Verilog, and resources from Yosys.

python -m benchmarks.wishes [NAME...] [--resnet18 RESNET18] [--da4ml]    the cases, or those that are named
python -m benchmarks.wishes --sweep                                      `--fps` beside a sweep of budgets

RESNET18 is as projects/resnet18_camera/prepare.py wrote it. Its frame is too long for Verilator, so it is audited.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import convloom
from benchmarks import SHARED, da4ml_peer
from benchmarks.scoring import quantized
from benchmarks.tables import print_headings, print_row
from convloom.compiler.open_synthesis import synthesize_with_yosys
from convloom.compiler.rtl import make_rtl
from convloom.planner.planning import choose_design
from convloom.planner.request import Request
from convloom.planner.target.boards import find_board

_EXAMPLE = Path(__file__).parents[1] / "projects/fashion_resnet"
_CASES = SHARED / "cases"
_AREA, _LATENCY = {"optimize": "area"}, {"optimize": "latency"}
CASES: dict[str, tuple[Path, dict[str, Any]]] = {
    "fashion_resnet": (_EXAMPLE, _AREA | {"min_fps": 30}),
    "jet_qonnx": (_CASES / "jet_qonnx.yaml", _LATENCY),
    "tfc_binary_qonnx": (_CASES / "tfc_binary_qonnx.yaml", _AREA | {"board": "kv260", "min_fps": 3_900_000}),
    "resnet8": (_CASES / "resnet8.yaml", _LATENCY),
}
_SWEPT = _EXAMPLE, _CASES / "resnet8.yaml", _CASES / "mnist.yaml"
_DSP_SHARES = 2, 4, 7, 12, 20, 35, 55, 80
_RATES = 5


def measure(name: str, project: convloom.Project, *, simulates: bool = True) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        design = convloom.build(project, Path(scratch, "built"))
        rtl = make_rtl(design, None, force=False) if simulates else None
        timed, plan = rtl or design.audit(), design.plan
        total = synthesize_with_yosys(design).total
    cycles = (f"{getattr(timed, key) or 0:,}" for key in ("cycles_per_frame", "latency_cycles"))
    counts = (
        f"{getattr(total, key):,} ({plan['resources'][key]:,})" for key in ("dsp", "bram18", "uram", "lut")
    )
    print_row(f"`{name}`", plan["board"], plan["architecture"], *cycles, *counts)
    return not rtl or rtl.passed


def sweep(path: Path) -> bool:
    """Whether, at each rate, the design for the least area is no larger than any that a budget gives."""
    project = convloom.load(path)
    model, board = quantized(project), find_board(project.settings.board)

    def planned(**keys: Any) -> convloom.Plan:
        settings = convloom.load(path, keys).settings
        return choose_design(Request(model=model, layer_macs={}, settings=settings, board=board))

    plans = [
        planned(architecture=architecture, budget={"dsp": f"{share}%"})
        for architecture in ("stream", "tiled")
        for share in _DSP_SHARES
    ]
    plans = [plan for plan in plans if plan.fits]
    met = True
    for rate in np.geomspace(30, 0.99 * max(plan.frames_per_second for plan in plans), _RATES):
        found = planned(optimize="area", min_fps=float(rate))
        rival = min((plan for plan in plans if plan.frames_per_second >= rate), key=lambda plan: plan.area)
        print_row(
            f"`{path.stem}`", f"{rate:,.0f}", found.architecture, f"{found.area:.2%}", f"{rival.area:.2%}"
        )
        met &= found.frames_per_second >= rate and found.area <= rival.area
    return met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("--da4ml", action="store_true", help="also synthesize da4ml's Verilog of jet_qonnx")
    parser.add_argument("--sweep", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", convloom.ConvloomWarning)
    if options.sweep:
        print_headings("Model | Frames/s | Architecture | Area | Least area in the sweep")
        return int(not min(map(sweep, _SWEPT)))
    print_headings(
        "Case | Board | Architecture | Cycles | Latency | DSP (plan) | BRAM18 (plan) | URAM (plan) | LUT (plan)"
    )
    passed = [measure(name, convloom.load(*CASES[name])) for name in options.names or CASES]
    if options.resnet18:
        measure("resnet18", convloom.load(options.resnet18, _AREA | {"min_fps": 30}), simulates=False)
    if options.da4ml:
        plan = convloom.plan(convloom.load(*CASES["jet_qonnx"]))
        usage = da4ml_peer.synthesized(plan.model, plan.board.family)
        print_row("`jet_qonnx` by da4ml", plan.board.name, "", "", "", *(f"{count:,}" for count in usage[:4]))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
