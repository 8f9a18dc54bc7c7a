"""Models that are given in memory, and results that show as tables."""

import xml.etree.ElementTree as ET

import onnx
import pytest

import convloom
from tests.support.designs import project_for, samples_for
from tests.support.onnx_models import Net

NAME = "<img src=x> & $co$"


class Exported:
    """What torch.onnx.export returns."""

    def __init__(self, model):
        self._model = model

    @property
    def model_proto(self):
        return self._model


@pytest.fixture
def net():
    net = Net((1, 2, 4, 4))
    net.dense(net.flatten(net.relu(net.conv(net.input, 4, name=NAME))), 3)
    return net


def settings(net):
    return {"board": "kv260", "architecture": "stream", "budget.dsp": 8, "calibration": samples_for(net)}


def cells(result):
    return [each.text for each in ET.fromstring(result._repr_html_()).iter() if each.tag in ("td", "p")]


@pytest.mark.parametrize("wrap", [lambda model: model, Exported])
def test_a_model_in_memory_plans_as_its_file_does(net, tmp_path, wrap):
    expected = convloom.plan(project_for(net, tmp_path, settings(net))).to_json()
    project = convloom.load(wrap(model := net.model()), settings(net))
    model.Clear()
    assert convloom.plan(project).to_json() == expected


def test_it_may_replace_the_model_of_a_project_file(net, tmp_path):
    (tmp_path / "project.yaml").write_text("model: absent.onnx\nboard: kv260\n")
    project = convloom.load(tmp_path, settings(net) | {"model": net.model()})
    assert convloom.plan(project).layers[0].name == NAME


@pytest.mark.slow
def test_it_builds_and_is_explored_by_workers(net, tmp_path):
    project = convloom.load(net.model(), settings(net))
    for _ in range(2):  # the second replaces a folder
        design = convloom.build(project, tmp_path / "built")
    evaluation = design.evaluate(project.calibration, "reference")
    assert f"{evaluation.sqnr_db:.1f} dB" in cells(evaluation)
    assert NAME in cells(design.layer_errors(project.calibration))
    sweep = convloom.explore(project, {"budget.dsp": [8, 16]}, tmp_path / "sweep", jobs=2)
    assert [point.fits for point in sweep.points] == [True, True]


def test_errors_name_the_model_or_say_what_to_give(net, tmp_path):
    onnx.save(net.model(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    for model, expected in [
        (None, "dynamo=True"),
        (net, "cannot load an object of type Net"),
        (onnx.ModelProto(), r"in-memory\.onnx is not an ONNX model"),
        (onnx.load(tmp_path / "m.onnx", load_external_data=False), "external file"),
    ]:
        with pytest.raises(convloom.ConvloomError, match=expected):
            convloom.plan(convloom.load(model, settings(net)))
    with pytest.raises(convloom.ConvloomError, match=r"no board is chosen for in-memory\.onnx"):
        convloom.load(net.model())


@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_a_plans_table_keeps_names_as_text(net, architecture):
    plan = convloom.plan(
        convloom.load(net.model(), settings(net) | {"architecture": architecture, "budget.dsp": 20})
    )
    assert {NAME, f"{plan.resources.lut:,}", f"{plan.layers[0].cycles:,}"} <= set(cells(plan))


def test_a_plan_that_does_not_fit_shows_its_problem(net):
    plan = convloom.plan(convloom.load(net.model(), settings(net) | {"budget.lut": 100}))
    assert cells(plan)[0] == str(plan.problem)
