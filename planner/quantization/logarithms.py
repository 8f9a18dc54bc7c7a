"""Logarithmic codes, for a total that only a table reads, as a variance or a softmax's divisor is."""

from collections.abc import Mapping

import numpy as np

from convloom.network.graph import Graph
from convloom.network.nodes import ChannelReduction, Node, Pointwise
from convloom.network.quantized import LOOKUP_BITS, Encoding, code_range, logarithm
from convloom.planner.quantization.calibration import Statistics
from convloom.planner.quantization.rules.attention import total_step

_HEADROOM = 4.0  # to each side of the calibration data's totals


def logarithmic(
    graph: Graph, node: Node | None, seen: Statistics, encodings: Mapping[str, Encoding]
) -> Encoding | None:
    """If the node suits. It has the fewest bits that cover the totals, since an engine loads each table.

    Where no table covers them, the smallest share the lowest code.
    """
    if not isinstance(node, ChannelReduction) or seen.low < 0:
        return None
    is_address = [type(reader) for reader in graph.readers[node.name]] == [Pointwise]
    if not is_address or any(port.tensor == node.name for port in graph.outputs):
        return None
    step = total_step(node, encodings[node.inputs[0]])
    ends = np.array([seen.least_positive / _HEADROOM, seen.high * _HEADROOM]) / step
    low, high = logarithm(np.ceil(np.minimum(ends, 2.0**52)).astype(np.int64)).tolist()
    bits = min(max((high - low).bit_length(), 2), LOOKUP_BITS)
    first = max(high + 1 - (1 << bits), (low + high + 1 - (1 << bits)) // 2, 0)
    return Encoding(scale=step, zero=code_range(bits)[0] - first, bits=bits, is_logarithmic=True)
