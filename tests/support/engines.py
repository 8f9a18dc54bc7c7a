"""Random graphs on random engines whose memories are barely large enough, so that every way of tiling occurs."""

from dataclasses import replace
from unittest import mock

import numpy as np

import convloom
from convloom.compiler.crosscheck import disagreements
from convloom.host.audit import Conditions, record_design, replay_recording
from convloom.planner.target.memories import Place
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.sizes import Hardware, Ram
from convloom.planner.tiled.search.sizing import EngineSearch
from tests.support.designs import extreme_samples, project_for
from tests.support.onnx_models import Net
from tests.support.random_layers import layer_norm, layered_project, self_attention
from tests.support.random_networks import pick, random_network


def _window(random, net, x):
    kernel = [int(min(size, pick(random, 1, 3, 3, 2, 5))) for size in net.shape(x)[2:]]
    stride = [pick(random, 1, 1, 1, 2, 3) if size > 6 else 1 for size in net.shape(x)[2:]]
    return {"kernel": kernel, "stride": stride, "dilation": pick(random, 1, 1, 1, 2)}


def _wide_step(random, net, x):
    channels = net.shape(x)[1]
    match int(random.integers(7)):
        case 0:
            return net.conv(x, channels, groups=channels, **_window(random, net, x))
        case 1:
            groups = max(count for count in range(1, pick(random, 3, 5, 33)) if channels % count == 0)
            return net.conv(x, groups * pick(random, 1, 2, 4, 8), groups=groups, **_window(random, net, x))
        case 2:
            expanded = net.relu(net.conv(x, 24, 1))
            return net.add(x, net.conv(net.relu(net.conv(expanded, 24, groups=24)), channels, 1))
        case 3:
            pool = pick(random, net.max_pool, net.average_pool)
            return pool(x, 3, stride=pick(random, 1, 1, 2), pads=1)
        case 4:
            joined = net.concat(x, net.conv(x, pick(random, 3, 8)), pick(random, x, net.conv(x, 5, 1)))
            return net.conv(net.max_pool(joined, 3, stride=1, pads=1), 16, 1)
    return net.relu(net.conv(x, pick(random, 7, 8, 16, 21, 32), **_window(random, net, x)))


def _wide_network(random):
    """Several blocks of channels, any input format, and sometimes two outputs."""
    pixels = pick(random, None, None, "rgb", "gray", "nv12")
    channels = {None: pick(random, 2, 4, 6, 19), "gray": 1}.get(pixels, 3)
    sizes = random.integers(4, 12, 2) * 2 + (random.integers(2, size=2) if pixels != "nv12" else 0)
    net = Net((1, channels, *sizes.tolist()), random.integers(1 << 32))
    x = net.input if random.random() < 0.25 else net.conv(net.input, 16, **_window(random, net, net.input))
    made = [x := _wide_step(random, net, x) for _ in range(random.integers(2, 5))]
    last = net.dense(net.flatten(x), 9) if np.prod(net.shape(x)[2:]) < 100 else net.conv(x, 6, 1)
    settings = {"pixels": pixels, "mean": [120, 100, 90][:channels], "std": 60}
    if pixels == "nv12":
        settings |= {"trained_on": "rgb", "mean": pick(random, 120, [120, 300, -20])}
    return net, [last, made[0]] if random.random() < 0.3 else last, {"input": settings} if pixels else {}


def random_engine_project(seed, folder):
    random = np.random.default_rng([seed, 2])
    if seed % 3 == 2:
        return layered_project(seed, folder, "tiled")
    net, outputs, overrides = (
        _wide_network(random) if seed % 2 else (random_network(seed, joins=True), None, {})
    )
    overrides |= {"architecture": "tiled", "board": pick(random, "zcu102", "zc706", "u250")}
    overrides["budget"] = dict.fromkeys(("dsp", "bram18", "uram", "lut"), "100%")
    if random.random() < 0.3:
        bits = {"weight_bits": random.integers(2, 9), "activation_bits": random.integers(3, 17)}
        overrides["quantization"] = {key: int(count) for key, count in bits.items()}
    return project_for(net, folder, overrides, outputs=outputs)


def cramped_engine(datapath, random, bytes_per_cycle=16.0):
    program = datapath.program
    pixels, parts = int(random.integers(program.frame.load_pixels, 7)), pick(random, 1, 2, 4)
    array = Array.of(
        program, pixels=pixels, parts=parts, turns=min(pick(random, 1, 2, 4), program.channels // parts)
    )
    array = replace(array, fabric_pixels=int(datapath.weight_bits <= 4 and array.pixels % 2))
    max_words = max(array.block_words(op, 1) for op in program.operations)
    hardware = Hardware(
        datapath=datapath,
        array=array,
        weight_ports=pick(random, 1, 2, 4),
        maps=Ram(16, Place.BRAM),
        ring=Ram(max(16, 2 << (max_words - 1).bit_length()) * pick(random, 1, 2, 8), Place.BRAM),
        buffer=Ram(pick(random, 32, 64), Place.LUTS),
        partials=True,
        bytes_per_cycle=bytes_per_cycle,
    )
    while not Engine.plan(hardware, {}):
        hardware = replace(hardware, maps=Ram(hardware.maps.depth * 3 // 2, Place.BRAM))
        assert hardware.maps.depth < 1 << 16
    depth = hardware.maps.depth * pick(random, 1, 2, 4, 8)
    return Engine.plan(replace(hardware, maps=Ram(depth, Place.BRAM)), {})


def on_cramped_engine(seed):
    """A context in which planning takes a random engine in place of the best one."""

    def fastest(search, budget):
        random = np.random.default_rng([seed, 3])
        families = [family for family in search.families[:2] if family.datapaths]
        while True:
            datapath = pick(random, *pick(random, *families).datapaths)
            engine = cramped_engine(datapath, random, search.bytes_per_cycle)
            if engine.hardware.resources.dsp <= budget.dsp:
                return engine

    return _in_place_of_search(fastest)


def on_engine(*, channels=4, pixels=1, parts=1, turns=1, stacks_rows=False, load_pixels=1, map_depth=1024):
    """The same, with an engine of these sizes."""

    def fastest(search, _):
        family = next(family for family in search.families if family.channels == channels)
        (datapath,) = (
            each
            for each in family.datapaths
            if (each.program.frame.rows.kernel > 1, each.program.frame.load_pixels)
            == (stacks_rows, load_pixels)
        )
        hardware = Hardware(
            datapath=datapath,
            array=Array.of(datapath.program, pixels=pixels, parts=parts, turns=turns),
            weight_ports=1,
            maps=Ram(map_depth, Place.BRAM),
            ring=Ram(512, Place.BRAM),
            buffer=Ram(64, Place.LUTS),
            partials=False,
            bytes_per_cycle=search.bytes_per_cycle,
        )
        return Engine.plan(hardware, search.pins)

    return _in_place_of_search(fastest)


def _in_place_of_search(fastest):
    return mock.patch.multiple(EngineSearch, fastest=fastest, curve=lambda *_: [], bound_cycles=lambda *_: 1)


def check_engine(seed, folder, project=None):
    """Build a project, by default a random one, on a cramped engine, and list all that is wrong with it."""
    project = project or random_engine_project(seed, folder)
    with on_cramped_engine(seed):
        return check_build(project, folder)


def check_build(project, folder):
    design = convloom.build(project, folder / "built")
    recording = record_design(design.folder)
    stalled = replay_recording(recording, Conditions(depth_factor=2, stall_share=0.3, seed=1))
    samples = extreme_samples(project.calibration)
    return [
        *_differences(*(design.run(samples, on) for on in ("csim", "reference"))),
        *disagreements(replay_recording(recording), design.plan),
        *(finding.message for finding in stalled.findings),
    ]


def _differences(found, expected):
    return [f"{name} differs" for name in expected if not np.array_equal(found[name], expected[name])]


def tiled_differences(stream, case, shared, folder):
    """The outputs in which a case's tiled design differs from its stream design, both in C simulation."""
    project = replace(case, overrides=case.overrides | {"architecture": "tiled"}).load(shared)
    tiled = convloom.build(project, folder)
    assert (stream.plan["architecture"], tiled.plan["architecture"]) == ("stream", "tiled")
    return _differences(tiled.run(project.calibration), stream.run(project.calibration))


def every_pass(folder):
    """A project that needs every optional part of the engine, but for those of detectors and of attention."""
    net = Net((1, 3, 8, 12), seed=2)
    x = net.op("LeakyRelu", net.conv(net.input, 8, stride=2), alpha=0.2)
    x = net.maximum(x, net.conv(net.max_pool(x, 3, stride=1, pads=1), 8, groups=8))
    x = net.multiply(x, net.op("Sigmoid", net.conv(net.global_average_pool(x), 8, 1)))
    x = net.concat(net.op("Sub", x, net.conv(x, 8, name="narrow")), net.multiply(x, net.conv(x, 8, 1)))
    x = net.op("DepthToSpace", x, blocksize=2)
    plain = net.conv(x, 4)
    # One channel is so much steeper than the others that each needs a shift of its own.
    steep = net.op("Mul", net.conv(x, 4, 1), np.array([1e5, 1, 1, 1]).reshape(4, 1, 1))
    net.add(x, plain, net.clip(steep, -1, 1))
    pictures = {"pixels": "nv12", "trained_on": "rgb", "mean": 120, "std": 60}
    return project_for(
        net, folder, {"architecture": "tiled", "input": pictures, "layers.narrow.weight_bits": 4}
    )


def transformer_block(folder, overrides=None):
    """A small vision transformer, which needs all parts of the engine that attention brings."""
    net = Net((1, 3, 6, 8), seed=3)
    x = net.conv(net.op("Pad", net.input, [0, 0, 1, 1] * 2, mode="reflect"), 10, stride=2, pads=0)
    x = net.transpose(net.reshape(x, 1, 10, 12), 0, 2, 1)
    x = net.add(net.concat(net.constant(np.ones((1, 1, 10))), x, axis=1), net.random.normal(size=(13, 10)))
    x = net.add(x, self_attention(net, layer_norm(net, x), heads=2, width=5))
    hidden = net.matmul(net.op("LayerNormalization", x, np.ones(10)), 20)
    x = net.add(x, net.matmul(net.multiply(hidden, net.op("Sigmoid", hidden)), 10))
    net.matmul(net.transpose(x, 0, 2, 1), 9)
    # On this bus a block of results takes two words.
    sizes = {"architecture": "tiled", "board": "zc706", "budget.dsp": 90}
    return project_for(net, folder, sizes | (overrides or {}))
