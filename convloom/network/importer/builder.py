"""The graph under construction. It checks that each view is the one that its reader needs."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.importer.calls import InvalidError, UnsupportedError
from convloom.network.importer.limits import oversize
from convloom.network.importer.names import Names
from convloom.network.importer.views import Index, Layout, View, positions
from convloom.network.nodes import Channels, Node, Reshape


class Image(NamedTuple):
    """A graph tensor."""

    tensor: str
    shape: Shape


class Builder:
    def __init__(self, names: Names, input_tensor: str) -> None:
        self.names = names
        self.nodes: list[Node] = []
        # What the first layer with rows and columns reads of an input that is still loose.
        self.input_seen: Index | None = None
        # By node, the explicit pads that stand for its `auto_pad`.
        self.pads: dict[str, list[int]] = {}
        self._input_tensor = input_tensor
        self._positions = functools.cache(positions)  # views of equal shapes share their memory
        self._reshaped: dict[Image, Image] = {}
        self._shuffled: dict[tuple[Image, tuple[int, ...]], Image] = {}

    def add(self, node: Node) -> View:
        """Append a node. The result views it as rows x columns x channels."""
        if excess := oversize(node.shape):
            raise InvalidError(f"its result has {excess}")
        self.nodes.append(node)
        return View(tensor=node.name, shape=node.shape, index=self._positions(node.shape))

    def add_as(self, node: Node, layout: Layout, dims: Sequence[int]) -> View:
        """Append a node whose result the ONNX model sees in `layout`, with the sizes `dims`."""
        view = self.add(node)
        return view.moved(Layout(tuple(dims), layout.axes).from_image(view.index))

    def reshape(self, view: View, shape: Shape, reader: str) -> Image:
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

    def suits(self, view: View, layout: Layout) -> bool:
        """Whether reading the view in `layout` meets the tensor's values in their own order."""
        return view.shape is None or np.array_equal(
            layout.to_image(view.index), self._positions(layout.shape)
        )

    def image(self, view: View, layout: Layout, reader: str) -> Image:
        """The tensor that a view is, when it is read in `layout`."""
        if not self.suits(view, layout):
            if image := self.shuffle(view, layout.to_image(view.index), reader):
                return image
            raise UnsupportedError(f"it reads a {view.shape} tensor as {layout.shape} in another order")
        if view.shape is None and view.tensor == self._input_tensor and self.input_seen is None:
            self.input_seen = layout.to_image(view.index)
        return self.reshape(view, layout.shape, reader)

    def shuffle(self, view: View, wanted: Index, reader: str) -> Image | None:
        """A tensor with the values at the positions `wanted`, if only the order of its channels is new."""
        if (sources := _channel_order(view, wanted)) is None:
            return None
        image = self.reshape(view, Shape(*wanted.shape), reader)
        if sources == tuple(range(len(sources))):
            return image
        if (image, sources) not in self._shuffled:
            name = self.names.claim(f"{reader}/shuffle")
            self.add(Channels(name=name, inputs=(image.tensor,), input_shape=image.shape, sources=sources))
            self._shuffled[image, sources] = Image(name, image.shape)
        return self._shuffled[image, sources]

    def choose(self, view: View, choices: Sequence[Layout]) -> Layout | None:
        """The layout that suits a view and keeps its channels, and if possible its rows too."""
        own = view.shape
        # A vector that the model has folded into a map has no channels worth keeping.
        free = own is None or (own.pixels == 1 and own.size not in view.dims)
        keeping = [each for each in choices if free or (own and each.shape.channels == own.channels)]
        keeping.sort(key=lambda each: each.shape != own)
        exact = (each for each in keeping if self.suits(view, each))
        shuffled = (each for each in keeping if _channel_order(view, each.to_image(view.index)))
        return next(itertools.chain(exact, shuffled), None)


def _channel_order(view: View, wanted: Index) -> tuple[int, ...] | None:
    """The source of each channel of `wanted`, if all its pixels stay in place and are shuffled alike."""
    channels = wanted.shape[2]
    if view.shape is None or view.shape.channels != channels:
        return None
    sources = wanted.reshape(-1, channels) - np.arange(0, wanted.size, channels)[:, None]
    return tuple(sources[0].tolist()) if (sources == sources[0]).all() else None
