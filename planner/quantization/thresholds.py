"""Requantizers that step from code to code at the very sums where a quantized model does.

A bias is a whole number of sums. Where a code spans few sums, as with 2-bit layers, rounding it moves
every threshold by a share of a code that changes results.
"""

from dataclasses import replace

import numpy as np

from convloom.network.nodes import Reals
from convloom.network.quantized import (
    REQUANTIZER_INPUT_BITS,
    Integers,
    QuantizedConv,
    Requantizer,
    Rounding,
    signed_bits,
    sum_range,
)
from convloom.planner.quantization.site import LARGEST_MULTIPLIER, as_table

_MOST_THRESHOLDS = 63  # that are compared
_LEAST_RATE = 1 / 64  # in codes for each sum: below this, half a sum is of no account
# Codes that are taken off before the multiply and put back after it. The more, the further a slight change
# of the multiplier moves all thresholds together.
_LEVERS = (0, 4, -4, 16, -16, 64, -64)  # times the span of the codes
_NEARBY = np.array([0, -1, 1, -2, 2, -3, 3])
_LARGEST_OFFSET = 1 << 44
_SIGN_SHIFT = 12
_ALIKE = 1e-3
_TIE = 1e-6  # of a sum: a threshold this near a whole sum lies on it


def signs(node: QuantizedConv, zero_sums: Reals) -> Requantizer:
    """Gives 1 from each channel's sum in `zero_sums` up, and -1 below it."""
    low, high = sum_range(node.weights, node.input_bits)
    bias = -np.clip(np.ceil(zero_sums - _TIE), low, high + 1).astype(np.int64)
    return Requantizer(
        bias=as_table(bias),
        multiplier=as_table(np.full(len(low), 2 << _SIGN_SHIFT)),
        biased_bits=signed_bits((low + bias).min(), (high + bias).max()),
        rounding=Rounding(offset=3 << _SIGN_SHIFT >> 1, shift=_SIGN_SHIFT, low=-1, high=1),
    )


def fitted(node: QuantizedConv, rates: Reals, starts: Reals, zero: int) -> Requantizer:
    """The best for codes that are `rates * sum + starts + zero`, rounded. It may be the node's own."""
    own, rounding = node.requantizer, node.requantizer.rounding
    span = rounding.high - rounding.low
    if own.drop_bits or own.negative_multiplier is not None or own.bias.size != len(rates):
        return own
    if span == 0 or rates.max() < _LEAST_RATE:
        return own
    # Scores that all move alike keep their order, ties included.
    if span > _MOST_THRESHOLDS and np.ptp(rates) / rates.max() + np.ptp(starts / rates % 1) < _ALIKE:
        return own
    low, high = (ends[:, None, None] for ends in sum_range(node.weights, node.input_bits))
    rates, starts = rates[:, None], starts[:, None]
    levels = np.rint(np.linspace(rounding.low + 1, rounding.high, min(span, _MOST_THRESHOLDS))) - zero - 0.5
    wanted = np.clip(np.ceil((levels - starts[..., None]) / rates[..., None] - _TIE), low, high + 1)

    def misses(biases: Integers, multipliers: Integers, lever: int) -> Reals:
        """By channel and candidate, how many sums get another code."""
        found = np.ceil((levels - lever) * 2.0**rounding.shift / multipliers[..., None]) - biases[..., None]
        return np.asarray(np.abs(np.clip(found, low, high + 1) - wanted).sum(axis=2))

    best, least = own, misses(own.bias.reshape(-1, 1), own.multiplier.reshape(-1, 1), 0).sum()
    for lever in (span * each for each in _LEVERS):
        biases, multipliers = _candidates(rates, starts - lever, rounding.shift)
        counts = misses(biases, multipliers, lever)
        bias, multiplier = (
            np.take_along_axis(each, counts.argmin(1)[:, None], 1) for each in (biases, multipliers)
        )
        biased_bits = signed_bits((low.ravel() + bias.ravel()).min(), (high.ravel() + bias.ravel()).max())
        offset = rounding.offset + (lever << rounding.shift)
        fits = biased_bits <= REQUANTIZER_INPUT_BITS and abs(offset) < _LARGEST_OFFSET
        if fits and (total := counts.min(axis=1).sum()) < least:
            least = total
            best = Requantizer(
                bias=as_table(bias.ravel()),
                multiplier=as_table(multiplier.ravel()),
                biased_bits=biased_bits,
                rounding=replace(rounding, offset=offset),
            )
    return best


def _candidates(rates: Reals, starts: Reals, shift: int) -> tuple[Integers, Integers]:
    """Nearby biases, each with the true rate and with those that make up for its rounding."""
    biases = np.clip(np.rint(starts / rates), -(1 << 40), 1 << 40) + _NEARBY
    making_up = np.where(biases == 0, rates, starts / np.where(biases == 0, 1, biases))
    choices = [
        np.broadcast_to(rates * 2.0**shift, biases.shape),
        *(making_up * 2.0**shift + n for n in _NEARBY),
    ]
    multipliers = np.clip(np.rint(np.hstack(choices)), 1, LARGEST_MULTIPLIER)
    return np.tile(biases, len(choices)).astype(np.int64), multipliers.astype(np.int64)
