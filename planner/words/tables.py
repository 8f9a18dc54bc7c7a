"""A plan in words and tables, for the command line and for a notebook."""

from typing import TYPE_CHECKING

from convloom.planner.target.resources import RESOURCE_LABELS
from convloom.util.tables import Table, cell

if TYPE_CHECKING:
    from convloom.planner.plan import LayerPlan, Plan


def verdict(plan: "Plan") -> str:
    """Of a plan that fits."""
    return (
        f"It fits the {cell(plan.board.name)}: {plan.cycles_per_frame:,} cycles per frame, "
        f"{plan.frames_per_second:,.1f} frames/s at {plan.clock_mhz:g} MHz, latency {plan.latency_cycles:,} cycles."
    )


def layer_table(plan: "Plan") -> tuple[Table, str]:
    """With its legend."""
    if plan.architecture == "tiled":
        headings = "Layer", "Tile", "Output", "Cycles", "Im", "TP", "AP", "Wall"
        return (
            Table(headings, [_tile_row(layer) for layer in plan.layers if layer.tile], text_columns=3),
            "Tiles are m x n x rows x cols. Im is in operations per byte, TP and AP in GOP/s. "
            "Every figure is estimated.",
        )
    if plan.one_stage:
        rows = [(layer.name, layer.macs or "") for layer in plan.layers]
        return Table(("Layer", "MACs"), rows), f"{plan.one_stage} Every figure is estimated."
    return (
        Table(
            ("Layer", "Lanes", "MACs", "Cycles", "DSP", "BRAM18", "LUT"), list(map(_lane_row, plan.layers))
        ),
        "Lanes are window x in x out x pixels. Every figure is estimated.",
    )


def _lane_row(layer: "LayerPlan") -> tuple[object, ...]:
    lanes, used = "x".join(map(str, layer.lanes or ())), layer.resources
    return layer.name, lanes, layer.macs or "", layer.cycles, used.dsp, used.bram18, used.lut


def _tile_row(layer: "LayerPlan") -> tuple[object, ...]:
    assert layer.tile
    row = layer.name, "x".join(map(str, layer.tile[:4])), layer.tile.home, layer.cycles
    if not layer.roofline:
        return row
    intensity, theoretical, attainable, wall = layer.roofline
    return *row, f"{intensity:,.0f}", f"{theoretical / 1e9:,.1f}", f"{attainable / 1e9:,.1f}", wall


def resource_table(plan: "Plan") -> Table:
    columns = {"Design": plan.resources, "Budget": plan.budget}
    if any(plan.interconnect):
        columns |= {"Interconnect": plan.interconnect, "Total": plan.resources.plus(plan.interconnect)}
    columns["Board"] = plan.board.resources
    return Table(("Resource", *columns), list(zip(RESOURCE_LABELS.values(), *columns.values(), strict=True)))
