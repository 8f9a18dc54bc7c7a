"""What a refusal says: briefly, in the file's own names, with remedies and cuts that work."""

import ast
import re

import numpy as np
import pytest
from onnx import helper

import convloom
from convloom.config.settings import Input
from convloom.errors import ConvloomWarning
from convloom.network.importer import import_model
from tests.support.designs import project_for
from tests.support.importing import refusal
from tests.support.onnx_models import Net

pytestmark = pytest.mark.filterwarnings("error::convloom.errors.ConvloomWarning")


@pytest.fixture
def net():
    return Net((1, 4, 6, 6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def offered(text):
    found = re.search(r"set `outputs` to (\[.*\])", text)
    return found and ast.literal_eval(found[1])


def strangers(text, net):
    """The quoted or slashed names in a message that the file lacks."""
    own = {name for node in net.nodes for name in (node.name, *node.input, *node.output)}
    return set(re.findall(r"(?<=[ (\[]')[^' ]+(?=')|\w+(?:/\w+)+", text)) - own - {"docs/operators"}


def test_a_deep_models_refusal_fits_on_a_screen(path):
    net = Net((1, 8, 4, 4))
    x = net.conv(net.input, 8)
    for block in range(24):
        name = f"/mobilevit/encoder/layer.{block // 3}/transformer/layer.{block}/attention/attention"
        x = net.op("LpNormalization", x, name=f"{name}/LpNormalization")
        x = net.conv(x, 8 + block, 1)
        x = net.op("MatMul", net.op("Hardmax", x, name=f"{name}/Hardmax"), np.ones((8 + block, 4, 4)))
        x = net.conv(x, 8, 1)
    text = refusal(net.save(path))
    assert "72 nodes cannot be built" in text
    assert "/LpNormalization' and 23 more; 24 Hardmax: this operator has no hardware" in text
    assert text.count("is more than one matrix") == 1
    assert sum(len(line) // 80 + 1 for line in text.splitlines()) <= 16


def test_causes_beyond_the_first_few_are_counted(net, path):
    x = net.conv(net.input, 4)
    faults = [
        net.op("LRN", x, size=3),
        net.op("Pow", x, x),
        net.op("Div", x, 0.0),
        net.op("Mul", x, np.inf),
        net.slice(x, 2, -1, -7, -1),
        net.op("PRelu", x, np.arange(6.0)),
        net.maximum(x, np.arange(6.0)),
    ]
    net.conv(net.add(*faults), 2)
    assert "and 2 more nodes, for 2 other causes" in refusal(net.save(path))


def quant(net, x, scale=0.1, bits=8.0):
    return net.op("Quant", x, scale, 0.0, bits, domain="onnx.brevitas")


def codes(net, x):
    return net.op("QuantizeLinear", x, 0.1, np.uint8(0)), 0.1, np.uint8(0)


REWRITTEN = {
    "Quant 'quant1'": lambda net, x: quant(net, np.ones((2, 4, 1, 1)), np.ones((3, 1, 1, 1))),
    "QLinearConv 'qlinearconv1'": lambda net, x: net.op(
        "QLinearConv", *codes(net, x), np.ones((2, 3, 1, 1), np.int8), 0.1, np.int8(0), 0.1, np.uint8(0)
    ),
    "QLinearMatMul 'qlinearmatmul1'": lambda net, x: net.op(
        "QLinearMatMul", *codes(net, x), np.ones((6, 2), np.int8), np.ones(5), np.int8(0), 0.1, np.uint8(0)
    ),
    "Pad 'pad1'": lambda net, x: net.op("Pad", codes(net, x)[0], [0, 0, 1, 1, 0, 0, -1, -1], mode="reflect"),
    "LRN (makes 'lrn1_out')": lambda net, x: net.op("LRN", quant(net, x), size=3, name=""),
    "LRN (makes 'twin')": lambda net, x: net.op("LRN", x, size=3, name="conv1", output="twin"),
}


@pytest.mark.parametrize("subject", REWRITTEN)
def test_only_the_files_own_nodes_and_tensors_are_named(net, path, subject):
    x = net.conv(net.input, 4)
    y = REWRITTEN[subject](net, x)
    y = net.op("DequantizeLinear", y, 0.1) if subject.startswith(("QLinear", "Pad")) else y
    net.op("Conv", net.add(x, y), np.ones((4, 4, 1, 1)))
    text = refusal(net.save(path))
    assert subject in text
    assert strangers(text, net) <= {"reflect", "constant"}


def test_a_node_in_a_local_function_is_named_by_its_caller(net, path):
    x = net.op("Block", net.conv(net.input, 4), domain="mine")
    net.op("Conv", net.op("LRN", x, size=3), np.ones((2, 4, 1, 1)))
    body = [helper.make_node("LRN", ["a"], ["b"], "inner", size=3), helper.make_node("Relu", ["b"], ["c"])]
    model = net.model()
    model.functions.append(helper.make_function("mine", "Block", ["a"], ["c"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("mine", 1))
    path.write_bytes(model.SerializeToString())
    assert "LRN (in Block 'block1'), 'lrn1': this operator" in refusal(path)


def test_onnxruntimes_complaint_is_in_the_files_names_too(net, path):
    x = net.softmax(net.conv(net.input, 4))
    quant(net, x, np.arange(1.0, 6), 24.0)
    text = refusal(net.save(path))
    assert "does not run in onnxruntime" in text
    assert "quant1" in text
    assert "quant1/" not in text


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (lambda net, x: net.pad(x, rows=(0, 1 << 40)), "use a smaller input"),
        (lambda net, x: net.resize(x, 20_000, 20_000), "use a smaller input"),
        (lambda net, x: net.op("Dropout", x, 0.5, True), "in evaluation mode"),
        (lambda net, x: net.op("Mul", x, np.nan), "weights are finite"),
        (lambda net, x: net.op("Relu", x, domain="mine"), "standard operators only"),
        (lambda net, x: net.op("NonZero", x), "without that step"),
        (lambda net, x: net.op("Div", x, 0.0), "mend the model"),
    ],
)
def test_each_cause_has_its_own_remedy(net, path, fault, remedy):
    fault(net, net.conv(net.input, 4))
    text = refusal(net.save(path))
    assert remedy in text
    assert ("evaluation mode" in text) == ("training mode" in text)


def test_a_reversed_sequence_is_not_called_rows_or_columns(path):
    net = Net((1, 4, 5))
    net.matmul(net.slice(net.input, 1, -1, -9, -1), 3)
    assert "it reverses a sequence (its axis 1)" in refusal(net.save(path))


def two_heads(net):
    """A Hardmax and a convolution too large for the host decode the boxes, and the scores pass them by."""
    x = net.relu(net.conv(net.input, 4))
    boxes, scores = net.conv(x, 4, output="boxes"), net.op("Sigmoid", net.conv(x, 3), output="scores")
    return [
        net.concat(net.conv(net.op("Hardmax", boxes, axis=1), 4, 1), scores),
        net.conv(x, 1, output="depth"),
    ]


def test_an_offered_cut_keeps_every_branch_and_plans(net, path):
    outputs = two_heads(net)
    cut = offered(refusal(net.save(path, outputs)))
    assert cut == ["boxes", "scores", "depth"]
    assert convloom.plan(
        project_for(net, path.parent, {"outputs": cut, "budget.dsp": 32}, outputs=outputs)
    ).fits


def test_a_cut_keeps_what_a_subgraph_reads(net, path):
    boxes, scores = net.conv(net.input, 4), net.conv(net.input, 1)
    inner = Net((1,))
    inner.relu(scores)
    net.op("Loop", 2, "", boxes, body=inner.model().graph)
    assert offered(refusal(net.save(path))) == [boxes, scores]


@pytest.mark.parametrize("before", ["a bare input", "no layer"])
def test_no_cut_is_offered_that_would_not_build(net, path, before):
    x = net.conv(net.input, 4) if before == "a bare input" else net.transpose(net.input, 0, 1, 3, 2)
    y = net.conv(net.op("LRN", x, size=3), 4)
    net.add(y, net.input if before == "a bare input" else y)
    assert offered(refusal(net.save(path))) is None


def test_outputs_that_lose_a_branch_are_warned_of(net, path):
    net.save(path, two_heads(net))
    with pytest.warns(ConvloomWarning, match="cuts off a branch of model.onnx.* need 'scores', 'depth'"):
        import_model(path, Input(), ["boxes"])
    import_model(path, Input(), ["relu1_out"])
    import_model(path, Input(), ["relu1_out", "boxes"])


def test_yolov8_needs_no_cut_and_keeps_its_distances_and_class_scores(shared):
    graph = import_model(shared / "models" / "yolov8n_dequantized.onnx", Input(), None).graph
    assert sum(np.prod(port.shape) for port in graph.outputs) == 8400 * (4 * 16 + 80)
