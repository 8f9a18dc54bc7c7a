"""Every choice of lanes for a convolution, with its cycles and lower bounds on its cost, as arrays."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import LanePins
from convloom.errors import ProjectError
from convloom.network.geometry import Window
from convloom.network.quantized import QuantizedConv
from convloom.planner.knapsack import Prices
from convloom.planner.lanes import Lanes, divisors, lane_counts
from convloom.planner.stream.stages.convolution.folding import widths
from convloom.planner.stream.stages.multiplier_array import array_tally, lut_products
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control, luts, multiplexer
from convloom.planner.target.memories import MAX_WORD_BITS, Place, placements
from convloom.planner.target.resources import Resources
from convloom.planner.target.roms import packed_rom

Counts = NDArray[np.int64]

_MAX_PIXEL_LANES = 64
_ROUNDING_LUTS = 1  # a sum in another order may fall on the other side of a whole number


def lane_choices(node: QuantizedConv, window: Window, pins: LanePins) -> list[list[int]]:
    """The window, input, output and pixel lanes to try."""
    outputs, _, _, inputs = node.weights.shape
    group_outputs, width = outputs // node.groups, window.columns.outputs
    pinned = pins.model_dump(by_alias=True)
    # A spare lane that completes a pair costs nothing.
    limits = {"window": window.taps, "in": inputs, "out": outputs + outputs % 2, "pixels": width + width % 2}
    for key, limit in limits.items():
        if (pinned[key] or 0) > limit:
            raise ProjectError(
                f"layers.{node.name}.lanes.{key} is {pinned[key]}, more than the layer can use",
                remedy=f"set it to at most {limit}",
            )
    out_counts = lane_counts(outputs, paired=True)
    if node.groups > 1:
        whole_groups = range(1, node.groups + 1) if pins.out else lane_counts(node.groups)
        out_counts = (*divisors(group_outputs)[:-1], *(group_outputs * count for count in whole_groups))
        if pins.out and pins.out not in out_counts:
            raise ProjectError(
                f"layers.{node.name}.lanes.out is {pins.out}, which would straddle the layer's groups",
                remedy=f"use a divisor or a multiple of {group_outputs}, up to {outputs}",
            )
    pixel_counts = [count for count in lane_counts(width, paired=True) if count <= _MAX_PIXEL_LANES]
    free = lane_counts(window.taps), lane_counts(inputs), out_counts, pixel_counts
    if node.weight_bits == 1:  # a spare lane has no weight that would make its product zero
        free = divisors(window.taps), divisors(inputs), out_counts, pixel_counts
    return [[pinned[key]] if pinned[key] else list(counts) for key, counts in zip(limits, free, strict=True)]


def _ceil_div(dividend: Counts | int, divisor: Counts | int) -> Counts:
    return np.asarray(-(-dividend // divisor))


class LaneGrid:
    """Lanes whose sums or window cannot fit a word are left out."""

    def __init__(
        self, node: QuantizedConv, window: Window, choices: list[list[int]], family: Family, *, in_luts: bool
    ) -> None:
        lanes = np.stack(np.meshgrid(*choices), axis=-1).reshape(-1, 4)
        word_taps = np.where(lanes[:, 0] > 1, window.taps, 1)  # a ring's word holds one
        word_bits = np.maximum(
            lanes[:, 2] * lanes[:, 3] * node.sum_bits, lanes[:, 1] * word_taps * node.input_bits
        )
        lanes = lanes[word_bits <= MAX_WORD_BITS]
        taps, inputs, outputs, pixels = lanes.T
        group_lanes = np.maximum(outputs * node.groups // len(node.weights), 1) if node.groups > 1 else 1
        window_folds, out_folds = _ceil_div(window.taps, taps), _ceil_div(len(node.weights), outputs)
        steps = window_folds * _ceil_div(node.weights.shape[3], inputs) * out_folds
        cycles = window.rows.outputs * _ceil_div(window.columns.outputs, pixels) * steps

        length = taps * inputs
        lanes_of_sums = pixels, outputs // group_lanes, group_lanes
        tally = (
            array_tally(widths(node, family), family, *lanes_of_sums, length * (not in_luts), steps)
            + control()
        )
        tally += lut_products(widths(node, family), pixels * outputs, length * in_luts, steps)
        # With one window lane, a ring gives the operands without a multiplexer.
        operand_bits = pixels * group_lanes * length * node.input_bits
        tally += multiplexer(family, np.where(taps > 1, window_folds, 1), operand_bits)
        dsp, lut = (
            tally.counts.get("dsp", 0 * length),
            np.floor(luts(family, tally)).astype(np.int64) - _ROUNDING_LUTS,
        )

        self.lanes: Counts = lanes
        self._cycles: Counts = cycles
        # Row x place of the weights (LUTs, BRAM) x resource: what the multiplier array takes at least.
        self._min_costs = _weight_costs(family, node, steps, outputs * length)
        self._min_costs[..., 0] += dsp[:, None]
        self._min_costs[..., 3] += lut[:, None]
        order = np.argsort(cycles)
        self._rates, self._least = cycles[order], np.minimum.accumulate(self._min_costs[order].min(axis=1))

    def least(self, cycles: int) -> Resources | None:
        """Of each resource, among the arrays that keep this rate."""
        count = int(np.searchsorted(self._rates, cycles, "right"))
        return Resources(*self._least[count - 1].tolist()) if count else None

    def by_price(
        self, cycles: int, room: Resources, prices: Prices, *, by_pixel: bool
    ) -> Iterator[tuple[float, Lanes]]:
        """The lanes that keep the rate within `room`, each after a lower bound on its array's price, cheapest first."""
        rows = np.flatnonzero((self._cycles <= cycles) & (self._min_costs[:, 0, 0] <= room.dsp))
        rows = rows[self.lanes[rows, 3] == 1] if by_pixel else rows
        costs = self._min_costs[rows]
        bounds = np.where((costs <= room).all(axis=2), (costs * prices).sum(axis=2), np.inf).min(axis=1)
        for index in np.argsort(bounds, kind="stable")[: np.isfinite(bounds).sum()]:
            yield float(bounds[index]), Lanes(*self.lanes[rows[index]].tolist())


def _weight_costs(family: Family, node: QuantizedConv, steps: Counts, lanes: Counts) -> Counts:
    _, firsts, shape_of = np.unique(steps << 32 | lanes, return_index=True, return_inverse=True)
    shapes = zip(steps[firsts].tolist(), lanes[firsts].tolist(), strict=True)
    costs = [_rom_costs(family, *shape, node.weight_bits) for shape in shapes]
    return np.array(costs, np.int64).reshape(-1, 2, 4)[shape_of]


@functools.lru_cache(maxsize=1 << 16)
def _rom_costs(family: Family, rows: int, lanes: int, bits: int) -> tuple[int, ...]:
    places = placements(family, packed_rom(rows, lanes, bits))
    nearest = next(iter(places.values()))
    return *nearest, *places.get(Place.BRAM, nearest)
