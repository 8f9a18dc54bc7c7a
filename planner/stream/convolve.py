"""The multiplier array of a convolution: its folds, its packing and its cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.lanes import Lanes
from convloom.planner.memories import Memory, multiplexer_luts
from convloom.planner.multipliers import LUTS_PER_PACKED_DSP
from convloom.planner.packing import Packing, output_packing, pixel_packing
from convloom.planner.resources import Resources
from convloom.planner.stream.stage import NO_RAM, Beat, Events, Stage, control_luts, repeated, rom
from convloom.planner.stream.window import WindowBeat


@dataclass(frozen=True, eq=False)
class Folding:
    """How a convolution's loops map onto its lanes."""

    node: QuantizedConv
    lanes: Lanes
    operand_bits: int  # of the board's DSP

    @cached_property
    def group_lanes(self) -> int:
        return (
            max(1, self.lanes.outputs * self.node.groups // len(self.node.weights))
            if self.node.groups > 1
            else 1
        )

    @property
    def out_lanes(self) -> int:
        """Within one group."""
        return self.lanes.outputs // self.group_lanes

    @property
    def length(self) -> int:
        """Products that each sum gains in a step."""
        return self.lanes.window * self.lanes.inputs

    @cached_property
    def folds(self) -> tuple[int, int, int, int]:
        """Over groups, outputs, inputs and the window: outermost first."""
        outputs, _, _, inputs = self.node.weights.shape
        return (
            ceil_div(self.node.groups, self.group_lanes),
            ceil_div(outputs // self.node.groups, self.out_lanes),
            ceil_div(inputs, self.lanes.inputs),
            ceil_div(self.node.window.taps, self.lanes.window),
        )

    @property
    def sum_steps(self) -> int:
        return self.folds[2] * self.folds[3]

    @property
    def position_steps(self) -> int:
        return self.folds[0] * self.folds[1] * self.sum_steps

    @cached_property
    def slice_channels(self) -> int:
        """Channels that one group lane takes from a beat in one piece."""
        inputs = int(self.node.weights.shape[3])
        whole_groups = self.node.groups > 1 and (self.group_lanes > 1 or inputs % self.lanes.inputs)
        return inputs if whole_groups else self.lanes.inputs

    @property
    def slice_lanes(self) -> int:
        """A window beat holds a whole number of these, or every channel."""
        return self.group_lanes * self.slice_channels

    @property
    def packings(self) -> tuple[Packing, Packing]:
        """For pairs of pixels, and of outputs."""
        widths = self.operand_bits, self.node.weight_bits, self.node.input_bits
        return pixel_packing(*widths), output_packing(*widths)

    @cached_property
    def paired(self) -> tuple[int, int]:
        """How many pixel lanes are in pairs, and of the other pixels how many output lanes. Outputs come first,
        for their longer chains."""
        by_pixels, by_outputs = self.packings
        outputs = self.out_lanes // 2 * 2 if by_outputs.chain else 0
        pixels = self.lanes.pixels // 2 * 2 if by_pixels.chain and outputs < self.out_lanes else 0
        return pixels, outputs

    @cached_property
    def dots(self) -> tuple[int, int, int]:
        """Dot products of `length` DSPs each: pairs of pixels, pairs of outputs, and lone ones."""
        pixels, outputs = self.paired
        others = (self.lanes.pixels - pixels) * self.group_lanes
        return pixels // 2 * self.lanes.outputs, others * outputs // 2, others * (self.out_lanes - outputs)

    @cached_property
    def arithmetic(self) -> Resources:
        *pairs, lone = self.dots
        chains = sum(
            count * ceil_div(self.length, packing.chain)
            for count, packing in zip(pairs, self.packings, strict=True)
            if count
        )
        # Each chain's two sums and each lone product pass one adder, and each sum has its accumulator.
        adders = 2 * chains + lone * self.length + self.lanes.pixels * self.lanes.outputs
        return Resources(
            dsp=sum(self.dots) * self.length,
            lut=LUTS_PER_PACKED_DSP * sum(pairs) * self.length + adders * self.node.sum_bits,
        )

    @property
    def weights(self) -> Memory:
        return rom(self.position_steps, self.lanes.outputs * self.length, self.node.weight_bits)

    @property
    def sums(self) -> Beat:
        return Beat(self.node.sum_bits, self.lanes.pixels * self.lanes.outputs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolve(Stage):
    kernel = "convolve"
    header = "convolve.hpp"
    role = "conv"
    folding: Folding
    beat: WindowBeat

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.folding.node.input_bits, self.beat.values),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.folding.sums,)

    @property
    def cycles(self) -> int:
        return self.beat.positions * self.folding.position_steps

    @property
    def pipeline_depth(self) -> int:
        folding = self.folding
        chains = [
            packing.chain for count, packing in zip(folding.dots, folding.packings, strict=False) if count
        ]
        return 10 + min(folding.length, max(chains, default=1)) + folding.length.bit_length()

    @property
    def _slice_folds(self) -> int:
        return ceil_div(self.folding.slice_channels, self.folding.lanes.inputs)

    @property
    def _beat_steps(self) -> int:
        return ceil_div(self.beat.lanes, self.folding.slice_lanes) * self._slice_folds * self.folding.folds[3]

    @property
    def _operand_bits(self) -> int:
        folding = self.folding
        return folding.lanes.pixels * folding.group_lanes * folding.length * folding.node.input_bits

    @property
    def logic(self) -> Resources:
        folding = self.folding
        control = control_luts(
            self._beat_steps, folding.position_steps, folding.position_steps, self.beat.positions
        )
        selecting = multiplexer_luts(self._beat_steps + (folding.folds[1] > 1), self._operand_bits)
        return folding.arithmetic.plus(Resources(lut=control + selecting))

    @property
    def memories(self) -> dict[str, Memory]:
        replay = Memory("ram", self.folding.sum_steps, self._operand_bits)
        return {"weights": self.folding.weights, "replay": replay if self.folding.folds[1] > 1 else NO_RAM}

    def constants(self) -> dict[str, int]:
        folding = self.folding
        by_pixels, by_outputs = folding.packings
        return {
            "bits": folding.node.input_bits,
            "weight_bits": folding.node.weight_bits,
            "sum_bits": folding.node.sum_bits,
            **self.beat.constants(),
            "window_lanes": folding.lanes.window,
            "in_lanes": folding.lanes.inputs,
            "out_lanes": folding.out_lanes,
            "group_lanes": folding.group_lanes,
            "positions": self.beat.positions,
            **dict(zip(("group_folds", "out_folds", "in_folds", "window_folds"), folding.folds, strict=True)),
            "beat_lanes": self.beat.lanes,
            "beat_steps": self._beat_steps,
            "slice_channels": folding.slice_channels,
            "slice_folds": self._slice_folds,
            "paired_pixels": folding.paired[0],
            "pixel_shift": by_pixels.shift,
            "pixel_chain": max(1, min(by_pixels.chain, folding.length)),
            "paired_outputs": folding.paired[1],
            "output_shift": by_outputs.shift,
            "output_chain": max(1, min(by_outputs.chain, folding.length)),
        }

    def events(self) -> Events:
        folding = self.folding
        group_folds, out_folds, _, _ = folding.folds
        # Only the first output fold of each group fold takes new operands.
        fresh = repeated(np.arange(folding.sum_steps), out_folds * folding.sum_steps, group_folds)
        reads = repeated(fresh[:: self._beat_steps], folding.position_steps, self.beat.positions)
        return Events((reads,), (np.arange(folding.sum_steps - 1, self.cycles, folding.sum_steps),))
