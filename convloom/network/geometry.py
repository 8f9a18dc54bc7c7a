"""Sizes of feature maps and of the windows that slide over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, NDArray

Tensor = NDArray[Any]
"""A batch in NHWC order: real values in a float graph, codes in an integer graph."""


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class Shape(NamedTuple):
    """One sample of a tensor. A vector is 1 x 1 x channels, a sequence 1 x width x channels."""

    height: int
    width: int
    channels: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    """A window's way along one axis: tap k of output i is input i * stride + k * dilation - pad.

    A negative `pad` skips inputs. Padding after the end follows from the number of `outputs`.
    """

    outputs: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """Positions from the first tap of the first output to the last tap of the last."""
        return (self.outputs - 1) * self.stride + self.extent

    def pad_after(self, size: int) -> int:
        return self.span - self.pad - size

    def inside(self, size: int) -> NDArray[np.bool_]:
        """For each output and tap, whether it falls on the input and not on padding."""
        starts = np.arange(self.outputs) * self.stride - self.pad
        positions = starts[:, None] + np.arange(self.kernel) * self.dilation
        return (positions >= 0) & (positions < size)


class Window(NamedTuple):
    rows: Sweep
    columns: Sweep

    @classmethod
    def pointwise(cls, shape: Shape) -> "Window":
        """The 1x1 window that visits every pixel."""
        return cls(Sweep(outputs=shape.height), Sweep(outputs=shape.width))

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    def output(self, channels: int) -> Shape:
        return Shape(self.rows.outputs, self.columns.outputs, channels)

    def is_padded(self, shape: Shape) -> bool:
        return any(
            sweep.pad > 0 or sweep.pad_after(size) > 0 for sweep, size in zip(self, shape[:2], strict=True)
        )

    def patches(self, batch: Tensor, fill: ArrayLike) -> Tensor:
        """A view, only to be read: sample, output row, output column, kernel row, kernel column, channel."""
        rows, columns = self
        padded = (
            self._padded(batch, fill)
            if self.is_padded(Shape(*batch.shape[1:])) or rows.pad or columns.pad
            else batch
        )
        if self.taps == 1:
            return padded[:, : rows.span : rows.stride, : columns.span : columns.stride, None, None]
        sample, down, across, channel = padded.strides
        shape = len(batch), rows.outputs, columns.outputs, rows.kernel, columns.kernel, batch.shape[3]
        steps = down * rows.stride, across * columns.stride, down * rows.dilation, across * columns.dilation
        # A step that is never taken may be too large for NumPy.
        steps_taken = (step if size > 1 else 0 for step, size in zip(steps, shape[1:5], strict=True))
        return as_strided(padded, shape, (sample, *steps_taken, channel), writeable=False)

    def views(self, batch: Tensor, fill: ArrayLike) -> Iterator[Tensor]:
        """For each tap, row by row, the values that it sees at every output pixel."""
        patches = self.patches(batch, fill)
        for row, column in np.ndindex(self.rows.kernel, self.columns.kernel):
            yield patches[:, :, :, row, column]

    def _padded(self, batch: Tensor, fill: ArrayLike) -> Tensor:
        padded = np.empty((len(batch), self.rows.span, self.columns.span, batch.shape[3]), batch.dtype)
        source, target = [], []
        for sweep, size in zip(self, batch.shape[1:3], strict=True):
            first = max(sweep.pad, 0)
            last = max(first, min(sweep.span, size + sweep.pad))
            target.append(slice(first, last))
            source.append(slice(first - sweep.pad, last - sweep.pad))
        down, across = target
        padded[:, : down.start] = padded[:, down.stop :] = fill
        padded[:, down, : across.start] = padded[:, down, across.stop :] = fill
        padded[:, down, across] = batch[:, source[0], source[1]]
        return padded
