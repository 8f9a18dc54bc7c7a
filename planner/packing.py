"""Two products with one operand in common, in one DSP: sum(((high << shift) + low) * shared)."""

from typing import NamedTuple

_LONGEST_SHIFT = 19  # two fields of this width fill no more than the DSP's adder


class Packing(NamedTuple):
    shift: int
    chain: int  # products that may be summed before the fields are split; 0 if not even one fits


def _packing(operand_bits: int, paired_most: int, shared_most: int) -> Packing:
    """The arguments are the largest magnitudes of the two kinds of operand."""
    shift = _LONGEST_SHIFT
    while shift > 1 and (paired_most << shift) + paired_most > 1 << (operand_bits - 1):
        shift -= 1
    return Packing(shift, ((1 << (shift - 1)) - 1) // (paired_most * shared_most))


def output_packing(operand_bits: int, weight_bits: int, input_bits: int) -> Packing:
    """Two weights share an input. No weight is the most negative code, which buys a bit of shift."""
    return _packing(operand_bits, (1 << (weight_bits - 1)) - 1, 1 << (input_bits - 1))


def pixel_packing(operand_bits: int, weight_bits: int, input_bits: int) -> Packing:
    """Two pixels' inputs share a weight: the only packing open to a depthwise layer."""
    return _packing(operand_bits, 1 << (input_bits - 1), (1 << (weight_bits - 1)) - 1)
