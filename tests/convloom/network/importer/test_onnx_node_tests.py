"""ONNX's own tests of each operator that has hardware: the right value, or a refusal that names the cause.

Weights become constants. A product by one follows each result, so that the node must be in the graph:
onnxruntime on the host would prove nothing.
"""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

from convloom.config.settings import Input
from convloom.errors import ModelError
from convloom.network.importer import import_model
from convloom.network.importer.model_file.source import newest_opset
from convloom.network.importer.ops.table import OPERATORS
from convloom.network.runtime import finish
from tests.support.environment import ROOT

pytestmark = pytest.mark.slow

MANUAL = ROOT / "docs" / "operators.md"
BRANCHES = {"Add", "Concat", "Div", "MatMul", "Max", "Mean", "Min", "Mul", "Sub", "Sum"}


def as_network(case, feeds, varying):
    """A varying input gains a batch axis of 1, which the node never sees."""
    (node,) = case.model.graph.node
    nodes = [helper.make_node("Reshape", [f"sample/{name}", f"dims/{name}"], [name]) for name in varying]
    nodes.append(helper.make_node(node.op_type, node.input, node.output, "tested"))
    nodes[-1].attribute.extend(node.attribute)
    constants = {name: values for name, values in feeds.items() if name not in varying}
    constants |= {f"dims/{name}": np.array(feeds[name].shape, np.int64) for name in varying}
    constants |= {"column": np.array([-1, 1]), "one": np.ones((1, 1), np.float32)}
    outputs = [output.name for output in case.model.graph.output]
    for name in outputs:
        nodes += [
            helper.make_node("Shape", [name], [f"dims/{name}"]),
            helper.make_node("Reshape", [name, "column"], [f"column/{name}"]),
            helper.make_node("MatMul", [f"column/{name}", "one"], [f"product/{name}"]),
            helper.make_node("Reshape", [f"product/{name}", f"dims/{name}"], [f"result/{name}"]),
        ]
    samples = {f"sample/{name}": feeds[name] for name in varying}
    graph = helper.make_graph(
        nodes,
        case.name,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), (1, *x.shape))
            for name, x in samples.items()
        ],
        [helper.make_empty_tensor_value_info(f"result/{name}") for name in outputs],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    opset = min(case.model.opset_import[0].version, newest_opset())
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def verdict(case, count, path):
    """With the first `count` inputs varying."""
    inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
    feeds = {entry.name: values for entry, values in zip(case.model.graph.input, inputs, strict=True)}
    varying = list(feeds)[:count]
    onnx.save(as_network(case, feeds, varying), path)
    try:
        model = import_model(path, Input(), None)
    except ModelError as error:
        is_named = "'tested'" in str(error) or "the input 'sample/" in error.message
        return "refused" if is_named else f"refused without a name: {error}"
    if model.host_ops:
        return "left to the host"
    port = model.graph.input
    row = np.concatenate([feeds[name].ravel() for name in varying]).astype(np.float32)
    with np.errstate(all="ignore"):
        tensors = model.graph.run(port.from_model(np.pad(row, (0, port.shape.size - len(row)))[None]))
    results = finish(model.tail, model.graph.outputs, model.output_names, tensors).values()
    for found, wanted in zip(results, expected, strict=True):
        # Samples replace a first axis of 1, or else are an axis of their own.
        if found.shape != (wanted.shape if wanted.shape[:1] == (1,) else (1, *wanted.shape)):
            return f"has the shape {found.shape}, not {wanted.shape}"
        share = 1e-4 if wanted.itemsize > 2 else 1e-2
        if not np.allclose(found, wanted.astype(np.float32), rtol=10 * share, atol=share, equal_nan=True):
            return "gives a wrong value"
    return "matches"


def test_each_matches_or_is_refused_and_the_manual_gives_the_counts(tmp_path):
    with warnings.catch_warnings(action="ignore"):  # some of them overflow on purpose
        cases = load_model_tests(kind="node")
    counts, faults = Counter(), []
    for case in cases:
        graph = case.model.graph
        kind = graph.node[0].op_type
        has_tensors = all(entry.type.HasField("tensor_type") for entry in graph.input)
        if len(graph.node) == 1 and kind in OPERATORS and has_tensors:
            ways = {1, len(graph.input)} if kind in BRANCHES else {3 if kind == "Attention" else 1}
            verdicts = {verdict(case, count, tmp_path / "node.onnx") for count in ways}
            counts["matches" in verdicts] += 1
            faults += [f"{case.name} {each}" for each in verdicts - {"matches", "refused"}]
    assert faults == []
    assert counts[True] > counts[False] / 2
    # Each release of ONNX has other tests, so the manual names the one that it counted.
    if f"ONNX {onnx.__version__}" in (manual := MANUAL.read_text()):
        assert f"{counts[True]} match and {counts[False]} are refused" in manual
