"""Channels that are too quiet for the step of a ramp's table, moved to the line beyond it.

Over so short a span the function is nearly a line. The layer before computes that line itself, many times enlarged,
the ramp passes it as a ReLU would, and its shift undoes the enlargement.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convloom.network.graph import Graph
from convloom.network.nodes import Conv, Pointwise, Reals
from convloom.planner.quantization import ramps
from convloom.planner.quantization.calibration import Statistics

_MAX_SPREAD = 32  # in steps of the table: a livelier channel keeps 40 dB
_MAX_FACTOR = 256.0
_TOLERANCE = (
    2.0  # a smooth error's energy counts for this much less than that of rounding, which filters magnify
)


def straightened(graph: Graph, statistics: Mapping[str, Statistics]) -> tuple[Graph, dict[str, Reals]]:
    """A nearly equal graph, and by how much the channels of its ramps' inputs have grown."""
    nodes, growths = {node.name: node for node in graph.nodes}, {}
    for node in graph.nodes:
        conv = nodes.get(node.inputs[0])
        if isinstance(node, Pointwise) and ramps.is_ramp(node) and isinstance(conv, Conv) and conv.is_linear:
            slopes, offsets, factors = _lines(node, statistics[conv.name], statistics[node.name])
            if factors.max() > 1:
                growths[conv.name] = growth = slopes * factors
                weights, bias = (
                    conv.weights * growth[:, None, None, None],
                    conv.bias * growth + offsets * factors,
                )
                nodes[conv.name] = replace(conv, weights=weights, bias=bias)
                nodes[node.name] = replace(node, gains=1 / factors)
    return replace(graph, nodes=tuple(nodes.values())), growths


def _lines(node: Pointwise, source: Statistics, result: Statistics) -> Reals:
    """Each channel's slope, offset and enlargement: 1, 0 and 1 for one that keeps the table."""
    lines = np.outer([1.0, 0.0, 1.0], np.ones(node.shape.channels))
    step, spreads = ramps.input_encoding(source).scale, source.drawn.std(axis=0)
    (quiet,) = np.nonzero((spreads > 0) & (spreads < _MAX_SPREAD * step) & (result.channel_means > 0))
    if not len(quiet):
        return lines

    def function(values: Reals) -> Reals:
        return np.asarray(ramps.bump(node, values.ravel()).reshape(values.shape) + np.maximum(values, 0))

    values = source.drawn[:, quiet].astype(np.float64)
    exact, centred = function(values), values - values.mean(axis=0)
    slopes = (centred * exact).mean(axis=0) / (np.square(centred).mean(axis=0) + 1e-30)
    offsets = (exact - slopes * values).mean(axis=0)
    factors = 2 ** np.floor(np.log2(np.clip(result.high / result.channel_highs[quiet], 1, _MAX_FACTOR)))
    line, table = (
        function((slopes * values + offsets) * factors) / factors,
        function(np.rint(values / step) * step),
    )
    is_closer = np.square(line - exact).sum(axis=0) < _TOLERANCE * np.square(table - exact).sum(axis=0)
    lines[:, quiet] = np.where(
        is_closer & (slopes > 0) & (factors > 1), [slopes, offsets, factors], lines[:, quiet]
    )
    return lines
