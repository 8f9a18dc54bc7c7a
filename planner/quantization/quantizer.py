"""From a float model and its calibration samples to an integer model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from convloom.config.settings import Settings
from convloom.network.bands import evaluate
from convloom.network.geometry import Tensor
from convloom.network.graph import Graph
from convloom.network.model import Model
from convloom.network.nodes import Conv, Node
from convloom.network.quantized import Encoding
from convloom.network.quantized_model import QuantizedModel, received
from convloom.planner.fusion import fuse_preprocessing
from convloom.planner.quantization.calibration import batches_for, calibrate, spread, without_hidden_lows
from convloom.planner.quantization.encodings import choose_encodings, find_tied_sets, with_rescaling
from convloom.planner.quantization.equalisation import channel_gains, equalised
from convloom.planner.quantization.gates import with_gates_folded
from convloom.planner.quantization.policies.widths import with_fixed_policy
from convloom.planner.quantization.ramps import is_ramp, ramp_names, with_ramps
from convloom.planner.quantization.rules.compensation import Windows, sample_windows
from convloom.planner.quantization.rules.context import Limits, RuleContext
from convloom.planner.quantization.rules.conv import fill_codes
from convloom.planner.quantization.rules.table import integer_node
from convloom.planner.quantization.straightening import straightened
from convloom.planner.quantization.wanted_gains import Bits
from convloom.planner.quantization.wide_paths import inner_tensors, with_narrow_copies
from convloom.util.progress import track

_MAX_FITTING_VALUES = 1 << 24  # in one tensor, of all the samples that weights are fitted to
_MAX_FITTING_SAMPLES = 256
# From 8 bits up there is less to gain, and this many samples, or values, give nearly all of it.
_ENOUGH_SAMPLES = 32
_ENOUGH_VALUES = 1 << 19
_AFFORDABLE_WORK = 1 << 28  # of all those samples: see _work
_PRODUCTS_PER_VALUE = 100  # that take as long as all else that is done with a value


@dataclass(frozen=True, kw_only=True)
class Methods:
    """For measuring what each is worth."""

    compensation: bool = True
    equalisation: bool = True


class Quantizer:
    """Calibrates once, and then rounds to any widths."""

    def __init__(
        self, model: Model, samples: Tensor, settings: Settings, methods: Methods | None = None
    ) -> None:
        self._model, self._samples, self._methods = model, samples, methods or Methods()
        fused = with_gates_folded(fuse_preprocessing(model.graph, settings.input), settings.layers)
        self.graph = with_ramps(with_narrow_copies(fused), settings)
        self.statistics = without_hidden_lows(self.graph, calibrate(self.graph, samples, settings.input))
        self._bits = Bits.of(self.graph, settings)
        self._gains: dict[str, Tensor] = {}
        if self._methods.equalisation:
            graph, growths = straightened(self.graph, self.statistics)
            gains = channel_gains(graph, self.statistics, self._bits)
            self.graph, self._gains = equalised(graph, gains), gains | growths
            self.statistics |= {tensor: self.statistics[tensor].scaled(gains[tensor]) for tensor in gains}
        self._max_tensor_size = max(shape.size for shape in self.graph.shapes.values())
        count = min(max(_MAX_FITTING_VALUES // self._max_tensor_size, 1), _MAX_FITTING_SAMPLES)
        self.fitting_inputs = received(spread(samples, count), self.graph, settings.input)

    def suited_to(self, settings: Settings) -> "Quantizer":
        """This one, unless those settings would choose other ramps or other gains."""
        ramps = {node.name for node in self.graph.nodes if is_ramp(node)}
        if (ramps, self._bits) == (ramp_names(self.graph, settings), Bits.of(self.graph, settings)):
            return self
        return Quantizer(self._model, self._samples, settings, self._methods)

    def quantize(self, settings: Settings, limits: Limits | None = None) -> QuantizedModel:
        graph = with_rescaling(self.graph, settings)
        statistics, gains = dict(self.statistics), dict(self._gains)
        for node in graph.nodes:
            if node.name not in statistics:  # a copy that rescales has its input's values
                statistics[node.name] = statistics[node.inputs[0]]
                if node.inputs[0] in gains:
                    gains[node.name] = gains[node.inputs[0]]
        encodings, inner = choose_encodings(graph, statistics, settings), inner_tensors(graph)
        encodings = _within(limits, graph, encodings) if limits else encodings
        contexts = {
            node.name: RuleContext(
                sources=tuple(encodings[tensor] for tensor in node.inputs),
                target=encodings[node.name],
                weight_bits=settings.weight_bits(node.name),
                means=statistics[node.inputs[0]].channel_means,
                fits_wide_weights=node.inputs[0] not in inner,
                limits=limits,
            )
            for node in graph.nodes
        }
        if self._methods.compensation:
            is_wide = all(min(context.weight_bits, context.source.bits) >= 8 for context in contexts.values())
            enough = max(_ENOUGH_SAMPLES, _ENOUGH_VALUES // self._max_tensor_size)
            enough = min(enough, max(_AFFORDABLE_WORK // _work(graph), 1))
            values = spread(self.fitting_inputs, enough) if is_wide else self.fitting_inputs
            nodes = _fitted(graph, contexts, values, encodings[graph.input.tensor])
        else:
            nodes = [integer_node(node, contexts[node.name]) for node in graph.nodes]
        integer = with_model_ends(replace(graph, nodes=tuple(nodes)), encodings, self._model, settings)
        return replace(integer, gains=gains)


def quantize(
    model: Model, samples: Tensor, settings: Settings, limits: Limits | None = None
) -> QuantizedModel:
    """Fuse the preprocessing, calibrate on `samples`, and round every layer to the widths in `settings`."""
    fixed = with_fixed_policy(model.graph, settings)
    return Quantizer(model, samples, fixed).quantize(fixed, limits)


def with_model_ends(
    graph: Graph, encodings: Mapping[str, Encoding], model: Model, settings: Settings
) -> QuantizedModel:
    """An integer graph between the model's own input and its host tail."""
    return QuantizedModel(
        graph=graph,
        encodings=encodings,
        input=settings.input,
        model_input=model.graph.input,
        oracle=model.oracle,
        tail=model.tail,
        host_ops=model.host_ops,
        output_names=model.output_names,
        head=model.head,
    )


def _within(limits: Limits, graph: Graph, usual: Mapping[str, Encoding]) -> dict[str, Encoding]:
    encodings = dict(usual)
    for tied in find_tied_sets(graph):
        bits = max(limits.spare_bits.get(name, 0) for name in tied)
        encodings |= {name: replace(usual[name], scale=usual[name].scale * 2**bits) for name in tied}
    # A ramp's input has one bit more than calibration saw a need for.
    for name in (node.inputs[0] for node in graph.nodes if is_ramp(node)):
        if usual[name].bits == limits.ramp_in_bits + 1:
            encodings[name] = replace(encodings[name], bits=limits.ramp_in_bits)
    return encodings


def _work(graph: Graph) -> int:
    """Of running one sample, in values."""
    products = sum(node.shape.size * node.weights[0].size for node in graph.nodes if isinstance(node, Conv))
    return sum(shape.size for shape in graph.shapes.values()) + products // _PRODUCTS_PER_VALUE


def _decoded(codes: Tensor, encoding: Encoding) -> Tensor:
    """In float32 throughout, which is several times faster than `decode`."""
    values = np.subtract(codes, encoding.zero, dtype=np.float32)
    values *= encoding.scale
    return np.asarray(values)


def _fitted(graph: Graph, contexts: Mapping[str, RuleContext], values: Tensor, entry: Encoding) -> list[Node]:
    """Layer by layer, so that each convolution is fitted to the codes that the layers before it really give."""

    def run(node: Node, tensors: Mapping[str, Tensor]) -> Tensor:
        batches = batches_for((node.input_shape, node.shape), len(values))
        results = [evaluate(node, *(tensors[t][rows] for t in node.inputs)) for rows in batches]
        return np.concatenate(results) if len(results) > 1 else results[0]

    exact = {graph.input.tensor: values.astype(np.float32)}
    codes = {graph.input.tensor: entry.encode(values)}
    nodes = []
    needed: set[str] = set()  # by a later convolution
    for node in reversed(graph.nodes):
        if isinstance(node, Conv) or node.name in needed:
            needed.update(node.inputs)
    for node in track(graph.nodes, "Fitting weights"):
        context, source = contexts[node.name], node.inputs[0]
        if isinstance(node, Conv):
            rows = sample_windows(
                node, exact[source], codes[source], fill_codes(node, context.source), context.weight_bits
            )
            context = replace(context, windows=Windows(rows.exact, _decoded(rows.found, context.source)))
        nodes.append(integer_node(node, context))
        if node.name in needed:
            exact[node.name], codes[node.name] = run(node, exact), run(nodes[-1], codes)
        for tensor in {node.name, *node.inputs}:
            if tensor in exact and graph.readers[tensor][-1:] in ([], [node]):
                del exact[tensor], codes[tensor]
    return nodes
