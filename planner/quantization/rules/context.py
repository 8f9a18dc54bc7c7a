"""What the rule for one kind of node is given, and the arithmetic that all rules share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from convloom.errors import ModelError
from convloom.network.geometry import Tensor
from convloom.network.nodes import Bounds, Reals
from convloom.network.quantized import (
    MULTIPLIER_BITS,
    Encoding,
    Integers,
    Requantizer,
    Rounding,
    no_extra,
    rounding_half,
)
from convloom.planner.quantization.rules.compensation import Windows
from convloom.planner.target.multipliers import SCALED_BITS

MAX_MULTIPLIER = (1 << MULTIPLIER_BITS) - 1


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The words of hardware that is already built. A layer gives up precision to stay within them."""

    sum_bits: int
    bias_bits: int
    biased_bits: int
    total_bits: int  # of a reduction
    ramp_in_bits: int
    max_shift: int
    offset_bits: int  # of each channel's own rounding; 0 if a layer's channels must share one
    spare_bits: Mapping[str, int]  # by which these layers' codes are coarser, which lengthens their shifts

    def max_shift_for(self, target: Encoding) -> int:
        within_offset = self.offset_bits - 1 - abs(target.zero).bit_length()
        return min(self.max_shift, within_offset) if self.offset_bits else self.max_shift


@dataclass(frozen=True, kw_only=True, eq=False)
class RuleContext:
    """The encodings around a node, and what calibration saw at its input."""

    sources: tuple[Encoding, ...]  # one for each input
    target: Encoding
    weight_bits: int
    means: Reals  # of each channel of the first input
    windows: Windows | None = None  # for a convolution whose weights are fitted to its inputs
    fits_wide_weights: bool = True  # or else only the bias of 8-bit weights is
    limits: Limits | None = None

    @property
    def source(self) -> Encoding:
        return self.sources[0]

    @property
    def max_shift(self) -> int:
        usual = max_shift_for(self.target)
        return min(usual, self.limits.max_shift_for(self.target)) if self.limits else usual


def max_shift_for(target: Encoding) -> int:
    return SCALED_BITS - 2 - target.bits


def choose_shift(name: str, max_ratio: float, max_multiplier: int, max_shift: int) -> int:
    """The shift that gives the largest multiplier all of its bits."""
    shift = math.floor(math.log2(max_multiplier / max_ratio))
    if shift < 0:
        raise ModelError(
            f"layer {name!r}: its output's range is too small beside its input's to be requantized",
            remedy="calibrate with samples that make this layer's output vary",
        )
    return min(shift, max_shift)


def final_rounding(
    target: Encoding, clip: Bounds, shift: int, offset: int = 0, tie_bits: int = 0
) -> Rounding:
    low, high = (int(code) for code in target.encode(np.array(clip)))
    return Rounding(
        offset=offset + (target.zero << shift) + rounding_half(shift, tie_bits),
        shift=shift,
        low=low,
        high=high,
        tie_bits=tie_bits,
        tie_parity=(target.zero - target.added_zero) % 2 if tie_bits else 0,
    )


def with_channel_shifts(requantizer: Requantizer, shifts: Integers, offsets: Integers) -> Requantizer:
    """With these shifts and offsets in place of its rounding's. What all channels share takes no table."""
    min_shift, offset = int(shifts.min()), int(offsets.flat[shifts.argmin()])
    return replace(
        requantizer,
        rounding=replace(requantizer.rounding, shift=min_shift, offset=offset),
        extra_shift=as_table(shifts - min_shift) if np.ptp(shifts) else no_extra(),
        extra_offset=as_table(offsets - offset) if np.ptp(offsets) else no_extra(),
    )


def channel_shifts(ratios: Reals, max_shift: int) -> Integers:
    """The shift that gives each multiplier all of its bits."""
    return np.asarray(np.clip(np.floor(np.log2(MAX_MULTIPLIER / ratios)), 0, max_shift), np.int64)


def as_table(values: Tensor) -> Integers:
    return values.astype(np.int64).reshape((1,) * (3 - values.ndim) + values.shape)
