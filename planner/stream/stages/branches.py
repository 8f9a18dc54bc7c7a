"""Where the graph forks, and where branches join value by value: their sum, maximum or product."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convloom.network.quantized import (
    MULTIPLIER_BITS,
    PRODUCT_BITS,
    QuantizedEltwise,
    QuantizedMaximum,
    QuantizedProduct,
    Rounding,
)
from convloom.planner.stream.stages.requantize import rounding_constants
from convloom.planner.stream.stages.stage import Beat, BeatCopier, KernelType, Stage
from convloom.planner.target.families import Family
from convloom.planner.target.logic import clamp, control, multiplexer
from convloom.planner.target.memories import Memory
from convloom.planner.target.multipliers import chain_delays, constant_product, scaling
from convloom.planner.target.roms import RomContents, rom
from convloom.planner.target.terms import ADDER_BIT, COMPARATOR_BIT, SHIFT_ADD_BIT, Tally, tally_of


@dataclass(frozen=True, kw_only=True, eq=False)
class Fork(BeatCopier):
    kernel = "fork_beats"
    header = "branches.hpp"
    role = "fork"
    variadic = "outputs"
    beats: int
    copies: int

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,) * self.copies

    @property
    def cycles(self) -> int:
        return self.beats

    def tally(self, family: Family) -> Tally:
        return control(self.beats)

    def constants(self) -> dict[str, int]:
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class BranchStage(Stage):
    """One multiplier for each lane of each branch."""

    header = "branches.hpp"
    variadic = "inputs"
    input_bits: tuple[int, ...]
    bits: int
    lanes: int
    beats: int
    in_luts: bool = False

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return tuple(Beat(bits, self.lanes) for bits in self.input_bits)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.lanes),)

    @property
    def cycles(self) -> int:
        return self.beats

    @property
    def _scaled_bits(self) -> int:
        return max(self.input_bits) + MULTIPLIER_BITS + len(self.input_bits).bit_length()

    @property
    def fabric_multipliers(self) -> int:
        return self.lanes * len(self.input_bits) * self.in_luts

    def _multipliers(self, family: Family, constants: Sequence[int]) -> Tally:
        """Of a lane."""
        if self.in_luts and constants:
            return (
                tally_of(map(constant_product, self.input_bits, constants))
                + SHIFT_ADD_BIT * sum(self.input_bits) * 2
            )
        return tally_of(scaling(family, bits + 1, in_luts=self.in_luts) for bits in self.input_bits)

    def constants(self) -> dict[str, int]:
        return {"lanes": self.lanes, "in_luts": int(self.in_luts)}

    def _tally(self, family: Family, rounding: Rounding, more: Tally, constants: Sequence[int] = ()) -> Tally:
        """`more` is what a lane has besides its multipliers and its last clamp."""
        lane = self._multipliers(family, constants) + more
        lane += clamp(self._scaled_bits - rounding.shift, self.bits, rounding.tie_bits)
        return control(self.beats) + lane * self.lanes

    @property
    def _centring(self) -> Tally:
        """The adders that take off each branch's zero point."""
        return ADDER_BIT * sum(bits + 1 for bits in self.input_bits)

    @property
    def _branch_table(self) -> Memory:
        return rom(1, len(self.input_bits), MULTIPLIER_BITS + 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class AddBranches(BranchStage):
    kernel = "add_branches"
    role = "add"
    node: QuantizedEltwise

    @property
    def pipeline_depth(self) -> int:
        return 8 + len(self.input_bits)

    def tally(self, family: Family) -> Tally:
        waiting = chain_delays(family, 1, 1, len(self.input_bits), max(self.input_bits))
        return self._tally(family, self.node.rounding, waiting, self.node.multipliers)

    @property
    def memories(self) -> dict[str, Memory]:
        return {"multipliers": self._branch_table}

    def rom_contents(self) -> dict[str, RomContents]:
        return {"multipliers": RomContents(np.array([self.node.multipliers]), MULTIPLIER_BITS + 1)}

    def constants(self) -> dict[str, int]:
        return super().constants() | rounding_constants(self.node.rounding, self.bits)


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxBranches(BranchStage):
    kernel = "max_branches"
    role = "max"
    node: QuantizedMaximum

    @property
    def pipeline_depth(self) -> int:
        return 9 + len(self.input_bits)

    def tally(self, family: Family) -> Tally:
        bits = self._scaled_bits
        choosing = (COMPARATOR_BIT * bits + multiplexer(family, 2, bits)) * (len(self.input_bits) - 1)
        return self._tally(
            family, self.node.rounding, self._centring + choosing + ADDER_BIT * bits, self.node.multipliers
        )

    @property
    def memories(self) -> dict[str, Memory]:
        return {"zeros": self._branch_table, "multipliers": self._branch_table}

    def rom_contents(self) -> dict[str, RomContents]:
        return {
            "zeros": RomContents(np.array([self.node.zeros])),
            "multipliers": RomContents(np.array([self.node.multipliers]), MULTIPLIER_BITS + 1),
        }

    def constants(self) -> dict[str, int]:
        return super().constants() | rounding_constants(self.node.rounding, self.bits)


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplyBranches(BranchStage):
    kernel = "multiply_branches"
    role = "multiply"
    node: QuantizedProduct

    @property
    def pipeline_depth(self) -> int:
        return 4 + 6 * len(self.input_bits)

    def tally(self, family: Family) -> Tally:
        *earlier, last = self.node.roundings
        clamps = tally_of(
            clamp(self._scaled_bits - each.shift, PRODUCT_BITS, each.tie_bits) for each in earlier
        )
        return self._tally(family, last, self._centring + clamps)

    def types(self) -> dict[str, KernelType]:
        factors = (
            KernelType(
                "Factor", (zero, each.offset, each.shift, each.low, each.high, each.tie_bits, each.tie_parity)
            )
            for zero, each in zip(self.node.zeros, self.node.roundings, strict=True)
        )
        return {"factors": KernelType("FactorList", tuple(factors))}

    def constants(self) -> dict[str, int]:
        return super().constants() | {"multiplier": self.node.multiplier}
