"""The epilogues that need no table of biases and multipliers."""

from dataclasses import replace

import numpy as np

from convloom.network.quantized import (
    Lookup,
    QuantizedEltwise,
    QuantizedMaximum,
    QuantizedProduct,
    Rounding,
    code_range,
)
from convloom.planner.tiled.ir.program import Epilogue, Operation
from convloom.planner.tiled.isa import Combine

Eltwise = QuantizedEltwise | QuantizedMaximum | QuantizedProduct

# A copy multiplies by this power of two and shifts it out again, which keeps the shifter's range short.
_COPY_SHIFT = 15


def scalar_epilogue(bias: int, multiplier: int, rounding: Rounding) -> Epilogue:
    return Epilogue(
        bias=np.full((1, 1, 1), bias), multiplier=np.full((1, 1, 1), multiplier), rounding=rounding
    )


def copy_epilogue(bits: int) -> Epilogue:
    low, high = code_range(bits)
    return scalar_epilogue(0, 1 << _COPY_SHIFT, Rounding(offset=0, shift=_COPY_SHIFT, low=low, high=high))


def branch_epilogues(node: Eltwise) -> tuple[Combine, list[Epilogue]]:
    if isinstance(node, QuantizedEltwise):
        return Combine.SUM, [scalar_epilogue(0, factor, node.rounding) for factor in node.multipliers]
    if isinstance(node, QuantizedMaximum):
        branches = zip(node.zeros, node.multipliers, strict=True)
        return Combine.MAXIMUM, [scalar_epilogue(-zero, factor, node.rounding) for zero, factor in branches]
    steps = zip(node.zeros, node.roundings, strict=True)
    return Combine.PRODUCT, [scalar_epilogue(-zero, node.multiplier, rounding) for zero, rounding in steps]


def with_lookup(operation: Operation, node: Lookup) -> Operation:
    """Its last rounding also drops the bits that the table ignores."""
    *earlier, last = operation.epilogues
    operation = replace(operation, lookup=node.table, ramp=node.ramp)
    rounding, drop = (operation.shortcut or last).rounding, node.drop_bits
    rounding = replace(
        rounding, shift=rounding.shift + drop, low=rounding.low >> drop, high=rounding.high >> drop
    )
    if operation.shortcut:
        return replace(operation, shortcut=operation.shortcut._replace(rounding=rounding))
    return replace(operation, epilogues=(*earlier, replace(last, rounding=rounding)))
