import json
import shutil

import numpy as np
import pytest

import convloom
from convloom.codegen.render import render
from convloom.errors import CheckError, DataError, ProjectError
from tests.support.designs import make_csim, project_for, samples_for
from tests.support.onnx_models import Net


def classifier():
    net = Net((1, 2, 6, 6))
    net.softmax(net.dense(net.flatten(net.relu(net.conv(net.input, 4))), 3))
    return net


@pytest.fixture
def project(tmp_path):
    return project_for(classifier(), tmp_path, {"budget.dsp": 16})


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_inputs_give_the_same_bytes_with_no_path_in_them(project, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    other = project_for(classifier(), tmp_path / "elsewhere", {"budget.dsp": 16})
    first, second = convloom.build(project, tmp_path / "one"), convloom.build(other, tmp_path / "two")
    assert contents(first.folder) == contents(second.folder)
    assert not [name for name, content in contents(first.folder).items() if str(tmp_path).encode() in content]


@pytest.mark.slow
def test_a_moved_folder_needs_nothing_else(tmp_path):
    net = classifier()
    data = {"features": samples_for(net, 20, seed=1), "labels": np.arange(20) % 3}
    (tmp_path / "sources").mkdir()
    convloom.build(
        project_for(net, tmp_path / "sources", {"budget.dsp": 16, "evaluation": data}), tmp_path / "built"
    )
    shutil.rmtree(tmp_path / "sources")
    design = convloom.Design.open(shutil.move(tmp_path / "built", tmp_path / "moved"))

    result = design.evaluate()
    assert result == design.evaluate(data, "reference")
    (scores,) = design.run(data["features"]).values()
    (exact,) = design.run(data["features"], "float").values()
    assert (scores.shape, scores.dtype) == ((20, 3), np.float32)
    assert result.top1 == (scores.argmax(axis=1) == data["labels"]).mean()
    assert result.float_top1 == (exact.argmax(axis=1) == data["labels"]).mean()
    assert result.sqnr_db == pytest.approx(
        10 * np.log10((exact**2).sum() / ((exact - scores) ** 2).sum()), abs=1e-3
    )
    with pytest.raises(DataError, match="has the label 3"):
        design.evaluate(data | {"labels": np.arange(20) % 4})


@pytest.mark.slow
def test_a_build_replaces_only_what_it_made(project, tmp_path):
    (tmp_path / "mine/notes").mkdir(parents=True)
    with pytest.raises(ProjectError, match="Convloom did not make it"):
        convloom.build(project, tmp_path / "mine", force=True)
    folder = convloom.build(project, tmp_path / "built").folder
    made = contents(folder)
    convloom.build(project, folder)

    (folder / "hls/accelerator.cpp").write_text("// mine")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ProjectError, match=r"hls/accelerator\.cpp, notes\.txt"):
        convloom.build(project, folder)
    assert (folder / "notes.txt").exists()
    with pytest.warns(convloom.ConvloomWarning, match=r"gives up hls/accelerator\.cpp, notes\.txt"):
        convloom.build(project, folder, force=True)
    assert contents(folder) == made


@pytest.mark.slow
def test_a_build_whose_code_is_wrong_fails_and_leaves_the_old_folder(project, tmp_path, monkeypatch):
    made = contents(convloom.build(project, tmp_path / "built").folder)

    def planted(file, old, new):
        def faulty(*arguments):
            files = render(*arguments)
            assert old in files[file]
            return files | {file: files[file].replace(old, new)}

        return faulty

    for fault, message in (
        (planted("hls/kernels/requantize.hpp", b") + bias", b") - bias"), "differs from the reference"),
        (planted("hls/accelerator.cpp", b"HLS dataflow", b"HLS datafow"), "fails its audit"),
    ):
        monkeypatch.setattr("convloom.compiler.contents.render", fault)
        with pytest.raises(CheckError, match=message):
            convloom.build(project, tmp_path / "built")
        assert contents(tmp_path / "built") == made
    assert sorted(path.name for path in tmp_path.iterdir()) == ["built", "model.onnx"]


@pytest.mark.slow
def test_names_stay_text(tmp_path):
    net = Net((1, 2, 4, 4), input_name="int")
    x = net.input
    for name in ("123", "a.b", "a_b", "*/ [exit] ??/", "卷积", "two\nlines\\"):
        x = net.conv(x, 2, 1, name=name, output=f"{name}:0")
    net.relu(x, output="file")
    design = convloom.build(project_for(net, tmp_path, {"budget.dsp": 16}), tmp_path / "it's $(built) é")
    assert [layer["name"] for layer in design.plan["layers"]][-2:] == ["卷积", "two\nlines\\"]
    assert list(design.run(samples_for(net))) == ["file"]
    assert make_csim(design.folder).returncode == 0


def test_the_audit_holds_the_code_to_the_budget(examples, tmp_path):
    folder = shutil.copytree(examples["every_kernel"], tmp_path / "copy")
    plan = json.loads((folder / "plan.json").read_text())
    plan["budget"]["dsp"] = plan["resources"]["dsp"] - 1
    (folder / "plan.json").write_text(json.dumps(plan))
    assert [finding.rule for finding in convloom.Design.open(folder).audit().findings] == ["over-budget"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("plan.json", b'{"format": 2}', "newer Convloom"),
        ("plan.json", b'{"format": 1}', "is damaged"),
        ("model/graph.json", b'{"format": 4}', "newer Convloom"),
        ("plan.json", b"", "damaged"),
        ("model/graph.npz", b"PK", "damaged"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(examples, tmp_path, file, content, message):
    folder = shutil.copytree(examples["every_kernel"], tmp_path / "copy")
    (folder / file).write_bytes(content)
    with pytest.raises(ProjectError, match=message):
        convloom.Design.open(folder)
