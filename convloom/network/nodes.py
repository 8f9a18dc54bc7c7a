"""The nodes of a float graph. Those that only move values serve the integer graph too."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from convloom.network.batches.convolution import convolve
from convloom.network.batches.pieces import piecewise
from convloom.network.geometry import Shape, Sweep, Tensor, Window

Reals = NDArray[np.float64]
Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
Operation = Literal["sum", "product", "maximum"]
Reduction = Literal["sum", "maximum", "squares"]  # the last is their sum
COMBINE: dict[Operation, np.ufunc] = {"sum": np.add, "product": np.multiply, "maximum": np.maximum}


@dataclass(frozen=True, kw_only=True, eq=False)
class Node(ABC):
    """One layer. Its `name`, unique in the graph, also names the tensor that it makes."""

    is_planners_own: ClassVar[bool] = False  # then it stands for other nodes in a search, and is in no model
    name: str  # as in the ONNX file, so that pins, reports and errors point back to it
    inputs: tuple[str, ...]
    input_shape: Shape  # of every input, but for the later ones of a Concat or a product of matrices

    @property
    def shape(self) -> Shape:
        return self.input_shape

    @abstractmethod
    def reference(self, *inputs: Tensor) -> Tensor:
        """The node's result for a batch."""


@dataclass(frozen=True, kw_only=True, eq=False)
class IntegerNode(Node):
    """A node that an integer graph may hold. Its class and field names are the stored format."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Move(IntegerNode):
    """A node that only copies or selects values. It keeps its input's encoding, so it serves both graphs."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Windowed(Node):
    """A node that slides a window over its input."""

    window: Window

    @property
    def shape(self) -> Shape:
        return self.window.output(self.input_shape.channels)


@dataclass(frozen=True, kw_only=True, eq=False)
class Grouped(Node):
    """A node that takes its channels as `groups` equal runs, such as attention's heads."""

    groups: int = 1

    @property
    def length(self) -> int:
        """The input channels of a group: the terms of a reduction, or of a product's sum."""
        return self.input_shape.channels // self.groups

    def _by_group(self, batch: Tensor) -> Tensor:
        """Sample, row, column, group, channel."""
        return batch.reshape(*batch.shape[:3], self.groups, -1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reducing(Grouped):
    """A node that makes one value of each group of a pixel's channels."""

    operation: Reduction

    @property
    def shape(self) -> Shape:
        return self.input_shape._replace(channels=self.groups)

    def _reduced(self, batch: Tensor) -> Tensor:
        values = self._by_group(np.square(batch) if self.operation == "squares" else batch)
        return np.asarray(values.max(axis=4) if self.operation == "maximum" else values.sum(axis=4))


@dataclass(frozen=True, kw_only=True, eq=False)
class Paired(Grouped):
    """A product of matrices for each group, in which the second input stands in for a dense layer's weights.

    It has one row, or one for each row of the first. The sum runs over the first input's channels.
    """

    right_shape: Shape
    # Whether it runs over the second's channels too, whose columns then become channels, as for attention's keys.
    # Otherwise it runs over the second's columns, as for attention's values.
    sums_channels: bool

    @property
    def shape(self) -> Shape:
        _, width, channels = self.right_shape
        return self.input_shape._replace(channels=self.groups * width if self.sums_channels else channels)

    def _multiplied(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = (self._by_group(batch).swapaxes(2, 3) for batch in (left, right))
        products = left @ (right.mT if self.sums_channels else right)
        return np.asarray(products.swapaxes(2, 3).reshape(*products.shape[:2], *self.shape[1:]))


@dataclass(frozen=True, kw_only=True, eq=False)
class Clipped(Node):
    """A float node that computes new values, and ends in its ReLU or Clip."""

    clip: Bounds = UNBOUNDED

    def _clipped(self, values: Tensor) -> Tensor:
        return values if self.clip == UNBOUNDED else np.clip(values, *self.clip)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sloped(Clipped):
    """A float node that may end in a LeakyReLU or PReLU, before its clip."""

    slopes: Reals | None = None  # for each output channel, the factor of negative values

    @property
    def is_linear(self) -> bool:
        return self.slopes is None and self.clip == UNBOUNDED

    def _activated(self, values: Tensor, offset: Reals) -> Tensor:
        """Adds the offset first. It overwrites the values."""

        def activate(piece: Tensor, added: Tensor, slopes: Tensor | None = None) -> Tensor:
            piece += added
            if slopes is not None:
                piece = np.maximum(piece, 0) + np.minimum(piece, 0) * slopes
            return piece if self.clip == UNBOUNDED else piece.clip(*self.clip, out=piece)

        tables = [offset] if self.slopes is None else [offset, self.slopes]
        return piecewise(activate, values, *(table.astype(values.dtype) for table in tables), out=values)


def staged_inputs(node: Node) -> tuple[str, ...]:
    """Those that take the place of weights in an engine, and so have at most 8 bits."""
    return node.inputs[-1:] if isinstance(node, Paired | Transpose) else ()


def node_types(base: type = Node) -> set[type[Node]]:
    """The classes below `base` that no other class extends, apart from a planner's own."""
    every: list[Any] = base.__subclasses__()
    children = [kind for kind in every if not kind.is_planners_own]
    return {leaf for kind in children for leaf in node_types(kind)} or {base}


@dataclass(frozen=True, kw_only=True, eq=False)
class Conv(Windowed, Sloped):
    """Convolution: strided, dilated, grouped or depthwise. A dense layer is its 1x1 case."""

    weights: Reals  # output channel, kernel row, kernel column, input channel within the group
    bias: Reals
    fill: Reals | None = None  # the padding of each input channel, where it is not zero

    @property
    def groups(self) -> int:
        return int(self.input_shape.channels // self.weights.shape[3])

    @property
    def shape(self) -> Shape:
        return self.window.output(len(self.weights))

    @property
    def padding(self) -> Reals:
        """The value that pads each input channel."""
        return np.zeros(self.input_shape.channels) if self.fill is None else self.fill

    @functools.cached_property
    def _single_weights(self) -> NDArray[np.float32]:
        return self.weights.astype(np.float32)

    def reference(self, *inputs: Tensor) -> Tensor:
        weights = self._single_weights if inputs[0].dtype == np.float32 else self.weights
        return self._activated(convolve(inputs[0], weights, self.window, self.padding), self.bias)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scale(Sloped):
    """gain * x + offset for each channel: a BatchNorm, Mul or Add that no convolution absorbed."""

    gain: Reals
    offset: Reals  # may also vary by pixel, as a position embedding does: then rows x columns x channels

    def reference(self, *inputs: Tensor) -> Tensor:
        (batch,) = inputs
        return self._activated(batch * self.gain.astype(batch.dtype), self.offset)


@dataclass(frozen=True, kw_only=True, eq=False)
class Eltwise(Clipped):
    """N branches combined value by value. A sum of one branch is a ReLU or Clip that stands alone."""

    operation: Operation = "sum"
    gains: tuple[float, ...] | None = None  # of the branches of a sum, where they are not all 1

    @property
    def factors(self) -> tuple[float, ...]:
        return self.gains or (1.0,) * len(self.inputs)

    def reference(self, *inputs: Tensor) -> Tensor:
        return piecewise(self._combined, *inputs)

    def _combined(self, *inputs: Tensor) -> Tensor:
        if self.gains:
            inputs = tuple(batch * gain for batch, gain in zip(inputs, self.gains, strict=True))
        return self._clipped(functools.reduce(COMBINE[self.operation], inputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class Pointwise(Clipped):
    """Any function of one value, the same for every channel."""

    function: Callable[[Tensor], Tensor]
    gains: Reals | None = None  # of a ramp: a power of two for each channel of the result

    def reference(self, *inputs: Tensor) -> Tensor:
        (batch,) = inputs
        return piecewise(
            self._mapped, batch, *([] if self.gains is None else [self.gains.astype(batch.dtype)])
        )

    def _mapped(self, batch: Tensor, gains: Tensor | None = None) -> Tensor:
        with np.errstate(all="ignore"):
            values = self._clipped(self.function(batch).astype(batch.dtype, copy=False))
        return values if gains is None else values * gains


@dataclass(frozen=True, kw_only=True, eq=False)
class AveragePool(Windowed, Clipped):
    """The sum of each window, padded with zeros, over its divisor, plus an offset."""

    divisors: Tensor  # output row, output column; an axis has size 1 where they do not vary
    offset: float = 0.0  # as where a quantized model rounds its averages down

    def reference(self, *inputs: Tensor) -> Tensor:
        sums = functools.reduce(np.add, self.window.views(inputs[0], 0))
        return self._clipped(sums / self.divisors[..., None].astype(sums.dtype) + self.offset)


@dataclass(frozen=True, kw_only=True, eq=False)
class ChannelReduction(Reducing, Clipped):
    """Times a positive gain. Only a Pointwise reads a sum of squares."""

    gain: float = 1.0

    def reference(self, *inputs: Tensor) -> Tensor:
        return self._clipped(self._reduced(inputs[0]) * self.gain)


@dataclass(frozen=True, kw_only=True, eq=False)
class MatrixProduct(Paired, Clipped):
    """Times a positive gain."""

    gain: float = 1.0

    def reference(self, *inputs: Tensor) -> Tensor:
        return self._clipped(self._multiplied(*inputs) * self.gain)


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPool(Windowed, Move):
    """The maximum of each window."""

    fill: float = -math.inf  # the lowest code, in an integer graph

    def reference(self, *inputs: Tensor) -> Tensor:
        # Down and then across, which takes far fewer passes than tap by tap.
        values, (rows, columns) = inputs[0], self.window
        for window in (
            Window(rows, Sweep(outputs=values.shape[2])),
            Window(Sweep(outputs=rows.outputs), columns),
        ):
            values = functools.reduce(np.maximum, window.views(values, self.fill))
        return values


@dataclass(frozen=True, kw_only=True, eq=False)
class Resample(Windowed, Move):
    """A strided slice or a padding of rows and columns: a 1x1 window."""

    fill: float = 0.0  # the zero point, in an integer graph

    def reference(self, *inputs: Tensor) -> Tensor:
        return next(self.window.views(inputs[0], self.fill))


@dataclass(frozen=True, kw_only=True, eq=False)
class Channels(Move):
    """A slice, padding, repetition or reordering of channels."""

    sources: tuple[int, ...]  # for each output channel its input channel, or -1 for padding
    fill: float = 0.0  # the zero point, in an integer graph

    @property
    def shape(self) -> Shape:
        return self.input_shape._replace(channels=len(self.sources))

    def reference(self, *inputs: Tensor) -> Tensor:
        sources = np.array(self.sources)
        picked = inputs[0][..., sources]
        picked[..., sources < 0] = self.fill
        return picked


@dataclass(frozen=True, kw_only=True, eq=False)
class Pixels(Move):
    """Any choice of rows and columns, as for a padding that reflects the map or repeats its edge."""

    rows: tuple[int, ...]  # for each output row its input row
    columns: tuple[int, ...]

    @property
    def shape(self) -> Shape:
        return Shape(len(self.rows), len(self.columns), self.input_shape.channels)

    def reference(self, *inputs: Tensor) -> Tensor:
        return inputs[0].take(self.rows, axis=1).take(self.columns, axis=2)


@dataclass(frozen=True, kw_only=True, eq=False)
class Transpose(Grouped, Move):
    """In each row and group, columns become channels and channels columns."""

    @property
    def shape(self) -> Shape:
        height, width, channels = self.input_shape
        return Shape(height, channels // self.groups, self.groups * width)

    def reference(self, *inputs: Tensor) -> Tensor:
        return self._by_group(inputs[0]).swapaxes(2, 4).reshape(len(inputs[0]), *self.shape)


@dataclass(frozen=True, kw_only=True, eq=False)
class Concat(Move):
    """The channels of its inputs, one after another. In an integer graph all share one encoding."""

    widths: tuple[int, ...]  # the channels of each input

    @property
    def shape(self) -> Shape:
        return self.input_shape._replace(channels=sum(self.widths))

    def reference(self, *inputs: Tensor) -> Tensor:
        return np.concatenate(inputs, axis=3)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reshape(Move):
    """The same values in the same NHWC order under another shape, as before a dense layer."""

    target: Shape

    @property
    def shape(self) -> Shape:
        return self.target

    def reference(self, *inputs: Tensor) -> Tensor:
        return inputs[0].reshape(len(inputs[0]), *self.target)


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthToSpace(Move):
    """Each pixel becomes a block of `rows` x `columns` pixels.

    Its channels are the block's in row, column, channel order, unless it `repeats`: then every pixel of
    the block is a copy of it.
    """

    rows: int
    columns: int
    repeats: bool = False

    @property
    def shape(self) -> Shape:
        height, width, channels = self.input_shape
        parts = 1 if self.repeats else self.rows * self.columns
        return Shape(height * self.rows, width * self.columns, channels // parts)

    def reference(self, *inputs: Tensor) -> Tensor:
        (batch,) = inputs
        if self.repeats:
            return batch.repeat(self.columns, axis=2).repeat(self.rows, axis=1)
        blocks = batch.reshape(*batch.shape[:3], self.rows, -1)
        return blocks.swapaxes(2, 3).reshape(len(batch), *self.shape)
