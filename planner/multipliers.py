"""The LUTs that multipliers take. docs/cost-models.md has the error against real reports."""

SCALED_BITS = 48  # a DSP's adder
LUTS_PER_PACKED_DSP = 45  # packing the operands, splitting the sums and their share of the wiring
# The vendor estimates about a third of this, but open synthesis needs it, and nothing here can decide.
_LUTS_PER_BIT_PRODUCT = 2


def fabric_multiplier_luts(left_bits: int, right_bits: int) -> int:
    return _LUTS_PER_BIT_PRODUCT * left_bits * right_bits
