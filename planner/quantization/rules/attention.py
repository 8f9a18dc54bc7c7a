"""The rules for reductions over channels, and for products of two activations."""

import math

import numpy as np

from convloom.network.nodes import ChannelReduction, MatrixProduct
from convloom.network.quantized import (
    LOGARITHM_SHIFT,
    REQUANTIZER_INPUT_BITS,
    STAGED_BITS,
    Encoding,
    QuantizedMatrixProduct,
    QuantizedReduction,
    Requantizer,
    code_range,
    product_sum_bits,
)
from convloom.planner.quantization.rules.context import (
    MAX_MULTIPLIER,
    RuleContext,
    as_table,
    choose_shift,
    final_rounding,
)
from convloom.planner.target.multipliers import SCALED_BITS

_MIN_MULTIPLIER = 1 << 12  # to which a reduction's gives way, in hardware that is already built


def total_step(node: ChannelReduction, source: Encoding) -> float:
    """What one count of the total is worth."""
    return node.gain * source.scale ** (2 if node.operation == "squares" else 1)


def reduction(node: ChannelReduction, context: RuleContext) -> QuantizedReduction:
    source, target = context.source, context.target
    multiplier, shift = 1, LOGARITHM_SHIFT
    if target.is_logarithmic:
        assert math.isclose(target.scale, total_step(node, source))
    else:
        assert node.operation != "squares"
        terms = node.length if node.operation == "sum" else 1
        max_multiplier = min(MAX_MULTIPLIER, -code_range(SCALED_BITS - 1 - source.bits)[0] // terms)
        if context.limits:
            reach = terms * max(abs(code - source.zero) for code in code_range(source.bits))
            max_multiplier = min(
                max_multiplier, max(code_range(context.limits.total_bits)[1] // reach, _MIN_MULTIPLIER)
            )
        ratio = total_step(node, source) / target.scale
        shift = choose_shift(node.name, ratio, max_multiplier, context.max_shift)
        multiplier = round(ratio * 2**shift)
    return QuantizedReduction(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        groups=node.groups,
        operation=node.operation,
        input_bits=source.bits,
        zero=source.zero,
        multiplier=multiplier,
        is_logarithmic=target.is_logarithmic,
        rounding=final_rounding(target, node.clip, shift),
    )


def matrix_product(node: MatrixProduct, context: RuleContext) -> QuantizedMatrixProduct:
    (left, right), target = context.sources, context.target
    assert left.zero == right.zero == 0 and right.bits <= STAGED_BITS
    bits = product_sum_bits(node.length, left.bits)
    ratio = node.gain * left.scale * right.scale / target.scale * 2 ** max(0, bits - REQUANTIZER_INPUT_BITS)
    shift = choose_shift(node.name, ratio, MAX_MULTIPLIER, context.max_shift)
    return QuantizedMatrixProduct(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        right_shape=node.right_shape,
        groups=node.groups,
        sums_channels=node.sums_channels,
        input_bits=left.bits,
        requantizer=Requantizer(
            bias=as_table(np.zeros(1)),
            multiplier=as_table(np.rint([ratio * 2**shift])),
            biased_bits=bits,
            rounding=final_rounding(target, node.clip, shift),
        ),
    )
