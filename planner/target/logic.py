"""What a tally costs on a family, and the tallies of counters, multiplexers, shifters and delay lines."""

import functools
from typing import Any

from convloom.network.geometry import ceil_div
from convloom.network.quantized import LOOKUP_BITS, OCTAVE_BITS, RAMP_FRACTION_BITS
from convloom.planner.ports import FRAME_COUNT_BITS
from convloom.planner.target.families import Family
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import (
    ADDER_BIT,
    COMPARATOR_BIT,
    COUNTER_BIT,
    DELAY_LINE_BIT,
    GATE_BIT,
    MULTIPLEXER_LUT,
    NOMINAL_PRICES,
    NOTHING,
    PROCESS,
    REGISTER_BIT,
    SHIFTER_LUT,
    WIDE_WAY_BIT,
    Tally,
)

MIN_SHIFT_STAGES = 3  # a shorter delay line stays in flip-flops
FRAME_COUNT = COUNTER_BIT * (FRAME_COUNT_BITS - 1)


@functools.lru_cache(maxsize=64)
def _prices(family: Family) -> tuple[dict[str, float], ...]:
    """The LUTs of each term, and the flip-flops."""
    prices = NOMINAL_PRICES | family.prices
    return tuple({name: price[column] for name, price in prices.items()} for column in (0, 1))


def luts(family: Family, tally: Tally) -> Any:
    """A number, or an array if the counts are."""
    prices = _prices(family)[0]
    return sum([count * prices.get(name, 0) for name, count in tally.counts.items()])


def flip_flops(family: Family, tally: Tally) -> int:
    prices = _prices(family)[1]
    return round(sum(float(count) * prices.get(name, 0) for name, count in tally.counts.items()))


def cost(family: Family, tally: Tally) -> Resources:
    count = tally.counts.get
    return Resources(
        int(count("dsp", 0)), int(count("bram18", 0)), int(count("uram", 0)), int(luts(family, tally))
    )


def counters(*lengths: int) -> Tally:
    return COUNTER_BIT * sum((length - 1).bit_length() for length in lengths)


def control(*lengths: int) -> Tally:
    """A process of a stream design, with counters of these lengths."""
    return PROCESS + counters(*lengths)


def multiplexer(family: Family, ways: Any, bits: Any) -> Tally:
    tree = MULTIPLEXER_LUT.times(bits * -((1 - ways) // (family.lut.multiplexer_ways - 1)))
    return tree + WIDE_WAY_BIT.times(bits * (ways - 4) * (ways > 4))


def shifter(family: Family, bits: int, max_distance: int) -> Tally:
    """A layer of four-way multiplexers serves two bits of the distance, and one of two-way ones serves one."""
    return SHIFTER_LUT * (bits * ceil_div(max_distance.bit_length(), family.lut.multiplexer_ways // 2))


def delay_line(family: Family, bits: Any, stages: int) -> Tally:
    if family.lut.has_shift_registers and stages >= MIN_SHIFT_STAGES:
        return DELAY_LINE_BIT.times(bits)
    return REGISTER_BIT.times(bits * stages)


def clamp(whole_bits: int, code_bits: int, tie_bits: int) -> Tally:
    """Against two bounds. A tie is found among its bits, and steps the code back."""
    ties = COMPARATOR_BIT * tie_bits + ADDER_BIT * code_bits if tie_bits else NOTHING
    return COMPARATOR_BIT * (2 * max(whole_bits, code_bits)) + (GATE_BIT + REGISTER_BIT) * code_bits + ties


def logarithm(family: Family, bits: int) -> Tally:
    """Of kernels/logarithm.hpp. Each layer leaves about half of the bits beyond the leading ones."""
    layers = max(bits - OCTAVE_BITS - 2, 1).bit_length()
    return multiplexer(family, 2, bits + layers * (OCTAVE_BITS + 1)) + (GATE_BIT + COMPARATOR_BIT) * bits


def ramp(family: Family, bits: int, out_bits: int, max_shift: int) -> Tally:
    """One lane of kernels/ramp.hpp, without its table."""
    fine_bits = bits + RAMP_FRACTION_BITS
    address = clamp(bits - LOOKUP_BITS, LOOKUP_BITS, 0) if bits > LOOKUP_BITS else NOTHING
    line = GATE_BIT * bits + REGISTER_BIT * (2 * bits) + ADDER_BIT * (2 * fine_bits)
    return address + line + shifter(family, fine_bits, max_shift) + clamp(fine_bits, out_bits, 0)
