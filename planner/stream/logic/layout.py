"""A quantized model laid out whole: every value of every layer is a signal of one netlist."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape, Sweep, Tensor, Window
from convloom.network.nodes import MaxPool, Move, Node
from convloom.network.quantized import (
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    Requantizer,
    Rounding,
    code_range,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.stream.logic.netlist import Netlist, NetlistBuilder, Signal, Sum
from convloom.planner.stream.logic.sharing import shared_sums
from convloom.planner.stream.stages.requantize import RequantizeByThresholds, requantizing_stages, thresholds
from convloom.planner.target.memories import MAX_WORD_BITS

MAX_PRODUCTS = 10_000  # by weights that are not zero. It bounds the time of the planner and of the compilers
_MAX_VALUES = 10_000  # in all tensors
_LAID_OUT = QuantizedConv | QuantizedAveragePool | QuantizedEltwise | Move

Row = Sequence[tuple[Sum, int]]  # values and their factors


def lay_out(model: QuantizedModel) -> Netlist | None:
    """None if the model is too large, has several outputs, or has a layer that is more than sums and clamps."""
    graph = model.graph
    ports = graph.input, *graph.outputs
    convolutions = (node for node in graph.nodes if isinstance(node, QuantizedConv))
    if (
        len(graph.outputs) > 1
        or not graph.nodes
        or not all(isinstance(node, _LAID_OUT) for node in graph.nodes)
        or any(port.shape.size * model.encodings[port.tensor].bits > MAX_WORD_BITS for port in ports)
        or sum(shape.size for shape in graph.shapes.values()) > _MAX_VALUES
        or sum(np.count_nonzero(node.weights) * node.shape.pixels for node in convolutions) > MAX_PRODUCTS
    ):
        return None
    layout, bits = _Layout(), model.encodings[graph.input.tensor].bits
    values = {
        graph.input.tensor: [layout.builder.input(lane, bits) for lane in range(graph.input.shape.size)]
    }
    for node in graph.nodes:
        values[node.name] = layout.node(node, [(values[each], graph.shapes[each]) for each in node.inputs])
    return Netlist(tuple(map(layout.builder.signal, values[graph.outputs[0].tensor])))


def lay_out_pixel(node: QuantizedConv) -> Netlist:
    """From the taps of one window to its output pixel."""
    _, rows, columns, _ = node.weights.shape
    layout, shape = _Layout(), Shape(rows, columns, node.input_shape.channels)
    window = Window(Sweep(outputs=1, kernel=rows), Sweep(outputs=1, kernel=columns))
    taps = [layout.builder.input(lane, node.input_bits) for lane in range(shape.size)]
    codes = layout.node(replace(node, input_shape=shape, window=window), [(taps, shape)])
    return Netlist(tuple(map(layout.builder.signal, codes)))


def _patches(
    values: Sequence[Sum], shape: Shape, window: Window, fill: Tensor | float
) -> list[list[list[Sum]]]:
    """By output pixel, channel and tap."""
    padding = [Sum((), int(code)) for code in np.broadcast_to(fill, shape.channels)]
    places = np.arange(shape.size).reshape(1, *shape)
    patches = window.patches(places, shape.size + np.arange(shape.channels))
    known = [*values, *padding]
    by_channel = patches.reshape(-1, window.taps, shape.channels).transpose(0, 2, 1)
    return [[[known[place] for place in taps] for taps in pixel] for pixel in by_channel.tolist()]


class _Layout:
    def __init__(self) -> None:
        self.builder = NetlistBuilder()

    def node(self, node: Node, inputs: Sequence[tuple[list[Sum], Shape]]) -> list[Sum]:
        """Its codes, in NHWC order."""
        if isinstance(node, QuantizedEltwise):
            branches = zip(*(values for values, _ in inputs), strict=True)
            sums = self._sums([list(zip(each, node.multipliers, strict=True)) for each in branches])
            return [self.builder.rounded(each, node.rounding) for each in sums]
        if not isinstance(node, QuantizedConv | QuantizedAveragePool | MaxPool):
            return _moved(node, inputs)
        patches = _patches(*inputs[0], node.window, node.fill)
        if isinstance(node, MaxPool):
            return [self.builder.greatest(taps) for pixel in patches for taps in pixel]
        if isinstance(node, QuantizedConv):
            rows = list(_products(node, patches))
        else:
            rows = [[(value, 1) for value in taps] for pixel in patches for taps in pixel]
        return self._requantized(self._sums(rows), node.requantizer, node.shape, node.sum_bits)

    def _sums(self, rows: Sequence[Row]) -> list[Sum]:
        factors: list[Counter[Signal]] = [Counter() for _ in rows]
        for row, own in zip(rows, factors, strict=True):
            for value, factor in row:
                if value.terms:
                    signal, shift, sign = self.builder.tree(value.terms)
                    own[signal] += sign * factor << shift
        offsets = (sum(value.offset * factor for value, factor in row) for row in rows)
        return [
            each.plus(offset)
            for each, offset in zip(shared_sums(self.builder, factors), offsets, strict=True)
        ]

    def _requantized(
        self, sums: list[Sum], requantizer: Requantizer, shape: Shape, sum_bits: int
    ) -> list[Sum]:
        if requantizing_stages(requantizer, in_luts=False) == (RequantizeByThresholds,):
            table = thresholds(requantizer, sum_bits)
            levels = np.broadcast_to(table, (*shape, table.shape[-1])).reshape(shape.size, -1).tolist()
            return [
                self.builder.reached(each, own).plus(requantizer.limits[0])
                for each, own in zip(sums, levels, strict=True)
            ]
        tables = (np.broadcast_to(table, shape).ravel().tolist() for table in requantizer.tables)
        return [self._scaled(each, requantizer, *own) for each, *own in zip(sums, *tables, strict=True)]

    def _scaled(
        self,
        total: Sum,
        requantizer: Requantizer,
        bias: int,
        factor: int,
        negative: int,
        shift: int,
        offset: int,
    ) -> Sum:
        value, rounding = total.plus(bias), requantizer.rounding
        low, high = code_range(requantizer.biased_bits - requantizer.drop_bits)
        if requantizer.drop_bits:
            value = self.builder.rounded(
                value, Rounding(offset=0, shift=requantizer.drop_bits, low=low, high=high)
            )
        if negative != factor:
            positive = self.builder.rounded(value, Rounding(offset=0, shift=0, low=0, high=high))
            (value,) = self._sums([[(value, negative), (positive, factor - negative)]])
        elif factor.bit_count() == 1:
            value = value.shifted(factor.bit_length() - 1)
        else:
            (value,) = self._sums([[(value, factor)]])
        own = replace(rounding, offset=rounding.offset + offset, shift=rounding.shift + shift)
        return self.builder.rounded(value, own)


def _products(node: QuantizedConv, patches: list[list[list[Sum]]]) -> Iterator[Row]:
    outputs, _, _, inputs = node.weights.shape
    kernels = node.weights.reshape(outputs, -1, inputs)
    nonzero = [
        [(*place, int(kernel[*place])) for place in np.argwhere(kernel).tolist()] for kernel in kernels
    ]
    for pixel in patches:
        for output, weights in enumerate(nonzero):
            first = output * node.groups // outputs * inputs
            yield [(pixel[first + channel][tap], weight) for tap, channel, weight in weights]


def _moved(node: Node, inputs: Sequence[tuple[list[Sum], Shape]]) -> list[Sum]:
    """Its reference moves the values' numbers, which start above every code that it could pad with."""
    first = code_range(17)[1]
    known: list[Sum] = []
    numbers = []
    for values, shape in inputs:
        numbers.append(first + len(known) + np.arange(shape.size).reshape(1, *shape))
        known += values
    moved = node.reference(*numbers).ravel().tolist()
    return [known[number - first] if number >= first else Sum((), number) for number in moved]
