"""`optimize` and `min_fps`. benchmarks/wishes.py does the same with real networks."""

import re

import pytest

import convloom
from tests.support.designs import project_for
from tests.support.onnx_models import Net


@pytest.fixture
def plan(tmp_path):
    net = Net((1, 3, 16, 16))
    x = net.relu(net.conv(net.input, 8))
    x = net.relu(net.conv(net.add(x, net.conv(x, 8)), 16, stride=2))
    net.dense(net.flatten(net.global_average_pool(x)), 4)
    return lambda **keys: convloom.plan(project_for(net, tmp_path, {"board": "pynq-z2"} | keys))


@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_no_budget_gives_a_design_that_is_fast_enough_and_smaller(plan, architecture):
    swept = [plan(architecture=architecture, budget={"dsp": dsp}) for dsp in (14, 40, 120)]
    for rival in swept:
        found = plan(architecture=architecture, optimize="area", min_fps=rival.frames_per_second * 0.999)
        assert found.fits and found.cycles_per_frame <= rival.cycles_per_frame / 0.999
        assert found.area <= rival.area


def test_auto_takes_the_architecture_with_less_area(plan):
    plans = [plan(architecture=each, optimize="area", min_fps=100) for each in ("auto", "stream", "tiled")]
    assert plans[0].area == min(plans[1].area, plans[2].area) < max(plans[1].area, plans[2].area)
    assert "has an area of" in plans[0].reason


@pytest.mark.parametrize("goal", ["speed", "area", "latency"])
def test_a_rate_out_of_reach_is_answered_with_one_that_is_reached(plan, goal):
    keys = {"optimize": goal, "budget": {"dsp": 20}}
    problem = plan(**keys, min_fps=1e9).problem
    assert "reaches 1,000,000,000 frames/s" in problem.message
    assert plan(**keys, min_fps=float(re.search(r"at most ([\d.]+)", problem.remedy)[1])).fits


@pytest.mark.slow
def test_speed_spends_luts_at_any_cost_where_min_fps_needs_it(plan):
    keys = {"budget": {"dsp": 14}, "clock_mhz": 200}  # too fast for multipliers in LUTs
    usual = plan(**keys)
    needed = plan(**keys, min_fps=1.05 * usual.frames_per_second)
    assert needed.fits and needed.fabric_multipliers > usual.fabric_multipliers


@pytest.mark.slow
def test_the_wish_for_latency_shortens_it_and_keeps_the_rate(plan):
    fastest = plan(budget={"dsp": 60})
    quickest = plan(budget={"dsp": 60}, optimize="latency", min_fps=fastest.frames_per_second * 0.999)
    assert quickest.fits and quickest.latency_cycles < 0.97 * fastest.latency_cycles


@pytest.mark.parametrize("keys", [{}, {"unroll": "serial-fallback"}, {"architecture": "auto"}])
def test_a_budget_of_no_dsps_is_met(plan, keys):
    found = plan(budget={"dsp": 0}, **keys)
    assert found.fits and found.resources.dsp == 0 < found.fabric_multipliers


def test_an_engine_says_how_many_dsps_it_needs(plan):
    assert "and 0 are allowed" in plan(architecture="tiled", budget={"dsp": 0}).problem.message
