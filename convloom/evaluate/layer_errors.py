"""Where accuracy went: each layer's error and saturation, and the setting that would help the worst."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from convloom.data import Samples
from convloom.data.samples import MAX_LOADED_BYTES
from convloom.evaluate.evaluation import energies, sqnr_db
from convloom.network.bands import evaluate
from convloom.network.geometry import Tensor, ceil_div
from convloom.network.graph import Graph
from convloom.network.nodes import UNBOUNDED, Clipped, Conv, Move, Node
from convloom.network.quantized import QuantizedConv, code_range
from convloom.network.quantized_model import QuantizedModel, received
from convloom.planner.fusion import fuse_preprocessing
from convloom.planner.quantization.calibration import rectified_branches
from convloom.planner.quantization.gates import with_gates_folded
from convloom.planner.quantization.wide_paths import with_narrow_copies
from convloom.util.tables import Table, as_html, cell

_MAX_VALUES = 1 << 26  # in all tensors of all the samples that are traced
_COMPARED_VALUES = 1 << 18  # of one tensor in a batch: a larger one is judged by random pixels
_WIDER_BITS = 4
_SIGNAL, _NOISE, _ROUNDING, _CLIPPING, _WEIGHTS, _SATURATED, _VALUES = _SUMS = range(7)


@dataclass(frozen=True, kw_only=True)
class LayerError:
    name: str
    activation_bits: int
    weight_bits: int | None
    sqnr_db: float | None  # of its output against float, with the error of all earlier layers
    own_sqnr_db: float | None  # with only the error of its own codes, and of its weights if they are narrow
    saturation: float  # the share of its values that lie beyond its codes


@dataclass(frozen=True, kw_only=True)
class LayerErrors:
    layers: tuple[LayerError, ...]  # the input comes first
    worst: str | None
    setting: tuple[str, int] | None  # a key and its value; None where wider codes would not help
    advice: str

    @property
    def levels(self) -> dict[str, float]:
        return {layer.name: layer.sqnr_db for layer in self.layers if layer.sqnr_db is not None}

    def table(self) -> Table:
        rows = [
            (
                layer.name,
                layer.weight_bits,
                layer.activation_bits,
                *(None if level is None else f"{level:.1f}" for level in (layer.sqnr_db, layer.own_sqnr_db)),
                f"{layer.saturation:.3%}",
            )
            for layer in self.layers
        ]
        return Table(("Layer", "Weight bits", "Output bits", "SQNR dB", "Alone dB", "Saturated"), rows)

    def conclusion(self) -> str:
        return self.advice + (" Set {} to {}.".format(*map(cell, self.setting)) if self.setting else "")

    def _repr_html_(self) -> str:
        return as_html(self.table(), self.conclusion())

    def to_json(self) -> dict[str, Any]:
        rows = [
            {key: value for key, value in asdict(layer).items() if value is not None} for layer in self.layers
        ]
        setting = self.setting and "{}={}".format(*self.setting)
        return {"layers": rows, "worst_layer": self.worst, "setting": setting, "advice": self.advice}


def layer_errors(graph: Graph | None, model: QuantizedModel, data: Samples, max_samples: int) -> LayerErrors:
    """`graph` is the float graph as imported. Without it there is only saturation to report."""
    values = sum(shape.size for shape in model.graph.shapes.values())
    samples = data.subset(min(max(_MAX_VALUES // values, 1), max_samples), MAX_LOADED_BYTES).load().samples
    with warnings.catch_warnings(action="ignore"):  # planning has given fusion's warnings
        fused = graph and fuse_preprocessing(graph, model.input)
    fused = fused and with_narrow_copies(with_gates_folded(fused, model.graph.shapes))
    sums = _sums(fused, model, samples)
    nodes = {node.name: node for node in model.graph.nodes}
    layers = tuple(
        LayerError(
            name=tensor,
            activation_bits=model.encodings[tensor].bits,
            weight_bits=node.weight_bits if isinstance(node := nodes.get(tensor), QuantizedConv) else None,
            sqnr_db=sqnr_db(each[_SIGNAL], each[_NOISE]) if fused else None,
            own_sqnr_db=sqnr_db(each[_SIGNAL], each[_ROUNDING : _WEIGHTS + 1].sum()) if fused else None,
            saturation=float(each[_SATURATED] / each[_VALUES]),
        )
        for tensor, each in sums.items()
    )
    if graph is None or model.is_prequantized:
        advice = "The model is prequantized and its scales are kept, so there is no width to set."
        return LayerErrors(layers=layers, worst=None, setting=None, advice=advice)
    makers = (layer for layer in layers if not isinstance(nodes.get(layer.name), Move))
    worst = min(makers, key=lambda layer: layer.own_sqnr_db or 0)
    setting, advice = _advice(worst, sums[worst.name], graph)
    return LayerErrors(layers=layers, worst=worst.name, setting=setting, advice=advice)


def _advice(worst: LayerError, sums: Tensor, graph: Graph) -> tuple[tuple[str, int] | None, str]:
    opening = f"The most is lost in layer {worst.name!r} ({worst.own_sqnr_db:.1f} dB alone)"
    can_pin = any(node.name == worst.name and isinstance(node, Clipped) for node in graph.nodes)
    section = f"layers.{worst.name}" if can_pin else "quantization"
    if sums[_WEIGHTS] > sums[_ROUNDING] + sums[_CLIPPING]:
        return (f"{section}.weight_bits", 8), f"{opening}, to its {worst.weight_bits}-bit weights."
    # The range with the least error clips about as much as it rounds. Far more comes from other data.
    if sums[_CLIPPING] > 4 * sums[_ROUNDING] and worst.activation_bits >= 8:
        return (
            None,
            f"{opening}: {worst.saturation:.2%} of its values saturate. Calibrate with samples like these.",
        )
    bits = min(worst.activation_bits + _WIDER_BITS, 16)
    setting = (f"{section}.activation_bits", bits) if bits > worst.activation_bits else None
    return setting, f"{opening}, to its {worst.activation_bits}-bit codes."


def _sums(fused: Graph | None, model: QuantizedModel, samples: Tensor) -> dict[str, Tensor]:
    sums = {tensor: np.zeros(len(_SUMS)) for tensor in model.graph.shapes}
    twins = {node.name: node for node in fused.nodes} if fused else {}
    nodes = {node.name: node for node in model.graph.nodes}
    rectified = rectified_branches(fused) if fused and not model.is_prequantized else {}
    for rows in model.graph.batches(len(samples)):
        for tensor, codes, exact in _traces(fused, model, samples[rows]):
            sums[tensor][_VALUES] += codes.size
            if not fused:
                encoding = model.encodings[tensor]
                ends = [end for end in code_range(encoding.bits) if end != encoding.zero]
                sums[tensor][_SATURATED] += sum(np.count_nonzero(codes == end) for end in ends)
                continue
            sums[tensor][:_VALUES] += _output_sums(model, tensor, exact[tensor], codes, tensor in rectified)
            if tensor in twins:
                sums[tensor][_WEIGHTS] += _weight_noise(model, nodes[tensor], twins[tensor], exact)
    return sums


def _traces(
    fused: Graph | None, model: QuantizedModel, batch: Tensor
) -> Iterator[tuple[str, Tensor, Mapping[str, Tensor]]]:
    """Each tensor's codes, with the float values of it and of its inputs. The two graphs run in step."""
    floats = fused.trace(received(batch, fused, model.input).astype(np.float32)) if fused else iter(())
    inputs = {node.name: node.inputs for node in model.graph.nodes}
    exact: dict[str, Tensor] = {}
    for tensor, codes in model.graph.trace(model.encode(batch)):
        if fused and tensor not in fused.shapes:  # a copy that rescales
            exact[tensor] = exact[inputs[tensor][0]]
        while fused and tensor not in exact:
            exact.update([next(floats)])
        yield tensor, codes, exact
        for read in inputs.get(tensor, ()):
            if model.graph.readers[read][-1].name == tensor:
                exact.pop(read, None)


def _output_sums(
    model: QuantizedModel, tensor: str, exact: Tensor, codes: Tensor, is_rectified: bool
) -> Tensor:
    """A rectified branch is meant to lose its lowest values."""
    encoding, gains = model.encodings[tensor], model.gains.get(tensor, 1.0)
    values, found = (each.reshape(-1, codes.shape[3]) for each in (exact, codes))
    if (count := ceil_div(_COMPARED_VALUES, codes.shape[3])) < len(values):
        pixels = np.random.default_rng(0).choice(len(values), count, replace=False, shuffle=False)
        values, found = values[pixels], found[pixels]
    if is_rectified:
        values = np.maximum(values, encoding.decode(np.array(encoding.limits[0])) / gains)
    errors = encoding.decode(encoding.encode(values * gains)) - values * gains
    beyond = np.abs(errors) > 0.51 * encoding.scale
    squares = np.square(errors / gains, dtype=np.float64)
    signal, noise = energies(values, encoding.decode(found) / gains)
    sums = np.array([signal, noise, squares[~beyond].sum(), squares[beyond].sum(), 0.0, beyond.sum()])
    return np.asarray(sums * codes.size / found.size)


def _weight_noise(model: QuantizedModel, node: Node, twin: Node, exact: Mapping[str, Tensor]) -> float:
    """Without its mean, which the bias takes up."""
    if not (isinstance(node, QuantizedConv) and isinstance(twin, Conv) and node.weight_bits < 8):
        return 0.0
    if model.is_prequantized:
        return 0.0
    gains = np.broadcast_to(model.gains.get(node.inputs[0], 1.0), node.input_shape.channels)
    met = gains.reshape(twin.groups, -1).repeat(len(twin.weights) // twin.groups, axis=0)
    steps = (node.weight_scales / model.gains.get(node.name, 1.0))[:, None] * met
    drift = node.weights * steps[:, None, None] - twin.weights
    errors = evaluate(
        replace(twin, weights=drift, bias=np.zeros(len(drift)), clip=UNBOUNDED, slopes=None),
        exact[twin.inputs[0]],
    )
    errors -= errors.mean(axis=(0, 1, 2), dtype=np.float64)
    errors *= exact[node.name] > twin.clip[0]
    errors *= exact[node.name] < twin.clip[1]
    return float(np.einsum("nyxc,nyxc->", errors, errors, dtype=np.float64))
