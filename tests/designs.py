"""Small projects for end-to-end tests."""

import numpy as np

import convloom
from tests.onnx_models import Net


def samples_for(net, count=8, seed=0, *, pictures=False):
    shape = net.shape(net.input)
    random = np.random.default_rng(seed)
    if pictures:
        return random.integers(0, 256, (count, *shape[2:], shape[1]), np.uint8)
    return random.normal(size=(count, *shape[1:])).astype(np.float32)


def project_for(net, folder, overrides=None, *, outputs=None):
    """`net` on a KV260, calibrated on random samples."""
    overrides = overrides or {}
    calibration = samples_for(net, pictures="pixels" in overrides.get("input", {}))
    net.save(folder / "model.onnx", outputs)
    return convloom.load(folder / "model.onnx", {"board": "kv260", "calibration": calibration} | overrides)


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
    }
    return project_for(net, folder, overrides)
