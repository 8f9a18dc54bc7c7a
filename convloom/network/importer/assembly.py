"""The stages of an import, in order."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto

from convloom.config.settings import Detect, Input
from convloom.errors import ModelError
from convloom.network.detection.recognition import head_for
from convloom.network.graph import Port
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import Value
from convloom.network.importer.lowering import Lowering, Refusal
from convloom.network.importer.model_file.cuts import before_suppression, cut_before, warn_of_lost_branches
from convloom.network.importer.model_file.files import read_model
from convloom.network.importer.model_file.inputs import input_port, input_sizes, live_inputs
from convloom.network.importer.model_file.metadata import read_metadata
from convloom.network.importer.model_file.oracle import proven_oracle, with_explicit_pads
from convloom.network.importer.model_file.origins import Origins
from convloom.network.importer.model_file.source import (
    SourceModel,
    dependent_nodes,
    live_nodes,
    load_weights,
    serialize,
    standard_opset,
)
from convloom.network.importer.ops.table import BOOKKEEPING, HEAVY
from convloom.network.importer.passes.batches import check_samples_apart, for_one_sample
from convloom.network.importer.passes.folding import fold
from convloom.network.importer.passes.frames import cut_out, shared_frame
from convloom.network.importer.prequantized.annotations import Annotation, FakeQuantizeLowering, spelled_out
from convloom.network.importer.prequantized.quantizers import with_float_inputs, without_quantizers
from convloom.network.importer.refusals import no_hardware, refusal_error
from convloom.network.importer.views import ValueView, positions
from convloom.network.model import Model
from convloom.network.names import Names
from convloom.network.nodes import Conv, Eltwise
from convloom.network.runtime import WEIGHTED, host_products

_MAX_HOST_SHARE = 0.1
_MAX_HEAD_WEIGHTS = 1024  # with more after it, a Softmax is not taken for the start of a head


class _RefusedError(Exception):
    def __init__(self, source: SourceModel, refusals: Sequence[Refusal]) -> None:
        super().__init__()
        self.source, self.refusals = source, refusals


def import_model(
    path: Path,
    settings: Input,
    outputs: Sequence[str] | None,
    detect: Detect | None = None,
    content: bytes | None = None,
) -> Model:
    """The model in an ONNX file, up to the tensors `outputs` or else to its own outputs.

    A detector ends before any suppression of its own, since ours takes its place. `content` stands in for
    the file, which `path` then only names.
    """
    file = read_model(path, content)
    ends = outputs
    if detect and not outputs:
        ends = before_suppression(file.graph, [output.name for output in file.graph.output])
    try:
        model = _with_small_head(file, path, settings, ends)
    except _RefusedError as refused:
        source, refusals = refused.source, refused.refusals
        cut = cut_before(
            file.graph, source.output_names, [source.origins.node(each.node) for each in refusals]
        )
        raise refusal_error(
            source, refusals, cut if cut and _builds(file, path, settings, cut) else []
        ) from None
    if outputs:
        warn_of_lost_branches(file.graph, outputs, path.name)
    if detect:
        return replace(model, head=head_for(model, detect, read_metadata(file).names, path.name))
    return model


def _builds(file: ModelProto, path: Path, settings: Input, outputs: Sequence[str]) -> bool:
    try:
        _assemble(*_read_source(file, path, settings, outputs), settings)
    except (ModelError, _RefusedError):
        return False
    return True


def _with_small_head(file: ModelProto, path: Path, settings: Input, outputs: Sequence[str] | None) -> Model:
    """Small products go to the host with the node before them, if that is a Softmax or has no hardware.

    Small is at most one MAC for each value that the hardware hands over, which is the work of a Sigmoid, and a
    small share of the hardware's own.
    """
    source, annotations = _read_source(file, path, settings, outputs)

    def with_head(starts: Sequence[NodeProto]) -> Model | None:
        later = dependent_nodes(source.nodes, (name for node in starts for name in node.output))
        heavy = {node.op_type for node in later} & HEAVY
        if heavy and heavy <= WEIGHTED and not any(node.op_type in HEAVY for node in starts):
            with suppress(ModelError, _RefusedError):
                model = _assemble(
                    replace(source, head=frozenset(node.name for node in later)), annotations, settings
                )
                values = sum(port.shape.size for port in model.graph.outputs)
                layers = (node for node in model.graph.nodes if isinstance(node, Conv))
                share = _MAX_HOST_SHARE * sum(node.weights.size * node.shape.pixels for node in layers)
                if model.tail and sum(host_products(model.tail).values()) <= min(values, share):
                    return model
        return None

    softmaxes = _last_softmaxes(source)
    try:
        return with_head(softmaxes) or _assemble(source, annotations, settings)
    except _RefusedError as refused:
        if model := with_head([*softmaxes, *(each.node for each in refused.refusals)]):
            return model
        raise


def _last_softmaxes(source: SourceModel) -> list[NodeProto]:
    """Those after which all products are by a few constants, as in a detector's head."""
    weights: dict[str, float] = {}  # for each value, the most that lie on a way from it to an output
    found = []
    for node in reversed(source.nodes):
        after = max((weights.get(name, 0) for name in node.output), default=0)
        if node.op_type == "Softmax" and 0 < after <= _MAX_HEAD_WEIGHTS:
            found.append(node)
        if node.op_type in HEAVY:
            after += (
                sum(source.constants[name].size for name in node.input if name in source.constants)
                or math.inf
            )
        weights |= {name: max(after, weights.get(name, 0)) for name in node.input if name}
    return found


def _assemble(whole: SourceModel, annotations: dict[str, Annotation], settings: Input) -> Model:
    source = for_one_sample(whole)
    names = Names(node.name for node in source.nodes)
    parts = _find_inputs(source, settings)
    if len(parts) == 1:
        port = replace(parts[0], tensor=names.claim(parts[0].name))
        builder = Builder(names, port.tensor)
        entries = {port.name: _view(port)}
    else:
        port = shared_frame(parts, names.claim("inputs"), source.file)
        builder = Builder(names, port.tensor)
        entries = cut_out(port, parts, builder)
    untouched = {view.tensor for view in entries.values()}
    lowering = Lowering(source, builder, entries)
    quantizing = FakeQuantizeLowering(lowering, builder, annotations)
    for node in source.nodes:
        quantizing.visit(node)
    if lowering.refusals:
        raise _RefusedError(whole, lowering.refusals)

    values = lowering.values
    hosted = [node for node in source.nodes if not any(name in values for name in node.output)]
    leaving = dict.fromkeys([*source.output_names, *(name for node in hosted for name in node.input)])
    views = {name: view for name in leaving if isinstance(view := values.get(name), ValueView)}
    if all(view.tensor in untouched for view in views.values()):
        raise no_hardware(source, lowering.declined)
    ports = [_output_port(name, view, builder, port) for name, view in views.items()]

    runnable = with_explicit_pads(source, builder.pads)
    check_samples_apart(with_explicit_pads(whole, builder.pads), runnable)
    return Model(
        graph=fold(port, list(builder.makers.values()), ports),
        oracle=proven_oracle(replace(runnable, nodes=spelled_out(runnable.nodes, annotations))),
        tail=_tail(source, spelled_out(hosted, annotations), views, values),
        host_ops=tuple(
            node.op_type for node in dependent_nodes(hosted, views) if node.op_type not in BOOKKEEPING
        ),
        output_names=source.output_names,
    )


def _read_source(
    model: ModelProto, path: Path, settings: Input, outputs: Sequence[str] | None
) -> tuple[SourceModel, dict[str, Annotation]]:
    file = path.name
    opset = standard_opset(model, file)
    output_names = tuple(dict.fromkeys(outputs or [output.name for output in model.graph.output]))
    live = live_nodes(model.graph, output_names, file)
    entries = live_inputs(model.graph, live, file)
    inputs = input_sizes(with_float_inputs(entries, live), settings, file)
    nodes, constants = load_weights(model.graph, live, output_names, path)
    source = SourceModel(
        file=file,
        opset=opset,
        inputs=inputs,
        nodes=nodes,
        constants=constants,
        output_names=output_names,
        origins=Origins(live),
    )
    return without_quantizers(source, entries)


def _find_inputs(source: SourceModel, settings: Input) -> list[Port]:
    """Follow each input, loose, up to the first layer that shows its layout."""
    names = Names(node.name for node in source.nodes)
    views = {
        name: ValueView(tensor=names.claim(name), shape=None, index=positions(dims))
        for name, dims in source.inputs.items()
    }
    ports = []
    for name, view in views.items():
        builder = Builder(Names(()), view.tensor)
        lowering = Lowering(source, builder, views)
        for node in source.nodes:
            lowering.visit(node)
            if builder.input_seen is not None:
                break
        ports.append(input_port(source, name, view.tensor, builder.input_seen, settings))
        views[name] = _view(ports[-1])
    return ports


def _view(port: Port) -> ValueView:
    return ValueView(tensor=port.tensor, shape=port.shape, index=port.order)


def _output_port(name: str, view: ValueView, builder: Builder, entry: Port) -> Port:
    assert view.shape is not None, "a loose view outlived its refusal"
    tensor = view.tensor
    if tensor == entry.tensor:  # the host sees only what a node makes
        tensor = builder.names.claim(f"{name}/copy")
        builder.add(Eltwise(name=tensor, inputs=(view.tensor,), input_shape=view.shape))
    return Port(name=name, tensor=tensor, shape=view.shape, order=view.index.copy())


def _tail(
    source: SourceModel,
    hosted: Sequence[NodeProto],
    views: Mapping[str, ValueView],
    values: Mapping[str, Value],
) -> bytes | None:
    """Every port is an input of the tail. Its outputs are those of the model that are not ports."""
    if not (outputs := [name for name in source.output_names if name not in views]):
        return None
    constants = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return serialize(
        source.opset, {name: view.dims for name, view in views.items()}, hosted, constants, outputs
    )
