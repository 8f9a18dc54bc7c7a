"""A design's rate, held against its plan."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from convloom import Design
from convloom.cli import make_app
from convloom.compiler.crosscheck import within_rate
from tests.support.edits import Folder, found, process


def copy(built, tmp_path):
    return Folder(shutil.copytree(built, tmp_path / "built"))


def test_a_slower_kernel_fails_the_command_and_is_named(residual_example, tmp_path):
    folder = copy(residual_example, tmp_path)
    folder.edit("kernels/convolve.hpp", "II=1", "II=2")
    result = CliRunner().invoke(make_app(), ["audit", str(folder.path), "--json"])
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["rule"]) == (1, "slower-than-plan")
    assert (finding["file"], finding["line"]) == folder.place("kernels/convolve.hpp", r"for \(FrameCount")
    assert "1,536 cycles and the plan has 768: convolve<n1_stem_conv>" in finding["message"]


@pytest.mark.slow
def test_a_process_with_time_to_spare_may_be_slower(residual_example, tmp_path):
    folder = copy(residual_example, tmp_path)
    folder.edit("kernels/bus.hpp", "II=1", "II=2")
    report = Design.open(folder.path).audit()
    assert (report.findings, max(one.interval for one in report.processes)) == ((), 2)


@pytest.mark.slow
def test_an_engine_names_the_process_that_changed_and_not_its_busiest(spilling_example, tmp_path):
    folder = copy(spilling_example, tmp_path)
    folder.edit("engine/rearrange.hpp", "II=1", "II=64")
    report = Design.open(folder.path).audit()
    [(rule, (file, _))] = found(report)
    assert (rule, file) == ("slower-than-plan", "hls/engine/rearrange.hpp")
    assert process(report, "Frame").iterations_per_frame < max(
        one.iterations_per_frame for one in report.processes
    )


def test_the_measure_is_the_plan_or_the_slower_rate_that_the_build_reported(residual_example):
    design = Design.open(residual_example)
    report = design.audit()

    def passes(planned, as_built=None):
        plan = design.plan | {"cycles_per_frame": planned}
        return within_rate(report, plan, {"cycles_per_frame": as_built}).passed

    assert report.cycles_per_frame == 768
    assert [passes(1000), passes(768), passes(700, as_built=768)] == [True, True, True]
    assert [passes(700), passes(700, as_built=700)] == [False, False]
