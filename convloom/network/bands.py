"""A node's reference on a large frame, a few rows at a time, so that only its result takes much memory."""

from dataclasses import replace

import numpy as np

from convloom.network.geometry import Tensor
from convloom.network.nodes import AveragePool, Conv, Move, Node, Paired, Scale, Windowed
from convloom.network.quantized import QuantizedAveragePool, QuantizedConv

_BAND_VALUES = 1 << 22  # that a band makes, or reads


def evaluate(node: Node, *inputs: Tensor) -> Tensor:
    """The same as `node.reference`."""
    height, width, channels = node.shape
    step = max(1, _BAND_VALUES // max(width * channels, node.input_shape.size // height))
    if step >= height or isinstance(node, Move | Paired):
        return node.reference(*inputs)
    result = None
    for first in range(0, height, step):
        rows = slice(first, min(first + step, height))
        if isinstance(node, Windowed):
            band = _band(node, rows, inputs[0])
        elif isinstance(node, Scale) and node.offset.ndim > 1:
            band = replace(node, offset=node.offset[rows]).reference(inputs[0][:, rows])
        else:
            band = node.reference(*(batch[:, rows] for batch in inputs))
        if result is None:
            result = np.empty((len(band), *node.shape), band.dtype)
        result[:, rows] = band
    assert result is not None
    return result


def _band(node: Windowed, rows: slice, batch: Tensor) -> Tensor:
    down = node.window.rows
    top = rows.start * down.stride - down.pad
    first = min(max(top, 0), batch.shape[1] - 1)
    down = replace(down, outputs=rows.stop - rows.start, pad=first - top)
    node = replace(node, window=node.window._replace(rows=down))
    if isinstance(node, QuantizedConv | QuantizedAveragePool):
        tables = (table[rows] if len(table) > 1 else table for table in node.requantizer.tables)
        node = replace(node, requantizer=node.requantizer.with_tables(tables))
    elif isinstance(node, AveragePool) and len(node.divisors) > 1:
        node = replace(node, divisors=node.divisors[rows])
    elif isinstance(node, Conv) and node.bias.ndim > 1 and len(node.bias) > 1:
        node = replace(node, bias=node.bias[rows])
    return node.reference(batch[:, first : first + down.span])
