"""One pass over the ONNX nodes: each is computed, lowered to hardware, left to the host, or refused."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper

from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import InvalidError, OpCall, UnsupportedError, Value
from convloom.network.importer.limits import MAX_FOLDED_VALUES
from convloom.network.importer.model_file.inference import (
    InferredValue,
    as_function,
    evaluate,
    infer_results,
    measure,
)
from convloom.network.importer.model_file.source import MEASURES, SourceModel
from convloom.network.importer.ops.table import HEAVY, NOWHERE, OPERATORS, Operator
from convloom.network.importer.views import ValueView, positions
from convloom.network.names import quoted

_ONLY_STANDARD = "export the model with standard operators only, and without a runtime's own optimisations"
_WITHOUT_IT = "export the model without that step, and do it in your own code"


class Refusal(NamedTuple):
    node: NodeProto
    reason: str
    remedy: str


class Lowering:
    """A value that is missing from `values` is made on the host, or follows a refused node."""

    def __init__(self, source: SourceModel, builder: Builder, inputs: Mapping[str, ValueView]) -> None:
        self.values: dict[str, Value] = {**source.constants, **inputs}
        self.refusals: list[Refusal] = []
        self.declined: list[Refusal] = []  # the nodes at which the host takes over
        self._opset = source.opset
        self._builder = builder
        self._before_layers = _before_layers([node for node in source.nodes if node.name not in source.head])
        self._read = {name for node in source.nodes for name in node.input if name}.union(source.output_names)
        self._folded_values = 0

    def visit(self, node: NodeProto) -> None:
        results: dict[str, InferredValue] = {}
        try:
            if node.domain:
                raise InvalidError(f"it is a custom operator, of the domain {node.domain!r}", _ONLY_STANDARD)
            if node.op_type in NOWHERE:
                raise InvalidError(NOWHERE[node.op_type], _WITHOUT_IT)
            if all(name in self.values for name in node.input if name):
                results = infer_results(node, self.values, self._opset)
                self.values |= self._lower(node, results)
            elif node.name in self._before_layers and node.op_type not in MEASURES:
                _operator(node)
        except UnsupportedError as error:
            refusal = Refusal(node, str(error), error.remedy)
            if not isinstance(error, InvalidError) and node.name not in self._before_layers:
                self.declined.append(refusal)
                return
            self.refusals.append(refusal)
            if any(isinstance(self.values.get(name), ValueView) for name in node.input):
                # Going on with loose results finds the later faults too.
                for name, result in results.items():
                    if result.element == TensorProto.FLOAT and all(result.dims):
                        self.values[name] = ValueView(
                            tensor=node.name, shape=None, index=positions(result.dims)
                        )

    def _lower(self, node: NodeProto, inferred: Mapping[str, InferredValue]) -> Mapping[str, Value]:
        operands = tuple(self.values[name] if name else None for name in node.input)
        views = [operand for operand in operands if isinstance(operand, ValueView)]
        if not views or (node.op_type == "CastLike" and not isinstance(operands[0], ValueView)):
            return self._fold(node, inferred)
        if node.op_type in MEASURES:
            return {node.output[0]: measure(node, views[0])}
        operator = _operator(node)
        if operator.only_before_layers and node.name not in self._before_layers:
            raise UnsupportedError("no convolution or matrix product follows it")
        if not operator.every_result and (extra := [name for name in node.output[1:] if name in self._read]):
            raise UnsupportedError(f"only its first result is supported, and {quoted(extra)} is read")
        dims = {name: result.dims for name, result in inferred.items()}
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        call = OpCall(
            name=node.name,
            operands=operands,
            attributes=attributes,
            dims=dims.get(node.output[0]),
            alone=partial(as_function, node, self.values, self._opset),
            opset=self._opset,
        )
        self._builder.before_layers = node.name in self._before_layers
        if not operator.every_result:
            return {node.output[0]: self._lowered(operator, call)}
        if not all(name in dims for name in node.output):
            raise UnsupportedError("the shapes of its results are not fixed")
        sizes = tuple(dims[name] for name in node.output)
        results = {}
        for place, name in enumerate(node.output):
            if name in self._read:
                part = self._builder.names.claim(f"{node.name}/{place}")
                own = replace(call, name=part, dims=sizes[place], earlier_dims=sizes[:place])
                results[name] = self._lowered(operator, own)
        return results

    def _lowered(self, operator: Operator, call: OpCall) -> ValueView:
        """A product or a transpose may leave a feature map lying another way, which few operators can read."""
        builder = self._builder
        try:
            return operator.lower(call, builder)
        except UnsupportedError as error:
            if isinstance(error, InvalidError) or not builder.before_layers:
                raise
            operands = tuple(
                builder.as_feature_map(each, call.name) if isinstance(each, ValueView) else each
                for each in call.operands
            )
            if all(new is old for new, old in zip(operands, call.operands, strict=True)):
                raise
            return operator.lower(replace(call, operands=operands), builder)

    def _fold(self, node: NodeProto, inferred: Mapping[str, InferredValue]) -> Mapping[str, Value]:
        if not all(name in inferred for name in node.output if name):
            raise UnsupportedError("the size of its constant result is not known before it is computed")
        self._folded_values += sum(math.prod(result.dims) for result in inferred.values())
        if self._folded_values > MAX_FOLDED_VALUES:
            raise InvalidError(
                f"it takes the computed constants over {MAX_FOLDED_VALUES:,} values", "use a smaller model"
            )
        # A view is here only to lend its type, to CastLike.
        operands = {
            name: np.zeros((), np.float32) if isinstance(value := self.values[name], ValueView) else value
            for name in filter(None, node.input)
        }
        elements = {name: result.element for name, result in inferred.items()}
        return evaluate(node, operands, elements, self._opset)


def _operator(node: NodeProto) -> Operator:
    if node.op_type not in OPERATORS:
        raise UnsupportedError("this operator has no hardware")
    operator = OPERATORS[node.op_type]
    if unknown := [
        attribute.name for attribute in node.attribute if attribute.name not in operator.attributes
    ]:
        raise InvalidError(f"its attribute {quoted(unknown)} is not understood")
    return operator


def _before_layers(nodes: Sequence[NodeProto]) -> set[str]:
    """The names of the heavy nodes, and of all that feed them."""
    names: set[str] = set()
    feeding: set[str] = set()
    for node in reversed(nodes):
        if node.op_type in HEAVY or not feeding.isdisjoint(node.output):
            names.add(node.name)
            feeding.update(filter(None, node.input))
    return names
