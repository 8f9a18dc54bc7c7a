"""The stages of a transposition, and of a product of two activations."""

from dataclasses import dataclass
from functools import cached_property

from convloom.network.quantized import STAGED_BITS
from convloom.planner.stream.series import Series
from convloom.planner.stream.stages.multiplier_array import ArrayBits, MultiplierArray
from convloom.planner.stream.stages.stage import Beat, BeatCopier, Events, KernelType, Stage
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control
from convloom.planner.target.memories import Memory
from convloom.planner.target.packing import dsp_packings
from convloom.planner.target.terms import ADDER_BIT, COMPARATOR_BIT, Tally


@dataclass(frozen=True, kw_only=True, eq=False)
class TransposeBlocks(BeatCopier):
    kernel = role = "transpose"
    header = "matrices.hpp"
    pipeline_depth = 6
    blocks: int
    rows: int
    groups: int = 1
    columns: int
    run_beats: int = 1
    times: int = 1

    @property
    def _beats(self) -> int:
        return self.rows * self.groups * self.columns * self.run_beats

    @property
    def _block_steps(self) -> int:
        return self._beats * (1 + self.times)

    @property
    def cycles(self) -> int:
        return self.blocks * self._block_steps

    def tally(self, family: Family) -> Tally:
        loops = self.rows, self.groups, self.columns, self.run_beats
        adders = max(sum(count > 1 for count in loops) - 1, 0)
        counting = control(self._beats, *loops, self.times, self.blocks)
        return counting + ADDER_BIT * (adders * self._beats.bit_length())

    @property
    def memories(self) -> dict[str, Memory]:
        return {"block": Memory("ram", self._beats, self.beat.word_bits)}

    def constants(self) -> dict[str, int]:
        # The soonest that a run is read after it is written: the last row's first column, in the first or last group.
        gained = (self.rows - 1) * (self.groups * self.columns - 1)
        gained += (self.groups - 1) * max(self.columns - self.rows, 0)
        names = "blocks", "rows", "groups", "columns", "run_beats", "times"
        return {name: getattr(self, name) for name in names} | {
            "distance": self._beats - gained * self.run_beats
        }

    def events(self) -> Events:
        reads = Series.counting(self._beats)
        writes = Series.repeating([self._beats], 1, self._beats * self.times)
        return Events(*((side.in_rows(self._block_steps, self.blocks),) for side in (reads, writes)))


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplyPairs(Stage):
    kernel = "multiply_pairs"
    header = "matrices.hpp"
    role = "product"
    family: Family
    left: Beat
    right: Beat  # a lane for each product
    sum_bits: int
    steps: int  # of one sum
    results: int  # beats of sums in a frame

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return self.left, self.right

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.sum_bits, self.right.lanes // self.left.lanes),)

    @property
    def cycles(self) -> int:
        return self.steps * self.results

    @cached_property
    def _array(self) -> MultiplierArray:
        bits = self.right.bits, self.left.bits
        packings = dsp_packings(self.family.dsp, *bits, has_lowest_weight=self.right.bits < STAGED_BITS)
        return MultiplierArray(
            widths=ArrayBits(*bits, self.sum_bits, packings),
            family=self.family,
            out_lanes=self.outputs[0].lanes,
            in_lanes=self.left.lanes,
            steps=self.cycles,
        )

    @property
    def pipeline_depth(self) -> int:
        return self._array.pipeline_depth

    @property
    def counted_depth(self) -> int:
        return self._array.counted_depth

    def tally(self, family: Family) -> Tally:
        return self._array.tally + control(self.steps, self.results) + COMPARATOR_BIT * self.right.word_bits

    def types(self) -> dict[str, KernelType]:
        return {"right": KernelType("Beat", self.right)}

    def constants(self) -> dict[str, int]:
        return self._array.constants() | {"steps": self.steps}

    def events(self) -> Events:
        closing = Series.repeating([self.steps - 1], self.steps, self.results)
        return Events((Series.counting(self.cycles),) * 2, (closing,))
