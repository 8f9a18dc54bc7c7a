"""Rebuilds each sum for the chip: its products as chains of DSPs, and its other terms as a balanced tree.

A term that comes round from the last iteration is added last, so one adder is all that lies on that loop.
Where a DSP has no adder, each product is a term of the tree.
"""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Iterator

from convloom.host.rtl.circuit.core import CodeSegment, Core
from convloom.host.rtl.circuit.graph import GraphBuilder
from convloom.host.rtl.circuit.values import Op, Value, components, cone
from convloom.host.rtl.passes.widths import Widths, used_widths
from convloom.planner.target.families import Dsp
from convloom.planner.target.multipliers import MAX_CHAIN, signed_digits


def rebuild_sums(core: Core, dsp: Dsp) -> None:
    for segment in core.segments:
        segment.rewrite(functools.partial(_with_products_in_pieces, core.graph, dsp))
    widths = used_widths(core)
    for segment in core.segments:
        _SumBuilder(core.graph, segment, widths, dsp).rebuild()


def _with_products_in_pieces(graph: GraphBuilder, dsp: Dsp, value: Value, args: tuple[Value, ...]) -> Value:
    """An operand that is too wide for its port is cut as `multiplier_dsps` counts it.

    A product by a constant that is built from LUTs becomes an adder for each signed digit.
    """

    def pieces(operand: Value, port_bits: int) -> Iterator[tuple[Value, int]]:
        first, bits = 0, dsp.narrow_bits - 1
        while operand.signed_bits - first > port_bits:
            yield graph.bits_from(operand, first, bits), first
            first += bits
        yield graph.binary(Op.SHIFT_RIGHT, operand, graph.constant(first)), first

    if value.op is Op.MULTIPLY and args[1].is_constant:
        graph.where, total = value.where, graph.false
        for shift, sign in sorted(signed_digits(args[1].low), key=lambda digit: -digit[1]):
            term = graph.binary(Op.SHIFT_LEFT, args[0], graph.constant(shift))
            total = graph.binary(Op.ADD if sign > 0 else Op.SUBTRACT, total, term)
        is_within = value.low <= total.low and total.high <= value.high
        return total if is_within else graph.wrap(total, value.bits, value.is_signed)
    if value.op is Op.PRODUCT:
        graph.where = value.where
        ways = (
            list(itertools.product(pieces(wide, dsp.wide_bits), pieces(narrow, dsp.narrow_bits)))
            for wide, narrow in (args, args[::-1])
        )
        if len(pairs := min(ways, key=len)) > 1:
            terms = (
                graph.binary(Op.SHIFT_LEFT, graph.binary(Op.PRODUCT, a, b), graph.constant(a_first + b_first))
                for (a, a_first), (b, b_first) in pairs
            )
            return functools.reduce(graph.add, terms)
    return value if args == value.args else graph.remake(value, args)


class _SumBuilder:
    def __init__(self, graph: GraphBuilder, segment: CodeSegment, widths: Widths, dsp: Dsp) -> None:
        self._graph, self._segment, self._widths, self._block = graph, segment, widths, dsp
        values = cone(segment.roots)
        self._uses = Counter([*segment.roots, *(argument for value in values for argument in value.args)])
        self._loop_of = {
            value: members[0] for members in components(values, segment.inputs) for value in members
        }
        self._terms: dict[Value, list[Value]] = {}  # of each whole sum
        self._inner: set[Value] = set()  # parts of one
        self._new: dict[Value, Value] = {}
        for value in reversed(values):
            if value.op in (Op.ADD, Op.PRODUCT) and value not in self._inner:
                self._terms[value] = self._flatten(value)

    def rebuild(self) -> None:
        def replace(value: Value, args: tuple[Value, ...]) -> Value:
            if value in self._terms:
                self._graph.where = value.where
                self._new[value] = self._sum(value)
            elif value in self._inner or args == value.args:
                self._new[value] = value
            else:
                self._new[value] = self._graph.remake(value, args)
            return self._new[value]

        self._segment.rewrite(replace)

    def _flatten(self, root: Value) -> list[Value]:
        """Its terms, left to right. A wrap that keeps all the bits in use changes none of them."""
        terms, stack, bits = [], [root], self._widths[root]
        while stack:
            value = stack.pop()
            is_own = value is root or self._uses[value] == 1
            if is_own and value.op is Op.WRAP and value.data[0] >= bits:
                is_own = value.args[0].op in (Op.ADD, Op.PRODUCT) and self._uses[value.args[0]] == 1
            elif value.op is not Op.ADD:
                is_own &= value.op is Op.PRODUCT
            if is_own:
                self._inner.add(value)
            if is_own and value.op is not Op.PRODUCT:
                stack += reversed(value.args)
            else:
                terms.append(value)
        return terms

    def _sum(self, root: Value) -> Value:
        graph, bits = self._graph, self._widths[root]
        products: list[Value] = []
        others: list[Value] = []
        carried: list[Value] = []
        for term in self._terms[root]:
            if term.op is Op.PRODUCT and (term is root or self._uses[term] == 1):
                products.append(term)
            else:
                (carried if self._loop_of[term] is self._loop_of[root] else others).append(self._new[term])
        length = MAX_CHAIN if bits <= (self._block.accumulator_bits or 0) else 1
        addend = others.pop() if products and len(others) == 1 and length > 1 else graph.false
        for first in range(0, len(products), length):
            for product in products[first : first + length]:
                addend = self._dsp(product, addend)
            others.append(addend)
            addend = graph.false
        heap = [(term.bits, place, term) for place, term in enumerate(others)]
        heapq.heapify(heap)
        for place in range(len(heap), 2 * len(heap) - 1):
            pair = graph.add(heapq.heappop(heap)[2], heapq.heappop(heap)[2])
            heapq.heappush(heap, (pair.bits, place, pair))
        total = heap[0][2] if heap else graph.false
        for term in carried:
            total = graph.add(term, total)
        is_within = root.low <= total.low and total.high <= root.high
        return total if is_within else graph.wrap(total, bits, root.is_signed)

    def _dsp(self, product: Value, addend: Value) -> Value:
        graph, block = self._graph, self._block
        wide, narrow = sorted((self._new[each] for each in product.args), key=lambda each: -each.signed_bits)
        graph.where = product.where
        if block.accumulator_bits is None:
            made = graph.node(Op.PRODUCT, (wide, narrow), None, product.low, product.high)
            made.name = product.name
            return made
        pair = wide.args[0] if wide.op is Op.WRAP and wide.data == (block.wide_bits, True) else wide
        is_pre_added = (
            block.has_pre_adder
            and pair.op is Op.ADD
            and all(each.signed_bits <= block.wide_bits for each in pair.args)
        )
        operands = *(pair.args if is_pre_added else (wide, graph.false)), narrow, addend
        made = graph.node(Op.DSP, operands, None, product.low + addend.low, product.high + addend.high)
        made.name = product.name
        return made
