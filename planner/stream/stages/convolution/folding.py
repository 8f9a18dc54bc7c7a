"""How a convolution is folded onto a multiplier array, and the order of its weights."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.lanes import Lanes
from convloom.planner.stream.stages.multiplier_array import ArrayBits, LutProduct, MultiplierArray
from convloom.planner.stream.stages.stage import Beat
from convloom.planner.target.families import Family
from convloom.planner.target.memories import Memory
from convloom.planner.target.multipliers import MAX_CHAIN
from convloom.planner.target.packing import dsp_packings
from convloom.planner.target.roms import RomContents, packed_rom


@lru_cache(maxsize=1024)
def widths(node: QuantizedConv, family: Family) -> ArrayBits:
    lowest = bool(node.weights.min() == -(1 << (node.weight_bits - 1)))
    packings = dsp_packings(family.dsp, node.weight_bits, node.input_bits, lowest).with_chains_up_to(
        MAX_CHAIN
    )
    product = LutProduct.BY_SIGN if is_ternary(node) else LutProduct.BY_MULTIPLIER
    product = LutProduct.BY_XOR if node.weight_bits == 1 else product
    return ArrayBits(node.weight_bits, node.input_bits, node.sum_bits, packings, product)


def is_ternary(node: QuantizedConv) -> bool:
    return bool(node.weights.min() >= -1 and node.weights.max() <= 1)


def needs_no_dsp(node: QuantizedConv) -> bool:
    """Whether a DSP could save nothing: a product is then no more than a gate or two, or a wire."""
    return is_ternary(node) and (node.input_bits <= 2 or node.weights.size == 1)


@dataclass(frozen=True, eq=False)
class Folding:
    """How a convolution's loops map onto its lanes."""

    node: QuantizedConv
    lanes: Lanes
    family: Family
    lut_length: int = 0  # of each sum's products in a step, how many are built from LUTs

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
    def slice_folds(self) -> int:
        return ceil_div(self.slice_channels, self.lanes.inputs)

    @cached_property
    def array(self) -> MultiplierArray:
        return MultiplierArray(
            widths=widths(self.node, self.family),
            family=self.family,
            pixels=self.lanes.pixels,
            group_lanes=self.group_lanes,
            out_lanes=self.out_lanes,
            window_lanes=self.lanes.window,
            in_lanes=self.lanes.inputs,
            steps=self.position_steps,
            lut_length=self.lut_length,
        )

    @property
    def weights(self) -> Memory:
        return packed_rom(self.position_steps, self.lanes.outputs * self.length, self.node.weight_bits)

    def weight_contents(self) -> RomContents:
        node = self.node
        weights = node.weights.reshape(node.groups, len(node.weights) // node.groups, node.window.taps, -1)
        lanes = self.group_lanes, self.out_lanes, self.lanes.window, self.lanes.inputs
        axes = list(zip(weights.shape, lanes, strict=True))
        padded = np.pad(weights, [(0, -size % count) for size, count in axes])
        folded = padded.reshape([part for size, count in axes for part in (ceil_div(size, count), count)])
        # Rows run over group, output, input and window folds; lanes over group, window, input and output.
        rows = folded.transpose(0, 2, 6, 4, 1, 5, 7, 3).reshape(self.position_steps, -1)
        return RomContents(rows, node.weight_bits, packed=node.weight_bits < 8)

    @property
    def sums(self) -> Beat:
        return Beat(self.node.sum_bits, self.lanes.pixels * self.lanes.outputs)

    def constants(self) -> dict[str, int]:
        names = "group_folds", "out_folds", "in_folds", "window_folds"
        return self.array.constants() | dict(zip(names, self.folds, strict=True))
