"""The part of an ONNX file that the chosen outputs need: named, sorted, and free of metadata."""

import contextlib
import functools
import graphlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import NodeProto, helper, numpy_helper

from convloom.errors import ModelError, nearest
from convloom.network.geometry import Tensor
from convloom.network.importer.model_file.files import EXPORT_AGAIN, FLOAT_TYPES, TensorReader
from convloom.network.importer.model_file.origins import Origins, label, mark_nameless, mention
from convloom.network.names import Names, quoted
from convloom.network.runtime import open_session

MEASURES = ("Shape", "Size")  # these read a tensor's sizes and none of its values
_STANDARD_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7
_MAX_INFERRED_VALUES = 1 << 12  # in a constant whose values may decide a shape
_OLDEST_IR = 7  # older files must list their initializers as inputs


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceModel:
    """A float32 model. Every node has a unique name and follows the nodes that it reads."""

    file: str  # for messages
    opset: int
    inputs: Mapping[str, tuple[int, ...]]
    nodes: tuple[NodeProto, ...]
    constants: Mapping[str, Tensor]
    output_names: tuple[str, ...]
    origins: Origins
    head: frozenset[str] = frozenset()  # nodes that stay on the host, even if they are products

    def serialize(self) -> bytes:
        return serialize(self.opset, self.inputs, self.nodes, self.constants, self.output_names)


def serialize(
    opset: int,
    inputs: Mapping[str, Sequence[int | None]],
    nodes: Sequence[NodeProto],
    constants: Mapping[str, Tensor],
    outputs: Sequence[str],
) -> bytes:
    """An ONNX model of these nodes and the constants that they read. Its inputs are float32."""
    read = dict.fromkeys([*(name for node in nodes for name in node.input), *outputs])
    kept = {name: constants[name] for name in read if name in constants}
    # Shape inference copies a model several times over, so it is given only the types of the weights.
    weights = {
        name: value
        for name, value in kept.items()
        if value.size > _MAX_INFERRED_VALUES and name not in outputs
    }
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims) for name, dims in inputs.items()]
        + [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in weights.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in kept.items() if name not in weights],
    )
    opsets = [helper.make_opsetid("", opset)]
    ir_version = max(_OLDEST_IR, helper.find_min_ir_version_for(opsets))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)  # for the types of the outputs
    for field in ("value_info", "initializer"):
        model.graph.ClearField(field)
    del model.graph.input[len(inputs) :]
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in kept.items())
    return bytes(model.SerializeToString(deterministic=True))


@functools.cache
def newest_opset() -> int:
    """That onnxruntime runs. It often lags behind ONNX."""
    copy = helper.make_node("Identity", ["x"], ["y"])
    for opset in range(onnx.defs.onnx_opset_version(), _OLDEST_OPSET, -1):
        with contextlib.suppress(Exception):  # onnxruntime's errors have no common base
            open_session(serialize(opset, {"x": [1]}, [copy], {}, ["y"]))
            return opset
    return _OLDEST_OPSET


def standard_opset(model: onnx.ModelProto, file: str) -> int:
    opset = next((entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS), 0)
    newest = newest_opset()
    if not _OLDEST_OPSET <= opset <= newest:
        raise ModelError(
            f"{file} uses opset {opset}, and opsets {_OLDEST_OPSET} to {newest} are read",
            remedy=f"{EXPORT_AGAIN} with opset 17, or convert it with onnx.version_converter",
        )
    return int(opset)


def live_nodes(graph: onnx.GraphProto, outputs: Sequence[str], file: str) -> list[NodeProto]:
    """The nodes behind `outputs`, in order. Their names do not depend on which outputs those are."""
    _name_nodes(graph.node)
    given = {entry.name for entry in graph.input} | {tensor.name for tensor in graph.initializer}
    makers: dict[str, int] = {}
    for place, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in makers or name in given:
                raise ModelError(f"{file}: {label(node)} makes {name!r} a second time", remedy=EXPORT_AGAIN)
            makers[name] = place
    for name in outputs:
        if name not in makers and name not in given:
            raise _unknown_output(name, graph, list(makers), file)
    reads: dict[int, list[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (place := pending.pop()) not in reads:
            node = graph.node[place]
            if dangling := [name for name in node.input if name and name not in makers and name not in given]:
                raise ModelError(
                    f"{file}: {label(node)} reads {quoted(dangling)}, which nothing makes",
                    remedy=EXPORT_AGAIN,
                )
            reads[place] = [makers[name] for name in node.input if name in makers]
            pending += reads[place]
    if all(maker < place for place, earlier in reads.items() for maker in earlier):
        return [graph.node[place] for place in sorted(reads)]
    try:
        return [graph.node[place] for place in graphlib.TopologicalSorter(reads).static_order()]
    except graphlib.CycleError as error:
        cycle = [mention(graph.node[place]) for place in error.args[1][1:]]
        shown = ", ".join(cycle[:8]) + (" and others" if len(cycle) > 8 else "")
        raise ModelError(f"{file}: the nodes {shown} form a cycle", remedy=EXPORT_AGAIN) from error


def _name_nodes(nodes: Sequence[NodeProto]) -> None:
    names = Names(node.name for node in nodes)
    seen: set[str] = set()
    for place, node in enumerate(nodes):
        if not node.name or node.name in seen:
            node.name = names.claim(node.name or f"{node.op_type}_{place}")
            mark_nameless(node)
        seen.add(node.name)


def _unknown_output(name: str, graph: onnx.GraphProto, tensors: Sequence[str], file: str) -> ModelError:
    own = [output.name for output in graph.output]
    if name in own:
        return ModelError(f"{file}: nothing makes its output {name!r}", remedy=EXPORT_AGAIN)
    made = next((node.output[0] for node in graph.node if node.name == name and node.output), None)
    meant = made or nearest(name, tensors)
    example = f"such as {meant!r}, " if meant else ""
    return ModelError(
        f"{file} has no tensor named {name!r}",
        cause=f"its outputs are {quoted(own)}\nits tensors, last first, are {quoted(tensors[::-1], max_shown=12)}",
        remedy=f"name tensors in `outputs`, {example}or leave it out",
    )


def dependent_nodes(nodes: Iterable[NodeProto], inputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that work on the values of `inputs`, as opposed to constants and sizes."""
    varying, dependent = set(inputs), []
    for node in nodes:
        if node.op_type not in MEASURES and not varying.isdisjoint(node.input):
            varying.update(filter(None, node.output))
            dependent.append(node)
    return dependent


def load_weights(
    graph: onnx.GraphProto, nodes: Sequence[NodeProto], outputs: Sequence[str], path: Path
) -> tuple[tuple[NodeProto, ...], dict[str, Tensor]]:
    """The nodes without their metadata, and the constants: initializers and Constant nodes alike."""
    reader = TensorReader(path)
    read = {name for node in nodes for name in node.input}.union(outputs) - {""}
    constants = {each.name: reader.read(each, each.name) for each in graph.initializer if each.name in read}
    bare = []
    for node in nodes:
        domain = None if node.domain in _STANDARD_DOMAINS else node.domain
        copy = helper.make_node(node.op_type, node.input, node.output, node.name, domain=domain)
        copy.attribute.extend(node.attribute)
        made = next(iter(node.output), node.name)
        tensors = {each.name: reader.read(each.t, made) for each in copy.attribute if each.HasField("t")}
        for attribute in copy.attribute:
            attribute.ClearField("doc_string")
            if (node.op_type, attribute.name) == ("Cast", "to") and attribute.i in FLOAT_TYPES:
                attribute.i = onnx.TensorProto.FLOAT
            if attribute.name in tensors:
                attribute.t.CopyFrom(numpy_helper.from_array(tensors[attribute.name]))
        if (node.op_type, domain, list(tensors), len(copy.attribute)) == ("Constant", None, ["value"], 1):
            constants[node.output[0]] = tensors["value"]
        else:
            bare.append(copy)
    return tuple(bare), constants
