"""For a prequantized model: its FakeQuantize nodes taken out, and a spec for every tensor."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convloom.errors import ProjectError
from convloom.network.fake_quantization import FakeQuantize, QuantSpec
from convloom.network.graph import Graph
from convloom.network.names import Names
from convloom.network.nodes import (
    COMBINE,
    UNBOUNDED,
    AveragePool,
    Bounds,
    ChannelReduction,
    Clipped,
    Concat,
    Conv,
    Eltwise,
    MatrixProduct,
    Node,
    Pointwise,
    Scale,
    staged_inputs,
)
from convloom.network.quantized import STAGED_BITS, WIDE_BITS, code_range
from convloom.planner.quantization.calibration import Statistics
from convloom.planner.quantization.rules.conv import as_conv

BYTES = QuantSpec(1.0, 0, 255, is_imported=False)
_FINE_STEPS = (1 << 16) - 2  # for a tensor that the model leaves in float
_HEADROOM = 2.0


def assign_specs(
    graph: Graph, statistics: Mapping[str, Statistics] | None, *, pictures: bool
) -> tuple[Graph, dict[str, QuantSpec]]:
    """`statistics` serve only the tensors that the model leaves in float."""
    walk = _Walk(graph, statistics)
    walk.specs[graph.input.tensor] = BYTES if pictures else walk.input_spec()
    for node in graph.nodes:
        walk.take(node)
    ports = tuple(replace(port, tensor=walk.renamed.get(port.tensor, port.tensor)) for port in graph.outputs)
    return Graph(input=graph.input, nodes=tuple(walk.nodes), outputs=ports), walk.specs


def _wanted_specs(graph: Graph) -> dict[str, QuantSpec]:
    """The tensors that meet nothing but moves before they are rounded, and so may be rounded at once."""
    wanted: dict[str, QuantSpec] = {}
    leaving = {port.tensor for port in graph.outputs}

    def wanted_by(reader: Node) -> QuantSpec | None:
        if isinstance(reader, FakeQuantize):
            return reader.spec
        return None if isinstance(reader, Clipped) else wanted.get(reader.name)

    for tensor in reversed(graph.shapes):
        specs = set(map(wanted_by, graph.readers[tensor]))
        if tensor not in leaving and len(specs) == 1 and (spec := specs.pop()):
            wanted[tensor] = spec
    return wanted


def _keeps_signs(node: Node) -> bool:
    """Whether it has a requantizer, and an activation that changes no sign."""
    if not isinstance(node, Conv | Scale):
        return False
    return node.clip[0] < 0 <= node.clip[1] and (node.slopes is None or bool(node.slopes.min() > 0))


def _fine(low: float, high: float, unit: float = 1.0) -> QuantSpec:
    """Its step is `unit` times a power of two, so that whole numbers and their halves are exact."""
    min_scale = float(max(high, 0) - min(low, 0)) / _FINE_STEPS or unit
    scale = unit * 2.0 ** math.ceil(math.log2(min_scale / unit))
    first = int(np.floor(min(low, 0) / scale))
    return QuantSpec(scale, first, first + _FINE_STEPS + 1, is_imported=False)


def _exact(node: Clipped, sources: list[QuantSpec], value_range: Bounds, fine: QuantSpec) -> QuantSpec | None:
    """The spec with the fewest bits that holds a layer's values, if `fine` holds them all exactly."""
    if isinstance(node, Conv) and node.slopes is None:
        terms = [np.unique(node.weights) * sources[0].scale, node.bias.ravel()]
    elif isinstance(node, Eltwise) and node.operation != "product":
        terms = [np.array(node.factors) * [spec.scale for spec in sources]]
    else:
        return None
    steps = np.hstack([*terms, [end for end in node.clip if math.isfinite(end)]]) / fine.scale
    if (steps != np.rint(steps)).any() or not 0 < np.abs(steps).max() < 2.0**53:
        return None
    divisor = int(np.gcd.reduce(steps.astype(np.int64)))
    scale = fine.scale * (divisor & -divisor)
    return QuantSpec(
        scale,
        math.floor(min(value_range[0], 0) / scale),
        math.ceil(max(value_range[1], 0) / scale),
        is_imported=False,
    )


class _Walk:
    def __init__(self, graph: Graph, statistics: Mapping[str, Statistics] | None) -> None:
        self.nodes: list[Node] = []
        self.specs: dict[str, QuantSpec] = {}
        self.renamed: dict[str, str] = {}
        self._graph, self._statistics = graph, statistics
        self._wanted, self._names = _wanted_specs(graph), Names(graph.shapes)
        self._leaving = {port.tensor for port in graph.outputs}
        # These have a range from a convolution's worst case. A second one would leave few bits for real values.
        self._loose: set[str] = set()

    def input_spec(self) -> QuantSpec:
        tensor = self._graph.input.tensor
        if spec := self._wanted.get(tensor):
            return _fine(*spec.bounds) if spec.bipolar or not spec.low <= 0 <= spec.high else spec
        ends_met = []
        for node in self._graph.readers[tensor]:  # scales, and then the model's rounding
            if not (isinstance(node, Conv) and node.weights[0].size == 1 and node.weights.all()):
                return self._calibrated(tensor)
            if node.name not in self._wanted:
                return self._calibrated(tensor)
            ends_met += [
                ((end - node.bias) / node.weights.ravel()).ravel() for end in self._wanted[node.name].bounds
            ]
        return _fine(np.hstack(ends_met).min(), np.hstack(ends_met).max())

    def take(self, node: Node) -> None:
        node = replace(node, inputs=tuple(self.renamed.get(tensor, tensor) for tensor in node.inputs))
        if staged_inputs(node):
            node = replace(node, inputs=tuple(self._as_factor(node, tensor) for tensor in node.inputs))
        wanted, source = self._wanted.get(node.name), node.inputs[0]
        if isinstance(node, FakeQuantize):
            is_bare = source == self._graph.input.tensor and node.name in self._leaving
            if self.specs[source] != node.spec or is_bare:
                source = self._copy(source, node.name, node.spec)
            self.renamed[node.name] = source
        elif isinstance(node, Clipped):
            if wanted and wanted.bipolar and not _keeps_signs(node):
                wanted = None
            self._add(node, wanted or self._spec_for_float(node))
        elif isinstance(node, Concat):
            specs = {self.specs[tensor] for tensor in node.inputs}
            ends = [end for spec in specs for end in spec.bounds]
            spec = wanted or (self.specs[source] if len(specs) == 1 else _fine(min(ends), max(ends)))
            copies = {
                tensor: self._copy(tensor, self._names.claim(f"{node.name}/rescale"), spec)
                for tensor in dict.fromkeys(node.inputs)
                if self.specs[tensor] != spec
            }
            self._add(replace(node, inputs=tuple(copies.get(tensor, tensor) for tensor in node.inputs)), spec)
        else:
            self._add(node, self.specs[source])

    def _as_factor(self, node: Node, tensor: str) -> str:
        """A product's factors have the zero point 0. Only a staged one that has another is rounded again."""
        spec, bits = self.specs[tensor], STAGED_BITS if tensor in staged_inputs(node) else WIDE_BITS
        if spec.encoding.bits <= bits and not (spec.encoding.zero and isinstance(node, MatrixProduct)):
            return tensor
        steps, max_code = max(-spec.low, spec.high), code_range(bits)[1]
        scale, steps = spec.scale * max(steps / max_code, 1), min(steps, max_code)
        return self._copy(
            tensor,
            self._names.claim(f"{node.name}/rescale"),
            QuantSpec(scale, -steps, steps, is_imported=False),
        )

    def _add(self, node: Node, spec: QuantSpec) -> None:
        if isinstance(node, Clipped):
            low, high = np.clip(node.clip, *spec.bounds).tolist()
            node = replace(node, clip=(low, high))
        if (
            node.name not in self._wanted
            and not isinstance(node, FakeQuantize)
            and self._loose & set(node.inputs)
        ):
            self._loose.add(node.name)
        self.nodes.append(node)
        self.specs[node.name] = spec

    def _copy(self, tensor: str, name: str, spec: QuantSpec) -> str:
        shape = self._graph.shapes[tensor]
        node: Node = Eltwise(name=name, inputs=(tensor,), input_shape=shape)
        if spec.bipolar:  # only a requantizer can leave out the code for zero
            gain, offset = np.ones(shape.channels), np.zeros(shape.channels)
            node = Scale(name=name, inputs=(tensor,), input_shape=shape, gain=gain, offset=offset)
        self._add(node, spec)
        self._loose.discard(name)
        return name

    def _spec_for_float(self, node: Clipped) -> QuantSpec:
        sources = [self.specs[tensor] for tensor in node.inputs]
        noticed, unit = self._noticed(node.name)
        if isinstance(node, ChannelReduction) and [type(each) for each in self._graph.readers[node.name]] == [
            Pointwise
        ]:
            return self._calibrated(node.name)  # a divisor: no worst case bounds it
        low, high = np.clip(_value_range(node, [spec.bounds for spec in sources]), *noticed).tolist()
        fine = _fine(low, high, unit)
        if exact := _exact(node, sources, (low, high), fine):
            return exact
        if noticed != UNBOUNDED:
            return fine
        sums = isinstance(node, MatrixProduct) or (isinstance(node, Conv) and node.weights[0].size > 1)
        if self._statistics or (self._loose & set(node.inputs) and (sums or isinstance(node, Pointwise))):
            return self._calibrated(node.name, unit)
        if sums:
            self._loose.add(node.name)
        return fine

    def _noticed(self, tensor: str) -> tuple[Bounds, float]:
        """For a tensor that only a rounded sum reads: the values beyond which that sum saturates, and its step."""
        readers = self._graph.readers[tensor]
        if len(readers) != 1 or tensor in self._leaving or not isinstance(reader := readers[0], Eltwise):
            return UNBOUNDED, 1.0
        spec = self._wanted.get(reader.name)
        if not spec or reader.operation != "sum" or reader.gains or reader.inputs.count(tensor) > 1:
            return UNBOUNDED, 1.0
        rounded = {node.name: node.spec for node in self._graph.nodes if isinstance(node, FakeQuantize)}
        branches = [rounded.get(branch) for branch in reader.inputs if branch != tensor]
        if None in branches:
            return UNBOUNDED, spec.scale
        low, high = np.clip(reader.clip, *spec.bounds).tolist()
        ends = [each.bounds for each in branches if each]
        return (low - sum(end[1] for end in ends), high - sum(end[0] for end in ends)), spec.scale

    def _calibrated(self, tensor: str, unit: float = 1.0) -> QuantSpec:
        if self._statistics is None:
            raise ProjectError(
                f"the model is only partly quantized: nothing in it gives the range of {tensor!r}",
                remedy="set `calibration`, or add --calibration; the scales that the model has are still kept",
            )
        found = self._statistics[tensor]
        return _fine(_HEADROOM * found.low, _HEADROOM * found.high, unit)


def _value_range(node: Clipped, inputs: list[Bounds]) -> Bounds:
    """The least and the greatest value that any input gives."""
    low, high = min(inputs[0][0], 0), max(inputs[0][1], 0)
    if isinstance(node, Conv | Scale):
        conv = as_conv(node) if isinstance(node, Scale) else node
        rising, falling = (side(conv.weights, 0).sum(axis=(1, 2, 3)) for side in (np.maximum, np.minimum))
        ends = np.array(
            [rising * low + falling * high + conv.bias, rising * high + falling * low + conv.bias]
        )
        if conv.slopes is not None:
            ends = np.where(ends < 0, ends * conv.slopes, ends)
    elif isinstance(node, Eltwise):
        combine = COMBINE[node.operation]

        def corners(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.asarray(np.sort(combine.outer(first, second), axis=None)[[0, -1]])

        ends = functools.reduce(corners, np.array(inputs) * np.array(node.factors)[:, None])
    elif isinstance(node, AveragePool):
        ends = np.array([low, high]) * node.window.taps / node.divisors.min() + node.offset
    elif isinstance(node, ChannelReduction):
        ends = np.array([low, high]) * node.gain * (node.length if node.operation == "sum" else 1)
    elif isinstance(node, MatrixProduct):
        ends = np.outer(inputs[0], inputs[1]) * node.gain * node.length
    else:
        ends = node.reference(np.linspace(low, high, _FINE_STEPS).reshape(1, 1, -1, 1))
    ends = np.clip(ends[np.isfinite(ends)], *node.clip)
    return float(ends.min(initial=0)), float(ends.max(initial=0))
