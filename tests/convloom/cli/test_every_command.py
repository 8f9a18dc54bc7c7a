"""One small model through every command. This must stay in the quick set, and fails if a command is left out."""

import json
from pathlib import Path

import numpy as np
import pytest

from convloom.cli import make_app
from tests.support.onnx_models import Net

# The fields that `synth` needs, with made-up figures. test_synthesis.py reads real reports.
CSYNTH = """<profile>
<ReportVersion><Version>2024.1</Version></ReportVersion>
<UserAssignments>
  <TopModelName>accelerator</TopModelName><Part>xc7z020clg400-1</Part>
  <TargetClockPeriod>10</TargetClockPeriod><ClockUncertainty>4</ClockUncertainty>
</UserAssignments>
<PerformanceEstimates>
  <SummaryOfTimingAnalysis><EstimatedClockPeriod>3</EstimatedClockPeriod></SummaryOfTimingAnalysis>
</PerformanceEstimates>
<AreaEstimates>
  <Resources><DSP>20</DSP><BRAM_18K>4</BRAM_18K><LUT>4321</LUT><FF>5000</FF></Resources>
  <AvailableResources><FF>106400</FF></AvailableResources>
</AreaEstimates>
</profile>"""


@pytest.fixture
def run(run):
    """It keeps the names of the commands that have succeeded."""

    def recording(command, *arguments):
        result = run(command, *arguments)
        if result[0] == 0:
            recording.succeeded.add(command)
        return result

    recording.succeeded = set()
    return recording


def test_from_a_model_to_its_results(run, tmp_path):
    net = Net((None, 3, 8, 8))
    net.dense(net.flatten(net.relu(net.conv(net.input, 4, name="[bold]first"))), 3, output="file")
    net.save(tmp_path / "model.onnx")
    np.savez("calibration.npz", images=np.random.default_rng(0).integers(0, 256, (9, 8, 8, 3), np.uint8))

    assert run("init", "model.onnx")[0] == 0
    code, out, _ = run("plan", ".", "--set", "budget.dsp=20")
    assert (code, "[bold]first" in out, "estimated" in out) == (0, True, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "calibration.npz",
        "model.onnx",
        "project.yaml",
    ]
    code, out, _ = run("build", "project.yaml", "-o", "built", "--board", "pynq-z2", "--set", "budget.dsp=20")
    assert (code, "The audit passes" in out, "PYNQ-Z2" in out) == (0, True, True)

    results = {}
    for engine in ("csim", "reference", "float"):
        assert run("run", "built", "calibration.npz", "-o", "out.npz", "--on", engine)[0] == 0
        results[engine] = np.load("out.npz")["file"]
    assert np.array_equal(results["csim"], results["reference"])
    assert np.abs(results["csim"] - results["float"]).max() < 0.05 * np.abs(results["float"]).max()

    code, _, err = run("run", "built", "calibration.npz", "-o", "calibration.npz")
    assert (code, "which this command reads" in err) == (2, True)
    code, _, err = run("eval", "built")
    assert (code, "holds no evaluation data" in err) == (2, True)
    assert json.loads(run("eval", "built", "calibration.npz", "--json")[1]).keys() == {
        "samples",
        "sqnr_db",
        "median_sqnr_db",
        "worst_sqnr_db",
        "worst_sample",
        "agreement",
    }

    assert "The audit passes" in run("audit", "built")[1]
    Path("csynth.xml").write_text(CSYNTH)
    assert "4,321" in run("synth", "built", "--report", "csynth.xml")[1]
    assert "Of 2 points, 2 fit" in run("explore", ".", "--sweep", "budget.dsp=10,20", "--jobs", 1)[1]
    assert "pynq-z2" in run("boards")[1]
    # `rtl` needs Verilator, so its quick test is in test_rtl.py, where it can skip alone.
    assert run.succeeded | {"rtl"} == {command.name for command in make_app().registered_commands}
