"""Stages that move values and change none: bus ports, width converters, forks and channel picks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, ceil_div
from convloom.planner.memories import Memory, adapter_cost, multiplexer_luts
from convloom.planner.multipliers import fabric_multiplier_luts
from convloom.planner.resources import Resources
from convloom.planner.stream.stage import Beat, Events, Stage, Steps, control_luts, repeated, rom, scalar_bits

FRAME_COUNT_BITS = 16


@dataclass(frozen=True, kw_only=True, eq=False)
class BusStage(Stage):
    """One m_axi port."""

    header = "bus.hpp"
    port: str
    values: int  # in a frame
    bits: int
    bus_bits: int

    @property
    def field_bits(self) -> int:
        return scalar_bits(self.bits)

    @property
    def beat(self) -> Beat:
        return Beat(self.bits, self.bus_bits // self.field_bits)

    @property
    def cycles(self) -> int:
        return ceil_div(self.values, self.beat.lanes)

    @property
    def frame_bytes(self) -> int:
        return self.cycles * self.bus_bits // 8

    @property
    def pipeline_depth(self) -> int:
        return 10

    @property
    def fabric_multipliers(self) -> int:
        return 1  # frames times words, once per call

    @property
    def logic(self) -> Resources:
        counting = fabric_multiplier_luts(FRAME_COUNT_BITS, self.cycles.bit_length() + 1)
        return adapter_cost(self.bus_bits).plus(Resources(lut=control_luts() + counting + 2 * self.bus_bits))

    def constants(self) -> dict[str, int]:
        return {
            "bits": self.bits,
            "field_bits": self.field_bits,
            "bus_bits": self.bus_bits,
            "words": self.cycles,
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Load(BusStage):
    kernel = role = "load"

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return ()

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,)


@dataclass(frozen=True, kw_only=True, eq=False)
class Store(BusStage):
    kernel = role = "store"

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return ()


class Layout(NamedTuple):
    """A tensor on a stream, in NHWC order. Each run of `segment` values starts on a new beat."""

    lanes: int
    segment: int

    @classmethod
    def dense(cls, lanes: int) -> "Layout":
        return cls(lanes, lanes)

    @property
    def is_dense(self) -> bool:
        return self.segment % self.lanes == 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Regroup(Stage):
    kernel = role = "regroup"
    header = "regroup.hpp"
    bits: int
    in_lanes: int
    out_lanes: int
    segment: int
    segments: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.in_lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.out_lanes),)

    @cached_property
    def _steps(self) -> int:
        reads, writes = ceil_div(self.segment, self.in_lanes), ceil_div(self.segment, self.out_lanes)
        if self.in_lanes >= self.out_lanes:
            return writes
        return reads + (ceil_div((writes - 1) * self.out_lanes, self.in_lanes) == reads)

    @property
    def cycles(self) -> int:
        return self._steps * self.segments

    @property
    def logic(self) -> Resources:
        unit = math.gcd(self.in_lanes, self.out_lanes)
        held = self.in_lanes + self.out_lanes - unit
        ways = min(self.in_lanes, self.out_lanes) // unit + 1 + (held > self.out_lanes)
        control = control_luts(self._steps, self._steps, self.segments, held, held) + self.out_lanes // unit
        return Resources(lut=control + multiplexer_luts(ways, held * self.bits))

    def constants(self) -> dict[str, int]:
        return {
            "bits": self.bits,
            "in_lanes": self.in_lanes,
            "out_lanes": self.out_lanes,
            "unit": math.gcd(self.in_lanes, self.out_lanes),
            "segment": self.segment,
            "segments": self.segments,
        }

    def events(self) -> Events:
        reads = np.arange(ceil_div(self.segment, self.in_lanes))
        writes = np.arange(ceil_div(self.segment, self.out_lanes))
        if self.in_lanes >= self.out_lanes:
            reads = reads * self.in_lanes // self.out_lanes
        else:
            writes = np.minimum(((writes + 1) * self.out_lanes - 1) // self.in_lanes, self._steps - 1)
        return Events(
            (repeated(reads, self._steps, self.segments),), (repeated(writes, self._steps, self.segments),)
        )


def convert(source: Layout, target: Layout, values: int, bits: int) -> tuple[Stage, ...] | None:
    """The stages between two layouts, of which one is dense; None if one converter cannot join them."""
    if source.is_dense and target.is_dense:
        if source.lanes == target.lanes:
            return ()
        segment = math.lcm(source.lanes, target.lanes)
    else:
        dense, padded = (source, target) if source.is_dense else (target, source)
        segment = padded.segment
        if segment % dense.lanes:
            return None
    return (
        Regroup(
            bits=bits,
            in_lanes=source.lanes,
            out_lanes=target.lanes,
            segment=segment,
            segments=values // segment,
        ),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class MergeNv12(Stage):
    kernel = "merge_nv12"
    header = "nv12.hpp"
    role = "nv12"
    shape: Shape
    pixels: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(8, self.pixels),) * 2

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(8, 3 * self.pixels),)

    @property
    def cycles(self) -> int:
        return self.shape.pixels // self.pixels

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(*self.shape[:2]) + multiplexer_luts(2, 8 * self.pixels))

    @property
    def memories(self) -> dict[str, Memory]:
        return {"chroma": Memory("ram", self.shape.width // self.pixels, 8 * self.pixels)}

    def constants(self) -> dict[str, int]:
        return {"height": self.shape.height, "width": self.shape.width, "pixels": self.pixels}

    def events(self) -> Events:
        every = np.arange(self.cycles)
        return Events((every, every.reshape(self.shape.height, -1)[::2].ravel()), (every,))


@dataclass(frozen=True, kw_only=True, eq=False)
class Fork(Stage):
    kernel = "fork_beats"
    header = "branches.hpp"
    role = "fork"
    many = "outputs"
    beat: Beat
    beats: int
    copies: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,) * self.copies

    @property
    def cycles(self) -> int:
        return self.beats

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(self.beats))

    def constants(self) -> dict[str, int]:
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class PickChannels(Stage):
    kernel = "pick_channels"
    header = "channels.hpp"
    role = "pick"
    bits: int
    fill: int
    in_lanes: int
    sources: tuple[int, ...]  # for each output lane
    segments: int
    in_beats: int = 1
    out_beats: int = 1
    first_kept: int = 0
    kept_beats: int = 1
    pad_beats: int = 0

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.in_lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, len(self.sources)),)

    @property
    def _sides(self) -> tuple[Steps, Steps]:
        kept = max(self.first_kept, self.pad_beats)
        reads = np.arange(self.in_beats) + kept - self.first_kept
        writes = np.arange(self.out_beats) + kept - self.pad_beats
        return reads, writes

    @cached_property
    def _steps(self) -> int:
        return int(max(side[-1] for side in self._sides)) + 1

    @property
    def cycles(self) -> int:
        return self._steps * self.segments

    @property
    def logic(self) -> Resources:
        return Resources(
            lut=control_luts(self._steps, self._steps, self.segments) + self.outputs[0].word_bits // 2
        )

    @property
    def memories(self) -> dict[str, Memory]:
        return {"sources": rom(1, len(self.sources), 16)}

    def constants(self) -> dict[str, int]:
        names = "bits", "fill", "in_lanes", "segments", "in_beats", "out_beats", "first_kept", "kept_beats"
        return {name: getattr(self, name) for name in (*names, "pad_beats")} | {
            "out_lanes": len(self.sources)
        }

    def events(self) -> Events:
        reads, writes = (repeated(side, self._steps, self.segments) for side in self._sides)
        return Events((reads,), (writes,))
