"""The integer form of a prequantized model. Its encodings are imported, so it needs no calibration."""

import warnings
from dataclasses import replace

import numpy as np

from convloom.config.settings import Quantization, Settings
from convloom.errors import ConvloomWarning, ProjectError
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.names import quoted
from convloom.network.nodes import Conv, Eltwise, Node, Scale
from convloom.network.quantized import LOOKUP_BITS
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.fusion import fuse_preprocessing
from convloom.planner.quantization.calibration import calibrate
from convloom.planner.quantization.logarithms import logarithmic
from convloom.planner.quantization.prequantized.encodings import assign_specs
from convloom.planner.quantization.prequantized.roundings import merge_recodings, merge_roundings
from convloom.planner.quantization.prequantized.weights import import_conv
from convloom.planner.quantization.quantizer import with_model_ends
from convloom.planner.quantization.rules.context import RuleContext
from convloom.planner.quantization.rules.conv import as_conv
from convloom.planner.quantization.rules.lookups import lookup
from convloom.planner.quantization.rules.table import integer_node


def import_quantization(model: Model, samples: Tensor | None, settings: Settings) -> QuantizedModel:
    _refuse_widths(settings)
    fused = fuse_preprocessing(model.graph, settings.input)
    statistics = None if samples is None else calibrate(fused, samples, settings.input)
    graph, specs = assign_specs(merge_roundings(fused), statistics, pictures=bool(settings.input.pixels))
    encodings = {tensor: specs[tensor].encoding for tensor in graph.shapes}
    originals = {node.name for node in model.graph.nodes if isinstance(node, Conv)}
    nodes: list[Node] = []
    inexact = []
    for node in graph.nodes:
        if statistics and node.name in statistics and not specs[node.name].is_imported:
            encodings[node.name] = (
                logarithmic(graph, node, statistics[node.name], encodings) or encodings[node.name]
            )
        sources = tuple(encodings[tensor] for tensor in node.inputs)
        context = RuleContext(sources=sources, target=encodings[node.name], weight_bits=8, means=np.zeros(1))
        if isinstance(node, Conv | Scale):
            imported = import_conv(
                as_conv(node) if isinstance(node, Scale) else node, context, specs[node.name]
            )
            nodes.append(imported.node)
            if imported.rounded_again and node.name in originals:
                inexact.append(node.name)
        elif isinstance(node, Eltwise) and len(node.inputs) == 1:
            nodes.append(_rounded_again(node, context))
        else:
            nodes.append(integer_node(node, context))
    if inexact:
        warnings.warn(
            f"some weights of {quoted(inexact, max_shown=3)} are not whole steps from -128 to 127, and were rounded "
            "to those. To keep them exactly, quantize the weights to int8 with no zero point",
            ConvloomWarning,
            stacklevel=2,
        )
    integer = with_model_ends(
        *merge_recodings(replace(graph, nodes=tuple(nodes)), encodings), model, settings
    )
    return replace(integer, own_scales=True)


def _rounded_again(node: Eltwise, context: RuleContext) -> Node:
    """A multiplier, unless only a table gives every code that the model's float32 gives."""
    integer = integer_node(node, context)
    if context.source.bits > LOOKUP_BITS or not context.target.is_imported:
        return integer
    table, codes = lookup(node, context), np.arange(context.source.limits[0], context.source.limits[1] + 1)
    return integer if np.array_equal(integer.reference(codes), table.reference(codes)) else table


def _refuse_widths(settings: Settings) -> None:
    keys = [
        f"quantization.{key}" for key, value in settings.quantization if value != getattr(Quantization(), key)
    ]
    for name, pins in settings.layers.items():
        keys += [f"layers.{name}.{key}" for key in ("weight_bits", "activation_bits") if getattr(pins, key)]
    if keys:
        raise ProjectError(
            f"{keys[0]}: {settings.model.name} is already quantized, and its bit widths are kept",
            remedy="remove that key, or give the float model that it was made from",
        )
