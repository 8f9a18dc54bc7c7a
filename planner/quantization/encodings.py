"""The encoding of each tensor. Nodes that only move values pass codes on, so tensors share encodings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from convloom.config.settings import LayerPins, Settings
from convloom.network.graph import Graph
from convloom.network.names import Names
from convloom.network.nodes import (
    AveragePool,
    Channels,
    Clipped,
    Concat,
    Eltwise,
    MatrixProduct,
    Node,
    Pointwise,
    Resample,
    staged_inputs,
)
from convloom.network.quantized import LOOKUP_BITS, STAGED_BITS, WIDE_BITS, Encoding, code_range
from convloom.network.quantized_model import PIXEL_ENCODING
from convloom.planner.quantization import ramps
from convloom.planner.quantization.calibration import Statistics, min_error_range
from convloom.planner.quantization.logarithms import logarithmic
from convloom.planner.quantization.wide_paths import inner_tensors, wide_tensors

LAST_LAYER_BITS = 16  # 8-bit logits tie
_LAST_LAYER_HEADROOM = 2.0  # one of those bits is kept for values beyond the calibration data's
_MIN_POOLED_BITS = 8  # of a whole map's means: they are few, and nothing averages their noise away
_INNER_HEADROOM = 1.5  # see inner_tensors


class _TiedSets:
    """For each tensor so far, the set of tensors that hold the same kind of codes."""

    def __init__(self, graph: Graph) -> None:
        self.of = {graph.input.tensor: [graph.input.tensor]}

    def add(self, node: Node) -> None:
        tied = [] if isinstance(node, Clipped) else self.of[node.inputs[0]]
        for tensor in node.inputs if isinstance(node, Concat) else ():
            if (other := self.of[tensor]) is not tied:
                tied += other
                self.of |= dict.fromkeys(other, tied)
        tied.append(node.name)
        self.of[node.name] = tied

    def __iter__(self) -> Iterator[list[str]]:
        return iter({tied[0]: tied for tied in self.of.values()}.values())


def find_tied_sets(graph: Graph) -> list[list[str]]:
    """The sets of tensors that are tied to one encoding."""
    found = _TiedSets(graph)
    for node in graph.nodes:
        found.add(node)
    return list(found)


def demanded_bits(graph: Graph, settings: Settings) -> dict[str, int]:
    """The tensors whose width is not the quantizer's to choose."""
    wide = wide_tensors(graph)
    pins = {
        node.name: settings.layers.get(node.name, LayerPins()).activation_bits or wide.get(node.name)
        for node in graph.nodes
        if isinstance(node, Clipped)
    }
    pins[graph.input.tensor] = 8 if settings.input.pixels else max(settings.quantization.activation_bits, 8)
    if graph.input.parts:  # several inputs share this encoding, whatever their ranges
        pins[graph.input.tensor] = 16
    return {tensor: bits for tensor, bits in pins.items() if bits}


def with_rescaling(graph: Graph, settings: Settings) -> Graph:
    """An equal graph, with a copy before each input whose encoding does not suit its reader.

    Those are the camera's own bytes, and layers that are pinned to other widths.
    """
    demanded = demanded_bits(graph, settings)
    so_far, names = _TiedSets(graph), Names(graph.shapes)
    nodes: list[Node] = []

    def is_camera(tensor: str) -> bool:
        return bool(settings.input.pixels) and so_far.of[tensor] is so_far.of[graph.input.tensor]

    def bits(tensor: str) -> int:
        return max(demanded.get(member, 0) for member in so_far.of[tensor])

    def copy(tensor: str, reader: Node) -> str:
        name = names.claim(f"{reader.name}/rescale")
        nodes.append(Eltwise(name=name, inputs=(tensor,), input_shape=graph.shapes[tensor]))
        so_far.add(nodes[-1])
        return name

    for node in graph.nodes:
        unsuited = []
        if isinstance(node, Concat) and not all(map(is_camera, node.inputs)):
            max_bits = max(bits(tensor) for tensor in node.inputs if not is_camera(tensor))
            unsuited = [
                tensor for tensor in node.inputs if is_camera(tensor) or bits(tensor) not in (0, max_bits)
            ]
        elif isinstance(node, MatrixProduct):
            unsuited = list(filter(is_camera, node.inputs))
        unsuited += [tensor for tensor in staged_inputs(node) if bits(tensor) > STAGED_BITS]
        if copies := {tensor: copy(tensor, node) for tensor in dict.fromkeys(unsuited)}:
            node = replace(node, inputs=tuple(copies.get(tensor, tensor) for tensor in node.inputs))
        nodes.append(node)
        so_far.add(node)
    return replace(graph, nodes=tuple(nodes))


def choose_encodings(
    graph: Graph, statistics: Mapping[str, Statistics], settings: Settings
) -> dict[str, Encoding]:
    """For a graph from `with_rescaling`. The statistics are those of the input and of the computing nodes."""
    demanded, wide, inner = demanded_bits(graph, settings), wide_tensors(graph), inner_tensors(graph)
    makers = {node.name: node for node in graph.nodes}
    staged = {tensor for node in graph.nodes for tensor in staged_inputs(node)}
    encodings: dict[str, Encoding] = {}
    for tied in find_tied_sets(graph):
        members = [makers[tensor] for tensor in tied if tensor in makers]
        fills = [0.0, *(node.fill for node in members if isinstance(node, Resample | Channels))]
        seen = [statistics[tensor] for tensor in tied if isinstance(makers.get(tensor), Clipped | None)]
        pinned = max(demanded.get(tensor, 0) for tensor in tied)
        if not staged.isdisjoint(tied):
            pinned = min(pinned or settings.quantization.activation_bits, STAGED_BITS)
        has_input = graph.input.tensor in tied
        readers = [node for tensor in tied for node in graph.readers[tensor] if isinstance(node, Clipped)]
        is_factor = any(isinstance(reader, MatrixProduct) for reader in readers)  # so its zero point is 0
        is_inner = not inner.isdisjoint(tied) and not all(isinstance(reader, Pointwise) for reader in readers)
        choose_range = partial(_whole_range, members) if is_inner else min_error_range
        if has_input and settings.input.pixels:
            encoding = PIXEL_ENCODING
        elif total := logarithmic(graph, makers.get(tied[0]), seen[0], encodings):
            encoding = total
        elif is_factor:
            bits = pinned or settings.quantization.activation_bits
            reach = max(map(abs, [*choose_range(seen, bits), *fills]))
            encoding = Encoding(scale=(reach or 1.0) / code_range(bits)[1], zero=0, bits=bits)
        elif pinned == WIDE_BITS and not wide.keys().isdisjoint(tied):
            encoding = _with_headroom(members, seen, fills, WIDE_BITS)
        elif any(map(ramps.is_ramp, readers)):
            encoding = ramps.input_encoding(seen[0], pinned)
        elif has_input or readers or 0 < pinned < LAST_LAYER_BITS:
            bits = pinned or settings.quantization.activation_bits
            if not pinned and isinstance(pool := makers.get(tied[0]), AveragePool) and pool.shape.pixels == 1:
                bits = max(bits, _MIN_POOLED_BITS)
            if not pinned and all(isinstance(reader, Pointwise) for reader in readers):
                bits = LOOKUP_BITS  # no multiplier meets these codes, so each may have an entry of its own
            encoding = covering([*choose_range(seen, bits), *fills], bits)
        else:  # an engine may have to move these codes, and 16 bits would widen all of its maps
            encoding = _with_headroom(
                members, seen, fills, WIDE_BITS if wide and len(tied) > 1 else LAST_LAYER_BITS
            )
        if finest := max((_finest_step(node, statistics, demanded) for node in members), default=0):
            encoding = _in_powers_of_two(encoding, finest, None if is_factor or is_inner else seen, fills)
        encodings |= dict.fromkeys(tied, encoding)
    return {tensor: encodings[tensor] for tensor in graph.shapes}


def _whole_range(members: list[Node], seen: list[Statistics], bits: int) -> tuple[float, float]:
    """A function's results need no headroom: they are bounded, or a ramp's step is rounded up."""
    makers = [node for node in members if isinstance(node, Clipped)]
    headroom = 1.0 if all(isinstance(node, Pointwise) for node in makers) else _INNER_HEADROOM
    low, high = min(each.low for each in seen), max(each.high for each in seen)
    ends = np.clip([node.clip for node in makers] or [(low, high)], headroom * low, headroom * high)
    return float(ends.min()), float(ends.max())


def _with_headroom(members: list[Node], seen: list[Statistics], fills: list[float], bits: int) -> Encoding:
    reach = _LAST_LAYER_HEADROOM * max(max(-each.low, each.high) for each in seen)
    clips = [node.clip for node in members if isinstance(node, Clipped)]
    return covering([*np.clip(clips, -reach, reach).ravel(), *fills], bits)


def _finest_step(node: Node, statistics: Mapping[str, Statistics], demanded: Mapping[str, int]) -> float:
    """That a ramp can give to all of its channels. Any other node sets no limit."""
    if not isinstance(node, Pointwise) or node.gains is None:
        return 0.0
    (source,) = node.inputs
    return float(node.gains.max()) * ramps.finest_step(
        ramps.input_encoding(statistics[source], demanded.get(source))
    )


def _in_powers_of_two(
    free: Encoding, finest: float, seen: list[Statistics] | None, fills: list[float]
) -> Encoding:
    """The step next above that of `free`; or the one below, if that loses less of `seen` and suits the fills."""
    above = ramps.power_of_two_above(free.scale)
    if not seen or any(fills) or free.bits >= LAST_LAYER_BITS:
        return replace(free, scale=max(above, finest))
    low, high = min_error_range(seen, free.bits, np.maximum([above / 2, above], finest))
    encoding = covering([low, high], free.bits)
    return replace(encoding, scale=2.0 ** round(np.log2(encoding.scale)))


def covering(values: list[float], bits: int) -> Encoding:
    low, high = min(values), max(values)
    if high - low < 1e-20:  # a tensor that stayed at zero
        low, high = 0.0, 1.0
    scale = float(high - low) / ((1 << bits) - 1)
    return Encoding(scale=scale, zero=code_range(bits)[0] + round(-low / scale), bits=bits)
