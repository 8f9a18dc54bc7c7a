"""Stages that change the order of values or repeat them: for Concat, pixel shuffles and broadcasts."""

import itertools
from dataclasses import dataclass

import numpy as np

from convloom.planner.memories import Memory, multiplexer_luts
from convloom.planner.resources import Resources
from convloom.planner.stream.stage import Beat, Events, Stage, Steps, control_luts, repeated, rom


def _turns(lengths: tuple[int, ...], rounds: int) -> tuple[Steps, ...]:
    """For each of several streams that take turns of these lengths, its iterations."""
    steps = np.split(np.arange(sum(lengths)), np.cumsum(lengths[:-1]))
    return tuple(repeated(turn, sum(lengths), rounds) for turn in steps)


@dataclass(frozen=True, kw_only=True, eq=False)
class TakeTurns(Stage):
    kernel = "take_turns"
    header = "concat.hpp"
    role = "turns"
    many = "inputs"
    beat: Beat
    turn_beats: tuple[int, ...]  # for each input
    rounds: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,) * len(self.turn_beats)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.turn_beats)]

    @property
    def cycles(self) -> int:
        return sum(self.turn_beats) * self.rounds

    @property
    def logic(self) -> Resources:
        control = control_luts(self.rounds, *[sum(self.turn_beats)] * len(self.turn_beats))
        return Resources(lut=control + multiplexer_luts(len(self.turn_beats), self.beat.word_bits))

    @property
    def memories(self) -> dict[str, Memory]:
        return {"starts": rom(1, len(self.starts), 32)}

    def constants(self) -> dict[str, int]:
        return self.beat._asdict() | {"round_beats": sum(self.turn_beats), "rounds": self.rounds}

    def events(self) -> Events:
        return Events(_turns(self.turn_beats, self.rounds), (np.arange(self.cycles),))


@dataclass(frozen=True, kw_only=True, eq=False)
class ConcatPixels(Stage):
    kernel = "concat_pixels"
    header = "concat.hpp"
    role = "concat"
    many = "inputs"
    bits: int
    widths: tuple[int, ...]  # the channels of each input
    pixels: int
    beats: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return tuple(Beat(self.bits, self.pixels * width) for width in self.widths)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.pixels * sum(self.widths)),)

    @property
    def cycles(self) -> int:
        return self.beats

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(self.beats))

    def constants(self) -> dict[str, int]:
        return self.outputs[0]._asdict() | {"pixels": self.pixels}


@dataclass(frozen=True, kw_only=True, eq=False)
class DealRuns(Stage):
    kernel = "deal_runs"
    header = "upsample.hpp"
    role = "deal"
    many = "outputs"
    beat: Beat
    run_beats: int
    streams: int
    rounds: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,) * self.streams

    @property
    def cycles(self) -> int:
        return self.run_beats * self.streams * self.rounds

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts(self.run_beats, self.streams, self.rounds) + 2 * self.streams)

    def constants(self) -> dict[str, int]:
        return {"run_beats": self.run_beats, "rounds": self.rounds}

    def events(self) -> Events:
        return Events((np.arange(self.cycles),), _turns((self.run_beats,) * self.streams, self.rounds))


@dataclass(frozen=True, kw_only=True, eq=False)
class RepeatRuns(Stage):
    kernel = "repeat_runs"
    header = "upsample.hpp"
    role = "repeat"
    beat: Beat
    run_beats: int
    times: int
    runs: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def cycles(self) -> int:
        return self.run_beats * self.times * self.runs

    @property
    def pipeline_depth(self) -> int:
        return 5

    @property
    def logic(self) -> Resources:
        control = control_luts(self.run_beats, self.times, self.runs)
        return Resources(lut=control + multiplexer_luts(2, self.beat.word_bits))

    @property
    def memories(self) -> dict[str, Memory]:
        return {"kept": Memory("ram", self.run_beats, self.beat.word_bits)}

    def constants(self) -> dict[str, int]:
        return {"run_beats": self.run_beats, "times": self.times, "runs": self.runs}

    def events(self) -> Events:
        reads = repeated(np.arange(self.run_beats), self.run_beats * self.times, self.runs)
        return Events((reads,), (np.arange(self.cycles),))
