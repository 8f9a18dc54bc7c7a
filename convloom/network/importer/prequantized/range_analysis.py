"""What each channel of a tensor can hold, whatever the input, from the last quantizers before it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from convloom.network.fake_quantization import QuantSpec
from convloom.network.nodes import AveragePool, Conv, Eltwise, Node, Reals, Scale

_MAX_DEPTH = 6  # nodes that are followed back to a quantizer
_TOLERANCE = 1e-6  # relative: scales are stored in float32


class ValueRange(NamedTuple):
    """Each has a row for each channel, or one for all."""

    ends: Reals  # the least value and the greatest
    steps: Reals  # each value is a sum of whole multiples of these; NaN where that is not known

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.ends.min()), float(self.ends.max())

    def has_steps_of(self, scale: float) -> bool:
        counts = self.steps / scale
        return np.allclose(counts, np.rint(counts), rtol=_TOLERANCE, atol=0)


_ANYTHING = ValueRange(np.array([[-math.inf, math.inf]]), np.array([[math.nan]]))


def value_range(
    tensor: str, nodes: Mapping[str, Node], specs: Mapping[str, QuantSpec], depth: int = _MAX_DEPTH
) -> ValueRange:
    if spec := specs.get(tensor):
        return ValueRange(np.array([spec.bounds]), np.array([[spec.scale]]))
    node = nodes.get(tensor)
    if not depth or not isinstance(node, AveragePool | Conv | Eltwise | Scale) or len(node.inputs) > 2:
        return _ANYTHING
    sources = [value_range(each, nodes, specs, depth - 1) for each in node.inputs]
    match node:
        case _ if not all(np.isfinite(source.ends).all() for source in sources):
            found = _ANYTHING
        case Conv(slopes=None):
            found = _total(
                [_window(sources[0], node.weights.reshape(len(node.weights), -1)), _just(node.bias)]
            )
        case AveragePool():
            sums = _window(sources[0], np.ones((1, node.window.taps)))
            found = _total([_times(sums, 1 / np.unique(node.divisors)[None]), _just(node.offset)])
        case Scale(slopes=None) if node.offset.ndim == 1:
            found = _total([_times(sources[0], node.gain[:, None]), _just(node.offset)])
        case Eltwise(operation="sum"):
            terms = zip(sources, node.factors, strict=True)
            found = _total([_times(source, np.array([[gain]])) for source, gain in terms])
        case _:
            found = _ANYTHING
    clipped_to = [_just(bound).steps for bound in node.clip if math.isfinite(bound)]
    return ValueRange(np.clip(found.ends, *node.clip), _side_by_side([found.steps, *clipped_to]))


def _just(values: Reals | float) -> ValueRange:
    column = np.reshape(values, (-1, 1))
    return ValueRange(column.repeat(2, axis=1), column)


def _times(source: ValueRange, gains: Reals) -> ValueRange:
    """A channel's values may meet any of its row of `gains`."""
    ends, steps = (_side_by_side([part * gain[:, None] for gain in gains.T]) for part in source)
    return ValueRange(np.stack([ends.min(axis=1), ends.max(axis=1)], axis=1), steps)


def _window(source: ValueRange, weights: Reals) -> ValueRange:
    """Each row of `weights` meets values of any channel, or padding."""
    low, high = min(source.bounds[0], 0), max(source.bounds[1], 0)
    rising, falling = np.maximum(weights, 0).sum(axis=1), np.minimum(weights, 0).sum(axis=1)
    ends = np.stack([rising * low + falling * high, rising * high + falling * low], axis=1)
    step = np.abs(source.steps[source.steps != 0]).min(initial=math.inf)
    if not (math.isfinite(step) and source.has_steps_of(step)):
        return ValueRange(ends, _ANYTHING.steps)
    return ValueRange(ends, step * (weights if np.ptp(weights) else weights[:, :1]))


def _total(terms: list[ValueRange]) -> ValueRange:
    ends = np.sum(np.broadcast_arrays(*(term.ends for term in terms)), axis=0)
    return ValueRange(ends, _side_by_side([term.steps for term in terms]))


def _side_by_side(tables: list[Reals]) -> Reals:
    rows = max(map(len, tables))
    return np.hstack([np.broadcast_to(table, (rows, table.shape[1])) for table in tables])
