"""The rule for a convolution that came quantized. Its codes are found again from its weights' values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convloom.network.grids import Grid
from convloom.network.nodes import Conv, Reals
from convloom.network.quantized import QuantizedConv, code_range, signed_bits
from convloom.planner.quantization import thresholds
from convloom.planner.quantization.conv import integer_conv, nearest_codes
from convloom.planner.quantization.site import Site

_LARGEST_CODE = 127
_TOLERANCE = 1e-3  # of a step: float32 holds a weight far closer to its code than this


class Kept(NamedTuple):
    node: QuantizedConv
    rounded_again: int  # output channels whose weights have no exact codes


def kept_conv(node: Conv, site: Site, grid: Grid) -> Kept:
    rows = node.weights.reshape(len(node.weights), -1)
    peaks = np.abs(rows).max(axis=1)
    counts = np.array([_steps_to_peak(row) for row in rows])
    # Only a negative weight can be the one step further that two's complement has room for.
    needs = counts - (rows.max(axis=1) < peaks * (1 - _TOLERANCE))
    inexact = (counts == 0) | (needs > _LARGEST_CODE)
    # A lone weight fits any step, and a bias is best held at the finest.
    largest = _LARGEST_CODE if inexact.any() or rows.shape[1] == 1 else max(int(needs.max()), 1)
    bits = signed_bits(-largest, largest)
    counts = np.where(counts == 0, largest, counts * np.maximum(largest // np.maximum(counts, 1), 1))
    steps = np.where(peaks > 0, peaks / counts, (peaks / counts).max() or 1.0)
    codes = nearest_codes(node.weights, steps, *code_range(bits))
    site = replace(site, weight_bits=bits)
    rates = steps * site.source.scale / site.target.scale
    starts = node.bias / site.target.scale - rates * site.source.zero * codes.sum(axis=(1, 2, 3))

    if grid.bipolar:  # a sign needs no scale
        any_scale = replace(site.target, scale=float(steps.max() * site.source.scale))
        integer = integer_conv(node, replace(site, target=any_scale), steps, lambda _: (codes, np.zeros(1)))
        requantizer = thresholds.signs(integer, -starts / rates)
    else:
        # Where the requantizer cannot match a step closely, wide weights do better on the step that it has.
        integer = integer_conv(
            node,
            site,
            steps,
            lambda near: (nearest_codes(node.weights, near, *code_range(bits)), np.zeros(1)),
        )
        if not np.array_equal(integer.weights, codes):
            return Kept(integer, int(inexact.sum()))
        requantizer = thresholds.fitted(integer, rates, starts, site.target.zero)
    ratios = requantizer.multiplier.ravel() / 2 ** (requantizer.rounding.shift + requantizer.drop_bits)
    scales = ratios * site.target.scale / site.source.scale
    return Kept(replace(integer, requantizer=requantizer, weight_scales=scales), int(inexact.sum()))


def _steps_to_peak(weights: Reals) -> int:
    """The least number of equal steps up to the largest weight that meets all the others, or 0."""
    sizes = np.unique(np.abs(weights[weights != 0]))
    if not len(sizes):
        return 1
    counts = np.arange(1, _LARGEST_CODE + 2)
    for part in (sizes[:4], sizes):
        codes = np.outer(counts, part / sizes[-1])
        counts = counts[np.abs(codes - np.rint(codes)).max(axis=1, initial=0) < _TOLERANCE]
    return int(counts[0]) if len(counts) else 0
