"""The gates of squeeze-and-excite, which often differ thirtyfold from one channel to the next."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convloom.network.graph import Graph
from convloom.network.nodes import (
    UNBOUNDED,
    Bounds,
    Channels,
    Conv,
    DepthToSpace,
    Eltwise,
    Node,
    Pointwise,
    Scale,
)
from convloom.planner.quantization.ramps import is_ramp

_PROBES = np.linspace(-64, 64, 1025)
_FAR = 1e6
_TOLERANCE = 1e-5


class Gating(NamedTuple):
    """A product whose readers can take up any gains."""

    product: str
    gated: str
    gate: str  # before it is repeated
    gate_has_gains: bool  # or else it comes from a table, or has other readers


def gated_product(graph: Graph, tensor: str) -> Eltwise | None:
    """The product with one other branch that alone reads this tensor, or its repetition over a map."""
    if any(port.tensor == tensor for port in graph.outputs):
        return None
    match graph.readers[tensor]:
        case [DepthToSpace(repeats=True, name=name)]:
            return gated_product(graph, name)
        case [Eltwise(operation="product", inputs=[_, _]) as product]:
            return product
    return None


def gated_branch(product: Eltwise, makers: Mapping[str, Node]) -> str | None:
    """The one branch whose gains a product passes on: not a gate."""
    for tensor in product.inputs:
        maker = makers.get(tensor)
        is_gate = isinstance(maker, DepthToSpace | Channels | Pointwise) and not is_ramp(maker)
        if not is_gate and product.inputs.count(tensor) == 1:
            return tensor
    return None


def find_gatings(graph: Graph) -> list[Gating]:
    makers, outputs = {node.name: node for node in graph.nodes}, {port.tensor for port in graph.outputs}
    gatings = []
    for node in graph.nodes:
        if (
            isinstance(node, Eltwise)
            and (node.operation, len(node.inputs), node.clip) == ("product", 2, UNBOUNDED)
            and node.name not in outputs
            and all(isinstance(reader, Conv) for reader in graph.readers[node.name])
            and (gated := gated_branch(node, makers))
        ):
            (gate,) = set(node.inputs) - {gated}
            while isinstance(maker := makers.get(gate), DepthToSpace) and maker.repeats:
                (gate,) = maker.inputs
            has_gains = isinstance(maker, Conv | Scale) and gated_product(graph, gate) is node
            gatings.append(Gating(node.name, gated, gate, has_gains))
    return gatings


def with_gates_folded(graph: Graph, kept: Container[str]) -> Graph:
    """An equal graph, in which a gate's HardSigmoid is the clip of its convolution, unless it is among `kept`.

    A table treats all channels alike, while a convolution can give each its own gain.
    """
    nodes: dict[str, Node] = {}
    outputs, replaced = {port.tensor for port in graph.outputs}, dict[str, str]()
    for node in graph.nodes:
        conv = nodes.get(node.inputs[0])
        if (
            isinstance(node, Pointwise)
            and node.name not in kept
            and isinstance(conv, Conv)
            and conv.is_linear
            and conv.name not in outputs
            and len(graph.readers[conv.name]) == 1
            and gated_product(graph, node.name)
            and (line := _clipped_line(node))
        ):
            slope, offset, clip = line
            weights, bias = conv.weights * slope, conv.bias * slope + offset
            nodes[conv.name] = replace(conv, weights=weights, bias=bias, clip=clip)
            replaced[node.name] = conv.name
        elif replaced.keys().isdisjoint(node.inputs):
            nodes[node.name] = node
        else:
            nodes[node.name] = replace(node, inputs=tuple(replaced.get(each, each) for each in node.inputs))
    return replace(graph, nodes=tuple(nodes.values()))


def _clipped_line(node: Pointwise) -> tuple[float, float, Bounds] | None:
    """The slope, offset and ends of a function that is a line between two levels."""
    probes = np.array([-_FAR, *_PROBES, _FAR])
    values = node.reference(probes.reshape(1, 1, -1, 1)).ravel()
    low, high = sorted(values[[0, -1]].tolist())
    between = (low < values) & (values < high)
    if not np.isfinite(values).all() or between.sum() < 3:
        return None
    slope, offset = np.polyfit(probes[between], values[between], 1)
    is_line = np.abs(np.clip(slope * probes + offset, low, high) - values).max() < _TOLERANCE * (high - low)
    return (float(slope), float(offset), (low, high)) if is_line else None
