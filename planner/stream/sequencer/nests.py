"""A quantized model as the loop nests of kernels/sequencer.hpp, and the places of its maps in one memory."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, Sweep, Tensor, Window
from convloom.network.graph import Graph
from convloom.network.nodes import Channels, Concat, MaxPool, Node, Resample, Reshape
from convloom.network.quantized import (
    MULTIPLIER_BITS,
    REQUANTIZER_INPUT_BITS,
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    Requantizer,
    Rounding,
    code_range,
    signed_bits,
    zone_starts,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.util.allocation import Lifetime, allocate

_MAX_NESTS = 512  # beyond which their table outweighs what the sequencer saves


@dataclass(frozen=True, kw_only=True, eq=False)
class Nest:
    """Each of `groups` runs of `channels` input channels gives `outputs` channels, at every pixel of the window."""

    source: int  # the address of its first input channel in the input's first pixel
    input_shape: Shape
    window: Window
    groups: int
    channels: int = 1
    outputs: int = 1
    target: int  # the same for its first output
    output_shape: Shape
    requantizer: Requantizer  # its tables vary by channel at most
    sum_bits: int
    weights: Tensor | None = None  # as a Conv has them
    factors: tuple[int, int] = (1, 1)  # without weights: of the first kernel column, and of the others
    branch_distance: int | None = None  # in a sum of two maps, which are then the two kernel columns
    fill: tuple[int, ...] = (0,)  # one code, or one for each channel
    takes_maximum: bool = False

    @property
    def sum_steps(self) -> int:
        return self.window.taps * self.channels

    def block_lanes(self, lanes: int) -> int:
        """A block's sums must have left before the next one's are ready."""
        return max(count for count in range(1, min(lanes, self.sum_steps) + 1) if self.outputs % count == 0)

    def blocks(self, lanes: int) -> int:
        """In all its pixels."""
        return self.window.output(self.groups * self.outputs).size // self.block_lanes(lanes)

    def steps(self, lanes: int) -> int:
        return self.blocks(lanes) * self.sum_steps + self.block_lanes(lanes) - 1


class Nests(NamedTuple):
    nests: tuple[Nest, ...]  # the first receives the frame, and the last sends the result
    map_depth: int
    map_bits: int


def nests_of(model: QuantizedModel) -> Nests | None:
    """None if the model has several outputs, or a layer that the sequencer lacks."""
    graph = model.graph
    bits = {tensor: model.encodings[tensor].bits for tensor in graph.shapes}
    if len(graph.outputs) > 1 or not graph.nodes or not all(_suits(node, bits) for node in graph.nodes):
        return None
    last, result = graph.nodes[-1], graph.outputs[0].tensor
    # A last layer that makes its result in order sends it itself, so that no map need be as wide.
    is_sent = (
        isinstance(last, QuantizedConv | QuantizedAveragePool)
        and len(_zones(last.requantizer, last.shape)) == 1
    )
    addresses, depth = _addresses(graph, result if is_sent else None)
    nests = [_in_order(0, addresses[graph.input.tensor], graph.input.shape, bits[graph.input.tensor])]
    for node in graph.nodes:
        nests += _nests(node, addresses, graph.shapes, bits[node.name])
    if not is_sent:
        nests.append(_in_order(addresses[result], 0, last.shape, bits[result]))
    if len(nests) > _MAX_NESTS or len({nest.fill for nest in nests if len(nest.fill) > 1}) > 1:
        return None
    return Nests(
        tuple(nests), depth, max(count for name, count in bits.items() if name != result or not is_sent)
    )


def _branch_bits(node: QuantizedEltwise, bits: int) -> int:
    return signed_bits(0, sum(map(abs, node.multipliers)) << bits - 1)


def _suits(node: Node, bits: Mapping[str, int]) -> bool:
    if isinstance(node, QuantizedEltwise):
        widest = max(bits[tensor] for tensor in node.inputs)
        return len(node.inputs) == 2 and _branch_bits(node, widest) <= REQUANTIZER_INPUT_BITS
    if isinstance(node, QuantizedConv) and node.groups > 1 and len(_fill(node)) > 1:
        return False
    if isinstance(node, QuantizedConv | QuantizedAveragePool):
        return node.requantizer.recoding is None
    return isinstance(node, MaxPool | Resample | Reshape | Concat | Channels)


def _addresses(graph: Graph, sent: str | None) -> tuple[dict[str, int], int]:
    """A reshaped tensor is its input's memory."""
    homes = {graph.input.tensor: graph.input.tensor}
    lifetimes = {graph.input.tensor: Lifetime(0, 0, graph.input.shape.size)}
    for step, node in enumerate(graph.nodes, 1):
        homes[node.name] = homes[node.inputs[0]] if isinstance(node, Reshape) else node.name
        lifetimes.setdefault(homes[node.name], Lifetime(step, step, node.shape.size * (node.name != sent)))
        lifetimes |= {homes[tensor]: lifetimes[homes[tensor]]._replace(last=step) for tensor in node.inputs}
    addresses, depth = allocate(lifetimes)
    return {tensor: addresses[home] for tensor, home in homes.items()}, depth


def _scaling(multiplier: int, bits: int, rounding: Rounding) -> Requantizer:
    zero = np.zeros((1, 1, 1), np.int64)
    return Requantizer(bias=zero, multiplier=zero + multiplier, biased_bits=bits, rounding=rounding)


def _copy(
    source: int, input_shape: Shape, target: int, output_shape: Shape, channels: int, bits: int
) -> Nest:
    """Its shift is about a layer's, so that it asks no more of the shifter."""
    shift, (low, high) = MULTIPLIER_BITS - 1, code_range(bits)
    return Nest(
        source=source,
        input_shape=input_shape,
        window=Window.pointwise(output_shape),
        groups=channels,
        target=target,
        output_shape=output_shape,
        requantizer=_scaling(1 << shift, bits, Rounding(offset=0, shift=shift, low=low, high=high)),
        sum_bits=bits,
    )


def _in_order(source: int, target: int, shape: Shape, bits: int) -> Nest:
    """As pixels of one value, which need one row of the tables."""
    flat = Shape(shape.height, shape.width * shape.channels, 1)
    return _copy(source, flat, target, flat, 1, bits)


def _fill(node: QuantizedConv | QuantizedAveragePool) -> tuple[int, ...]:
    codes = node.fill_codes if isinstance(node, QuantizedConv) else (int(node.fill),)
    return codes if node.window.is_padded(node.input_shape) else codes[:1]


def _zones(requantizer: Requantizer, shape: Shape) -> list[tuple[range, range]]:
    """The rectangles within which its tables do not vary."""
    tables = np.stack(np.broadcast_arrays(*requantizer.tables))

    def runs(axis: int, size: int) -> Iterator[range]:
        return itertools.starmap(range, itertools.pairwise([*zone_starts(tables, axis), size]))

    return list(itertools.product(runs(1, shape.height), runs(2, shape.width)))


def _in_zone(nest: Nest, rows: range, columns: range) -> Nest:
    def part(sweep: Sweep, outputs: range) -> Sweep:
        return replace(sweep, outputs=len(outputs), pad=sweep.pad - outputs.start * sweep.stride)

    def own(table: Tensor) -> Tensor:
        return np.broadcast_to(table, nest.output_shape)[None, None, rows.start, columns.start]

    return replace(
        nest,
        window=Window(part(nest.window.rows, rows), part(nest.window.columns, columns)),
        target=nest.target
        + (rows.start * nest.output_shape.width + columns.start) * nest.output_shape.channels,
        requantizer=nest.requantizer.with_tables(map(own, nest.requantizer.tables)),
    )


def _nests(
    node: Node, addresses: Mapping[str, int], shapes: Mapping[str, Shape], bits: int
) -> Sequence[Nest]:
    sources, target = [addresses[tensor] for tensor in node.inputs], addresses[node.name]
    whole = _copy(sources[0], node.input_shape, target, node.shape, node.shape.channels, bits)
    match node:
        case QuantizedConv() | QuantizedAveragePool():
            nest = replace(
                whole,
                window=node.window,
                requantizer=node.requantizer,
                sum_bits=node.sum_bits,
                fill=_fill(node),
            )
            if isinstance(node, QuantizedConv):
                outputs, channels = len(node.weights) // node.groups, node.weights.shape[3]
                nest = replace(nest, groups=node.groups, channels=channels, outputs=outputs)
                nest = replace(nest, weights=node.weights, factors=(0, 0))
            return [_in_zone(nest, *zone) for zone in _zones(node.requantizer, node.shape)]
        case MaxPool() | Resample():
            return [
                replace(whole, window=node.window, fill=(int(node.fill),), takes_maximum=node.window.taps > 1)
            ]
        case QuantizedEltwise(multipliers=(first, second)):
            window = whole.window._replace(columns=replace(whole.window.columns, kernel=2, dilation=0))
            requantizer = _scaling(1, REQUANTIZER_INPUT_BITS, node.rounding)
            nest = replace(whole, window=window, requantizer=requantizer, sum_bits=REQUANTIZER_INPUT_BITS)
            return [replace(nest, factors=(first, second), branch_distance=sources[1] - sources[0])]
        case Concat():
            firsts = itertools.accumulate(node.widths, initial=target)
            return [
                replace(whole, source=source, input_shape=shapes[tensor], target=first, groups=width)
                for source, tensor, first, width in zip(
                    sources, node.inputs, firsts, node.widths, strict=False
                )
            ]
        case Channels():
            return list(_channel_runs(whole, node))
    return []


def _channel_runs(whole: Nest, node: Channels) -> Iterator[Nest]:
    """A run of padding reads a map without rows."""
    empty = whole.input_shape._replace(height=0)
    runs = itertools.groupby(
        enumerate(node.sources), lambda each: each[1] - each[0] if each[1] >= 0 else None
    )
    for _, members in runs:
        (first, source), *others = members
        nest = replace(
            whole, source=whole.source + source, target=whole.target + first, groups=1 + len(others)
        )
        yield nest if source >= 0 else replace(nest, input_shape=empty, fill=(int(node.fill),))
