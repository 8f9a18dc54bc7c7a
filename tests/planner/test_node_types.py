"""Every type of node has all of its parts, and every stream stage its kernel. docs/extending.md lists them."""

import dataclasses
import inspect
import re

import pytest

from convloom.codegen.qdq import FORMS
from convloom.config.settings import Input
from convloom.network.fake_quantization import FakeQuantize
from convloom.network.importer import import_model
from convloom.network.nodes import Clipped, IntegerNode, Move, Node, node_types
from convloom.network.quantized import QuantizedConv
from convloom.network.storage import STORED
from convloom.planner.quantization import quantize
from convloom.planner.quantization.rules.table import RULES
from convloom.planner.stream.obstacles import ENGINE_ONLY
from convloom.planner.stream.search.layers import OPTIONS
from convloom.planner.stream.stages.stage import Stage
from convloom.planner.tiled.ir.lowering import LOWERINGS
from tests.support.environment import ROOT
from tests.support.onnx_models import Net
from tests.support.random_layers import LAYERS, project_of

KERNELS = ROOT / "hls_templates/kernels"


def is_ours(kind):
    return kind.__module__.startswith("convloom.")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The types of node that the importer and the quantizer make of a network with every kind of layer."""
    net = Net((1, 3, 4, 6))
    x = net.conv(net.input, 4)
    ends = [layer(net, x) for name, layer in LAYERS.items() if name != "second_input"]
    ends += [net.max_pool(x, 2), net.relu(net.batch_norm(x)), net.add(x, net.conv(x, 4))]
    ends += [net.maximum(x, net.conv(x, 4))]
    project = project_of(net, [net.conv(end, 2, 1) for end in ends], tmp_path_factory.mktemp("all"), "stream")
    model = import_model(project.settings.model, Input(), None)
    integer = quantize(model, model.graph.input.from_model(project.calibration), project.settings)
    return {type(node) for node in (*model.graph.nodes, *integer.graph.nodes)}


def missing_parts(kind, made):
    is_move, is_integer = issubclass(kind, Move), issubclass(kind, IntegerNode)
    pads = "fill" in {field.name for field in dataclasses.fields(kind)}
    parts = {"NumPy reference": not inspect.isabstract(kind)}
    if is_integer and not is_move:
        parts["quantizer rule that makes it of a layer in LAYERS"] = kind in made
    else:
        parts["importer that makes it of a layer in LAYERS"] = kind in made
        parts["quantizer rule in RULES"] = kind in RULES or (is_move and not pads)
    if is_integer:
        parts["stored form in STORED"] = STORED.get(kind.__name__) is kind
        parts["QDQ form in FORMS"] = kind in FORMS
        parts["stream options in OPTIONS, or else a reason in ENGINE_ONLY"] = (
            kind in OPTIONS or kind is QuantizedConv
        ) != (kind in ENGINE_ONLY)
        parts["engine cost and kernel in LOWERINGS"] = kind in LOWERINGS
    else:
        parts["base class: Clipped, IntegerNode or Move"] = issubclass(kind, Clipped)
    return [part for part, is_there in parts.items() if not is_there]


def test_every_node_type_has_all_its_parts(made):
    kinds = set(filter(is_ours, node_types())) - {FakeQuantize}  # it becomes an encoding, and no layer
    lacking = [f"{kind.__name__} has no {part}" for kind in kinds for part in missing_parts(kind, made)]
    assert not lacking, "\n".join(sorted(lacking))
    assert made <= kinds


@pytest.mark.parametrize(
    ("base", "parts"),
    [
        (Node, "NumPy importer quantizer base"),
        (Clipped, "NumPy importer quantizer"),
        (IntegerNode, "NumPy quantizer stored QDQ stream engine"),
        (Move, "NumPy importer stored QDQ stream engine"),
    ],
)
def test_a_bare_node_is_found_and_lacks_every_part(made, base, parts):
    bare = type("Bare", (base,), {"__module__": __name__})
    assert bare in node_types()
    assert [part.split()[0] for part in missing_parts(bare, made)] == parts.split()


def test_every_stage_has_its_cost_and_kernel_and_every_kernel_a_stage():
    stages = [Stage]
    for kind in stages:
        stages += kind.__subclasses__()
    stages = [kind for kind in stages if is_ours(kind) and "kernel" in dir(kind)]
    lacking = {kind.__name__: kind.__abstractmethods__ for kind in stages if not kind.__subclasses__()}
    assert {name: parts for name, parts in lacking.items() if parts} == {}
    assert {(kind.header, kind.kernel) for kind in stages} == {
        (path.name, kernel)
        for path in KERNELS.iterdir()
        for kernel in re.findall(r"void (\w+)\([^{]*{\n#pragma HLS inline off", path.read_text())
    }


def test_codegen_knows_no_particular_stage():
    sources = "".join(path.read_text() for path in (ROOT / "codegen").rglob("*.py"))
    assert set(re.findall(r"stream\.stages\.(\w+)", sources)) == {"stage"}
