"""Layers that become several nodes, or that several ONNX nodes spell, against onnxruntime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from convloom.config.settings import Input
from convloom.network.importer import import_model
from convloom.network.nodes import Conv
from convloom.network.runtime import finish, open_session
from tests.support.importing import checked, kinds, refusal
from tests.support.onnx_models import Net
from tests.support.random_layers import LAYERS, layered_network


def between_layers(tmp_path, middle, shape=(1, 4, 6, 6), **more):
    """The kinds of node that `middle` adds between two convolutions."""
    net = Net(shape, **more)
    net.conv(middle(net, net.conv(net.input, shape[1])), 2, 1)
    model = checked(net, tmp_path)
    assert model.host_ops == ()
    return kinds(model)[1:-1]


@pytest.mark.parametrize("seed", range(3 * len(LAYERS)))
def test_random_networks(tmp_path, seed):
    net, outputs = layered_network(seed)
    assert checked(net, tmp_path, outputs).host_ops == ()


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"), list(itertools.product((1, 2, 3, 4), (1, 2, 3), (1, 2)))
)
def test_transposed_convolutions(tmp_path, kernel, stride, dilation):
    window = {"kernel": (kernel, 3), "stride": (stride, 2), "dilation": dilation}
    for form in (
        {},
        {"pads": [1, 0, 2, 1], "groups": 2},
        {"pads": 1, "output_padding": [stride - 1, 1], "groups": 4},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [4 * stride, 8]},
    ):
        net = Net((1, 4, 5, 4))
        net.relu(net.batch_norm(net.conv_transpose(net.input, 4, **window, **form)))
        assert {"Scale", "Eltwise"}.isdisjoint(kinds(checked(net, tmp_path)))


@pytest.mark.parametrize("kernel", [2, 3, 4])
def test_a_transposed_convolution_multiplies_no_zero(tmp_path, kernel):
    net = Net((1, 3, 5, 5))
    net.conv_transpose(net.input, 2, kernel)
    layers = [node for node in checked(net, tmp_path).graph.nodes if isinstance(node, Conv)]
    assert sum(layer.weights.size for layer in layers) == 3 * 2 * kernel * kernel
    assert len(layers) == (4 if kernel == 3 else 1)


@pytest.mark.parametrize("sizes", [(12, 16), (18, 32), (3, 4), (9, 8), (11, 15), (6, 6), (1, 1), (4, 20)])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
def test_resize(tmp_path, sizes, coordinates):
    for form in ({"mode": "linear"}, {}, {"nearest_mode": "floor"}, {"nearest_mode": "ceil"}):
        net = Net((1, 2, 6, 8))
        net.conv(net.resize(net.input, *sizes, coordinates=coordinates, **form), 2, 1)
        checked(net, tmp_path)


def slope_as_keras_spells_it(net, x):
    negative = net.op("Sub", x, net.op("Abs", x))
    return net.add(net.relu(x), net.multiply(negative, np.linspace(-1, 1, 4).reshape(4, 1, 1)))


def gelu_spelled_out(net, x):
    inner = net.multiply(net.add(x, net.multiply(net.op("Pow", x, 3.0), 0.044715)), 0.79788)
    return net.multiply(net.add(net.op("Tanh", inner), 1.0), x, 0.5)


def pixel_shuffle_spelled_out(net, x):
    return net.reshape(net.transpose(net.reshape(x, 1, 1, 2, 2, 6, 6), 0, 1, 4, 2, 5, 3), 1, 1, 12, 12)


def pixel_unshuffle_spelled_out(net, x):
    return net.reshape(net.transpose(net.reshape(x, 1, 4, 3, 2, 3, 2), 0, 1, 3, 5, 2, 4), 1, 16, 3, 3)


def rows_times_columns(net, x):
    return net.multiply(net.op("ReduceMean", x, [2]), net.op("ReduceMean", x, [3]))


SLICES = ["Resample"] * 4
FORMS = {
    "leaky": (lambda net, x: net.op("LeakyRelu", net.batch_norm(x), alpha=0.1), []),
    "leaky as a maximum": (lambda net, x: net.maximum(x, net.multiply(x, 0.2)), []),
    "slope as Keras spells it": (slope_as_keras_spells_it, []),
    "clip after a slope": (lambda net, x: net.clip(net.prelu(x), -0.2, 1), []),
    "scale after a slope": (lambda net, x: net.batch_norm(net.prelu(x)), ["Scale"]),
    "slope after a slope": (lambda net, x: net.prelu(net.prelu(x)), ["Scale"]),
    "slope after a clip": (lambda net, x: net.prelu(net.clip(x, -1, 1)), ["Scale"]),
    "slope after a maximum": (lambda net, x: net.prelu(net.max_pool(x)), ["MaxPool", "Scale"]),
    "silu": (lambda net, x: net.multiply(x, net.op("Sigmoid", x)), ["Pointwise"]),
    "gelu": (gelu_spelled_out, ["Pointwise"]),
    "softsign": (lambda net, x: net.op("Div", x, net.add(net.op("Abs", x), 1.0)), ["Pointwise"]),
    "clip, then a fork": (lambda net, x: net.add(net.clip(x, 0, 1), x), ["Pointwise"]),
    "root of a ReLU": (lambda net, x: net.op("Sqrt", net.relu(net.batch_norm(x))), ["Pointwise"]),
    "tables that differ by channel": (
        lambda net, x: net.multiply(x, net.op("Sigmoid", net.batch_norm(x))),
        ["Scale", "Pointwise", "Eltwise"],
    ),
    "differences": (
        lambda net, x: net.op("Sub", x, net.op("Sub", net.conv(x, 4), net.conv(x, 4))),
        ["Conv", "Conv", "Eltwise"],
    ),
    "mean": (lambda net, x: net.relu(net.op("Mean", x, net.conv(x, 4))), ["Conv", "Eltwise"]),
    "gate": (
        lambda net, x: net.multiply(net.global_average_pool(x), x),
        ["AveragePool", "DepthToSpace", "Eltwise"],
    ),
    "mask": (lambda net, x: net.multiply(x, net.conv(x, 1)), ["Conv", "Channels", "Eltwise"]),
    "rows times columns": (rows_times_columns, [*["AveragePool"] * 2, *["DepthToSpace"] * 2, "Eltwise"]),
    "joined rows": (lambda net, x: net.concat(x, net.conv(x, 4), axis=2), ["Conv", *SLICES[:2], "Eltwise"]),
    "nearest": (lambda net, x: net.relu(net.resize(x, 12, 18)), ["DepthToSpace"]),
    "bilinear": (
        lambda net, x: net.resize(x, 12, 12, mode="linear"),
        ["DepthToSpace", "AveragePool", "AveragePool"],
    ),
    "a pooled map spread out": (
        lambda net, x: net.resize(net.global_average_pool(x), 7, 7, mode="linear"),
        ["AveragePool", "DepthToSpace"],
    ),
    "corners on a grid": (
        lambda net, x: net.resize(x, 21, 21, mode="linear", coordinates="align_corners"),
        ["DepthToSpace", "AveragePool"],
    ),
    "pixel shuffle": (lambda net, x: net.prelu(pixel_shuffle_spelled_out(net, x)), ["DepthToSpace"]),
    "pixel unshuffle": (pixel_unshuffle_spelled_out, []),  # the next convolution takes the strides
    "space to depth": (lambda net, x: net.op("SpaceToDepth", x, blocksize=2), []),
    "space to depth, pooled": (
        lambda net, x: net.max_pool(net.op("SpaceToDepth", x, blocksize=2), 3),
        [*SLICES, "Concat", "MaxPool"],
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_nodes_that_a_form_takes(tmp_path, name):
    middle, expected = FORMS[name]
    assert between_layers(tmp_path, middle) == expected


def test_a_step_of_a_chain_that_has_another_reader_stays(tmp_path):
    net = Net((1, 2, 4, 4))
    x = net.conv(net.input, 2)
    gate = net.op("Sigmoid", x)
    outputs = [net.conv(net.multiply(x, gate), 2), net.conv(gate, 2), x]
    assert kinds(checked(net, tmp_path, outputs)).count("Pointwise") == 2


def test_a_step_that_a_later_plain_chain_shares_is_still_part_of_its_table(tmp_path):
    net = Net((1, 2, 4, 4))
    x = net.conv(net.input, 2)
    rectified = net.relu(x)
    outputs = [net.conv(net.multiply(x, rectified), 2), net.conv(net.add(rectified, 1.0), 2)]
    assert "Pointwise" in kinds(checked(net, tmp_path, outputs))


def test_a_detector_is_told_where_to_cut_before_its_suppression(tmp_path):
    net = Net((1, 3, 4, 4))
    boxes = net.op("Exp", net.reshape(net.conv(net.input, 4), 1, 16, 4), output="boxes")
    scores = net.op("Sigmoid", net.reshape(net.conv(net.input, 1), 1, 1, 16), output="scores")
    net.op("NonMaxSuppression", boxes, scores, [5])
    assert "set `outputs` to ['boxes', 'scores']" in refusal(net.save(tmp_path / "net.onnx"))
    assert import_model(tmp_path / "net.onnx", Input(), [boxes, scores]).host_ops == ("Exp", "Sigmoid")


def test_a_long_chain_is_one_table(tmp_path):
    def chain(net, x):
        for _ in range(400):
            x = net.add(net.multiply(x, 0.99), net.multiply(net.relu(net.add(x, 0.1)), 0.01))
        return x

    assert between_layers(tmp_path, chain) == ["Pointwise"]


def test_one_dimensional_layers(tmp_path):
    def middle(net, x):
        x = net.resize(net.conv_transpose(x, 4, 3, pads=1), 34, mode="linear")
        return net.multiply(x, net.op("Sigmoid", net.global_average_pool(x)))

    assert "Pointwise" in between_layers(tmp_path, middle, (1, 4, 9))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_old_opsets(tmp_path, mode):
    scales = [1.0, 1.0, 2.0, 3.0]
    for opset, middle in {
        7: lambda net, x: net.op("Upsample", x, scales=scales, mode=mode),
        9: lambda net, x: net.op("Upsample", x, scales, mode=mode),
        10: lambda net, x: net.op("Resize", x, scales, mode=mode),
    }.items():
        assert between_layers(tmp_path, middle, opset=opset)[0] == "DepthToSpace"


@pytest.mark.parametrize(("left", "right"), list(itertools.product((False, True), repeat=2)))
def test_a_product_of_two_activations_however_they_lie(tmp_path, left, right):
    net = Net((1, 3, 5))
    first = (
        net.conv(net.input, 4)
        if not left
        else net.transpose(net.conv(net.slice(net.input, 2, 1), 5), 0, 2, 1)
    )
    second = net.conv(net.input, 5) if not right else net.transpose(net.conv(net.input, 7), 0, 2, 1)
    net.op("MatMul", first, second)
    assert checked(net, tmp_path).host_ops == ()


def test_a_product_beyond_the_limit_is_refused(tmp_path):
    net = Net((1, 15_000, 2))
    net.op("MatMul", net.input, net.transpose(net.input, 0, 2, 1))
    assert "its result has 225,000,000 values" in refusal(net.save(tmp_path / "net.onnx"))


def test_each_of_several_inputs_has_its_own_layout(tmp_path):
    net = Net((1, 2, 4, 4))
    last, plain, vector, scale = map(net.another_input, "abcd", [(1, 4, 4, 3), (1, 3, 4, 4), (1, 7), (1, 1)])
    x = net.add(plain, net.conv(net.transpose(last, 0, 3, 1, 2), 3), net.conv(net.input, 3))
    net.op("Pow", net.add(net.dense(net.flatten(x), 2), net.dense(vector, 2)), net.multiply(scale, 0.0))
    assert [name for name, _ in checked(net, tmp_path).graph.input.parts] == ["input", *"abcd"]


@pytest.mark.parametrize("casts", [False, True])
def test_float16_files(tmp_path, casts):
    """With float16 ends, or with float32 ends and casts, as onnxconverter-common writes them."""
    net = Net((1, 3, 6, 6))
    x = net.op("Cast", net.input, to=TensorProto.FLOAT16) if casts else net.input
    x = net.clip(net.op("Conv", x, net.weights(4, 3, 3, 3, fan_in=27)), 0, 6)
    x = net.softmax(net.op("Conv", x, net.weights(2, 4, 1, 1, fan_in=4)))
    file = net.model(net.op("Cast", x, to=TensorProto.FLOAT) if casts else x)
    for tensor in file.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
        )
    if not casts:
        file.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    onnx.save(file, tmp_path / "half.onnx")

    model = import_model(tmp_path / "half.onnx", Input(), None)
    assert kinds(model) == ["Conv", "Conv"]
    sample = (
        np.random.default_rng(0).standard_normal((1, 3, 6, 6)).astype(np.float32 if casts else np.float16)
    )
    (expected,) = open_session(file.SerializeToString()).run(None, {"input": sample})
    tensors = model.graph.run(model.graph.input.from_model(sample.astype(np.float32)))
    (found,) = finish(model.tail, model.graph.outputs, model.output_names, tensors).values()
    np.testing.assert_allclose(found, expected, atol=5e-3)
