"""The window generator inside `convolve_taps`: a ring buffer of the last rows, read one tap in each step.

This has its size, how far its input runs ahead, and its padding: as in window.py, a tap outside the picture
reads the pad value, `fill`.
"""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.planner.stream.series import Series, Steps
from convloom.planner.stream.stages.stage import Beat, in_rows
from convloom.planner.target.families import Family
from convloom.planner.target.logic import FRAME_COUNT, counters
from convloom.planner.target.memories import MIN_RAM_WORDS, Memory
from convloom.planner.target.roms import RomContents, rom
from convloom.planner.target.terms import ADDER_BIT, COMPARATOR_BIT, GATE_BIT, REGISTER_BIT, Tally

# Steps from a word's write to its first read, and from its last read to the next write: more than any RAM's latency.
_RING_DISTANCE = 8


class TapOrder(NamedTuple):
    """What a convolution takes at each position: for every fold, a word of `lanes` channels at each tap."""

    window: Window
    pixels: int
    lanes: int
    group_folds: int
    out_folds: int
    in_folds: int


class _Reach(NamedTuple):
    """How far windows stray from an input that comes evenly, in frames over positions times pixels."""

    ahead: int  # to the end of a window's newest pixel, from the start of its position
    behind: int  # to the end of a position, from the start of its oldest pixel


def _spans(sweep: Sweep, size: int, lanes: int) -> tuple[Steps, Steps]:
    """Along one axis, the first and last pixel that each position may read. Spare lanes read too."""
    first = np.arange(0, sweep.outputs, lanes) * sweep.stride - sweep.pad
    last = first + (lanes - 1) * sweep.stride + sweep.extent - 1
    return first.clip(0, size - 1), last.clip(0, size - 1)


@functools.lru_cache(maxsize=1024)
def _reach(shape: Shape, window: Window, pixels: int) -> _Reach:
    """Pixels and positions both count row by row, so the worst row and the worst column add up."""
    (tops, bottoms), (lefts, rights) = (
        _spans(window.rows, shape.height, 1),
        _spans(window.columns, shape.width, pixels),
    )
    positions = len(tops) * len(lefts)
    rows, columns = np.arange(len(tops)) * len(lefts) * shape.pixels, np.arange(len(lefts)) * shape.pixels
    return _Reach(
        ahead=int((bottoms * shape.width * positions - rows).max() + (rights * positions - columns).max())
        + positions,
        behind=int((rows - tops * shape.width * positions).max() + (columns - lefts * positions).max())
        + shape.pixels,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class TapRing:
    shape: Shape
    beat: Beat  # of the input: its lanes divide the order's
    order: TapOrder
    fill: tuple[int, ...]  # the pad value: one code, or one for each channel

    @property
    def _words(self) -> int:
        """Of one pixel."""
        return self.order.group_folds * self.order.in_folds

    @property
    def _pixel_beats(self) -> int:
        return ceil_div(self.shape.channels, self.beat.lanes)

    @property
    def beats_in(self) -> int:
        """For each frame. They must be no more than its cycles."""
        return self.shape.pixels * self._pixel_beats

    @property
    def _position_steps(self) -> int:
        return self._words * self.order.out_folds * self.order.window.taps

    @cached_property
    def _positions(self) -> int:
        rows, columns = self.order.window
        return rows.outputs * ceil_div(columns.outputs, self.order.pixels)

    @cached_property
    def cycles(self) -> int:
        return self._positions * self._position_steps

    @cached_property
    def lead(self) -> int:
        ahead = _reach(self.shape, self.order.window, self.order.pixels).ahead
        return ceil_div(ahead * self._position_steps, self.shape.pixels) + _RING_DISTANCE

    @property
    def _last_corner(self) -> tuple[int, int]:
        """The row and column of the last position's first window, padding included."""
        (rows, columns), pixels = self.order.window, self.order.pixels
        return (rows.outputs - 1) * rows.stride, (columns.outputs - 1) // pixels * pixels * columns.stride

    @property
    def _position_columns(self) -> int:
        """From the first tap of its first window to the last tap of its last."""
        columns = self.order.window.columns
        return (self.order.pixels - 1) * columns.stride + columns.extent

    @cached_property
    def _ring_words(self) -> int:
        behind = _reach(self.shape, self.order.window, self.order.pixels).behind
        held = ceil_div(
            (self.lead + _RING_DISTANCE) * self.shape.pixels + behind * self._position_steps, self.cycles
        )
        spanned = (self.order.window.rows.extent - 1) * self.shape.width + self._position_columns
        return max(max(held, spanned) * self._words, MIN_RAM_WORDS)

    @cached_property
    def _is_masked(self) -> bool:
        window = self.order.window
        overhangs = self._last_corner[1] + self._position_columns > window.columns.pad + self.shape.width
        return overhangs or window.is_padded(self.shape)

    @property
    def _input_rate(self) -> tuple[int, int]:
        """So many beats come in every so many steps."""
        unit = math.gcd(self.beats_in, self.cycles)
        return self.beats_in // unit, self.cycles // unit

    def tally(self, family: Family) -> Tally:
        (rows, columns), pixels = self.order.window, self.order.pixels
        parts, ring, steps = self.order.lanes // self.beat.lanes, self._ring_words, self._input_rate[1]
        top, left = self._last_corner
        input_counts = parts, self._pixel_beats, self.shape.pixels, ring, self.lead + 1, *(steps,) * 2
        folds = self.order.in_folds, self.order.out_folds, self._words - self.order.in_folds + 1
        tap_counts = rows.extent, columns.extent, *folds, top + 1, left + 1, *(ring,) * 3
        # Four terms make an address. Each pixel lane then adds its offset, wraps and checks its column.
        address_bits, row_bits = ring.bit_length(), (top + rows.extent).bit_length()
        column_bits, word_bits = (left + columns.extent).bit_length(), self.order.lanes * self.beat.bits
        lane = (ADDER_BIT * 2 + COMPARATOR_BIT + GATE_BIT) * address_bits
        tally = (
            counters(*input_counts, *tap_counts) + FRAME_COUNT + GATE_BIT * parts + REGISTER_BIT * word_bits
        )
        if self._is_masked:
            tally += ADDER_BIT * (row_bits + column_bits) + COMPARATOR_BIT * (2 * row_bits)
            lane += COMPARATOR_BIT * (2 * column_bits) + GATE_BIT * word_bits
        return tally + ADDER_BIT * (address_bits + (self._words - 1).bit_length()) + lane * pixels

    @property
    def memories(self) -> dict[str, Memory]:
        lanes = self.order.lanes
        return {
            "ring": Memory("ram", self._ring_words, lanes * self.beat.bits, banks=self.order.pixels),
            "fill": rom(self._words if len(self.fill) > 1 else 1, lanes, self.beat.bits),
        }

    def rom_contents(self) -> dict[str, RomContents]:
        return {"fill": RomContents(in_rows(np.array(self.fill), self.order.lanes), self.beat.bits)}

    def constants(self) -> dict[str, int]:
        (rows, columns), (height, width, _) = self.order.window, self.shape
        top, left = self._last_corner
        moves = {  # in pixels
            "first_address": rows.pad * width + columns.pad,
            "to_next_position": self.order.pixels * columns.stride,
            "to_next_row": rows.stride * width - left,
            "to_next_frame": (height - top) * width - left,
        }
        return {
            "height": height,
            "width": width,
            "beat_lanes": self.beat.lanes,
            "pixel_beats": self._pixel_beats,
            **dict(zip(("rate_beats", "rate_steps"), self._input_rate, strict=True)),
            "lead": self.lead,
            "distance": _RING_DISTANCE,
            "row_stride": rows.stride,
            "row_dilation": rows.dilation,
            "last_tap_row": rows.extent - 1,
            "last_top": top,
            "pad_top": rows.pad,
            "column_stride": columns.stride,
            "column_dilation": columns.dilation,
            "last_tap_column": columns.extent - 1,
            "last_left": left,
            "pad_left": columns.pad,
            "masked": int(self._is_masked),
            "depth": self._ring_words,
            **{name: pixels * self._words % self._ring_words for name, pixels in moves.items()},
        }

    def read_steps(self) -> Series:
        beats, steps = self._input_rate
        return Series.joining(-(-taken * steps // beats) for taken in Series.counting(self.beats_in).pieces())
