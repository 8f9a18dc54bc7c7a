"""Unroll factors, and the values of them that are worth trying."""

import functools
import math
from typing import NamedTuple

from convloom.network.geometry import ceil_div


class Lanes(NamedTuple):
    """A convolution multiplies window x inputs x outputs x pixels times in each cycle."""

    window: int
    inputs: int  # within one group
    outputs: int  # over all groups
    pixels: int


@functools.cache
def divisors(number: int) -> tuple[int, ...]:
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return tuple(sorted({*small, *(number // factor for factor in small)}))


@functools.cache
def lane_counts(size: int, *, paired: bool = False) -> tuple[int, ...]:
    """The fewest lanes for each number of folds. Lanes that pair up in a DSP may as well be even."""
    root = range(1, math.isqrt(size) + 2)
    counts = {ceil_div(size, ceil_div(size, lanes)) for lanes in root} | {
        ceil_div(size, folds) for folds in root
    }
    if paired and size > 1:
        counts |= {lanes + lanes % 2 for lanes in counts}
    return tuple(sorted(counts))
