"""One ONNX node with its operands, as an operator's function sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from convloom.network.geometry import Tensor
from convloom.network.importer.views import ValueView
from convloom.network.nodes import Reals

Value = Tensor | ValueView  # a constant, or something that depends on the input
Attribute = TypeVar("Attribute", int, float, str, list[int])


class UnsupportedError(Exception):
    """The node has no hardware, for the reason given. After the last layer it runs on the host."""

    remedy = (
        "use the operators in docs/operators.md: others run on the host, "
        "and only after the last convolution or matrix product"
    )

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy or self.remedy


class InvalidError(UnsupportedError):
    """The node cannot run on the host either."""

    remedy = "mend the model and export it again"


class OversizeError(InvalidError):
    remedy = "use a smaller input (`input.shape`, where the file leaves sizes open), or fewer channels"


class TrainingModeError(InvalidError):
    remedy = "export the model again, in evaluation mode"

    def __init__(self) -> None:
        super().__init__("it is in training mode")


@dataclass(frozen=True, kw_only=True, eq=False)
class OpCall:
    name: str
    operands: tuple[Value | None, ...]  # None where an optional input is left out
    attributes: Mapping[str, Any]  # of the types that ONNX's schema demands
    dims: tuple[int, ...] | None  # of the result, by ONNX's shape inference
    # onnxruntime's version of the node, as a function of its one varying operand with the given sizes.
    alone: Callable[[Sequence[int | None]], Callable[[Tensor], Tensor]]
    opset: int
    earlier_dims: tuple[tuple[int, ...], ...] = ()  # of the node's results before this one

    @property
    def result_dims(self) -> tuple[int, ...]:
        if self.dims is None:
            raise UnsupportedError("the shape of its result is not fixed")
        return self.dims

    def attribute(self, name: str, default: Attribute) -> Attribute:
        value = self.attributes.get(name, default)
        return cast(Attribute, value.decode(errors="replace") if isinstance(value, bytes) else value)

    def axis(self, default: int) -> int:
        """The attribute, counted from the first axis of the operands that vary."""
        axis = self.attribute("axis", default)
        rank = len(next(each for each in self.operands if isinstance(each, ValueView)).dims)
        if not -rank <= axis < rank:
            raise InvalidError(f"its axis, {axis}, does not suit {rank} axes")
        return axis % rank

    def view(self) -> ValueView:
        """The first operand, where the others are all constant."""
        first, *others = self.operands
        if not isinstance(first, ValueView) or any(isinstance(operand, ValueView) for operand in others):
            raise UnsupportedError("every operand but the first must be constant")
        return first

    def constant(self, place: int, attribute: str = "") -> Tensor | None:
        """An optional constant operand, which older opsets give as an attribute."""
        if attribute in self.attributes:
            return np.asarray(self.attributes[attribute])
        operand = self.operands[place] if place < len(self.operands) else None
        if isinstance(operand, ValueView):
            raise UnsupportedError(f"its operand {place + 1} must be constant")
        return operand

    def integers(self, place: int, attribute: str = "") -> list[int]:
        values = self.constant(place, attribute)
        return [] if values is None else [int(value) for value in values.ravel()]

    def number(self, place: int, attribute: str, default: float) -> float:
        value = self.constant(place, attribute)
        if value is None:
            return default
        if value.size != 1 or np.isnan(value).any():
            raise InvalidError(f"its {attribute} must be one number")
        return float(value.item())

    def weights(self, place: int) -> Reals:
        """A constant operand that must be finite. One that is left out is zero."""
        values = self.constant(place)
        return np.zeros(()) if values is None else finite(values)


def finite(values: Tensor) -> Reals:
    if not np.isfinite(values).all():
        raise InvalidError("its weights hold NaN or infinity", "export a checkpoint whose weights are finite")
    return np.asarray(values, np.float64)
