"""Softmax, normalisations and attention, however they are spelled."""

import itertools
import warnings
from collections import Counter

import numpy as np
import pytest

from convloom.config.settings import Input
from convloom.network.importer import import_model
from convloom.network.nodes import ChannelReduction, MatrixProduct
from tests.support.environment import missing
from tests.support.importing import assert_matches, checked, kinds, refusal
from tests.support.onnx_models import Net
from tests.support.random_layers import self_attention


def reductions(model):
    return [node.operation for node in model.graph.nodes if isinstance(node, ChannelReduction)]


def tokens_of(net, channels=8):
    return net.transpose(net.reshape(net.conv(net.input, channels), 1, channels, -1), 0, 2, 1)


@pytest.fixture(scope="module")
def torch():
    try:
        import torch
    except ImportError:
        missing("torch is not installed")
    return torch


def torch_network(torch):
    nn = torch.nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(
                *(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.ReLU()),
                *(nn.Conv2d(8, 12, 3, 2, 1, padding_mode="replicate"), nn.InstanceNorm2d(12, affine=True)),
            )
            self.token, self.places = (nn.Parameter(torch.randn(1, count, 12)) for count in (1, 13))
            self.norm, self.qkv = nn.LayerNorm(12), nn.Linear(12, 36)
            self.mixer, self.head = nn.MultiheadAttention(12, 2, batch_first=True), nn.Linear(12, 100)

        def forward(self, x):
            x = torch.cat([self.token, self.stem(x).flatten(2).transpose(1, 2)], 1) + self.places
            heads = self.qkv(self.norm(x)).reshape(1, 13, 3, 3, 4).permute(2, 0, 3, 1, 4).unbind(0)
            x = x + nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            y = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
            return self.head((x + self.mixer(y, y, y)[0])[:, 0])

    torch.manual_seed(0)
    return Network().eval()


@pytest.mark.slow
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (False, 17), (True, 18), (True, 23)])
def test_both_exporters_of_pytorch(torch, tmp_path, dynamo, opset):
    network, path = torch_network(torch), tmp_path / "net.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3, 6, 8),), path, dynamo=dynamo, opset_version=opset)
    model = import_model(path, Input(), None)
    assert_matches(model)
    counts = Counter(kinds(model))
    assert (model.host_ops, counts["MatrixProduct"], counts["Pixels"], counts["Transpose"]) == ((), 4, 2, 0)
    assert reductions(model).count("squares") == 2


def spelled_norm(net, x):
    x = net.op("Sub", x, net.op("ReduceMean", x, [-1]))
    spread = net.op("Sqrt", net.add(net.op("ReduceMean", net.op("Pow", x, 2.0), [-1]), 1e-5))
    return net.multiply(net.op("Div", x, spread), np.arange(1.0, 9))


def spelled_softmax(net, x):
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, [-1])))
    return net.op("Div", powers, net.op("ReduceSum", powers, [-1]))


@pytest.mark.parametrize(
    "forms",
    [
        (spelled_norm, lambda net, x: net.op("LayerNormalization", x, np.arange(1.0, 9))),
        (spelled_softmax, Net.softmax),
    ],
)
def test_an_operator_and_its_spelling_give_the_same_layers(tmp_path, forms):
    found = []
    for form in forms:
        net = Net((1, 3, 4, 5))
        net.matmul(form(net, net.relu(tokens_of(net))), 200)
        nodes = checked(net, tmp_path).graph.nodes
        found.append(
            [(type(node), getattr(node, "clip", None), getattr(node, "operation", "")) for node in nodes]
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("axis", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "opset"),
    [("Softmax", 11), ("Softmax", 13), ("LayerNormalization", 17), ("RMSNormalization", 23)],
)
def test_any_axis(tmp_path, kind, opset, axis):
    net = Net((1, 3, 4, 5), opset=opset)
    x = net.conv(net.input, 6)
    gain = [] if kind == "Softmax" else [net.random.normal(size=net.shape(x)[axis:])]
    net.conv(net.op(kind, x, *gain, axis=axis), 32)
    assert checked(net, tmp_path).host_ops == ()


@pytest.mark.parametrize(
    "axes", [each for count in (1, 2, 3) for each in itertools.combinations((1, 2, 3), count)]
)
@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2"])
def test_a_reduction_over_any_axes(tmp_path, kind, axes):
    net = Net((1, 3, 4, 5))
    x = net.conv(net.input, 6)
    net.conv(net.multiply(x, net.op(kind, x, list(axes))), 2)
    assert checked(net, tmp_path).host_ops == ()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 4, 5), (2, 3, 5, 4)),
        ((2, 1, 12, 5), (1, 3, 5, 8)),
        ((6, 4, 5), (5, 24)),
        ((24, 5), (2, 5, 12)),
    ],
)
def test_stacks_of_matrices_broadcast(tmp_path, left, right):
    net = Net((1, 3, 4, 6))
    first, second = (net.reshape(tokens_of(net, 5), *dims) for dims in (left, (*right[:-2], *right[:-3:-1])))
    turned = net.transpose(second, *range(len(right) - 2), len(right) - 1, len(right) - 2)
    net.op("MatMul", first, turned)
    assert kinds(checked(net, tmp_path)).count("MatrixProduct") == 1


def test_attention_moves_nothing_and_divides_last(tmp_path):
    net = Net((1, 3, 1, 7))
    self_attention(net, tokens_of(net), heads=3, width=4)
    model = checked(net, tmp_path)
    assert {"Pixels", "Transpose", "Reshape", "Scale"}.isdisjoint(kinds(model))
    scores, mixed = (node for node in model.graph.nodes if isinstance(node, MatrixProduct))
    assert (scores.groups, scores.sums_channels, scores.gain) == (3, True, 0.25)
    assert (mixed.groups, mixed.sums_channels, mixed.inputs[0]) == (3, False, "softmax1/exp")


@pytest.mark.parametrize(("leak", "means"), [(None, 0), ("output", 1), ("relu", 2)])
def test_a_mean_goes_into_the_weights_only_where_nothing_else_sees_it(tmp_path, leak, means):
    net = Net((1, 3, 4, 5))
    first = net.add(tokens_of(net), net.random.normal(size=(20, 8)))
    branch = net.matmul(spelled_norm(net, first), 8)
    second = net.add(first, branch)
    outputs = [net.matmul(spelled_norm(net, second), 3)]
    outputs += {None: [], "output": [branch], "relu": [net.relu(second)]}[leak]
    assert reductions(checked(net, tmp_path, outputs)).count("sum") == means


def test_constants_join_along_any_axis(tmp_path):
    net = Net((1, 3, 4, 5))
    x = net.conv(net.input, 2)
    for axis in 1, 2, 3:
        constants = [
            net.random.normal(size=np.where(np.arange(4) == axis, 2, net.shape(x))) for _ in range(3)
        ]
        x = net.concat(constants[0], x, constants[1], net.relu(x), constants[2], axis=axis)
    net.conv(x, 2)
    assert checked(net, tmp_path).host_ops == ()


def test_after_the_last_layer_the_host_does_it(tmp_path):
    net = Net((1, 3, 4, 5))
    net.softmax(net.op("LayerNormalization", tokens_of(net), np.ones(8)))
    assert checked(net, tmp_path).host_ops == ("LayerNormalization", "Softmax")


def test_causal_attention_is_refused_with_a_remedy(tmp_path):
    net = Net((1, 3, 4, 5), opset=23)
    x = tokens_of(net)
    net.op("Attention", x, x, x, q_num_heads=2, kv_num_heads=2, is_causal=1)
    assert "Attention 'attention1': it is causal" in (text := refusal(net.save(tmp_path / "net.onnx")))
    assert "a constant float bias" in text
