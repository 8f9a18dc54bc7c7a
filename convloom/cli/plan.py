"""`convloom plan`, and the tables of a plan."""

from convloom.cli.options import AsJson, BoardName, Calibration, Fps, ProjectPath, Sets, load_project
from convloom.cli.tables import cell, make_console, make_table, print_json
from convloom.compiler.build import plan
from convloom.planner.board_limits import clock_note
from convloom.planner.limits import LIMITS
from convloom.planner.link import link_note
from convloom.planner.plan import LayerPlan, Plan
from convloom.planner.target.resources import RESOURCE_LABELS
from convloom.planner.tiled.plan import TiledPlan


def command(
    project: ProjectPath,
    board: BoardName = None,
    calibration: Calibration = None,
    sets: Sets = None,
    as_json: AsJson = False,
    fps: Fps = None,
) -> None:
    """Will it fit, how fast, and what limits it. Writes nothing."""
    planned = plan(load_project(project, board, calibration, sets, fps))
    if as_json:
        print_json(planned.to_json())
    if planned.problem:
        raise planned.problem
    if not as_json:
        show_plan(planned)


def show_plan(plan: Plan) -> None:
    console = make_console()
    if isinstance(plan, TiledPlan):
        _show_tiles(plan)
    else:
        _show_lanes(plan)
    _show_resources(plan)
    console.print(
        f"It fits the {cell(plan.board.name)}: {plan.cycles_per_frame:,} cycles per frame, "
        f"{plan.frames_per_second:,.1f} frames/s at {plan.clock_mhz:g} MHz, latency {plan.latency_cycles:,} cycles.",
        style="bold",
    )
    if note := clock_note(plan.board.pll_mhz, plan.clock_mhz) or link_note(plan.link):
        console.print(note)
    if plan.reason:
        console.print(f"It is a {plan.architecture} design: {plan.reason}.")
    gap = plan.cycles_per_frame / plan.bound_cycles - 1
    if plan.limited_by == "area":
        console.print(
            f"No smaller design was found that is fast enough. Its area is {plan.area:.1%} of the chip."
        )
    else:
        console.print(f"Limited by {LIMITS[plan.limited_by]}. The gap to the search's bound is {gap:.1%}.")
    if check := plan.loss_check:
        bits = " ".join(str(layer.weight_bits) for layer in plan.layers if layer.weight_bits)
        console.print(
            f"Policy auto chose the weight bits {bits}: {plan.weight_bytes:,} bytes. On {check.samples:,} held-out "
            f"samples the estimated loss is {check.loss:.2f} {check.measure}, and the limit is {check.max_loss:g}."
        )
    if plan.host_ops:
        console.print(f"On the host: {', '.join(plan.host_ops)}.")
    for name, macs in plan.model.host_macs.items():
        console.print(
            f"The host's product {cell(name)} takes {macs:,} MACs per frame, and the hardware {plan.macs:,}."
        )


def _show_lanes(plan: Plan) -> None:
    rows = (
        (
            layer.name,
            "x".join(map(str, layer.lanes or ())),
            layer.macs or "",
            layer.cycles,
            layer.resources.dsp,
            layer.resources.bram18,
            layer.resources.lut,
        )
        for layer in plan.layers
    )
    make_console().print(make_table(("Layer", "Lanes", "MACs", "Cycles", "DSP", "BRAM18", "LUT"), rows))
    make_console().print("Lanes are window x in x out x pixels. Every figure is estimated.")


def _show_tiles(plan: TiledPlan) -> None:
    console, array = make_console(), plan.engine.hardware.array
    rows = (_tile_row(layer) for layer in plan.layers if layer.tile)
    console.print(
        make_table(("Layer", "Tile", "Output", "Cycles", "Im", "TP", "AP", "Wall"), rows, text_columns=3)
    )
    memory_wall, compute_wall, threshold = plan.roofline
    console.print(
        "Tiles are m x n x rows x cols. Im is in operations per byte, TP and AP in GOP/s. Every figure is estimated.\n"
        f"The array has {array.pixels} pixels x {array.channels} inputs x {array.channels} outputs. "
        f"MB {memory_wall / 1e9:,.2f} GB/s, CB {compute_wall / 1e9:,.1f} GOP/s, "
        f"It {threshold:,.1f} operations per byte."
    )


def _tile_row(layer: LayerPlan) -> tuple[object, ...]:
    assert layer.tile
    row = layer.name, "x".join(map(str, layer.tile[:4])), layer.tile.home, layer.cycles
    if not layer.roofline:
        return row
    intensity, theoretical, attainable, wall = layer.roofline
    return *row, f"{intensity:,.0f}", f"{theoretical / 1e9:,.1f}", f"{attainable / 1e9:,.1f}", wall


def _show_resources(plan: Plan) -> None:
    columns = {"Design": plan.resources, "Budget": plan.budget}
    if any(plan.interconnect):
        columns |= {"Interconnect": plan.interconnect, "Total": plan.resources.plus(plan.interconnect)}
    columns["Board"] = plan.board.resources
    rows = zip(RESOURCE_LABELS.values(), *columns.values(), strict=True)
    make_console().print(make_table(("Resource", *columns), rows))
