"""Branches combined value by value, with the smaller ones repeated as ONNX broadcasts them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import UnsupportedError
from convloom.network.importer.views import Index, ValueView, layouts, positions
from convloom.network.nodes import Eltwise


def combine(name: str, builder: Builder, branches: Sequence[ValueView], **fields: Any) -> ValueView:
    """One Eltwise with these `fields`. The branches have the result's number of axes."""
    dims = np.broadcast_shapes(*(branch.dims for branch in branches))
    if any(branch.shape is None for branch in branches):
        return _loose(name, builder, branches, dims)
    for freely, (shape, index) in _ways(builder, branches, dims):
        images = [
            builder.arranged(each, _partners(each, shape, index), name, freely=freely) for each in branches
        ]
        if all(images):
            inputs = tuple(image.tensor for image in images if image)
            builder.add(Eltwise(name=name, inputs=inputs, input_shape=shape, **fields))
            return ValueView(tensor=name, shape=shape, index=index)
    raise UnsupportedError("its branches hold their values in different orders")


def _ways(
    builder: Builder, branches: Sequence[ValueView], dims: Sequence[int]
) -> Iterator[tuple[bool, tuple[Shape, Index]]]:
    """Each arrangement, and whether the branches may be moved freely to reach it."""
    yield from ((False, each) for each in _arrangements(branches, dims))
    if builder.before_layers:  # the newest branch has the order that the layers to come are likely to want
        ages = {tensor: age for age, tensor in enumerate(reversed(builder.makers))}
        newest_first = sorted(branches, key=lambda branch: ages.get(branch.tensor, len(ages)))
        yield from ((True, each) for each in _arrangements(newest_first, dims))


def _arrangements(branches: Sequence[ValueView], dims: Sequence[int]) -> Iterator[tuple[Shape, Index]]:
    """Shapes and views that the result may take: a whole branch's, or else any."""
    whole = [branch for branch in branches if branch.index.size == math.prod(dims)]
    for branch in whole:
        assert branch.shape is not None
        yield branch.shape, branch.index
    for layout in () if whole else layouts(dims):
        yield layout.shape, layout.from_image(positions(layout.shape))


def _partners(branch: ValueView, shape: Shape, index: Index) -> Index:
    """For each value of the result, the position of the branch's value that goes into it."""
    partners = np.empty(shape.size, np.int32)
    partners[index] = branch.index
    return partners.reshape(shape)


def _loose(name: str, builder: Builder, branches: Sequence[ValueView], dims: tuple[int, ...]) -> ValueView:
    """An input that meets a map of its own size takes that map's layout."""
    whole = [branch for branch in branches if branch.dims == dims]
    entry = next((branch for branch in whole if builder.awaits(branch)), None)
    for other in whole:
        if entry and other.shape and builder.awaits(entry):
            builder.input_seen = _partners(entry, other.shape, other.index)
    return entry or ValueView(tensor=name, shape=None, index=positions(dims))
