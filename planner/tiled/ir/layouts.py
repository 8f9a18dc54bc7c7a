"""Layout rewrites: convolutions adapted to the shape in which the engine holds their input."""

from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.network.graph import Graph
from convloom.network.nodes import Reshape
from convloom.network.quantized import Integers, QuantizedConv
from convloom.planner.tiled.ir.frame import MAX_RAW_CHANNELS, Frame


def on_shape(node: QuantizedConv, shape: Shape) -> QuantizedConv:
    """A dense layer after a Flatten becomes a convolution whose kernel is the whole map. Others stay as they are."""
    dense = node.input_shape.pixels == 1 == node.shape.pixels == node.window.taps == node.groups
    if node.input_shape == shape or not dense:
        return node
    return replace(
        node,
        input_shape=shape,
        window=Window(Sweep(outputs=1, kernel=shape.height), Sweep(outputs=1, kernel=shape.width)),
        weights=node.weights.reshape(len(node.weights), *shape),
        fill=np.zeros(shape.channels, np.int64),
    )


def _only_reader(graph: Graph) -> QuantizedConv | None:
    tensor, outputs = graph.input.tensor, {port.tensor for port in graph.outputs}
    while len(readers := graph.readers[tensor]) == 1 and tensor not in outputs:
        if not isinstance(readers[0], Reshape):
            return readers[0] if isinstance(readers[0], QuantizedConv) else None
        tensor = readers[0].name
    return None


def _with_other_fills(node: QuantizedConv, missing: Integers, *, is_stacked: bool) -> QuantizedConv:
    """For hardware whose padding lies `missing` below the layer's own. The bias makes up for it.

    The hardware pads beside each row, and with stacked rows above and below the picture too.
    """
    by_tap = np.einsum("myxc,c->yxm", node.weights.astype(np.int64), missing)
    rows, columns = (
        sweep.inside(size).astype(np.int64)
        for sweep, size in zip(node.window, node.input_shape, strict=False)
    )
    padded = np.einsum("ry,yxm->rm", rows | is_stacked, by_tap)[:, None]
    bias = node.requantizer.bias + padded - np.einsum("ry,cx,yxm->rcm", rows, columns, by_tap, optimize=True)
    return replace(node, requantizer=replace(node.requantizer, bias=bias))


def rearranged(
    graph: Graph, plain: Frame, given_fills: tuple[int, ...] | None, stacks_rows: bool
) -> tuple[Frame, QuantizedConv | None]:
    """If one convolution alone reads the frame: that layer, with each kernel row, or all of them, as one wide pixel."""
    shape, node = graph.input.shape, _only_reader(graph)
    if not node or node.groups > 1 or shape.channels > MAX_RAW_CHANNELS:
        return plain, None
    node = on_shape(node, shape)
    if node.input_shape != shape:
        return plain, None
    fills = np.broadcast_to(node.fill, shape.channels)
    frame = replace(plain, columns=node.window.columns, fills=tuple(fills.tolist()))
    if not frame.is_buildable:
        return plain, None
    stacked = replace(frame, rows=node.window.rows)
    is_stacked = (
        stacks_rows and stacked.is_buildable and stacked.vectors < stacked.rows.kernel * frame.vectors
    )
    frame = stacked if is_stacked else frame
    if given_fills and len(given_fills) == len(fills) and given_fills != frame.fills:
        frame = replace(frame, fills=given_fills)
        node = _with_other_fills(node, fills - given_fills, is_stacked=is_stacked)
    count, rows, columns, _ = node.weights.shape
    if is_stacked:
        wide = node.window.output(frame.values)
        weights, fill = node.weights.reshape(count, 1, 1, -1), np.zeros(frame.values, np.int64)
        return frame, replace(
            node, input_shape=wide, window=Window.pointwise(wide), weights=weights, fill=fill
        )
    sweep, weights = Sweep(outputs=frame.columns.outputs), node.weights
    # Where a kernel row takes several words, the later ones may be the first words of later columns.
    stride = frame.columns.stride
    pixels = plain.channels // shape.channels // stride * stride
    if frame.columns.dilation == 1 and pixels and ceil_div(columns, pixels) == frame.vectors > 1:
        sweep = replace(sweep, kernel=frame.vectors, dilation=pixels // stride)
        weights = np.pad(weights, ((0, 0), (0, 0), (0, -columns % pixels), (0, 0)))
        frame = replace(frame, columns=replace(frame.columns, kernel=pixels, outputs=sweep.span))
    return frame, replace(
        node,
        input_shape=Shape(shape.height, frame.columns.outputs, frame.columns.kernel * shape.channels),
        window=Window(node.window.rows, sweep),
        weights=weights.reshape(count, rows, sweep.kernel, -1),
        fill=np.tile(fills, frame.columns.kernel),
    )
