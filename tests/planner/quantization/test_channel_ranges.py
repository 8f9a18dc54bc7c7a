"""Statistics by channel, and the ranges and gains that follow from them."""

import numpy as np
import pytest

from convloom.config.settings import Input
from convloom.data import Dataset
from convloom.evaluate.layer_errors import layer_errors
from convloom.network.importer import import_model
from convloom.network.quantized import Lookup
from convloom.planner.quantization import calibration, quantizer
from convloom.planner.quantization.rules.compensation import Windows, compensated, steady_errors
from tests.support.onnx_models import Net
from tests.support.quantized_models import accuracy_db

FOUR_BITS = {"quantization.activation_bits": 4}


def by_channel(*values):
    return np.array(values, float).reshape(-1, 1, 1)


def test_extremes_and_means_are_exact_though_only_some_values_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_DRAWN_VALUES", 600)
    net = Net((1, 3, 8, 8))
    net.conv(net.input, 2)
    graph = import_model(net.save(tmp_path / "model.onnx"), Input(), None).graph
    samples = np.random.default_rng(0).normal([0, 10, -20], 1, (37, 8, 8, 3)).astype(np.float32)
    seen = calibration.calibrate(graph, samples, Input())[graph.input.tensor].scaled(np.array([2.0, 1, 1]))
    rows = samples.reshape(-1, 3) * [2, 1, 1]
    assert len(seen.drawn) < len(rows) / 10
    assert np.array_equal(seen.channel_highs, rows.max(axis=0, initial=0))
    assert np.array_equal(seen.channel_lows, rows.min(axis=0, initial=0))
    assert seen.channel_means == pytest.approx(rows.mean(axis=0), abs=1e-4)
    assert seen.drawn.std(axis=0) == pytest.approx([2, 1, 1], rel=0.2)


def squeeze_and_excite(function, gate_sums):
    """Two loud channels are nearly shut, and two quiet ones are open."""
    net = Net((1, 4, 8, 8), seed=1)
    x = net.relu(net.op("Mul", net.conv(net.input, 4), by_channel(60, 60, 1, 1)))
    sums = net.op("Conv", net.global_average_pool(x), net.random.normal(0, 1e-4, (4, 4, 1, 1)), gate_sums)
    net.conv(net.multiply(x, net.op(function, sums)), 4, 1)
    return net


def test_a_hard_gate_is_its_convolutions_clip_and_frees_the_gains_of_the_gated_map(quantized, tmp_path):
    net = squeeze_and_excite("HardSigmoid", np.array([-2.42, -2.41, 2.0, 4.0]))
    model, samples = quantized(net)
    assert not any(isinstance(node, Lookup) for node in model.graph.nodes)
    assert accuracy_db(model, samples) > 35
    graph = import_model(tmp_path / "model.onnx", Input(), None).graph
    assert min(layer_errors(graph, model, Dataset(samples, None, "samples"), 8).levels.values()) > 30
    (table,) = {node.name for node in graph.nodes} - set(model.graph.shapes)
    kept, _ = quantized(net, {f"layers.{table}.activation_bits": 8})
    assert table in kept.graph.shapes and accuracy_db(kept, samples) < 30


def test_a_curved_gate_keeps_its_table_and_the_map_meets_the_product_half_way(quantized):
    model, samples = quantized(squeeze_and_excite("Sigmoid", np.array([-4.15, -4.15, 2.0, 4.0])))
    assert any(isinstance(node, Lookup) for node in model.graph.nodes)
    assert 3 < model.gains["conv1"][3] < 30 and accuracy_db(model, samples) > 22


def test_a_channel_too_quiet_for_a_ramps_table_takes_the_line_beyond_it(quantized, monkeypatch):
    net = Net((1, 2, 12, 12))
    x = net.op("Conv", net.input, by_channel(20, 0.02)[..., None], np.array([0, 0.15]), group=2)
    net.op("Conv", net.op("HardSwish", x), by_channel(1e-3, 100)[..., None], np.array([0, -7.9]), group=2)
    straight = accuracy_db(*quantized(net))
    monkeypatch.setattr(quantizer, "straightened", lambda graph, _: (graph, {}))
    assert straight > accuracy_db(*quantized(net)) + 12


@pytest.mark.parametrize("has_relu", [True, False])
def test_a_branch_has_no_codes_for_what_the_relu_after_its_sum_removes(quantized, has_relu):
    net = Net((1, 4, 8, 8))
    total = net.add(net.op("Mul", net.conv(net.input, 4, name="branch"), by_channel(20)), net.input)
    net.conv(net.relu(total) if has_relu else total, 4)
    model, samples = quantized(net, FOUR_BITS)
    assert (model.encodings["branch"].zero < -5) == has_relu
    assert accuracy_db(model, samples) > (19 if has_relu else 14)


@pytest.mark.parametrize(("pins", "bits"), [({}, 8), ({"layers.pool.activation_bits": 4}, 4)])
def test_the_means_of_a_whole_map_keep_8_bits_unless_pinned(quantized, pins, bits):
    net = Net((1, 4, 6, 6))
    x = net.relu(net.conv(net.input, 4, name="map"))
    net.dense(net.flatten(net.global_average_pool(x, name="pool")), 3)
    encodings = quantized(net, FOUR_BITS | pins)[0].encodings
    assert (encodings["map"].bits, encodings["pool"].bits) == (4, bits)


@pytest.mark.parametrize(("earlier", "later", "code"), [(1.5, 1.5, 75), (2.0, 1.0, 50)])
def test_a_fit_is_kept_only_if_both_halves_of_the_samples_show_it(earlier, later, code):
    found = np.random.default_rng(0).normal(size=(1, 2000, 1)).astype(np.float32)
    exact = found * np.repeat([earlier, later], 1000).astype(np.float32)[:, None]
    codes = compensated(np.full((1, 1, 1, 1), 50.0), Windows(exact, found), np.ones(1), 127)
    assert codes.item() == pytest.approx(code, abs=1)


def test_a_bias_cancels_a_constant_channels_error_but_not_that_of_a_few_large_values():
    exact = np.zeros((1, 100, 2), np.float32)
    exact[0, :, 0], exact[0, :2, 1] = 0.9, 50
    found = np.where(exact > 1, 45, np.ceil(exact))
    assert (found - exact).mean(axis=1)[0] == pytest.approx([0.1, -0.1], abs=1e-4)
    assert steady_errors(Windows(exact, found))[0] == pytest.approx([0.1, 0], abs=0.003)
