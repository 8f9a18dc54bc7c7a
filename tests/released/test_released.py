"""What users stored with 4c51177, and wrote against it, keeps working. record.py made the files here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import convloom
from tests.released.surface import surface
from tests.support.environment import ROOT

HERE = Path(__file__).parent
NAMES = "stream", "tiled", "branching", "every_pass", "came_quantized"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(HERE / "folders.tar.xz", folder)
    return folder


def figures(folder):
    return json.loads((folder / "figures.json").read_text())


@pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")  # some samples saturate, on purpose
@pytest.mark.parametrize("on", ["reference", "csim", "float"])
@pytest.mark.parametrize("name", NAMES)
def test_a_folder_gives_the_outputs_that_it_gave(released, name, on):
    folder = released / name
    design, samples = convloom.Design.open(folder / "built"), np.load(folder / "samples.npy")
    found, given = design.run(samples, on), np.load(folder / ("float.npz" if on == "float" else "csim.npz"))
    assert list(found) == list(given)
    for key, values in given.items():
        # onnxruntime's float results differ between processors, those of a host tail too.
        tolerance = 1e-4 if on == "float" else 1e-6 if design.plan["host_ops"] else 0
        np.testing.assert_allclose(found[key], values, rtol=0, atol=tolerance * np.abs(values).max())
    if on != "float":
        scores, before = design.evaluate(samples[:8], on).to_json(), figures(folder)["eval"]
        assert {key: scores[key] for key in before} == pytest.approx(before, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_folder_passes_its_audit(released, name):
    found, before = convloom.Design.open(released / name / "built").audit(), figures(released / name)["audit"]
    assert found.findings == ()
    # That release's audit left out an engine's bus adapters.
    share = 0.03 if before["region_cycles"] else 0
    assert found.cycles_per_frame == pytest.approx(before["cycles_per_frame"], rel=share)
    assert (found.ddr_bytes_per_frame, found.resources.dsp) == (
        before["ddr_bytes_per_frame"],
        before["resources"]["dsp"],
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_traces_its_layers(released, name):
    design = convloom.Design.open(released / name / "built")
    traced = {
        layer.name for layer in design.layer_errors(np.load(released / name / "samples.npy")[:8]).layers
    }
    assert traced >= {layer["name"] for layer in design.plan["layers"] if layer["macs"]}


@pytest.mark.slow
def test_a_project_is_built_and_swept_again_over_its_old_folders(released, tmp_path):
    folder = shutil.copytree(released / "came_quantized", tmp_path / "project")
    project, old = convloom.load(folder), convloom.Design.open(folder / "built").evaluate(on="reference")
    new = convloom.build(project, folder / "built").evaluate(on="reference")
    assert (new.samples, new.top1, new.float_top1) == (8, old.top1, old.float_top1)
    sweep = convloom.explore(project, {"budget.dsp": [10]}, folder / "sweep")
    assert (folder / "sweep/points.csv").read_text() == sweep.to_csv()


def test_every_export_command_flag_and_json_key_remains(released, tmp_path):
    promised = (HERE / "surface.txt").read_text().splitlines()
    found = surface(released / "came_quantized", tmp_path)
    assert [line for line in promised if line not in found] == []


@pytest.mark.parametrize(
    ("name", "expected"), [("stream", "its weights are in the bitstream"), ("tiled", "an earlier release")]
)
def test_a_folder_says_why_its_hardware_cannot_be_reused(released, tmp_path, name, expected):
    project = convloom.load(ROOT / "projects/fashion_resnet")
    with pytest.raises(convloom.ConvloomError, match=expected):
        convloom.build(project, tmp_path / "new", hardware=released / name / "built")
