"""Quantization annotations: Identity nodes that stand where a prequantized model rounds its activations."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from convloom.network.fake_quantization import FakeQuantize, QuantSpec
from convloom.network.importer.builder import Builder
from convloom.network.importer.lowering import Lowering
from convloom.network.importer.ops.pointwise import scaled
from convloom.network.importer.prequantized.range_analysis import ValueRange, value_range
from convloom.network.importer.prequantized.writer import Writer
from convloom.network.importer.views import ValueView
from convloom.network.nodes import Channels, Eltwise, Move, Node, Resample

MAX_ENCODING_BITS = 16


class Truncation(NamedTuple):
    """Before the annotation's rounding: the nearest step of `sums`, plus `offset`, over `divisor`."""

    sums: QuantSpec
    offset: float
    divisor: float
    clamps: bool  # if not, the spec's ends are only the range that the file declares


class Annotation(NamedTuple):
    spec: QuantSpec
    code_zero: int | None = None  # where the result is the model's integer codes: the one for zero
    truncation: Truncation | None = None


def spelled_out(nodes: Sequence[NodeProto], annotations: Mapping[str, Annotation]) -> tuple[NodeProto, ...]:
    """The nodes for onnxruntime, with each annotation as the arithmetic that it stands for."""
    writer = Writer(nodes)
    for node in nodes:
        if node.name not in annotations:
            writer.nodes.append(node)
            continue
        (spec, code_zero, truncation), name = annotations[node.name], node.name
        if spec.bipolar:
            steps = writer.sign(name, node.input[0])
        elif truncation:
            sums, offset, divisor, _ = truncation
            steps = writer.whole(name, writer.op("Div", name, node.input[0], sums.scale), sums.low, sums.high)
            steps = writer.op("Div", name, writer.op("Add", name, steps, offset), divisor)
            steps = writer.whole(name, steps, spec.low, spec.high)
        else:
            steps = writer.op("Div", name, node.input[0], spec.scale)
            if zero := spec.added_zero:
                codes = writer.whole(
                    name, writer.op("Add", name, steps, zero), spec.low + zero, spec.high + zero
                )
                steps = writer.op("Sub", name, codes, zero)
            else:
                steps = writer.whole(name, steps, spec.low, spec.high)
        kind, operand = ("Mul", spec.scale) if code_zero is None else ("Add", code_zero)
        writer.op(kind, name, steps, operand, output=node.output[0])
    return tuple(writer.nodes)


class FakeQuantizeLowering:
    """Lowers nodes, and each annotation as a FakeQuantize, unless its input has that spec already."""

    def __init__(self, lowering: Lowering, builder: Builder, annotations: Mapping[str, Annotation]) -> None:
        self._lowering, self._builder, self._annotations = lowering, builder, annotations
        self._specs: dict[str, QuantSpec] = {}
        self._quantizers: dict[tuple[str, QuantSpec], str] = {}
        self._nodes: dict[str, Node] = {}

    def visit(self, node: NodeProto) -> None:
        annotation = self._annotations.get(node.name)
        if annotation and annotation.code_zero is not None:
            return  # the hardware's codes differ from these only in name
        self._lowering.visit(node)
        view = self._lowering.values.get(node.output[0])
        if not annotation or not isinstance(view, ValueView) or view.shape is None:
            return
        if annotation.truncation:
            view = self._truncated(view, annotation.spec, annotation.truncation, node.name)
        elif annotation.spec.encoding.bits > MAX_ENCODING_BITS:
            view = self._wide(view, annotation.spec, node.name)
        else:
            view = self._quantized(view, annotation.spec, node.name)
        self._lowering.values[node.output[0]] = view

    def _quantized(self, view: ValueView, spec: QuantSpec, name: str) -> ValueView:
        assert view.shape is not None
        self._catch_up()
        if self._specs.get(view.tensor) == spec:
            return view
        if (view.tensor, spec) not in self._quantizers:
            self._quantizers[view.tensor, spec] = name
            self._builder.add(
                FakeQuantize(name=name, inputs=(view.tensor,), input_shape=view.shape, spec=spec)
            )
        return replace(view, tensor=self._quantizers[view.tensor, spec])

    def _truncated(self, view: ValueView, spec: QuantSpec, truncation: Truncation, name: str) -> ValueView:
        sums, offset, divisor, clamps = truncation
        view = self._wide(view, sums, self._builder.names.claim(f"{name}/sums"), clamps=False)
        gain = spec.scale / (sums.scale * divisor)
        if offset or not math.isclose(gain, 1, rel_tol=1e-6):
            shift = np.array(offset / divisor * spec.scale)
            view = scaled(
                self._builder.names.claim(f"{name}/shift"), self._builder, view, np.array(gain), shift
            )
        if spec.encoding.bits > MAX_ENCODING_BITS:
            return self._wide(view, spec, name, clamps=clamps)
        return self._quantized(view, spec if clamps else _reached(spec, self._value_range(view)), name)

    def _wide(self, view: ValueView, spec: QuantSpec, name: str, *, clamps: bool = True) -> ValueView:
        """A spec that may have more steps than an encoding, as an accumulator's has. Most change nothing."""
        assert view.shape is not None
        reachable = self._value_range(view)
        if (
            not reachable.has_steps_of(spec.scale)
            and _reached(spec, reachable).encoding.bits <= MAX_ENCODING_BITS
        ):
            return self._quantized(view, _reached(spec, reachable), name)
        low, high = spec.bounds
        if not clamps or (low <= reachable.bounds[0] and reachable.bounds[1] <= high):
            return view
        self._builder.add(Eltwise(name=name, inputs=(view.tensor,), input_shape=view.shape, clip=(low, high)))
        return replace(view, tensor=name)

    def _value_range(self, view: ValueView) -> ValueRange:
        self._catch_up()
        return value_range(view.tensor, self._nodes, self._specs)

    def _catch_up(self) -> None:
        for node in itertools.islice(self._builder.makers.values(), len(self._nodes), None):
            self._nodes[node.name] = node
            specs = {self._specs.get(each) for each in node.inputs}
            if isinstance(node, FakeQuantize):
                self._specs[node.name] = node.spec
            elif isinstance(node, Move) and len(specs) == 1 and (spec := specs.pop()):
                fill = np.array(node.fill if isinstance(node, Resample | Channels) else spec.bounds[0])
                if spec.nearest(fill) == fill:
                    self._specs[node.name] = spec


def _reached(spec: QuantSpec, reachable: ValueRange) -> QuantSpec:
    """The part of a spec that such values round to."""
    low, high = spec.nearest_steps(np.clip(reachable.bounds, *spec.bounds)).tolist()
    return replace(spec, low=int(low), high=int(high))
