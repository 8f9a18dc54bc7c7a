"""Operators that work value by value: branches combined, arithmetic with constants, and clips."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import Call, InvalidError, UnsupportedError, finite
from convloom.network.importer.views import View
from convloom.network.nodes import UNBOUNDED, Bounds, Eltwise, Operation, Reals, Scale

_ONE, _ZERO = np.ones(()), np.zeros(())
_NO_BOUND = float(np.finfo(np.float32).max)  # how exporters spell a side that Clip leaves open


def add(call: Call, builder: Builder) -> View:
    branches = _branches(call)
    constants = [finite(operand) for operand in call.operands if isinstance(operand, np.ndarray)]
    if len(branches) == 1:
        return (
            _scale(call.name, builder, branches[0], _ONE, sum(constants, _ZERO)) if constants else branches[0]
        )
    total = _combine(call.name, builder, branches, "sum")
    if constants:
        return _scale(builder.names.claim(f"{call.name}/offset"), builder, total, _ONE, sum(constants, _ZERO))
    return total


def subtract(call: Call, builder: Builder) -> View:
    view, constant = _with_constant(call)
    if isinstance(call.operands[0], View):
        return _scale(call.name, builder, view, _ONE, -constant)
    return _scale(call.name, builder, view, -_ONE, constant)


def maximum(call: Call, builder: Builder) -> View:
    branches = _branches(call)
    constants = [finite(operand) for operand in call.operands if isinstance(operand, np.ndarray)]
    if any(np.unique(constant).size != 1 for constant in constants):
        raise UnsupportedError("its constant is not one number")
    floor = max((float(constant.max()) for constant in constants), default=-math.inf)
    if len(branches) > 1:
        return _combine(call.name, builder, branches, "maximum", (floor, math.inf))
    return _clip(call.name, builder, branches[0], (floor, math.inf)) if constants else branches[0]


def multiply(call: Call, builder: Builder) -> View:
    if len(branches := _branches(call)) > 1:
        return _combine(call.name, builder, branches, "product")
    view, constant = _with_constant(call)
    return _scale(call.name, builder, view, constant, _ZERO)


def divide(call: Call, builder: Builder) -> View:
    if isinstance(call.operands[1], View):
        raise UnsupportedError("its divisor must be constant")
    view, constant = _with_constant(call)
    if not constant.all():
        raise InvalidError("it divides by zero")
    return _scale(call.name, builder, view, 1 / constant, _ZERO)


def batch_norm(call: Call, builder: Builder) -> View:
    view = call.view()
    if call.attribute("training_mode", 0):
        raise InvalidError("it is in training mode")
    if not call.attribute("spatial", 1):
        raise UnsupportedError("spatial=0 is not supported")
    statistics = [call.weights(place) for place in range(1, 5)]
    if any(each.shape != view.dims[1:2] for each in statistics):
        raise InvalidError(f"its statistics are not one value for each channel of {list(view.dims)}")
    gamma, beta, mean, variance = (each.reshape(-1, *[1] * (len(view.dims) - 2)) for each in statistics)
    variance = variance + call.attribute("epsilon", 1e-5)
    if not (variance > 0).all():
        raise InvalidError("its variance plus epsilon is not positive")
    gain = gamma / np.sqrt(variance)
    return _scale(call.name, builder, view, gain, beta - mean * gain)


def relu(call: Call, builder: Builder) -> View:
    return _clip(call.name, builder, call.view(), (0.0, math.inf))


def clip(call: Call, builder: Builder) -> View:
    low, high = call.number(1, "min", -math.inf), call.number(2, "max", math.inf)
    if low >= _NO_BOUND or high <= -_NO_BOUND:
        raise InvalidError("its bounds leave no finite value")
    low, high = (-math.inf if low <= -_NO_BOUND else low), (math.inf if high >= _NO_BOUND else high)
    return _clip(call.name, builder, call.view(), (min(low, high), high))


def _clip(name: str, builder: Builder, view: View, bounds: Bounds) -> View:
    if view.shape is None:
        return view
    builder.add(Eltwise(name=name, inputs=(view.tensor,), input_shape=view.shape, clip=bounds))
    return replace(view, tensor=name)


def _branches(call: Call) -> list[View]:
    return [_aligned(call, operand) for operand in call.operands if isinstance(operand, View)]


def _aligned(call: Call, view: View) -> View:
    """An operand with the result's number of axes."""
    if view.index.size != math.prod(call.result_dims):
        raise UnsupportedError("it broadcasts a tensor that is not constant")
    return view.moved(view.index.reshape(call.result_dims))


def _with_constant(call: Call) -> tuple[View, Reals]:
    first, second = call.operands
    view, constant = (first, second) if isinstance(first, View) else (second, first)
    if not isinstance(view, View) or not isinstance(constant, np.ndarray):
        raise UnsupportedError("one of its operands must be constant")
    return _aligned(call, view), finite(constant)


def _combine(
    name: str, builder: Builder, branches: Sequence[View], operation: Operation, bounds: Bounds = UNBOUNDED
) -> View:
    if loose := [branch for branch in branches if branch.shape is None]:
        return loose[0]
    first = branches[0]
    assert first.shape is not None
    inputs = []
    for branch in branches:
        if np.array_equal(branch.index, first.index):
            inputs.append(builder.reshape(branch, first.shape, name).tensor)
            continue
        partners = np.empty(first.shape.size, np.int32)
        partners[first.index] = branch.index
        if not (shuffled := builder.shuffle(branch, partners.reshape(first.shape), name)):
            raise UnsupportedError("its branches hold their values in different orders")
        inputs.append(shuffled.tensor)
    builder.add(
        Eltwise(name=name, inputs=tuple(inputs), input_shape=first.shape, operation=operation, clip=bounds)
    )
    return replace(first, tensor=name)


def _scale(name: str, builder: Builder, view: View, gain: Reals, offset: Reals) -> View:
    """gain * view + offset, where both broadcast as in ONNX."""
    if view.shape is None:
        return view
    shapes = [view.shape]
    if view.index.size in view.dims:  # in a flattened tensor, every value may count as a channel
        shapes.append(Shape(1, 1, view.shape.size))
    for shape in shapes:
        gains, offsets = _per_channel(view, shape, gain), _per_channel(view, shape, offset)
        if gains is not None and offsets is not None:
            image = builder.reshape(view, shape, name)
            builder.add(
                Scale(name=name, inputs=(image.tensor,), input_shape=shape, gain=gains, offset=offsets)
            )
            return View(tensor=name, shape=shape, index=view.index)
    raise UnsupportedError("its constant varies over rows or columns, not only over channels")


def _per_channel(view: View, shape: Shape, constant: Reals) -> Reals | None:
    if constant.size == 1:
        return np.full(shape.channels, constant.item())
    channels = view.index % shape.channels
    values = np.empty(shape.channels)
    values[channels] = constant
    return values if (values[channels] == constant).all() else None
