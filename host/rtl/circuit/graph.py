"""Makes values. It works out each one's range, folds constants, and shares what is computed twice."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from convloom.host.rtl.circuit.values import Op, Value, span

_FOLDS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.PRODUCT: operator.mul,
    Op.SHIFT_LEFT: operator.lshift,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
}
_SHIFT_BITS = 6  # C++ leaves a longer shift undefined


def _is_offset(value: Value) -> bool:
    return value.op is Op.ADD and value.args[1].is_constant


class GraphBuilder:
    def __init__(self) -> None:
        self.where = ""  # given to each new value
        self._made: dict[tuple[Op, tuple[Value, ...], Any], Value] = {}
        self._constants: dict[int, Value] = {}
        self._count = 0
        self.false, self.true = self.constant(0), self.constant(1)

    def _new(self, op: Op, args: tuple[Value, ...], data: Any, low: int, high: int) -> Value:
        self._count += 1
        return Value(op, args, data, low, high, self._count, self.where)

    def constant(self, number: int) -> Value:
        if number not in self._constants:
            self._constants[number] = self._new(Op.CONSTANT, (), None, number, number)
        return self._constants[number]

    def node(self, op: Op, args: tuple[Value, ...], data: Any, low: int, high: int) -> Value:
        if low == high:
            return self.constant(low)
        if op in (
            Op.PRODUCT,
            Op.DSP,
        ):  # the plan counts one for each product, even where two weights are alike
            return self._new(op, args, data, low, high)
        known = self._made.get((op, args, data))
        if known is None or (known.low, known.high) != (low, high):  # a register's range can narrow
            known = self._made[op, args, data] = self._new(op, args, data, low, high)
        return known

    def word(self, op: Op, argument: Value, source: Any, bits: int) -> Value:
        return self.node(op, (argument,), source, *span(bits, signed=False))

    def field(self, word: Value, first: int, low: int, high: int) -> Value:
        return self.node(Op.FIELD, (word,), (first, low, high), low, high)

    def effect(self, op: Op, args: Sequence[Value], target: Any) -> Value:
        return self._new(op, tuple(args), target, 0, 1)

    def remake(self, value: Value, args: tuple[Value, ...]) -> Value:
        """The same operation on other arguments."""
        self.where = value.where
        match value.op:
            case op if op in _FOLDS:
                return self.binary(op, *args)
            case Op.NOT:
                return self.negation(*args)
            case Op.LESS:
                return self.less(*args)
            case Op.EQUAL:
                return self.equal(*args)
            case Op.SELECT:
                return self.select(*args)
            case Op.WRAP:
                return self.wrap(args[0], *value.data)
            case Op.PUSH | Op.WRITE | Op.CHECK:
                return self.effect(value.op, args, value.data)
        return self.node(value.op, args, value.data, value.low, value.high)

    def wrap(self, value: Value, bits: int, signed: bool) -> Value:
        """The low bits of `value`, as an integer type of that width holds them."""
        low, high = span(bits, signed)
        if low <= value.low and value.high <= high:
            return value
        if value.is_constant:
            return self.constant((value.low - low) % (1 << bits) + low)
        if value.op is Op.WRAP and value.data[0] >= bits:
            return self.wrap(value.args[0], bits, signed)
        return self.node(Op.WRAP, (value,), (bits, signed), low, high)

    def add(self, left: Value, right: Value) -> Value:
        return self.binary(Op.ADD, left, right)

    def bits_from(self, value: Value, first: int, bits: int) -> Value:
        return self.wrap(self.binary(Op.SHIFT_RIGHT, value, self.constant(first)), bits, signed=False)

    def binary(self, op: Op, left: Value, right: Value) -> Value:
        if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and not (right.is_constant and right.low >= 0):
            right = self.wrap(right, _SHIFT_BITS, signed=False)
        fold = _FOLDS[op]
        if left.is_constant:
            if right.is_constant:
                return self.constant(fold(left.low, right.low))
            if op in (Op.ADD, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR):
                left, right = right, left
        if op is Op.SUBTRACT and right.is_constant:
            op, fold, right = Op.ADD, operator.add, self.constant(-right.low)
        if op is Op.ADD and right.is_constant and _is_offset(left):
            return self.add(left.args[0], self.add(left.args[1], right))
        if op in (Op.AND, Op.OR, Op.XOR):
            return self._bitwise(op, left, right)
        corners = [fold(x, y) for x in (left.low, left.high) for y in (right.low, right.high)]
        if op is Op.PRODUCT:  # the plan counts its DSP whatever the weight, zero included
            return self.node(op, (left, right), None, min(*corners, 0), max(*corners, 1))
        if right is self.false and op is not Op.MULTIPLY:
            return left
        if op is Op.MULTIPLY and right.is_constant and right.low > 0 and right.low.bit_count() == 1:
            return self.binary(Op.SHIFT_LEFT, left, self.constant(right.low.bit_length() - 1))
        if op is Op.SHIFT_RIGHT and not right.is_constant:  # a barrel shifter is as wide as its input
            corners += left.low, left.high
        return self.node(op, (left, right), None, min(corners), max(corners))

    def _bitwise(self, op: Op, left: Value, right: Value) -> Value:
        if right is self.false:
            return right if op is Op.AND else left
        if left is right:
            return self.false if op is Op.XOR else left
        if left.is_bit and right.is_bit:
            if right is self.true:
                return self.negation(left) if op is Op.XOR else left if op is Op.AND else right
            if op is Op.AND and left.op is right.op is Op.NOT:
                return self.negation(self.binary(Op.OR, left.args[0], right.args[0]))
        if op is Op.AND and right.is_constant and right.low > 0 and (right.low + 1).bit_count() == 1:
            return self.wrap(left, right.low.bit_length(), signed=False)
        if op is Op.AND and (bounds := [value.high for value in (left, right) if not value.is_signed]):
            return self.node(op, (left, right), None, 0, min(bounds))
        signed = left.is_signed or right.is_signed
        bits = max(left.signed_bits, right.signed_bits) - (not signed)
        return self.node(op, (left, right), None, *span(bits, signed))

    def negation(self, bit: Value) -> Value:
        return bit.args[0] if bit.op is Op.NOT else self.node(Op.NOT, (bit,), None, 1 - bit.high, 1 - bit.low)

    def all_of(self, bits: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self.binary, Op.AND), dict.fromkeys(bits), self.true)

    def any_of(self, bits: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self.binary, Op.OR), bits, self.false)

    def less(self, left: Value, right: Value) -> Value:
        if right is self.false:
            return self.bits_from(left, left.signed_bits - 1, 1)
        if left is self.false and right.bits > 1:  # needs no carry chain
            return self.negation(self.binary(Op.OR, self.less(right, left), self.equal(right, left)))
        return self.node(Op.LESS, (left, right), None, int(left.high < right.low), int(left.low < right.high))

    def equal(self, left: Value, right: Value) -> Value:
        if left is right:
            return self.true
        if left.high < right.low or right.high < left.low:
            return self.false
        if right.is_constant and _is_offset(left):
            return self.equal(left.args[0], self.constant(right.low - left.args[1].low))
        if left.is_bit and right.is_constant:
            return left if right.low else self.negation(left)
        return self.node(Op.EQUAL, (left, right), None, 0, 1)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        if condition.is_constant or yes is no:
            return yes if condition.low else no
        if condition.op is Op.NOT:
            condition, yes, no = condition.args[0], no, yes
        if yes.op is Op.SELECT and yes.args[0] is condition:
            yes = yes.args[1]
        if no.op is Op.SELECT and no.args[0] is condition:
            no = no.args[2]
        # Nested conditions around one assignment are one multiplexer, or a register's enable.
        for nested, other, entered in ((yes, no, condition), (no, yes, self.negation(condition))):
            if nested.op is Op.SELECT and other in nested.args[1:]:
                inner, first, second = nested.args
                taken, chosen = (inner, first) if second is other else (self.negation(inner), second)
                return self.select(self.binary(Op.AND, entered, taken), chosen, other)
        if yes.is_bit and no.is_bit:
            if no is self.false or yes is self.false:
                chosen, other = (condition, yes) if no is self.false else (self.negation(condition), no)
                return self.binary(Op.AND, chosen, other)
            if yes is self.true:
                return self.binary(Op.OR, condition, no)
        return self.node(Op.SELECT, (condition, yes, no), None, min(yes.low, no.low), max(yes.high, no.high))
