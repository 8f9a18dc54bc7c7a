"""Constants as logic. benchmarks/wishes.py measures the real networks."""

import re
import shutil

import pytest

import convloom
from convloom.compiler.open_synthesis import synthesize_with_yosys
from convloom.host.rtl.tools import CLANG, VERILATOR, YOSYS
from tests.support.designs import check_design, make_csim, project_for
from tests.support.edits import Folder
from tests.support.one_stage import binary, random_laid_out, without_dsps
from tests.support.onnx_models import Net
from tests.support.rtl import require, rtl_problems

pytestmark = pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")


def kernels(plan):
    return [process["kernel"] for process in plan["processes"]]


def test_between_stream_ports_a_network_is_one_process_with_narrow_ports(examples):
    plan = convloom.Design.open(examples["laid_out_ports"]).plan
    assert (kernels(plan), plan["fifos"], plan["cycles_per_frame"]) == (["run_logic_between_ports"], [], 1)
    assert [port["bus_bits"] for port in plan["ports"]] == [64, 64]
    assert plan["resources"]["dsp"] == plan["fabric_multipliers"] == 0


def test_a_binary_value_takes_one_bit_and_a_product_no_multiplier(tmp_path):
    plan = convloom.plan(binary(tmp_path))
    arrays = [each.stage.constants() for each in plan.pipeline.processes if each.stage.role == "conv"]
    assert [(each["weight_bits"], each["bits"], each["lut_product"]) for each in arrays] == [
        (2, 4, 1),
        (1, 1, 2),
        (1, 1, 2),
    ]
    assert plan.resources.dsp == 0 and not any(
        each.stage.fabric_multipliers for each in plan.pipeline.processes if each.stage.role == "conv"
    )


def test_a_binary_layer_keeps_pins_that_leave_spare_lanes(tmp_path):
    name = [layer.name for layer in convloom.plan(binary(tmp_path)).layers if layer.lanes][1]
    plan = convloom.plan(binary(tmp_path, {f"layers.{name}.lanes.in": 14}))
    assert [layer.lanes.inputs for layer in plan.layers if layer.name == name] == [14]


@pytest.mark.slow
def test_a_binary_network_is_exact_and_keeps_its_plan(tmp_path):
    assert check_design(binary(tmp_path), tmp_path / "built") == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_so_is_a_random_network_that_is_laid_out(tmp_path, seed):
    assert check_design(random_laid_out(seed, tmp_path), tmp_path / "built") == []
    assert (tmp_path / "built/hls/netlist.hpp").exists()


@pytest.mark.slow
def test_so_is_a_large_picture_whose_layers_are_logic(tmp_path):
    net = Net((1, 2, 40, 40))
    x = net.op("Tanh", net.conv(net.relu(net.conv(net.input, 4, dilation=2)), 4, groups=2))
    net.conv(x, 2, 1)
    overrides = {"optimize": "area", "min_fps": 150_000, "budget.dsp": 0, "interface": "axis"}
    assert check_design(project_for(net, tmp_path, overrides), tmp_path / "built") == []
    assert kernels(convloom.Design.open(tmp_path / "built").plan).count("run_logic") == 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_so_is_a_random_network_without_dsps(tmp_path, seed):
    assert check_design(without_dsps(seed, tmp_path), tmp_path / "built") == []
    assert convloom.Design.open(tmp_path / "built").audit().resources.dsp == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["laid_out", "laid_out_ports", "binary"])
def test_as_verilog_it_is_exact_and_takes_the_planned_luts(examples, tmp_path, name):
    require(CLANG, VERILATOR, YOSYS)
    design = convloom.Design.open(shutil.copytree(examples[name], tmp_path / "copy"))
    assert rtl_problems(design.folder)[0] == []
    total = synthesize_with_yosys(design).total
    assert (total.dsp, total.lut) == (0, pytest.approx(design.plan["resources"]["lut"], rel=0.15))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "right", "wrong"),
    [
        ("laid_out_ports", "logic.hpp", "is_tie ? kMask - 1 : kMask", "kMask"),
        ("laid_out", "logic.hpp", "right > result", "right < result"),
        ("binary", "products.hpp", "weight ^ operand", "weight & operand"),
        ("binary", "products.hpp", "if (weight < 0)", "if (weight > 0)"),
    ],
)
def test_a_fault_in_these_kernels_fails_the_test_bench(examples, tmp_path, name, file, right, wrong):
    folder = Folder(shutil.copytree(examples[name], tmp_path / "copy"))
    folder.edit(f"kernels/{file}", re.escape(right), wrong)
    result = make_csim(folder.path)
    assert result.returncode and "FAIL" in result.stdout
