"""The graph under construction. It checks that each view is the one that its reader needs."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window
from convloom.network.importer import patterns
from convloom.network.importer.calls import OversizeError, UnsupportedError
from convloom.network.importer.limits import MAX_BLOCK_PIXELS, oversize
from convloom.network.importer.views import ImageLayout, Index, ValueView, positions
from convloom.network.names import Names
from convloom.network.nodes import Channels, Concat, DepthToSpace, Node, Pixels, Resample, Reshape, Transpose


class Image(NamedTuple):
    """A graph tensor."""

    tensor: str
    shape: Shape


class Builder:
    def __init__(self, names: Names, input_tensor: str) -> None:
        self.names = names
        self.makers: dict[str, Node] = {}  # in order
        # Whether a convolution or matrix product depends on the ONNX node in hand. If none does, the host can
        # take the node, and does for less what only moves values.
        self.before_layers = True
        # What the first layer with rows and columns reads of an input that is still loose.
        self.input_seen: Index | None = None
        # By node, the explicit pads that stand for its `auto_pad`.
        self.pads: dict[str, list[int]] = {}
        self._input_tensor = input_tensor
        self._positions = functools.cache(positions)  # views of equal shapes share their memory
        self._reshaped: dict[Image, Image] = {}
        self._picked: dict[tuple[Image, tuple[int, ...]], Image] = {}

    def add(self, node: Node) -> ValueView:
        """Append a node. The result views it as rows x columns x channels."""
        if excess := oversize(node.shape):
            raise OversizeError(f"its result has {excess}")
        self.makers.pop(node.name, None)  # of an attempt that failed
        self.makers[node.name] = node
        return ValueView(tensor=node.name, shape=node.shape, index=self._positions(node.shape))

    def add_as(self, node: Node, layout: ImageLayout, dims: Sequence[int]) -> ValueView:
        """Append a node whose result the ONNX model sees in `layout`, with the sizes `dims`."""
        self.add(node)
        return self.view_as(Image(node.name, node.shape), layout, dims)

    def view_as(self, image: Image, layout: ImageLayout, dims: Sequence[int]) -> ValueView:
        index = ImageLayout(tuple(dims), layout.axes).from_image(self._positions(image.shape))
        return ValueView(tensor=image.tensor, shape=image.shape, index=index)

    def reshape(self, view: ValueView, shape: Shape, reader: str) -> Image:
        """The tensor behind a view, in its own order, under `shape`."""
        wanted = Image(view.tensor, shape)
        if view.shape in (None, shape):
            return wanted
        if wanted not in self._reshaped:
            assert view.shape is not None
            name = self.names.claim(f"{reader}/reshape")
            self.add(Reshape(name=name, inputs=(view.tensor,), input_shape=view.shape, target=shape))
            self._reshaped[wanted] = Image(name, shape)
        return self._reshaped[wanted]

    def suits(self, view: ValueView, layout: ImageLayout) -> bool:
        """Whether reading the view in `layout` meets the tensor's values in their own order."""
        if view.shape is None:
            return True
        return np.array_equal(layout.to_image(view.index), self._positions(layout.shape))

    def awaits(self, view: ValueView) -> bool:
        """Whether this is the input, and no layer has shown its layout yet."""
        return view.shape is None and view.tensor == self._input_tensor and self.input_seen is None

    def image(self, view: ValueView, layout: ImageLayout, reader: str) -> Image:
        """The tensor that a view is, when it is read in `layout`."""
        if not self.suits(view, layout):
            if image := self.arranged(view, layout.to_image(view.index), reader, freely=self.before_layers):
                return image
            raise UnsupportedError(f"it reads a {view.shape} tensor as {layout.shape} in another order")
        if self.awaits(view):
            self.input_seen = layout.to_image(view.index)
        return self.reshape(view, layout.shape, reader)

    def as_feature_map(self, view: ValueView, reader: str) -> ValueView:
        """The view of a tensor that lies as ONNX's convolutions read it, if it can be made to."""
        if view.shape is None or len(view.dims) != 4 or view.dims[0] != 1:
            return view
        layout = ImageLayout.channels_first(view.dims)
        image = self.arranged(view, layout.to_image(view.index), reader, freely=True)
        return self.view_as(image, layout, view.dims) if image and image.tensor != view.tensor else view

    def arranged(self, view: ValueView, wanted: Index, reader: str, *, freely: bool = False) -> Image | None:
        """A tensor with the values at the positions `wanted`, if shuffles and repeats can make one.

        `freely` also allows any order of the pixels, and a transpose.
        """
        assert view.shape is not None
        shape = Shape(*wanted.shape)
        if shape.size > view.shape.size:
            return self._broadcast(view, wanted, reader, freely)
        if sources := patterns.channel_order(view.shape, wanted):
            return self.pick(self.reshape(view, shape, reader), sources, f"{reader}/shuffle")
        own = Image(view.tensor, view.shape)
        block = patterns.block(shape, view.shape)
        if block and (sources := patterns.channel_order(view.shape, patterns.into_depth(wanted, *block))):
            image = self.pick(own, sources, f"{reader}/shuffle")
            return self.extend(DepthToSpace, image, f"{reader}/spread", rows=block[0], columns=block[1])
        if np.array_equal(wanted, self._positions(shape)):
            return self.reshape(view, shape, reader)
        if (block := patterns.block(view.shape, shape)) and math.prod(block) <= MAX_BLOCK_PIXELS:
            sources = patterns.channel_order(shape, patterns.after_into_depth(view.shape, wanted, *block))
            if sources:
                return self.pick(self._into_depth(own, *block, reader), sources, f"{reader}/shuffle")
        return (
            self._reordered(own, wanted, reader) or self._transposed(own, wanted, reader) if freely else None
        )

    def _reordered(self, image: Image, wanted: Index, reader: str) -> Image | None:
        if not (order := patterns.split(image.shape, wanted)):
            return None
        pixels, shape = order[0].reshape(wanted.shape[:2]), Shape(*wanted.shape)
        image = self.pick(image, order[1].tolist(), f"{reader}/shuffle")
        rows, columns = np.divmod(pixels, image.shape.width)
        if shape != image.shape or (rows != rows[:, :1]).any() or (columns != columns[0]).any():
            image = self._reshape(image, Shape(1, shape.pixels, shape.channels), reader)
            rows, columns = np.zeros((1, 1), int), pixels.reshape(1, -1)
        image = self.pick_pixels(image, rows[:, 0].tolist(), columns[0].tolist(), f"{reader}/pixels")
        return self._reshape(image, shape, reader)

    def _transposed(self, image: Image, wanted: Index, reader: str) -> Image | None:
        if (grid := patterns.before_transpose(image.shape, wanted)) is None:
            return None
        if not (ready := self._reordered(image, grid.reshape(*grid.shape[:2], -1), reader)):
            return None
        turned = self.extend(Transpose, ready, f"{reader}/transpose", groups=grid.shape[2])
        return self._reordered(
            turned, np.argsort(grid.swapaxes(1, 3), axis=None).astype(np.int32)[wanted], reader
        )

    def _reshape(self, image: Image, shape: Shape, reader: str) -> Image:
        view = ValueView(tensor=image.tensor, shape=image.shape, index=self._positions(image.shape))
        return self.reshape(view, shape, reader)

    def _broadcast(self, view: ValueView, wanted: Index, reader: str, freely: bool) -> Image | None:
        pixels = patterns.without_repeats(wanted)
        _, distinct, sources = np.unique(pixels[0, 0], return_index=True, return_inverse=True)
        once = pixels[..., distinct]
        if once.size != view.index.size or (once[..., sources] != pixels).any():
            return None
        if not (image := self.arranged(view, once, reader, freely=freely)):
            return None
        image = self.pick(image, sources.tolist(), f"{reader}/channels")
        rows, columns = (wanted.shape[axis] // once.shape[axis] for axis in (0, 1))
        return self.repeat(image, rows, columns, f"{reader}/repeat")

    def _into_depth(self, image: Image, rows: int, columns: int, reader: str) -> Image:
        parts = []
        for row, column in np.ndindex(rows, columns):
            window = Window(
                Sweep(outputs=image.shape.height // rows, stride=rows, pad=-row),
                Sweep(outputs=image.shape.width // columns, stride=columns, pad=-column),
            )
            parts.append(self.resample(image, window, f"{reader}/phase"))
        return self.join(parts, f"{reader}/phases")

    def extend(self, kind: type[Node], image: Image, wish: str, **fields: Any) -> Image:
        """Append a node with one input, under a free name like `wish`."""
        node = kind(name=self.names.claim(wish), inputs=(image.tensor,), input_shape=image.shape, **fields)
        self.add(node)
        return Image(node.name, node.shape)

    def pick(self, image: Image, channels: Sequence[int], wish: str) -> Image:
        sources = tuple(channels)
        if sources == tuple(range(image.shape.channels)):
            return image
        if (image, sources) not in self._picked:
            self._picked[image, sources] = self.extend(Channels, image, wish, sources=sources)
        return self._picked[image, sources]

    def pick_pixels(self, image: Image, rows: Sequence[int], columns: Sequence[int], wish: str) -> Image:
        if [list(rows), list(columns)] == [list(range(size)) for size in image.shape[:2]]:
            return image
        return self.extend(Pixels, image, wish, rows=tuple(rows), columns=tuple(columns))

    def resample(self, image: Image, window: Window, wish: str) -> Image:
        if window == Window.pointwise(image.shape):
            return image
        return self.extend(Resample, image, wish, window=window)

    def repeat(self, image: Image, rows: int, columns: int, wish: str) -> Image:
        if rows == columns == 1:
            return image
        return self.extend(DepthToSpace, image, wish, rows=rows, columns=columns, repeats=True)

    def join(self, images: Sequence[Image], wish: str) -> Image:
        if len(images) == 1:
            return images[0]
        node = Concat(
            name=self.names.claim(wish),
            inputs=tuple(image.tensor for image in images),
            input_shape=images[0].shape,
            widths=tuple(image.shape.channels for image in images),
        )
        self.add(node)
        return Image(node.name, node.shape)

    def choose(self, view: ValueView, choices: Sequence[ImageLayout]) -> ImageLayout | None:
        """The layout that suits a view and keeps its channels, and if possible its rows too."""
        own = view.shape
        # A vector that the model has folded into a map has no channels worth keeping.
        free = own is None or (own.pixels == 1 and own.size not in view.dims)
        keeping = [each for each in choices if free or (own and each.shape.channels == own.channels)]
        keeping.sort(key=lambda each: each.shape != own)
        exact = (each for each in keeping if self.suits(view, each))
        shuffled = (each for each in keeping if patterns.channel_order(own, each.to_image(view.index)))
        return next(itertools.chain(exact, shuffled), None)
