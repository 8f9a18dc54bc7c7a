"""A LayerNorm's subtraction of the mean, moved into the weights that make its input.

Where only such normalisations see a residual path, each layer that adds to it may as well add values whose mean over
the channels is zero (Ashkboos et al., SliceGPT, 2024). Then there is nothing to subtract.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from convloom.network.fake_quantization import FakeQuantize
from convloom.network.nodes import (
    UNBOUNDED,
    ChannelReduction,
    Channels,
    Conv,
    Eltwise,
    Node,
    Pixels,
    Resample,
    Reshape,
    Scale,
)


def centre_in_weights(nodes: Sequence[Node], outputs: Collection[str]) -> Sequence[Node]:
    """The means that this saves are left in, unread. A prequantized model keeps its weights."""
    makers = {node.name: node for node in nodes}
    subtractions = {node.name for node in nodes if _subtracts_mean(node, makers)}
    if not subtractions or any(isinstance(node, FakeQuantize) for node in nodes):
        return nodes
    readers: dict[str, set[str]] = defaultdict(set, {tensor: {""} for tensor in outputs})
    for node in nodes:
        for tensor in node.inputs:
            readers[tensor].add(node.name)
    blind = set(subtractions)  # the nodes through which a mean reaches no output
    free = set()  # the tensors that only those read
    for node in reversed(nodes):
        if readers[node.name] <= blind:
            free.add(node.name)
            if _passes_mean(node) or _is_mean(node) or _repeats_one(node):
                blind.add(node.name)
    centred: set[str] = set()
    renamed: dict[str, str] = {}
    result = []
    for node in nodes:
        node = replace(node, inputs=tuple(renamed.get(tensor, tensor) for tensor in node.inputs))
        if node.name in subtractions and node.inputs[0] in centred and node.name not in outputs:
            renamed[node.name] = node.inputs[0]
        elif node.name in free and isinstance(node, Conv) and node.is_linear and node.groups == 1:
            node = replace(
                node, weights=node.weights - node.weights.mean(axis=0), bias=node.bias - node.bias.mean()
            )
            centred.add(node.name)
        elif node.name in free and _passes_mean(node) and centred.issuperset(node.inputs):
            if isinstance(node, Scale):
                node = replace(node, offset=node.offset - node.offset.mean(axis=-1, keepdims=True))
            centred.add(node.name)
        result.append(node)
    return result


def _is_mean(node: Node | None) -> bool:
    return (
        isinstance(node, ChannelReduction)
        and (node.operation, node.groups, node.clip) == ("sum", 1, UNBOUNDED)
        and bool(np.isclose(node.gain * node.length, 1))
    )


def _repeats_one(node: Node | None) -> bool:
    return isinstance(node, Channels) and node.input_shape.channels == 1 and -1 not in node.sources


def _subtracts_mean(node: Node, makers: Mapping[str, Node]) -> bool:
    if not (isinstance(node, Eltwise) and node.gains == (1, -1) and node.clip == UNBOUNDED):
        return False
    repeat = makers.get(node.inputs[1])
    mean = makers.get(repeat.inputs[0]) if repeat and _repeats_one(repeat) else None
    return mean is not None and _is_mean(mean) and mean.inputs == node.inputs[:1]


def _passes_mean(node: Node) -> bool:
    """Whether a value that is added to all channels of an input's pixel comes out in all channels alike."""
    match node:
        case Eltwise():
            return node.operation == "sum" and node.clip == UNBOUNDED
        case Scale():
            return node.is_linear and not np.ptp(node.gain)
        case Reshape():
            return node.target.channels == node.input_shape.channels
    return isinstance(node, Pixels) or (isinstance(node, Resample) and node.fill == 0)
