"""From accumulator sums to codes: the requantizer, and the reorder buffer that may follow it."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from convloom.network.geometry import Shape, ceil_div
from convloom.network.quantized import (
    MAX_THRESHOLDS,
    MULTIPLIER_BITS,
    Integers,
    Requantizer,
    Rounding,
    code_range,
    signed_bits,
)
from convloom.planner.stream.series import Series, Steps
from convloom.planner.stream.stages.stage import NO_RAM, Beat, Events, KernelType, Stage, in_rows
from convloom.planner.target.families import Family
from convloom.planner.target.logic import clamp, control, multiplexer, shifter
from convloom.planner.target.memories import Memory
from convloom.planner.target.multipliers import SCALED_BITS, constant_product, scaling
from convloom.planner.target.roms import RomContents, rom
from convloom.planner.target.terms import ADDER_BIT, COMPARATOR_BIT, REGISTER_BIT, TREE_BIT, Tally

ZONE_BITS = 32
_SHIFT_BITS = 8


def rounding_constants(rounding: Rounding, bits: int) -> dict[str, int]:
    return {
        "out_bits": bits,
        "offset": rounding.offset,
        "shift": rounding.shift,
        "low": rounding.low,
        "high": rounding.high,
        "tie_bits": rounding.tie_bits,
        "tie_parity": rounding.tie_parity,
    }


class ZonedRequantizer(NamedTuple):
    """A requantizer's tables by zone: rows or columns, as at a padded border, whose entries are the same.

    All but a few layers have one zone.
    """

    of_rows: Steps
    of_columns: Steps
    requantizer: Requantizer  # its tables are row zone x column zone x channel


@functools.lru_cache(maxsize=256)
def zones(requantizer: Requantizer, channels: int, pixels: int) -> ZonedRequantizer:
    """With `pixels` neighbouring pixels taken as one pixel of `channels` channels."""
    stacked = np.stack(np.broadcast_arrays(*requantizer.tables), axis=-1)
    rows, columns, _, count = stacked.shape
    stacked = np.broadcast_to(stacked, (rows, max(columns, pixels), channels // pixels, count)).reshape(
        rows, -1, channels, count
    )
    indices = [np.zeros(1, np.int64)] * 2
    for axis in (0, 1):
        if stacked.shape[axis] > 1:
            stacked, index = np.unique(stacked, axis=axis, return_inverse=True)
            indices[axis] = index.ravel()
    return ZonedRequantizer(indices[0], indices[1], requantizer.with_tables(np.moveaxis(stacked, -1, 0)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantize(Stage):
    """Its subclasses give the same codes in different ways."""

    kernel = role = "requantize"
    header = "requantize.hpp"
    method: ClassVar[str]  # the kernel's tag
    optional_tables: ClassVar[tuple[str, ...]] = ("row_zones", "column_zones")
    requantizer: Requantizer
    shape: Shape  # with `merged_pixels` neighbours taken as one pixel
    merged_pixels: int = 1
    sum_bits: int
    bits: int
    pixels: int
    in_lanes: int
    lanes: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.sum_bits, self.pixels * self.in_lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.lanes),)

    @property
    def channel_beats(self) -> int:
        return ceil_div(self.shape.channels, self.lanes)

    @property
    def parts(self) -> int:
        return ceil_div(self.in_lanes, self.lanes)

    @property
    def cycles(self) -> int:
        return self.shape.pixels * self.channel_beats

    @property
    def zones(self) -> ZonedRequantizer:
        return zones(self.requantizer, self.shape.channels, self.merged_pixels)

    @abstractmethod
    def lane_tally(self, family: Family) -> Tally: ...

    def tally(self, family: Family) -> Tally:
        counting = control(self.parts, self.pixels, *(self.channel_beats,) * 2, *self.shape[:2])
        lane, steps = self.lane_tally(family), self.pixels * self.parts
        if steps > 1:  # a sum comes from the beat as it arrives, or from the registers that hold it
            lane += multiplexer(family, steps + 1, self.sum_bits) + REGISTER_BIT * (
                (steps + 1) * self.sum_bits
            )
        return counting + lane * self.lanes

    def rows(self, *tables: Integers) -> int:
        """Of a ROM that is made from these tables."""
        row_zones, column_zones, _ = self.zones.requantizer.bias.shape
        return row_zones * column_zones * self.channel_beats if any(each.size > 1 for each in tables) else 1

    @property
    def memories(self) -> dict[str, Memory]:
        indices = {"row_zones": self.zones.of_rows, "column_zones": self.zones.of_columns}
        return {name: rom(len(index), 1, ZONE_BITS) for name, index in indices.items() if len(index) > 1}

    def types(self) -> dict[str, KernelType]:
        return {"method": KernelType(self.method)} | dict.fromkeys(
            self.optional_tables, KernelType("AllZero")
        )

    def rom_contents(self) -> dict[str, RomContents]:
        zones = self.zones
        return {
            "row_zones": RomContents(
                zones.of_rows[:, None] * zones.requantizer.bias.shape[1] * self.channel_beats
            ),
            "column_zones": RomContents(zones.of_columns[:, None] * self.channel_beats),
        }

    def _rom_rows(self, name: str, values: Integers) -> Integers:
        """Zone x zone x channel as the rows of that ROM. One row serves where the values do not vary."""
        varies = self.memories.get(name, NO_RAM).words > 1
        return in_rows(values if varies else values[0, 0, : self.lanes], self.lanes)

    def constants(self) -> dict[str, int]:
        return {
            "bits": self.sum_bits,
            **self.shape._asdict(),
            "pixels": self.pixels,
            "in_lanes": self.in_lanes,
            "lanes": self.lanes,
        }

    def by_position(self, steps_for: Callable[[int], Steps], row_steps: int) -> Series:
        """`steps_for` gives those within a position of so many pixels. A row's last may have fewer."""
        whole, remainder = divmod(self.shape.width, self.pixels)
        length = self.pixels * self.channel_beats
        full = Series.repeating(steps_for(self.pixels), length, whole).pieces() if whole else ()
        ragged = [whole * length + steps_for(remainder)] if remainder else []
        return Series.joining(itertools.chain(full, ragged)).in_rows(row_steps, self.shape.height)

    def events(self) -> Events:
        fold_starts = np.arange(0, self.channel_beats, self.parts)
        reads = self.by_position(lambda pixels: fold_starts * pixels, self.shape.width * self.channel_beats)
        return Events((reads,), (Series.counting(self.cycles),))


@dataclass(frozen=True, kw_only=True, eq=False)
class RequantizeByMultiplier(Requantize):
    method = "ByMultiplier"
    optional_tables = (*Requantize.optional_tables, "shifts", "offsets")

    @property
    def pipeline_depth(self) -> int:
        shifter = 1 if self.requantizer.extra_shift.any() else 0
        return 12 + shifter + (1 if self.requantizer.rounding.tie_bits else 0)

    @property
    def is_sloped(self) -> bool:
        return self.requantizer.negative_multiplier is not None

    def lane_tally(self, family: Family) -> Tally:
        return multiplier_lane(family, self.requantizer, self.bits)

    @property
    def memories(self) -> dict[str, Memory]:
        requantizer = self.requantizer
        memories = {
            "biases": rom(self.rows(requantizer.bias), self.lanes, requantizer.biased_bits),
            "multipliers": rom(
                self.rows(requantizer.multiplier),
                2 * self.lanes if self.is_sloped else self.lanes,
                MULTIPLIER_BITS + 1 if self.is_sloped else MULTIPLIER_BITS,
            ),
        }
        if requantizer.extra_shift.any():
            memories["shifts"] = rom(self.rows(requantizer.extra_shift), self.lanes, _SHIFT_BITS)
        if bits := own_offset_bits(requantizer):
            memories["offsets"] = rom(self.rows(requantizer.extra_offset), self.lanes, bits)
        return memories | super().memories

    def rom_contents(self) -> dict[str, RomContents]:
        zoned = self.zones.requantizer
        halves = [half for half in (zoned.multiplier, zoned.negative_multiplier) if half is not None]
        multipliers = np.hstack([self._rom_rows("multipliers", half) for half in halves])
        return super().rom_contents() | {
            "biases": RomContents(self._rom_rows("biases", zoned.bias), zoned.biased_bits),
            "multipliers": RomContents(multipliers, MULTIPLIER_BITS + 1, unsigned=not self.is_sloped),
            "shifts": RomContents(self._rom_rows("shifts", zoned.extra_shift)),
            "offsets": RomContents(
                self._rom_rows("offsets", zoned.rounding.offset + zoned.extra_offset), SCALED_BITS
            ),
        }

    def constants(self) -> dict[str, int]:
        return super().constants() | {
            "biased_bits": self.requantizer.biased_bits,
            "sloped": int(self.is_sloped),
            "drop_bits": self.requantizer.drop_bits,
            "shift_bits": int(self.requantizer.extra_shift.max()).bit_length(),
            "own_offsets": int(self.requantizer.extra_offset.any()),
            **rounding_constants(self.requantizer.rounding, self.bits),
            "in_luts": int(self.fabric_multipliers > 0),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class RequantizeInLuts(RequantizeByMultiplier):
    @property
    def fabric_multipliers(self) -> int:
        return self.lanes

    def lane_tally(self, family: Family) -> Tally:
        return multiplier_lane(family, self.requantizer, self.bits, in_luts=True)

    def rows(self, *tables: Integers) -> int:
        """A multiplier that the channels share must be a constant to the tool."""
        return super().rows(*(table for table in tables if (table != table.flat[0]).any()))


@functools.lru_cache(maxsize=256)
def shared_multiplier(requantizer: Requantizer) -> int:
    """The one that every channel has, or 0."""
    first = int(requantizer.multiplier.flat[0])
    return first if requantizer.negative_multiplier is None and (requantizer.multiplier == first).all() else 0


@functools.lru_cache(maxsize=256)
def multiplier_lane(family: Family, requantizer: Requantizer, bits: int, *, in_luts: bool = False) -> Tally:
    rounding, operand_bits = requantizer.rounding, requantizer.biased_bits - requantizer.drop_bits
    whole_bits = operand_bits + MULTIPLIER_BITS + 1 - rounding.shift
    if in_luts and (constant := shared_multiplier(requantizer)):
        product = constant_product(operand_bits, constant) + ADDER_BIT * (operand_bits + MULTIPLIER_BITS)
    else:
        product = scaling(family, operand_bits, in_luts=in_luts)
    return (
        ADDER_BIT * requantizer.biased_bits
        + multiplexer(family, 1 if requantizer.negative_multiplier is None else 2, MULTIPLIER_BITS + 1)
        + product
        + shifter(family, whole_bits + rounding.tie_bits, int(requantizer.extra_shift.max()))
        + clamp(whole_bits, bits, rounding.tie_bits)
    )


@functools.lru_cache(maxsize=256)
def own_offset_bits(requantizer: Requantizer) -> int:
    """Of the channels' offsets, or 0 if they share one."""
    offsets = requantizer.rounding.offset + requantizer.extra_offset
    return signed_bits(offsets.min(), offsets.max()) if requantizer.extra_offset.any() else 0


@dataclass(frozen=True, kw_only=True, eq=False)
class RequantizeByThresholds(Requantize):
    method = "ByThresholds"
    role = "threshold"
    pipeline_depth = 8

    @property
    def count(self) -> int:
        return threshold_count(self.requantizer)

    def lane_tally(self, family: Family) -> Tally:
        return (COMPARATOR_BIT * (self.sum_bits + 1) + TREE_BIT * 2) * self.count + ADDER_BIT * self.bits

    @property
    def memories(self) -> dict[str, Memory]:
        table = rom(self.rows(*self.requantizer.tables), self.lanes * self.count, self.sum_bits + 1)
        return {"thresholds": table} | super().memories

    def rom_contents(self) -> dict[str, RomContents]:
        levels = np.moveaxis(thresholds(self.zones.requantizer, self.sum_bits), -1, 0)
        by_code = [self._rom_rows("thresholds", level) for level in levels]
        rows = np.stack(by_code, -1).reshape(len(by_code[0]), -1)
        return super().rom_contents() | {"thresholds": RomContents(rows, self.sum_bits + 1)}

    def constants(self) -> dict[str, int]:
        return super().constants() | {"thresholds": self.count, "low": self.requantizer.limits[0]}


def thresholds(requantizer: Requantizer, sum_bits: int) -> Integers:
    """Row x column x channel x code: the least sum that the reference takes that far."""
    codes = requantizer.limits[0] + 1 + np.arange(threshold_count(requantizer)).reshape(-1, 1, 1, 1)
    shape = np.broadcast_shapes(codes.shape, *(table.shape for table in requantizer.tables))
    sums = np.full(shape, code_range(sum_bits)[0])
    for step in (*(1 << bit for bit in reversed(range(sum_bits))), 1):
        sums += np.where(requantizer(sums + step - 1) < codes, step, 0)
    return np.moveaxis(sums, 0, -1)


@functools.lru_cache(maxsize=256)
def threshold_count(requantizer: Requantizer) -> int:
    """For each channel. It is 0 where they would be too many, or where the codes can fall as the sum rises."""
    low, high = requantizer.limits
    return high - low if high - low <= MAX_THRESHOLDS and requantizer.never_falls else 0


def requantizing_stages(requantizer: Requantizer, *, in_luts: bool) -> tuple[type[Requantize], ...]:
    count = threshold_count(requantizer)
    multipliers = (RequantizeByMultiplier, RequantizeInLuts) if in_luts else (RequantizeByMultiplier,)
    if count == 0:
        return multipliers
    # Up to 2 bits, thresholds take no more LUTs than a multiplier's adder and clamp. Only they can round twice.
    if count <= 3 or requantizer.recoding:
        return (RequantizeByThresholds,)
    return *multipliers, RequantizeByThresholds


@dataclass(frozen=True, kw_only=True, eq=False)
class Reorder(Stage):
    kernel = role = "reorder"
    header = "reorder.hpp"
    pipeline_depth = 5
    after: Requantize

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return self.after.outputs

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return self.after.outputs

    @property
    def lead(self) -> int:
        return self.after.pixels * self.after.channel_beats

    @property
    def _row_steps(self) -> int:
        return ceil_div(self.after.shape.width, self.after.pixels) * self.lead

    @property
    def cycles(self) -> int:
        return self.after.shape.height * self._row_steps

    def tally(self, family: Family) -> Tally:
        return control(*(self.lead,) * 6, *self.after.shape[:2])

    @property
    def memories(self) -> dict[str, Memory]:
        return {"buffer": Memory("ram", 2 * self.lead, self.inputs[0].word_bits)}

    def constants(self) -> dict[str, int]:
        return {
            "height": self.after.shape.height,
            "width": self.after.shape.width,
            "pixels": self.after.pixels,
            "parts": self.after.parts,
            "channel_beats": self.after.channel_beats,
        }

    def events(self) -> Events:
        after = self.after
        beats, pixels = after.channel_beats, after.pixels
        pixel_of_step = np.concatenate(
            [
                np.arange(pixels).repeat(min(after.parts, beats - first))
                for first in range(0, beats, after.parts)
            ]
        )
        reads = after.by_position(lambda count: np.flatnonzero(pixel_of_step < count), self._row_steps)
        writes = after.by_position(lambda count: np.arange(count * beats) + self.lead, self._row_steps)
        return Events((reads,), (writes,))
