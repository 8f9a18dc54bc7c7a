"""Sums of constant multiples as shifts and adds, with each pair of terms that recurs added once.

A constant is written in canonical signed digits, so a zero costs nothing. Then the pair that saves the most adder bits
is replaced wherever it occurs, again and again: Hartley's elimination of common subexpressions (1996).
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from convloom.planner.stream.logic.netlist import NetlistBuilder, Signal, Sum, Term
from convloom.planner.target.multipliers import signed_digits

_BLOCK_SIGNALS = 64  # pairs are sought among so many inputs at a time, as their number grows with the square
_SPARE_LEVELS = 1  # by which sharing may deepen the layer's deepest tree

Place = tuple[int, int]  # of a term in a row: its signal's number and its shift
Pair = tuple[int, int, int, int]  # two signals' numbers, and the second's shift and sign against the first's


def shared_sums(builder: NetlistBuilder, rows: Sequence[Mapping[Signal, int]]) -> list[Sum]:
    """Each row gives a constant for each of its signals."""
    signals = sorted({signal for row in rows for signal in row}, key=lambda signal: signal.number)
    terms = [
        [Term(signal, shift, sign) for signal, factor in row.items() for shift, sign in signed_digits(factor)]
        for row in rows
    ]
    # A tree of depth d has room for terms whose 2 ** depth sum to 2 ** d.
    loads = [sum(1 << term.signal.depth for term in row) for row in terms]
    max_load = 1 << (max(loads) - 1).bit_length() + _SPARE_LEVELS
    rooms = [max_load - load for load in loads]
    shared: list[list[Term]] = [[] for _ in rows]
    for first in range(0, len(signals), _BLOCK_SIGNALS):
        block = set(signals[first : first + _BLOCK_SIGNALS])
        left = _Sharing(
            builder, [[term for term in row if term.signal in block] for row in terms], rooms
        ).run()
        for row, more in zip(shared, left, strict=True):
            row += more
    return [Sum(tuple(row)) for row in shared]


class _Sharing:
    def __init__(self, builder: NetlistBuilder, rows: Sequence[Sequence[Term]], rooms: list[int]) -> None:
        self._builder, self._rooms = builder, rooms
        self._signals = {term.signal.number: term.signal for row in rows for term in row}
        self._rows: list[dict[Place, int]] = [{} for _ in rows]  # the sign at each place
        self._uses: dict[int, set[tuple[int, int]]] = defaultdict(set)  # for each signal, rows and shifts
        self._counts: Counter[Pair] = Counter()
        for index, row in enumerate(rows):
            for signal, shift, sign in row:
                self._insert(index, (signal.number, shift), sign)

    def run(self) -> list[list[Term]]:
        heap = [(-self._gain(pair), pair) for pair, count in self._counts.items() if count > 1]
        heapq.heapify(heap)
        while heap:
            loss, pair = heapq.heappop(heap)
            gain = self._gain(pair)
            if gain == -loss:
                for fresh in self._share(pair):
                    heapq.heappush(heap, (-self._gain(fresh), fresh))
            elif gain > 0:  # it has lost some of its places since
                heapq.heappush(heap, (-gain, pair))
        return [
            [Term(self._signals[number], shift, sign) for (number, shift), sign in row.items()]
            for row in self._rows
        ]

    def _gain(self, pair: Pair) -> int:
        first, second, shift, _ = pair
        overlap = min(self._signals[first].wires, self._signals[second].wires + shift) - max(shift, 0)
        return (self._counts[pair] - 1) * max(overlap, 1)

    def _pairs(self, index: int, place: Place, sign: int) -> Iterator[Pair]:
        """Of a term that is not in the row with each that is."""
        number, shift = place
        for other, other_sign in self._rows[index].items():
            if other < place:
                yield other[0], number, shift - other[1], sign * other_sign
            else:
                yield number, other[0], other[1] - shift, sign * other_sign

    def _insert(self, index: int, place: Place, sign: int) -> list[Pair]:
        pairs = list(self._pairs(index, place, sign))
        self._counts.update(pairs)
        self._rows[index][place] = sign
        self._uses[place[0]].add((index, place[1]))
        return pairs

    def _remove(self, index: int, place: Place) -> int:
        sign = self._rows[index].pop(place)
        self._uses[place[0]].remove((index, place[1]))
        self._counts.subtract(self._pairs(index, place, sign))
        return sign

    def _share(self, pair: Pair) -> set[Pair]:
        """Returns the pairs that recur now and did not before."""
        first, second, distance, relative_sign = pair
        left, right = self._signals[first], self._signals[second]
        growth = abs((1 << left.depth) - (1 << right.depth))
        found: list[tuple[int, int]] = []
        taken: set[tuple[int, Place]] = set()
        for index, shift in sorted(self._uses[first]):
            row, places = self._rows[index], [(first, shift), (second, shift + distance)]
            claims = set(itertools.product([index], places))
            is_there = row.get(places[1]) == relative_sign * row[places[0]] and claims.isdisjoint(taken)
            if is_there and growth <= self._rooms[index]:
                self._rooms[index] -= growth
                found.append((index, shift))
                taken |= claims
        if len(found) < 2:
            for index, _ in found:
                self._rooms[index] += growth
            return set()
        both = self._builder.add(Term(left), Term(right, distance, relative_sign))
        self._signals[both.signal.number] = both.signal
        fresh = []
        for index, shift in found:
            sign = self._remove(index, (first, shift))
            self._remove(index, (second, shift + distance))
            fresh += self._insert(index, (both.signal.number, shift + both.shift), sign * both.sign)
        return {each for each in fresh if self._counts[each] > 1}
