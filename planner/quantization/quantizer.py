"""From a fused float graph and its calibration statistics to an integer graph."""

from dataclasses import replace

from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.fusion import fuse_preprocessing
from convloom.planner.quantization.calibration import calibrate
from convloom.planner.quantization.encodings import choose_encodings, with_rescaling
from convloom.planner.quantization.rules import integer_node
from convloom.planner.quantization.site import Site
from convloom.settings import LayerPins, Settings


def quantize(model: Model, samples: Tensor, settings: Settings) -> QuantizedModel:
    """Fuse the preprocessing, calibrate on `samples`, and round every layer."""
    graph = with_rescaling(fuse_preprocessing(model.graph, settings.input), settings)
    statistics = calibrate(graph, samples, settings.input)
    encodings = choose_encodings(graph, statistics, settings)
    nodes = []
    for node in graph.nodes:
        bits = settings.layers.get(node.name, LayerPins()).weight_bits or settings.quantization.weight_bits
        site = Site(
            sources=tuple(encodings[tensor] for tensor in node.inputs),
            target=encodings[node.name],
            weight_bits=bits,
            means=statistics[node.inputs[0]].channel_means,
        )
        nodes.append(integer_node(node, site))
    return QuantizedModel(
        graph=replace(graph, nodes=tuple(nodes)),
        encodings=encodings,
        input=settings.input,
        model_input=model.graph.input,
        oracle=model.oracle,
        tail=model.tail,
        host_ops=model.host_ops,
        output_names=model.output_names,
    )
