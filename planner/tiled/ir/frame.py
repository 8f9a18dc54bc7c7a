"""How a frame comes in: the constants and the cost of engine/rearrange.hpp."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from convloom.network.fitting import Resizer
from convloom.network.geometry import Shape, Sweep, ceil_div
from convloom.planner.ports import MIN_BUS_BITS, Layout, Port
from convloom.planner.resizing import MAX_CHUNK_PIXELS, Resizing
from convloom.planner.target.bursts import BURST_OVERHEAD
from convloom.planner.target.families import Family
from convloom.planner.target.logic import counters, multiplexer
from convloom.planner.target.memories import MAX_WORD_BITS, Memory, Place, memory_tally, scalar_bits
from convloom.planner.target.terms import REGISTER_BIT, Tally
from convloom.planner.tiled.ir.camera import CameraFeed

MAX_RAW_CHANNELS = 4  # the host pads a wider pixel to whole blocks
CHUNK_BEATS = 32  # in the FIFO behind each plane's reader
_MIN_LINE_STEPS = 8  # so that a word of the line buffer is long written when it is read
_MAX_LUT_STEPS = 128


class Strip(NamedTuple):
    """Output rows that are loaded together."""

    rows: range
    continues: bool = False  # whether they follow the last strip's, whose line buffer then serves


@dataclass(frozen=True, kw_only=True)
class Frame:
    shape: Shape
    bits: int
    nv12: bool
    channels: int  # in a block
    max_bus_bits: int
    rows: Sweep  # the first layer's if its kernel rows are stacked, or one row at a time
    columns: Sweep  # the first layer's, or one column at a time
    load_pixels: int = 1  # output columns that go into the map memory together
    fills: tuple[int, ...] = (0,)
    resizer: Resizer | None = None  # from the frame in memory to `shape`

    @property
    def _stored(self) -> Shape:
        rows, columns = (span.source for span in self.resizer.placement) if self.resizer else self.shape[:2]
        return Shape(rows, columns, self.shape.channels)

    @property
    def _planes(self) -> tuple[str, ...]:
        return ("luma", "chroma") if self.nv12 else ("frame",)

    @cached_property
    def camera(self) -> CameraFeed | None:
        if not self.resizer:
            return None
        resizing = Resizing(
            resizer=self.resizer, chunk_pixels=self._bus_pixels, out_pixels=self.chunk_pixels, rereads=True
        )
        return CameraFeed(resizing=resizing, planes=self._planes, row_words=self.row_words)

    @property
    def is_raw(self) -> bool:
        return self.shape.channels <= MAX_RAW_CHANNELS

    @property
    def values(self) -> int:
        """For each output pixel."""
        return self.rows.kernel * self.columns.kernel * self.shape.channels

    @property
    def vectors(self) -> int:
        """Map words for each output pixel."""
        return ceil_div(self.values, self.channels)

    @property
    def _stride(self) -> int:
        """The pixels that a step takes in."""
        return self.load_pixels * self.columns.stride

    @property
    def _loads(self) -> int:
        """Of each vector, in an output row."""
        return self.columns.outputs // self.load_pixels

    # To the kernel, each block of a wide pixel is a pixel of its own.
    @property
    def _blocks(self) -> int:
        return 1 if self.is_raw else self.vectors

    @property
    def pixel_values(self) -> int:
        return self.shape.channels if self.is_raw else self.channels

    @property
    def _plane_values(self) -> int:
        return 1 if self.nv12 else self.pixel_values

    @property
    def value_bits(self) -> int:
        return scalar_bits(self.bits)

    @cached_property
    def bus_bits(self) -> int:
        """The narrowest that keeps up. Where each row is a burst, it needs time to spare."""
        pixels = ceil_div(self._stored.width, self.shape.width) if self.resizer else self._stride
        step_bits = pixels * self._plane_values * self.value_bits * (2 if self.nv12 or self.resizer else 1)
        max_bits = min(self.max_bus_bits, 8 * MAX_CHUNK_PIXELS) if self.resizer else self.max_bus_bits
        return min(max_bits, max(MIN_BUS_BITS, scalar_bits(step_bits)))

    @cached_property
    def _bus_pixels(self) -> int:
        """The fewest that are both whole bus words and, unless they are resized first, whole steps."""
        step = 1 if self.resizer else self._stride
        return math.lcm(self.bus_bits // self.value_bits, step * self._plane_values) // self._plane_values

    @property
    def chunk_pixels(self) -> int:
        """That `rearrange` takes at once."""
        return self.columns.stride if self.resizer else self._bus_pixels

    @property
    def plane_lanes(self) -> int:
        return self._bus_pixels * self._plane_values

    @property
    def chunk_words(self) -> int:
        return self.plane_lanes * self.value_bits // self.bus_bits

    @property
    def _row_chunks(self) -> int:
        return ceil_div(self._stored.width * self._blocks, self._bus_pixels)

    @property
    def row_words(self) -> int:
        """On the bus, in each plane."""
        return self._row_chunks * self.chunk_words

    def padded_rows(self, strip: Strip) -> range:
        """Those of `shape`, and beyond it, that go through `rearrange`."""
        first = strip.rows.start * self.rows.stride - self.rows.pad
        stop = first + (len(strip.rows) - 1) * self.rows.stride + self.rows.kernel
        return range(first + strip.continues * (self.rows.kernel - self.rows.stride), stop)

    def picture_rows(self, strip: Strip) -> range:
        padded = self.padded_rows(strip)
        return range(max(padded.start, 0), min(padded.stop, self.shape.height))

    def bytes_of(self, strip: Strip) -> int:
        """That are read for it."""
        stored = self.camera.reading_steps(strip.rows) if self.camera else self.picture_rows(strip)
        return len(stored) * self.row_words * self.bus_bits // 8 * len(self._planes)

    @property
    def _whole(self) -> Strip:
        return Strip(range(self.rows.outputs))

    @cached_property
    def row_bytes(self) -> int:
        """On average."""
        return self.bytes_of(self._whole) // self.rows.outputs

    @property
    def _lead(self) -> int:
        """Steps before the first load's pixels have all come in."""
        last = self._stride - self.columns.stride + self.columns.extent - 1 - self.columns.pad
        return max(0, last // self._stride)

    @property
    def _window_pixels(self) -> int:
        return (self._lead + 1) * self._stride + self.columns.pad

    @property
    def _steps(self) -> int:
        inputs = ceil_div(self.shape.width * self._blocks, self._stride)
        return max(inputs, self._lead + self._loads * self._blocks)

    def iterations(self, strip: Strip) -> int:
        """Of `rearrange`."""
        steps = len(self.padded_rows(strip)) * self._steps
        return steps + len(strip.rows) * self._loads * (self.vectors - self._blocks) + 1

    @property
    def _row_iterations(self) -> int:
        return self.iterations(Strip(range(1), continues=True)) - 1

    def cycles_of(self, strip: Strip) -> int:
        if self.camera:
            return self.camera.cycles(strip.rows, self._row_iterations)
        padding = len(self.padded_rows(strip)) - len(self.picture_rows(strip))
        cycles = len(strip.rows) * self.row_cycles + self.restart_cycles * (not strip.continues)
        return max(cycles - padding * max(self._reading_cycles - self._steps, 0), self.iterations(strip))

    @property
    def lead_cycles(self) -> int:
        """By which a reader that is slower than `rearrange` can be ahead, with its FIFO full."""
        return (
            max(self._reading_cycles - self._steps, 0) * CHUNK_BEATS // self._row_chunks * (not self.camera)
        )

    @property
    def _reading_cycles(self) -> int:
        """For a row of the picture."""
        return self.row_words + (BURST_OVERHEAD if self.nv12 else 0)

    @cached_property
    def row_cycles(self) -> int:
        """For each output row, on average."""
        if self.camera:
            return self.cycles_of(self._whole) // self.shape.height
        return max(self._row_iterations, self.rows.stride * self._reading_cycles)

    @property
    def restart_cycles(self) -> int:
        """To fill the line buffer, unless a strip continues the one before."""
        return (self.rows.kernel - self.rows.stride) * max(self._steps, self._reading_cycles)

    @property
    def _lines(self) -> Memory:
        return Memory(
            "ram", self._steps, (self.rows.kernel - 1) * self._stride * self.pixel_values * self.bits
        )

    @property
    def lines_place(self) -> Place:
        if self.rows.kernel == 1:
            return Place.REGISTERS
        return Place.LUTS if self._steps <= _MAX_LUT_STEPS else Place.BRAM

    @property
    def is_buildable(self) -> bool:
        rows, pixels = self.rows, max(self.chunk_pixels, self._window_pixels)
        can_stack = (
            rows.dilation == 1
            and rows.stride <= rows.kernel
            and 0 <= rows.pad < rows.kernel > rows.pad_after(self.shape.height)
            and self._steps >= _MIN_LINE_STEPS
        )
        is_plain = rows == Sweep(outputs=self.shape.height)
        return (
            rows.kernel * pixels * self.pixel_values * self.bits <= MAX_WORD_BITS
            and self.columns.pad >= 0
            and self.columns.outputs % self.load_pixels == 0
            and (is_plain or can_stack)
            and ((is_plain and self.load_pixels == 1) or (self.is_raw and not self.resizer))
        )

    def tally(self, family: Family) -> Tally:
        pixel_bits, rows = self.pixel_values * self.bits, self.rows.kernel
        # A chunk is new or shifted. Padding enters with a step's pixels, and before a row's first.
        chosen = self.chunk_pixels + self._stride + rows * self.columns.pad
        tally = multiplexer(family, 2, chosen * pixel_bits)
        tally += REGISTER_BIT * ((self.chunk_pixels + rows * self._window_pixels) * pixel_bits)
        tally += counters(self._steps, self._steps, self.vectors, self.chunk_pixels)
        if self.rows.kernel > 1:
            tally += memory_tally(family, self._lines, self.lines_place)
            tally += counters(self.shape.height, self.rows.kernel, self.rows.kernel)
        load_bits = self.load_pixels * self.channels * self.bits
        return tally + multiplexer(family, self.vectors // self._blocks, load_bits)

    def constants(self) -> dict[str, int]:
        width = self.shape.width * self._blocks
        fills = self.fills + self.fills[-1:] * MAX_RAW_CHANNELS
        return {
            "bits": self.bits,
            "pixel_values": self.pixel_values,
            "height": self.shape.height,
            "width": width,
            "rows": self.rows.kernel,
            "row_stride": self.rows.stride,
            "kernel": self.columns.kernel,
            "stride": self._stride,
            "dilation": self.columns.dilation,
            "columns": self._loads * self._blocks,
            "vectors": self.vectors // self._blocks,
            "chunk_pixels": self.chunk_pixels,
            "window_pixels": self._window_pixels,
            "lead": self._lead,
            "input_steps": ceil_div(width, self._stride),
            "steps": self._steps,
            "cycles": self.iterations(self._whole),
        } | {f"fill{channel}": fills[channel] for channel in range(MAX_RAW_CHANNELS)}

    @property
    def ports(self) -> tuple[Port, ...]:
        height, width, _ = self._stored
        planes = [(self._stored, self.pixel_values * self._blocks)]
        if self.nv12:
            planes = [(Shape(height, width, 1), 1), (Shape(height // 2, width // 2, 2), 2)]
        return tuple(
            Port(
                name=name,
                role="input",
                bus_bits=self.bus_bits,
                size_bytes=shape.height * self.row_words * self.bus_bits // 8,
                writes=False,
                layouts=(
                    Layout(
                        height=shape.height,
                        width=shape.width,
                        bits=self.bits,
                        field_bits=self.value_bits,
                        row_fields=self.row_words * self.bus_bits // self.value_bits,
                        pixel_fields=pixel_fields,
                        channel_fields=tuple(range(shape.channels)),
                    ),
                ),
            )
            for name, (shape, pixel_fields) in zip(self._planes, planes, strict=True)
        )
