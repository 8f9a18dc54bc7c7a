import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convloom.planner.knapsack import choose, pareto, priced, shadow_prices
from convloom.planner.lanes import Lanes, lane_counts
from convloom.planner.stream.search import solver
from convloom.planner.stream.search.conv_layer import ConvLayer
from convloom.planner.stream.search.options import UNLIMITED, Bid
from convloom.planner.stream.search.solver import ANY_RATE, StreamSearch
from convloom.planner.target.boards import find_board
from convloom.planner.target.memories import max_rom_bits
from convloom.planner.target.resources import Resources, total
from tests.support.onnx_models import Net
from tests.support.random_networks import random_network

costs = st.builds(Resources, *[st.integers(0, 9)] * 4)


@given(st.lists(st.lists(costs, min_size=1, max_size=4), min_size=1, max_size=4), costs)
def test_the_knapsack_equals_brute_force(groups, spare):
    budget = spare.plus(Resources(*[3 * len(groups)] * 4))
    prices = (3.0, 1.0, 2.0, 0.5)
    fitting = [
        np.dot(total(picks), prices) for picks in itertools.product(*groups) if total(picks).within(budget)
    ]
    picks = choose(groups, budget, prices)
    if not fitting:
        assert picks is None
    else:
        chosen = total(group[pick] for group, pick in zip(groups, picks, strict=True))
        assert np.dot(chosen, prices) == min(fitting)


def test_shadow_prices_are_those_at_which_the_cheapest_choices_meet_the_budget():
    groups, prices = [[Resources(dsp=2), Resources(lut=luts)] for luts in (100, 300, 700)], (10, 1, 1, 1)
    assert shadow_prices(groups, Resources(dsp=7, lut=2000), prices) == pytest.approx(prices)
    assert shadow_prices(groups, Resources(dsp=3, lut=2000), prices) == pytest.approx((150, 1, 1, 1))
    short = shadow_prices(groups, budget := Resources(dsp=3, lut=200), prices)
    assert sum(min(priced(cost, short) for cost in group) for group in groups) > priced(budget, short)


@given(st.lists(costs, max_size=12))
def test_the_pareto_front_holds_what_nothing_beats(points):
    unbeaten = {
        point for point in points if not any(other != point and other.within(point) for other in points)
    }
    assert sorted(points[index] for index in pareto(points)) == sorted(unbeaten)


@pytest.mark.parametrize("size", [1, 7, 9, 64, 100, 1001])
def test_lane_counts_are_the_fewest_for_each_number_of_folds(size):
    assert set(lane_counts(size)) == {-(-size // folds) for folds in range(1, size + 1)}


def brute_force(search, budget):
    """Try each number of cycles in turn, with every whole number of lanes, and prune nothing."""
    for cycles in itertools.count(1):
        if not (demand := search.demand(cycles)):
            continue
        totals = np.array([search.fixed_cost(demand)])
        for layer in search.layers:
            if isinstance(layer, ConvLayer):
                node = layer.node
                sizes = node.window.taps, node.weights.shape[3], len(node.weights), node.shape.width
                every = itertools.product(*(range(1, size + 1) for size in sizes))
                options = [option for lanes in every for option in layer.with_lanes(Lanes(*lanes), demand)]
            else:
                options = layer.options(demand, Bid())
            offers = np.array(
                [cost for option in options for cost in option.costs(demand.family)], np.int64
            ).reshape(-1, 4)
            totals = np.unique((totals[:, None] + offers).reshape(-1, 4), axis=0)
            totals = totals[(totals <= budget).all(axis=1)]
        if len(totals):
            return cycles
    return None


@pytest.mark.parametrize(
    "seed", [2, 3, 4, 5, 7, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 1, 6))]
)
def test_the_search_equals_brute_force(quantized, seed):
    random = np.random.default_rng(seed)
    net = Net((1, 2, 2, 4), seed)
    x = net.relu(net.conv(net.input, int(random.choice([2, 4, 6])), (1, 3)))
    net.conv(
        x, int(random.choice([2, 4])), (int(random.integers(1, 3)), 2), stride=(1, int(random.integers(1, 3)))
    )
    search = StreamSearch(quantized(net)[0], find_board(["kv260", "pynq-z2"][seed % 2]), {})
    smallest = search.smallest(UNLIMITED).resources
    # By turns the DSPs bind and the LUTs do.
    budget = smallest.plus(Resources(int(random.integers(3, 14)), 2, 0, 700 if seed % 4 > 1 else 9000))
    outcome = search.fastest(budget)
    assert outcome.bound_cycles == brute_force(search, budget)
    assert outcome.pipeline.resources.within(budget)
    assert outcome.pipeline.cycles >= outcome.bound_cycles


@pytest.mark.parametrize("in_luts", [False, True])
def test_the_cheapest_choice_equals_that_among_all_options(quantized, monkeypatch, in_luts):
    monkeypatch.setattr(solver, "_SMALL_SHARE", 1)
    net = Net((1, 3, 4, 4))
    net.conv(net.relu(net.conv(net.input, 6, 1)), 4, (1, 3))
    search = StreamSearch(quantized(net)[0], find_board("kv260"), {}, in_luts=in_luts)
    demand, outcomes = search.demand(150), set()
    groups = [
        [cost for option in layer.options(demand, Bid()) for cost in option.costs(demand.family)]
        for layer in search.layers
    ]
    for dsps, luts in itertools.product((3, 6, 8, 9, 12), (3300, 3600, 4500, 6000)):
        budget = Resources(dsps, 6, 0, luts)
        choice = search.choose(150, budget, prices=search.prices)
        picks = choose(groups, left := budget.minus(search.fixed_cost(demand)), search.prices)
        assert (choice is None) == (picks is None) == (search.choose(150, budget) is None)
        outcomes.add(choice is None)
        if choice:
            own = [option.costs(demand.family) for option in choice.options]
            found = total(
                each[pick] for each, pick in zip(own, choose(own, left, search.prices), strict=True)
            )
            best = total(group[pick] for group, pick in zip(groups, picks, strict=True))
            assert priced(found, search.prices) == pytest.approx(priced(best, search.prices), rel=0.004)
    assert outcomes == {False, True}


def test_nothing_slower_than_a_given_rate_is_sought(quantized):
    search = StreamSearch(quantized(random_network(1))[0], find_board("kv260"), {})
    budget = Resources(dsp=60, bram18=200, uram=0, lut=80_000)
    cycles = search.fastest(budget).pipeline.cycles
    assert search.fastest(budget, max_cycles=cycles).pipeline.cycles == cycles
    assert search.fastest(budget, max_cycles=cycles - 1) is None


def test_weights_beyond_the_budget_are_refused_before_any_lanes_are_tried(quantized, monkeypatch):
    net = Net((1, 512))
    net.dense(net.input, 512)
    search = StreamSearch(quantized(net)[0], find_board("kv260"), {})
    needed = search.smallest(UNLIMITED).resources
    assert (
        search.weight_rom_bits
        == 8 * 512 * 512
        <= max_rom_bits(find_board("kv260").family, needed)
        < 1.5 * 8 * 512 * 512
    )

    monkeypatch.delattr(ConvLayer, "lower_bound")
    monkeypatch.delattr(ConvLayer, "options")
    assert search.fastest(Resources(dsp=1000, bram18=70, uram=64, lut=10_000)) is None
    # These would hold the weights alone, but not beside the stages.
    monkeypatch.delattr(ConvLayer, "grid")
    assert search.fastest(Resources(dsp=1000, bram18=110, uram=64, lut=1500)) is None


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("bits", [8, 11, 16])
def test_a_bid_gets_every_unbeaten_option_within_its_margin(quantized, monkeypatch, seed, bits):
    monkeypatch.setattr(solver, "_TRIES", 1 << 30)
    model, _ = quantized(random_network(seed), {"quantization.activation_bits": bits})
    search = StreamSearch(model, find_board(["kv260", "pynq-z2"][seed % 2]), {})
    demand = search.demand([ANY_RATE, 400, 100][seed % 3])
    layer = next(layer for layer in reversed(search.layers) if isinstance(layer, ConvLayer))
    every = [
        option for lanes in layer.grid.lanes.tolist() for option in layer.with_lanes(Lanes(*lanes), demand)
    ]

    def front(options, prices, margin):
        found = [cost for option in options for cost in option.costs(demand.family)]
        ceiling = min(priced(cost, prices) for cost in found) + margin
        return {found[index] for index in pareto(found) if priced(found[index], prices) < ceiling}

    for prices in (90, 130, 600, 1), (5000, 1, 1, 1), (1, 5000, 5000, 1):
        for margin in (0.5, 300, 3000):
            offered = layer.options(demand, Bid(UNLIMITED, prices, margin))
            assert front(offered, prices, margin) == front(every, prices, margin) != set()


def dilated_layers():
    """Their line buffers outweigh their arrays, so the bounds prune little."""
    net = Net((1, 25, 32, 64))
    net.conv(net.conv(net.input, 25, dilation=4), 26, dilation=8)
    return net


def test_a_bid_builds_a_bounded_number_of_lanes_and_stays_near_the_best(quantized, monkeypatch):
    model, board = quantized(dilated_layers())[0], find_board("kv260")

    def offered(max_tries):
        monkeypatch.setattr(solver, "_TRIES", max_tries)
        search = StreamSearch(model, board, {})
        demand, layer = search.demand(100_000), search.layers[1]
        lanes = layer._search(demand, Bid(UNLIMITED, tuple(search.prices), margin=0.1))
        options = [option for each in lanes for option in layer.with_lanes(each, demand)]
        return min(priced(cost, search.prices) for one in options for cost in one.costs(board.family)), len(
            lanes
        )

    (best, every), (found, bounded) = offered(1 << 30), offered(100)
    assert bounded == 50 and every > 75
    assert found <= 1.02 * best
