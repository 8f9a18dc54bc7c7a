"""The computing nodes of an integer graph. Their references define the hardware's result."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from convloom.network.batches.convolution import convolve
from convloom.network.batches.pieces import piecewise
from convloom.network.geometry import Shape, Tensor
from convloom.network.nodes import IntegerNode, Paired, Reals, Reducing, Windowed

Integers = NDArray[np.int64]
Shift = TypeVar("Shift", int, Integers)

# The arithmetic is the same on every chip. These widths suit one AMD DSP; planner/target prices them on others.
REQUANTIZER_INPUT_BITS = 25
MULTIPLIER_BITS = 16  # unsigned, so that a table of them is a ROM of native words
PRODUCT_BITS = 16  # signed: a product of branches, from its multiplier to the last branch but one
LOOKUP_BITS = 10  # of a table's address: 1,024 codes of any width are one BRAM18
RAMP_FRACTION_BITS = 3  # by which a ramp's table is finer than its input
STAGED_BITS = 8  # see staged_inputs
WIDE_BITS = 15  # the most that an engine can hold as two signed bytes, 256 * high + low
OCTAVE_BITS = 6  # of a logarithmic code: its steps from one power of two to the next
LOGARITHM_SHIFT = 15  # about a multiplier's, so that a logarithm asks no more of an engine's shifter
MAX_TIE_BITS = 15
MAX_THRESHOLDS = 15  # that a sum is compared with: 4-bit codes
_FLOAT32_BITS = 25  # float32 holds every signed integer of this width


def signed_bits(low: int, high: int) -> int:
    """The narrowest two's complement word that holds every value from `low` to `high`."""
    return max(max(int(high), 0).bit_length(), max(-int(low) - 1, 0).bit_length()) + 1


def code_range(bits: int) -> tuple[int, int]:
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


def logarithm(counts: Integers) -> Integers:
    """A count's exponent above its leading bits, as in a float. Small counts stay as they are; negative ones give 0."""
    counts = np.maximum(counts, 0)
    exponents = np.maximum(np.frexp(counts)[1] - 1 - OCTAVE_BITS, 0)
    return np.asarray((exponents << OCTAVE_BITS) + (counts >> exponents))


def _middle_count(logarithms: Tensor) -> Tensor:
    exponents = np.maximum(logarithms // 2**OCTAVE_BITS - 1, 0)
    return np.asarray((logarithms - exponents * 2**OCTAVE_BITS + 0.5) * 2.0**exponents - 0.5)


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """real = scale * (code - zero), with signed codes."""

    scale: float
    zero: int
    bits: int
    # The lowest and highest code, if imported from a prequantized model. Such a model divides in float32.
    own_limits: tuple[int, int] | None = None
    # A zero point that the model adds before it rounds, as QONNX does. An odd one sends ties to odd steps.
    added_zero: int = 0
    # Whether code - zero is the `logarithm` of the steps. Only a table reads such codes.
    is_logarithmic: bool = False

    @property
    def is_imported(self) -> bool:
        return self.own_limits is not None

    @property
    def limits(self) -> tuple[int, int]:
        return self.own_limits or code_range(self.bits)

    def encode(self, values: Tensor) -> Tensor:
        return piecewise(self._encoded, np.asarray(values))

    def _encoded(self, values: Tensor) -> Tensor:
        real: type = np.float32 if self.is_imported else np.float64
        with np.errstate(over="ignore"):
            steps = np.asarray(values, real) / real(self.scale)
        if self.is_logarithmic:
            steps = logarithm(np.rint(np.clip(steps, 0, 2.0**52)).astype(np.int64))
        codes = np.rint(steps + self.added_zero) + (self.zero - self.added_zero)
        return np.asarray(np.clip(codes, *self.limits), np.int32)

    def decode(self, codes: Tensor) -> NDArray[np.float32]:
        return piecewise(self._decoded, np.asarray(codes))

    def _decoded(self, codes: Tensor) -> NDArray[np.float32]:
        steps = _middle_count(codes - self.zero) if self.is_logarithmic else codes - self.zero
        return np.asarray(steps * self.scale, np.float32)


def rounding_half(shift: Shift, tie_bits: int) -> Shift:
    """Half a code, and half the span that counts as a tie, since a rounded multiplier may err either way."""
    return (1 << shift >> 1) + (1 << shift >> tie_bits + 1) if tie_bits else 1 << shift >> 1


@dataclass(frozen=True, kw_only=True)
class Rounding:
    """The end of every computing node: one rounding shift, and a clamp that is also its ReLU or Clip."""

    offset: int  # holds the output's zero point and the half that rounds
    shift: int
    low: int
    high: int
    # A value whose first `tie_bits` bits of fraction are zero, with the half added, is a tie. It goes to
    # the neighbouring code of this parity. With no such bits, ties go up.
    tie_bits: int = 0
    tie_parity: int = 0

    def __call__(self, scaled: Integers, extra_shift: Integers | int = 0) -> Tensor:
        return self.of_offset(np.asarray(scaled + self.offset), extra_shift)

    def of_offset(self, codes: Integers, extra_shift: Integers | int = 0) -> Tensor:
        """For values that already hold the offset. It overwrites them."""
        if self.tie_bits:
            fine = codes << self.tie_bits >> self.shift + extra_shift
            codes = fine >> self.tie_bits
            codes = np.asarray(codes - ((codes << self.tie_bits == fine) & (codes & 1 != self.tie_parity)))
        else:
            codes >>= self.shift + extra_shift
        kind = codes.dtype.type  # NumPy first checks any other bounds against that type's range
        return np.asarray(codes.clip(kind(self.low), kind(self.high), out=codes), np.int32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Recoding:
    """A second rounding. Its results never fall, and span at most MAX_THRESHOLDS steps."""

    source: Encoding  # the first rounding's
    table: NDArray[np.int32]  # from its lowest code to its highest

    def __call__(self, codes: Tensor) -> Tensor:
        return np.asarray(self.table[codes + len(self.table) // 2])


def no_extra() -> Integers:
    return np.zeros((1, 1, 1), np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantizer:
    """From sums to codes. Its tables are row x column x channel, with size 1 where they do not vary."""

    bias: Integers
    multiplier: Integers
    biased_bits: int  # holds any sum plus its bias
    rounding: Rounding
    # LeakyReLU or PReLU: stands in for `multiplier` where the biased sum is negative. It has the same
    # shape, and is signed within MULTIPLIER_BITS.
    negative_multiplier: Integers | None = None
    # What each channel adds to the rounding's own, where one shift and one offset would not serve all.
    extra_shift: Integers = field(default_factory=no_extra)
    extra_offset: Integers = field(default_factory=no_extra)
    recoding: Recoding | None = None

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest code that it gives."""
        ends = np.array([self.rounding.low, self.rounding.high])
        low, high = (self.recoding(ends) if self.recoding else ends).tolist()
        return low, high

    @property
    def never_falls(self) -> bool:
        """Whether a greater sum never gives a smaller code."""
        return self.negative_multiplier is None or bool(self.negative_multiplier.min() >= 0)

    @property
    def tables(self) -> tuple[Integers, ...]:
        """Bias, multiplier, the multiplier of negative sums, extra shift and extra offset."""
        negative = self.multiplier if self.negative_multiplier is None else self.negative_multiplier
        return self.bias, self.multiplier, negative, self.extra_shift, self.extra_offset

    def with_tables(self, tables: Iterable[Integers]) -> "Requantizer":
        """In the order of `tables`."""
        bias, multiplier, negative, extra_shift, extra_offset = tables
        return replace(
            self,
            bias=bias,
            multiplier=multiplier,
            negative_multiplier=None if self.negative_multiplier is None else negative,
            extra_shift=extra_shift,
            extra_offset=extra_offset,
        )

    @property
    def varies_by_pixel(self) -> bool:
        return any(table.shape[:2] != (1, 1) for table in self.tables)

    @property
    def drop_bits(self) -> int:
        """Low bits dropped before the multiply, which takes REQUANTIZER_INPUT_BITS at most."""
        return max(0, self.biased_bits - REQUANTIZER_INPUT_BITS)

    def __call__(self, sums: Tensor) -> Tensor:
        offset = self.extra_offset + self.rounding.offset
        # Mostly the bias can join the offset, which spares a pass over the values.
        adds_bias = self.drop_bits or self.negative_multiplier is not None or self.varies_by_pixel

        def coded(values: Tensor, *tables: Integers) -> Tensor:
            factor, added, extra_shift, *before = tables
            scaled = values.astype(np.int64)
            if before:
                bias, negative = before
                scaled += bias
                scaled >>= self.drop_bits
                if self.negative_multiplier is not None:
                    factor = np.where(scaled < 0, negative, factor)
            scaled *= factor
            scaled += added
            codes = self.rounding.of_offset(scaled, extra_shift)
            return self.recoding(codes) if self.recoding else codes

        bias, multiplier, negative, extra_shift, _ = self.tables
        if adds_bias:
            return piecewise(coded, sums, multiplier, offset, extra_shift, bias, negative)
        return piecewise(coded, sums, multiplier, offset + bias * multiplier, extra_shift)


def zone_starts(tables: Integers, axis: int) -> tuple[int, ...]:
    """0, and each index along the axis at which the tables change."""
    others = tuple(other for other in range(tables.ndim) if other != axis)
    return (0, *(np.flatnonzero(np.diff(tables, axis=axis).any(axis=others)) + 1).tolist())


def sum_range(weights: Tensor, input_bits: int) -> tuple[Integers, Integers]:
    """For each output channel, the least and greatest sum, or part of a sum, that any input gives."""
    low, high = code_range(input_bits)
    rows = weights.reshape(len(weights), -1)
    positive = np.maximum(rows, 0).sum(axis=1, dtype=np.int64)
    negative = np.minimum(rows, 0).sum(axis=1, dtype=np.int64)
    return positive * low + negative * high, positive * high + negative * low


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedConv(Windowed, IntegerNode):
    weights: NDArray[np.int8]  # laid out as Conv's; only a model's own may be the most negative code
    weight_scales: Reals
    weight_bits: int
    input_bits: int
    fill: Integers  # the code that pads each input channel
    requantizer: Requantizer

    @property
    def groups(self) -> int:
        return int(self.input_shape.channels // self.weights.shape[3])

    @property
    def fill_codes(self) -> tuple[int, ...]:
        """One code if all channels share it, or else one for each."""
        return tuple(map(int, self.fill if len(set(self.fill)) > 1 else self.fill[:1]))

    @property
    def shape(self) -> Shape:
        return self.window.output(len(self.weights))

    @cached_property
    def sum_bits(self) -> int:
        low, high = sum_range(self.weights, self.input_bits)
        return signed_bits(low.min(), high.max())

    def reference(self, *inputs: Tensor) -> Tensor:
        # Floats are exact while every partial sum fits the significand, and BLAS is fast.
        exact: type = np.float32
        run = None
        if self.sum_bits > _FLOAT32_BITS and self.input_bits > 8:
            exact = np.float64
        elif self.sum_bits > _FLOAT32_BITS:
            run = 1 << (_FLOAT32_BITS + 1 - self.input_bits - self.weight_bits)
        return self.requantizer(convolve(inputs[0].astype(exact), self.weights, self.window, self.fill, run))


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedAveragePool(Windowed, IntegerNode):
    input_bits: int
    fill: int
    requantizer: Requantizer

    @property
    def sum_bits(self) -> int:
        low, high = code_range(self.input_bits)
        return signed_bits(low * self.window.taps, high * self.window.taps)

    def reference(self, *inputs: Tensor) -> Tensor:
        views = self.window.views(inputs[0].astype(np.int64), self.fill)
        return self.requantizer(functools.reduce(np.add, views))


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedReduction(Reducing, IntegerNode):
    input_bits: int
    zero: int  # the input's
    multiplier: int  # of MULTIPLIER_BITS; 1 for squares and before a logarithm
    is_logarithmic: bool  # whether the rounding gets the total's logarithm, shifted up by LOGARITHM_SHIFT
    rounding: Rounding

    @property
    def total_bits(self) -> int:
        """Holds any part of a group's total, with its multiplier."""
        reach = max(abs(code - self.zero) for code in code_range(self.input_bits))
        reach *= reach if self.operation == "squares" else self.multiplier
        return signed_bits(0, reach * (1 if self.operation == "maximum" else self.length))

    def reference(self, *inputs: Tensor) -> Tensor:
        totals = self._reduced(inputs[0].astype(np.int64) - self.zero) * self.multiplier
        return self.rounding(logarithm(totals) << LOGARITHM_SHIFT if self.is_logarithmic else totals)


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedMatrixProduct(Paired, IntegerNode):
    """Both zero points are 0. The second input has at most 8 bits; -128 counts as -127, since weights end there."""

    input_bits: int  # of the first
    requantizer: Requantizer  # with one bias and one multiplier

    @property
    def sum_bits(self) -> int:
        return product_sum_bits(self.length, self.input_bits)

    def reference(self, *inputs: Tensor) -> Tensor:
        exact: type = np.float32 if self.sum_bits <= _FLOAT32_BITS else np.float64
        right = np.maximum(inputs[1], -code_range(STAGED_BITS)[1])
        return self.requantizer(self._multiplied(inputs[0].astype(exact), right.astype(exact)))


def product_sum_bits(length: int, input_bits: int) -> int:
    return signed_bits(0, length * code_range(STAGED_BITS)[1] << input_bits - 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedEltwise(IntegerNode):
    """Brings each branch to a common scale, sums at full width and rounds once."""

    multipliers: tuple[int, ...]  # of MULTIPLIER_BITS and a sign: negative for a branch that is subtracted
    rounding: Rounding

    def reference(self, *inputs: Tensor) -> Tensor:
        return piecewise(self._summed, *inputs)

    def _summed(self, *inputs: Tensor) -> Tensor:
        terms = (
            codes.astype(np.int64) * factor for codes, factor in zip(inputs, self.multipliers, strict=True)
        )
        return self.rounding(functools.reduce(np.add, terms))


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedMaximum(IntegerNode):
    """Brings each branch to a common scale, takes the greatest and rounds once."""

    zeros: tuple[int, ...]
    multipliers: tuple[int, ...]
    rounding: Rounding

    def reference(self, *inputs: Tensor) -> Tensor:
        branches = zip(inputs, self.zeros, self.multipliers, strict=True)
        terms = ((codes.astype(np.int64) - zero) * factor for codes, zero, factor in branches)
        return self.rounding(functools.reduce(np.maximum, terms))


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedProduct(IntegerNode):
    """Multiplies by one branch after another and rounds each time. The last rounding gives the codes."""

    zeros: tuple[int, ...]
    multiplier: int  # the product before the first branch
    roundings: tuple[Rounding, ...]  # all but the last clamp to PRODUCT_BITS

    def reference(self, *inputs: Tensor) -> Tensor:
        return piecewise(self._multiplied, *inputs)

    def _multiplied(self, *inputs: Tensor) -> Tensor:
        product = np.asarray(self.multiplier)
        for codes, zero, rounding in zip(inputs, self.zeros, self.roundings, strict=True):
            product = rounding((codes.astype(np.int64) - zero) * product)
        return product


@dataclass(frozen=True, kw_only=True, eq=False)
class Ramp:
    """For a function that is a ReLU but for a bump near zero, as SiLU is. The table holds only that bump.

    So its input may be wide, and a shift gives each channel of its result a scale of its own.
    """

    shifts: Integers  # for each channel
    rounding: Rounding  # by one more bit


@dataclass(frozen=True, kw_only=True, eq=False)
class Lookup(IntegerNode):
    """One table for every channel.

    Of a code wider than LOOKUP_BITS only the top bits are its address. With a ramp it is clamped instead.
    """

    input_bits: int
    table: NDArray[np.int32]  # from the lowest address to the highest
    ramp: Ramp | None = None

    @property
    def drop_bits(self) -> int:
        return 0 if self.ramp else max(0, self.input_bits - LOOKUP_BITS)

    @cached_property
    def entry_bits(self) -> int:
        return max(2, signed_bits(self.table.min(), self.table.max()))

    def reference(self, *inputs: Tensor) -> Tensor:
        if not self.ramp:
            return piecewise(self._entries, inputs[0])
        results, zeros = self._ramp_results
        return piecewise(lambda codes, zero: results.take(codes + zero), inputs[0], zeros)

    @cached_property
    def _ramp_results(self) -> tuple[Tensor, Tensor]:
        """For each shift and every code, in one row; and for each channel, where its code 0 lies in that."""
        assert self.ramp
        low, high = code_range(self.input_bits)
        shifts, kinds = np.unique(self.ramp.shifts.astype(np.int32), return_inverse=True)
        codes = np.arange(low, high + 1, dtype=np.int32)
        entries = self._entries(codes) + (np.maximum(codes, 0) << RAMP_FRACTION_BITS)
        return self.ramp.rounding(entries >> shifts[:, None]).ravel(), kinds * len(codes) - low

    def _entries(self, codes: Tensor) -> Tensor:
        addresses = codes >> self.drop_bits if self.drop_bits else codes
        return np.asarray(self.table.take(addresses + len(self.table) // 2, mode="clip"))
