"""Operators that join tensors, or take channels out of one."""

import math
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import OpCall, UnsupportedError
from convloom.network.importer.views import Index, ValueView, layouts, positions
from convloom.network.nodes import Channels, Concat, Eltwise


def join(call: OpCall, builder: Builder) -> ValueView:
    """A Concat of operands that all vary."""
    views = [operand for operand in call.operands if isinstance(operand, ValueView)]
    if len(views) == 1:
        return views[0]
    dims = call.result_dims
    axis = call.attribute("axis", 0) % len(dims)
    if loose := [view for view in views if view.shape is None]:
        for view in loose:  # the joined axis shows where the input's channels are
            if layout := next((each for each in layouts(view.dims, [axis]) if each.axes[2] == axis), None):
                builder.image(view, layout, call.name)
        return ValueView(tensor=call.name, shape=None, index=positions(dims))

    shapes = [view.shape for view in views if view.shape]
    if math.prod(dims) == dims[axis]:  # in a flattened tensor, every value may count as a channel
        shapes = [Shape(1, 1, shape.size) for shape in shapes]
    places = [np.divmod(view.index, shape.channels) for view, shape in zip(views, shapes, strict=True)]
    pixels = np.concatenate([pixel for pixel, _ in places], axis)
    if np.diff(pixels, axis=axis).any():
        return _side_by_side(call, builder, views, axis)
    widths = tuple(shape.channels for shape in shapes)
    inputs = tuple(
        builder.reshape(view, shapes[0]._replace(channels=width), call.name).tensor
        for view, width in zip(views, widths, strict=True)
    )
    result = builder.add(Concat(name=call.name, inputs=inputs, input_shape=shapes[0], widths=widths))
    channels = np.concatenate([channel + sum(widths[:n]) for n, (_, channel) in enumerate(places)], axis)
    return result.moved(pixels * sum(widths) + channels)


def _side_by_side(call: OpCall, builder: Builder, views: list[ValueView], axis: int) -> ValueView:
    """A join of rows or columns is the sum of its parts, each padded with zeros to the whole."""
    dims, start, parts = call.result_dims, 0, []
    choices = [each for each in layouts(dims, [axis]) if axis in each.axes[:2]]
    layout = builder.choose(views[0], [replace(each, dims=views[0].dims) for each in choices])
    if layout is None:
        raise UnsupportedError("its axis is not the rows, columns or channels of its operands")
    whole = replace(layout, dims=dims).shape
    for view in views:
        image = builder.image(view, replace(layout, dims=view.dims), call.name)
        sweeps = (
            Sweep(outputs=whole[side], pad=(start if layout.axes[side] == axis else 0)) for side in (0, 1)
        )
        parts.append(builder.resample(image, Window(*sweeps), f"{call.name}/part").tensor)
        start += view.dims[axis]
    return builder.add_as(Eltwise(name=call.name, inputs=tuple(parts), input_shape=whole), layout, dims)


def take_channels(call: OpCall, builder: Builder, taken: Index) -> ValueView:
    """The part `taken` of the operand's index, which must hold whole channels, in any arrangement."""
    view = call.view()
    if view.shape is None:
        return view.moved(taken)
    pixels, channels = np.divmod(taken, view.shape.channels)
    distinct, first_places = np.unique(channels, return_index=True)
    if not 0 < taken.size == len(np.unique(taken)) == len(distinct) * view.shape.pixels:
        raise UnsupportedError("it does not take whole channels of the tensor, each at most once")
    if taken.size == view.shape.size:
        return view.moved(taken)
    sources = distinct[np.argsort(first_places)]
    places = np.zeros(view.shape.channels, np.int32)
    places[sources] = np.arange(len(sources))
    node = Channels(
        name=call.name, inputs=(view.tensor,), input_shape=view.shape, sources=tuple(sources.tolist())
    )
    return builder.add(node).moved(pixels * len(sources) + places[channels])
