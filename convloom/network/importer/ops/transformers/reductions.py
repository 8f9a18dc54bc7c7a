"""Sums and maxima over any axes: a pool over rows and columns, a reduction over channels, or one after the other."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window
from convloom.network.importer.builder import Builder, Image
from convloom.network.importer.calls import InvalidError, OpCall, UnsupportedError
from convloom.network.importer.ops.curves import add_curve
from convloom.network.importer.ops.windows import add_windowed, read_image
from convloom.network.importer.views import Index, ValueView, layouts, positions
from convloom.network.nodes import AveragePool, ChannelReduction, MaxPool, Windowed

Kind = Literal["max", "mean", "sum"]


def global_pool(call: OpCall, builder: Builder, *, kind: Kind) -> ValueView:
    image = read_image(call, builder)
    return add_windowed(call, builder, _pool(call.name, image, Shape(1, 1, image.shape.channels), kind))


def reduce(call: OpCall, builder: Builder, *, kind: Kind) -> ValueView:
    view = call.view()
    if (axes := _axes(call)) is not None:
        view = reduced(call.name, builder, view, axes, kind)
    return view.moved(view.index.reshape(call.result_dims))


def reduce_squares(call: OpCall, builder: Builder, *, root: bool) -> ValueView:
    squares, sums = (builder.names.claim(f"{call.name}/{step}") for step in ("squares", "sum"))
    view = add_curve(squares, builder, call.view(), np.square)
    view = reduced(sums if root else call.name, builder, view, _axes(call) or (), "sum", for_table=root)
    view = add_curve(call.name, builder, view, np.sqrt) if root else view
    return view.moved(view.index.reshape(call.result_dims))


def _axes(call: OpCall) -> Collection[int] | None:
    if axes := call.integers(1, "axes"):
        return axes
    return None if call.attribute("noop_with_empty_axes", 0) else range(len(call.view().dims))


def reduced(
    name: str,
    builder: Builder,
    view: ValueView,
    axes: Collection[int],
    kind: Kind,
    *,
    for_table: bool = False,
) -> ValueView:
    """Each of the axes is left with size 1. Only a ChannelReduction gives a table's address many octaves."""
    rank = len(view.dims)
    if not all(-rank <= axis < rank for axis in axes):
        raise InvalidError(f"its axes, {list(axes)}, do not suit {rank} axes")
    axes = sorted({axis % rank for axis in axes})
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(view.dims))
    if kept == view.dims:
        return view
    results = {each: replace(each, dims=kept).shape for each in layouts(view.dims)}
    layout = builder.choose(view, [each for each in results if results[each].channels == each.shape.channels])
    # Of an input whose layout is still open, the last axis is taken for the channels.
    if layout and not (view.shape is None and builder.before_layers and axes == [rank - 1]):
        own = builder.names.claim(f"{name}/pixels") if for_table else name
        view = builder.add_as(
            _pool(own, builder.image(view, layout, name), results[layout], kind), layout, kept
        )
        return (
            _over_channels(name, builder, view, view.index.reshape(-1, 1), kind, kept) if for_table else view
        )
    if not builder.before_layers:
        raise UnsupportedError("it reduces over channels, and no convolution or matrix product follows it")
    runs = np.moveaxis(view.index, axes, range(-len(axes), 0)).reshape(int(np.prod(kept)), -1)
    if view.shape is None:
        if builder.awaits(view):
            builder.input_seen = runs[None]
        return ValueView(tensor=name, shape=None, index=positions(kept))
    runs = np.sort(runs)
    channels = view.shape.channels
    first = runs[:, : runs.shape[1] // view.shape.pixels]
    if view.shape.pixels > 1 and first.size == channels and first.max() < channels:  # each covers all pixels
        whole = Image(view.tensor, view.shape)
        view = builder.add(_pool(builder.names.claim(f"{name}/pixels"), whole, Shape(1, 1, channels), kind))
        runs = first
    return _over_channels(name, builder, view, runs, kind, kept)


def _over_channels(
    name: str, builder: Builder, view: ValueView, runs: Index, kind: Kind, dims: tuple[int, ...]
) -> ValueView:
    """Each row of `runs` holds the positions of one result's values, in rising order."""
    assert view.shape is not None
    order, length = np.argsort(runs[:, 0]), runs.shape[1]
    in_pixels = (runs[:, 0] // view.shape.channels == runs[:, -1] // view.shape.channels).all()
    is_grouped = in_pixels and view.shape.channels % length == 0
    wanted = runs[order].reshape(view.shape if is_grouped else (1, -1, length))
    if not (image := builder.arranged(view, wanted, name, freely=True)):
        raise UnsupportedError("its axes are not whole rows, columns or groups of channels")
    node = ChannelReduction(
        name=name,
        inputs=(image.tensor,),
        input_shape=image.shape,
        groups=image.shape.channels // length,
        operation="maximum" if kind == "max" else "sum",
        gain=1 / length if kind == "mean" else 1.0,
    )
    return builder.add(node).moved(np.argsort(order).astype(np.int32).reshape(dims))


def _pool(name: str, image: Image, result: Shape, kind: Kind) -> Windowed:
    """The pool whose window spans each axis that is 1 in the `result`."""
    window = Window(
        Sweep(outputs=result.height, kernel=image.shape.height // result.height),
        Sweep(outputs=result.width, kernel=image.shape.width // result.width),
    )
    inputs = (image.tensor,)
    if kind != "max":
        divisors = np.array([[window.taps if kind == "mean" else 1]], np.int64)
        return AveragePool(
            name=name, inputs=inputs, input_shape=image.shape, window=window, divisors=divisors
        )
    return MaxPool(name=name, inputs=inputs, input_shape=image.shape, window=window)
