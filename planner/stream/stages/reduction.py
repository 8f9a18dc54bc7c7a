"""The stage that makes one code of each group of a pixel's channels."""

from dataclasses import dataclass

from convloom.network.quantized import (
    LOGARITHM_SHIFT,
    OCTAVE_BITS,
    QuantizedReduction,
    code_range,
    signed_bits,
)
from convloom.planner.stream.series import Series
from convloom.planner.stream.stages.pools import combiner
from convloom.planner.stream.stages.requantize import rounding_constants
from convloom.planner.stream.stages.stage import Beat, Events, Stage
from convloom.planner.target.families import Family
from convloom.planner.target.logic import clamp, control, logarithm
from convloom.planner.target.multipliers import multiplier_dsps, scaling
from convloom.planner.target.terms import ACCUMULATOR_BIT, ADDER_BIT, COMPARATOR_BIT, DSP, Tally


@dataclass(frozen=True, kw_only=True, eq=False)
class ReduceChannels(Stage):
    kernel = "reduce_channels"
    header = "reduce.hpp"
    role = "reduce"
    node: QuantizedReduction
    bits: int
    lanes: int  # a divisor or a multiple of a group's channels

    @property
    def _lanes_in_group(self) -> int:
        return min(self.lanes, self.node.length)

    @property
    def _folds(self) -> int:
        return self.node.length // self._lanes_in_group

    @property
    def _is_of_squares(self) -> bool:
        return self.node.operation == "squares"

    @property
    def _terms(self) -> int:
        """How many of a group's values its total holds."""
        return 1 if self.node.operation == "maximum" else self.node.length

    @property
    def _total_bits(self) -> int:
        """Holds a total before its multiplier, with or without the zero points."""
        low, high = code_range(self.node.input_bits)
        reach = max(-low, self.node.zero - low, high - self.node.zero)
        return signed_bits(0, self._terms * reach ** (2 if self._is_of_squares else 1))

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.node.input_bits, self.lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.lanes // self._lanes_in_group),)

    @property
    def cycles(self) -> int:
        return self.node.input_shape.size // self.lanes

    @property
    def pipeline_depth(self) -> int:
        return 10 + 4 * self._is_of_squares + (self._lanes_in_group - 1).bit_length()

    def tally(self, family: Family) -> Tally:
        node, bits = self.node, self._total_bits
        is_maximum, centred_bits = node.operation == "maximum", node.input_bits + 1
        group = combiner(family, bits, maximum=is_maximum) * (self._lanes_in_group - 1)
        if self._is_of_squares:
            square = DSP * multiplier_dsps(family, centred_bits, centred_bits)
            group += (square + ADDER_BIT * (centred_bits * bool(node.zero))) * self._lanes_in_group
        elif node.zero:
            group += ADDER_BIT * bits
        if self._folds > 1:
            group += ACCUMULATOR_BIT * bits + COMPARATOR_BIT * (bits * is_maximum)
        scaled_bits = node.total_bits
        if node.is_logarithmic:
            scaled_bits = LOGARITHM_SHIFT + OCTAVE_BITS + bits.bit_length() + 1
            group += logarithm(family, bits)
        elif node.multiplier != 1:
            group += scaling(family, bits)
        group += clamp(scaled_bits - node.rounding.shift, self.bits, node.rounding.tie_bits)
        return control(self._folds, self.cycles // self._folds) + group * self.outputs[0].lanes

    def constants(self) -> dict[str, int]:
        node = self.node
        return {
            "bits": node.input_bits,
            "lanes": self._lanes_in_group,
            "group_lanes": self.outputs[0].lanes,
            "folds": self._folds,
            "maximum": int(node.operation == "maximum"),
            "squares": int(self._is_of_squares),
            "zero": node.zero,
            "total_zero": 0 if self._is_of_squares else node.zero * self._terms,
            "total_bits": self._total_bits,
            "multiplier": node.multiplier,
            "logarithmic": int(node.is_logarithmic),
            **rounding_constants(node.rounding, self.bits),
        }

    def events(self) -> Events:
        closing = Series.repeating([self._folds - 1], self._folds, self.cycles // self._folds)
        return Events((Series.counting(self.cycles),), (closing,))
