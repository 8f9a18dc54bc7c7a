"""The nodes of a float graph. Those that only move values serve the integer graph too."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Shape, Tensor, Window

Reals = NDArray[np.float64]
Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
Operation = Literal["sum", "product", "maximum"]
_COMBINE: dict[Operation, np.ufunc] = {"sum": np.add, "product": np.multiply, "maximum": np.maximum}


@dataclass(frozen=True, kw_only=True, eq=False)
class Node(ABC):
    """One layer. Its `name`, unique in the graph, also names the tensor that it makes."""

    name: str  # as in the ONNX file, so that pins, reports and errors point back to it
    inputs: tuple[str, ...]
    input_shape: Shape  # of every input, but for the channels of a Concat's later ones

    @property
    def shape(self) -> Shape:
        return self.input_shape

    @abstractmethod
    def reference(self, *inputs: Tensor) -> Tensor:
        """The node's result for a batch."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Windowed(Node):
    """A node that slides a window over its input."""

    window: Window

    @property
    def shape(self) -> Shape:
        return self.window.output(self.input_shape.channels)


@dataclass(frozen=True, kw_only=True, eq=False)
class Clipped(Node):
    """A float node that computes new values, and ends in its ReLU or Clip."""

    clip: Bounds = UNBOUNDED

    def _clipped(self, values: Tensor) -> Tensor:
        return values if self.clip == UNBOUNDED else np.clip(values, *self.clip)


def convolve(batch: Tensor, weights: Tensor, window: Window, fill: Tensor) -> Tensor:
    """Sums of products, in the batch's own type. The groups follow from the shapes."""
    outputs, _, _, group_inputs = weights.shape
    groups = batch.shape[3] // group_inputs
    # tap, group, input channel, output channel
    taps = weights.astype(batch.dtype).reshape(groups, -1, window.taps, group_inputs).transpose(2, 0, 3, 1)
    shape = (len(batch), *window.output(outputs))
    views = window.views(batch, fill)
    if group_inputs == 1 and groups > 1:
        terms = (view[..., None] * tap[:, 0] for view, tap in zip(views, taps, strict=True))
        return np.asarray(functools.reduce(np.add, terms)).reshape(shape)
    patches = np.stack([view.reshape(*shape[:3], groups, group_inputs) for view in views], axis=4)
    rows = patches.reshape(-1, groups, window.taps * group_inputs).transpose(1, 0, 2)
    sums = rows @ taps.transpose(1, 0, 2, 3).reshape(groups, window.taps * group_inputs, -1)
    return np.asarray(sums.transpose(1, 0, 2)).reshape(shape)


@dataclass(frozen=True, kw_only=True, eq=False)
class Conv(Windowed, Clipped):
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

    def reference(self, *inputs: Tensor) -> Tensor:
        fill = np.zeros(1) if self.fill is None else self.fill
        sums = convolve(inputs[0], self.weights, self.window, fill)
        return self._clipped(sums + self.bias.astype(sums.dtype))


@dataclass(frozen=True, kw_only=True, eq=False)
class Scale(Clipped):
    """gain * x + offset for each channel: a BatchNorm, Mul or Add that no convolution absorbed."""

    gain: Reals
    offset: Reals

    def reference(self, *inputs: Tensor) -> Tensor:
        (batch,) = inputs
        return self._clipped(batch * self.gain.astype(batch.dtype) + self.offset.astype(batch.dtype))


@dataclass(frozen=True, kw_only=True, eq=False)
class Eltwise(Clipped):
    """N branches combined value by value. A sum of one branch is a ReLU or Clip that stands alone."""

    operation: Operation = "sum"

    def reference(self, *inputs: Tensor) -> Tensor:
        return self._clipped(functools.reduce(_COMBINE[self.operation], inputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class AveragePool(Windowed, Clipped):
    """The sum of each window, padded with zeros, over its divisor."""

    divisors: NDArray[np.int64]  # output row, output column; an axis has size 1 where they do not vary

    def reference(self, *inputs: Tensor) -> Tensor:
        sums = functools.reduce(np.add, self.window.views(inputs[0], 0))
        return self._clipped(sums / self.divisors[..., None].astype(sums.dtype))


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPool(Windowed):
    """The maximum of each window."""

    fill: float = -math.inf  # the lowest code, in an integer graph

    def reference(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(np.maximum, self.window.views(inputs[0], self.fill))


@dataclass(frozen=True, kw_only=True, eq=False)
class Resample(Windowed):
    """A strided slice or a padding of rows and columns: a 1x1 window."""

    fill: float = 0.0  # the zero point, in an integer graph

    def reference(self, *inputs: Tensor) -> Tensor:
        return next(self.window.views(inputs[0], self.fill))


@dataclass(frozen=True, kw_only=True, eq=False)
class Channels(Node):
    """A slice, padding or reordering of channels."""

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
class Concat(Node):
    """The channels of its inputs, one after another. In an integer graph all share one encoding."""

    widths: tuple[int, ...]  # the channels of each input

    @property
    def shape(self) -> Shape:
        return self.input_shape._replace(channels=sum(self.widths))

    def reference(self, *inputs: Tensor) -> Tensor:
        return np.concatenate(inputs, axis=3)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reshape(Node):
    """The same values in the same NHWC order under another shape, as before a dense layer."""

    target: Shape

    @property
    def shape(self) -> Shape:
        return self.target

    def reference(self, *inputs: Tensor) -> Tensor:
        return inputs[0].reshape(len(inputs[0]), *self.target)
