"""The rule for functions of one value."""

import numpy as np

from convloom.network.nodes import UNBOUNDED, Clipped, Pointwise, Reals
from convloom.network.quantized import LOOKUP_BITS, RAMP_FRACTION_BITS, Lookup, Ramp, code_range
from convloom.planner.quantization import ramps
from convloom.planner.quantization.rules.context import RuleContext, final_rounding


def lookup(node: Clipped, context: RuleContext) -> Lookup:
    """Each entry is the function at the middle of the codes that share its address."""
    if isinstance(node, Pointwise) and node.gains is not None:
        return _ramp(node, node.gains, context)
    step = 1 << max(0, context.source.bits - LOOKUP_BITS)
    low, high = code_range(context.source.bits)
    values = context.source.decode(np.arange(low, high + 1, step) + (step - 1) / 2)
    if not context.source.is_logarithmic:
        values[(context.source.zero - low) // step] = 0  # after a ReLU, half of all values may be just that
    # The codes may reach a little beyond the function's domain, as below zero for a root.
    results = node.reference(values.reshape(1, 1, -1, 1)).ravel()
    (defined,) = np.nonzero(~np.isnan(results))
    if len(defined):
        following = np.searchsorted(defined, np.arange(len(results))).clip(max=len(defined) - 1)
        results = results[defined[following]]
    return Lookup(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        input_bits=context.source.bits,
        table=context.target.encode(np.nan_to_num(results)),
    )


def _ramp(node: Pointwise, gains: Reals, context: RuleContext) -> Lookup:
    source, target = context.source, context.target
    low, high = code_range(LOOKUP_BITS)
    bump = ramps.bump(node, np.arange(low, high + 1) * source.scale)
    shifts = np.rint(np.log2(target.scale / gains / ramps.finest_step(source))).astype(np.int64)
    return Lookup(
        name=node.name,
        inputs=node.inputs,
        input_shape=node.input_shape,
        input_bits=source.bits,
        table=np.rint(bump / source.scale * 2**RAMP_FRACTION_BITS).astype(np.int32),
        # After a longer shift only the sign is left.
        ramp=Ramp(
            shifts=np.minimum(shifts, source.bits + RAMP_FRACTION_BITS),
            rounding=final_rounding(target, UNBOUNDED, 1),
        ),
    )
