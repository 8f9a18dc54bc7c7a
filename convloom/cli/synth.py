"""`convloom synth`, and the tables of a synthesis report."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from convloom.cli.options import AsJson, Folder
from convloom.cli.tables import make_console, make_table, print_json
from convloom.compiler.design import Design
from convloom.compiler.open_synthesis import BITSTREAM_FILE, OpenSynthesis, synthesize_with_yosys
from convloom.compiler.synthesis import Synthesis, synthesize
from convloom.errors import CheckError, ProjectError
from convloom.host.rtl.yosys import Usage
from convloom.planner.target.families import read_family
from convloom.planner.target.resources import RESOURCE_LABELS
from convloom.util.tables import cell


class SynthesisTool(StrEnum):
    VITIS = "vitis"
    YOSYS = "yosys"


def command(
    folder: Folder,
    tool: Annotated[
        SynthesisTool | None,
        typer.Option(
            help="Vitis HLS on the C++, or Yosys on the Verilog of `convloom rtl`. Default: Vitis for AMD's chips."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read this csynth.xml, and run no tool.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace Verilog that was edited.")] = False,
    as_json: AsJson = False,
) -> None:
    """Synthesize the design, and set its resources beside the plan. For an ECP5 board, also make the bitstream."""
    design = Design.open(folder)
    family = read_family(design.folder / "hls")
    if family.vendor != "AMD" and (report or tool is SynthesisTool.VITIS):
        raise ProjectError(
            f"Vitis HLS does not know the {family.name}", remedy="leave out --tool and --report"
        )
    if report and tool is SynthesisTool.YOSYS:
        raise ProjectError(
            "--report reads a report of Vitis HLS", remedy="leave out --report or --tool yosys"
        )
    is_open = tool is SynthesisTool.YOSYS or family.vendor != "AMD"
    result = synthesize_with_yosys(design, force=force) if is_open else synthesize(design, report)
    if as_json:
        print_json(result.to_json())
    elif isinstance(result, OpenSynthesis):
        _show_yosys(result, design.plan, folder)
    else:
        _show_synthesis(result, design.plan)
    if result.misses:
        raise typer.Exit(CheckError.exit_code)


def _show_yosys(synthesis: OpenSynthesis, plan: Mapping[str, Any], folder: Path) -> None:
    console, routed = make_console(), synthesis.routed

    def row(name: str, found: Usage, planned: Mapping[str, int] | None) -> list[object]:
        estimates = {key: f" ({count:,})" for key, count in (planned or {}).items() if count is not None}
        return [name, *(f"{count:,}{estimates.get(key, '')}" for key, count in found._asdict().items())]

    rows = [row(*part) for part in synthesis.parts]
    rows += (
        row("The core", synthesis.total, plan["resources"] | {"flip_flops": plan.get("flip_flops")}),
        ["Its budget", *map(plan["budget"].get, RESOURCE_LABELS), ""],
    )
    if routed:
        whole = {key: count + plan["interconnect"][key] for key, count in plan["resources"].items()}
        rows.append(row("All, as placed", routed.placed, whole))
    console.print(make_table(("Part", *RESOURCE_LABELS.values(), "Flip-flops"), rows))
    others = "" if routed else " The vendor's counts will differ."
    console.print(f"Synthesized by {synthesis.version}, with the plan's estimates in brackets.{others}")
    if routed:
        path = routed.path
        place = f"in {cell(', '.join(synthesis.layers))}" if synthesis.layers else "outside the layers"
        console.print(
            f"Routed by {routed.version}: the clock reaches {routed.fmax_mhz:g} MHz, for the plan's "
            f"{plan['clock_mhz']:g}.\nThe longest path takes {path.ns:g} ns, {path.routing_ns:g} of them in wires. "
            f"It lies {place}{''.join(f', {part}' for part in path.parts)}"
            f"{': ' if path.lines else ''}{cell(', '.join(path.lines))}.",
            soft_wrap=True,
        )
    for miss in synthesis.misses:
        console.print(f"MISS: {miss}", soft_wrap=True)
    if not routed:
        verdict = f"The synthesized design {'misses' if synthesis.misses else 'keeps'} the budget."
    elif synthesis.misses:
        verdict = "No bitstream was written. Build again with a lower clock_mhz or budget."
    else:
        verdict = f"The design meets its clock and its budget. Wrote {folder / BITSTREAM_FILE}."
    console.print(verdict, style="bold", soft_wrap=True)


def _show_synthesis(synthesis: Synthesis, plan: Mapping[str, Any]) -> None:
    console, report = make_console(), synthesis.report
    loops = (
        (loop.module, loop.name, loop.trips, loop.depth, loop.interval, planned)
        for loop, planned in zip(report.loops, synthesis.planned_intervals, strict=True)
    )
    if report.loops:
        console.print(
            make_table(("Module", "Loop", "Trips", "Depth", "II", "Planned II"), loops, text_columns=2)
        )
    rows: list[tuple[object, ...]] = []
    for key, count in report.resources._asdict().items():
        estimate = plan["resources"][key]
        excess = f"{count - estimate:+,}" if count > estimate else ""
        rows.append((RESOURCE_LABELS[key], count, estimate, excess, plan["budget"][key]))
    rows.append(("Flip-flops", report.flip_flops, None, "", report.available_flip_flops))
    period = f"{report.estimated_ns:g} + {synthesis.routing_ns:g} for routing"
    rows.append(("Clock period in ns", period, f"{synthesis.planned_ns:.4g}", "", ""))
    headings = "", f"Synthesized ({cell(report.version)})", "Plan (estimated)", "Over the plan", "Budget"
    console.print(make_table(headings, rows))
    for miss in synthesis.misses:
        console.print(f"MISS: {cell(miss)}", soft_wrap=True)
    verdict = (
        f"has {len(synthesis.misses)} miss(es)"
        if synthesis.misses
        else "keeps the budget, the clock and every II"
    )
    console.print(f"The synthesized design {verdict}.", style="bold")
