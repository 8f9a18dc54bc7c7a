"""The stages that hold a convolution's multipliers: behind a sliding window, or with a ring of their own."""

from dataclasses import dataclass

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.planner.stream.series import Series, repeated
from convloom.planner.stream.stages.convolution.folding import Folding
from convloom.planner.stream.stages.convolution.tap_ring import TapRing
from convloom.planner.stream.stages.stage import NO_RAM, Beat, Events, Stage
from convloom.planner.stream.stages.window import WindowBeat
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control, multiplexer
from convloom.planner.target.memories import Memory
from convloom.planner.target.roms import RomContents
from convloom.planner.target.terms import REGISTER_BIT, Tally

_RING_STAGES = 5  # of the pipeline: an address, its wrap, the RAM and the mask


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvStage(Stage):
    role = "conv"
    folding: Folding

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.folding.sums,)

    @property
    def counted_depth(self) -> int:
        return self.folding.array.counted_depth

    @property
    def fabric_multipliers(self) -> int:
        return self.folding.array.lut_multipliers

    def _closing_steps(self) -> Series:
        steps = self.folding.sum_steps
        return Series.repeating([steps - 1 + self.lead], steps, self.cycles // steps)


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolve(ConvStage):
    kernel = "convolve"
    header = "convolve.hpp"
    beat: WindowBeat

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.folding.node.input_bits, self.beat.values),)

    @property
    def cycles(self) -> int:
        return self.beat.positions * self.folding.position_steps

    @property
    def pipeline_depth(self) -> int:
        return self.folding.array.pipeline_depth

    @property
    def _beat_steps(self) -> int:
        folding = self.folding
        return ceil_div(self.beat.lanes, folding.slice_lanes) * folding.slice_folds * folding.folds[3]

    @property
    def _operand_bits(self) -> int:
        folding = self.folding
        return folding.lanes.pixels * folding.group_lanes * folding.length * folding.node.input_bits

    def tally(self, family: Family) -> Tally:
        folding = self.folding
        counting = control(
            self._beat_steps, folding.position_steps, folding.position_steps, self.beat.positions
        )
        holds = self._beat_steps > 1
        # The operands come from the beat as it arrives, from the registers that hold it, or from the replay buffer.
        ways = 1 + (self._beat_steps if holds else 0) + (folding.folds[1] > 1)
        held = REGISTER_BIT * (self.inputs[0].word_bits * holds + self._operand_bits * (ways > 1))
        return folding.array.tally + counting + held + multiplexer(family, ways, self._operand_bits)

    @property
    def memories(self) -> dict[str, Memory]:
        replay = Memory("ram", self.folding.sum_steps, self._operand_bits)
        return {"weights": self.folding.weights, "replay": replay if self.folding.folds[1] > 1 else NO_RAM}

    def rom_contents(self) -> dict[str, RomContents]:
        return {"weights": self.folding.weight_contents()}

    def constants(self) -> dict[str, int]:
        return {
            **self.folding.constants(),
            **self.beat.constants(),
            "positions": self.beat.positions,
            "beat_lanes": self.beat.lanes,
            "beat_steps": self._beat_steps,
            "slice_channels": self.folding.slice_channels,
            "slice_folds": self.folding.slice_folds,
        }

    def events(self) -> Events:
        folding = self.folding
        group_folds, out_folds, _, _ = folding.folds
        # Only the first output fold of each group fold takes new operands.
        fresh = repeated(np.arange(folding.sum_steps), out_folds * folding.sum_steps, group_folds)
        reads = Series.repeating(fresh[:: self._beat_steps], folding.position_steps, self.beat.positions)
        return Events((reads,), (self._closing_steps(),))


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvolveTaps(ConvStage):
    kernel = "convolve_taps"
    header = "convolve_taps.hpp"
    ring: TapRing

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.ring.beat,)

    @property
    def cycles(self) -> int:
        return self.ring.cycles

    @property
    def lead(self) -> int:
        return self.ring.lead

    @property
    def pipeline_depth(self) -> int:
        return _RING_STAGES + self.folding.array.pipeline_depth

    def tally(self, family: Family) -> Tally:
        return self.folding.array.tally + control(self.folding.position_steps) + self.ring.tally(family)

    @property
    def memories(self) -> dict[str, Memory]:
        return {"weights": self.folding.weights, **self.ring.memories}

    def rom_contents(self) -> dict[str, RomContents]:
        return {"weights": self.folding.weight_contents(), **self.ring.rom_contents()}

    def constants(self) -> dict[str, int]:
        return {
            **self.folding.constants(),
            "position_steps": self.folding.position_steps,
            **self.ring.constants(),
        }

    def events(self) -> Events:
        return Events((self.ring.read_steps(),), (self._closing_steps(),))
