"""A netlist: adders, roundings and comparisons, each as wide as its range. kernels/logic.hpp has them in C++."""

import heapq
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convloom.network.quantized import Integers, Rounding, signed_bits
from convloom.planner.target.terms import COMPARATOR_BIT, GATE_BIT, NOTHING, SHIFT_ADD_BIT, Tally, tally_of

Form = dict["Signal", int]  # a signal as a sum of multiples of signals that are no sums


@dataclass(frozen=True, kw_only=True, eq=False)
class Signal:
    """Its subclasses say how it comes about."""

    number: int  # its operands have lower ones
    low: int
    high: int
    depth: int = 0  # in adders, from the inputs

    @property
    def bits(self) -> int:
        """With a sign, as the C++ has it."""
        return signed_bits(self.low, self.high)

    @property
    def wires(self) -> int:
        return self.bits - (self.low >= 0)

    @property
    def operands(self) -> tuple["Signal", ...]:
        return ()

    @property
    def tally(self) -> Tally:
        return NOTHING


class Term(NamedTuple):
    signal: Signal
    shift: int = 0
    sign: int = 1

    @property
    def top(self) -> int:
        return self.signal.wires + self.shift


class Sum(NamedTuple):
    """Terms that are not added yet, so that a constant or a shift costs nothing."""

    terms: tuple[Term, ...] = ()
    offset: int = 0

    def plus(self, constant: int) -> "Sum":
        return Sum(self.terms, self.offset + constant)

    def shifted(self, bits: int) -> "Sum":
        """Down only by as many bits as every term is shifted up. The offset is then rounded down."""
        offset = self.offset << bits if bits >= 0 else self.offset >> -bits
        return Sum(tuple(term._replace(shift=term.shift + bits) for term in self.terms), offset)


@dataclass(frozen=True, kw_only=True, eq=False)
class InputLane(Signal):
    """A lane's code, less the lowest one."""

    lane: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Constant(Signal):
    """Its range is its value."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Adder(Signal):
    left: Term  # never negative
    right: Term
    form: Form = field(repr=False)

    @property
    def operands(self) -> tuple[Signal, ...]:
        return self.left.signal, self.right.signal

    @property
    def operand_bits(self) -> int:
        """Holds the sum and either term."""
        return max(self.bits, *(term.signal.bits + term.shift for term in (self.left, self.right)))

    @property
    def tally(self) -> Tally:
        """Bits below the later term are wires. Above an unsigned term there is only the carry chain."""
        left, right = self.left, self.right
        if any(isinstance(each, Constant) for each in self.operands):
            return SHIFT_ADD_BIT * (min(left.signal.wires, right.signal.wires) / 2)
        ends = (self.wires if term.signal.low < 0 or term.sign < 0 else term.top for term in (left, right))
        first = max(left.shift if right.sign > 0 else 0, right.shift)
        return SHIFT_ADD_BIT * max(0, min(*ends, max(left.top, right.top)) - first)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rounded(Signal):
    """Shifted down, with a tie taken to the even neighbour below, and clamped to its range, which is not negative."""

    source: Signal
    shift: int
    tie_bits: int

    @property
    def operands(self) -> tuple[Signal, ...]:
        return (self.source,)

    @property
    def tally(self) -> Tally:
        whole = max(self.source.wires - self.shift, self.wires)
        compared = whole - self.wires if self.high & self.high + 1 == 0 else whole
        return GATE_BIT * self.wires + COMPARATOR_BIT * (compared + self.tie_bits / 2)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reached(Signal):
    """1 if the source is at least the threshold."""

    source: Signal
    threshold: int

    @property
    def operands(self) -> tuple[Signal, ...]:
        return (self.source,)

    @property
    def tally(self) -> Tally:
        return COMPARATOR_BIT * self.source.wires


@dataclass(frozen=True, kw_only=True, eq=False)
class Greater(Signal):
    left: Signal
    right: Signal

    @property
    def operands(self) -> tuple[Signal, ...]:
        return self.left, self.right

    @property
    def tally(self) -> Tally:
        return (COMPARATOR_BIT + GATE_BIT) * self.wires


@dataclass(frozen=True, eq=False)
class Netlist:
    outputs: tuple[Signal, ...]  # the result's codes

    @cached_property
    def signals(self) -> list[Signal]:
        """Those that an output needs, each after its operands."""
        found, stack = set(self.outputs), list(self.outputs)
        while stack:
            fresh = set(stack.pop().operands) - found
            found |= fresh
            stack += fresh
        return sorted(found, key=lambda signal: signal.number)

    @property
    def depth(self) -> int:
        return max(signal.depth for signal in self.outputs)

    @cached_property
    def tally(self) -> Tally:
        return tally_of(signal.tally for signal in self.signals)


def _form(signal: Signal) -> Form:
    return signal.form if isinstance(signal, Adder) else {signal: 1}


class NetlistBuilder:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._adders: dict[tuple[Term, Term], Adder] = {}

    def input(self, lane: int, bits: int) -> Sum:
        signal = InputLane(number=next(self._numbers), low=0, high=(1 << bits) - 1, lane=lane)
        return Sum((Term(signal),), -(1 << bits - 1))

    def add(self, left: Term, right: Term) -> Term:
        """What both are shifted by, and a sign that both have, stay outside the adder."""
        if left.sign < right.sign:
            left, right = right, left
        shift, sign = min(left.shift, right.shift), left.sign
        left, right = (Term(term.signal, term.shift - shift, term.sign * sign) for term in (left, right))
        return Term(self._adder(left, right), shift, sign)

    def _adder(self, left: Term, right: Term) -> Adder:
        if (left, right) not in self._adders:
            form: Counter[Signal] = Counter()
            for signal, shift, sign in (left, right):
                form.update({source: sign * count << shift for source, count in _form(signal).items()})
            ends = [sorted((count * source.low, count * source.high)) for source, count in form.items()]
            low, high = map(sum, zip(*ends, strict=True))
            depth = 1 + max(left.signal.depth, right.signal.depth)
            self._adders[left, right] = Adder(
                number=next(self._numbers), low=low, high=high, depth=depth, left=left, right=right, form=form
            )
        return self._adders[left, right]

    def _constant(self, value: int) -> Term:
        shift = (value & -value).bit_length() - 1 if value else 0
        return Term(Constant(number=next(self._numbers), low=value >> shift, high=value >> shift), shift)

    def tree(self, terms: Sequence[Term]) -> Term:
        """Their sum. The earliest are added first, and of those the narrowest."""
        heap = [(term.signal.depth, term.top, place, term) for place, term in enumerate(terms)]
        heapq.heapify(heap)
        for place in range(len(terms), 2 * len(terms) - 1):
            term = self.add(heapq.heappop(heap)[3], heapq.heappop(heap)[3])
            heapq.heappush(heap, (term.signal.depth, term.top, place, term))
        return heap[0][3]

    def signal(self, value: Sum) -> Signal:
        needs_constant = value.offset or all(term.sign < 0 for term in value.terms)
        total = self.tree([*value.terms, *([self._constant(value.offset)] if needs_constant else [])])
        return self._adder(total, self._constant(0)) if total.shift else total.signal

    def rounded(self, value: Sum, rounding: Rounding) -> Sum:
        """The codes are counted from the lowest, or from the one below if that has the parity that ties go to."""
        if not value.terms:
            return Sum((), int(rounding(_as_array(value.offset))))
        base = rounding.low - (rounding.low - rounding.tie_parity) % 2 * (rounding.tie_bits > 0)
        value = value.plus(rounding.offset - (base << rounding.shift))
        idle = min(max(0, rounding.shift - rounding.tie_bits), *(term.shift for term in value.terms))
        source, shift = self.signal(value.shifted(-idle)), rounding.shift - idle
        exact = replace(rounding, offset=base << shift, shift=shift)
        low, high = (int(exact(_as_array(end))) - base for end in (source.low, source.high))
        if low == high:
            return Sum((), low + base)
        signal = Rounded(
            number=next(self._numbers),
            low=rounding.low - base,
            high=min(rounding.high - base, (1 << high.bit_length()) - 1),
            depth=source.depth,
            source=source,
            shift=shift,
            tie_bits=rounding.tie_bits,
        )
        return Sum((Term(signal),), base)

    def reached(self, value: Sum, thresholds: Sequence[int]) -> Sum:
        """How many of them the value reaches. Equal ones share a comparator."""
        if not value.terms:
            return Sum((), sum(value.offset >= each for each in thresholds))
        source, offset, terms = self.signal(Sum(value.terms)), 0, []
        for threshold, count in Counter(each - value.offset for each in thresholds).items():
            if threshold <= source.low:
                offset += count
            elif threshold <= source.high:
                bit = Reached(number=next(self._numbers), low=0, high=1, source=source, threshold=threshold)
                terms += [Term(bit, shift) for shift in range(count.bit_length()) if count >> shift & 1]
        return Sum(tuple(terms), offset)

    def greatest(self, values: Sequence[Sum]) -> Sum:
        offset = min(value.offset for value in values if value.terms or not any(v.terms for v in values))
        signals = [self.signal(value.plus(-offset)) for value in dict.fromkeys(values)]
        floor = max(signal.low for signal in signals)
        signals = [each for each in signals if each.high > floor] or [self.signal(Sum((), floor))]
        if all(each.low < floor for each in signals):
            signals.append(self.signal(Sum((), floor)))
        while len(signals) > 1:
            left, right, *signals = signals
            signals.append(
                Greater(
                    number=next(self._numbers),
                    low=max(left.low, right.low),
                    high=max(left.high, right.high),
                    depth=1 + max(left.depth, right.depth),
                    left=left,
                    right=right,
                )
            )
        return Sum((Term(signals[0]),), offset)


def _as_array(value: int) -> Integers:
    return np.array(value, np.int64)
