"""Operators that compute nothing: they rearrange, drop or pad values."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from convloom.network.geometry import Sweep, Window
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import (
    InvalidError,
    OpCall,
    OversizeError,
    TrainingModeError,
    UnsupportedError,
)
from convloom.network.importer.limits import oversize
from convloom.network.importer.ops.channels import join, take_channels
from convloom.network.importer.ops.pointwise import scaled
from convloom.network.importer.views import PADDING, ValueView, layouts
from convloom.network.nodes import Channels, Resample


def identity(call: OpCall, builder: Builder) -> ValueView:
    return call.view()


def dropout(call: OpCall, builder: Builder) -> ValueView:
    if any(call.integers(2)):
        raise TrainingModeError
    return call.view()


def cast(call: OpCall, builder: Builder) -> ValueView:
    if call.attribute("to", 0) != onnx.TensorProto.FLOAT:
        raise UnsupportedError("it casts to a type that is not a float")
    return call.view()


def reshape(call: OpCall, builder: Builder) -> ValueView:
    """Reshape, Flatten, Squeeze and Unsqueeze differ only in how they spell the result's shape."""
    view = call.view()
    if math.prod(call.result_dims) != view.index.size:
        raise InvalidError(f"it reshapes {list(view.dims)} to {list(call.result_dims)}")
    return view.moved(view.index.reshape(call.result_dims))


def transpose(call: OpCall, builder: Builder) -> ValueView:
    view = call.view()
    axes = list(range(len(view.dims)))
    order = call.attribute("perm", axes[::-1])
    if sorted(order) != axes:
        raise InvalidError(f"its perm, {order}, does not suit {len(axes)} axes")
    return view.moved(view.index.transpose(order))


def strided_slice(call: OpCall, builder: Builder) -> ValueView:
    view = call.view()
    starts, ends = call.integers(1, "starts"), call.integers(2, "ends")
    axes, steps = _axes(call, "axes", len(starts)), call.integers(4) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise InvalidError("its starts, ends, axes and steps do not match")
    picks = [range(size) for size in view.dims]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # ONNX clamps a start before the beginning to the first element, even when stepping backwards.
        picks[axis] = picks[axis][max(start, -view.dims[axis]) : end : step]
    return _pick(call, builder, picks, 0.0)


def split(call: OpCall, builder: Builder) -> ValueView:
    """One of the parts. Their sizes are as ONNX infers them, however the opset spells them."""
    view, axis = call.view(), call.axis(0)
    start = sum(dims[axis] for dims in call.earlier_dims)
    picks = [range(size) for size in view.dims]
    picks[axis] = picks[axis][start : start + call.result_dims[axis]]
    return _pick(call, builder, picks, 0.0)


def gather(call: OpCall, builder: Builder) -> ValueView:
    """Any choice of whole channels, or else indices that a Slice could spell."""
    view, indices = call.view(), call.constant(1)
    assert indices is not None
    axis = call.axis(0)
    size = view.dims[axis]
    if ((indices < -size) | (indices >= size)).any():
        raise InvalidError(f"its indices do not suit an axis of {size}")
    with contextlib.suppress(UnsupportedError):
        return take_channels(call, builder, np.asarray(view.index.take(indices, axis)))
    run = (indices.ravel().astype(np.int64) % size).tolist()
    step = run[1] - run[0] if len(run) > 1 else 1
    if not run or not step or (np.diff(run) != step).any():
        raise UnsupportedError(
            "it takes neither whole channels, each at most once, nor evenly spaced rows or columns"
        )
    picks = [range(each) for each in view.dims]
    picks[axis] = range(run[0], run[-1] + step, step)
    part = _pick(call, builder, picks, 0.0)
    return part.moved(part.index.reshape(call.result_dims))


def concat(call: OpCall, builder: Builder) -> ValueView:
    """A constant, such as a class token, is zero padding of the operand beside it, and then an offset."""
    if all(isinstance(operand, ValueView) for operand in call.operands):
        return join(call, builder)
    axis = call.axis(0)
    parts = [
        np.zeros(each.dims) if isinstance(each, ValueView) else call.weights(place)
        for place, each in enumerate(call.operands)
    ]
    ends = np.cumsum([part.shape[axis] for part in parts]).tolist()
    views = {place: each for place, each in enumerate(call.operands) if isinstance(each, ValueView)}
    padded, done = [], 0
    for place, view in views.items():
        first, end = ends[place] - view.dims[axis], ends[-1 if place == max(views) else place]
        picks = [range(size) for size in view.dims]
        picks[axis], done = range(done - first, end - first), end
        own = replace(call, name=builder.names.claim(f"{call.name}/pad"), operands=(view,))
        padded.append(_pick(own, builder, picks, 0.0))
    joined = join(
        replace(call, name=builder.names.claim(f"{call.name}/join"), operands=tuple(padded)), builder
    )
    return scaled(call.name, builder, joined, np.ones(()), np.concatenate(parts, axis))


def pad(call: OpCall, builder: Builder) -> ValueView:
    view = call.view()
    if (mode := call.attribute("mode", "constant")) not in ("constant", "edge", "reflect", "wrap"):
        raise InvalidError(f"its mode, {mode!r}, is unknown")
    if not math.isfinite(fill := call.number(2, "value", 0.0)):
        raise UnsupportedError("it pads with infinity")
    pads, axes = call.integers(1, "pads"), _axes(call, "", len(view.dims))
    if len(pads) != 2 * len(axes):
        raise InvalidError(f"its pads, {pads}, do not suit {len(axes)} axes")
    picks = [range(size) for size in view.dims]
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        picks[axis] = range(-before, view.dims[axis] + after)
    return (
        _pick(call, builder, picks, fill)
        if mode == "constant"
        else _pad_with_pixels(call, builder, picks, mode)
    )


def _pad_with_pixels(call: OpCall, builder: Builder, picks: list[range], mode: Any) -> ValueView:
    view = call.view()
    if not builder.before_layers:
        raise UnsupportedError(f"its mode is {mode!r}, and no convolution or matrix product follows it")
    if any(pick.start > 0 or pick.stop < size for pick, size in zip(picks, view.dims, strict=True)):
        raise UnsupportedError(f"its mode is {mode!r}, and a pad is negative")
    if excess := oversize([pick.stop - pick.start for pick in picks]):
        raise OversizeError(f"its result has {excess}")
    sources = [
        np.pad(np.arange(size), (-pick.start, pick.stop - size), mode).tolist()
        for pick, size in zip(picks, view.dims, strict=True)
    ]
    padded = [axis for axis, size in enumerate(view.dims) if len(sources[axis]) > size]
    choices = sorted(layouts(view.dims, padded), key=lambda each: each.axes[2] in padded)
    if not (layout := builder.choose(view, choices) or next(iter(choices), None)):
        raise UnsupportedError("its axes are not the rows, columns and channels of the tensor")
    rows, columns, channels = ([0] if axis is None else sources[axis] for axis in layout.axes)
    image = builder.pick_pixels(builder.image(view, layout, call.name), rows, columns, f"{call.name}/pixels")
    return builder.view_as(builder.pick(image, channels, f"{call.name}/channels"), layout, call.result_dims)


def _axes(call: OpCall, attribute: str, default_count: int) -> list[int]:
    """The fourth operand of Slice and Pad."""
    rank = len(call.view().dims)
    axes = call.integers(3, attribute) or list(range(default_count))
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise InvalidError(f"its axes, {axes}, do not suit {rank} axes")
    return axes


def _pick(call: OpCall, builder: Builder, picks: list[range], fill: float) -> ValueView:
    """Take the positions `picks` along each axis. Those outside the operand are padding."""
    view = call.view()
    if not all(picks):
        raise UnsupportedError("its result is empty")
    # len() cannot count a range of more than 63 bits.
    dims = [(pick[-1] - pick[0]) // pick.step + 1 for pick in picks]
    if excess := oversize(dims):
        raise OversizeError(f"its result has {excess}")
    changed = [axis for axis, size in enumerate(view.dims) if picks[axis] != range(size)]
    if not changed:
        return view
    if view.shape is None:
        index = view.index
        # Cuts come first, so that no step outgrows the limit.
        for axis in np.argsort(np.subtract(dims, view.dims)):
            sources = np.array(_sources(picks[axis], view.dims[axis]))
            index = index.take(sources, axis)
            np.moveaxis(index, axis, 0)[sources == PADDING] = PADDING
        return view.moved(index)
    layout = builder.choose(view, layouts(view.dims, changed))
    sides = [axis for axis in layout.axes[:2] if axis is not None] if layout else []
    backwards = [axis for axis in sides if len(picks[axis]) > 1 and picks[axis].step < 0]
    # A vector has no rows or columns to reverse, whatever sizes the model gives it.
    if layout is None or (backwards and view.shape.pixels == 1):
        if all(PADDING not in _sources(picks[axis], view.dims[axis]) for axis in changed):
            with contextlib.suppress(UnsupportedError):
                return take_channels(call, builder, view.index[np.ix_(*picks)])
        raise UnsupportedError("its axes are not the rows, columns and channels of the tensor")
    if backwards:
        what = "rows or columns" if min(view.shape[:2]) > 1 else "a sequence"
        raise UnsupportedError(
            f"it reverses {what} (its axis {backwards[0]}), which the hardware takes in order",
            "reverse the data before the model or its results after it, and export it without that step",
        )
    rows, columns, channels = (range(1) if axis is None else picks[axis] for axis in layout.axes)
    tensor, shape = builder.image(view, layout, call.name)
    name = call.name
    if (rows, columns) != (range(shape.height), range(shape.width)):
        window = Window(_sweep(rows), _sweep(columns))
        resample = Resample(name=name, inputs=(tensor,), input_shape=shape, window=window, fill=fill)
        if channels == range(shape.channels):
            return builder.add_as(resample, layout, dims)
        builder.add(resample)
        tensor, shape, name = name, resample.shape, builder.names.claim(f"{name}/channels")
    picked = tuple(_sources(channels, shape.channels))
    node = Channels(name=name, inputs=(tensor,), input_shape=shape, sources=picked, fill=fill)
    return builder.add_as(node, layout, dims)


def _sources(pick: range, size: int) -> list[int]:
    return [position if 0 <= position < size else PADDING for position in pick]


def _sweep(pick: range) -> Sweep:
    return Sweep(outputs=len(pick), stride=pick.step if len(pick) > 1 else 1, pad=-pick.start)
