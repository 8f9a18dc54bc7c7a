"""Heads are recognised, and their codes decode to what the model's own output says."""

import numpy as np
import pytest

from convloom.config.settings import Detect, Input
from convloom.errors import ModelError, ProjectError
from convloom.network.detection.boxes import BoxDecoder, Boxes, without_overlaps
from convloom.network.importer import import_model
from convloom.network.nodes import Conv, Resample
from convloom.network.runtime import finish, host_products
from tests.support.detectors import ANCHORS, CLASSES, HEADS, save_detector
from tests.support.onnx_models import Net

RGB = Input(pixels="rgb")


def imported(folder, kind, head=None, **options):
    return import_model(
        save_detector(folder / "model.onnx", kind, **options), RGB, None, Detect(head=head or kind)
    )


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("score", [0.001, 0.6, 0.9999])
def test_codes_give_the_boxes_of_the_models_own_output(kind, score, tmp_path):
    model, random = imported(tmp_path, kind), np.random.default_rng(0)
    ports, head = model.graph.outputs, model.head
    codes = [random.integers(-128, 128, port.shape, np.int8) for port in ports]
    scales, zeros = random.uniform(0.01, 0.03, len(ports)), random.integers(-20, 20, len(ports))
    values = [
        ((each - float(zero)) * scale)[None] for each, scale, zero in zip(codes, scales, zeros, strict=True)
    ]
    expected = head.candidates(finish(model.tail, ports, model.output_names, values)[head.output][0], score)

    starts = np.cumsum([0, *(each.size for each in codes)])
    fields = [
        start + np.arange(each.size).reshape(each.shape) for start, each in zip(starts, codes, strict=False)
    ]
    decoder = BoxDecoder(head.kind, CLASSES, head.decoder_tables(fields, scales, zeros))
    found = decoder.candidates(np.concatenate([each.ravel() for each in codes]), score)
    assert bool(len(expected.scores)) == (score < 0.9)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def test_anchors_and_strides_come_from_the_model(tmp_path):
    grids = imported(tmp_path, "yolov5").head.grids
    expected = [((stride, stride), anchor) for stride, anchors in ANCHORS.items() for anchor in anchors]
    assert [(grid.strides, grid.anchor) for grid in grids] == expected


def test_yolov5_may_have_the_later_head_and_a_wrong_head_is_named(tmp_path):
    assert imported(tmp_path, "yolov8", "yolov5").head.kind == "yolov8"
    with pytest.raises(ProjectError, match=r"(?s)has no yolov8 head.*set detect\.head to yolox"):
        imported(tmp_path, "yolox", "yolov8")


def test_suppression_in_the_graph_gives_way_to_ours(tmp_path):
    assert imported(tmp_path, "yolov8", nms=True).head == imported(tmp_path, "yolov8").head
    with pytest.raises(ModelError, match="`detect` replaces it"):
        import_model(save_detector(tmp_path / "model.onnx", "yolov8", nms=True), RGB, None)


def test_only_a_small_product_runs_on_the_host(tmp_path):
    assert host_products(imported(tmp_path, "yolov8").tail) == {"dfl": 4 * 6 * (6 * 8 + 3 * 4)}
    net = Net((1, 3, 8, 8))
    net.conv(net.softmax(net.conv(net.input, 8), axis=1), 2, 1)
    assert import_model(net.save(tmp_path / "large.onnx"), Input(), None).tail is None
    net.conv(net.op("Hardmax", net.conv(net.input, 8), axis=1), 2, 1)
    with pytest.raises(ModelError, match="Hardmax"):
        import_model(net.save(tmp_path / "large.onnx"), Input(), None)


def test_a_focus_stem_is_one_strided_convolution(tmp_path):
    nodes = imported(tmp_path, "yolox").graph.nodes
    assert isinstance(nodes[0], Conv) and not any(isinstance(node, Resample) for node in nodes)
    assert [(sweep.kernel, sweep.stride, sweep.pad) for sweep in nodes[0].window] == [(6, 2, 2)] * 2


def test_a_box_suppresses_only_weaker_ones_of_its_class_that_it_overlaps():
    corners = [[0, 0, 10, 10], [0, 3, 10, 13], [0, 6, 10, 16], [0, 0, 10, 10], [20, 20, 30, 30]]
    boxes = Boxes(np.array(corners, float), np.array([0.9, 0.8, 0.7, 0.6, 0.95]), np.array([0, 0, 0, 1, 0]))
    assert without_overlaps(boxes, 0.5).scores.tolist() == [
        0.95,
        0.9,
        0.7,
        0.6,
    ]  # the second is gone, and spares the third
    assert without_overlaps(boxes, 0.55).scores.tolist() == [0.95, 0.9, 0.8, 0.7, 0.6]
    assert without_overlaps(boxes, 0.5, max_boxes=2).scores.tolist() == [0.95, 0.9]
