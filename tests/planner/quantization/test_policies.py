"""The methods that keep accuracy at few bits, and the policies that choose the bits."""

from dataclasses import dataclass

import numpy as np
import pytest

import convloom
from convloom.data import open_samples
from convloom.errors import ConvloomWarning, DataError
from convloom.evaluate.evaluation import energies, sqnr_db
from convloom.network.importer import import_model
from convloom.planner.quantization.policies import automatic
from convloom.planner.quantization.policies.loss import counted_loss, expected_loss
from convloom.planner.quantization.quantizer import Methods, Quantizer
from convloom.planner.quantization.rules import compensation
from tests.support.designs import project_for, samples_for
from tests.support.onnx_models import Net


def smooth_samples(net, count, seed=0):
    """Neighbouring pixels are alike, as in pictures."""
    return samples_for(net, count, seed).cumsum(axis=2).cumsum(axis=3) / net.shape(net.input)[2]


def fresh_db(net, folder, overrides=None, **methods):
    """On samples that the quantizer has not seen."""
    settings = project_for(net, folder, overrides).settings
    model = import_model(settings.model, settings.input, None)
    tuning, fresh = (
        open_samples(smooth_samples(net, 64, seed), model.graph.input, settings.input).load().samples
        for seed in (0, 1)
    )
    integer = Quantizer(model, tuning, settings, Methods(**methods)).quantize(settings)
    (exact,), (found,) = (
        integer.run_float(fresh).values(),
        integer.run_reference(fresh).values(),
    )
    return sqnr_db(*energies(exact, found))


def chain(outputs=None):
    net = Net((1, 3, 8, 8))
    x = net.conv(net.relu(net.conv(net.relu(net.conv(net.input, 8)), 16)), 8)
    if outputs:
        net.dense(net.flatten(net.average_pool(net.relu(x), 4)), outputs)
    return net


def weight_bits(plan):
    return [layer.weight_bits for layer in plan.layers if layer.weight_bits]


@pytest.mark.parametrize("block", [1152, 40])
def test_compensation_beats_the_nearest_codes(tmp_path, monkeypatch, block):
    monkeypatch.setattr(compensation, "_BLOCK_WEIGHTS", block)
    narrow = {"quantization.weight_bits": 3}
    assert fresh_db(chain(), tmp_path, narrow) > fresh_db(chain(), tmp_path, narrow, compensation=False) + 5


@pytest.mark.parametrize(("later", "least", "most"), [(1, 50, 120), (1 / 200, 1, 8)])
def test_a_channel_is_scaled_up_only_as_far_as_the_samples_agree_on_it(tmp_path, later, least, most):
    net = Net((1, 2, 4, 4))
    net.conv(net.relu(net.op("Conv", net.input, np.ones((2, 1, 1, 1)), group=2)), 2, 1, groups=2)
    samples = np.random.default_rng(0).random((16, 2, 4, 4), np.float32)
    samples[:, 1] /= 100
    samples[8:, 1] *= later
    plan = convloom.plan(project_for(net, tmp_path, {"calibration": samples}))
    assert least <= plan.model.gains["conv1"][1] <= most


@pytest.mark.parametrize("between", ["nothing", "pool", "concat", "sum", "shuffle"])
def test_equalisation_gives_quiet_channels_their_codes(tmp_path, between):
    net = Net((1, 3, 8, 8))
    gains = np.array([300.0, 1, 1, 1]).reshape(4, 1, 1)

    def lopsided():
        return net.relu(net.op("Mul", net.conv(net.input, 4), gains))

    x = lopsided()
    if between == "pool":
        x = net.max_pool(x, 2)
    elif between == "concat":
        x, gains = net.concat(x, lopsided()), np.concatenate([gains, gains])
    elif between == "sum":
        x = net.add(x, lopsided())
    elif between == "shuffle":
        x, gains = net.op("Gather", x, [2, 0, 1], axis=1), gains[[2, 0, 1]]
    net.conv(net.relu(net.op("Conv", x, 1 / gains[..., None], group=len(gains))), 4)
    assert fresh_db(net, tmp_path, equalisation=False) < 15 < 28 < fresh_db(net, tmp_path)


def ranged_net():
    """By range the order is second, first, third; by largest weight, third comes first."""
    net = Net((1, 3, 4, 4))
    x = net.op("Conv", net.input, np.linspace(-1.0, 1.0, 9).reshape(3, 3, 1, 1), name="first")
    x = net.op("Conv", net.relu(x), np.linspace(20.0, 30.0, 9).reshape(3, 3, 1, 1), name="second")
    x = net.op("BatchNormalization", x, np.full(3, 0.1), np.zeros(3), np.zeros(3), np.ones(3))
    net.op("Conv", net.relu(x), np.linspace(-0.9, 0.9, 9).reshape(3, 3, 1, 1), name="third")
    return net


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, [8, 4, 8]),
        ({"input": {"pixels": "rgb", "divide_by": 255}}, [8, 4, 8]),
        ({"quantization.low_bits": 3, "quantization.weight_bits": 6}, [6, 3, 6]),
        ({"layers.second.weight_bits": 7}, [8, 7, 8]),
    ],
)
def test_smallest_range_looks_after_batch_norm_and_before_preprocessing(quantized, more, expected):
    model, _ = quantized(ranged_net(), {"quantization.policy": "smallest-range"} | more)
    assert [node.weight_bits for node in model.graph.nodes] == expected


def auto_project(net, folder, more=None):
    overrides = {"quantization.policy": "auto", "calibration": smooth_samples(net, 60), "budget.dsp": 24}
    return project_for(net, folder, overrides | (more or {}))


def test_auto_keeps_its_limit_on_fresh_samples_and_keeps_pins(tmp_path):
    net = chain()
    plan = convloom.plan(auto_project(net, tmp_path, {"layers.conv1.weight_bits": 7}))
    uniform = convloom.plan(auto_project(net, tmp_path, {"quantization.policy": "uniform"}))
    assert weight_bits(plan)[0] == 7
    assert plan.weight_bytes < 0.75 * uniform.weight_bytes
    assert plan.cycles_per_frame <= uniform.cycles_per_frame
    assert 0.1 < plan.to_json()["loss_check"]["loss"] <= 1
    model = plan.model
    fresh = model.model_input.from_model(smooth_samples(net, 60, seed=1))
    (exact,), (found,) = (
        model.run_float(fresh).values(),
        model.run_reference(fresh).values(),
    )
    assert sqnr_db(*energies(exact, found)) > 19


def chosen(project, cycles=lambda model: 1):
    """The integer model that `auto` picks, where a design's cycles are `cycles` of it."""
    model = import_model(project.settings.model, project.settings.input, None)
    samples = open_samples(project.calibration, model.graph.input, project.settings.input).load().samples

    def design(integer):
        size = sum(
            node.weights.size * node.weight_bits for node in integer.graph.nodes if hasattr(node, "weights")
        )
        return _Plan(integer, True, cycles(integer), size)

    return automatic.plan_automatically(model, samples, None, project.settings, design)


@dataclass
class _Plan:
    model: object
    fits: bool
    cycles_per_frame: int
    weight_bytes: int
    loss_check: object = None
    clock_mhz: float = 100


def test_auto_spends_a_looser_limit_and_puts_speed_before_memory(tmp_path):
    tight, loose = (auto_project(chain(10), tmp_path, {"quantization.max_loss": loss}) for loss in (0.5, 8))
    assert chosen(loose).weight_bytes < chosen(tight).weight_bytes

    def code_bits(model):
        return sum(encoding.bits for encoding in model.encodings.values())

    fastest, other = chosen(loose, code_bits), chosen(loose, lambda model: -code_bits(model))
    assert fastest.model.encodings["conv2"].bits < other.model.encodings["conv2"].bits == 8
    assert fastest.loss_check.loss <= 8


def test_auto_checks_on_samples_that_it_does_not_tune_on(tmp_path, monkeypatch):
    seen = {}
    for name, real in (("Quantizer", automatic.Quantizer), ("LossEstimator", automatic.LossEstimator)):

        def spy(first, samples, *others, name=name, real=real):
            seen[name] = {sample.tobytes() for sample in samples}
            return real(first, samples, *others)

        monkeypatch.setattr(automatic, name, spy)
    chosen(auto_project(chain(), tmp_path))
    assert (
        len(seen["Quantizer"]),
        len(seen["LossEstimator"]),
        seen["Quantizer"] & seen["LossEstimator"],
    ) == (40, 20, set())


def test_auto_says_when_it_cannot_meet_the_limit(tmp_path):
    with pytest.warns(ConvloomWarning, match="cannot meet max_loss 1e-06"):
        plan = convloom.plan(auto_project(chain(), tmp_path, {"quantization.max_loss": 1e-6}))
    assert weight_bits(plan) == [8, 8, 8]
    assert plan.loss_check.loss > plan.loss_check.max_loss


@pytest.mark.filterwarnings("ignore:the calibration data")
def test_auto_needs_samples_to_hold_out(tmp_path):
    with pytest.raises(DataError, match="at least 6 calibration samples, and has 3"):
        convloom.plan(auto_project(chain(), tmp_path, {"calibration": samples_for(chain(), 3)}))


@pytest.mark.parametrize("noise", [0.5, 1.0, 2.0])
def test_the_expected_loss_of_few_samples_is_near_the_counted_loss_of_many(noise):
    random = np.random.default_rng(0)
    exact = random.normal(0, 8, (100_000, 10))
    labels = (exact + random.gumbel(size=exact.shape)).argmax(axis=1)  # so the scores are true log-odds
    found = exact + random.normal(0, noise, exact.shape)
    lost = (exact.argmax(axis=1) == labels).mean() - (found.argmax(axis=1) == labels).mean()
    assert 0.6 * lost < expected_loss(exact[:100], found[:100]) < 2 * lost
    assert 0.6 * lost < counted_loss(exact, found, labels) < lost
    assert expected_loss(exact[:100], exact[:100]) == 0


def test_four_bit_weights_keep_a_real_classifier(shared):
    project = convloom.load(shared / "cases" / "resnet8.yaml", {"quantization.weight_bits": 4})
    settings = project.settings
    model = import_model(settings.model, settings.input, None)
    tuning, test = (
        open_samples(data, model.graph.input, settings.input).load()
        for data in (project.calibration, project.evaluation)
    )
    integer = Quantizer(model, tuning.samples, settings).quantize(settings)
    scores = [
        integer.graph.run(integer.encode(test.samples[rows]))[0] for rows in integer.graph.batches(len(test))
    ]
    assert (np.concatenate(scores).argmax(axis=3).ravel() == test.labels).mean() >= 0.86
