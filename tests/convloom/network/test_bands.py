"""Large frames go through the reference a few rows at a time."""

import tracemalloc

import numpy as np
import pytest

import convloom
from convloom.config.settings import Input
from convloom.network import bands
from convloom.network.batches import convolution, pieces
from convloom.network.importer import import_model
from tests.support.designs import project_for, samples_for
from tests.support.onnx_models import Net


def test_bands_and_pieces_give_the_whole_frames_results(tmp_path, monkeypatch):
    net = Net((1, 3, 17, 9))
    x = net.prelu(net.conv(net.input, 4))
    x = net.add(x, net.average_pool(x, 3, stride=1, pads=(1, 1, 1, 1)))
    x = net.conv(net.pad(net.op("Sigmoid", x), rows=(5, 6)), 4, stride=2)
    net.conv(net.max_pool(x, 2), 2, 1)
    # A mean beyond the pixels' range gives the border rows biases of their own.
    project = project_for(net, tmp_path, {"input": {"pixels": "rgb", "mean": -40, "std": 100}})
    model, pictures = convloom.plan(project).model, samples_for(net, 2, pictures=True)
    floats = import_model(tmp_path / "model.onnx", Input(), None).graph
    assert len(model.graph.nodes[0].requantizer.bias) > 1

    def results():
        return model.graph.run(model.encode(pictures))[0], floats.run(pictures / 100)[0]

    whole = results()
    monkeypatch.setattr(convolution, "_MIN_PIXELS", 1)
    for module, name, values in [
        *((bands, "_BAND_VALUES", values) for values in (1, 100, 1 << 22)),
        *((pieces, "PIECE_VALUES", values) for values in (1, 100, 700)),
        *((convolution, "PIECE_VALUES", values) for values in (1, 700)),
    ]:
        monkeypatch.setattr(module, name, values)
        codes, reals = results()
        assert np.array_equal(codes, whole[0]) and reals == pytest.approx(whole[1])


def test_a_run_holds_one_large_frame_and_no_copies_of_it(tmp_path, monkeypatch):
    net = Net((1, 3, 200, 64))
    net.conv(net.relu(net.conv(net.input, 48)), 1)
    graph = import_model(net.save(tmp_path / "model.onnx"), Input(), None).graph
    frames = np.ones((3, 200, 64, 3), np.float32)
    monkeypatch.setattr(bands, "_BAND_VALUES", 1 << 15)
    monkeypatch.setattr(convolution, "_MIN_PIXELS", 64)
    monkeypatch.setattr(convolution, "PIECE_VALUES", 1 << 13)
    tracemalloc.start()
    graph.run(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * (200 * 64 * 48 * 4)
