"""Every build's comparison with the float model, and the warning when accuracy has collapsed."""

import warnings

import numpy as np

from convloom.datasets import Dataset
from convloom.errors import ConvloomWarning
from convloom.evaluation import Evaluation, compare, energies, sqnr_db
from convloom.network.model import Model
from convloom.network.nodes import MOVES
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel, received
from convloom.planner.fusion import fuse_preprocessing
from convloom.progress import track

_MOST_SAMPLES = 256
_MOST_TRACED_SAMPLES = 16
# Past any of these the design no longer does the model's job.
_LEAST_SQNR_DB = 10.0
_LEAST_AGREEMENT = 0.9
_MOST_TOP1_LOSS = 0.05


def check_accuracy(model: Model, quantized: QuantizedModel, data: Dataset) -> Evaluation:
    """Compare the integer reference with the float model on a part of `data`."""
    data = data.spread(_MOST_SAMPLES)
    batches = (
        data.samples[rows] for rows in track(quantized.graph.batches(len(data)), "Comparing with float")
    )
    pairs = (
        (quantized.run_float(batch), quantized.decode(quantized.graph.run(quantized.encode(batch))))
        for batch in batches
    )
    result = compare(pairs, data)
    signs = []
    if result.sqnr_db < _LEAST_SQNR_DB:
        signs.append(f"the worst output's SQNR is {result.sqnr_db:.1f} dB")
    if result.top1 is not None and result.float_top1 is not None:
        if result.float_top1 - result.top1 > _MOST_TOP1_LOSS:
            signs.append(f"top-1 falls from {result.float_top1:.1%} to {result.top1:.1%}")
    elif result.agreement is not None and result.agreement < _LEAST_AGREEMENT:
        signs.append(f"only {result.agreement:.1%} of samples keep the float model's class")
    if signs:
        advice = _advice(model, quantized, data)
        warnings.warn(
            f"accuracy has collapsed: {' and '.join(signs)}. {advice}", ConvloomWarning, stacklevel=2
        )
    return result


def layer_sqnr_db(model: Model, quantized: QuantizedModel, data: Dataset) -> dict[str, float]:
    """Each tensor of the integer graph against float, on a few samples: the input, then each layer by name."""
    data = data.spread(_MOST_TRACED_SAMPLES)
    with warnings.catch_warnings(action="ignore"):  # planning has given fusion's warnings
        fused = fuse_preprocessing(model.graph, quantized.input)
    sums = {tensor: np.zeros(2) for tensor in fused.shapes}
    for rows in fused.batches(len(data)):
        exact = fused.trace(received(data.samples[rows], quantized.input).astype(np.float32))
        traced = quantized.graph.trace(quantized.encode(data.samples[rows]))
        found = (pair for pair in traced if pair[0] in sums)
        for (tensor, values), (_, codes) in zip(exact, found, strict=True):
            sums[tensor] += energies(values, quantized.encodings[tensor].decode(codes))
    levels = {tensor: sqnr_db(*pair) for tensor, pair in sums.items()}
    for node in quantized.graph.nodes:  # a copy that rescales has no float twin, and counts as its input
        levels.setdefault(node.name, levels[node.inputs[0]])
    return {tensor: levels[tensor] for tensor in quantized.graph.shapes}


def _advice(model: Model, quantized: QuantizedModel, data: Dataset) -> str:
    """Names the layer that adds the most noise, relative to its signal."""
    levels = layer_sqnr_db(model, quantized, data)
    noise = {tensor: 10 ** (-level / 10) for tensor, level in levels.items()}
    layers = [node for node in quantized.graph.nodes if not isinstance(node, MOVES)]
    check = "Check that the calibration data is like the real inputs"
    if not layers:
        return f"{check}."
    node = max(layers, key=lambda node: noise[node.name] - max(noise[t] for t in node.inputs))
    narrow_weights = isinstance(node, QuantizedConv) and node.weight_bits < 8
    setting = f"layers.{node.name}.weight_bits" if narrow_weights else "quantization.activation_bits"
    before = min(levels[tensor] for tensor in node.inputs)
    return (
        f"The most is lost in layer {node.name!r} ({min(before, 99):.1f} dB in, {levels[node.name]:.1f} dB out). "
        f"{check}, or raise {setting}."
    )
