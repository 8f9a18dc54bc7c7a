"""Whole models: layouts, names, batches, outputs and the host tail."""

import numpy as np
import onnx
import pytest
from onnx import helper

from convloom.config.settings import Input
from convloom.network.importer import ModelSummary, describe_model, import_model
from convloom.network.runtime import run_onnx
from tests.support.importing import assert_matches, checked, kinds, refusal
from tests.support.onnx_models import Net

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def is_channels_last(port):
    return np.array_equal(port.order.ravel(), np.arange(port.shape.size))


@pytest.mark.parametrize("perm", [(0, 1, 2, 3), TO_NHWC, (0, 3, 2, 1)], ids=str)
def test_flatten_in_any_order(tmp_path, perm):
    net = Net((1, 2, 3, 5))
    net.dense(net.flatten(net.transpose(net.conv(net.input, 4), *perm)), 6)
    model = checked(net, tmp_path)
    assert kinds(model) == ["Conv", "Reshape", "Conv"]
    assert model.graph.nodes[1].shape == (1, 1, 60)


@pytest.mark.parametrize("settings", [{}, {"pixels": "rgb"}], ids=str)
def test_transposes_round_each_conv_where_all_sizes_are_equal(tmp_path, settings):
    net = Net((None, 3, 3, 3))
    x = net.op("Pad", net.op("Mul", net.input, [1.0, 2.0, 3.0]), [0, 1, 0, 0, 0, 0, 1, 0])
    for _ in range(2):
        x = net.transpose(net.conv(net.transpose(x, *TO_NCHW), 4), *TO_NHWC)
        x = net.relu(net.add(x, [1.0, 0.0, -1.0, 2.0]))
    model = checked(net, tmp_path, **settings)
    assert kinds(model) == ["Scale", "Conv", "Conv"]
    assert is_channels_last(model.graph.input)


def test_a_channel_swap_at_the_head_is_kept_out_of_the_input_order(tmp_path):
    net = Net((1, 6, 5, 3))
    net.conv(net.transpose(net.slice(net.slice(net.input, 3, -1, -4, -1), 1, 1), *TO_NCHW), 2)
    model = checked(net, tmp_path, pixels="rgb")
    assert kinds(model) == ["Channels", "Resample", "Conv"]
    assert is_channels_last(model.graph.input)


def test_a_flat_input_takes_the_shape_that_its_first_conv_sees(tmp_path):
    net = Net((1, 60))
    net.conv(net.pad(net.reshape(net.input, -1, 3, 4, 5), rows=(1, 0)), 2)
    model = checked(net, tmp_path, pixels="rgb")
    assert (model.graph.input.shape, kinds(model)) == ((4, 5, 3), ["Conv"])


def test_a_picture_comes_row_by_row_even_if_a_layer_reads_it_transposed(tmp_path):
    net = Net((1, 4, 5, 3))
    net.conv(net.transpose(net.input, 0, 3, 2, 1), 2)
    assert checked(net, tmp_path).graph.input.shape == (5, 4, 3)
    picture = checked(net, tmp_path, pixels="rgb")
    assert (picture.graph.input.shape, "Pixels" in kinds(picture)) == ((4, 5, 3), True)


@pytest.mark.parametrize(
    ("dims", "pixels", "shape"),
    [
        ((1, 3, 4, 5), "rgb", (4, 5, 3)),
        ((1, 4, 5, 3), "bgr", (4, 5, 3)),
        ((1, 1, 4, 3), "gray", (4, 3, 1)),
        ((1, 4, 5), "gray", (4, 5, 1)),
        ((1, 3, 4, 5), None, (1, 1, 60)),
    ],
    ids=str,
)
def test_the_input_of_a_perceptron(tmp_path, dims, pixels, shape):
    net = Net(dims)
    net.dense(net.flatten(net.slice(net.op("Div", net.input, 255.0), 2, 1)), 4)
    assert checked(net, tmp_path, pixels=pixels).graph.input.shape == shape


@pytest.mark.parametrize(("dims", "cause"), [((1, 3, 4, 3), "more than one axis"), ((1, 48), "no axis")])
def test_a_perceptron_whose_picture_is_unclear(tmp_path, dims, cause):
    net = Net(dims)
    net.dense(net.flatten(net.input), 4)
    assert f"{cause} can be the 3 channels" in refusal(net.save(tmp_path / "net.onnx"), pixels="rgb")


def test_pixels_must_suit_the_channels(tmp_path):
    net = Net((1, 1, 4, 4))
    net.conv(net.input, 2)
    assert "is read as 4x4x1, but a picture in rgb has 3" in refusal(
        net.save(tmp_path / "net.onnx"), pixels="rgb"
    )
    assert checked(net, tmp_path, pixels="rgb", trained_on="gray").graph.input.shape == (4, 4, 1)


def test_open_sizes_come_from_the_settings(tmp_path):
    net = Net((None, 3, None, None))
    net.conv(net.input, 2)
    path = net.save(tmp_path / "net.onnx")
    assert refusal(path) == (
        "net.onnx: the input 'input' has open sizes: [?, 3, ?, ?]\n"
        "  fix:   set `input.shape` to the sizes that you will use, such as [1, 3, 224, 224]"
    )
    for wrong in ([1, 6, 5, 3], [3, 6, 5]):
        assert f"is [?, 3, ?, ?], but `input.shape` is {wrong}" in refusal(path, shape=wrong)
    assert checked(net, tmp_path, shape=[8, 3, 6, 5]).graph.input.shape == (6, 5, 3)


def test_shape_arithmetic_is_computed_at_import(tmp_path):
    net = Net((None, 2, 4, 4))
    x = net.conv(net.input, 3)
    batch = net.op("Unsqueeze", net.op("Gather", net.op("Shape", x), 0), [0])
    target = net.op("Concat", batch, net.op("Constant", value_ints=[-1]), axis=0)
    x = net.op("Mul", net.op("Reshape", x, target), net.op("CastLike", net.op("Size", x), x))
    net.op("MatMul", x, net.transpose(net.weights(5, 48, fan_in=48), 1, 0))
    model = checked(net, tmp_path)
    assert (kinds(model), model.tail) == (["Conv", "Reshape", "Conv"], None)


def test_a_fixed_batch_becomes_one_sample(tmp_path):
    net = Net((4, 2, 3, 3))
    x = net.add(net.conv(net.input, 4), net.reshape(np.arange(4.0), 4, 1, 1))
    net.softmax(net.dense(net.reshape(x, 4, -1), 5))
    path = net.save(tmp_path / "net.onnx")
    model = import_model(path, Input(), None)
    assert_matches(model)
    samples = net.random.standard_normal((4, 2, 3, 3))
    together = run_onnx(path.read_bytes(), {"input": samples[None]})[net.last][0]
    np.testing.assert_allclose(
        run_onnx(model.oracle, {"input": samples[:, None]})[net.last], together, atol=1e-6
    )


def test_a_fixed_batch_whose_samples_mix_is_refused(tmp_path):
    net = Net((4, 6))
    net.softmax(net.dense(net.input, 5), axis=0)
    text = refusal(net.save(tmp_path / "net.onnx"))
    assert "has a fixed batch of 4" in text
    assert "'softmax1_out' changes when the samples go through one at a time" in text


def test_names_are_unique_and_do_not_depend_on_the_cut(tmp_path):
    net = Net((1, 2, 4, 4), input_name="input")
    x = net.input
    for name, output in [
        ("", "int"),
        ("input", "123"),
        ("twin", "a/b:0"),
        ("twin", "twin"),
        ("Conv_0", "层\n"),
    ]:
        x = net.conv(x, 2, name=name, output=output)
    model = import_model(net.save(tmp_path / "net.onnx"), Input(), None)
    assert_matches(model)  # onnxruntime refuses the file itself, for its twins
    graph = model.graph
    names = ["Conv_0_2", "input", "twin", "twin_2", "Conv_0"]
    assert [node.name for node in graph.nodes] == names
    assert (graph.input.name, graph.input.tensor) == ("input", "input_2")
    assert list(describe_model(tmp_path / "net.onnx").layer_names) == names
    cut = import_model(tmp_path / "net.onnx", Input(), ["123"])
    assert [node.name for node in cut.graph.nodes] == names[:2]


def test_unsorted_nodes_and_initializers_listed_as_inputs(tmp_path):
    net = Net((1, 2, 4, 4), opset=7)
    net.relu(net.conv(net.conv(net.input, 2), 3))
    net.nodes.reverse()
    net.inputs += [
        helper.make_tensor_value_info(name, 1, each.dims) for name, each in net.initializers.items()
    ]
    assert kinds(checked(net, tmp_path)) == ["Conv", "Conv"]


def test_local_functions_are_inlined(tmp_path):
    net = Net((1, 2, 4, 4))
    net.op("Activation", net.conv(net.input, 2), domain="local")
    proto = net.model()
    body = [helper.make_node("Relu", ["x"], ["y"])]
    proto.functions.append(
        helper.make_function("local", "Activation", ["x"], ["y"], body, proto.opset_import)
    )
    proto.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(proto, tmp_path / "net.onnx")
    model = import_model(tmp_path / "net.onnx", Input(), None)
    assert_matches(model, proto.SerializeToString())
    assert (kinds(model), model.tail) == (["Conv"], None)


def test_the_tail_takes_all_that_follows_an_operator_without_hardware(tmp_path):
    net = Net((1, 2, 4, 4))
    features = net.relu(net.conv(net.input, 3))
    scores = net.reshape(net.transpose(net.conv(features, 2), *TO_NHWC), 1, -1, 2)
    boxes = net.op("Mul", net.op("Exp", net.flatten(net.conv(features, 1))), net.op("Sqrt", np.arange(16.0)))
    winner = net.op("ArgMax", net.op("Identity", net.softmax(scores)), axis=2, keepdims=0)
    model = checked(net, tmp_path, [winner, features, boxes, scores])
    assert model.host_ops == ("Exp", "Mul", "Softmax", "ArgMax")
    assert model.output_names == (winner, features, boxes, scores)
    assert [port.tensor for port in model.graph.outputs] == ["conv1", "conv2", "conv3"]


def test_the_tail_may_read_the_input_and_return_a_constant(tmp_path):
    net = Net((1, 2, 4, 4))
    difference = net.op("Div", net.conv(net.input, 2), net.input)
    model = checked(net, tmp_path, [difference, net.op("Neg", [1.0, 2.0])])
    assert {port.tensor for port in model.graph.outputs} == {node.name for node in model.graph.nodes}


def test_outputs_cut_the_model(tmp_path):
    net = Net((1, 2, 4, 4))
    x = net.conv(net.input, 2, output="features")
    net.conv(net.op("Erf", net.relu(x)), 2, output="logits")
    path = net.save(tmp_path / "net.onnx")
    assert_matches(import_model(path, Input(), ["features"]), net.model(x).SerializeToString())
    assert refusal(path, ["logit"]) == (
        "net.onnx has no tensor named 'logit'\n"
        "  cause: its outputs are 'logits'\n"
        "         its tensors, last first, are 'logits', 'erf1_out', 'relu1_out', 'features'\n"
        "  fix:   name tensors in `outputs`, such as 'logits', or leave it out"
    )
    assert "such as 'features'" in refusal(path, ["conv1"])


def test_the_bytes_hold_no_metadata_and_do_not_depend_on_how_weights_are_stored(tmp_path):
    net = Net((1, 2, 4, 4))
    net.softmax(net.conv(net.input, 2))
    plain = checked(net, tmp_path)
    proto = net.model()
    graph = proto.graph
    for part in (proto, graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.doc_string = "/home/someone/train.py"
        part.metadata_props.add(key="stack_trace", value="/home/someone/train.py")
    onnx.save(proto, tmp_path / "noisy.onnx", save_as_external_data=True, location="data", size_threshold=0)
    noisy = import_model(tmp_path / "noisy.onnx", Input(), None)
    assert (noisy.oracle, noisy.tail) == (plain.oracle, plain.tail)
    onnx.checker.check_model(noisy.oracle)
    onnx.checker.check_model(noisy.tail)


def test_describe_needs_neither_sizes_nor_hardware(tmp_path):
    net = Net((None, 3, None, 8))
    x = net.op("Erf", net.conv(net.input, 2))
    net.op("MatMul", x, net.op("MatMul", np.eye(8), np.eye(8)), output="scores")
    assert describe_model(net.save(tmp_path / "net.onnx")) == ModelSummary(
        input_name="input",
        input_dims=(None, 3, None, 8),
        output_names=("scores",),
        layer_names=("conv1", "matmul2"),
    )


def test_a_chain_deeper_than_pythons_stack_is_imported(tmp_path):
    net = Net((1, 2, 4, 4))
    x = net.input
    for _ in range(600):
        x = net.relu(net.add(x, net.conv(x, 2, name="twin"), name=""))
    assert len(import_model(net.save(tmp_path / "net.onnx"), Input(), None).graph.nodes) == 1200


@pytest.mark.parametrize(
    ("name", "shape", "convolutions", "others", "host_ops"),
    [
        ("mlperf_resnet8", (32, 32, 3), 10, 4, ("Softmax",)),
        ("mlperf_vww", (96, 96, 3), 28, 1, ("Softmax",)),
        ("mlperf_dscnn", (49, 10, 1), 10, 1, ("Softmax",)),
        ("resnet20_dynamo", (32, 32, 3), 20, 14, ()),
        ("resnet20_torchscript", (32, 32, 3), 20, 14, ()),
        ("mnist_cntk", (28, 28, 1), 3, 3, ()),
        ("mmsplice_acceptor_conv1d", (1, 53, 4), 3, 3, ("Sigmoid",)),
        ("mobilenetv2_dequantized", (224, 224, 3), 53, 11, ("Softmax",)),
    ],
)
def test_real_models(shared, name, shape, convolutions, others, host_ops):
    path = shared / "models" / f"{name}.onnx"
    model = import_model(path, Input(), None)
    assert_matches(model, path.read_bytes())
    assert (model.graph.input.shape, model.host_ops) == (shape, host_ops)
    layers = [node.name for node in model.graph.nodes if type(node).__name__ == "Conv"]
    assert (len(layers), len(model.graph.nodes) - len(layers)) == (convolutions, others)
    assert list(describe_model(path).layer_names) == layers
