"""From a fused float graph and its calibration statistics to an integer graph."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.errors import ModelError
from convloom.network.geometry import Tensor, Window, ceil_div
from convloom.network.model import Model
from convloom.network.nodes import (
    AveragePool,
    Bounds,
    Channels,
    Conv,
    Eltwise,
    MaxPool,
    Node,
    Pointwise,
    Reals,
    Resample,
    Scale,
)
from convloom.network.quantized import (
    LOOKUP_BITS,
    MULTIPLIER_BITS,
    PRODUCT_BITS,
    REQUANTIZER_INPUT_BITS,
    Encoding,
    Integers,
    Lookup,
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    QuantizedMaximum,
    QuantizedProduct,
    Requantizer,
    Rounding,
    code_range,
    signed_bits,
    sum_range,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.calibration import calibrate
from convloom.planner.encodings import choose_encodings, with_rescaling
from convloom.planner.fusion import fuse_preprocessing
from convloom.settings import LayerPins, Settings

_LARGEST_MULTIPLIER = (1 << MULTIPLIER_BITS) - 1
_LARGEST_BIAS = 1 << 22  # a dead channel's bias must not push live ones out of the requantizer's input
_DSP_SUM_BITS = 48
_BLOCK_VALUES = 1 << 16  # weights are rounded in blocks, since one dense layer can take a gigabyte


def quantize(model: Model, samples: Tensor, settings: Settings) -> QuantizedModel:
    """Fuse the preprocessing, calibrate on `samples`, and round every layer."""
    graph = with_rescaling(fuse_preprocessing(model.graph, settings.input), settings)
    statistics = calibrate(graph, samples, settings.input)
    encodings = choose_encodings(graph, statistics, settings)
    nodes = []
    for node in graph.nodes:
        bits = settings.layers.get(node.name, LayerPins()).weight_bits or settings.quantization.weight_bits
        nodes.append(_integer_node(node, encodings, statistics[node.inputs[0]].channel_means, bits))
    return QuantizedModel(
        graph=replace(graph, nodes=tuple(nodes)),
        encodings=encodings,
        input=settings.input,
        model_input=model.graph.input,
        oracle=model.oracle,
        tail=model.tail,
        host_ops=model.host_ops,
        output_names=model.output_names,
    )


def _integer_node(node: Node, encodings: Mapping[str, Encoding], means: Reals, weight_bits: int) -> Node:
    source, target = encodings[node.inputs[0]], encodings[node.name]
    match node:
        case Conv():
            return _conv(node, source, target, means, weight_bits)
        case Scale():
            return _conv(_as_conv(node), source, target, means, weight_bits=8)
        case AveragePool():
            return _average_pool(node, source, target)
        case Eltwise():
            return _eltwise(node, [encodings[tensor] for tensor in node.inputs], target)
        case Pointwise():
            return _lookup(node, source, target)
        case MaxPool():
            return replace(node, fill=code_range(source.bits)[0])
        case Resample() | Channels():
            return replace(node, fill=int(source.encode(np.array(node.fill))))
    return node


def _as_conv(node: Scale) -> Conv:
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


def _longest_shift(target: Encoding) -> int:
    return _DSP_SUM_BITS - 2 - target.bits


def _shift(name: str, largest_ratio: float, largest_multiplier: int, longest: int) -> int:
    """The shift that gives the largest multiplier all of its bits."""
    shift = math.floor(math.log2(largest_multiplier / largest_ratio))
    if shift < 0:
        raise ModelError(
            f"layer {name!r}: its output's range is too small beside its input's to be requantized",
            remedy="calibrate with samples that make this layer's output vary",
        )
    return min(shift, longest)


def _rounding(target: Encoding, clip: Bounds, shift: int, offset: int = 0) -> Rounding:
    low, high = (int(code) for code in target.encode(np.array(clip)))
    return Rounding(
        offset=offset + (target.zero << shift) + (1 << shift >> 1), shift=shift, low=low, high=high
    )


def _conv(node: Conv, source: Encoding, target: Encoding, means: Reals, weight_bits: int) -> QuantizedConv:
    outputs, channels = len(node.weights), node.input_shape.channels
    fill = source.encode(np.zeros(channels) if node.fill is None else node.fill).astype(np.int64)
    tap_means = _tap_means(node, means, source.decode(fill).astype(np.float64))
    largest_code = code_range(weight_bits)[1]
    wanted = np.maximum(
        np.maximum(node.weights.max(axis=(1, 2, 3)), -node.weights.min(axis=(1, 2, 3))) / largest_code,
        np.abs(node.bias).reshape(-1, outputs).max(axis=0) / (source.scale * _LARGEST_BIAS),
    )
    steepness = 1.0 if node.slopes is None else np.maximum(np.abs(node.slopes), 1)
    drop_bits = 0
    while True:
        # The multipliers are rounded first and the weights' scales follow from them. So they are exact,
        # and one shift serves every channel, with no barrel shifter.
        ratios = np.maximum(wanted * source.scale / target.scale * 2**drop_bits, 1e-30)
        shift = _shift(node.name, (ratios * steepness).max(), _LARGEST_MULTIPLIER, _longest_shift(target))
        multipliers = np.minimum(np.ceil(ratios * 2**shift), np.maximum(_LARGEST_MULTIPLIER // steepness, 1))
        scales = multipliers / 2 ** (shift + drop_bits) * target.scale / source.scale
        weights = _rounded(node.weights, scales, largest_code)
        # What rounding the weights adds on average comes off the bias; so does the input's zero point.
        drift = _response(weights, tap_means) * scales - _response(node.weights, tap_means)
        bias = np.rint((node.bias - drift) / (scales * source.scale)).astype(np.int64)
        bias = bias - source.zero * weights.sum(axis=(1, 2, 3), dtype=np.int64)
        low, high = sum_range(weights, source.bits)
        biased_bits = signed_bits((low + bias).min(), (high + bias).max())
        if biased_bits <= REQUANTIZER_INPUT_BITS + drop_bits:
            break
        drop_bits = biased_bits - REQUANTIZER_INPUT_BITS
    return QuantizedConv(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        window=node.window,
        weights=weights,
        weight_scales=scales,
        weight_bits=weight_bits,
        input_bits=source.bits,
        fill=fill,
        requantizer=Requantizer(
            bias=_table(bias),
            multiplier=_table(multipliers),
            negative_multiplier=_negative_multiplier(multipliers, node.slopes),
            biased_bits=REQUANTIZER_INPUT_BITS + drop_bits if drop_bits else biased_bits,
            rounding=_rounding(target, node.clip, shift),
        ),
    )


def _negative_multiplier(multipliers: Reals, slopes: Reals | None) -> Integers | None:
    if slopes is None:
        return None
    return _table(np.clip(np.rint(multipliers * slopes), -_LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER))


def _lookup(node: Pointwise, source: Encoding, target: Encoding) -> Lookup:
    """Each entry is the function at the middle of the codes that share its address."""
    step = 1 << max(0, source.bits - LOOKUP_BITS)
    low, high = code_range(source.bits)
    values = source.decode(np.arange(low, high + 1, step) + (step - 1) / 2)
    # The codes may reach a little beyond the function's domain, as below zero for a root.
    results = node.reference(values.reshape(1, 1, -1, 1)).ravel()
    (defined,) = np.nonzero(~np.isnan(results))
    if len(defined):
        results = results[
            defined[np.searchsorted(defined, np.arange(len(results))).clip(max=len(defined) - 1)]
        ]
    return Lookup(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        input_bits=source.bits,
        table=target.encode(np.nan_to_num(results)),
    )


def _rounded(weights: Reals, scales: Reals, largest_code: int) -> NDArray[np.int8]:
    codes = np.empty(weights.shape, np.int8)
    step = ceil_div(_BLOCK_VALUES, weights[0].size)
    for first in range(0, len(weights), step):
        block = slice(first, first + step)
        codes[block] = np.clip(
            np.rint(weights[block] / scales[block, None, None, None]), -largest_code, largest_code
        )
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


def _table(values: Tensor) -> Integers:
    return values.astype(np.int64).reshape((1,) * (3 - values.ndim) + values.shape)


def _average_pool(node: AveragePool, source: Encoding, target: Encoding) -> QuantizedAveragePool:
    taps = node.window.taps
    low, high = code_range(source.bits)
    biased_bits = signed_bits(taps * (low - source.zero), taps * (high - source.zero))
    drop_bits = max(0, biased_bits - REQUANTIZER_INPUT_BITS)
    ratios = source.scale / target.scale * 2**drop_bits / node.divisors[..., None]
    shift = _shift(node.name, ratios.max(), _LARGEST_MULTIPLIER, _longest_shift(target))
    return QuantizedAveragePool(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        window=node.window,
        input_bits=source.bits,
        fill=source.zero,
        requantizer=Requantizer(
            bias=_table(np.array(-taps * source.zero)),
            multiplier=_table(np.rint(ratios * 2**shift)),
            biased_bits=biased_bits,
            rounding=_rounding(target, node.clip, shift),
        ),
    )


def _eltwise(node: Eltwise, sources: list[Encoding], target: Encoding) -> Node:
    if node.operation == "product":
        return _product(node, sources, target)
    ratios = [gain * source.scale / target.scale for gain, source in zip(node.factors, sources, strict=True)]
    shift = _shift(node.name, max(map(abs, ratios)), _LARGEST_MULTIPLIER, _longest_shift(target))
    multipliers = tuple(round(ratio * 2**shift) for ratio in ratios)
    if node.operation == "maximum":
        return QuantizedMaximum(
            name=node.name,
            inputs=node.inputs,
            input_shape=node.input_shape,
            zeros=tuple(source.zero for source in sources),
            multipliers=multipliers,
            rounding=_rounding(target, node.clip, shift),
        )
    zeros = sum(factor * source.zero for factor, source in zip(multipliers, sources, strict=True))
    return QuantizedEltwise(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        multipliers=multipliers,
        rounding=_rounding(target, node.clip, shift, -zeros),
    )


def _product(node: Eltwise, sources: list[Encoding], target: Encoding) -> QuantizedProduct:
    low, high = code_range(PRODUCT_BITS)
    ratio = math.prod(source.scale for source in sources) / target.scale
    longest_shift = _longest_shift(target)
    remaining = _shift(node.name, ratio, high, longest_shift + PRODUCT_BITS * (len(sources) - 1))
    multiplier = reach = round(ratio * 2**remaining)
    roundings = []
    for later, source in zip(range(len(sources) - 1, 0, -1), sources, strict=False):
        # Just enough that no codes can overflow, and that the later shifts need not be too long.
        reach *= max(abs(code - source.zero) for code in code_range(source.bits))
        needed = (max(reach - 1, 0) // high).bit_length()
        shift = min(max(needed, remaining - longest_shift - PRODUCT_BITS * (later - 1)), remaining)
        roundings.append(Rounding(offset=1 << shift >> 1, shift=shift, low=low, high=high))
        reach, remaining = min(ceil_div(reach, 1 << shift), high), remaining - shift
    return QuantizedProduct(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        zeros=tuple(source.zero for source in sources),
        multiplier=multiplier,
        roundings=(*roundings, _rounding(target, node.clip, remaining)),
    )
