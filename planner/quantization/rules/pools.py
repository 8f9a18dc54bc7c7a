"""The rules for pools, and for the nodes that pad."""

from dataclasses import replace

import numpy as np

from convloom.network.nodes import AveragePool, Channels, MaxPool, Node, Resample
from convloom.network.quantized import (
    REQUANTIZER_INPUT_BITS,
    QuantizedAveragePool,
    Requantizer,
    code_range,
    signed_bits,
)
from convloom.planner.quantization.prequantized.ties import tie_bits
from convloom.planner.quantization.rules.context import (
    MAX_MULTIPLIER,
    RuleContext,
    as_table,
    choose_shift,
    final_rounding,
)


def max_pool(node: MaxPool, context: RuleContext) -> MaxPool:
    return replace(node, fill=code_range(context.source.bits)[0])


def padding(node: Resample | Channels, context: RuleContext) -> Node:
    return replace(node, fill=int(context.source.encode(np.array(node.fill))))


def average_pool(node: AveragePool, context: RuleContext) -> QuantizedAveragePool:
    source, target = context.source, context.target
    taps = node.window.taps
    low, high = code_range(source.bits)
    biased_bits = signed_bits(taps * (low - source.zero), taps * (high - source.zero))
    drop_bits = max(0, biased_bits - REQUANTIZER_INPUT_BITS)
    ratios = source.scale / target.scale * 2**drop_bits / node.divisors[..., None]
    shift = choose_shift(node.name, ratios.max(), MAX_MULTIPLIER, context.max_shift)
    start = node.offset / target.scale
    ties = tie_bits(target, np.unique(ratios)[:, None], start)
    return QuantizedAveragePool(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        window=node.window,
        input_bits=source.bits,
        fill=source.zero,
        requantizer=Requantizer(
            bias=as_table(np.array(-taps * source.zero)),
            multiplier=as_table(np.rint(ratios * 2**shift)),
            biased_bits=biased_bits,
            rounding=final_rounding(target, node.clip, shift, round(start * 2**shift), ties),
        ),
    )
