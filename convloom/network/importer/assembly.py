"""The stages of an import, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import NodeProto, helper

from convloom.errors import ModelError
from convloom.network.graph import Port
from convloom.network.importer.batches import BATCH_REMEDY, batch_size, check_samples_apart, for_one_sample
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import Value
from convloom.network.importer.files import EXPORT_AGAIN, read_model
from convloom.network.importer.folding import fold
from convloom.network.importer.inference import first_line
from convloom.network.importer.inputs import fixed_dims, input_port, only_input
from convloom.network.importer.lowering import Lowering
from convloom.network.importer.names import Names
from convloom.network.importer.operators import BOOKKEEPING
from convloom.network.importer.refusals import refuse_nodes, refuse_quantized
from convloom.network.importer.source import (
    Source,
    dependent_nodes,
    live_nodes,
    load_weights,
    serialize,
    standard_opset,
)
from convloom.network.importer.views import View, positions
from convloom.network.model import Model
from convloom.network.nodes import Eltwise
from convloom.network.runtime import open_session
from convloom.settings import Input


def import_model(path: Path, settings: Input, outputs: Sequence[str] | None) -> Model:
    """The model in an ONNX file, up to the tensors `outputs` or else to its own outputs."""
    whole = _read_source(path, settings, outputs)
    try:
        model = _convert(for_one_sample(whole), settings)
    except ModelError as error:
        if (batch := batch_size(whole)) == 1:
            raise
        remedy = f"{error.remedy}\nif its fixed batch of {batch} is the cause, {BATCH_REMEDY}"
        raise ModelError(error.message, cause=error.cause, remedy=remedy) from error
    check_samples_apart(whole, model.oracle)
    return model


def _read_source(path: Path, settings: Input, outputs: Sequence[str] | None) -> Source:
    model, file = read_model(path), path.name
    opset = standard_opset(model, file)
    output_names = tuple(dict.fromkeys(outputs or [output.name for output in model.graph.output]))
    live = live_nodes(model.graph, output_names, file)
    refuse_quantized(live, file)
    entry = only_input(model.graph, live, file)
    dims = fixed_dims(entry, settings.shape, file)
    nodes, constants = load_weights(model.graph, live, output_names, path)
    return Source(
        file=file,
        opset=opset,
        input_name=entry.name,
        input_dims=dims,
        nodes=nodes,
        constants=constants,
        output_names=output_names,
    )


def _convert(source: Source, settings: Input) -> Model:
    names = Names(node.name for node in source.nodes)
    port = _find_input(source, names.claim(source.input_name), settings)
    builder = Builder(names, port.tensor)
    lowering = Lowering(source, builder, View(tensor=port.tensor, shape=port.shape, index=port.order))
    for node in source.nodes:
        lowering.visit(node)
    refuse_nodes(source, lowering, port.tensor)

    values = lowering.values
    hosted = [node for node in source.nodes if not any(name in values for name in node.output)]
    leaving = dict.fromkeys([*source.output_names, *(name for node in hosted for name in node.input)])
    views = {name: view for name in leaving if isinstance(view := values.get(name), View)}
    if all(view.tensor == port.tensor for view in views.values()):
        raise ModelError(
            f"{source.file} has no layer for the hardware: all of it would run on the host",
            remedy="give a model with a convolution or a matrix product, and `outputs` that follow one",
        )
    ports = [_output_port(name, view, builder, port) for name, view in views.items()]
    return Model(
        graph=fold(port, builder.nodes, ports),
        oracle=_oracle(source, builder.pads),
        tail=_tail(source, hosted, views, values),
        host_ops=tuple(
            node.op_type for node in dependent_nodes(hosted, views) if node.op_type not in BOOKKEEPING
        ),
        output_names=source.output_names,
    )


def _find_input(source: Source, tensor: str, settings: Input) -> Port:
    """Follow the input, loose, up to the first layer that shows its layout."""
    builder = Builder(Names(()), tensor)
    lowering = Lowering(source, builder, View(tensor=tensor, shape=None, index=positions(source.input_dims)))
    for node in source.nodes:
        lowering.visit(node)
        if builder.input_seen is not None:
            break
    return input_port(source, tensor, builder.input_seen, settings)


def _output_port(name: str, view: View, builder: Builder, entry: Port) -> Port:
    assert view.shape is not None, "a loose view outlived its refusal"
    tensor = view.tensor
    if tensor == entry.tensor:  # the host sees only what a node makes
        tensor = builder.names.claim(f"{name}/copy")
        builder.add(Eltwise(name=tensor, inputs=(view.tensor,), input_shape=view.shape))
    return Port(name=name, tensor=tensor, shape=view.shape, order=view.index.copy())


def _tail(
    source: Source, hosted: Sequence[NodeProto], views: Mapping[str, View], values: Mapping[str, Value]
) -> bytes | None:
    """Every port is an input of the tail. Its outputs are those of the model that are not ports."""
    if not (outputs := [name for name in source.output_names if name not in views]):
        return None
    constants = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return serialize(
        source.opset, {name: view.dims for name, view in views.items()}, hosted, constants, outputs
    )


def _oracle(source: Source, pads: Mapping[str, list[int]]) -> bytes:
    """The whole model, proven to run."""
    nodes = tuple(_with_pads(node, pads[node.name]) if node.name in pads else node for node in source.nodes)
    try:
        oracle = replace(source, nodes=nodes).serialize()
        results = open_session(oracle).run(None, {source.input_name: np.zeros(source.input_dims, np.float32)})
    except Exception as error:  # onnxruntime's errors have no common base
        raise ModelError(
            f"{source.file} does not run in onnxruntime",
            cause=first_line(error),
            remedy=f"{EXPORT_AGAIN} with opset 17, or set `outputs` to tensors before the node at fault",
        ) from error
    for name, result in zip(source.output_names, results, strict=True):
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf":
            raise ModelError(
                f"{source.file}: the output {name!r} is not a tensor of numbers",
                remedy="set `outputs` to the tensors that it is made from",
            )
    return oracle


def _with_pads(node: NodeProto, pads: list[int]) -> NodeProto:
    """onnxruntime departs from the standard's SAME padding for dilated windows and long strides."""
    copy = helper.make_node(node.op_type, node.input, node.output, node.name, pads=pads)
    copy.attribute.extend(each for each in node.attribute if each.name not in ("auto_pad", "pads"))
    return copy
