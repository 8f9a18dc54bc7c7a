"""From a detector's file to boxes: `init`, `run`, `eval`, the report, the driver and the camera front."""

import io
import json
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import convloom
from convloom.errors import ProjectError
from convloom.evaluate.evaluation import Evaluation, accuracy_fault
from tests.support.designs import check_design, project_for
from tests.support.detectors import NAMES, detector_project, save_detector, scenes
from tests.support.engines import on_cramped_engine
from tests.support.environment import ROOT
from tests.support.onnx_models import Net
from tests.support.random_networks import pick
from tests.vendor.tools import camera_frames, import_file, with_bitstream

SIZE = 70, 100


def labelled(design, folder):
    """Pictures whose labels are the float model's own boxes."""
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for index, pixels in enumerate(scenes(3, SIZE, seed=1)):
        Image.fromarray(pixels).save(folder / f"images/{index + 10}.png")
    for index, (corners, _, classes) in enumerate(design.detect(folder / "images", "float").boxes):
        points = corners.reshape(-1, 2, 2) / SIZE[::-1]
        rows = np.column_stack([classes, points.mean(axis=1), np.ptp(points, axis=1)])
        np.savetxt(folder / f"labels/{index + 10}.txt", rows[(rows[:, 3:] > 0).all(axis=1)])
    return folder / "images"


@pytest.fixture
def design(examples):
    return convloom.Design.open(examples["tiled_detector"])


def test_run_lists_and_draws_boxes_and_overwrites_only_its_own(design, run, tmp_path):
    pictures = labelled(design, tmp_path)
    command = "run", design.folder, pictures, "--on", "reference"
    for _ in range(2):
        assert run(*command, "--boxes", "boxes.json", "--draw", "drawn")[0] == 0
    listed = json.loads((tmp_path / "boxes.json").read_text())
    assert {box["image_id"] for box in listed} == {10, 11, 12} and min(box["score"] for box in listed) > 0.3
    ends = np.array([box["bbox"] for box in listed]).reshape(-1, 2, 2).sum(axis=1)
    np.testing.assert_allclose(ends.max(axis=0), SIZE[::-1], atol=0.01)
    drawn, plain = (np.asarray(Image.open(folder / "10.png")) for folder in (tmp_path / "drawn", pictures))
    assert drawn.shape == plain.shape and (drawn != plain).any()

    with mock.patch.object(convloom.Design, "detect", side_effect=AssertionError("a second simulation")):
        assert run(*command, "--boxes", "both.json", "-o", "both.npz")[0] == 0
    assert json.loads((tmp_path / "both.json").read_text()) == listed

    (tmp_path / "boxes.json").write_text('{"mine": 1}')
    assert "is not the result of an earlier run" in run(*command, "--boxes", "boxes.json")[2]
    for option in (("--draw", pictures), ("--boxes", tmp_path / "labels/10.txt")):
        assert "which this command reads" in run(*command, *option, "--force")[2]


def test_only_a_detector_gives_boxes(examples):
    with pytest.raises(ProjectError, match="had no `detect`"):
        convloom.Design.open(examples["every_kernel"]).detect(scenes(1, SIZE))


def test_eval_gives_map_and_sees_labels_that_are_off(design, run, tmp_path):
    pictures = labelled(design, tmp_path)
    result = json.loads(run("eval", design.folder, pictures, "--on", "reference", "--json")[1])
    assert result["float_map"] > 0.7 and 0.6 < result["map"] < result["float_map"]
    for file in tmp_path.glob("labels/*.txt"):
        np.savetxt(file, np.loadtxt(file) * [1, 1, 1, 0.6, 0.6])
    assert design.evaluate(pictures, "reference").float_map < 0.2


def test_the_warning_goes_by_boxes():
    assert (
        accuracy_fault(Evaluation(samples=50, sqnr_db=5, box_agreement=0.9, map=0.35, float_map=0.36)) is None
    )
    assert "60.0%" in accuracy_fault(Evaluation(samples=50, sqnr_db=40, box_agreement=0.6))
    assert "36.0% to 30.0%" in accuracy_fault(
        Evaluation(samples=50, sqnr_db=40, box_agreement=0.8, map=0.3, float_map=0.36)
    )


@pytest.mark.slow
def test_a_folder_keeps_its_pictures_with_their_boxes(design, tmp_path):
    pictures = labelled(design, tmp_path)
    project = detector_project(tmp_path, overrides={"evaluation": pictures})
    built = convloom.build(project, tmp_path / "built")
    assert built.evaluate().map == pytest.approx(built.evaluate(pictures).map) and built.evaluate().map > 0


def test_the_report_shows_pictures_and_the_plan_the_hosts_product(design):
    page = (design.folder / "report.html").read_text()
    assert page.count('src="data:image/jpeg;base64,') == 4 and "with 1,440 multiplies" in page
    assert design.plan["host_macs"] == {"dfl": 1440}


@pytest.mark.parametrize("name", ["tiled_detector", "stream_detector"])
def test_the_driver_gives_the_same_boxes_in_the_cameras_pixels(
    examples, name, pynq, tmp_path, monkeypatch, capsys
):
    folder, pictures = with_bitstream(examples[name], tmp_path / "board"), scenes(2, (50, 90), seed=2)
    design, frames = convloom.Design.open(folder), camera_frames(folder, pictures)
    driver = import_file(folder / "host/driver.py")
    with driver.Accelerator() as accelerator:
        found = accelerator.detect(frames)
        assert len(accelerator.detect(frames[0], score=0.999)[0].scores) == 0 < accelerator.self_test()
        for output, expected in design.run(pictures, "reference").items():
            np.testing.assert_allclose(accelerator.run(frames)[output], expected, atol=1e-4)
    for ours, expected in zip(found, design.detect(pictures, "reference").boxes, strict=True):
        assert len(expected.scores)
        for field, values in zip(ours, expected, strict=True):
            np.testing.assert_allclose(field, values, atol=1e-3)

    monkeypatch.setitem(sys.modules, "driver", driver)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(frames.tobytes())))
    runpy.run_path(ROOT / "projects/yolo_camera/watch.py")
    assert len(capsys.readouterr().out.splitlines()) == sum(len(boxes.scores) for boxes in found)


@pytest.mark.parametrize(("kind", "nms"), [("yolov8", True), ("yolov5", False), ("yolox", False)])
def test_init_fills_in_a_detector(kind, nms, run, tmp_path):
    metadata = {"stride": "8", "names": repr(dict(enumerate(NAMES)))} if kind != "yolox" else {}
    assert run("init", save_detector(tmp_path / "model.onnx", kind, nms=nms, metadata=metadata))[::2] == (
        0,
        "",
    )
    settings = convloom.load(tmp_path).settings
    found = settings.detect.head, settings.detect.names, settings.input.divide_by, settings.input.fit
    assert found == ((kind, NAMES, 255, "letterbox") if metadata else (kind, None, 1, "letterbox-corner"))


def test_init_says_at_once_what_cannot_be_built(run, tmp_path):
    net = Net((1, 3, 8, 8))
    net.conv(net.op("Hardmax", net.conv(net.input, 8), axis=1), 8)
    code, _, errors = run("init", net.save(tmp_path / "model.onnx"))
    assert code == 0 and "cannot be built as it is" in errors and "Hardmax" in errors


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"input.camera": {"width": 4096, "height": 2160}}, "at most 3840x2160"),
        (
            {"input.camera": {"width": 64, "height": 48}, "input.filter": "pillow"},
            "no other `filter` than opencv",
        ),
        ({"input.resize": 40}, "needs `fit: crop`"),
        ({"input": {}}, "needs `input.pixels` beside `detect`"),
        ({"detect.names": ["one"]}, "has 1 names"),
    ],
)
def test_settings_that_contradict_are_refused(keys, words, tmp_path):
    with pytest.raises(ProjectError, match=words):
        convloom.plan(detector_project(tmp_path, overrides=keys))


def random_camera(seed, folder):
    """Any format and fit, from frames that are smaller or larger than the model's input."""
    random = np.random.default_rng([seed, 4])
    pixels = ["nv12", "rgb", "gray", "yuv444", "bgr"][seed // 2 % 5]
    net = Net((1, 1 if pixels == "gray" else 3, *random.integers(5, 20, 2).tolist()), seed)
    x = net.conv(net.input, 4, pick(random, 1, 3, 7), stride=pick(random, 1, 2, 3))
    net.conv(net.op("HardSwish", x), 3, 1)
    height, width = (2 * random.integers(2, pick(random, 8, 20, 90), 2)).tolist()
    keys = {"pixels": pixels, "trained_on": "gray" if pixels == "gray" else "rgb", "mean": 120, "std": 60}
    keys |= {"camera": {"width": width, "height": height}, "border": int(random.integers(256))}
    keys["fit"] = pick(random, "stretch", "crop", "letterbox", "letterbox-corner")
    calibration = random.integers(0, 256, (8, height, width, 3), np.uint8)
    overrides = {"input": keys, "architecture": ["stream", "tiled"][seed % 2], "calibration": calibration}
    return project_for(net, folder, overrides | {"budget.dsp": 600 if seed % 2 else 60})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")  # some frames are nearly all border
@pytest.mark.parametrize("seed", range(6))
def test_a_random_camera_front_is_exact_and_keeps_its_plan(seed, tmp_path):
    with on_cramped_engine(seed):
        assert check_design(random_camera(seed, tmp_path), tmp_path / "built") == []
