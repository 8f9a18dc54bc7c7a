"""`convloom audit`, and the tables of an audit."""

from collections.abc import Mapping
from typing import Any

import typer

from convloom.cli.options import AsJson, Folder
from convloom.cli.tables import make_console, make_table, print_json
from convloom.compiler.design import Design
from convloom.errors import CheckError
from convloom.host.audit import Audit
from convloom.planner.target.resources import RESOURCE_LABELS
from convloom.util.tables import cell


def command(folder: Folder, as_json: AsJson = False) -> None:
    """Hardware checks on the C++ as it stands in the folder, hand edits included."""
    design = Design.open(folder)
    result = design.audit()
    if as_json:
        print_json(result.to_json())
    else:
        _show_audit(result, design.plan)
    if not result.passed:
        raise typer.Exit(CheckError.exit_code)


def _show_audit(audit: Audit, plan: Mapping[str, Any]) -> None:
    console = make_console()
    fifos = {fifo.name: fifo for fifo in audit.fifos}
    rows = (
        (
            process.name,
            process.iterations_per_frame,
            process.interval,
            None if process.busy_share is None else f"{process.busy_share:.0%}",
            process.dsp,
            ", ".join(
                f"{cell(fifos[name].peak)}/{fifos[name].depth:,}"
                for name in process.beats_written
                if name in fifos
            ),
        )
        for process in audit.processes
    )
    if audit.processes:
        console.print(make_table(("Process", "Iterations", "II", "Busy", "DSP", "FIFO peak/depth"), rows))
        show_beside_plan(audit, plan)
    for finding in audit.findings:
        text = f"{finding.file}:{finding.line}: {finding.message} [{finding.rule}]\n  fix: {finding.remedy}"
        console.print(text, soft_wrap=True)
    verdict = (
        "The audit passes." if audit.passed else f"The audit fails, with {len(audit.findings)} finding(s)."
    )
    console.print(verdict, style="bold")


def show_beside_plan(audit: Audit, plan: Mapping[str, Any]) -> None:
    figures = {
        "cycles_per_frame": "Cycles per frame",
        "latency_cycles": "Latency in cycles",
        "ddr_bytes_per_frame": "DDR bytes per frame",
        "fabric_multipliers": "Fabric multipliers",
    }
    rows = [(label, getattr(audit, key), plan[key], "") for key, label in figures.items()]
    for key, count in audit.resources._asdict().items():
        label = "LUTs (audit: a floor)" if key == "lut" else RESOURCE_LABELS[key]
        rows.append((label, count, plan["resources"][key], plan["budget"][key]))
    make_console().print(make_table(("", "Audit (simulated)", "Plan (estimated)", "Budget"), rows))
