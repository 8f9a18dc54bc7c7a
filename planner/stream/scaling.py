"""Stages that end in codes: the requantizer, the reordering after it, and the table."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, ceil_div
from convloom.network.quantized import MULTIPLIER_BITS, Integers, Lookup, Requantizer, Rounding
from convloom.planner.control import control_luts
from convloom.planner.memories import Memory, multiplexer_luts, scalar_bits
from convloom.planner.multipliers import SCALED_BITS
from convloom.planner.resources import Resources
from convloom.planner.stream.stage import Beat, Events, Stage, Steps, repeated, rom

ZONE_BITS = 32


def rounding_constants(rounding: Rounding, bits: int) -> dict[str, int]:
    return {
        "out_bits": bits,
        "offset": rounding.offset,
        "shift": rounding.shift,
        "low": rounding.low,
        "high": rounding.high,
    }


def clamp_luts(rounding: Rounding, bits: int) -> int:
    return SCALED_BITS - rounding.shift + bits


class Zones(NamedTuple):
    """A requantizer's tables by zone of the picture: all but a few layers have one zone."""

    of_rows: Steps
    of_columns: Steps
    biases: Integers  # row zone, column zone, channel
    multipliers: Integers
    negative_multipliers: Integers


@functools.lru_cache(maxsize=256)
def zones(requantizer: Requantizer, channels: int, pixels: int) -> Zones:
    """With `pixels` neighbouring pixels taken as one pixel of `channels` channels."""
    negative = requantizer.negative_multiplier
    tables = requantizer.bias, requantizer.multiplier, 0 if negative is None else negative
    stacked = np.stack(np.broadcast_arrays(*tables), axis=-1)
    rows, columns = stacked.shape[:2]
    stacked = np.broadcast_to(stacked, (rows, max(columns, pixels), channels // pixels, 3)).reshape(
        rows, -1, channels, 3
    )
    indices = [np.zeros(1, np.int64)] * 2
    for axis in (0, 1):
        if stacked.shape[axis] > 1:
            stacked, index = np.unique(stacked, axis=axis, return_inverse=True)
            indices[axis] = index.ravel()
    return Zones(indices[0], indices[1], *np.moveaxis(stacked, -1, 0))


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantize(Stage):
    kernel = role = "requantize"
    header = "requantize.hpp"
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
    def pipeline_depth(self) -> int:
        return 12

    @property
    def is_sloped(self) -> bool:
        return self.requantizer.negative_multiplier is not None

    @property
    def zones(self) -> Zones:
        return zones(self.requantizer, self.shape.channels, self.merged_pixels)

    @property
    def logic(self) -> Resources:
        control = control_luts(self.parts, self.pixels, *(self.channel_beats,) * 3, *self.shape[:2])
        lane = (
            multiplexer_luts(self.pixels * self.parts, self.sum_bits)
            + self.requantizer.biased_bits
            + multiplexer_luts(1 + self.is_sloped, MULTIPLIER_BITS + 1)
            + clamp_luts(self.requantizer.rounding, self.bits)
        )
        return Resources(dsp=self.lanes, lut=control + self.lanes * lane)

    @property
    def memories(self) -> dict[str, Memory]:
        found, requantizer = self.zones, self.requantizer
        rows = found.biases.shape[0] * found.biases.shape[1] * self.channel_beats
        memories = {
            "biases": rom(rows if requantizer.bias.size > 1 else 1, self.lanes, requantizer.biased_bits),
            "multipliers": rom(
                rows if requantizer.multiplier.size > 1 else 1,
                self.lanes * (1 + self.is_sloped),
                MULTIPLIER_BITS + self.is_sloped,
            ),
        }
        for name, index in (("row_zones", found.of_rows), ("column_zones", found.of_columns)):
            if len(index) > 1:
                memories[name] = rom(len(index), 1, ZONE_BITS)
        return memories

    def constants(self) -> dict[str, int]:
        return {
            "bits": self.sum_bits,
            **self.shape._asdict(),
            "pixels": self.pixels,
            "in_lanes": self.in_lanes,
            "lanes": self.lanes,
            "biased_bits": self.requantizer.biased_bits,
            "sloped": int(self.is_sloped),
            "drop_bits": self.requantizer.drop_bits,
            **rounding_constants(self.requantizer.rounding, self.bits),
        }

    def events(self) -> Events:
        pixels = np.minimum(self.pixels, self.shape.width - np.arange(0, self.shape.width, self.pixels))
        parts = np.minimum(self.parts, self.channel_beats - np.arange(0, self.channel_beats, self.parts))
        lengths = np.outer(pixels, parts).ravel()
        reads = repeated(lengths.cumsum() - lengths, self.shape.width * self.channel_beats, self.shape.height)
        return Events((reads,), (np.arange(self.cycles),))


@dataclass(frozen=True, kw_only=True, eq=False)
class Reorder(Stage):
    kernel = role = "reorder"
    header = "reorder.hpp"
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

    @property
    def pipeline_depth(self) -> int:
        return 5

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(*(self.lead,) * 6, *self.after.shape[:2]))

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
        columns = repeated(pixel_of_step, pixels, self._row_steps // self.lead)
        reads = np.flatnonzero(columns < after.shape.width)
        writes = np.arange(after.shape.width * beats) + self.lead
        height = after.shape.height
        return Events(
            (repeated(reads, self._row_steps, height),), (repeated(writes, self._row_steps, height),)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class LookUp(Stage):
    kernel = "look_up"
    header = "lookup.hpp"
    role = "lookup"
    node: Lookup
    bits: int
    lanes: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.node.input_bits, self.lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.lanes),)

    @property
    def cycles(self) -> int:
        return self.node.shape.size // self.lanes

    @property
    def pipeline_depth(self) -> int:
        return 5

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(self.cycles) + self.lanes)

    @property
    def memories(self) -> dict[str, Memory]:
        return {"table": Memory("rom", len(self.node.table), scalar_bits(self.bits), banks=self.lanes)}

    def constants(self) -> dict[str, int]:
        return {
            "bits": self.node.input_bits,
            "address_bits": self.node.input_bits - self.node.drop_bits,
            "out_bits": self.bits,
            "lanes": self.lanes,
        }
