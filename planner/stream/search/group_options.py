"""The options of the layers that work on groups of channels: reductions, transpositions and products of matrices."""

from collections.abc import Iterator

from convloom.network.nodes import Transpose
from convloom.network.quantized import QuantizedMatrixProduct, QuantizedReduction
from convloom.planner.lanes import divisors
from convloom.planner.stream.search.epilogues import Sums, epilogue_chains
from convloom.planner.stream.search.options import (
    Chain,
    Demand,
    LinkFormat,
    Option,
    between_links,
    dense_converter,
    keeps_rate,
    min_and_link_width,
)
from convloom.planner.stream.stages.data_movement import RepeatRuns
from convloom.planner.stream.stages.matrices import MultiplyPairs, TransposeBlocks
from convloom.planner.stream.stages.reduction import ReduceChannels
from convloom.planner.stream.stages.stage import Beat


def reductions(
    node: QuantizedReduction, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> list[Option]:
    """Beats grow from part of a group to the groups of several pixels."""
    counts = divisors(node.groups * source.shape.width)[1:]
    widths = [*divisors(node.length), *(count * node.length for count in counts)]

    def build(lanes: int) -> Option | None:
        stage = ReduceChannels(node=node, bits=target.bits, lanes=lanes)
        return between_links((stage,), [source], target, demand.cycles)

    return min_and_link_width(widths, source.lanes, build)


def transpositions(
    node: Transpose, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> list[Option]:
    """One value in each cycle, since neighbours do not stay together."""
    height, width, channels = source.shape
    stage = TransposeBlocks(
        beat=Beat(source.bits, 1),
        blocks=height,
        rows=width,
        groups=node.groups,
        columns=channels // node.groups,
    )
    option = between_links((stage,), [source], target, demand.cycles)
    return [option] if option else []


def matrix_products(
    node: QuantizedMatrixProduct, left: LinkFormat, right: LinkFormat, *, target: LinkFormat, demand: Demand
) -> Iterator[Option]:
    """The lanes run along the right operand's channels, so that one word of its buffer feeds them all."""
    height, width, channels = right.shape
    outputs = node.shape.channels // node.groups

    def build(lanes: int) -> tuple[Chain, Chain, MultiplyPairs] | None:
        in_lanes, out_lanes = (lanes, 1) if node.sums_channels else (1, lanes)
        steps, copies = node.length // in_lanes, outputs // out_lanes
        product = MultiplyPairs(
            family=demand.family,
            left=Beat(left.bits, in_lanes),
            right=Beat(right.bits, lanes),
            sum_bits=node.sum_bits,
            steps=steps,
            results=node.shape.size // out_lanes,
        )
        lefts = dense_converter(left, left.lanes, in_lanes)
        if copies > 1:
            runs = left.shape.pixels * node.groups
            lefts += (RepeatRuns(beat=product.left, run_beats=steps, times=copies, runs=runs),)
        run_beats = steps if node.sums_channels else 1
        buffer = TransposeBlocks(
            beat=product.right,
            blocks=height,
            rows=width,
            columns=channels // lanes // run_beats,
            run_beats=run_beats,
            times=left.shape.pixels // height,
        )
        rights = (*dense_converter(right, right.lanes, lanes), buffer)
        return (lefts, rights, product) if keeps_rate((*lefts, *rights), demand.cycles) else None

    for lefts, rights, product in min_and_link_width(divisors(channels // node.groups), right.lanes, build):
        sums = Sums(node.requantizer, node.sum_bits, 1, product.outputs[0].lanes)
        for epilogue in epilogue_chains(sums, target, demand):
            yield Option(((product,), epilogue), (lefts, rights))
