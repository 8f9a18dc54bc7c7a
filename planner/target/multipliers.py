"""What multipliers take, with the adders and delay lines around them. Lanes are counts, or arrays of counts."""

from typing import Any

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.network.quantized import MULTIPLIER_BITS
from convloom.planner.target.families import Dsp, Family
from convloom.planner.target.logic import MIN_SHIFT_STAGES, delay_line
from convloom.planner.target.terms import (
    ADDER_BIT,
    DSP,
    NOTHING,
    PRODUCT_BIT,
    REGISTER_BIT,
    SHIFT_ADD_BIT,
    TREE_BIT,
    Tally,
)

SCALED_BITS = 48  # of a requantizer's product with its offset, on every chip: kScaledBits in the C++
MAX_CHAIN = (
    16  # of DSPs that add to one another's sums. The operands of each further link wait one cycle more
)
_LUT_MULTIPLIER_LEVELS = 7


def multiplier_dsps(family: Family, left_bits: int, right_bits: int) -> int:
    """A wide operand is cut into pieces. Only the top one has a sign, and so the whole port."""
    dsp = family.dsp

    def pieces(bits: int, port_bits: int) -> int:
        return 1 + ceil_div(max(0, bits - port_bits), dsp.narrow_bits - 1)

    return min(
        pieces(wide, dsp.wide_bits) * pieces(narrow, dsp.narrow_bits)
        for wide, narrow in ((left_bits, right_bits), (right_bits, left_bits))
    )


def scaling(family: Family, operand_bits: int, *, in_luts: bool = False) -> Tally:
    """A requantizer's multiply and add. Its arithmetic is the same on every chip: a small DSP only costs more."""
    if in_luts:
        return fabric_products(1, operand_bits, MULTIPLIER_BITS)
    dsps, bits = (
        multiplier_dsps(family, operand_bits, MULTIPLIER_BITS + 1),
        operand_bits + MULTIPLIER_BITS + 1,
    )
    adders = dsps - 1 + (bits > (family.dsp.accumulator_bits or 0))
    return DSP * dsps + ADDER_BIT * (adders * bits)


def signed_digits(constant: int) -> list[tuple[int, int]]:
    """The shifts and signs of the fewest powers of two that sum to it."""
    digits = []
    for shift in range(constant.bit_length() + 1):
        if constant & 1:
            digits.append((shift, 2 - constant % 4))
            constant -= digits[-1][1]
        constant >>= 1
    return digits


def constant_product(operand_bits: int, constant: int) -> Tally:
    """In LUTs: an adder for each signed digit after the first."""
    return SHIFT_ADD_BIT * (max(len(signed_digits(constant)) - 1, 0) * (operand_bits + 1))


def fabric_products(count: Any, left_bits: int, right_bits: int) -> Tally:
    """Each is a term of a sum."""
    return PRODUCT_BIT.times(count * left_bits * right_bits) + TREE_BIT.times(
        count * (left_bits + right_bits)
    )


def lut_multipliers_keep(family: Family, clock_mhz: float) -> bool:
    """Whether a requantizer's multiplier in LUTs, which has no register inside, is done within one cycle."""
    return _LUT_MULTIPLIER_LEVELS * family.lut.level_ns <= 1000 / clock_mhz


def lone_chain(dsp: Dsp) -> int:
    """How many DSPs, with one product each, add to one another's sums."""
    return 1 if dsp.accumulator_bits is None else MAX_CHAIN


def dot_products(family: Family, rows: Any, sums: int, chain: int, length: Any, product_bits: int) -> Tally:
    """Rows of `length` DSPs that give `sums` sums each: DSPs, and the adders that join what leaves them.

    Several sums in a DSP are split after `chain` products.
    """
    has_adder = family.dsp.accumulator_bits is not None
    chain = chain if sums > 1 else lone_chain(family.dsp)
    chains, field_bits = -(-length // chain), product_bits + (chain - 1).bit_length()
    # An upper field takes a borrow from the one below it.
    bits = (
        sums * np.maximum(chains - 1, 0) * (field_bits + 1) + (sums - 1) * np.minimum(chains, 1) * field_bits
    )
    bits = bits + (sums - 1) * chains + (0 if has_adder else (length - chains) * sums * field_bits)
    return DSP.times(rows * length) + TREE_BIT.times(rows * bits)


def chain_delays(family: Family, sums: int, chain: int, length: Any, link_bits: Any) -> Tally:
    """The operands of a chain's n-th DSP wait n cycles for the sum. `link_bits` are those of one product's place."""
    if family.dsp.accumulator_bits is None:
        return NOTHING
    chain = chain if sums > 1 else MAX_CHAIN
    chains = -(-length // chain)
    waiting = [np.maximum(length - link * chains, 0) for link in range(1, MIN_SHIFT_STAGES + 1)]
    early = sum(waiting[:-1]) - (MIN_SHIFT_STAGES - 1) * waiting[-1]
    late = delay_line(family, link_bits * waiting[-1], (chain + MIN_SHIFT_STAGES) // 2)
    return REGISTER_BIT.times(link_bits * early) + late


def pre_adders(family: Family, count: Any, bits: int) -> Tally:
    """Each packs two values into one operand."""
    return NOTHING if family.dsp.has_pre_adder else ADDER_BIT.times(count * (bits + 1))
