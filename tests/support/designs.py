"""Small projects for end-to-end tests."""

import subprocess
from unittest import mock

import numpy as np

import convloom
from convloom.compiler.crosscheck import disagreements
from convloom.config.settings import Input
from convloom.host.audit import Conditions, record_design, replay_recording
from convloom.network.importer import import_model
from convloom.network.nodes import Conv
from convloom.planner.stream.search.conv_layer import ConvLayer
from convloom.planner.stream.search.window_generators import RingGenerator
from tests.support.onnx_models import Net
from tests.support.random_layers import STREAM_LAYERS, layered_network, project_of
from tests.support.random_networks import random_network


def samples_for(net, count=8, seed=0, *, pictures=False):
    shape = net.shape(net.input)
    random = np.random.default_rng(seed)
    if pictures:
        return random.integers(0, 256, (count, *shape[2:], shape[1]), np.uint8)
    return random.normal(size=(count, *shape[1:])).astype(np.float32)


def project_for(net, folder, overrides=None, *, outputs=None):
    """`net` as a stream design on a KV260, calibrated on random samples."""
    overrides = overrides or {}
    calibration = samples_for(net, pictures="pixels" in overrides.get("input", {}))
    net.save(folder / "model.onnx", outputs)
    defaults = {"board": "kv260", "architecture": "stream", "calibration": calibration}
    return convloom.load(folder / "model.onnx", defaults | overrides)


def every_kernel(folder):
    net = Net((1, 3, 12, 12), seed=1)
    x = net.relu(net.conv(net.input, 6, name="first"))
    branch = net.conv(net.relu(net.conv(x, 6, groups=6, name="depthwise")), 10, stride=2, name="strided")
    shortcut = net.pad(net.slice(net.slice(x, 2, step=2), 3, step=2), channels=(2, 2))
    x = net.max_pool(net.relu(net.add(branch, shortcut)), 3, stride=1, pads=(1, 1, 1, 1))
    x = net.average_pool(x, 3, stride=1, pads=(1, 1, 1, 1))
    x = net.max_pool(x, 2)
    net.softmax(net.dense(net.flatten(x), 5))
    overrides = {
        "input": {"pixels": "nv12", "trained_on": "rgb", "mean": 120, "std": 60},
        "budget.dsp": 64,
        "layers.first.lanes": {"window": 5, "in": 2, "out": 3, "pixels": 2},
        "layers.depthwise.lanes": {"window": 3, "out": 2, "pixels": 3},
        "layers.strided.lanes": {"window": 1, "in": 4, "pixels": 2},
    }
    return project_for(net, folder, overrides)


def narrow_and_branching(folder):
    """The kernels that `every_kernel` lacks, and narrow products: four to a DSP, and in LUTs."""
    net = Net((1, 2, 4, 4), seed=2)
    x = net.prelu(net.conv(net.input, 4, name="sloped"))
    x = net.resize(
        net.relu(net.conv(x, 5, name="narrow")), 8, 8, coordinates="asymmetric", nearest_mode="floor"
    )
    small = net.max_pool(x, 2)
    shuffled = net.op("DepthToSpace", net.conv(small, 8, 1), blocksize=2)
    x = net.conv(net.concat(x, shuffled), 4, 1)
    gated = net.multiply(x, net.op("Sigmoid", net.conv(net.global_average_pool(x), 4, 1)))
    x = net.conv(net.concat(net.maximum(x, gated), net.op("Sub", x, gated)), 2, 1)
    rows = net.reshape(net.max_pool(x, 4), 1, 2, 4)
    likeness = net.softmax(net.op("MatMul", rows, net.transpose(rows, 0, 2, 1)), axis=-1)
    net.op("MatMul", likeness, rows)
    overrides = {
        "quantization.weight_bits": 5,
        "budget": {"dsp": 58, "lut": 24_000},
        "layers.sloped.activation_bits": 4,
        "layers.narrow": {"weight_bits": 4, "lanes": {"out": 3, "pixels": 3}},
    }
    return project_for(net, folder, overrides)


def _random_lanes(random, node):
    """Pins that the layer can use, which need not divide anything."""
    outputs, _, _, inputs = node.weights.shape
    group_outputs = outputs // node.groups
    usable = [
        n
        for n in range(1, outputs + 1)
        if node.groups == 1 or n % group_outputs == 0 or group_outputs % n == 0
    ]
    lanes = {
        "window": random.integers(1, node.window.taps + 1),
        "in": random.integers(1, min(inputs, 6) + 1),
        "out": random.choice([count for count in usable if count <= 8]),
        "pixels": random.integers(1, min(node.shape.width, 4) + 1),
    }
    # The windows of one beat, which hold whole groups, must fit a word of 512 bytes.
    channels = lanes["in"] if node.groups == 1 else inputs * max(lanes["out"] // group_outputs, 1)
    lanes["pixels"] = min(lanes["pixels"], max(512 // (node.window.taps * channels), 1))
    return {key: int(count) for key, count in lanes.items() if random.random() < 0.8}


def _random_pins(random, graph, **fixed):
    convs = [node for node in graph.nodes if isinstance(node, Conv)]
    return {node.name: {"lanes": _random_lanes(random, node) | fixed} for node in convs}


def random_project(seed, folder):
    """A random graph on a random board: by turns with pinned lanes, on a tight budget, and as fast as can be."""
    random = np.random.default_rng(seed)
    net = random_network(seed)
    net.save(folder / "model.onnx")
    graph = import_model(folder / "model.onnx", Input(), None).graph
    overrides = {"board": str(random.choice(["vc707", "zcu102", "u250"])), "layers": {}}
    if seed % 3 == 0:
        overrides["layers"] = _random_pins(random, graph)
    elif seed % 3 == 1:
        overrides["budget.dsp"] = int(random.integers(4, 12)) * len(graph.nodes)
    else:
        overrides["budget.dsp"] = int(random.integers(20, 60)) * len(graph.nodes)
    if random.random() < 0.3:
        bits = {"weight_bits": random.integers(2, 9), "activation_bits": random.integers(3, 17)}
        overrides["quantization"] = {key: int(count) for key, count in bits.items()}
    return project_for(net, folder, overrides)


def narrow_project(seed, folder):
    """A random graph with 2 to 6 bits, short of DSPs: by turns with pinned lanes."""
    random = np.random.default_rng([seed, 2])
    net = random_network(seed)
    graph = import_model(net.save(folder / "model.onnx"), Input(), None).graph
    overrides = {
        "board": str(random.choice(["vc707", "zcu102"])),
        "quantization": {key: int(random.integers(2, 7)) for key in ("weight_bits", "activation_bits")},
        "budget": {"dsp": 8 * len(graph.nodes), "lut": 5000 + 2500 * len(graph.nodes)},
    }
    if seed % 2:
        overrides["layers"] = _random_pins(random, graph)
        del overrides["budget"]
    return project_for(net, folder, overrides)


def check_rings(seed, folder):
    """A random graph with pinned lanes, in which every layer that can have a ring has one, whatever it costs."""
    random = np.random.default_rng([seed, 3])
    net = random_network(seed)
    graph = import_model(net.save(folder / "model.onnx"), Input(), None).graph
    layers = _random_pins(random, graph, window=1)
    project = project_for(net, folder, {"board": "u250", "layers": layers})
    every_generator = ConvLayer._generators

    def rings_first(*arguments):
        generators = every_generator(*arguments)
        return [generator for generator in generators if isinstance(generator, RingGenerator)] or generators

    with mock.patch.object(ConvLayer, "_generators", rings_first):
        return check_design(project, folder / "built")


def layered_stream_project(seed, folder):
    """A random graph over every kind of layer, on budgets that give beats from one value to several pixels."""
    net, outputs = layered_network(seed, STREAM_LAYERS)
    return project_of(net, outputs, folder, "stream", "u250", [5, 16, 50][seed % 3] * len(net.nodes) + 30)


def extreme_samples(samples):
    """The calibration samples, and others that sit at the ends of the input's range."""
    if isinstance(samples, dict):
        return {name: extreme_samples(values) for name, values in samples.items()}
    low, high = (0, 255) if samples.dtype == np.uint8 else (-1e3, 1e3)
    ends = np.random.default_rng(0).choice([low, high], (4, *samples.shape[1:]))
    ends[0], ends[1] = low, high
    return np.concatenate([samples, ends.astype(samples.dtype)])


def check_design(project, folder):
    """Build a project and list all that is wrong with it."""
    design = convloom.build(project, folder)
    samples = extreme_samples(project.calibration)
    simulated, reference = (design.run(samples, on) for on in ("csim", "reference"))
    problems = [
        f"{name} differs" for name in reference if not np.array_equal(simulated[name], reference[name])
    ]

    recording = record_design(design.folder)
    problems += disagreements(replay_recording(recording), design.plan)
    doubled = replay_recording(recording, Conditions(depth_factor=2))
    problems += [
        f"with doubled depths: {problem}"
        for problem in disagreements(doubled, design.plan, with_latency=False)
    ]
    stalled = replay_recording(recording, Conditions(depth_factor=2, stall_share=0.3, seed=1))
    return problems + [finding.message for audit in (doubled, stalled) for finding in audit.findings]


def make_csim(folder, *variables):
    return subprocess.run(["make", "-C", folder / "hls", "csim", *variables], capture_output=True, text=True)


def two_heads():
    """Takes features that are not in NHWC order. One output is a map, and the other ends on the host."""
    net = Net((1, 3, 5, 6), seed=2)
    x = net.relu(net.conv(net.input, 4))
    scores = net.op("Cos", net.softmax(net.dense(net.flatten(x), 3)), output="scores")
    return net, [net.conv(x, 3, 1, output="file"), scores]
