"""DSP packing: several products in one DSP. Both architectures take their packing from here.

Two with an operand in common are sum(((high << shift) + low) * shared). Four narrow ones are
sum(((w1 << 2 * shift) + w0) * ((x1 << shift) + x0)). The C++ is given each shift and chain as a constant:
see hls_templates/kernels/products.hpp for a stream design, and hls_templates/engine/array.hpp for the engine.
"""

from typing import Any, NamedTuple

from convloom.planner.target.families import Dsp
from convloom.planner.target.multipliers import SCALED_BITS, lone_chain

_MAX_PAIR_SHIFT = 19  # what 8-bit weights get from a 27-bit port; narrower ones have long chains with it


class Packing(NamedTuple):
    shift: int  # between two fields of the sum
    chain: int  # products that may be summed before the fields are split; 0 if not even one fits


class DspRows(NamedTuple):
    """Rows of DSPs that are alike. Each row gives `sums` dot products."""

    rows: Any
    sums: int
    chain: int


class Packings(NamedTuple):
    """The ways in which a layer's products can share a DSP. Lanes are counts, or arrays of counts."""

    pixels: Packing  # two pixels' inputs share a weight: the only packing open to a depthwise layer
    outputs: Packing  # two outputs' weights share an input
    quads: Packing  # two weights, each with two pixels' inputs
    lone_chain: int  # of the products that share no DSP
    has_lowest_weight: bool

    def with_chains_up_to(self, length: int) -> "Packings":
        pixels, outputs, quads = (Packing(shift, min(chain, length)) for shift, chain in self[:3])
        return self._replace(pixels=pixels, outputs=outputs, quads=quads)

    def paired(self, pixel_lanes: Any, out_lanes: Any) -> tuple[Any, Any, Any]:
        """How many pixel lanes are in pairs; of the other pixels, how many output lanes; and of the paired
        pixels too. Where only one kind can pair, outputs come first, for their longer chains."""
        outputs = out_lanes // 2 * 2 if self.outputs.chain else 0
        if self.quads.chain:
            return pixel_lanes // 2 * 2, outputs, outputs * (pixel_lanes > 1)
        pixels = pixel_lanes // 2 * 2 if self.pixels.chain else 0
        return pixels * (outputs < out_lanes), outputs, 0

    def dsp_rows(self, pixel_lanes: Any, out_lanes: Any, group_lanes: Any) -> tuple[DspRows, ...]:
        """With four products in a DSP, with two of either kind, and with one. `out_lanes` are one group's."""
        pixels, outputs, quad_outputs = self.paired(pixel_lanes, out_lanes)
        pairs, others = pixels // 2 * group_lanes, (pixel_lanes - pixels) * group_lanes
        return (
            DspRows(pairs * quad_outputs // 2, 4, self.quads.chain),
            DspRows(pairs * (out_lanes - quad_outputs), 2, self.pixels.chain),
            DspRows(others * outputs // 2, 2, self.outputs.chain),
            DspRows(others * (out_lanes - outputs), 1, self.lone_chain),
        )


def dsp_packings(dsp: Dsp, weight_bits: int, input_bits: int, has_lowest_weight: bool = False) -> Packings:
    """Our quantizer never gives a weight the lowest code, which buys a bit of shift. An imported model may."""
    max_weight = (1 << (weight_bits - 1)) - (0 if has_lowest_weight else 1)
    max_input = 1 << (input_bits - 1)
    sum_bits = min(dsp.accumulator_bits or SCALED_BITS, SCALED_BITS)  # the kernels have no wider sum

    def packing(shift: int) -> Packing:
        shift = max(shift, 1)
        return Packing(shift, ((1 << (shift - 1)) - 1) // max(max_weight * max_input, 1))

    pair_shift = min(_MAX_PAIR_SHIFT, sum_bits // 2)
    weight_shift = _max_shift(max_weight, dsp.wide_bits)
    return Packings(
        pixels=packing(min(pair_shift, _max_shift(max_input, dsp.wide_bits))),
        outputs=packing(min(pair_shift, weight_shift)),
        quads=packing(min(sum_bits // 4, weight_shift // 2, _max_shift(max_input, dsp.narrow_bits))),
        lone_chain=lone_chain(dsp),
        has_lowest_weight=has_lowest_weight,
    )


def _max_shift(magnitude: int, port_bits: int) -> int:
    """How far apart two values of up to this magnitude can lie in a signed port."""
    fitting = (
        shift for shift in range(port_bits) if (magnitude << shift) + magnitude <= 1 << (port_bits - 1)
    )
    return max(fitting, default=0)
