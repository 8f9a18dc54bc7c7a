"""A model whose values of -1 and +1 take one bit each, where only binary layers read them.

The bit is the code halved and rounded down: -1 stays, and +1 becomes 0. A product of two such values is
1 + 2 * (a ^ b), so a layer sums the XORs, and its requantizer takes up the rest. The results are the same.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from convloom.network.batches.convolution import convolve
from convloom.network.geometry import Tensor
from convloom.network.nodes import MaxPool, Node, Reshape
from convloom.network.quantized import QuantizedConv, Requantizer, code_range, signed_bits
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.stream.stages.requantize import threshold_count, thresholds


@dataclass(frozen=True, kw_only=True, eq=False)
class BinaryConv(QuantizedConv):
    """Its weights and inputs have one bit. Each product is their XOR: -1 where they differ, and otherwise 0."""

    is_planners_own = True

    @cached_property
    def sum_bits(self) -> int:
        return signed_bits(-self.weights[0].size, 0)

    def reference(self, *inputs: Tensor) -> Tensor:
        sums = convolve(2.0 * inputs[0] + 1, 2 * self.weights + 1, self.window, self.fill)
        return self.requantizer((sums - self.weights[0].size) / 2)


def with_single_bits(model: QuantizedModel, pinned: Collection[str]) -> QuantizedModel:
    """The `pinned` layers stay as they are, since a binary layer can have no spare lanes."""
    graph, results = model.graph, {port.tensor for port in model.graph.outputs}

    def suits_readers(tensor: str) -> bool:
        return tensor not in results and all(
            (_is_binary(node) and node.name not in pinned) or (_passes_on(node) and suits_readers(node.name))
            for node in graph.readers[tensor]
        )

    single: set[str] = set()
    nodes = []
    for node in graph.nodes:
        if _passes_on(node) and node.inputs[0] in single:
            single.add(node.name)
            node = replace(node, fill=-1) if isinstance(node, MaxPool) else node
        elif isinstance(node, QuantizedConv):
            is_single = _gives_signs(node) and suits_readers(node.name)
            node = _on_single_bits(node) if node.inputs[0] in single else node
            if is_single:
                single.add(node.name)
                node = replace(node, requantizer=_halved(node.requantizer))
        nodes.append(node)
    if not single:
        return model
    encodings = {tensor: replace(model.encodings[tensor], bits=1, own_limits=None) for tensor in single}
    return replace(
        model, graph=replace(graph, nodes=tuple(nodes)), encodings={**model.encodings, **encodings}
    )


def _passes_on(node: Node) -> bool:
    return isinstance(node, Reshape | MaxPool)


def _is_binary(node: Node) -> bool:
    """Padding would be a third value."""
    if not isinstance(node, QuantizedConv) or node.window.is_padded(node.input_shape):
        return False
    requantizer, rounding = node.requantizer, node.requantizer.rounding
    is_linear = requantizer.negative_multiplier is None and not requantizer.drop_bits
    return is_linear and rounding.shift > rounding.tie_bits and bool((abs(node.weights) == 1).all())


def _gives_signs(node: QuantizedConv) -> bool:
    requantizer = node.requantizer
    if requantizer.limits != (-1, 1) or not threshold_count(requantizer):
        return False
    if requantizer.rounding.tie_bits or requantizer.recoding:
        return False
    levels = thresholds(requantizer, node.sum_bits)
    return bool((levels[..., 0] == levels[..., 1]).all())


def _halved(requantizer: Requantizer) -> Requantizer:
    rounding = requantizer.rounding
    low, high = code_range(1)
    return replace(requantizer, rounding=replace(rounding, shift=rounding.shift + 1, low=low, high=high))


def _on_single_bits(node: QuantizedConv) -> BinaryConv:
    """The old sum is twice the new one and the number of products. The factor goes into the shift."""
    old, rounding = node.requantizer, node.requantizer.rounding
    bias, odd = np.divmod(old.bias + node.weights[0].size, 2)
    offsets = (odd * old.multiplier + old.extra_offset + rounding.offset) >> 1
    offset = int(offsets.min())
    requantizer = replace(
        old,
        bias=bias,
        rounding=replace(rounding, offset=offset, shift=rounding.shift - 1),
        extra_offset=offsets - offset,
    )
    same = BinaryConv(**{field.name: getattr(node, field.name) for field in fields(node)})
    return replace(same, weights=node.weights >> 1, weight_bits=1, input_bits=1, requantizer=requantizer)
