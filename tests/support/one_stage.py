"""Small projects for the least latency or area: laid out whole, on the sequencer, binary, or without a DSP."""

from unittest import mock

import numpy as np

from convloom.planner.stream import planning, whole
from convloom.planner.stream.planning import StreamPlanner
from tests.support.designs import check_design, project_for
from tests.support.onnx_models import Net
from tests.support.quantized_models import qonnx
from tests.support.random_networks import random_network

LATENCY = {"optimize": "latency"}


def laid_out(folder):
    """Every kind of signal, behind memory ports."""
    net = Net((1, 2, 3, 3), seed=3)
    x = net.prelu(net.conv(net.input, 2))
    x = net.max_pool(net.add(x, net.conv(x, 2, 1, name="narrow")), 2, pads=(1, 1, 0, 0))
    net.dense(net.flatten(net.average_pool(net.pad(x, rows=(1, 0)), 2, stride=1)), 3)
    bits = {"quantization.weight_bits": 4, "layers.narrow.activation_bits": 2}
    return project_for(net, folder, LATENCY | bits)


def quantized_dense(net, x, outputs, bits):
    weights = net.weights(net.shape(x)[1], outputs, fan_in=4)
    return net.op("MatMul", x, qonnx(net, net.constant(weights), 1.0 if bits == 1 else 0.25, bits))


def laid_out_ports(folder):
    """A prequantized network, whose ties go to even codes, between stream ports."""
    net = Net((1, 6), seed=4)
    x = quantized_dense(net, qonnx(net, net.input, 0.125, 6), 8, 4)
    x = quantized_dense(net, qonnx(net, net.relu(x), 0.125, 5, signed=0, narrow=0), 6, 4)
    quantized_dense(net, qonnx(net, x, 0.25, 5), 3, 4)
    return project_for(net, folder, LATENCY | {"interface": "axis"})


def binary(folder, overrides=None):
    """Too large to be laid out. Its second layer has an odd number of products."""
    net = Net((1, 4, 8, 8), seed=5)
    weights = qonnx(net, net.constant(net.weights(15, 4, 3, 3, fan_in=1)), 1.0, 1)
    x = net.op("Conv", qonnx(net, net.input, 0.25, 4), weights)
    x = net.flatten(net.max_pool(qonnx(net, net.batch_norm(x), 1.0, 1), 2))
    x = qonnx(net, net.batch_norm(quantized_dense(net, x, 64, 1)), 1.0, 1)
    net.batch_norm(quantized_dense(net, x, 5, 1))
    return project_for(
        net, folder, {"optimize": "area", "min_fps": 500_000, "budget.dsp": 0} | (overrides or {})
    )


def without_dsps(seed, folder):
    overrides = {"board": "u250", "budget": {"dsp": 0, "lut": 30_000}}
    bits = {"quantization": {"weight_bits": [8, 2, 5][seed % 3], "activation_bits": [8, 6][seed % 2]}}
    return project_for(random_network(seed), folder, overrides | bits)


def random_laid_out(seed, folder):
    random = np.random.default_rng(seed)
    net = Net((1, int(random.integers(1, 3)), *map(int, random.integers(2, 5, 2))), seed=seed)
    x = net.input
    layers = (
        lambda x: net.relu(net.conv(x, 2, stride=int(random.integers(1, 3)))),
        lambda x: net.prelu(net.conv(x, 3, 1)),
        lambda x: net.conv(x, net.shape(x)[1], groups=net.shape(x)[1]),
        lambda x: net.op("Sub", x, net.conv(x, net.shape(x)[1], 1)),
        lambda x: net.max_pool(x, 3, stride=1, pads=1),
        lambda x: net.average_pool(x, 3, stride=1, pads=1),
        lambda x: net.concat(x, net.relu(net.conv(x, 1, 1))),
        lambda x: net.pad(x, columns=(1, 0), channels=(0, 1)),
    )
    for index in random.integers(0, len(layers), 3):
        x = layers[index](x)
    net.dense(net.flatten(x), 3)
    bits = {
        "weight_bits": int(random.integers(2, 9)),
        "activation_bits": int(random.choice([2, 3, 5, 8, 16])),
    }
    ports = {"board": "u250", "interface": ["axis", "m_axi"][seed % 2]}
    return project_for(net, folder, LATENCY | ports | {"quantization": bits})


def sequenced(folder):
    """Every kind of nest, in several lanes and pages. The means give each channel a fill of its own."""
    net = Net((1, 3, 14, 14), seed=6)
    x = net.max_pool(net.prelu(net.conv(net.input, 12)), 3, stride=2, pads=1)
    branch = net.conv(net.relu(net.conv(x, 12, groups=12, dilation=2)), 16, stride=2, groups=2)
    shortcut = net.pad(net.slice(net.slice(x, 2, step=2), 3, step=2), channels=(2, 2))
    x = net.average_pool(net.relu(net.op("Sub", branch, shortcut)), 3, stride=1, pads=1)
    net.dense(net.flatten(net.concat(x, net.conv(x, 5, 1))), 15)
    camera = {"pixels": "rgb", "mean": [100, 120, 140], "std": 60}
    return project_for(
        net, folder, {"board": "pynq-z2", "input": camera, "optimize": "area", "min_fps": 2000}
    )


def check_sequenced(seed, folder):
    """A random graph on the sequencer, whatever else would be smaller."""
    bits = {"weight_bits": [8, 3, 6][seed % 3], "activation_bits": [8, 5][seed % 2]}
    overrides = {"optimize": "area", "quantization": bits, "budget.dsp": 0 if seed % 5 == 4 else 100}
    project = project_for(random_network(seed), folder, overrides)
    with (
        mock.patch.object(whole, "_SEQUENCER_LANES", [[1, 2, 3, 8][seed % 4]]),
        mock.patch.object(StreamPlanner, "_searches", lambda *_, **__: []),
        mock.patch.object(planning, "lay_out", lambda _: None),
    ):
        return check_design(project, folder / "built")
