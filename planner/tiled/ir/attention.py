"""The operations of attention and normalisation: reductions over channels, products of maps, and broadcasts."""

from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape, Window, ceil_div
from convloom.network.quantized import (
    PRODUCT_BITS,
    REQUANTIZER_INPUT_BITS,
    QuantizedEltwise,
    QuantizedMatrixProduct,
    QuantizedMaximum,
    QuantizedReduction,
    code_range,
    signed_bits,
)
from convloom.planner.tiled.ir.epilogues import Eltwise, branch_epilogues, copy_epilogue, scalar_epilogue
from convloom.planner.tiled.ir.moves import ProgramBuilder, group_slots
from convloom.planner.tiled.ir.program import Epilogue, Map, MapSource, Operation, Reducer, Shortcut, Staging
from convloom.planner.tiled.ir.views import SlotView
from convloom.planner.tiled.ir.zones import find_zones
from convloom.planner.tiled.isa import Mode, Reduction

_KINDS = {"sum": Reduction.TOTAL, "maximum": Reduction.PEAK, "squares": Reduction.TOTAL_OF_SQUARES}


def reduction(builder: ProgramBuilder, node: QuantizedReduction, view: SlotView) -> SlotView:
    channels, blocks = builder.channels, ceil_div(node.length, builder.channels)
    low, high = code_range(node.input_bits)
    adds_blocks = node.operation == "sum" and signed_bits(0, blocks * (high - low)) <= REQUANTIZER_INPUT_BITS
    terms = blocks if adds_blocks else 1
    operation = Operation(
        name=node.name,
        output=Map(node.name, *node.shape),
        sources=(builder.grouped(node.name, view, node.input_bits, node.groups),),
        epilogues=(scalar_epilogue(-terms * node.zero, node.multiplier, node.rounding),),
        window=Window.pointwise(node.shape),
        mode=Mode.SUM_OF_TAPS,
        sum_bits=signed_bits(terms * low, terms * high),
        fill=low if node.operation == "maximum" else node.zero,
        bundle_inputs=blocks,
        reducer=Reducer(_KINDS[node.operation], node.is_logarithmic, not adds_blocks, node.total_bits),
        idle_lanes=-node.length % channels,
    )
    return builder.add(operation, node.input_bits, np.arange(node.groups) * channels + channels - 1)


def matrix_product(
    builder: ProgramBuilder, node: QuantizedMatrixProduct, left: SlotView, right: SlotView, right_bits: int
) -> SlotView:
    staging = Staging(transposes=False, clamps=True)
    if not node.sums_channels:
        right = transpose(builder, node.name, right, right_bits, node.groups, clamps=True)
    sources = (
        builder.grouped(node.name, left, node.input_bits, node.groups),
        builder.grouped(node.name, right, right_bits, node.groups),
    )
    epilogue = find_zones(node.requantizer, 1).epilogue
    operation = _staged(builder, node.name, node.shape, sources, epilogue, node.sum_bits, staging)
    operation = replace(operation, idle_lanes=-node.length % builder.channels)
    return builder.add(
        operation, node.input_bits, group_slots(node.groups, right.shape.width, builder.channels)
    )


def transpose(
    builder: ProgramBuilder, name: str, view: SlotView, bits: int, groups: int, *, clamps: bool = False
) -> SlotView:
    height, width, count = view.shape
    source, shape = builder.grouped(name, view, bits, groups), Shape(height, count // groups, groups * width)
    staging = Staging(transposes=True, clamps=clamps)
    operation = _staged(builder, name, shape, (source, source), copy_epilogue(bits), bits, staging)
    return builder.add(operation, bits, group_slots(groups, width, builder.channels))


def _staged(
    builder: ProgramBuilder,
    name: str,
    shape: Shape,
    sources: tuple[MapSource, MapSource],
    epilogue: Epilogue,
    sum_bits: int,
    staging: Staging,
) -> Operation:
    """Each group is a bundle. A row that has weights of its own is a zone."""
    weights = sources[1].first
    groups, outputs = shape.channels // weights.width, ceil_div(weights.width, builder.channels)
    return Operation(
        name=name,
        output=Map(name, shape.height, shape.width, groups * outputs),
        sources=sources,
        epilogues=(epilogue,),
        window=Window.pointwise(shape),
        mode=Mode.DENSE,
        sum_bits=sum_bits,
        staging=staging,
        bundle_outputs=outputs,
        bundle_inputs=sources[1].blocks // groups,
        zone_rows=tuple(range(weights.height)),
    )


def broadcast(
    builder: ProgramBuilder, node: Eltwise, views: list[SlotView], bits: int, *, follows_lookup: bool
) -> SlotView | None:
    """A sum or a product in one pass, with its second branch as that pass's shortcut.

    That branch must repeat a reduction's results, or be one pixel, as a squeeze-and-excite gate is.
    """
    if len(views) != 2 or views[0].repeats or isinstance(node, QuantizedMaximum):
        return None
    channels, stays = builder.channels, views[1].shape.pixels < node.shape.pixels
    (source, slots), (other, places) = (view.source(channels) for view in views)
    spread = ceil_div(source.blocks, other.blocks) if views[1].repeats else 0
    wanted = slots // channels // spread * channels + channels - 1 if spread else slots
    if not (spread or stays) or len(other.runs) > 1 or (places != wanted).any():
        return None
    if isinstance(node, QuantizedEltwise):
        epilogue = copy_epilogue(bits)
        shortcut = Shortcut(
            node.name,
            node.multipliers[0],
            node.multipliers[1],
            node.rounding,
            bits,
            follows_lookup,
            spread=spread,
        )
    else:
        epilogue = branch_epilogues(node)[1][0]
        shortcut = Shortcut(
            node.name, -node.zeros[1], 0, node.roundings[1], PRODUCT_BITS, follows_lookup, True, spread
        )
    operation = Operation(
        name=node.name,
        output=Map(node.name, *node.shape[:2], source.blocks),
        sources=(source, other),
        epilogues=(epilogue,),
        window=Window.pointwise(node.shape),
        mode=Mode.SUM_OF_TAPS,
        sum_bits=bits,
        shortcut=shortcut._replace(stays=stays),
    )
    return builder.add(operation, bits, slots)
