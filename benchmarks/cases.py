"""Cycles, resources and accuracy of the real models, with every check that is too slow for the tests.

CONVLOOM_AMD_HEADERS=<folder> python -m benchmarks.cases [NAME...]
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import convloom
from convloom.crosscheck import disagreements
from convloom.host.audit import Audit, Conditions, Recording, judge, least_depths, record
from tests.cases import CASES, Case
from tests.designs import make_csim

SHARED = Path(__file__).resolve().parents[2] / "shared"
DOUBLED = Conditions(depth_factor=2)
MOST_SEARCHED_FIFOS = 70
HEADINGS = (
    "Case | Cycles | Latency | DSP | BRAM18 | URAM | LUT | LUT floor | Fabric multipliers | FIFO bits over least "
    "| serial-fallback cycles | Top-1 | Float | SQNR dB | Problems"
)


def fifo_excess(recording: Recording, audit: Audit) -> str:
    """The FIFOs' bits over the least that keep the rate at doubled depths. It takes many replays for each."""
    if recording.timetable is None or len(audit.fifos) > MOST_SEARCHED_FIFOS:
        return ""
    least = least_depths(recording.timetable, DOUBLED)
    held = sum(fifo.bits * fifo.depth for fifo in audit.fifos)
    return f"{held / sum(fifo.bits * least[fifo.name] for fifo in audit.fifos):.2f}"


def measure(case: Case, scratch: Path, amd_headers: str) -> tuple[list[str], list[str]]:
    """One row's cells, and its problems."""
    project = case.load(SHARED)
    convloom.build(project, scratch / "built")
    design = convloom.Design.open(shutil.move(scratch / "built", scratch / "moved"))
    recording = record(design.folder)
    audit, result = judge(recording), design.evaluate()

    problems = case.misses(audit.cycles_per_frame, result)
    for verdict in (audit, judge(recording, DOUBLED)):
        problems += [finding.message for finding in verdict.findings] + disagreements(verdict, design.plan)
    simulated, reference = (design.run(project.evaluation, on) for on in ("csim", "reference"))
    problems += [
        f"{name} is not exact" for name in reference if not np.array_equal(simulated[name], reference[name])
    ]
    for variables in ((), ("SANITIZE=1",), (f"HLS_INCLUDE={amd_headers}",)):
        if make_csim(design.folder, *variables).returncode:
            problems.append(" ".join(["make csim", *variables, "fails"]))

    simple = convloom.plan(Case(case.project, case.overrides | {"unroll": "serial-fallback"}).load(SHARED))
    *blocks, lut_floor = audit.resources
    counts = [audit.cycles_per_frame, audit.latency_cycles, *blocks]
    counts += design.plan["resources"]["lut"], lut_floor, audit.fabric_multipliers
    shares = ["" if share is None else f"{share:.2%}" for share in (result.top1, result.float_top1)]
    cells = [
        *(f"{count:,}" for count in counts),
        fifo_excess(recording, audit),
        f"{simple.cycles_per_frame:,}",
        *shares,
    ]
    return [*cells, f"{result.sqnr_db:.1f}"], problems


def main() -> int:
    amd_headers = os.environ.get("CONVLOOM_AMD_HEADERS") or sys.exit(__doc__)
    print(f"| {HEADINGS} |\n|{'---|' * (HEADINGS.count('|') + 1)}")
    failed = False
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            cells, problems = measure(CASES[name], Path(scratch), amd_headers)
        print("|", " | ".join([name, *cells, "; ".join(problems) or "none"]), "|", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
