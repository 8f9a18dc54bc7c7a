"""A whole network on the sequencer."""

import re
import shutil

import pytest

import convloom
from convloom.compiler.open_synthesis import synthesize_with_yosys
from convloom.host.rtl.tools import CLANG, VERILATOR, YOSYS
from tests.support.designs import make_csim
from tests.support.edits import Folder
from tests.support.environment import ROOT
from tests.support.one_stage import check_sequenced
from tests.support.rtl import require, rtl_problems

pytestmark = pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")


@pytest.mark.slow
def test_the_example_at_30_frames_a_second_is_small():
    plan = convloom.plan(convloom.load(ROOT / "projects/fashion_resnet", {"optimize": "area", "min_fps": 30}))
    assert plan.frames_per_second >= 30 and plan.resources.dsp <= 8 and plan.resources.lut <= 6000


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_random_network_is_exact_and_keeps_its_plan(tmp_path, seed):
    assert check_sequenced(seed, tmp_path) == []


@pytest.mark.slow
def test_as_verilog_it_is_exact_and_takes_the_planned_resources(examples, tmp_path):
    require(CLANG, VERILATOR, YOSYS)
    design = convloom.Design.open(shutil.copytree(examples["sequenced"], tmp_path / "copy"))
    assert rtl_problems(design.folder)[0] == []
    total, planned = synthesize_with_yosys(design).total, design.plan["resources"]
    assert (total.dsp, total.lut) == (planned["dsp"], pytest.approx(planned["lut"], rel=0.15))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("channel.value() + 1 : 0", "1 : 0"),
        ("nest[Config::kOutRowJump]", "nest[Config::kOutColumnJump]"),
        ("weight_row >> Config::kWeightPageBits", "0"),
        ("Config::kSloped && kept < 0", "false"),
    ],
)
def test_a_fault_in_its_kernel_fails_the_test_bench(examples, tmp_path, right, wrong):
    folder = Folder(shutil.copytree(examples["sequenced"], tmp_path / "copy"))
    folder.edit("kernels/sequencer.hpp", re.escape(right), wrong)
    result = make_csim(folder.path)
    assert result.returncode and "FAIL" in result.stdout
