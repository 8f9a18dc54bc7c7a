import re

import pytest

import convloom
from convloom.config.settings import Budget, LanePins
from convloom.errors import ProjectError
from convloom.planner.lanes import Lanes
from convloom.planner.stream.search.serial_fallback import serial_fallback
from convloom.planner.target.boards import find_board
from convloom.planner.target.families import built_in_families
from convloom.planner.target.memories import Place
from tests.support.designs import project_for
from tests.support.onnx_models import Net


def residual():
    net = Net((1, 3, 16, 16))
    x = net.relu(net.conv(net.input, 8))
    x = net.relu(net.add(x, net.conv(net.relu(net.conv(x, 8)), 8)))
    net.dense(net.flatten(net.max_pool(x, 2)), 10)
    return net


@pytest.fixture
def planned(tmp_path):
    return lambda overrides=None, net=None: convloom.plan(project_for(net or residual(), tmp_path, overrides))


def test_the_figures_follow_from_the_model(planned):
    plan = planned({"budget.dsp": 100})
    weights = [8 * 27, 8 * 72, 8 * 72, 512 * 10]
    assert plan.macs == 256 * sum(weights[:3]) + weights[3]
    assert plan.weight_bytes == sum(weights)
    assert plan.ddr_bytes_per_frame == 768 + 20
    assert plan.frames_per_second == 250e6 / plan.cycles_per_frame
    assert plan.macs / 200 < plan.cycles_per_frame < 1.35 * plan.macs / 200
    assert plan.limited_by == "dsp"


def test_more_dsps_are_never_slower(planned):
    plans = [planned({"budget.dsp": dsp}) for dsp in (12, 20, 45, 100, 250, 700)]
    cycles = [plan.cycles_per_frame for plan in plans]
    assert cycles == sorted(set(cycles), reverse=True)
    assert all(plan.resources.within(plan.budget) for plan in plans)


@pytest.mark.parametrize(("key", "limit"), [("lut", 16000), ("lut", 11000), ("bram18", 4)])
def test_each_budget_holds(planned, key, limit):
    plan = planned({f"budget.{key}": limit})
    assert plan.fits
    assert plan.resources.within(plan.budget)
    assert key != "lut" or plan.limited_by in ("lut", "fifos")


def test_a_large_picture_takes_several_pixels_in_each_cycle(planned):
    net = Net((1, 1, 32, 32))
    net.conv(net.max_pool(net.relu(net.conv(net.input, 2)), 2), 2, stride=2)
    assert planned({"budget.dsp": 120}, net).cycles_per_frame <= 32 * 32 / 4


def test_no_word_is_too_wide_however_large_the_budget(planned):
    net = Net((1, 64, 6, 6))
    net.conv(net.input, 128)
    pipeline = planned({"board": "u250"}, net).pipeline
    memories = [memory for process in pipeline.processes for memory in process.stage.memories.values()]
    assert max(memory.bits for memory in [*memories, *(fifo.memory for fifo in pipeline.fifos)]) <= 4096
    assert max(memory.banks for memory in memories) > 1


def test_weights_never_go_to_uram(planned):
    net = Net((1, 900))
    net.dense(net.input, 300)
    plan = planned({"budget": {"bram18": 20, "lut": 60000}}, net)
    assert plan.fits
    assert Place.URAM not in [process.places.get("weights") for process in plan.pipeline.processes]


def test_narrow_weights_take_less_memory(planned):
    net = Net((1, 512))
    net.dense(net.input, 256)
    pins = {"layers.gemm1.lanes": {"in": 9, "out": 8}, "budget.lut": 12_000}
    for bits in (8, 5, 2):
        processes = planned(pins | {"quantization.weight_bits": bits}, net).pipeline.processes
        (rom,) = (process.stage.memories["weights"] for process in processes if "weights" in process.places)
        assert rom.bits == 72 * bits


@pytest.mark.parametrize("bits", [4, 8, 9])
def test_a_narrow_port_is_at_most_half_busy_at_any_width_of_its_values(planned, bits):
    net = Net((1, 8, 16, 16))
    net.conv(net.input, 16, 1)
    pins = {"activation_bits": bits, "lanes": {"in": 4, "out": 8, "pixels": 1}}
    plan = planned({"layers.conv1": pins, "quantization.activation_bits": bits}, net)
    for port in plan.pipeline.ports:
        assert port.bus_bits == plan.board.bus_bits or 2 * port.cycles <= plan.cycles_per_frame


def test_a_ring_takes_more_input_lanes_than_a_window_could_hold(planned):
    net = Net((1, 64, 4, 4))
    net.conv(net.input, 2)
    plan = planned({"layers.conv1.lanes": {"window": 1, "in": 64, "out": 2, "pixels": 1}}, net)
    assert "convolve_taps" in [process.stage.kernel for process in plan.pipeline.processes]


def test_four_narrow_products_share_a_dsp(planned):
    pins = {"layers.conv2.lanes": {"window": 9, "in": 2, "out": 4, "pixels": 2}}
    for bits, dsps in ((8, 72), (4, 36)):
        plan = planned(pins | {"quantization": {"weight_bits": bits, "activation_bits": bits}})
        stages = [process.stage for process in plan.pipeline.by_layer["conv2"]]
        assert [
            stage.logic(built_in_families()["ultrascale-plus"]).dsp
            for stage in stages
            if stage.role == "conv"
        ] == [dsps]


def test_spare_luts_multiply_narrow_operands_where_dsps_are_short(planned):
    narrow = {"quantization": {"weight_bits": 4, "activation_bits": 4}, "budget.dsp": 40}
    tight, roomy = (planned(narrow | {"budget.lut": lut}) for lut in (9_000, 30_000))
    assert 0.7 * 30_000 < roomy.resources.lut <= 0.9 * 30_000
    assert roomy.fabric_multipliers > 50
    assert roomy.cycles_per_frame < 0.7 * tight.cycles_per_frame


@pytest.mark.parametrize(("clock_mhz", "spends"), [(250, True), (400, False)])
def test_spare_luts_free_dsps_where_the_clock_has_time_for_their_multipliers(planned, clock_mhz, spends):
    plan = planned({"budget.dsp": 12, "clock_mhz": clock_mhz})
    arrays = sum(one.resources.dsp for one in plan.pipeline.processes if one.stage.role == "conv")
    assert (arrays > 12 - 4) == spends  # four requantizers and a sum would take six
    assert (plan.fabric_multipliers > 2) == spends  # the ports' word counts have two


def test_no_luts_are_spent_on_a_rate_that_the_dsps_reach(planned):
    pins = {"layers.conv2.lanes": {"window": 1, "in": 1, "out": 1, "pixels": 1}}
    slow, fast = (planned(pins | {"clock_mhz": clock_mhz}) for clock_mhz in (250, 400))
    assert slow.cycles_per_frame == fast.cycles_per_frame
    assert slow.area <= fast.area
    assert not any(
        one.stage.fabric_multipliers for one in slow.pipeline.processes if one.stage.role == "conv"
    )


def test_pins_are_kept_and_the_rest_is_chosen(planned):
    pins = {"conv2": {"lanes": {"window": 4, "in": 3, "out": 5, "pixels": 3}}, "conv3": {"lanes": {"out": 3}}}
    layers = {layer.name: layer for layer in planned({"layers": pins}).layers}
    assert layers["conv2"].lanes == Lanes(4, 3, 5, 3)
    assert layers["conv2"].cycles == 16 * 6 * 3 * 3 * 2
    assert layers["conv3"].lanes.outputs == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"layers.conv22.lanes.in": 1}, "did you mean 'conv2'"),
        ({"layers.conv2.lanes.window": 10}, "at most 9"),
        ({"layers.maxpool1.lanes.in": 2}, "no such setting"),
        ({"layers.add1.weight_bits": 4}, "no such setting"),
        ({"layers.conv2.tile.m": 4}, "a stream design has no such setting"),
        ({"layers.gemm1.lanes.in": 512, "quantization.activation_bits": 9}, "more than 4,096 bits"),
        ({"architecture": "tiled", "layers.conv2.lanes.in": 1}, "a tiled design has no such setting"),
        ({"board": "kv26"}, "did you mean kv260"),
        ({"budget.dsp": 2000}, "has 1,248"),
        ({"calibration": None}, "no calibration data"),
    ],
)
def test_a_setting_that_cannot_be_kept_is_refused(planned, overrides, message):
    with pytest.raises(ProjectError, match=message):
        planned(overrides)


def test_serial_fallback_folds_the_costliest_layer_window_first(quantized):
    net = Net((1, 2, 6, 6))
    net.conv(net.conv(net.conv(net.input, 4), 4), 4)
    layers = quantized(net)[0].graph.nodes

    def first_within(budget, pins=None):
        lanes = next(serial_fallback(layers, pins or {}, budget))
        return [(pin.window, pin.in_, pin.out) for pin in lanes.values()]

    assert first_within(360) == [(9, 2, 4), (9, 4, 4), (9, 4, 4)]
    assert first_within(359) == [(9, 2, 4), (1, 4, 4), (9, 4, 4)]
    assert first_within(103) == [(1, 2, 4), (1, 4, 4), (1, 4, 4)]
    assert first_within(39) == [(1, 2, 4), (1, 1, 4), (1, 4, 4)]
    assert first_within(1) == [(1, 1, 1)] * 3
    assert first_within(1, {"conv1": LanePins(window=3)})[0] == (3, 1, 1)


@pytest.mark.parametrize("budget", [{"dsp": 40}, {"dsp": 300}, {"lut": 12000}])
def test_the_optimiser_beats_serial_fallback(planned, budget):
    optimal, simple = (planned({"budget": budget, "unroll": rule}) for rule in ("optimal", "serial-fallback"))
    assert simple.resources.within(simple.budget)
    assert optimal.cycles_per_frame < simple.cycles_per_frame


@pytest.mark.slow
@pytest.mark.parametrize(
    "budget", [{"dsp": 2}, {"lut": 3000}, {"bram18": 1}, {"dsp": 3, "bram18": 1, "lut": 500}]
)
@pytest.mark.parametrize("rule", ["optimal", "serial-fallback"])
def test_the_suggested_budget_fits(planned, budget, rule):
    plan = planned({"budget": budget, "unroll": rule})
    assert not plan.fits
    assert not plan.resources.within(plan.budget)
    assert "does not fit its budget on the Kria KV260" in plan.problem.message
    first = plan.problem.remedy.split("\n")[0]
    raised = {key: int(count) for key, count in re.findall(r"raise budget\.(\w+) to (\d+)", first)}
    assert raised, plan.problem
    assert planned({"budget": budget | raised, "unroll": rule}).fits


def test_the_suggested_dsp_count_is_the_least(planned):
    (count,) = re.findall(r"budget\.dsp to (\d+)", planned({"budget.dsp": 2}).problem.remedy)
    assert not planned({"budget.dsp": int(count) - 1}).fits


def test_pins_that_break_the_budget_are_named(planned):
    plan = planned({"budget.dsp": 50, "layers.conv2.lanes": {"window": 9, "in": 8, "out": 8}})
    assert "'conv2' takes the most DSPs" in plan.problem.cause
    assert "remove the `lanes` pins" in plan.problem.remedy


def test_weights_beyond_the_chip_suggest_the_engine_or_a_board_that_holds_them(planned):
    net = Net((1, 1200))
    net.dense(net.input, 1000)
    assert planned({"board": "pynq-z2"}, net).problem.remedy == "set architecture to tiled"
    only_stream = {"board": "pynq-z2", "interface": "axis"}
    (board,) = re.findall(r"set board to (\S+)", planned(only_stream, net).problem.remedy)
    assert planned({"board": board}, net).fits


def test_the_default_budget_is_a_share_of_the_board():
    assert find_board("KV260").allowance(Budget()) == (998, 230, 51, 81984)


def test_a_board_of_the_users_own(planned, tmp_path):
    text = "name: Mine\npart: {}\ndsp_type: DSP48E1\ndsp: 90\nbram18: 100\nlut: 20800\n"
    text += "clock_mhz: 80\nbus_bits: 32\nmemory_gb_per_s: 0.01\n"
    (tmp_path / "mine.yaml").write_text(text.format("xc7a35tcpg236-1"))
    plan = planned({"board": str(tmp_path / "mine.yaml")})
    assert (plan.budget.dsp, plan.clock_mhz, plan.limited_by) == (72, 80, "bandwidth")
    assert plan.cycles_per_frame * 0.7 * 0.01e9 / 80e6 >= plan.ddr_bytes_per_frame

    (tmp_path / "mine.yaml").write_text(text.format("'x}; exit'"))
    with pytest.raises(ProjectError, match="part"):
        planned({"board": str(tmp_path / "mine.yaml")})
