"""The multipliers and sums of kernels/accumulate.hpp: their packing, their cost and their pipeline."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.planner.target.families import Family
from convloom.planner.target.multipliers import chain_delays, dot_products, fabric_products, pre_adders
from convloom.planner.target.packing import DspRows, Packing, Packings
from convloom.planner.target.terms import (
    ACCUMULATOR_BIT,
    ADDER_BIT,
    COUNTED_BIT,
    GATE_BIT,
    SHIFT_ADD_BIT,
    Tally,
)


class LutProduct(IntEnum):
    """As in kernels/products.hpp."""

    BY_MULTIPLIER = 0
    BY_SIGN = 1  # for weights of -1, 0 and 1
    BY_XOR = 2


class ArrayBits(NamedTuple):
    """Of the operands and the sums, and the packings that they allow."""

    weight_bits: int
    input_bits: int
    sum_bits: int
    packings: Packings
    lut_product: LutProduct = LutProduct.BY_MULTIPLIER


def lut_products(widths: ArrayBits, sums: Any, length: Any, steps: Any) -> Tally:
    """`length` for each of the `sums`. In a single step the weights are constants, and choose nothing."""
    count, bits = sums * length, widths.input_bits
    if widths.lut_product == LutProduct.BY_MULTIPLIER:
        return fabric_products(count, widths.weight_bits, bits)
    if widths.lut_product == LutProduct.BY_XOR:
        return COUNTED_BIT.times(count)
    return GATE_BIT.times(count * (bits + 1) * (steps > 1)) + SHIFT_ADD_BIT.times(count * (bits + 2))


def array_tally(
    widths: ArrayBits,
    family: Family,
    pixels: Any,
    out_lanes: Any,
    group_lanes: Any,
    length: Any,
    steps: Any,
) -> Tally:
    """The DSPs with `length` products for each sum, and the sums. Takes counts, or arrays of counts."""
    weight_bits, input_bits, sum_bits, packing, _ = widths
    quads, pixel_pairs, output_pairs, lone = packing.dsp_rows(pixels, out_lanes, group_lanes)
    tally = ACCUMULATOR_BIT.times(pixels * out_lanes * group_lanes * sum_bits * (steps > 1))
    # Pixels share a row's weights, and outputs its inputs. Bits of weights that are alike in every step wait as one.
    waiting = np.minimum(out_lanes * group_lanes * weight_bits, (1 << np.minimum(steps, 16)) - 2)
    waiting = waiting + pixels * group_lanes * input_bits
    for rows, sums, chain in (quads, pixel_pairs, output_pairs, lone):
        if chain and np.any(rows):
            tally += dot_products(family, rows, sums, chain, length, weight_bits + input_bits)
            tally += chain_delays(family, sums, chain, length, waiting * (rows > 0))
            waiting = waiting * (rows == 0)
    paired_pixels, paired_outputs, quad_outputs = packing.paired(pixels, out_lanes)
    input_pairs = paired_pixels // 2 * group_lanes * length
    weight_pairs = (
        np.maximum(quad_outputs, paired_outputs * (paired_pixels < pixels)) // 2 * group_lanes * length
    )
    tally += pre_adders(family, weight_pairs * (steps > 1), weight_bits)
    tally += pre_adders(family, input_pairs * (quad_outputs < out_lanes), input_bits)
    return tally + ADDER_BIT.times(input_pairs * (quad_outputs > 0) * (input_bits + 1))


def _even_chain(packing: Packing, length: int) -> int:
    """The shortest that needs no more chains than the longest would."""
    return ceil_div(length, ceil_div(length, packing.chain)) if packing.chain and length else 1


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplierArray:
    widths: ArrayBits
    family: Family
    pixels: int = 1
    group_lanes: int = 1
    out_lanes: int  # within one group
    window_lanes: int = 1
    in_lanes: int
    steps: int  # after which its weights repeat
    lut_length: int = 0  # of each sum's products in a step, how many are built from LUTs

    @property
    def length(self) -> int:
        """Products that each sum gains in a step."""
        return self.window_lanes * self.in_lanes

    @cached_property
    def _dots(self) -> tuple[DspRows, ...]:
        every = self.widths.packings.dsp_rows(self.pixels, self.out_lanes, self.group_lanes)
        return tuple(dots for dots in every if dots.rows)

    @property
    def lut_multipliers(self) -> int:
        count = self.lut_length * self.pixels * self.group_lanes * self.out_lanes
        return count if self.widths.lut_product == LutProduct.BY_MULTIPLIER else 0

    @cached_property
    def tally(self) -> Tally:
        widths, lanes = self.widths, (self.pixels, self.out_lanes, self.group_lanes)
        in_dsps = array_tally(widths, self.family, *lanes, self.length - self.lut_length, self.steps)
        return in_dsps + lut_products(widths, math.prod(lanes), self.lut_length, self.steps)

    @property
    def pipeline_depth(self) -> int:
        chain = max(dots.chain for dots in self._dots)
        return 10 + min(self.length, chain) + self.length.bit_length()

    @property
    def counted_depth(self) -> int:
        """A cycle for each DSP of a chain, and half of one for each level of the tree that joins the chains."""
        length = self.length - self.lut_length
        if not length and self.widths.lut_product != LutProduct.BY_MULTIPLIER:
            return 4 + (self.length - 1).bit_length() // 2

        def depth(chain: int) -> int:
            terms = ceil_div(length, chain) + self.lut_length
            return 7 + (min(length, chain) if chain > 1 else 0) + (terms - 1).bit_length() // 2

        return max(depth(dots.chain) for dots in self._dots)

    @property
    def _has_spare_bit(self) -> bool:
        """Whether two packed weights may as well have the bit that the lowest code would need.

        A sum that is cut to fewer bits than the DSP's port has cannot be its pre-adder's. With that bit nothing is cut.
        """
        packings, dsp = self.widths.packings, self.family.dsp
        quads, _, pairs, _ = packings.dsp_rows(self.pixels, self.out_lanes, self.group_lanes)
        shift = max(2 * packings.quads.shift * bool(quads.rows), packings.outputs.shift * bool(pairs.rows))
        return dsp.has_pre_adder and 0 < shift < dsp.wide_bits - self.widths.weight_bits

    def constants(self) -> dict[str, int]:
        by_pixels, by_outputs, by_both, lone_chain, has_lowest_weight = self.widths.packings
        paired_pixels, paired_outputs, quad_outputs = self.widths.packings.paired(self.pixels, self.out_lanes)
        dsp_length = self.length - self.lut_length
        return {
            "bits": self.widths.input_bits,
            "weight_bits": self.widths.weight_bits,
            "sum_bits": self.widths.sum_bits,
            "window_lanes": self.window_lanes,
            "in_lanes": self.in_lanes,
            "out_lanes": self.out_lanes,
            "group_lanes": self.group_lanes,
            "pixels": self.pixels,
            "paired_pixels": paired_pixels,
            "pixel_shift": by_pixels.shift,
            "pixel_chain": _even_chain(by_pixels, dsp_length),
            "paired_outputs": paired_outputs,
            "output_shift": by_outputs.shift,
            "output_chain": _even_chain(by_outputs, dsp_length),
            "quad_outputs": quad_outputs,
            "quad_shift": by_both.shift,
            "quad_chain": _even_chain(by_both, dsp_length),
            "lone_chain": max(min(lone_chain, dsp_length), 1),
            "has_spare_bit": int(has_lowest_weight or self._has_spare_bit),
            "dsp_length": dsp_length,
            "lut_product": self.widths.lut_product.value,
        }
