"""The model's inputs: their sizes, and which of their axes are rows, columns and channels."""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from convloom.config.settings import Input
from convloom.errors import ModelError
from convloom.network.geometry import Shape
from convloom.network.graph import Port
from convloom.network.importer.limits import MAX_INPUTS, oversize
from convloom.network.importer.model_file.files import FLOAT_TYPES
from convloom.network.importer.model_file.source import SourceModel
from convloom.network.importer.views import PADDING, ImageLayout, Index, layouts, positions
from convloom.network.names import quoted
from convloom.network.pixels import channels_expected

_PICTURE_AXES: dict[int, list[tuple[int | None, ...]]] = {3: [(1, 2, None)], 4: [(2, 3, 1), (1, 2, 3)]}


def live_inputs(
    graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto], file: str
) -> list[onnx.ValueInfoProto]:
    read = {name for node in nodes for name in node.input} - {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name and entry.name in read]
    if not inputs:
        raise ModelError(
            f"{file} has no layer for the hardware: no node before its outputs reads an input",
            remedy="check that this is the whole model, and that `outputs` names tensors after its layers",
        )
    if len(inputs) > MAX_INPUTS:
        raise ModelError(
            f"{file} has {len(inputs):,} inputs, and the limit is {MAX_INPUTS}",
            remedy="if they are its weights, export it with them (export_params=True)",
        )
    return inputs


def input_sizes(
    entries: Sequence[onnx.ValueInfoProto], settings: Input, file: str
) -> dict[str, tuple[int, ...]]:
    """Of several inputs, `input.shape` is for those that leave more than the batch open."""
    if len(entries) > 1 and settings.pixels:
        raise ModelError(
            f"{file} has {len(entries)} inputs, {quoted(entry.name for entry in entries)}, "
            "and `input.pixels` is for a model with one",
            remedy="set `outputs` to tensors that depend only on the picture;\n"
            "or remove `input.pixels`, and give the data as an .npz file with an array named after each input",
        )
    sizes = {}
    for entry in entries:
        is_open = not (declared := declared_dims(entry)) or None in declared[1:]
        sizes[entry.name] = _fixed_dims(entry, settings.shape if is_open or len(entries) == 1 else None, file)
    return sizes


def declared_dims(entry: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """None for an open size, and empty where even the number of axes is open."""
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in entry.type.tensor_type.shape.dim)


def _fixed_dims(entry: onnx.ValueInfoProto, given: Sequence[int] | None, file: str) -> tuple[int, ...]:
    """The sizes of a float input, with `given` filling the open ones. An open batch is 1."""
    subject = f"{file}: the input {entry.name!r}"
    if (element := entry.type.tensor_type.elem_type) not in FLOAT_TYPES:
        kinds = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
        raise ModelError(
            f"{subject} is {kinds.get(element, 'undefined')}, and only float types are supported",
            remedy="export the model in float32; `input.pixels` makes the hardware take bytes",
        )
    declared = declared_dims(entry) or (None,) * len(given or ())
    shown = f"[{', '.join(str(size or '?') for size in declared)}]"
    batch = (declared[0] or 1,) if len(declared) > 1 else ()
    sample = declared[len(batch) :]
    if given is None:
        if not declared or None in sample:
            example = [1, *(size or 224 for size in sample)] if batch else [1, 3, 224, 224]
            raise ModelError(
                f"{subject} has open sizes: {shown if declared else 'it declares none'}",
                remedy=f"set `input.shape` to the sizes that you will use, such as {example}",
            )
        dims = (*batch, *filter(None, sample))
    else:
        dims = (*batch, *given[len(batch) :])
        if len(given) != len(declared) or any(
            size not in (None, chosen) for size, chosen in zip(declared, dims, strict=True)
        ):
            raise ModelError(
                f"{subject} is {shown}, but `input.shape` is {list(given)}",
                remedy="give `input.shape` in the model's own layout, changing only the sizes marked ?",
            )
    if excess := oversize(dims):
        raise ModelError(f"{subject} has {excess}", remedy="export the model for a smaller input")
    return dims


def input_port(source: SourceModel, name: str, tensor: str, seen: Index | None, settings: Input) -> Port:
    """The input, laid out for the first layer that has rows and columns.

    `seen` is what that layer reads, as rows x columns x channels of positions in the ONNX value.
    """
    dims = source.inputs[name]
    # A picture is never transposed to suit a layer: the hardware receives it row by row.
    choices = _picture_layouts(dims) if settings.pixels else layouts(dims)
    colours = settings.trained_on or settings.pixels
    channels = channels_expected(settings)
    if seen is not None and (layout := next((each for each in choices if _agrees(each, seen)), None)):
        image = layout.to_image(positions(dims))
    elif seen is not None and (len(dims) <= 2 or not settings.pixels) and (whole := _unpadded(seen, dims)):
        image = seen[whole]
    elif settings.pixels:
        image = _only_picture(source, name, choices, channels).to_image(positions(dims))
    else:
        image = positions((1, 1, math.prod(dims)))
    shape = Shape(*image.shape)
    if settings.pixels and shape.channels != channels:
        raise ModelError(
            f"{source.file}: the input {name!r} is read as {shape}, "
            f"but a picture in {colours} has {channels} channel{'s' if channels > 1 else ''}",
            remedy="set `input.pixels` and `input.trained_on` to what the model takes, or leave them out",
        )
    order = np.empty(shape.size, np.int32)
    order[image.ravel()] = positions((shape.size,))
    return Port(name=name, tensor=tensor, shape=shape, order=order.reshape(dims))


def _picture_layouts(dims: tuple[int, ...]) -> list[ImageLayout]:
    return [ImageLayout(dims, axes) for axes in _PICTURE_AXES.get(len(dims), ())]


def _agrees(layout: ImageLayout, seen: Index) -> bool:
    """Whether each axis of `seen` runs along the axis that `layout` gives the same role."""
    known = seen != PADDING
    for place, axis in enumerate(layout.axes):
        if axis is not None:
            steps = seen // math.prod(layout.dims[axis + 1 :])
            coordinates = along = np.where(known, steps - steps // layout.dims[axis] * layout.dims[axis], -1)
            for other in sorted({0, 1, 2} - {place}):
                along = along.max(axis=other, keepdims=True)
            if (known & (coordinates != along)).any():
                return False
    return True


def _unpadded(seen: Index, dims: Sequence[int]) -> tuple[slice, ...] | None:
    """The box inside the padding of `seen`, if it holds the whole input."""
    places = np.nonzero(seen != PADDING)
    if len(places[0]) != math.prod(dims):
        return None
    box = tuple(slice(place.min(), place.max() + 1) for place in places)
    return box if seen[box].size == math.prod(dims) else None


def _only_picture(
    source: SourceModel, name: str, choices: Sequence[ImageLayout], channels: int
) -> ImageLayout:
    fitting = [each for each in choices if each.shape.channels == channels]
    if len(fitting) == 1:
        return fitting[0]
    raise ModelError(
        f"{source.file}: the input {name!r}, {list(source.inputs[name])}, is no clear picture",
        cause=f"no layer tells its rows from its columns, and {'more than one' if fitting else 'no'} "
        f"axis can be the {channels} channel{'s' if channels > 1 else ''} of one",
        remedy="leave `input.pixels` out, and give the data as `features`",
    )
