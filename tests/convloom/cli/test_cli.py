import json
import shutil

import numpy as np
import pytest

from tests.support.designs import samples_for
from tests.support.environment import ROOT
from tests.support.onnx_models import Net

EXAMPLE = ROOT / "projects" / "fashion_resnet"


def test_the_plans_json(run):
    code, out, _ = run("plan", EXAMPLE, "--json")
    plan = json.loads(out)
    assert (code, plan["format"], plan["fits"], plan["architecture"]) == (0, 1, True, "stream")
    assert plan["macs"] == sum(layer["macs"] for layer in plan["layers"]) == 4_071_792
    assert plan["cycles_per_frame"] == max(layer["cycles"] for layer in plan["layers"])
    assert all(("weight_bits" in layer) == (layer["macs"] > 0) for layer in plan["layers"])
    assert all(plan["resources"][key] <= plan["budget"][key] for key in ("dsp", "bram18", "uram", "lut"))
    assert {
        "latency_cycles",
        "frames_per_second",
        "ddr_bytes_per_frame",
        "weight_bytes",
        "host_ops",
    } < plan.keys()


@pytest.mark.slow
def test_the_example_keeps_its_accuracy(run, examples):
    result = json.loads(run("eval", examples["fashion_resnet"], "--json")[1])
    assert result["samples"] == 500
    assert result["top1"] >= max(0.9, result["float_top1"] - 0.01)


def test_a_design_that_does_not_fit_exits_3_and_writes_nothing(run, tmp_path):
    code, out, err = run("plan", EXAMPLE, "--json", "--set", "budget.dsp=4")
    assert (code, json.loads(out)["fits"]) == (3, False)
    assert err.startswith("error: model.onnx does not fit its budget")
    assert run("build", EXAMPLE, "-o", "built", "--set", "budget.dsp=4")[0] == 3
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ("plan", "missing.yaml"),
        ("plan", EXAMPLE / "model.onnx"),
        ("plan", EXAMPLE, "--set", "budgit.dsp=4"),
        ("plan", EXAMPLE, "--calibration", EXAMPLE / "README.md"),
        ("build", EXAMPLE, "-o", EXAMPLE / "README.md"),
        ("eval", "."),
        ("audit", "missing"),
    ],
)
def test_bad_input_exits_2_with_one_error_and_its_remedy(run, arguments):
    code, out, err = run(*arguments)
    assert (code, out, err.count("error: "), "fix: " in err) == (2, "", 1, True)


def test_a_failed_audit_exits_1(run, examples, tmp_path):
    code, out, _ = run("audit", examples["every_kernel"], "--json")
    assert (code, json.loads(out)["passed"]) == (0, True)
    top = shutil.copytree(examples["every_kernel"], tmp_path / "edited") / "hls" / "accelerator.cpp"
    top.write_text(top.read_text().replace("HLS stable", "HLS stabel"))
    code, out, _ = run("audit", "edited")
    assert (code, "hls/accelerator.cpp:" in out, "The audit fails" in out) == (1, True, True)


def test_boards(run):
    assert "xck26-sfvc784-2LV-c" in run("boards")[1]
    assert json.loads(run("boards", "--json")[1])["pynq-z2"]["dsp"] == 220


def test_fps_asks_for_the_smallest_design_or_says_what_can_be_reached(run, tmp_path):
    net = Net((1, 2, 16, 16))
    net.conv(net.relu(net.conv(net.input, 8)), 8)
    np.save(tmp_path / "samples.npy", samples_for(net))
    arguments = (
        net.save(tmp_path / "model.onnx"),
        "--board",
        "pynq-z2",
        "--calibration",
        tmp_path / "samples.npy",
    )
    code, out, _ = run("plan", *arguments, "--fps", 30, "--set", "architecture=stream")
    assert code == 0 and "A sequencer runs the layers in turn" in out
    code, _, errors = run(
        "build", *arguments, "--fps", 1e8, "--set", "budget.dsp=12", "-o", tmp_path / "built"
    )
    assert code == 3 and "the fastest reaches" in errors and not (tmp_path / "built").exists()
    assert run("plan", *arguments, "--fps", 0)[0] == 2
