"""Operators that work value by value: arithmetic on branches and constants, slopes and clips."""

import math
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import (
    InvalidError,
    OpCall,
    TrainingModeError,
    UnsupportedError,
    finite,
)
from convloom.network.importer.ops.branches import combine
from convloom.network.importer.ops.curves import add_curve
from convloom.network.importer.views import ValueView
from convloom.network.nodes import Bounds, Eltwise, Reals, Scale

_ONE, _ZERO = np.ones(()), np.zeros(())
_NO_BOUND = float(np.finfo(np.float32).max)  # how exporters spell a side that Clip leaves open


def add(call: OpCall, builder: Builder) -> ValueView:
    branches, constants = _branches(call), _constants(call)
    total = combine(call.name, builder, branches) if len(branches) > 1 else branches[0]
    if not constants:
        return total
    name = builder.names.claim(f"{call.name}/offset") if len(branches) > 1 else call.name
    return scaled(name, builder, total, _ONE, sum(constants, _ZERO))


def mean(call: OpCall, builder: Builder) -> ValueView:
    if _constants(call):
        raise UnsupportedError("one of its operands is constant")
    branches = _branches(call)
    return combine(call.name, builder, branches, gains=(1 / len(branches),) * len(branches))


def subtract(call: OpCall, builder: Builder) -> ValueView:
    if len(branches := _branches(call)) > 1:
        return combine(call.name, builder, branches, gains=(1.0, -1.0))
    view, constant = _with_constant(call)
    if isinstance(call.operands[0], ValueView):
        return scaled(call.name, builder, view, _ONE, -constant)
    return scaled(call.name, builder, view, -_ONE, constant)


def maximum(call: OpCall, builder: Builder) -> ValueView:
    branches, floor = _branches(call), max(_numbers(call), default=-math.inf)
    if len(branches) > 1:
        return combine(call.name, builder, branches, operation="maximum", clip=(floor, math.inf))
    return _clip(call.name, builder, branches[0], (floor, math.inf)) if floor > -math.inf else branches[0]


def minimum(call: OpCall, builder: Builder) -> ValueView:
    branches, ceiling = _branches(call), min(_numbers(call), default=math.inf)
    if len(branches) == 1:
        return _clip(call.name, builder, branches[0], (-math.inf, ceiling))

    def negated(view: ValueView) -> ValueView:
        return scaled(builder.names.claim(f"{call.name}/negated"), builder, view, -_ONE, _ZERO)

    terms = [negated(branch) for branch in branches]
    return negated(combine(call.name, builder, terms, operation="maximum", clip=(-ceiling, math.inf)))


def _numbers(call: OpCall) -> list[float]:
    if any(np.unique(constant).size != 1 for constant in _constants(call)):
        raise UnsupportedError("its constant is not one number")
    return [float(constant.max()) for constant in _constants(call)]


def multiply(call: OpCall, builder: Builder) -> ValueView:
    if len(branches := _branches(call)) > 1:
        # A gate comes last, as the engine multiplies by a repeated pixel only there.
        branches = sorted(branches, key=lambda branch: -branch.index.size)
        return combine(call.name, builder, branches, operation="product")
    view, constant = _with_constant(call)
    return scaled(call.name, builder, view, constant, _ZERO)


def divide(call: OpCall, builder: Builder) -> ValueView:
    if isinstance(call.operands[1], ValueView):
        if not builder.before_layers:
            raise UnsupportedError("its divisor varies, and no convolution or matrix product follows it")
        *dividends, divisor = _branches(call)
        inverse = add_curve(builder.names.claim(f"{call.name}/inverse"), builder, divisor, np.reciprocal)
        if dividends:
            return combine(call.name, builder, [*dividends, inverse], operation="product")
        return scaled(call.name, builder, inverse, _constants(call)[0], _ZERO)
    view, constant = _with_constant(call)
    if not constant.all():
        raise InvalidError("it divides by zero")
    return scaled(call.name, builder, view, 1 / constant, _ZERO)


def negate(call: OpCall, builder: Builder) -> ValueView:
    return scaled(call.name, builder, call.view(), -_ONE, _ZERO)


def absolute(call: OpCall, builder: Builder) -> ValueView:
    return scaled(call.name, builder, call.view(), _ONE, _ZERO, -_ONE)


def leaky_relu(call: OpCall, builder: Builder) -> ValueView:
    slope = finite(np.array(call.attribute("alpha", 0.01)))
    return scaled(call.name, builder, call.view(), _ONE, _ZERO, slope)


def prelu(call: OpCall, builder: Builder) -> ValueView:
    view, slope = call.view(), call.weights(1)
    try:
        np.broadcast_to(slope, view.dims)
    except ValueError as error:
        raise InvalidError(f"its slope, {list(slope.shape)}, does not suit {list(view.dims)}") from error
    return scaled(call.name, builder, view, _ONE, _ZERO, slope)


def batch_norm(call: OpCall, builder: Builder) -> ValueView:
    view = call.view()
    if call.attribute("training_mode", 0):
        raise TrainingModeError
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
    return scaled(call.name, builder, view, gain, beta - mean * gain)


def relu(call: OpCall, builder: Builder) -> ValueView:
    return _clip(call.name, builder, call.view(), (0.0, math.inf))


def clip(call: OpCall, builder: Builder) -> ValueView:
    low, high = call.number(1, "min", -math.inf), call.number(2, "max", math.inf)
    if low >= _NO_BOUND or high <= -_NO_BOUND:
        raise InvalidError("its bounds leave no finite value")
    low, high = (-math.inf if low <= -_NO_BOUND else low), (math.inf if high >= _NO_BOUND else high)
    return _clip(call.name, builder, call.view(), (min(low, high), high))


def _clip(name: str, builder: Builder, view: ValueView, bounds: Bounds) -> ValueView:
    if view.shape is None:
        return view
    builder.add(Eltwise(name=name, inputs=(view.tensor,), input_shape=view.shape, clip=bounds))
    return replace(view, tensor=name)


def _branches(call: OpCall) -> list[ValueView]:
    """The operands that vary, with the result's number of axes."""
    dims = call.result_dims
    views = [operand for operand in call.operands if isinstance(operand, ValueView)]
    views = [
        view.moved(view.index.reshape((1,) * (len(dims) - len(view.dims)) + view.dims)) for view in views
    ]
    if np.broadcast_shapes(*(view.dims for view in views)) != dims:
        raise UnsupportedError("its constant is larger than the tensor")
    return views


def _constants(call: OpCall) -> list[Reals]:
    return [finite(operand) for operand in call.operands if isinstance(operand, np.ndarray)]


def _with_constant(call: OpCall) -> tuple[ValueView, Reals]:
    (view,), (constant,) = _branches(call), _constants(call)
    return view, constant


def scaled(
    name: str, builder: Builder, view: ValueView, gain: Reals, offset: Reals, slope: Reals = _ONE
) -> ValueView:
    """gain * view + offset, times `slope` where that is negative. All three broadcast as in ONNX."""
    if view.shape is None:
        return view
    shapes = [view.shape]
    if view.index.size in view.dims:  # in a flattened tensor, every value may count as a channel
        shapes.append(Shape(1, 1, view.shape.size))
    for shape in shapes:
        gains, offsets, slopes = (_per_channel(view, shape, constant) for constant in (gain, offset, slope))
        if gains is not None and offsets is not None and slopes is not None:
            image = builder.reshape(view, shape, name)
            node = Scale(name=name, inputs=(image.tensor,), input_shape=shape, gain=gains, offset=offsets)
            builder.add(node if (slopes == 1).all() else replace(node, slopes=slopes))
            return ValueView(tensor=name, shape=shape, index=view.index)
    if not builder.before_layers or (slope != 1).any():
        raise UnsupportedError("its constant varies over rows or columns, not only over channels")
    return _scaled_by_pixel(name, builder, view, gain, offset)


def _scaled_by_pixel(name: str, builder: Builder, view: ValueView, gain: Reals, offset: Reals) -> ValueView:
    """Only an offset may vary by pixel, so a gain that does is the offset of a branch that is otherwise zero."""
    assert view.shape is not None
    if (gains := _per_channel(view, view.shape, gain)) is None:
        factor = scaled(builder.names.claim(f"{name}/constant"), builder, view, _ZERO, gain)
        if not offset.any():
            return combine(name, builder, [view, factor], operation="product")
        product = combine(builder.names.claim(f"{name}/gain"), builder, [view, factor], operation="product")
        return scaled(name, builder, product, _ONE, offset)
    offsets = np.empty(view.shape)
    offsets.reshape(-1)[view.index] = offset
    builder.add(Scale(name=name, inputs=(view.tensor,), input_shape=view.shape, gain=gains, offset=offsets))
    return replace(view, tensor=name)


def _per_channel(view: ValueView, shape: Shape, constant: Reals) -> Reals | None:
    if constant.size == 1:
        return np.full(shape.channels, constant.item())
    channels = view.index % shape.channels
    values = np.empty(shape.channels)
    values[channels] = constant
    return values if (values[channels] == constant).all() else None
