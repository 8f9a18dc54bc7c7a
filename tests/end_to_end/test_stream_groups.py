"""Reductions over channels, transpositions and products of two activations, in stream designs."""

import numpy as np
import pytest

import convloom
from convloom.errors import ModelError
from convloom.host.rtl.tools import VERILATOR
from convloom.planner.stream.search.conv_layer import ConvLayer
from convloom.planner.stream.search.solver import StreamSearch
from tests.support.designs import check_design, project_for
from tests.support.onnx_models import Net
from tests.support.rtl import require, rtl_problems

pytestmark = pytest.mark.filterwarnings(
    "ignore::convloom.ConvloomWarning"
)  # some samples saturate, on purpose


def normalised(channels, groups=1):
    """A softmax, a mean and a maximum over each group, and a layer normalisation."""
    net = Net((1, 3, 2, 4))
    x = net.conv(net.input, channels, 1)
    grouped = net.reshape(x, 1, groups, channels // groups, 8)
    ends = [net.reshape(net.softmax(grouped, axis=2), 1, channels, 2, 4)]
    positive = net.reshape(
        net.relu(net.conv(net.input, channels, 1)), *net.shape(grouped)
    )  # its zero is not 0
    for kind in "ReduceMean", "ReduceMax":
        ends.append(net.reshape(net.op(kind, positive, net.constant([2])), 1, groups, 2, 4))
    gain, offset = net.constant(np.linspace(1, 2, channels)), net.constant(np.zeros(channels))
    tokens = net.op("LayerNormalization", net.transpose(x, 0, 2, 3, 1), gain, offset)
    return net, [net.conv(end, 2, 1) for end in (*ends, net.transpose(tokens, 0, 3, 1, 2))]


def attention(heads, depth, tokens, rows=1):
    """Among the columns of each row. Its values are also multiplied with themselves, which transposes them."""
    net = Net((1, 3, rows, tokens))
    query, key, value = (
        net.transpose(
            net.reshape(net.conv(net.input, heads * depth, 1), heads, depth, rows, tokens), 2, 0, 3, 1
        )
        for _ in range(3)
    )
    scores = net.op("MatMul", query, net.transpose(key, 0, 1, 3, 2))
    mixed = net.op("MatMul", net.softmax(scores, axis=-1), value)
    mixed = net.op("MatMul", mixed, net.op("MatMul", net.transpose(key, 0, 1, 3, 2), value))
    return net, [
        net.conv(net.reshape(net.transpose(mixed, 1, 3, 0, 2), 1, heads * depth, rows, tokens), 2, 1)
    ]


def project(made, folder, dsp, **overrides):
    net, outputs = made
    return project_for(net, folder, {"board": "zcu102", "budget.dsp": dsp} | overrides, outputs=outputs)


def stages(plan, kernel):
    return [process.stage for process in plan.pipeline.processes if process.stage.kernel == kernel]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("channels", "groups", "dsp"),
    [(12, 2, 40), slow(12, 3, 600), slow(7, 1, 30), slow(6, 1, 1500), slow(600, 1, 60)],
)
def test_reductions_are_exact_and_keep_their_plan(tmp_path, channels, groups, dsp):
    assert check_design(project(normalised(channels, groups), tmp_path, dsp), tmp_path / "built") == []


@pytest.mark.parametrize(
    ("sizes", "dsp"), [((2, 4, 6, 2), 40), slow((1, 3, 5), 25), slow((3, 6, 2), 200), slow((1, 20, 20), 300)]
)
def test_products_are_exact_and_keep_their_plan(tmp_path, sizes, dsp):
    assert check_design(project(attention(*sizes), tmp_path, dsp), tmp_path / "built") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "made", [lambda: normalised(12, 2), lambda: attention(2, 4, 6, 2)], ids=["sums", "products"]
)
def test_they_are_exact_as_verilog(tmp_path, made):
    require(VERILATOR)
    assert rtl_problems(convloom.build(project(made(), tmp_path, 80), tmp_path / "built").folder)[0] == []


def test_a_reduction_takes_several_pixels_in_a_cycle_if_the_rate_asks_for_it(tmp_path):
    plan = convloom.plan(project(normalised(3), tmp_path, 1500, interface="axis"))
    assert plan.cycles_per_frame < 8
    assert min(stage.lanes for stage in stages(plan, "reduce_channels")) > 3


def test_one_channel_reaches_hundreds_in_narrow_beats(tmp_path):
    plan = convloom.plan(project(normalised(600), tmp_path, 30))
    assert stages(plan, "repeat_runs")
    assert max(fifo.beat.lanes for fifo in plan.pipeline.fifos) <= 16


def test_no_lanes_are_searched_if_a_product_cannot_keep_the_rate(tmp_path, monkeypatch):
    plan = convloom.plan(project(attention(1, 4, 12), tmp_path, 500))
    assert plan.cycles_per_frame == max(stage.cycles for stage in stages(plan, "transpose"))
    monkeypatch.delattr(ConvLayer, "options")
    search = StreamSearch(plan.model, plan.board, {})
    assert search.fastest(plan.budget, max_cycles=plan.cycles_per_frame - 1) is None


def test_a_constant_for_each_pixel_keeps_its_rows_and_columns(tmp_path):
    net = Net((1, 2, 3, 4))
    x = net.multiply(net.conv(net.input, 2, 1), net.random.normal(size=(1, 2, 3, 4)))
    assert check_design(project((net, [net.conv(x, 2)]), tmp_path, 12), tmp_path / "built") == []


def reflecting():
    net = Net((1, 2, 4, 4))
    padded = net.op(
        "Pad", net.conv(net.input, 2, 1), net.constant([0, 0, 1, 1] * 2), mode="reflect", name="mirror"
    )
    return net, [net.conv(padded, 2, pads=0)]


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ({"architecture": "stream"}, "remove `architecture`"),
        ({"architecture": "auto", "interface": "axis"}, "remove `interface`"),
        ({"architecture": "auto", "board": "ulx3s-85f"}, "choose a board with a memory port"),
    ],
)
def test_a_layer_that_only_the_engine_runs_is_named(tmp_path, overrides, remedy):
    with pytest.raises(ModelError, match="a stream design cannot have layer 'mirror") as raised:
        convloom.plan(project(reflecting(), tmp_path, 100, **overrides))
    assert "reflecting" in raised.value.cause
    assert remedy in raised.value.remedy and "pad with a constant" in raised.value.remedy


def test_such_a_layer_gets_the_engine_and_the_plan_says_why(tmp_path):
    plan = convloom.plan(project(reflecting(), tmp_path, 100, architecture="auto"))
    assert plan.architecture == "tiled"
    assert plan.reason.startswith("a stream design cannot have layer 'mirror") and "reflecting" in plan.reason
