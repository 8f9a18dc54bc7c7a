"""The sliding-window generator: its line buffers, its beats, and the padding of rows and columns.

Padding is never stored or scanned. The kernel replaces each tap outside the picture with the pad value, `fill`.
convolution/tap_ring.py pads likewise, and `Window` in network/geometry.py defines the padding that both must match.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, Window, ceil_div
from convloom.planner.stream.series import Series
from convloom.planner.stream.stages.stage import NO_RAM, Beat, Events, Stage, in_rows
from convloom.planner.target.families import Family
from convloom.planner.target.logic import FRAME_COUNT, control
from convloom.planner.target.memories import Memory
from convloom.planner.target.roms import RomContents, rom
from convloom.planner.target.terms import COMPARATOR_BIT, GATE_BIT, Tally


class WindowBeat(NamedTuple):
    """A beat of kernel rows x columns x lanes: the taps of `pixels` neighbouring outputs."""

    window: Window
    pixels: int
    lanes: int

    @property
    def pixel_step(self) -> int:
        """Columns from one output's first tap to the next one's."""
        across = self.window.columns
        return min(across.stride, across.kernel) if across.dilation == 1 else across.kernel

    @property
    def columns(self) -> int:
        return (self.pixels - 1) * self.pixel_step + self.window.columns.kernel

    @property
    def values(self) -> int:
        return self.window.rows.kernel * self.columns * self.lanes

    @property
    def positions(self) -> int:
        return self.window.rows.outputs * ceil_div(self.window.columns.outputs, self.pixels)

    def constants(self) -> dict[str, int]:
        """What a kernel that reads these beats needs to know."""
        return {
            "kernel_rows": self.window.rows.kernel,
            "kernel_columns": self.window.columns.kernel,
            "beat_columns": self.columns,
            "pixel_step": self.pixel_step,
            "pixels": self.pixels,
        }


class _Scan(NamedTuple):
    """One axis of the grid that the window steps over, in rows or beats."""

    size: int  # of the picture
    stride: int
    outputs: int
    reach: int  # where the first window's last tap lies on the picture

    @property
    def margin(self) -> int:
        """Steps before the picture, for windows that are all padding."""
        return max(0, -self.reach)

    @property
    def last_output(self) -> int:
        return (self.outputs - 1) * self.stride

    @property
    def length(self) -> int:
        return max(self.margin + self.size, self.last_output + 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class SlideWindow(Stage):
    kernel = "slide_window"
    header = "window.hpp"
    role = "window"
    pipeline_depth = 6
    shape: Shape
    bits: int
    beat: WindowBeat
    in_pixels: int  # divides the width, and the step from one position to the next
    fill: tuple[int, ...]  # the pad value: one code, or one for each channel

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.in_pixels * self.beat.lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.beat.values),)

    @property
    def folds(self) -> int:
        return ceil_div(self.shape.channels, self.beat.lanes)

    @cached_property
    def _down(self) -> _Scan:
        sweep = self.beat.window.rows
        return _Scan(self.shape.height, sweep.stride, sweep.outputs, sweep.extent - 1 - sweep.pad)

    @cached_property
    def _across(self) -> _Scan:
        sweep, pixels = self.beat.window.columns, self.beat.pixels
        return _Scan(
            size=self.shape.width // self.in_pixels,
            stride=max(1, pixels * sweep.stride // self.in_pixels),
            outputs=ceil_div(sweep.outputs, pixels),
            reach=((pixels - 1) * sweep.stride + sweep.extent - 1 - sweep.pad) // self.in_pixels,
        )

    @property
    def _pad_beats(self) -> int:
        return ceil_div(self.beat.window.columns.pad, self.in_pixels)

    @property
    def _spacing(self) -> int:
        """Beats between the columns that are kept: a dilated kernel needs none of those in between."""
        sweep = self.beat.window.columns
        spacing = math.gcd(
            sweep.dilation if sweep.kernel > 1 else 0, sweep.stride if self.beat.pixels > 1 else 0
        )
        return max(spacing, 1) if self.in_pixels == 1 else 1

    @property
    def _columns(self) -> int:
        return (self._across.reach + self._pad_beats) // self._spacing + 1

    @cached_property
    def cycles(self) -> int:
        return self._down.length * self._across.length * self.folds

    @property
    def lead(self) -> int:
        down, across = self._down, self._across
        return ((down.reach + down.margin) * across.length + across.reach + across.margin) * self.folds

    def tally(self, family: Family) -> Tally:
        rows, beats = self._down.length, self._across.length
        phases = self._down.stride, self._across.stride
        counting = control(self.folds, self.lead + 1, beats * self.folds, *phases, *(rows, beats) * 2)
        edges = self.beat.window.rows.kernel * rows.bit_length() + self.beat.columns * beats.bit_length()
        masked = self.inputs[0].word_bits
        if self.beat.window.is_padded(self.shape):
            masked += self.outputs[0].word_bits
        return counting + FRAME_COUNT + COMPARATOR_BIT * edges + GATE_BIT * masked

    @property
    def memories(self) -> dict[str, Memory]:
        rows, beat_bits = self.beat.window.rows, self.inputs[0].word_bits
        lines = Memory("ram", rows.dilation * self._across.length * self.folds, (rows.kernel - 1) * beat_bits)
        history = Memory("ram", self._spacing * self.folds, (self._columns - 1) * rows.kernel * beat_bits)
        fill = rom(self.folds if len(self.fill) > 1 else 1, self.beat.lanes, self.bits)
        return {
            "lines": lines if lines.bits else NO_RAM,
            "history": history if history.bits else NO_RAM,
            "fill": fill,
        }

    def rom_contents(self) -> dict[str, RomContents]:
        return {"fill": RomContents(in_rows(np.array(self.fill), self.beat.lanes), self.bits)}

    def constants(self) -> dict[str, int]:
        rows, columns = self.beat.window
        return {
            "bits": self.bits,
            "height": self.shape.height,
            "row_beats": self._across.size,
            "in_pixels": self.in_pixels,
            "lanes": self.beat.lanes,
            "folds": self.folds,
            "rows": rows.kernel,
            "row_stride": rows.stride,
            "row_dilation": rows.dilation,
            "pad_top": rows.pad,
            "pixels": self.beat.pixels,
            "pixel_step": self.beat.pixel_step,
            "out_columns": self.beat.columns,
            "column_stride": columns.stride,
            "column_dilation": columns.dilation,
            "columns": self._columns,
            "column_spacing": self._spacing,
            "pad_beats": self._pad_beats,
            "first_pixel": self._pad_beats * self.in_pixels - columns.pad,
            "beat_stride": self._across.stride,
            "scan_rows": self._down.length,
            "scan_beats": self._across.length,
            "margin_rows": self._down.margin,
            "margin_beats": self._across.margin,
            "last_row": self._down.last_output,
            "last_beat": self._across.last_output,
            "lead": self.lead,
        }

    def events(self) -> Events:
        down, across = self._down, self._across
        row_steps = across.length * self.folds
        folds = np.arange(self.folds)
        read = Series.repeating(
            down.margin * row_steps + across.margin * self.folds + folds, self.folds, across.size
        )
        written = Series.repeating(self.lead + folds, across.stride * self.folds, across.outputs)
        return Events(
            (read.in_rows(row_steps, down.size),),
            (written.in_rows(down.stride * row_steps, down.outputs),),
        )
