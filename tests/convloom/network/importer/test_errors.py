"""Bad files and models without hardware give one error that says what to do."""

import contextlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from convloom.config.settings import Input
from convloom.errors import ConvloomWarning, ModelError
from convloom.network.importer import describe_model, import_model
from convloom.network.importer.model_file import files
from tests.support.importing import kinds, refusal
from tests.support.onnx_models import Net
from tests.support.random_networks import random_network


@pytest.fixture
def net():
    return Net((1, 4, 6, 6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def test_every_node_at_fault_is_named_at_once_and_the_fix_works(net, path):
    x = net.conv(net.op("LRN", net.conv(net.input, 4), size=3), 4)
    x = net.pad(net.op("Pow", net.op("LRN", x, size=3), x), rows=(1, 1), columns=(1, 1), value=np.inf)
    net.softmax(net.op("DeformConv", x, net.weights(2, 4, 1, 1, fan_in=4), np.zeros((1, 2, 8, 8))))
    assert refusal(net.save(path)) == (
        "net.onnx: 5 nodes cannot be built\n"
        "  cause: LRN 'lrn1', 'lrn2'; DeformConv 'deformconv1': this operator has no hardware\n"
        "         Pow 'pow1': its other operand is not one constant number\n"
        "         Pad 'pad1': it pads with infinity\n"
        "  fix:   use the operators in docs/operators.md: others run on the host, "
        "and only after the last convolution or matrix product\n"
        "         or set `outputs` to ['conv1_out'] to build the layers before LRN 'lrn1'"
    )
    assert kinds(import_model(path, Input(), ["conv1_out"])) == ["Conv"]


BEFORE_A_LAYER = {
    "reads a 6x6x4 tensor as 4x4x9 in another order": lambda net, x: net.reshape(x, 1, 9, 4, 4),
    "nor evenly spaced rows or columns": lambda net, x: net.op("Gather", x, [0, 2, 3], axis=2),
    "each at most once": lambda net, x: net.op("Gather", x, [1, 1], axis=1),
    "indices do not suit an axis of 4": lambda net, x: net.op("Gather", x, [0, 4], axis=1),
    "its constant is not one number": lambda net, x: net.maximum(x, np.arange(4.0).reshape(4, 1, 1)),
    "its mode is 'cubic'": lambda net, x: net.op("Resize", x, "", [1.0, 1, 2, 2], mode="cubic"),
    "antialias is not": lambda net, x: net.op("Resize", x, "", [1, 1, 0.5, 0.5], mode="linear", antialias=1),
    "resizes more than rows and columns": lambda net, x: net.op("Resize", x, "", [1.0, 2, 1, 1]),
    "hold their values in different orders": lambda net, x: net.add(
        x, net.reshape(net.transpose(net.reshape(x, 9, 16), 1, 0), 1, 4, 6, 6)
    ),
    "its constant is larger": lambda net, x: net.add(net.global_average_pool(x), np.ones((6, 6))),
    "varies over rows or columns": lambda net, x: net.op("PRelu", x, np.arange(6.0)),
    "reverses rows or columns": lambda net, x: net.slice(x, 2, -1, -7, -1),
    "not whole rows, columns or groups": lambda net, x: net.op("ReduceMean", net.reshape(x, 1, 9, 4, 4), [1]),
    "sums over parts of the pixels": lambda net, x: net.reshape(
        net.matmul(net.reshape(net.transpose(net.reshape(x, 1, 9, 16), 0, 2, 1), 1, 18, 8), 6), 1, 18, 6, 1
    ),
    "a pad is negative": lambda net, x: net.op("Pad", x, [0, 0, -1, 1] * 2, mode="edge"),
    "reads one sample as a batch of 2": lambda net, x: net.reshape(x, 2, 2, 6, 6),
    "it is 3-D": lambda net, x: net.reshape(x, 1, 2, 2, 6, 6),
    "pads with infinity": lambda net, x: net.pad(x, rows=(1, 1), value=-np.inf),
}
ANYWHERE = {
    "Unrecognized attribute: sharpness": lambda net, x: net.relu(x, sharpness=2),
    "weights hold NaN or infinity": lambda net, x: net.op("Conv", x, np.full((2, 4, 1, 1), np.nan)),
    "hold NaN or infinity": lambda net, x: net.op("Mul", x, np.inf),
    "divides by zero": lambda net, x: net.op("Div", x, 0.0),
    "variance plus epsilon is not positive": lambda net, x: net.batch_norm(x, epsilon=-9.0),
    "in training mode": lambda net, x: net.op("Dropout", x, 0.5, True),
    "strides must be positive": lambda net, x: net.op("MaxPool", x, kernel_shape=[2, 2], strides=[0, 1]),
    "has both auto_pad and pads": lambda net, x: net.conv(x, 2, pads=1, auto_pad="VALID"),
    "larger than its padded input": lambda net, x: net.conv(x, 2, 7, pads=0),
    "custom operator, of the domain 'mine'": lambda net, x: net.op("Relu", x, domain="mine"),
    "its result has no fixed size": lambda net, x: net.op("NonZero", x),
    "is more than one matrix": lambda net, x: net.op("MatMul", x, np.ones((4, 6, 6))),
    "its slope, [3], does not suit": lambda net, x: net.op("PRelu", x, np.ones(3)),
    "operand but the first must be constant": lambda net, x: net.op("Conv", x, x),
    "limit is 134,217,728": lambda net, x: net.pad(x, rows=(0, 1 << 40)),
    "1,000,000,000,000 values": lambda net, x: net.add(x, net.op("ConstantOfShape", [10**12])),
}


@pytest.mark.parametrize("reason", BEFORE_A_LAYER)
def test_forms_without_hardware(net, path, reason):
    net.conv(BEFORE_A_LAYER[reason](net, net.conv(net.input, 4)), 2)
    text = refusal(net.save(path))
    assert "1 node cannot be built" in text
    assert reason in text


@pytest.mark.parametrize("reason", ANYWHERE)
def test_nodes_that_the_host_does_not_take_either(net, path, reason):
    ANYWHERE[reason](net, net.conv(net.input, 4))
    assert reason in refusal(net.save(path))


def test_an_invalid_node_deep_in_the_tail(net, path):
    net.softmax(net.softmax(net.conv(net.input, 4)), axis=9, name="last")
    text = refusal(net.save(path))
    assert "does not run in onnxruntime" in text
    assert "last" in text


def test_an_empty_output(net, path):
    net.slice(net.conv(net.input, 4), 2, start=9)
    assert "the output 'slice1_out' is empty" in refusal(net.save(path))


def test_a_model_without_a_hardware_layer(net, path):
    net.softmax(net.flatten(net.input))
    assert "no layer for the hardware\n  cause: Softmax 'softmax1'" in refusal(net.save(path))


def test_a_picture_beside_another_input_unless_the_cut_leaves_one(path):
    net = Net((1, 3, 6, 6))
    net.inputs.append(helper.make_tensor_value_info("mask", TensorProto.FLOAT, [1]))
    net.op("Mul", net.conv(net.input, 2), "mask")
    assert "has 2 inputs, 'input', 'mask'" in refusal(net.save(path), pixels="rgb")
    with pytest.warns(ConvloomWarning, match="also need 'mask'"):
        assert kinds(import_model(path, Input(pixels="rgb"), ["conv1_out"])) == ["Conv"]


def test_an_input_of_integers(net, path):
    net.conv(net.input, 2)
    net.inputs[0].type.tensor_type.elem_type = TensorProto.INT32
    assert "the input 'input' is int32" in refusal(net.save(path))


def test_an_old_opset(path):
    net = Net((1, 4), opset=6)
    net.relu(net.input)
    assert "uses opset 6" in refusal(net.save(path))


def test_broken_wiring(net, path):
    net.relu(net.conv(net.input, 4))
    net.nodes[0].input[0] = "ghost"
    assert "Conv 'conv1' reads 'ghost', which nothing makes" in refusal(net.save(path))
    net.nodes[0].input[0] = "relu1_out"
    assert "form a cycle" in refusal(net.save(path))
    net.nodes[0].output[0] = "relu1_out"
    assert "Relu 'relu1' makes 'relu1_out' a second time" in refusal(net.save(path))


def test_files_that_are_not_models(net, path):
    assert "there is no model file" in refusal(path)
    net.conv(net.input, 4)
    whole = net.model().SerializeToString()
    for content in (
        b"",
        whole[:200],
        whole[:-4],
        b"PK\x03\x04 a checkpoint",
        whole.replace(b"conv1", b"\xffonv1"),
    ):
        path.write_bytes(content)
        assert "net.onnx is not an ONNX model" in refusal(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "git lfs pull" in refusal(path)
    with pytest.raises(ModelError, match="Git LFS pointer"):
        describe_model(path)


def test_external_data_must_be_whole_and_in_the_models_folder(net, tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, data = folder / "net.onnx", folder / "net.data"
    net.conv(net.input, 4)
    proto = net.model()
    onnx.save(proto, path, save_as_external_data=True, location=data.name, size_threshold=0)
    outside = tmp_path / data.name
    outside.write_bytes(data.read_bytes())

    data.write_bytes(data.read_bytes()[:100])
    assert "the tensor 'constant0' cannot be read" in refusal(path)
    data.unlink()
    assert "is stored in 'net.data', which is missing" in refusal(path)
    assert describe_model(path).layer_names == ("conv1",)
    data.symlink_to(outside)
    assert "outside the model's folder" in refusal(path)
    for location in ("../net.data", str(outside)):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        assert "outside the model's folder" in refusal(path)


def test_sizes_are_checked_before_memory_is_taken(net, path, monkeypatch):
    net.conv(net.input, 4)
    net.initializers["constant0"].dims[0] = 1 << 40
    assert "the tensor 'constant0' has 39,582,418,599,936 values" in refusal(net.save(path))
    huge = Net((1, 3, 100_000, 100_000))
    huge.relu(huge.relu(huge.input))
    assert "the input 'input' has 30,000,000,000 values" in refusal(huge.save(path))
    monkeypatch.setattr(files, "MAX_NODES", 1)
    assert "has 2 nodes, and the limit is 1" in refusal(path)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    assert "bytes, and the limit is 10" in refusal(path)


def damaged(content, random):
    changed = bytearray(content)
    changed[random.integers(len(changed))] = random.choice([0, 1, 2, 7, 127, random.integers(256)])
    return changed


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_file_gives_a_model_or_a_model_error(path, seed):
    content, random = random_network(seed).model().SerializeToString(), np.random.default_rng(seed)
    imported = 0
    for _ in range(60):
        path.write_bytes(damaged(content, random))
        with contextlib.suppress(ModelError):
            import_model(path, Input(), None)
            imported += 1
    assert 0 < imported < 60
