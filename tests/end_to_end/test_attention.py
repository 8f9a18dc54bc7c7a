"""Attention and normalisation on the engine. benchmarks/attention.py builds the real networks."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import convloom
from convloom.host.rtl.compiler import compile_core
from convloom.host.rtl.tools import CLANG
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.isa import pass_instructions
from convloom.planner.tiled.search import arrays
from tests.support.designs import extreme_samples, make_csim, project_for
from tests.support.edits import Folder
from tests.support.engines import check_engine, transformer_block
from tests.support.onnx_models import Net
from tests.support.random_layers import LAYERS, layered_project
from tests.support.rtl import require

pytestmark = pytest.mark.filterwarnings("ignore:.*calibration", "ignore:.*onnxruntime on the board")

KINDS = (*list(LAYERS)[list(LAYERS).index("normalisation") :], "matrix_product")
TILED = {"architecture": "tiled", "budget.dsp": 600}


def test_a_transformer_block_is_exact_and_keeps_8_bit_words(examples, tmp_path):
    design = convloom.Design.open(examples["transformer"])
    samples = extreme_samples(transformer_block(tmp_path).calibration)
    (found,), (expected,) = (design.run(samples, on).values() for on in ("csim", "reference"))
    np.testing.assert_array_equal(found, expected)
    assert "int kBits = 8;" in (design.folder / "hls/sizes.hpp").read_text()


@pytest.mark.slow
def test_a_product_of_activations_runs_at_a_convolutions_rate(tmp_path):
    net = Net((1, 128, 1, 256))
    queries, keys = (net.reshape(net.conv(net.input, 128, 1, name=name), 1, 2, 64, 256) for name in "qk")
    scores = net.op("MatMul", net.transpose(queries, 0, 1, 3, 2), keys, name="scores")
    net.op("MatMul", scores, net.transpose(keys, 0, 1, 3, 2))
    plan = convloom.plan(project_for(net, tmp_path, TILED))
    rates = {layer.name: layer.macs / layer.cycles for layer in plan.layers if layer.macs}
    assert rates["scores"] > 0.85 * plan.engine.hardware.array.multipliers


def test_a_network_without_these_layers_has_none_of_their_parts(tmp_path):
    net = Net((1, 3, 8, 8))
    x = net.relu(net.conv(net.input, 8))
    net.conv(net.add(x, net.conv(x, 8)), 4)
    datapath = convloom.plan(project_for(net, tmp_path, TILED)).engine.hardware.datapath
    assert not any(datapath.extra_parts.values())
    assert datapath.pass_instructions == pass_instructions(1) < pass_instructions(1, has_extras=True)


def test_more_slots_save_loads_of_lookup_tables(tmp_path):
    net = Net((1, 4, 4, 4))
    x = net.input
    for kind in ("Tanh", "Sin") * 3:
        x = net.op(kind, net.clip(net.conv(net.multiply(x, 50.0), 4), -1, 1))
    net.conv(x, 2)
    hardware = convloom.plan(project_for(net, tmp_path, TILED)).engine.hardware

    def loads(slots):
        engine = Engine.plan(replace(hardware, datapath=replace(hardware.datapath, lookup_slots=slots)), {})
        return sum(pass_.lookup_entries > 0 for pass_ in engine.schedule.passes)

    assert (hardware.datapath.lookup_slots, loads(1), loads(2)) == (2, 6, hardware.datapath.lookup_tables)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(7), 12])  # 12 joins a wide branch and a narrow one
def test_a_random_engine_with_these_layers_is_exact_and_keeps_its_plan(tmp_path, seed):
    assert check_engine(seed, tmp_path, layered_project(seed, tmp_path, "tiled", KINDS, max_layers=2)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("drain.hpp", "(1 << (kPlaneBits - 1))", "0"),
        ("step_input.hpp", "idle >= Config", "idle > Config"),
        ("reduction.hpp", "left > right ? left", "left < right ? left"),
        ("step_input.hpp", "channel - pixel", "channel - pixel - 1"),
    ],
)
def test_a_fault_in_a_new_part_fails_the_test_bench(examples, tmp_path, file, right, wrong):
    folder = Folder(shutil.copytree(examples["transformer"], tmp_path / "copy"))
    folder.edit(f"engine/{file}", re.escape(right), wrong)
    result = make_csim(folder.path)
    assert result.returncode and "FAIL" in result.stdout


@pytest.mark.slow
def test_a_product_that_is_both_rounded_and_reduced_takes_one_dsp_in_the_verilog(tmp_path, monkeypatch):
    require(CLANG)
    monkeypatch.setattr(arrays, "_PARTS", [1])  # so that a pixel has several requantizers
    net = Net((1, 4, 1, 2))
    net.conv(net.softmax(net.conv(net.input, 4, 1), axis=1), 4, 1)
    design = convloom.build(project_for(net, tmp_path, TILED | {"budget.dsp": 24}), tmp_path / "built")
    files = compile_core(design.folder / "hls", design.plan["clock_mhz"]).verilog.files
    instances = sum(
        text.count("  convloom_dsp #") for name, text in files.items() if name.startswith("accelerator")
    )
    assert instances == design.plan["resources"]["dsp"]
