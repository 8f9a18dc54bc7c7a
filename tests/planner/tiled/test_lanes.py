"""What keeps the engine's lanes busy, each on an engine that is pinned to use it."""

from unittest import mock

import pytest

import convloom
from convloom.errors import CheckError
from convloom.planner.tiled.ir.program import Operation
from convloom.planner.tiled.schedule import passes
from convloom.planner.tiled.schedule.tiles import Home
from tests.support.designs import project_for
from tests.support.engines import check_build, on_engine
from tests.support.onnx_models import Net

pytestmark = pytest.mark.filterwarnings("ignore:accuracy has collapsed", "ignore:.*calibration")
_TILED = {"architecture": "tiled"}


def planned(net, folder, overrides=None, **sizes):
    with on_engine(**sizes):
        return convloom.plan(project_for(net, folder, _TILED | (overrides or {}))).engine


def problems(net, folder, overrides=None, **sizes):
    with on_engine(**sizes):
        return check_build(project_for(net, folder, _TILED | (overrides or {})), folder)


def busy(engine, layer):
    """Less the table's words and the last drain."""
    (only,) = (each for each in engine.schedule.passes if each.work and each.layer == layer)
    array, op = engine.hardware.array, only.work.operation
    return only.busy - array.tail_cycles(op) - bool(op.filter) * op.output.blocks * array.table_words


def ragged():
    """Five lanes leave four idle in a row of 6, and three in one of 12."""
    net = Net((1, 4, 10, 12), seed=1)
    x = net.conv(net.input, 4, 1)
    x = net.add(x, net.conv(net.relu(net.conv(x, 4, name="even")), 4, (3, 5)))
    x = net.max_pool(x, 3, stride=1, pads=1)
    skip = net.conv(x, 4, 1, stride=2)
    net.conv(net.add(skip, net.conv(x, 4, stride=2, name="strided")), 4, 3, dilation=2)
    return net


def test_a_pass_wraps_from_row_to_row(tmp_path):
    # 120 pixels in 24 positions. The first two and the last two skip a kernel row of 3 steps.
    assert busy(planned(ragged(), tmp_path, pixels=5), "even") == 24 * 9 - 4 * 3
    # With five banks, two lanes of a strided position would meet in one: 5 rows of 2 positions.
    assert busy(planned(ragged(), tmp_path, pixels=5), "strided") == 10 * 10 - 2 * 3
    # Four lanes leave a bank free, which is the one that the gap of 12 pixels skips: 30 pixels in 8 positions.
    assert busy(planned(ragged(), tmp_path, pixels=4), "strided") == 8 * 10 - 3


def gated(gate_first=False):
    net = Net((1, 3, 12, 32), seed=2)
    x = net.relu(net.conv(net.input, 8, 5, stride=2, name="stem"))
    gate = net.op("Sigmoid", net.conv(net.global_average_pool(x, name="squeeze"), 8, 1))
    x = net.op("Mul", *((gate, x) if gate_first else (x, gate)), name="excite")
    net.conv(net.add(x, net.conv(x, 8)), 4, 1)
    return net


@pytest.mark.parametrize("gate_first", [False, True])
def test_squeeze_and_excite_take_one_pass_each_on_all_lanes(tmp_path, gate_first):
    engine = planned(gated(gate_first), tmp_path, pixels=4, parts=2)
    # Two blocks of 6 rows of 4 positions: a step for each, and for the product one more for its gate.
    assert (busy(engine, "squeeze"), busy(engine, "excite")) == (48, 96)
    assert engine.hardware.datapath.parts.isdisjoint({"products", "shuffles"})


def test_stacked_kernel_rows_save_steps(tmp_path):
    net = Net((1, 3, 16, 16))
    net.conv(net.input, 8, 7, stride=2, name="stem")
    apart, stacked = (planned(net, tmp_path, channels=8, stacks_rows=stacks) for stacks in (False, True))
    steps = [
        each.hardware.array.block_steps(op) * op.bundle_inputs
        for each in (apart, stacked)
        for op in each.hardware.program.operations
    ]
    assert steps == [7 * 3, 19]  # of 8 values, for rows of 21 and for 147


def test_requantizers_that_take_turns_share_their_adders(tmp_path):
    own, shared = (planned(gated(), tmp_path, pixels=2, turns=turns).hardware for turns in (1, 4))
    assert own.resources.dsp - shared.resources.dsp == 2 * (8 - 2)


def residual():
    net = Net((1, 4, 8, 8), seed=3)
    x = net.conv(net.input, 32, 1)
    for _ in range(2):
        x = net.add(x, net.conv(net.relu(net.conv(x, 4, 1)), 32, 1))
    net.conv(x, 4, 1)
    return net


_ROOM_FOR_ONE_MAP = {"pixels": 3, "map_depth": 256}  # a map of 32 channels takes 176


def test_a_sum_is_written_over_its_shortcut_where_both_have_no_room(tmp_path):
    homes = list(planned(residual(), tmp_path, **_ROOM_FOR_ONE_MAP).residency.homes.values())
    assert (homes.count(Home.OVER_SHORTCUT), homes.count(Home.DDR)) == (2, 0)
    assert Home.OVER_SHORTCUT not in planned(residual(), tmp_path, pixels=3).residency.homes.values()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("net", "overrides", "sizes"),
    [
        (ragged, {}, {"pixels": 4, "turns": 2}),
        (residual, {}, _ROOM_FOR_ONE_MAP),
        (
            gated,
            {
                "input": {"pixels": "nv12", "trained_on": "rgb", "mean": [120, 100, 90], "std": 60},
                "layers.stem.tile": {"rows": 2},
            },
            {"pixels": 3, "turns": 4, "stacks_rows": True, "load_pixels": 2},
        ),
    ],
)
def test_each_is_exact_and_keeps_its_plan(tmp_path, net, overrides, sizes):
    assert problems(net(), tmp_path, overrides, **sizes) == []


@pytest.mark.slow
def test_a_pass_that_overtakes_its_shortcut_is_caught(tmp_path):
    pieces = passes._Lister._pieces

    def uncut(lister, *arguments):
        with mock.patch.object(Operation, "lead_blocks", 99):
            return list(pieces(lister, *arguments))

    with (
        mock.patch.object(passes._Lister, "_pieces", uncut),
        pytest.raises(CheckError, match="written after it is read"),
    ):
        problems(residual(), tmp_path, **_ROOM_FOR_ONE_MAP)
