"""The search for the stream design with the fastest slowest stage, and then the fewest resources.

For a given number of cycles the links are fixed, the layers are independent, and whether they fit is a
small integer program. FIFO depths are known only afterwards: where the deep ones then break the budget,
the search runs again with room kept for them.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from convloom.config.settings import LanePins
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.knapsack import Prices
from convloom.planner.stream.logic.layer import LogicLayer
from convloom.planner.stream.pipeline import Pipeline, Wiring, fork_for
from convloom.planner.stream.search.conv_layer import ConvLayer, SharedWork
from convloom.planner.stream.search.layers import InputLayer, NodeLayer, OutputLayer
from convloom.planner.stream.search.options import (
    Bid,
    Demand,
    EitherLayer,
    Layer,
    LinkFormat,
    Option,
    chain_costs,
    link_widths,
    shallow_fifo_cost,
)
from convloom.planner.stream.search.pricing import OptionPool
from convloom.planner.stream.stages.stage import Beat
from convloom.planner.target.boards import Board
from convloom.planner.target.logic import cost
from convloom.planner.target.memories import CONTROL_SLAVE, Memory, max_rom_bits, placements
from convloom.planner.target.resources import Resources, total
from convloom.planner.wish import ANY_RATE

# Of each resource's share of the chip, in a design's cost. LUTs are the least certain figure, so they are dear.
_WEIGHTS = Resources(dsp=3, bram18=1, uram=1, lut=3)
_EXACT_STRETCHES = 4  # tried one by one
_STRIDE = 1.5  # from one probe's cycles to the next, after those
_SMALL_SHARE = 0.05  # of all MACs: a larger layer would not pay in LUTs
# Prices at which a bound is held against the budget: DSPs alone, and DSPs worth so many LUTs.
_EXCHANGES = np.array([Resources(dsp=1), *(Resources(dsp=1 << bits, lut=1) for bits in range(4, 11))])
_NEAR_SHARES = 50, 8, 1  # the first probes lie one part in so many above the bound
_ATTEMPTS = 12  # at making room for the FIFOs
# Choices of lanes that one probe builds, shared among the convolutions, and the least share. They bound its time.
_TRIES, _MIN_LAYER_TRIES = 4000, 48


class Choice(NamedTuple):
    demand: Demand
    options: list[Option]

    @property
    def cycles(self) -> int:
        link_beats = (link.shape.size // link.lanes for link in self.demand.links.values())
        return max(*link_beats, *(option.cycles for option in self.options))


class Outcome(NamedTuple):
    pipeline: Pipeline
    bound_cycles: int  # no choice of options within the budget is faster, even with only shallow FIFOs


def weight_rom_bits(model: QuantizedModel) -> int:
    layers = (node for node in model.graph.nodes if isinstance(node, QuantizedConv))
    return sum(node.weights.size * node.weight_bits for node in layers)


class StreamSearch:
    def __init__(
        self,
        model: QuantizedModel,
        board: Board,
        pins: Mapping[str, LanePins],
        *,
        axis: bool = False,
        in_luts: bool = False,
        as_logic: bool = False,
        has_dsps: bool = True,
    ) -> None:
        """`in_luts` also offers requantizers, joins and small layers without DSPs, and `as_logic` layers as logic."""
        self._in_luts = in_luts or not has_dsps
        graph, self._family = model.graph, board.family
        self.layers: list[Layer] = [InputLayer(model, board.bus_bits, axis=axis)]
        shared = SharedWork()
        macs = {
            node: node.weights.size * node.shape.pixels
            for node in graph.nodes
            if isinstance(node, QuantizedConv)
        }
        all_macs, tries = sum(macs.values()), max(_TRIES // max(len(macs), 1), _MIN_LAYER_TRIES)

        self._conv_ways: list[list[ConvLayer]] = []

        def convolution(node: QuantizedConv) -> Layer:
            own = pins.get(node.name, LanePins())
            folded = [ConvLayer(node, own, board.family, shared, tries, has_dsps=has_dsps)]
            if in_luts and has_dsps and macs[node] <= _SMALL_SHARE * all_macs:
                folded.append(ConvLayer(node, own, board.family, shared, tries, has_dsps=False))
            ways: list[Layer] = [*folded]
            if (as_logic or not has_dsps) and own == LanePins() and LogicLayer.suits(node):
                ways.append(LogicLayer(node))
            else:
                self._conv_ways.append(folded)
            return EitherLayer(ways) if ways[1:] else ways[0]

        self.layers += [
            convolution(node) if isinstance(node, QuantizedConv) else NodeLayer(node) for node in graph.nodes
        ]
        for index, port in enumerate(graph.outputs):
            self.layers.append(OutputLayer(port.tensor, f"result{index}", board.bus_bits, axis=axis))
        self.weight_rom_bits = weight_rom_bits(model)
        self._choices: dict[Hashable, Choice | None] = {}
        self._readers = Counter(tensor for layer in self.layers for tensor in layer.inputs)
        self._tensors = {
            tensor: (shape, model.encodings[tensor].bits) for tensor, shape in graph.shapes.items()
        }
        # The rates at which some link can become narrower.
        self._breaks = sorted(
            {
                shape.size // lanes
                for shape, bits in self._tensors.values()
                for lanes in link_widths(shape, bits)
            }
        )
        self.prices: Prices = [w / max(count, 1) for w, count in zip(_WEIGHTS, board.resources, strict=True)]
        self._shadow: Prices = self.prices

    def demand(self, cycles: int) -> Demand | None:
        links = {}
        for tensor, (shape, bits) in self._tensors.items():
            lanes = next((lanes for lanes in link_widths(shape, bits) if shape.size <= lanes * cycles), None)
            if lanes is None:
                return None
            links[tensor] = LinkFormat(shape, bits, lanes)
        return Demand(cycles, links, self._family, self._in_luts)

    def fixed_cost(self, demand: Demand) -> Resources:
        """What no layer's option pays for."""
        forks = [
            chain_costs(self._family, fork_for(link, self._readers[tensor]))[0]
            for tensor, link in demand.links.items()
            if self._readers[tensor] > 1
        ]
        return total([cost(self._family, CONTROL_SLAVE), *forks])

    def _lower_bounds(self, demand: Demand) -> list[Resources] | None:
        bounds = []
        for layer in self.layers:
            if (bound := layer.lower_bound(demand)) is None:
                return None
            bounds.append(bound)
        return bounds

    def _holds_weights(self, budget: Resources, max_cycles: int) -> bool:
        """Whether they fit beside the least that the stages take. It tries no lanes, so it is quick."""
        demand = self.demand(max_cycles)
        if not demand or self.weight_rom_bits > max_rom_bits(self._family, budget):
            return False
        floors = [layer.floor(demand) for layer in self.layers]
        left = budget.minus(total([self.fixed_cost(demand), *filter(None, floors)]))
        return None not in floors and self.weight_rom_bits <= max_rom_bits(self._family, left)

    def _has_options(self, cycles: int) -> bool:
        """Whether every layer can keep the rate, at whatever cost."""
        demand = self.demand(cycles)
        return bool(demand and self._lower_bounds(demand))

    def choose(
        self,
        cycles: int,
        budget: Resources,
        deep_fifos: Sequence[Memory] = (),
        *,
        prices: Prices | None = None,
    ) -> Choice | None:
        """Options that keep the rate within the budget: the cheapest at these `prices`, or without them any."""
        key = cycles, budget, tuple(deep_fifos), prices and tuple(prices)
        if key not in self._choices:
            demand = self.demand(cycles)
            self._choices[key] = demand and self.choose_among(demand, budget, deep_fifos, prices, [demand])
        return self._choices[key]

    def choose_among(
        self,
        demand: Demand,
        budget: Resources,
        deep_fifos: Sequence[Memory],
        prices: Prices | None,
        variants: Sequence[Demand],
        penalty: Callable[[Option], float] | None = None,
    ) -> Choice | None:
        """The same among the layers' options for any of the `variants`, with a `penalty` added to their prices."""
        if self.weight_rom_bits > max_rom_bits(self._family, budget):
            return None
        lower_bounds = self._lower_bounds(demand)
        if not lower_bounds:
            return None
        left = budget.minus(self.fixed_cost(demand))
        slack = left.minus(total(lower_bounds))
        if min(slack) < 0:
            return None
        rooms = [(layer, slack.plus(bound)) for layer, bound in zip(self.layers, lower_bounds, strict=True)]
        fifos = []
        for fifo in deep_fifos:
            paid = shallow_fifo_cost(self._family, Beat(fifo.bits, 1))
            fifos.append([cost.minus(paid) for cost in placements(self._family, fifo).values()])
        pool = OptionPool(rooms, variants, fifos, left, penalty)
        options = pool.choose(
            tuple(prices or self.prices), tuple(prices or self._shadow), cheapest=prices is not None
        )
        self._shadow = pool.shadow
        return None if options is None else Choice(demand, options)

    def _array_bound(self, budget: Resources, slowest: int) -> int:
        """Below this many cycles the convolutions' arrays alone exceed the budget, however DSPs and LUTs share them."""

        def enough(cycles: int) -> bool:
            demand, least = Demand(cycles, {}, self._family, self._in_luts), np.zeros(len(_EXCHANGES))
            for ways in self._conv_ways:
                if not (bounds := [bound for way in ways if (bound := way.lower_bound(demand))]):
                    return False
                least += (_EXCHANGES @ np.array(bounds).T).min(axis=1)
            return bool((least <= _EXCHANGES @ np.array(budget)).all())

        return bisect.bisect_left(range(slowest + 1), True, lo=1, key=enough)

    def min_cycles(
        self, budget: Resources, deep_fifos: Sequence[Memory], lowest: int, slowest: int
    ) -> int | None:
        """Between two breaks the links stay as they are, and more cycles only add options. So the first
        such stretch whose end fits holds the answer, and bisection finds it. Far from `lowest` it strides
        over stretches, and takes it that none of them is cheaper than a slower one."""
        if lowest > slowest:
            return None
        ends = {cycles - 1 for cycles in self._breaks if lowest < cycles <= slowest} | {slowest}
        # Most often the DSPs bind, and the answer is close above their bound. A tight probe is quick too.
        near = {min(lowest + lowest // share, slowest) for share in _NEAR_SHARES}
        low = lowest
        for tried, probe in enumerate(sorted(ends | near)):
            if tried >= _EXACT_STRETCHES and probe < min(low * _STRIDE, slowest):
                continue
            if choice := self.choose(probe, budget, deep_fifos):
                return self._descend(budget, deep_fifos, low, choice.cycles)
            low = probe + 1
        return None

    def _descend(self, budget: Resources, deep_fifos: Sequence[Memory], low: int, high: int) -> int:
        """Bisection, from a design of `high` cycles. Designs lie far apart, so near the end every other
        probe asks whether anything at all beats the best so far."""
        halve = False
        while low < high:
            probe = (low + high) // 2 if halve or high > low + low // 8 else high - 1
            if choice := self.choose(probe, budget, deep_fifos):
                high = choice.cycles
            else:
                low = probe + 1
            halve = not halve
        return low

    def built(
        self, choice: Choice, budget: Resources, prices: Prices
    ) -> tuple[Pipeline | None, list[Memory]]:
        """The design, unless its FIFOs take it beyond the budget; and the deep ones among them."""
        wiring = Wiring(
            list(zip(self.layers, choice.options, strict=True)), choice.demand.links, self._readers
        )
        deep = [fifo for fifo in wiring.fifos if fifo.words > self._family.lut.fifo_words]
        return wiring.placed(self._family, budget, prices), deep

    def smallest(
        self, budget: Resources, prices: Prices | None = None, max_cycles: int = ANY_RATE
    ) -> Pipeline | None:
        """The cheapest design within the budget."""
        deep: list[Memory] = []
        for _ in range(3):
            choice = self.choose(max_cycles, budget, deep, prices=prices or self.prices)
            if choice is None:
                return None
            pipeline, deep = self.built(choice, budget, prices or self.prices)
            if pipeline:
                return pipeline
        return None

    def fastest(self, budget: Resources, floor_cycles: int = 1, max_cycles: int = ANY_RATE) -> Outcome | None:
        """`floor_cycles` is what the memory's bandwidth allows: nothing is spent on going faster.
        Nothing slower than `max_cycles` is sought."""
        if not self._holds_weights(budget, max_cycles):
            return None
        if max_cycles < ANY_RATE and not self._has_options(max_cycles):
            return None
        lowest = max(floor_cycles, self._array_bound(budget, max_cycles))

        def limit() -> int:
            """The most cycles worth a probe, or 0 if no design fits."""
            slowest = self.choose(max_cycles, budget)
            return min(max_cycles, max(slowest.cycles, floor_cycles, self._breaks[-1])) if slowest else 0

        near = min(lowest + lowest // _NEAR_SHARES[0], max_cycles)
        bound = cycles = self.min_cycles(budget, (), lowest, near) or self.min_cycles(
            budget, (), near + 1, limit()
        )
        if bound is None:
            return None
        deep: list[Memory] = []
        room = budget
        for attempt in range(_ATTEMPTS):
            choice = cycles and self.choose(cycles, room, deep, prices=self.prices)
            if not choice or not cycles:
                break
            pipeline, deep = self.built(choice, budget, self.prices)
            if pipeline:
                return Outcome(pipeline, bound)
            # New lanes bring new depths, so after the first try a growing share of the LUTs is kept back too.
            room = budget.minus(Resources(lut=budget.lut * attempt**2 // 400))
            cycles = self.min_cycles(room, deep, cycles, limit())
        pipeline = self.smallest(budget, max_cycles=max_cycles)
        return Outcome(pipeline, bound) if pipeline else None

    def unbuildable_layer(self) -> str:
        """A layer with no option at any rate, for when `smallest` finds nothing on an unlimited budget."""
        demand = self.demand(ANY_RATE)
        assert demand
        return next(
            layer.name
            for layer in self.layers
            if not any(o.costs(self._family) for o in layer.options(demand, Bid()))
        )

    def limit(self, cycles: int, budget: Resources) -> str:
        """What keeps the design from taking fewer cycles: a resource, or "lanes" if no more would help."""
        for index, name in enumerate(Resources._fields):
            wider = Resources(*(2 * count + 16 if i == index else count for i, count in enumerate(budget)))
            if name != "uram" and self.choose(cycles - 1, wider):
                return name
        return "all" if self._has_options(cycles - 1) else "lanes"
