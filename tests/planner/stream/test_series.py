"""A stream design is timed in pieces, so that a video-sized frame needs little memory."""

import tracemalloc

import numpy as np
import pytest

import convloom
from convloom.planner.stream import series
from convloom.planner.stream.series import Series
from convloom.planner.stream.timing import WiredStage, fifo_depths, latency
from tests.support.designs import every_kernel, project_for
from tests.support.onnx_models import Net


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink(beats=16):
        monkeypatch.setattr(series, "PIECE_BEATS", beats)
        monkeypatch.setattr(series, "_BLOCK_BEATS", 4)

    return shrink


def test_a_series_is_the_numbers_that_it_was_given(small_pieces):
    small_pieces()
    random = np.random.default_rng(0)
    values = random.choice([0, 1, 1, 9], 1001).cumsum()
    packed = Series.joining(np.array_split(values, 37))
    assert np.array_equal(np.concatenate([*packed.pieces()]), values) and packed[-1] == values[-1]
    assert len(packed.patterns) <= 3**3
    for count in (1, 5, 3000):
        bounds, beats = random.integers(-9, values[-1] + 9, count), random.integers(0, len(values), count)
        assert np.array_equal(packed.count_up_to(bounds), np.searchsorted(values, bounds, "right"))
        assert packed.count(bounds[0]) == np.searchsorted(values, bounds[0], "right")
        assert np.array_equal(packed.at(beats), values[beats])


def timed(pipeline):
    processes = [WiredStage(one.stage, one.inputs, one.outputs) for one in pipeline.processes]
    depths = fifo_depths(processes)
    return depths, latency(processes, depths)


def test_timing_in_pieces_gives_the_same_depths_and_latency(tmp_path, small_pieces):
    pipeline = convloom.plan(every_kernel(tmp_path)).pipeline
    whole = timed(pipeline)
    for beats in (16, 21):
        small_pieces(beats)
        assert timed(pipeline) == whole


def test_timing_holds_no_number_for_each_beat(tmp_path):
    net = Net((1, 3, 128, 256))
    net.conv(net.relu(net.conv(net.input, 48, 1)), 1, 1)
    pipeline = convloom.plan(project_for(net, tmp_path, {"budget.dsp": 4, "clock_mhz": 400})).pipeline
    beats = max(len(steps) for one in pipeline.processes for steps in one.stage.events().writes)
    tracemalloc.start()
    timed(pipeline)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * beats
