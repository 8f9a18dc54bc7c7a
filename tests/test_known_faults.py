"""Small models of the kinds that other flows miscompute or hang on, through the whole compiler."""

import numpy as np
import pytest

import convloom
from convloom.network.runtime import run_onnx
from tests.designs import check_design, project_for
from tests.onnx_models import Net

PICTURES = {"input": {"pixels": "rgb", "divide_by": 255, "mean": [0.4, 0.5, 0.3], "std": 0.25}}


def windows():
    """Dilation, strides beyond the kernel, uneven and oversized padding, leftover rows, and groups."""
    net = Net((1, 3, 17, 19))
    x = net.relu(net.conv(net.input, 8, dilation=(2, 3)))
    outputs = [
        net.conv(x, 40, groups=8, stride=2),
        net.conv(x, 6, 2, stride=3, groups=2, pads=0),
        net.conv(x, 4, (1, 2), pads=(3, 4, 2, 5)),
        net.average_pool(x, 2, stride=3),
        net.max_pool(net.conv(x, 3, 1), 2, pads=(0, 0, 1, 1)),
        net.max_pool(x, 2),
    ]
    return net, PICTURES | {"budget.dsp": 150}, outputs


def fan_out():
    """Four readers, Add(x, x), a long skip, and outputs that also feed later nodes or are one tensor."""
    net = Net((1, 4, 9, 9))
    x = net.relu(net.conv(net.input, 4))
    long = net.conv(net.conv(net.conv(x, 4, 5), 4, dilation=3), 4)
    joined = net.add(x, x, long, net.max_pool(x, 3, stride=1, pads=1))
    return net, {"budget.dsp": 90}, [joined, net.global_average_pool(joined), net.op("Identity", joined)]


def lead_beyond_a_frame():
    """A window that reaches several frames ahead of a tiny map, beside a shortcut."""
    net = Net((1, 4, 2, 1))
    x = net.relu(net.conv(net.input, 4, 1))
    return net, {"budget.dsp": 30}, [net.add(x, net.conv(x, 4, 5, dilation=2))]


def border_biases():
    """No byte normalises to zero, and the frame comes in several pixels at a time."""
    net = Net((1, 1, 16, 16))
    x = net.conv(net.relu(net.conv(net.input, 2, 3)), 1, 1)
    x = net.average_pool(x, 3, stride=1, pads=1, count_include_pad=0)
    return net, {"input": {"pixels": "gray", "mean": -40, "std": 100}, "budget.dsp": 90}, [x]


def extreme_sums():
    """Every weight at full scale, on the DSP48E1's short chains, then a pool of values near full scale."""
    net = Net((1, 3, 8, 8))
    signs = np.array([1.0, -1, -1, 1]).reshape(4, 1, 1, 1)
    x = net.op("Conv", net.input, signs * np.ones((4, 3, 5, 5)), pads=[2] * 4)
    overrides = {"input": {"pixels": "rgb"}, "board": "pynq-z2", "budget.dsp": 100}
    return net, overrides, [net.global_average_pool(x), net.global_average_pool(net.input)]


def sequences():
    net = Net((1, 5, 40))
    x = net.relu(net.conv(net.relu(net.conv(net.input, 7, 5)), 6, 3, dilation=8))
    return net, {"budget.dsp": 40}, [net.softmax(net.dense(net.flatten(x), 3))]


@pytest.mark.parametrize(
    "make", [windows, fan_out, lead_beyond_a_frame, border_biases, extreme_sums, sequences]
)
def test_the_design_is_exact_keeps_its_plan_and_is_close_to_float(tmp_path, make):
    net, overrides, outputs = make()
    project = project_for(net, tmp_path, overrides, outputs=outputs)
    assert check_design(project, tmp_path / "built") == []

    design = convloom.Design.open(tmp_path / "built")
    assert design.evaluate(project.calibration).sqnr_db > 25
    reference = design.run(project.calibration, "reference")
    assert list(reference) == outputs
    model = convloom.plan(project).model
    samples = project.calibration if model.input.pixels else model.model_input.from_model(project.calibration)
    qdq = run_onnx((design.folder / "quantized.onnx").read_bytes(), {net.input: model.float_input(samples)})
    for name, values in reference.items():
        # onnxruntime rounds ties the other way, which now and then moves a code by one.
        assert np.square(qdq[name] - values).sum() < 1e-4 * np.square(values).sum()


def test_large_tensors_and_line_buffers_do_not_overflow_the_stack(tmp_path):
    net = Net((1, 1, 74, 124))
    net.max_pool(net.conv(net.input, 128, pads=0), 3, stride=8)
    design = convloom.build(project_for(net, tmp_path, {"budget.dsp": 64}), tmp_path / "built")
    assert design.plan["macs"] == 72 * 122 * 128 * 9
