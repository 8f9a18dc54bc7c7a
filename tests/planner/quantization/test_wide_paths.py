"""The codes around a softmax and a normalisation."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convloom.codegen.qdq import quantized_onnx
from convloom.evaluate.evaluation import energies, sqnr_db
from convloom.network.importer import import_model
from convloom.network.quantized import OCTAVE_BITS, Encoding, QuantizedConv, logarithm
from convloom.network.runtime import run_onnx
from convloom.planner.planning import integer_model
from convloom.planner.quantization import wide_paths
from tests.support.designs import project_for, samples_for
from tests.support.engines import transformer_block
from tests.support.onnx_models import Net


def quantized(project):
    model = import_model(project.settings.model, project.settings.input, None)
    return integer_model(model, model.graph.input.from_model(project.calibration), project.settings)


def decibels(model, samples):
    batch = model.model_input.from_model(samples)
    (found,), (expected,) = model.run_reference(batch).values(), model.run_float(batch).values()
    return sqnr_db(*energies(expected, found))


@given(st.integers(0, 1 << 46))
def test_a_logarithm_never_falls_and_stands_for_its_count_within_half_a_step(count):
    here, after = logarithm(np.array([count, count + 1]))
    assert after - here in (0, 1)
    middle = Encoding(scale=1.0, zero=0, bits=16, is_logarithmic=True).decode(np.array(here))
    assert abs(middle - count) <= count * 0.51 / 2**OCTAVE_BITS


def test_a_logarithms_codes():
    assert logarithm(np.array([-5, 0, 127, 128, 130, 256, 1 << 20])).tolist() == [
        0,
        0,
        127,
        128,
        129,
        192,
        960,
    ]


def loud_token():
    """A few pixels are sixty times as loud as the others, on a residual path that a LayerNorm reads."""
    net = Net((1, 3, 6, 6))
    x = net.transpose(net.conv(net.input, 12), 0, 2, 3, 1)
    x = net.add(x, 60 * net.random.normal(size=(6, 6, 12)) * (np.arange(36).reshape(6, 6, 1) % 17 == 0))
    for _ in range(2):
        x = net.add(x, net.matmul(net.op("LayerNormalization", x, np.ones(12)), 12))
    net.matmul(net.op("LayerNormalization", x, np.ones(12)), 8)
    return net


def test_a_residual_path_is_wide_and_no_product_is(tmp_path):
    net = loud_token()
    project, unseen = project_for(net, tmp_path), samples_for(net, seed=1)
    model = quantized(project)
    assert {model.encodings[name].bits for name in ("add1", "add2", "add3")} == {15}
    layers = [node for node in model.graph.nodes if isinstance(node, QuantizedConv)]
    assert {node.input_bits for node in layers if node.weights[0].size > 1} == {8}
    with mock.patch.object(wide_paths, "_is_divisor", return_value=False):
        narrow = quantized(project)
    assert decibels(model, unseen) > 30 > 15 > decibels(narrow, unseen)


def test_a_pin_overrides_a_wide_path(tmp_path):
    model = quantized(project_for(loud_token(), tmp_path, {"layers.add2.activation_bits": 9}))
    assert model.encodings["add2"].bits == 9


def test_a_convolution_reads_a_narrow_copy_of_a_wide_path(tmp_path):
    net = Net((1, 3, 6, 6))
    x = net.conv(net.input, 6)
    normalised = net.op(
        "InstanceNormalization", net.add(x, net.conv(x, 6, name="reader")), np.ones(6), np.ones(6)
    )
    net.conv(normalised, 2)
    model = quantized(project_for(net, tmp_path))
    (reader,) = (node for node in model.graph.nodes if node.name == "reader")
    assert (model.encodings["conv1"].bits, reader.inputs, reader.input_bits) == (15, ("conv1/narrow",), 8)


@pytest.mark.parametrize("bits", [4, 8, 12, 16])
def test_the_factors_of_a_product_suit_the_array_at_any_width(tmp_path, bits):
    project = transformer_block(tmp_path, {"quantization.activation_bits": bits})
    model = quantized(project)
    products = [node for node in model.graph.nodes if hasattr(node, "right_shape")]
    factors = [[model.encodings[tensor] for tensor in node.inputs] for node in products]
    assert [(left.zero, right.zero, right.bits) for left, right in factors] == [(0, 0, min(bits, 8))] * 2
    assert decibels(model, project.calibration) > (25 if bits > 4 else 5)


def test_the_qdq_file_follows_the_reference(tmp_path):
    project = transformer_block(tmp_path)
    model, samples = quantized(project), project.calibration
    (found,) = run_onnx(quantized_onnx(model), {"input": samples[:, None]}).values()
    (expected,) = model.run_reference(model.model_input.from_model(samples)).values()
    assert sqnr_db(*energies(expected, found)) > 35


@pytest.mark.parametrize("zero", [128, 100])
def test_a_prequantized_attention_block(tmp_path, zero):
    """The softmax and the LayerNorm between its quantizers are left in float, and so are calibrated."""
    net = Net((1, 6, 8))

    def rounded(x, scale, zero=zero):
        return net.op(
            "DequantizeLinear", net.op("QuantizeLinear", x, scale, np.uint8(zero)), scale, np.uint8(zero)
        )

    x = rounded(net.op("LayerNormalization", rounded(net.input, 0.04), np.ones(8)), 0.03)
    scores = rounded(net.op("MatMul", x, net.transpose(x, 0, 2, 1)), 0.09)
    mixed = rounded(net.op("MatMul", rounded(net.softmax(scores), 1 / 255, 0), x), 0.03)
    net.matmul(mixed, 4)
    project = project_for(net, tmp_path)
    assert decibels(quantized(project), project.calibration) > 30
