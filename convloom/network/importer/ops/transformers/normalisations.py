"""Softmax and the normalisations, each spelled out as reductions, tables and broadcasts.

A model that spells them out itself gives the same nodes, and passes/statistics.py then finishes both alike.
"""

import functools
from collections.abc import Collection

import numpy as np

from convloom.network.geometry import Tensor
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import InvalidError, OpCall, finite
from convloom.network.importer.ops.branches import combine
from convloom.network.importer.ops.curves import add_curve
from convloom.network.importer.ops.pointwise import scaled
from convloom.network.importer.ops.transformers.reductions import reduced
from convloom.network.importer.views import ValueView
from convloom.network.nodes import Reals

_ONE_AXIS_OPSET = 13  # before it, Softmax also runs over all later axes


def softmax(call: OpCall, builder: Builder) -> ValueView:
    if call.opset >= _ONE_AXIS_OPSET:
        return softmax_over(call.name, builder, call.view(), [call.axis(-1)])
    return softmax_over(call.name, builder, call.view(), _from_axis(call, 1))


def softmax_over(name: str, builder: Builder, view: ValueView, axes: Collection[int]) -> ValueView:
    def step(part: str) -> str:
        return builder.names.claim(f"{name}/{part}")

    peak = reduced(step("max"), builder, view, axes, "max")
    powers = add_curve(
        step("exp"), builder, combine(step("gap"), builder, [view, peak], gains=(1, -1)), np.exp
    )
    total = reduced(step("sum"), builder, powers, axes, "sum", for_table=True)
    inverse = add_curve(step("inverse"), builder, total, np.reciprocal)
    return combine(name, builder, [powers, inverse], operation="product")


def layer_norm(call: OpCall, builder: Builder, *, centres: bool) -> ValueView:
    """RMSNormalization is the one that leaves the mean in."""
    view = _normalised(call, builder, call.view(), _from_axis(call, -1), centres=centres)
    gain, offset = call.weights(1), call.weights(2)
    try:
        np.broadcast_to(gain + offset, view.dims)
    except ValueError as error:
        raise InvalidError(f"its scale or its bias does not suit {list(view.dims)}") from error
    return scaled(call.name, builder, view, gain, offset)


def group_norm(call: OpCall, builder: Builder) -> ValueView:
    """InstanceNormalization has a group for each channel."""
    view = call.view()
    if len(view.dims) < 2:
        raise InvalidError(f"its input, {list(view.dims)}, has no channels")
    batch, channels, *sides = view.dims
    groups = call.attribute("num_groups", channels)
    gain, offset = call.weights(1), call.weights(2)
    # Opset 18 has a value for each group, and the later ones for each channel.
    if groups < 1 or channels % groups or not {gain.shape, offset.shape} <= {(channels,), (groups,)}:
        raise InvalidError(f"its scale and bias do not suit {channels} channels in {groups} groups")
    grouped = view.moved(view.index.reshape(batch, groups, channels // groups, *sides))
    if builder.awaits(view) and batch == 1 and len(sides) in (1, 2):
        builder.input_seen = np.moveaxis(view.index[0], 0, -1).reshape(-1, sides[-1], channels)
    result = _normalised(call, builder, grouped, range(2, len(grouped.dims)), centres=True)

    def by_channel(values: Reals) -> Reals:
        return values.repeat(channels // len(values)).reshape(-1, *[1] * len(sides))

    result = result.moved(result.index.reshape(view.dims))
    return scaled(call.name, builder, result, by_channel(gain), by_channel(offset))


def _from_axis(call: OpCall, default: int) -> range:
    return range(call.axis(default), len(call.view().dims))


def _normalised(
    call: OpCall, builder: Builder, view: ValueView, axes: Collection[int], *, centres: bool
) -> ValueView:
    def step(part: str) -> str:
        return builder.names.claim(f"{call.name}/{part}")

    epsilon = float(finite(np.array(call.attribute("epsilon", 1e-5))))
    if centres:
        mean = reduced(step("mean"), builder, view, axes, "mean")
        view = combine(step("centred"), builder, [view, mean], gains=(1, -1))
    squares = add_curve(step("squares"), builder, view, np.square)
    variance = reduced(step("variance"), builder, squares, axes, "mean", for_table=True)
    inverse = add_curve(step("inverse"), builder, variance, functools.partial(_inverse_root, epsilon=epsilon))
    return combine(step("normalised"), builder, [view, inverse], operation="product")


def _inverse_root(values: Tensor, epsilon: float) -> Tensor:
    return np.asarray(1 / np.sqrt(values + epsilon))
