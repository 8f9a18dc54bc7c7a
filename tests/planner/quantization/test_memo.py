"""A second plan finds its integer model in the cache, unless something that shapes it has changed."""

import os
import warnings

import pytest

import convloom
from convloom.errors import ConvloomWarning
from convloom.network.storage import model_files
from convloom.planner.quantization import memo, quantizer
from convloom.util import cache
from tests.support.designs import project_for, samples_for
from tests.support.onnx_models import Net


def small_net(outputs=4):
    net = Net((1, 8))
    net.dense(net.relu(net.dense(net.input, 8)), outputs)
    return net


@pytest.fixture
def calibrations(tmp_path, monkeypatch):
    """One item for each. Each warns."""
    monkeypatch.setenv("CONVLOOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(memo, "_MIN_VALUES", 0)
    calls, calibrate = [], quantizer.calibrate

    def counted(*arguments):
        calls.append(warnings.warn("a doubt", ConvloomWarning, stacklevel=1))
        return calibrate(*arguments)

    monkeypatch.setattr(quantizer, "calibrate", counted)
    return calls


def planned(folder, settings=(), net=None):
    with pytest.warns(ConvloomWarning, match="a doubt"):
        return convloom.plan(
            project_for(net or small_net(), folder, {"architecture": "stream", **dict(settings)})
        )


@pytest.mark.parametrize("policy", ["uniform", pytest.param("auto", marks=pytest.mark.slow)])
def test_another_budget_board_and_clock_get_the_same_model(tmp_path, calibrations, policy):
    settings = {"quantization.policy": policy}
    first = planned(tmp_path, settings)
    calibrations.clear()
    again = planned(tmp_path, settings)
    assert model_files(again.model) == model_files(first.model) and again.to_json() == first.to_json()
    other = planned(tmp_path, settings | {"budget.dsp": 4, "board": "zcu102", "clock_mhz": 100})
    assert not calibrations and other.resources.dsp <= 4 < first.resources.dsp


def test_another_model_sample_width_or_release_is_quantized_anew(tmp_path, calibrations, monkeypatch):
    planned(tmp_path)
    samples = samples_for(small_net(), 32)
    nudged = samples.copy()
    nudged.flat[-1] += 0.01
    changes = [{"calibration": samples}, {"calibration": nudged}, {"quantization.weight_bits": 6}]
    for settings, net in [*((each, None) for each in changes), ({}, small_net(5))]:
        calibrations.clear()
        planned(tmp_path, settings, net)
        assert calibrations
    calibrations.clear()
    monkeypatch.setattr(memo, "_code_digest", lambda: b"later")
    planned(tmp_path)
    assert calibrations


def test_a_damaged_or_unusable_cache_counts_as_empty(tmp_path, calibrations, monkeypatch):
    first = planned(tmp_path)
    [entry] = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    for folder in (entry.parent, entry / "below-a-file"):
        calibrations.clear()
        monkeypatch.setenv("CONVLOOM_CACHE", str(folder))
        assert model_files(planned(tmp_path).model) == model_files(first.model) and calibrations


def test_the_files_longest_unused_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVLOOM_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_KEPT_BYTES", 25)
    for age, digit in enumerate("abc"):
        os.utime(cache.keep_file(digit * 64, lambda path: path.write_bytes(bytes(10))), (age, age))
    assert [bool(cache.find_file(digit * 64)) for digit in "abc"] == [False, True, True]
