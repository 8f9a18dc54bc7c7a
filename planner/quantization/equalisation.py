"""Channels that use little of their tensor's range, scaled up by their maker and down by their readers.

A tensor has one scale, so without this its quiet channels get few codes. The graph's outputs do not change.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import Settings
from convloom.network.graph import Graph
from convloom.network.nodes import (
    AveragePool,
    Channels,
    Clipped,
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
from convloom.planner.quantization.encodings import find_tied_sets
from convloom.planner.quantization.wide_paths import inner_tensors

_HEADROOM = 1.5  # one channel's largest value is less certain than a whole tensor's
_MAX_GAIN = 1024.0
_MAX_SHORTFALL = 8.0  # of a gain from the most that its channel could take, before 8-bit weights
_DOUBT_QUANTILE = 0.9
_RAMP_CODES = -64, 224  # the range, in steps, that the channels of a ramp are brought to
_MIN_WORTH = 1.5  # the geometric mean of some tensor's gains, below which the graph is left alone

Places = NDArray[np.intp]


def narrow_layers(graph: Graph, settings: Settings) -> set[str]:
    """Those whose weights may get fewer than 8 bits."""
    is_open = settings.quantization.policy == "auto"
    return {node.name for node in graph.nodes if is_open or settings.weight_bits(node.name) < 8}


def channel_gains(
    graph: Graph, statistics: Mapping[str, Statistics], narrow: Container[str]
) -> dict[str, Reals]:
    """A gain of 1 or more for each channel of the tensors that change."""
    gains = _room(graph, statistics, narrow)
    for tensor in (graph.input.tensor, *(port.tensor for port in graph.outputs)):
        gains[tensor][:] = 1
    ties, shifted, makers = [], [], {node.name: node for node in graph.nodes}
    for node in graph.nodes:
        if isinstance(node, Conv | Scale):
            continue
        if ramps.is_ramp(node):
            gains[node.inputs[0]][:] = 1
            shifted.append(gains[node.name])
        elif isinstance(node, Eltwise) and node.operation == "product" and (gated := _gated(node, makers)):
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
    if max(np.log(each).mean() for each in gains.values()) < np.log(_MIN_WORTH):
        return {}
    return {tensor: each for tensor, each in gains.items() if each.max() > 1}


def equalised(graph: Graph, gains: Mapping[str, Reals]) -> Graph:
    def changed(node: Node) -> Node:
        if node.name not in gains and node.inputs[0] not in gains:
            return node
        before = gains.get(node.inputs[0], np.ones(node.input_shape.channels))
        after = gains.get(node.name, np.ones(node.shape.channels))
        if isinstance(node, Pointwise):
            return replace(node, gains=after)
        if isinstance(node, Scale):
            return replace(node, gain=node.gain * after / before, offset=node.offset * after)
        if isinstance(node, Conv):
            met = before.reshape(node.groups, -1).repeat(len(after) // node.groups, axis=0)
            weights = node.weights * (after[:, None] / met)[:, None, None]
            return replace(node, weights=weights, bias=node.bias * after)
        return node

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))


def _headroom(seen: Statistics) -> float:
    """Where the two halves of the samples disagree on the channels' peaks, so will the inputs to come."""
    lower, higher = np.sort(seen.half_peaks, axis=0) + 1e-30
    return max(_HEADROOM, float(np.quantile(higher / lower, _DOUBT_QUANTILE)))


def _room(graph: Graph, statistics: Mapping[str, Statistics], narrow: Container[str]) -> dict[str, Reals]:
    """The most that each channel could take, were it tied to no other."""
    clips = {node.name: node.clip for node in graph.nodes if isinstance(node, Clipped)}
    sources = {node.name: node.inputs[0] for node in graph.nodes if ramps.is_ramp(node)}
    room, inner = {}, inner_tensors(graph)
    for tied in find_tied_sets(graph):
        low, high = (
            end(getattr(statistics[t], key) for t in tied) for end, key in ((min, "low"), (max, "high"))
        )
        step = ramps.power_of_two_above((high - low) / _RAMP_CODES[1])
        if not sources.keys().isdisjoint(tied):  # a bump is as deep in a quiet channel as in a loud one
            low, high = min(low, _RAMP_CODES[0] * step), _RAMP_CODES[1] * step
        for tensor in tied:
            seen, clip = statistics[tensor], clips.get(tensor, (low, high))
            used = np.maximum(
                seen.channel_lows / min(max(low, clip[0]), -1e-30),
                seen.channel_highs / max(min(high, clip[1]), 1e-30),
            )
            # A channel that never moved says nothing of its range, and a clip beside zero cannot be scaled.
            known = (seen.channel_highs > seen.channel_lows) & (clip[0] <= 0 <= clip[1])
            # Rounding a ramp's gains down to powers of two leaves about the least headroom by itself.
            headroom = _headroom(seen) / (_HEADROOM if tensor in sources else 1)
            room[tensor] = np.where(known, np.clip(1 / (headroom * used + 1e-30), 1, _MAX_GAIN), 1.0)
            mixers = [
                node for node in graph.readers[tensor] if isinstance(node, Conv) and node.weights.shape[3] > 1
            ]
            # Weights that share a step lose what the channel gains, so the two meet half way. Weights of 8 bits can
            # give more to a very quiet channel, and all to the channels of ramps, which differ most.
            if any(node.name in narrow or tensor in inner for node in mixers):
                room[tensor] = np.sqrt(room[tensor])
            elif mixers and not sources:
                room[tensor] = np.maximum(np.sqrt(room[tensor]), room[tensor] / _MAX_SHORTFALL)
            if tensor in sources:  # codes much finer than its input's would gain nothing
                finest = 2 * ramps.finest_step(ramps.input_encoding(statistics[sources[tensor]]))
                room[tensor] = np.clip(step / finest, 1, room[tensor])
    return room


def _gated(product: Eltwise, makers: Mapping[str, Node]) -> str | None:
    """The one branch whose gains a product passes on: not a gate, as in squeeze-and-excite."""
    for tensor in product.inputs:
        maker = makers.get(tensor)
        is_gate = isinstance(maker, DepthToSpace | Channels | Pointwise) and not ramps.is_ramp(maker)
        if not is_gate and product.inputs.count(tensor) == 1:
            return tensor
    return None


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
