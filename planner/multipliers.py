"""What Vitis HLS builds for an integer multiply. docs/cost-models.md has the model's error."""

from typing import Literal

from convloom.network.geometry import ceil_div
from convloom.planner.resources import Resources

_NARROW_PORT_BITS = 18
_CASCADE_BITS = 17  # a DSP passes its result to the next one shifted by this much
# Unless it is fused, a multiply is built from LUTs if either operand is this narrow, or both are the second.
_ONE_FABRIC_BITS = 4
_BOTH_FABRIC_BITS = 9
# The vendor estimates about a third of this, but open synthesis needs it, and nothing here can decide.
_LUTS_PER_BIT_PRODUCT = 2
_LONE_DSP_LUTS = 6


def dsp_count(left_bits: int, right_bits: int, operand_bits: int, result_bits: int | None = None) -> int:
    """DSPs for signed operands, on a chip whose wider DSP port has `operand_bits`.

    An operand that is too wide is cut into pieces, and each pair of pieces takes a DSP unless its product
    lies wholly above the result.
    """

    def pieces(bits: int, port_bits: int) -> range:
        return range(1 + ceil_div(max(0, bits - port_bits), _CASCADE_BITS))

    kept_bits = result_bits or left_bits + right_bits
    return min(
        sum(
            (i + j) * _CASCADE_BITS < kept_bits
            for i in pieces(wide, operand_bits)
            for j in pieces(narrow, _NARROW_PORT_BITS)
        )
        for wide, narrow in ((left_bits, right_bits), (right_bits, left_bits))
    )


def multiplier_cost(
    left_bits: int,
    right_bits: int,
    operand_bits: int,
    *,
    result_bits: int | None = None,
    fused: bool = False,
    bound: Literal["dsp", "fabric"] | None = None,
) -> Resources:
    """`fused` if the tool merges an adder with it; `bound` is the impl of its bind_op pragma."""
    narrow, wide = sorted((left_bits, right_bits))
    is_small = narrow <= _ONE_FABRIC_BITS or wide <= _BOTH_FABRIC_BITS
    if bound == "fabric" or (bound is None and is_small and not fused):
        return Resources(lut=_LUTS_PER_BIT_PRODUCT * left_bits * right_bits)
    dsp = dsp_count(left_bits, right_bits, operand_bits, result_bits)
    if dsp > 1:
        return Resources(dsp=dsp, lut=left_bits + right_bits)
    return Resources(dsp=1, lut=0 if fused else _LONE_DSP_LUTS)
