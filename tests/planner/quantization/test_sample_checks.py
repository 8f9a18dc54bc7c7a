"""Calibration data with a few samples that would set every range."""

import numpy as np
import pytest

import convloom
from convloom.compiler.planning import read_inputs
from convloom.config.settings import Input
from convloom.errors import ConvloomWarning
from convloom.network.importer import import_model
from convloom.network.storage import model_files
from convloom.planner.quantization.sample_checks import find_outliers
from tests.support.designs import project_for, samples_for
from tests.support.onnx_models import Net

pytestmark = pytest.mark.filterwarnings("error::convloom.ConvloomWarning")


def two_layers():
    net = Net((1, 4, 8, 8))
    net.conv(net.relu(net.conv(net.input, 4)), 2)
    return net


def calibration_of(net, folder, samples):
    return read_inputs(project_for(net, folder, {"calibration": samples}))[1]


@pytest.mark.parametrize("policy", ["uniform", "smallest-range", "auto"])
def test_one_wild_value_gives_the_design_of_the_other_samples(tmp_path, policy):
    def planned(samples):
        settings = {"calibration": samples, "quantization.policy": policy, "budget.dsp": 8}
        return convloom.plan(project_for(two_layers(), tmp_path, settings)).model

    samples = samples_for(two_layers(), 96)
    samples[17, 2, 3, 4] = -9999
    with pytest.warns(ConvloomWarning, match="leaves out sample 17 of the given array.*the value -9999"):
        found = planned(samples)
    assert model_files(found) == model_files(planned(np.delete(samples, 17, axis=0)))


@pytest.mark.parametrize(
    ("count", "gains"),
    [
        (96, {5: 10}),
        (96, {3: 1e30}),
        (96, {1: 20, 40: 100, 41: 500, 90: 2500}),
        (200, dict.fromkeys(range(0, 200, 11), 50)),
        (12, {0: 1000, 4: 1000, 11: 300}),
        (8, {7: 100}),
        (3, {1: 3000}),
    ],
)
def test_just_the_large_samples_are_left_out_with_their_labels(tmp_path, count, gains):
    samples = samples_for(two_layers(), count)
    for row, gain in gains.items():
        samples[row] *= gain
    with pytest.warns(ConvloomWarning, match="leaves out"):
        kept = calibration_of(two_layers(), tmp_path, {"features": samples, "labels": np.arange(count)})
    assert kept.labels.tolist() == [row for row in range(count) if row not in gains]


def test_a_sample_is_named_by_its_place_in_the_whole_set(tmp_path, monkeypatch):
    monkeypatch.setattr("convloom.compiler.planning._MAX_CALIBRATION_SAMPLES", 32)
    samples = samples_for(two_layers(), 96)
    samples[60] *= 100
    with pytest.warns(ConvloomWarning, match="leaves out sample 60 "):
        assert len(calibration_of(two_layers(), tmp_path, samples)) == 31


def test_a_value_that_is_wild_only_for_its_own_feature(tmp_path):
    net, spreads = Net((1, 8)), np.array([5000.0, *[1] * 7])
    net.dense(net.relu(net.dense(net.op("Div", net.input, spreads), 8)), 3)
    samples = samples_for(net, 64) * spreads
    samples[9, 3] = -9999
    with pytest.warns(ConvloomWarning, match="leaves out sample 9 "):
        assert len(calibration_of(net, tmp_path, samples)) == 63


def test_too_many_to_leave_out_are_named_and_kept(tmp_path):
    samples = samples_for(two_layers(), 96)
    samples[::3, 0, 0, 0] = -9999
    with pytest.warns(ConvloomWarning, match="and 27 more .* too many to leave out.*-9999"):
        assert len(calibration_of(two_layers(), tmp_path, samples)) == 96


CLEAN = {
    "normal": lambda random, shape: random.normal(size=shape),
    "Student's t": lambda random, shape: random.standard_t(2, shape),
    "Cauchy": lambda random, shape: random.standard_cauchy(shape),
    "lognormal": lambda random, shape: random.lognormal(0, 2, shape),
    "loud and quiet": lambda random, shape: (
        random.normal(size=shape) * random.lognormal(0, 1.5, (shape[0], 1))
    ),
    "mostly blank": lambda random, shape: random.exponential(size=shape) * (random.random(shape) < 0.02),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_data_keeps_its_samples_however_heavy_its_tail(tmp_path, kind):
    net, random = Net((1, 16)), np.random.default_rng(0)
    net.dense(net.input, 8)
    graph = import_model(net.save(tmp_path / "model.onnx"), Input(), None).graph
    sets = (CLEAN[kind](random, (count, 16)) for count in (8, 32, 128, 1024) for _ in range(50))
    alarms = [find_outliers(graph, graph.input.from_model(each.astype(np.float32))) for each in sets]
    # An unbounded tail will now and then give a sample that is hundreds of times any other.
    assert sum(map(bool, alarms)) <= (0 if kind == "normal" else 2)
