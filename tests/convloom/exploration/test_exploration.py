import csv
import json
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from PIL import Image

import convloom
from convloom.errors import ConvloomWarning, FitError
from convloom.exploration import Exploration, SweepPoint, sweep
from convloom.exploration.grid import trials
from convloom.network.importer import import_model
from convloom.planner.target.boards import built_in_boards
from tests.support.designs import samples_for
from tests.support.environment import ROOT
from tests.support.onnx_models import Net
from tests.support.quantized_models import by_onnxruntime
from tests.support.random_layers import LAYERS, layered_project

SWEEP = {"board": ["kv260", "pynq-z2"], "bits": [8, "6/8"], "budget.dsp": [1, 12]}
OPTIONS = "--board", "kv260,pynq-z2", "--sweep", "bits=8,6/8", "--sweep", "budget.dsp=1,12", "--jobs", 1


def small_net():
    net = Net((1, 3, 6, 6))
    net.dense(net.flatten(net.relu(net.conv(net.input, 4, stride=2, name="first"))), 3)
    return net


@pytest.fixture
def file(tmp_path):
    net = small_net()
    net.save(tmp_path / "model.onnx")
    np.save(tmp_path / "calibration.npy", samples_for(net, 16))
    np.savez(tmp_path / "test.npz", features=samples_for(net, 20, seed=1), labels=np.arange(20) % 3)
    (tmp_path / "project.yaml").write_text(
        "{model: model.onnx, board: kv260, architecture: stream, calibration: calibration.npy, evaluation: test.npz}"
    )
    return tmp_path / "project.yaml"


def counted(monkeypatch, name, interrupt_at=None):
    calls, function = [], getattr(sweep, name)

    def counting(*arguments):
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(sweep, name, counting)
    return calls


@pytest.mark.slow
def test_each_point_is_what_plan_and_eval_give_and_bits_are_quantized_once(file, tmp_path, monkeypatch):
    quantizations = counted(monkeypatch, "integer_model")
    points = convloom.explore(convloom.load(file), SWEEP, jobs=1).points
    assert len(quantizations) == 2
    assert [(point.board, point.fits) for point in points] == [
        (board, fits) for board in ("pynq-z2", "kv260") for fits in (False, True) * 2
    ]
    point = points[3]
    design = convloom.build(
        convloom.load(file, {"board": "pynq-z2", "budget.dsp": 12, "quantization.weight_bits": 6}),
        tmp_path / "built",
    )
    accuracy = design.evaluate()
    assert (point.bits, point.frames_per_second) == ("6/8", design.plan["frames_per_second"])
    assert {key: getattr(point, key) for key in design.plan["resources"]} == design.plan["resources"]
    assert (point.top1, point.sqnr_db) == (accuracy.top1, accuracy.sqnr_db)
    assert point.sqnr_db < points[1].sqnr_db


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_and_changed_data_starts_again(file, tmp_path, monkeypatch):
    project, folder = convloom.load(file), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        counted(patch, "choose_design", interrupt_at=3)
        convloom.explore(project, SWEEP, folder, jobs=1)
    plans = counted(monkeypatch, "choose_design")
    resumed = convloom.explore(project, SWEEP, folder, jobs=1)
    assert (resumed.resumed, len(plans)) == (3, 5)
    assert resumed.points == convloom.explore(project, SWEEP, jobs=1).points

    one = {"board": ["kv260"], "budget.dsp": [12]}
    assert convloom.explore(project, one, folder).resumed == 1
    np.save(tmp_path / "calibration.npy", np.load(tmp_path / "calibration.npy") * 2)
    assert convloom.explore(project, one, folder).resumed == 0


@pytest.mark.slow
def test_the_command_shows_the_front_and_names_the_smallest_board(file, run):
    code, out, _ = run("explore", file, *OPTIONS)
    assert (code, "Of 8 points, 4 fit" in out) == (0, True)
    with Path("exploration/points.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [bool(row["problem"]) for row in rows] == [not row["dsp"] for row in rows] == [True, False] * 4
    assert len(Image.open("exploration/front.png").getcolors(1 << 20)) > 100

    rows = json.loads(run("explore", file, *OPTIONS, "--fps", 1e9, "--json")[1])[
        "points"
    ]  # each at its fastest
    slow, fast = (max(row["frames_per_second"] or 0 for row in half) for half in (rows[:4], rows[4:]))
    assert "fast enough is the pynq-z2" in run("explore", file, *OPTIONS, "--fps", slow - 1)[1]
    code, out, _ = run("explore", file, *OPTIONS, "--fps", slow + 1, "--json")
    assert (code, json.loads(out)["smallest"]["board"]) == (0, "kv260")
    code, _, err = run("explore", file, *OPTIONS, "--fps", fast + 1)
    assert (code, "the fastest reaches" in err) == (3, True)
    code, _, err = run("explore", file, "--sweep", "budget.dsp=1")
    assert (code, "no point of the sweep fits" in err) == (3, True)


def test_policy_auto_chooses_its_bits_for_each_point(file):
    project = convloom.load(file, {"quantization": {"policy": "auto", "max_loss": 50}, "budget.dsp": 12})
    (point,) = convloom.explore(project, {"clock_mhz": [250]}).points
    plan = convloom.plan(project)
    assert (point.cycles_per_frame, point.lut) == (plan.cycles_per_frame, plan.resources.lut)
    assert point.top1 is not None


@pytest.mark.slow
def test_a_bare_quantized_model_keeps_its_own_bits(run, tmp_path):
    model = by_onnxruntime(small_net(), tmp_path)
    options = "--board", "pynq-z2", "--set", "architecture=stream", "--sweep", "budget.dsp=12"
    code, out, _ = run("explore", model, *options)
    assert (code, " own " in out, "random samples" in out) == (0, True, True)
    code, _, err = run("explore", model, *options, "--sweep", "bits=4")
    assert (code, "already quantized" in err) == (2, True)


@pytest.mark.parametrize("seed", range(len(LAYERS)))
def test_a_float_graph_with_any_layer_can_be_sent_to_a_worker(seed, tmp_path):
    settings = layered_project(
        seed, tmp_path, "stream", kinds=tuple(LAYERS)[seed : seed + 1], max_layers=1
    ).settings
    model = import_model(settings.model, settings.input, settings.outputs)
    values = np.random.default_rng(0).normal(size=(2, *model.graph.input.shape)).astype(np.float32)
    np.testing.assert_equal(
        cloudpickle.loads(cloudpickle.dumps(model)).graph.run(values), model.graph.run(values)
    )


def test_by_default_every_board_gets_three_budgets_within_the_projects_own(file):
    with pytest.warns(ConvloomWarning, match="above the usual clock of pynq-z1"):
        grid = trials(convloom.load(file, {"budget.dsp": 400, "clock_mhz": 200}).settings, {})
    budgets = {
        name: [t.settings.budget.dsp for t in grid if t.board_name == name] for name in built_in_boards()
    }
    assert (budgets["pynq-z2"], budgets["kv260"]) == ([55, 110, 220], [100, 200, 400])
    assert len(grid) == 3 * len(budgets)


def test_the_front_and_the_smallest_board():
    base = SweepPoint(
        board="small",
        clock_mhz=100,
        dsp_budget=9,
        weight_bits=8,
        activation_bits=8,
        others="",
        frames_per_second=10,
        dsp=5,
        lut=50,
        bram18=4,
        top1=0.9,
    )
    rough = replace(base, frames_per_second=20, top1=0.5)
    large = replace(base, board="=large", frames_per_second=30, dsp=8)
    beaten = [replace(base, **worse) for worse in ({"dsp": 6}, {"lut": 51}, {"uram": 1}, {"top1": 0.8})]
    points = *beaten, base, rough, replace(base, dsp=0, problem="no"), replace(base, board="=large"), large
    result = Exploration(points=points, samples=1, accuracy_data="evaluation", resumed=0)
    assert result.front == (base, rough, large)
    assert [result.smallest(20), result.smallest(20, 90)] == [rough, large]
    with pytest.raises(FitError, match="accurate enough"):
        result.smallest(1, 91)
    assert result.to_csv().splitlines()[-1].startswith("'=large,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--sweep", "budget.dsp"), "values with commas"),
        (("--sweep", "budget.dsp=1,,2"), "values with commas"),
        (("--sweep", "budget.dps=1,2"), "dsp"),
        (("--sweep", "model=a,b"), "cannot sweep 'model'"),
        (("--sweep", "bits=8,9"), "bits=9"),
        (("--sweep", "layers.frist.weight_bits=4"), "did you mean 'first'"),
        (("--board", "kv26"), "did you mean kv260"),
        (("--sweep", f"clock_mhz={'1,' * 100}1", "--sweep", f"budget.dsp={'1,' * 100}1"), "limit is 10,000"),
        (("--samples", 0), "0 samples"),
        (("--min-accuracy", 80), "--fps"),
        (("-o", ROOT / "docs"), "holds no sweep"),
        (("-o", ROOT / "README.md"), "holds no sweep"),
    ],
)
def test_a_wrong_sweep_is_refused_before_anything_is_written(file, run, options, message):
    code, _, err = run("explore", file, *options)
    assert (code, message in err, Path("exploration").exists()) == (2, True, False)


def test_a_newer_store_is_refused(file, run):
    Path("exploration").mkdir()
    Path("exploration/sweep.json").write_text('{"format": 2}')
    assert "newer Convloom" in run("explore", file)[2]
