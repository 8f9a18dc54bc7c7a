"""The rules for layers with weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Tensor, Window, ceil_div
from convloom.network.nodes import Conv, Reals, Scale
from convloom.network.quantized import (
    REQUANTIZER_INPUT_BITS,
    Encoding,
    Integers,
    QuantizedConv,
    Requantizer,
    code_range,
    rounding_half,
    signed_bits,
    sum_range,
)
from convloom.planner.quantization.rules.compensation import (
    compensated,
    mean_drift,
    min_error_steps,
    steady_errors,
)
from convloom.planner.quantization.rules.context import (
    MAX_MULTIPLIER,
    Limits,
    RuleContext,
    as_table,
    channel_shifts,
    choose_shift,
    final_rounding,
    with_channel_shifts,
)

_MAX_BIAS = 1 << 22  # a dead channel's bias must not push live ones out of the requantizer's input
_MIN_ROWS_PER_WEIGHT = 4  # with fewer, a fit adds more error than it saves 8-bit weights
_FEW_MULTIPLIERS = 8  # below this, rounding a multiplier up may widen its weights' step by over an eighth
_NOTICEABLE_CODES = 0.25
_MAX_COARSENING = 2.1  # of a channel's step, to stay within Limits: about one bit of its weights
_BLOCK_VALUES = 1 << 16  # weights are rounded in blocks, since one dense layer can take a gigabyte

Rounded = tuple[NDArray[np.int8], Reals]  # weights' codes, and what they add to each channel's mean sum


def scale(node: Scale, context: RuleContext) -> QuantizedConv:
    return conv(as_conv(node), replace(context, weight_bits=8))


def as_conv(node: Scale) -> Conv:
    return Conv(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        clip=node.clip,
        slopes=node.slopes,
        window=Window.pointwise(node.input_shape),
        weights=node.gain.reshape(-1, 1, 1, 1),
        bias=node.offset,
    )


def conv(node: Conv, context: RuleContext) -> QuantizedConv:
    max_code, windows = code_range(context.weight_bits)[1], context.windows
    is_worth_fitting = (
        context.fits_wide_weights and windows and windows.rows_per_weight >= _MIN_ROWS_PER_WEIGHT
    )
    if windows and (context.weight_bits < 8 or is_worth_fitting):

        def fitted(steps: Reals) -> Rounded:
            codes = compensated(node.weights, windows, steps, max_code)
            return codes, mean_drift(node.weights, codes * steps[:, None, None, None], windows)

        return _integer_conv(node, context, min_error_steps(node.weights, windows, max_code), fitted)

    tap_means = _tap_means(
        node, context.means, context.source.decode(fill_codes(node, context.source)).astype(np.float64)
    )

    found_means = tap_means + steady_errors(windows) if windows and context.fits_wide_weights else tap_means

    def nearest(steps: Reals) -> Rounded:
        codes = nearest_codes(node.weights, steps, -max_code, max_code)
        if windows and not context.fits_wide_weights:
            return codes, mean_drift(node.weights, codes * steps[:, None, None, None], windows)
        return codes, _response(codes, found_means) * steps - _response(node.weights, tap_means)

    peaks = np.maximum(node.weights.max(axis=(1, 2, 3)), -node.weights.min(axis=(1, 2, 3)))
    return _integer_conv(node, context, peaks / max_code, nearest)


def fill_codes(node: Conv, source: Encoding) -> Integers:
    return source.encode(node.padding).astype(np.int64)


def _integer_conv(
    node: Conv, context: RuleContext, steps: Reals, round_weights: Callable[[Reals], Rounded]
) -> QuantizedConv:
    """`round_weights` is given the nearest steps to `steps` that the requantizer can undo exactly."""
    source, target = context.source, context.target
    max_biases = np.abs(node.bias).reshape(-1, len(steps)).max(axis=0)
    max_bias = min(_MAX_BIAS, 1 << context.limits.bias_bits - 1) if context.limits else _MAX_BIAS
    wanted = np.maximum(steps, max_biases / (source.scale * max_bias))
    coarsest = _MAX_COARSENING * wanted
    steepness = 1.0 if node.slopes is None else np.maximum(np.abs(node.slopes), 1)
    drop_bits = 0
    while True:
        # The multipliers are rounded first and the weights' scales follow from them, so they are exact.
        ratios = np.maximum(wanted * source.scale / target.scale * 2**drop_bits, 1e-30)
        shifts = _shifts(node, context, ratios * steepness, drop_bits)
        multipliers = np.minimum(np.ceil(ratios * 2.0**shifts), np.maximum(MAX_MULTIPLIER // steepness, 1))
        scales = multipliers / 2.0 ** (shifts + drop_bits) * target.scale / source.scale
        weights, drift = round_weights(scales)
        # What rounding the weights adds on average comes off the bias; so does the input's zero point.
        bias = np.rint((node.bias - drift) / (scales * source.scale)).astype(np.int64)
        bias = bias - source.zero * weights.sum(axis=(1, 2, 3), dtype=np.int64)
        low, high = sum_range(weights, source.bits)
        if context.limits:
            excess = _excess(context.limits, weights, source, bias)
            if (gives_way := (excess > 1) & (wanted < coarsest)).any():
                # A little more than it takes, since the weights are rounded anew.
                wanted = np.where(gives_way, np.minimum(1.02 * excess * scales, coarsest), wanted)
                continue
        biased_bits = signed_bits((low + bias).min(), (high + bias).max())
        if biased_bits <= REQUANTIZER_INPUT_BITS + drop_bits:
            break
        drop_bits = biased_bits - REQUANTIZER_INPUT_BITS
    requantizer = Requantizer(
        bias=as_table(bias),
        multiplier=as_table(multipliers),
        negative_multiplier=negative_multiplier(multipliers, node.slopes),
        biased_bits=REQUANTIZER_INPUT_BITS + drop_bits if drop_bits else biased_bits,
        rounding=final_rounding(target, node.clip, 0),
    )
    offsets = (target.zero << shifts) + rounding_half(shifts, 0)
    return with_weights(node, context, weights, scales, with_channel_shifts(requantizer, shifts, offsets))


def _excess(limits: Limits, weights: Tensor, source: Encoding, bias: Integers) -> Reals:
    """For each channel, the greatest share of its word that a sum, a bias or both together take."""
    low, high = sum_range(weights, source.bits)
    # At a map's edge the engine moves a kernel row's padding into the bias.
    top, bottom = (
        source.zero * weights[:, [0, -1]].sum(axis=(2, 3), dtype=np.int64).T * (weights.shape[1] > 1)
    )
    reaches = (
        (np.maximum(-low, high), limits.sum_bits),
        (np.abs([bias, bias + top, bias + bottom]), limits.bias_bits),
        (np.maximum(-low - bias, high + bias), limits.biased_bits),
    )
    shares = [reach.reshape(-1, len(low)).max(axis=0) / code_range(bits)[1] for reach, bits in reaches]
    return np.asarray(np.max(shares, axis=0))


def _shifts(node: Conv, context: RuleContext, ratios: Reals, drop_bits: int) -> Integers:
    """One shift for all, with no barrel shifter, unless a steep channel's would coarsen the others' weights."""
    max_shift = context.max_shift
    shared = choose_shift(node.name, ratios.max(), MAX_MULTIPLIER, max_shift)
    # In codes: about what weights that are rounded to a multiplier of 1 add to a sum of large inputs.
    noise = np.sqrt(node.weights[0].size) * 2.0 ** (context.source.bits - 2 - shared - drop_bits)
    is_starved = (ratios * 2.0**shared < _FEW_MULTIPLIERS) & (noise > _NOTICEABLE_CODES)
    may_differ = not context.limits or context.limits.offset_bits
    return (
        channel_shifts(ratios, max_shift) if is_starved.any() and may_differ else np.full(len(ratios), shared)
    )


def with_weights(
    node: Conv, context: RuleContext, weights: NDArray[np.int8], scales: Reals, requantizer: Requantizer
) -> QuantizedConv:
    return QuantizedConv(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        window=node.window,
        weights=weights,
        weight_scales=scales,
        weight_bits=context.weight_bits,
        input_bits=context.source.bits,
        fill=fill_codes(node, context.source),
        requantizer=requantizer,
    )


def negative_multiplier(multipliers: Reals, slopes: Reals | None) -> Integers | None:
    if slopes is None:
        return None
    return as_table(np.clip(np.rint(multipliers * slopes), -MAX_MULTIPLIER, MAX_MULTIPLIER))


def nearest_codes(weights: Reals, scales: Reals, low: int, high: int) -> NDArray[np.int8]:
    codes = np.empty(weights.shape, np.int8)
    step = ceil_div(_BLOCK_VALUES, weights[0].size)
    for first in range(0, len(weights), step):
        block = slice(first, first + step)
        codes[block] = np.clip(np.rint(weights[block] / scales[block, None, None, None]), low, high)
    return codes


def _response(weights: Tensor, tap_means: Reals) -> Reals:
    """The mean sum of each output channel."""
    by_group = weights.reshape(len(tap_means), -1, tap_means.shape[1])
    sums: Reals = np.einsum("gmk,gk->gm", by_group, tap_means)
    return sums.ravel()


def _tap_means(node: Conv, means: Reals, fill: Reals) -> Reals:
    """For each group, the mean value that each weight of a channel meets, padding included."""
    sweeps = zip(node.window, node.input_shape[:2], strict=True)
    rows, columns = (sweep.inside(size).mean(axis=0) for sweep, size in sweeps)
    inside = np.outer(rows, columns)[..., None]
    by_group = (inside * means + (1 - inside) * fill).reshape(len(rows), len(columns), node.groups, -1)
    return np.asarray(by_group.transpose(2, 0, 1, 3).reshape(node.groups, -1))
