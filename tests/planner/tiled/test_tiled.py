import itertools
import re

import numpy as np
import pytest

import convloom
from convloom.config.settings import TilePins
from convloom.errors import ProjectError
from convloom.planner.target.boards import find_board
from convloom.planner.tiled.hardware.array import dense_cycles
from convloom.planner.tiled.schedule.tiles import Home, Tile, candidates, estimate, pareto_front
from convloom.planner.tiled.search.sizing import EngineSearch
from convloom.util.allocation import Lifetime, allocate
from tests.support.designs import project_for
from tests.support.engines import cramped_engine
from tests.support.onnx_models import Net


def blocks(size=28, channels=32):
    net = Net((1, 3, size, size))
    x = net.relu(net.conv(net.input, channels))
    wide = net.relu(net.conv(net.relu(net.conv(x, 4 * channels, 1)), 4 * channels, groups=4 * channels))
    x = net.add(x, net.conv(wide, channels, 1))
    x = net.relu(net.conv(x, 2 * channels, stride=2, name="last"))
    net.dense(net.flatten(net.global_average_pool(x)), 10)
    return net


@pytest.fixture
def planned(tmp_path):
    def plan(overrides=None, net=None):
        return convloom.plan(
            project_for(net or blocks(), tmp_path, {"architecture": "tiled"} | (overrides or {}))
        )

    return plan


def test_the_cycle_formula_gives_the_published_alexnet_array_its_cycles():
    """One of AlexNet's two groups on the 64 x 7 array of Zhang et al. (FPGA 2015)."""
    outputs, inputs, side, kernel = np.array(
        [(48, 3, 55, 11), (128, 48, 27, 5), (192, 256, 13, 3), (192, 192, 13, 3), (128, 192, 13, 3)]
    ).T
    cycles = dense_cycles(outputs, inputs, side**2, kernel**2, 64, 7)
    assert cycles.tolist() == [366_025, 255_150, 168_831, 127_764, 85_176]  # 1,002,946 in all


def test_the_search_beats_that_array_with_as_many_multipliers(planned):
    """It cannot choose 64 x 7 itself: the engine's arrays are square, with lanes for pixels besides."""
    net = Net((1, 3, 227, 227))
    x = net.max_pool(net.relu(net.conv(net.input, 48, 11, stride=4, pads=0)), 3, stride=2)
    x = net.max_pool(net.relu(net.conv(x, 128, 5)), 3, stride=2)
    x = net.concat(x, x)  # the third layer reads both groups
    for channels in (192, 192, 128):
        x = net.relu(net.conv(x, channels))
    plan = planned({"board": "vc707", "clock_mhz": 100, "budget.dsp": 250}, net)
    array = plan.engine.hardware.array
    assert (array.pixels, array.channels, array.multipliers) == (7, 8, 64 * 7)
    assert plan.cycles_per_frame < 1_002_946
    # Blocks of 8 outputs and of 8 inputs, 25 positions x 3 kernel rows less three in the padding, 3 columns.
    steps = {"conv3": 24 * 32 * 72 * 3, "conv4": 24 * 24 * 72 * 3, "conv5": 16 * 24 * 72 * 3}
    for layer in plan.layers[-3:]:
        assert steps[layer.name] <= layer.cycles < 1.01 * steps[layer.name]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_tile_search_equals_brute_force(planned, seed):
    random = np.random.default_rng(seed)
    net = Net((1, 3, *random.integers(6, 15, 2).tolist()))
    x = net.conv(net.input, 20)
    x = net.conv(x, 20, int(random.choice([1, 3])), stride=1 + seed % 2, groups=20 if seed % 4 == 3 else 1)
    net.conv(x, 4, 1)
    datapath = EngineSearch(planned(net=net).model, find_board("kv260"), 250, {}).families[0].datapaths[0]
    hardware, program = cramped_engine(datapath, random).hardware, datapath.program
    op, homes = program.operations[1], dict.fromkeys(program.makers, Home.DDR)

    sizes = op.output.blocks, op.bundle_inputs, op.output.height, op.output.width
    tiles = Tile(*np.array(list(itertools.product(*(range(1, size + 1) for size in sizes), (0, 1)))).T)
    cost = estimate(hardware, homes, op, tiles._replace(weights_stay=tiles.weights_stay > 0))
    every = sorted(zip(cost.cycles(hardware)[cost.possible], cost.addresses[cost.possible], strict=True))
    found = pareto_front(hardware, homes, op, candidates(hardware, op, TilePins()))
    for room in sorted({addresses for _, addresses in every}):
        choice = found.best(room)
        assert choice is not None
        assert (found.cycles[choice], found.addresses[choice]) == next(one for one in every if one[1] <= room)


@pytest.mark.slow
def test_fewer_blocks_are_never_faster(planned):
    model = planned(net=blocks(56)).model
    search, budget = EngineSearch(model, find_board("kv260"), 250, {}), planned({"budget.uram": 0}).budget
    limits = range(230, 30, -20)
    engines = [search.fastest(budget._replace(bram18=limit)) for limit in limits]
    for limit, engine in zip(limits, engines, strict=True):
        assert engine.hardware.resources.within(budget._replace(bram18=limit))
    cycles = [engine.cycles for engine in engines]
    assert cycles == sorted(cycles)
    assert cycles[-1] > 1.5 * cycles[0]


@pytest.mark.slow
def test_maps_stay_on_chip_while_they_fit_and_are_fused_when_they_do_not(planned):
    def homes(plan):
        return {layer.name: layer.tile.home for layer in plan.layers if layer.tile}

    assert set(homes(planned()).values()) <= {"chip", "fused", "results"}
    cramped = homes(planned({"budget": {"uram": 0, "bram18": 110}}, blocks(112)))
    assert "ddr" in cramped.values()
    assert cramped["conv2"] == cramped["conv3"] == "fused"


def test_the_roofline_of_a_design_worked_by_hand(planned):
    net = Net((1, 16, 16, 16))
    x = net.relu(net.conv(net.input, 32, pads=0, name="conv"))
    net.dense(net.flatten(net.max_pool(x, 2)), 64, name="dense")
    plan = planned({"budget.dsp": 132}, net)
    array, layers = plan.engine.hardware.array, {layer.name: layer for layer in plan.layers}
    assert (array.pixels, array.channels, array.parts, layers["conv"].tile.rows) == (1, 16, 4, 4)

    # 70% of the KV260's 19.2 GB/s, and 256 multipliers that each do two operations at 250 MHz.
    assert plan.roofline == pytest.approx((13.44e9, 128e9, 9.524), rel=1e-4)
    # 1,806,336 operations. Four tiles read 22 rows of 256 bytes, with 4,608 bytes of weights and 512 of
    # tables: 10,752 bytes. 3,528 steps, and in each tile 2 for the tables and 5 to drain: 3,556 cycles.
    assert layers["conv"].roofline[:3] == pytest.approx((168, 126.992e9, 126.992e9), rel=1e-4)
    # 200,704 operations. 100,352 bytes of weights, 1,024 of tables and 128 of results: 101,504 bytes.
    # 392 steps, 4 for the tables and 5 to drain: 401 cycles. The memory feeds 1.9773 x 13.44e9 a second.
    assert layers["dense"].roofline[:3] == pytest.approx((1.9773, 125.127e9, 26.575e9), rel=1e-4)
    assert (layers["conv"].roofline.bound_by, layers["dense"].roofline.bound_by) == ("compute", "memory")


def test_four_bit_weights_halve_their_traffic(planned):
    net = Net((1, 512))
    net.dense(net.relu(net.dense(net.input, 512, name="narrow")), 512)
    whole, narrow = (planned(pins, net) for pins in ({}, {"layers.narrow.weight_bits": 4}))
    assert 0.72 < narrow.ddr_bytes_per_frame / whole.ddr_bytes_per_frame < 0.79
    assert narrow.cycles_per_frame < 0.85 * whole.cycles_per_frame


def test_narrow_products_go_to_luts_when_dsps_are_short(planned):
    whole, narrow = (planned({"budget.dsp": 40, "quantization.weight_bits": bits}) for bits in (8, 4))
    assert whole.fabric_multipliers == 0 < narrow.fabric_multipliers
    assert narrow.cycles_per_frame < whole.cycles_per_frame / 2


def test_a_pinned_tile_is_kept(planned):
    plan = planned({"layers.last.tile": {"m": 32, "n": 16, "rows": 3, "cols": 7}})
    (tile,) = (layer.tile for layer in plan.layers if layer.name == "last")
    assert (tile.m, tile.n, tile.rows, tile.cols) == (32, 16, 3, 7)


def test_a_tile_of_no_whole_block_is_refused(planned):
    with pytest.raises(ProjectError, match="no tiled engine can keep the `tile` pins of 'last'"):
        planned({"layers.last.tile": {"m": 5}})


@pytest.mark.slow
def test_when_no_engine_fits_the_offered_budget_does(planned):
    plan = planned({"budget.bram18": 4})
    assert not plan.fits
    assert planned({"budget.bram18": int(re.search(r"budget.bram18\D+(\d+)", plan.problem.remedy)[1])}).fits


@pytest.mark.slow
def test_auto_says_why(planned):
    small = planned({"architecture": "auto"}, blocks(16, 8))
    tiled = planned(net=blocks(16, 8))
    assert small.architecture == "stream"
    assert small.reason == f"the best tiled design takes {tiled.cycles_per_frame:,} cycles per frame"
    net = Net((1, 2048))
    net.dense(net.input, 2048)
    large = planned({"architecture": "auto"}, net)
    assert large.architecture == "tiled"
    assert "keeps all weights on chip" in large.reason


def test_what_lives_at_once_never_overlaps_and_the_rest_is_reused():
    random = np.random.default_rng(0)
    lives = {
        key: Lifetime(key, key + int(random.integers(4)), int(random.integers(1, 50))) for key in range(60)
    }
    addresses, end = allocate(lives)
    for step in range(64):
        live = [key for key, life in lives.items() if life.first <= step <= life.last]
        used = [
            address for key in live for address in range(addresses[key], addresses[key] + lives[key].size)
        ]
        assert len(used) == len(set(used))
    assert end < sum(life.size for life in lives.values()) / 5


@pytest.mark.parametrize(("kernel", "stride"), [(5, 5), (1, 3)])
def test_the_bound_holds_where_a_fused_layer_makes_only_what_is_read(planned, kernel, stride):
    net = Net((1, 4, 14, 14))
    net.max_pool(net.conv(net.input, 32, 5), kernel, stride=stride)
    plan = planned({"budget.dsp": 20}, net)
    assert plan.bound_cycles <= plan.cycles_per_frame < 12 * plan.bound_cycles
    assert stride != kernel or plan.cycles_per_frame < 1.2 * plan.bound_cycles
