"""The product of two stacks of matrices that both vary.

The left factor must lie with its summed axis along the channels, and the right one may lie either way round. Their
transposes may also be multiplied in the other order. Of these four ways, the one that moves least is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from convloom.network.importer import patterns
from convloom.network.importer.builder import Builder, Image
from convloom.network.importer.calls import InvalidError, OversizeError, UnsupportedError
from convloom.network.importer.limits import oversize
from convloom.network.importer.views import Index, ValueView, positions
from convloom.network.nodes import MatrixProduct, Scale


class _Way(NamedTuple):
    left: ValueView  # as the node reads them: rows x columns x channels
    right: ValueView
    groups: int
    sums_channels: bool
    result: Index  # stack x rows x columns: each value's position in the node's result

    @property
    def effort(self) -> int:
        return sum(patterns.effort(view.shape, view.index) for view in (self.left, self.right) if view.shape)


def varying_product(name: str, builder: Builder, left: ValueView, right: ValueView) -> ValueView:
    """Both views have two axes or more, of which the earlier ones broadcast."""
    stacks = zip(left.dims[-3::-1], right.dims[-3::-1], strict=False)
    if left.dims[-1] != right.dims[-2] or any(len({1, *sizes}) > 2 for sizes in stacks):
        raise InvalidError(f"it multiplies {list(left.dims)} by {list(right.dims)}")
    if excess := oversize(
        (*np.broadcast_shapes(left.dims[:-2], right.dims[:-2]), left.dims[-2], right.dims[-1])
    ):
        raise OversizeError(f"its result has {excess}")
    left_index, right_index, places = _stacked(left.index, right.index)
    if left.shape is None or right.shape is None:
        for view in (left, right):
            if builder.awaits(view):
                builder.input_seen = view.index.reshape(-1, *view.dims[-2:])
        return ValueView(tensor=name, shape=None, index=positions(places.shape))
    (left, left_gain), (right, right_gain) = (_without_gain(view, builder) for view in (left, right))
    ways = []
    for sums_channels in True, False:
        ways.append(_way(left.moved(left_index), right.moved(right_index), sums_channels))
        turned = _way(right.moved(right_index.mT), left.moved(left_index.mT), sums_channels)
        ways.append(turned._replace(result=turned.result.mT))
    # Among equals, a feature map is the left factor: the result is then one too.
    for way in sorted(ways, key=lambda way: (way.effort, 1 in way.left.dims[:2])):
        first, second = (builder.arranged(view, view.index, name, freely=True) for view in way[:2])
        if first and second:
            node = _node(name, way, first, second, left_gain * right_gain)
            return builder.add(node).moved(way.result.ravel()[places])
    raise UnsupportedError("the rows or columns of a factor cannot be brought into order")


def _node(name: str, way: _Way, left: Image, right: Image, gain: float) -> MatrixProduct:
    return MatrixProduct(
        name=name,
        inputs=(left.tensor, right.tensor),
        input_shape=left.shape,
        right_shape=right.shape,
        groups=way.groups,
        sums_channels=way.sums_channels,
        gain=gain,
    )


def _stacked(left: Index, right: Index) -> tuple[Index, Index, Index]:
    """Two stacks of equal height, and for each value of ONNX's result its place in the stack of their products.

    An axis that only one factor has becomes more rows or columns of that factor.
    """
    rank = max(left.ndim, right.ndim)
    left, right = (index.reshape((1,) * (rank - index.ndim) + index.shape) for index in (left, right))
    pairs = list(enumerate(zip(left.shape[:-2], right.shape[:-2], strict=True)))
    shared = [axis for axis, (ours, theirs) in pairs if ours == theirs]
    rows = [axis for axis, (ours, theirs) in pairs if ours > theirs == 1]
    columns = [axis for axis, (ours, theirs) in pairs if theirs > ours == 1]
    order = [*shared, *rows, rank - 2, *columns, rank - 1]
    dims = np.array((*np.maximum(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]), int)
    height, summed = math.prod(dims[shared]), left.shape[-1]
    return (
        left.transpose(order).reshape(height, -1, summed),
        right.transpose(order).reshape(height, summed, -1),
        positions(dims[order].tolist()).transpose(np.argsort(order)),
    )


def _without_gain(view: ValueView, builder: Builder) -> tuple[ValueView, float]:
    """Exporters scale attention's queries and keys, and the product does that for nothing."""
    match builder.makers.get(view.tensor):
        case Scale(is_linear=True, gain=gain, offset=offset, inputs=[source]) if (
            gain[0] > 0 and not np.ptp(gain) and not offset.any()
        ):
            return ValueView(tensor=source, shape=view.shape, index=view.index), float(gain[0])
    return view, 1.0


def _way(left: ValueView, right: ValueView, sums_channels: bool) -> _Way:
    """Both are stacks. Any axis may be taken in any order, so each is taken in the order in which it lies."""
    assert left.shape and right.shape
    pixels, channels = np.divmod(left.index.min(axis=(1, 2)), left.shape.channels)
    groups = len(set(channels.tolist()))
    if groups * len(set(pixels.tolist())) != len(pixels):
        groups = 1
    stack = np.lexsort((channels, pixels)).reshape(-1, 1, groups, 1)
    rows, columns = np.argsort(left.index[0, :, 0]), np.argsort(right.index[0, 0])
    summed = np.argsort(left.index[0, 0] if sums_channels else right.index[0, :, 0])
    first = left.index[stack, rows[:, None, None], summed]
    if sums_channels:
        second = right.index[stack, summed, columns[:, None, None]]
    else:
        second = right.index[stack, summed[:, None, None], columns]
    result = np.empty((len(pixels), len(rows), len(columns)), np.int32)
    result[stack, rows[:, None, None], columns] = positions((len(stack), len(rows), groups, len(columns)))
    # With one matrix for each group, the left factor keeps its own rows: a convolution may follow.
    sides = left.shape[:2] if len(stack) == 1 and len(rows) == left.shape.pixels else first.shape[:2]
    return _Way(
        left.moved(first.reshape(*sides, -1)),
        right.moved(second.reshape(*second.shape[:2], -1)),
        groups,
        sums_channels,
        result,
    )
