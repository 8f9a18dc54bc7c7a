"""A prequantized model gives the file's very codes. onnxruntime runs the file, or its standard twin."""

import numpy as np
import onnx
import pytest

import convloom
from convloom.codegen.qdq import quantized_onnx
from convloom.network.nodes import Move
from convloom.network.quantized import code_range
from convloom.network.runtime import run_onnx
from convloom.planner.stream.stages.requantize import RequantizeByThresholds, thresholds
from convloom.planner.target.families import built_in_families
from tests.support.designs import check_design, make_csim, samples_for
from tests.support.onnx_models import Net
from tests.support.quantized_models import (
    kept,
    qonnx,
    results,
    rounded,
    run_file,
    standard,
    with_a_dead_channel,
)


def compared(make, folder, samples=None):
    """The integer model of `make(quantizer)`, and the share of results that are not the file's own."""
    twin = make(standard)
    samples = 2 * samples_for(twin, 256) if samples is None else samples
    model, samples = kept(make(qonnx).save(folder / "model.onnx"), samples)
    file = onnx.load(twin.save(folder / "twin.onnx"))
    (expected,) = run_file(file, model, samples)
    assert len(np.unique(expected)) > 2
    return model, (np.abs(results(model, samples) - expected) > 1e-5).mean()


def layers(model):
    return [node.name for node in model.graph.nodes if not isinstance(node, Move)]


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_dead_channel_costs_the_others_nothing(tmp_path, bits):
    assert compared(lambda quantizer: with_a_dead_channel(quantizer, bits), tmp_path)[1] == 0


def test_a_design_whose_only_dsps_are_narrow_products_may_move_them_to_luts(tmp_path):
    model = with_a_dead_channel(qonnx).save(tmp_path / "model.onnx")
    plan = convloom.plan(convloom.load(model, {"board": "kv260", "architecture": "stream", "budget.dsp": 8}))
    (array,) = (each.stage.folding for each in plan.pipeline.processes if each.stage.role == "conv")
    assert plan.fits and plan.resources.dsp <= 8 and array.lut_length > 0


def test_a_faint_channel_keeps_its_weights_and_its_large_bias(tmp_path):
    net = Net((1, 32))
    codes, scales = net.random.integers(-127, 128, (3, 32), np.int8), np.array([1e-2, 1e-6, 1e-11])
    weights = net.op("DequantizeLinear", codes, scales, axis=0)
    rounded(net, net.op("Gemm", rounded(net, net.input, 0.03), weights, [0.3, 5.05, -7.0], transB=1), 0.1)
    model, samples = kept(net.save(tmp_path / "model.onnx"), samples_for(net, 256))
    np.testing.assert_array_equal(model.graph.nodes[0].weights.reshape(3, 32), codes)
    (expected,) = run_file(onnx.load(tmp_path / "model.onnx"), model, samples)
    assert len(np.unique(expected[:, 1])) == 2
    np.testing.assert_allclose(results(model, samples), expected, atol=1e-5)


def _conv(net, x, channels=4, scale=0.25):
    codes = net.random.integers(-3, 4, (channels, net.shape(x)[1], 1, 1), np.int8)
    return net.op(
        "Conv", x, net.op("DequantizeLinear", codes, scale), net.random.integers(-8, 8, channels) / 16
    )


def _other(net, x):
    return rounded(net, _conv(net, x), 0.125, 2)


TYING = {
    "conv": _conv,
    "sum": lambda net, x: net.add(x, _other(net, x)),
    "sum with a float branch": lambda net, x: net.add(x, _conv(net, x)),
    "maximum": lambda net, x: net.maximum(x, _other(net, x)),
    "product": lambda net, x: net.multiply(x, _other(net, x)),
    "pool of 4": lambda net, x: net.average_pool(x, 2),
    "pool of 4, 6 and 9": lambda net, x: net.average_pool(x, 3, stride=1, pads=1),
    "slope": lambda net, x: net.op("LeakyRelu", x, alpha=0.25),
    "table": lambda net, x: net.op("Pow", x, 2.0),
    "rounding": lambda net, x: x,
}


@pytest.mark.parametrize("zero", [0, 3])
@pytest.mark.parametrize("kind", TYING)
def test_ties_go_to_even(tmp_path, kind, zero):
    net = Net((1, 4, 4, 4))
    rounded(net, TYING[kind](net, rounded(net, net.input, 0.25, -1)), 0.5, zero)
    model, samples = kept(net.save(tmp_path / "model.onnx"), samples_for(net, 64))
    (expected,) = run_file(onnx.load(tmp_path / "model.onnx"), model, samples)
    np.testing.assert_array_equal(results(model, samples), expected)
    if kind != "pool of 4, 6 and 9":  # quantized.onnx has the rounded multiplier of a sixth
        (exported,) = run_onnx(quantized_onnx(model), {"input": model.float_input(samples)}).values()
        np.testing.assert_array_equal(exported, expected)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("kind", TYING)
def test_a_quant_adds_its_zero_point_before_it_rounds(tmp_path, kind, bits):
    def make(quantizer):
        net = Net((1, 4, 4, 4))
        x = TYING[kind](net, quantizer(net, net.input, 0.25, 8, zero=-1.0))
        quantizer(net, x, 0.5, bits, zero=3.0)
        return net

    twin = make(standard)
    model, samples = kept(make(qonnx).save(tmp_path / "model.onnx"), np.rint(8 * samples_for(twin, 64)) / 8)
    (expected,) = run_file(twin.model(), model, samples)
    np.testing.assert_array_equal(results(model, samples), expected)
    if kind != "pool of 4, 6 and 9":  # whose float32 ties, and exported multiplier, are inexact
        np.testing.assert_array_equal(*model.run_float(samples).values(), expected)
        (exported,) = run_onnx(quantized_onnx(model), {"input": model.float_input(samples)}).values()
        np.testing.assert_array_equal(exported, expected)


@pytest.mark.parametrize("scales", [(0.1,), (0.1, 0.2), (0.03, 0.18)])
def test_a_near_tie_goes_where_float32_takes_it(tmp_path, scales):
    net = Net((1, 1, 1, 256))
    x = net.input
    for scale in scales:
        x = rounded(net, x, scale)
    halves = np.arange(-128, 128).reshape(1, 1, 1, -1) * scales[-1] / 2
    model, samples = kept(net.save(tmp_path / "model.onnx"), halves.astype(np.float32))
    (expected,) = run_file(onnx.load(tmp_path / "model.onnx"), model, samples)
    np.testing.assert_array_equal(results(model, samples), expected)


UNSIGNED = {"signed": 0, "narrow": 0}
AFTER = {
    "nothing": lambda net, x, quantizer: x,
    "finer steps after a pool": lambda net, x, quantizer: quantizer(net, net.max_pool(x), 0.125, 8),
    "fewer steps": lambda net, x, quantizer: quantizer(net, x, 0.5, 3, **UNSIGNED),
    "coarser steps": lambda net, x, quantizer: quantizer(net, x, 1.0, 3),
    "coarser steps after a pool": lambda net, x, quantizer: quantizer(
        net, net.max_pool(x, 3, stride=1, pads=1), 2.0, 2
    ),
    "a ReLU": lambda net, x, quantizer: quantizer(net, net.relu(x), 0.5, 5),
}


@pytest.mark.parametrize("kind", AFTER)
def test_a_rounding_is_part_of_the_layer_before(tmp_path, kind):
    def make(quantizer):
        net = Net((1, 4, 4, 4))
        x = quantizer(net, _conv(net, quantizer(net, net.input, 0.5, 3)), 0.5, 5)
        quantizer(net, _conv(net, AFTER[kind](net, x, quantizer)), 0.25, 8)
        return net

    model, wrong = compared(make, tmp_path)
    assert (layers(model), wrong) == (["conv1", "conv2"], 0)
    samples = samples_for(make(standard)).transpose(0, 2, 3, 1)
    (exported,) = run_onnx(quantized_onnx(model), {"input": model.float_input(samples)}).values()
    np.testing.assert_array_equal(exported, results(model, samples))


@pytest.mark.parametrize(
    "activation", [lambda net, x: net.clip(x, -1, 1), lambda net, x: net.op("LeakyRelu", x)]
)
def test_a_sign_is_part_of_a_layer_whose_activation_keeps_it(tmp_path, activation):
    def make(quantizer):
        net = Net((1, 4, 4, 4))
        x = quantizer(net, activation(net, _conv(net, quantizer(net, net.input, 0.5, 3))), 1.0, 1)
        quantizer(net, _conv(net, x), 0.25, 8)
        return net

    model, wrong = compared(make, tmp_path)
    assert (layers(model), wrong) == (["conv1", "conv2"], 0)


def test_a_rounding_that_another_reader_must_not_see_stays_apart(tmp_path):
    def make(quantizer):
        net = Net((1, 4, 4, 4))
        x = quantizer(net, _conv(net, quantizer(net, net.input, 0.5, 3)), 0.5, 5)
        quantizer(net, net.add(x, quantizer(net, x, 0.5, 3, **UNSIGNED)), 0.5, 8)
        return net

    model, wrong = compared(make, tmp_path)
    assert (len(layers(model)), wrong) == (3, 0)


@pytest.mark.parametrize("bits", [2, 4])
def test_thresholds_give_the_reference_at_every_sum(tmp_path, bits):
    (node,) = compared(lambda quantizer: with_a_dead_channel(quantizer, bits), tmp_path)[0].graph.nodes
    lanes = {"pixels": 1, "in_lanes": 1, "lanes": 1}
    stage = RequantizeByThresholds(
        requantizer=node.requantizer, shape=node.shape, sum_bits=node.sum_bits, bits=bits, **lanes
    )
    low, high = code_range(node.sum_bits)
    sums = np.arange(low, high + 1).reshape(-1, 1, 1, 1).repeat(8, axis=3)
    found = node.requantizer.rounding.low + (
        sums[..., None] >= thresholds(stage.zones.requantizer, stage.sum_bits)
    ).sum(axis=-1)
    np.testing.assert_array_equal(found, node.requantizer(sums))
    assert stage.logic(built_in_families()["ultrascale-plus"]).dsp == 0


def every_rounding(quantizer):
    """Ties of both parities, channels with their own shifts, thresholds, and two roundings in a row."""
    net = Net((1, 4, 4, 4), seed=2)
    x = quantizer(net, net.input, 0.25, 6)
    x = rounded(net, net.add(x, _other(net, x)), 0.25, 3)
    weights = quantizer(net, net.constant(net.random.normal(size=(6, 4, 3, 3))), 0.5, 3)
    x = net.op("Conv", rounded(net, net.average_pool(x, 2, stride=1), 0.25), weights, pads=[1] * 4)
    gains = np.array([300, 0.3, -0.11, 0.07, 1e-4, 0.21]).reshape(6, 1, 1)
    x = rounded(net, net.op("Add", net.op("Mul", x, gains), net.random.normal(size=(6, 1, 1))), 0.125)
    x = quantizer(net, quantizer(net, _conv(net, x, 5, 0.0625), 0.25, 6), 0.5, 4)
    quantizer(net, _conv(net, x, 3), 1.0, 2, narrow=0)
    return net


def rounding_project(folder, architecture):
    samples = samples_for(every_rounding(standard), 64)
    overrides = {"board": "kv260", "architecture": architecture, "budget.dsp": 40, "calibration": samples}
    return convloom.load(every_rounding(qonnx).save(folder / "model.onnx"), overrides)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_every_rounding_is_the_same_in_amds_types(tmp_path, amd_headers, architecture):
    design = convloom.build(rounding_project(tmp_path, architecture), tmp_path / "built")
    result = make_csim(design.folder, f"HLS_INCLUDE={amd_headers}", "CXXFLAGS=-O0")
    assert (result.returncode, "PASS" in result.stdout) == (0, True), result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_the_hardware_gives_the_files_codes(tmp_path, architecture):
    twin, project = every_rounding(standard), rounding_project(tmp_path, architecture)
    samples = project.calibration
    assert check_design(project, tmp_path / "built") == []
    design = convloom.Design.open(tmp_path / "built")
    (expected,) = run_onnx(twin.model().SerializeToString(), {"input": samples[:, None]}).values()
    (found,) = design.run(samples).values()
    assert len(np.unique(expected)) == 4
    np.testing.assert_array_equal(found, expected.reshape(found.shape))
    if architecture == "stream":
        assert "ByThresholds" in (design.folder / "hls" / "stages.hpp").read_text()


def test_a_float_layer_gives_its_channels_their_own_shifts_only_beside_a_steep_one(quantized):
    def noise(gain):
        net = Net((1, 64))
        weights, bias = net.weights(8, 64, fan_in=64), np.zeros(8)
        weights[0], bias[0] = weights[0] * gain, -10 * gain  # its ReLU never lets it through
        net.dense(net.relu(net.op("Gemm", net.input, weights, bias, transB=1)), 4)
        model, samples = quantized(net)
        errors = results(model, samples) - next(iter(model.run_float(samples).values()))
        return np.abs(errors).mean(), model.graph.nodes[0].requantizer.extra_shift.any()

    (usual, is_usual_apart), (steep, is_steep_apart) = noise(1), noise(1e5)
    assert (is_usual_apart, is_steep_apart) == (False, True)
    assert steep < 1.5 * usual
