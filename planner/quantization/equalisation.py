"""Channels that use little of their tensor's range, scaled up by their maker and down by their readers.

A tensor has one scale, so without this its quiet channels get few codes. The graph's outputs do not change.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.network.graph import Graph
from convloom.network.nodes import (
    AveragePool,
    Channels,
    Concat,
    Conv,
    DepthToSpace,
    Eltwise,
    MatrixProduct,
    MaxPool,
    Node,
    Pixels,
    Pointwise,
    Reals,
    Resample,
    Reshape,
    Scale,
)
from convloom.planner.quantization import ramps
from convloom.planner.quantization.calibration import Statistics
from convloom.planner.quantization.gates import find_gatings, gated_branch
from convloom.planner.quantization.wanted_gains import Bits, wanted_gains

_MIN_WORTH = 1.5  # the geometric mean of some tensor's gains, below which the graph is left alone

Places = NDArray[np.intp]


def channel_gains(graph: Graph, statistics: Mapping[str, Statistics], bits: Bits) -> dict[str, Reals]:
    """A gain of 1 or more for each channel of the tensors that change."""
    gatings = find_gatings(graph)
    gains = wanted_gains(graph, statistics, bits, gatings)
    for tensor in (graph.input.tensor, *(port.tensor for port in graph.outputs)):
        gains[tensor][:] = 1
    ties, shifted, makers = [], [], {node.name: node for node in graph.nodes}
    free = {gating.product: makers[gating.product] for gating in gatings}
    for node in graph.nodes:
        if isinstance(node, Conv | Scale) or node.name in free:
            continue
        if ramps.is_ramp(node):
            gains[node.inputs[0]][:] = 1
            shifted.append(gains[node.name])
        elif (
            isinstance(node, Eltwise)
            and node.operation == "product"
            and (gated := gated_branch(node, makers))
        ):
            channels = np.arange(node.shape.channels)
            ties.append((gains[gated], channels, gains[node.name], channels))
            for gate in set(node.inputs) - {gated}:
                gains[gate][:] = 1
        elif isinstance(node, MatrixProduct) and not node.sums_channels:
            channels = np.arange(node.shape.channels)
            ties.append((gains[node.inputs[1]], channels, gains[node.name], channels))
            gains[node.inputs[0]][:] = 1
        elif passed := list(_passed_on(node)):
            ties += [(gains[tensor], read, gains[node.name], made) for tensor, read, made in passed]
        else:
            for tensor in (node.name, *node.inputs):
                gains[tensor][:] = 1
    while sum(map(_rounded_down, shifted)) + sum(_levelled(*tie) for tie in [*ties, *ties[::-1]]):
        pass
    for name, product in free.items():
        gains[name] = gains[product.inputs[0]] * gains[product.inputs[1]]
    if max(np.log(each / each.min()).mean() for each in gains.values()) < np.log(_MIN_WORTH):
        return {}
    return {tensor: each for tensor, each in gains.items() if each.max() > 1}


def equalised(graph: Graph, gains: Mapping[str, Reals]) -> Graph:
    def changed(node: Node) -> Node:
        if node.name not in gains and node.inputs[0] not in gains:
            return node
        before = gains.get(node.inputs[0], np.ones(node.input_shape.channels))
        after = gains.get(node.name, np.ones(node.shape.channels))
        if isinstance(node, Pointwise) and node.gains is not None:
            return replace(node, gains=node.gains * after)
        if isinstance(node, Scale):
            return replace(node, gain=node.gain * after / before, offset=node.offset * after)
        if isinstance(node, Conv):
            met = before.reshape(node.groups, -1).repeat(len(after) // node.groups, axis=0)
            weights = node.weights * (after[:, None] / met)[:, None, None]
            return replace(node, weights=weights, bias=node.bias * after)
        return node

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))


def _passed_on(node: Node) -> Iterator[tuple[str, Places, Places]]:
    """Channels of an input, and of the output, whose gains must be equal. None if the node allows no gain."""
    made, width = np.arange(node.shape.channels), node.input_shape.channels
    match node:
        case (
            Eltwise(operation="sum" | "maximum")
            | AveragePool(offset=0)
            | MaxPool()
            | Pixels()
            | Resample(fill=0)
        ):
            yield from ((tensor, made, made) for tensor in node.inputs)
        case Channels(fill=0):
            sources = np.array(node.sources)
            yield node.inputs[0], sources[sources >= 0], made[sources >= 0]
        case Concat():
            for tensor, part in zip(node.inputs, np.split(made, np.cumsum(node.widths)[:-1]), strict=True):
                yield tensor, np.arange(len(part)), part
        case Reshape() | DepthToSpace():
            places = np.arange(np.lcm(width, len(made)))
            yield node.inputs[0], places % width, places % len(made)


def _rounded_down(gains: Reals) -> bool:
    """To powers of two. Says whether any was none."""
    powers = np.exp2(np.floor(np.log2(gains)))
    changed, gains[:] = not np.array_equal(powers, gains), powers
    return changed


def _levelled(first: Reals, first_places: Places, second: Reals, second_places: Places) -> bool:
    """Lowers each pair of gains to the lesser one, and says whether any differed."""
    if np.array_equal(first[first_places], second[second_places]):
        return False
    np.minimum.at(first, first_places, second[second_places])
    np.minimum.at(second, second_places, first[first_places])
    return True
