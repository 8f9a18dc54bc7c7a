"""The Attention operator, as two products of matrices around a softmax."""

import numpy as np

from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import InvalidError, OpCall, UnsupportedError, finite
from convloom.network.importer.ops.curves import add_curve
from convloom.network.importer.ops.pointwise import scaled
from convloom.network.importer.ops.transformers.matrices import varying_product
from convloom.network.importer.ops.transformers.normalisations import softmax_over
from convloom.network.importer.views import ValueView

_AS_A_BIAS = "give the mask as a constant float bias, with -100 for what it hides"


def attention(call: OpCall, builder: Builder) -> ValueView:
    def step(part: str) -> str:
        return builder.names.claim(f"{call.name}/{part}")

    def times(name: str, view: ValueView, gain: float) -> ValueView:
        return scaled(step(name), builder, view, finite(np.array(gain)), np.zeros(()))

    if any(operand is not None for operand in call.operands[4:]):
        raise UnsupportedError("it has a cache of keys and values, or lengths for them")
    mask = call.constant(3)
    if call.attribute("is_causal", 0) or not (
        mask is None or (mask.dtype.kind == "f" and np.isfinite(mask).all())
    ):
        raise UnsupportedError("it is causal, or its mask is not a finite bias", _AS_A_BIAS)
    queries, keys, values = (_heads(call, place) for place in range(3))
    batch, heads, length, width = queries.dims
    if heads % keys.dims[1] or keys.dims[:3] != values.dims[:3]:
        raise InvalidError("its queries, keys and values do not suit each other")
    # Several heads of queries may share one of keys and values.
    queries = queries.moved(queries.index.reshape(batch, keys.dims[1], -1, width))
    scores = varying_product(step("scores"), builder, queries, keys.moved(keys.index.mT))
    scores = times("scale", scores, call.attribute("scale", float(width**-0.5)))
    scores = scores.moved(scores.index.reshape(batch, heads, length, -1))
    if cap := call.attribute("softcap", 0.0):
        scores = times(
            "capped", add_curve(step("cap"), builder, times("share", scores, 1 / cap), np.tanh), cap
        )
    if mask is not None:
        if mask.shape[-1:] != scores.dims[-1:]:
            raise UnsupportedError("its mask does not cover all keys", _AS_A_BIAS)
        scores = scaled(step("mask"), builder, scores, np.ones(()), finite(mask))
    shares = softmax_over(step("softmax"), builder, scores, [-1])
    shares = shares.moved(shares.index.reshape(*queries.dims[:3], -1))
    result = varying_product(call.name, builder, shares, values)
    index = result.index.reshape(batch, heads, length, -1)
    return result.moved(
        (index if len(call.result_dims) == 4 else index.swapaxes(1, 2)).reshape(call.result_dims)
    )


def _heads(call: OpCall, place: int) -> ValueView:
    """Batch x heads x tokens x channels."""
    view = call.operands[place]
    if not isinstance(view, ValueView):
        raise UnsupportedError(
            "its queries, keys or values are constant", "export it with MatMul and Softmax"
        )
    if len(view.dims) == 4:
        return view
    heads = call.attribute("kv_num_heads" if place else "q_num_heads", 0)
    if len(view.dims) != 3 or heads < 1 or view.dims[2] % heads:
        raise InvalidError(f"its operand {list(view.dims)} does not hold {heads} heads")
    return view.moved(view.index.reshape(*view.dims[:2], heads, -1).swapaxes(1, 2))
