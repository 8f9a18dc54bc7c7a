"""`convloom plan`, and the tables of a plan."""

from convloom.cli.options import AsJson, BoardName, Calibration, Fps, ProjectPath, Sets, load_project
from convloom.cli.tables import make_console, make_table, print_json
from convloom.compiler.planning import plan
from convloom.planner.board_limits import clock_note
from convloom.planner.link import link_note
from convloom.planner.plan import Plan
from convloom.planner.tiled.plan import TiledPlan
from convloom.planner.words.limits import LIMITS
from convloom.planner.words.tables import layer_table, resource_table, verdict
from convloom.util.tables import cell


def command(
    project: ProjectPath,
    board: BoardName = None,
    calibration: Calibration = None,
    sets: Sets = None,
    as_json: AsJson = False,
    fps: Fps = None,
) -> None:
    """Will it fit, how fast, and what limits it. Writes only to the cache."""
    planned = plan(load_project(project, board, calibration, sets, fps))
    if as_json:
        print_json(planned.to_json())
    if planned.problem:
        raise planned.problem
    if not as_json:
        show_plan(planned)


def show_plan(plan: Plan) -> None:
    console = make_console()
    layers, legend = layer_table(plan)
    console.print(make_table(*layers))
    console.print(legend)
    if isinstance(plan, TiledPlan):
        _show_array(plan)
    console.print(make_table(*resource_table(plan)))
    console.print(verdict(plan), style="bold")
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


def _show_array(plan: TiledPlan) -> None:
    array = plan.engine.hardware.array
    memory_wall, compute_wall, threshold = plan.roofline
    make_console().print(
        f"The array has {array.pixels} pixels x {array.channels} inputs x {array.channels} outputs. "
        f"MB {memory_wall / 1e9:,.2f} GB/s, CB {compute_wall / 1e9:,.1f} GOP/s, "
        f"It {threshold:,.1f} operations per byte."
    )
