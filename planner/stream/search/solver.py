"""The search for the stream design with the fastest slowest stage, and then the fewest resources.

For a given number of cycles the links are fixed, the layers are independent, and whether they fit is a
small integer program. FIFO depths are known only afterwards: where the deep ones then break the budget,
the search runs again with room kept for them.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from convloom.config.settings import LanePins
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.knapsack import Prices, choose, pareto
from convloom.planner.stream.logic.layer import LogicLayer
from convloom.planner.stream.pipeline import Pipeline, Wiring, fork_for
from convloom.planner.stream.search.conv_layer import ConvLayer, KnownLanes
from convloom.planner.stream.search.layers import InputLayer, NodeLayer, OutputLayer
from convloom.planner.stream.search.options import (
    UNLIMITED,
    Demand,
    EitherLayer,
    Layer,
    LinkFormat,
    Option,
    chain_costs,
    link_widths,
    shallow_fifo_cost,
)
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


class _ParetoFront(NamedTuple):
    """A layer's Pareto-optimal options within `room`. They stay so at any faster rate that they all keep."""

    links: tuple[LinkFormat, ...]
    room: Resources
    min_cycles: int
    max_cycles: int
    offers: list[tuple[Resources, Option]]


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
        has_dsps: bool = True,
    ) -> None:
        """With `in_luts` it also weighs requantizers, joins and small layers in LUTs, and layers as logic."""
        self._in_luts = in_luts or not has_dsps
        graph, self._family = model.graph, board.family
        self.layers: list[Layer] = [InputLayer(model, board.bus_bits, axis=axis)]
        known: KnownLanes = {}
        macs = {
            node: node.weights.size * node.shape.pixels
            for node in graph.nodes
            if isinstance(node, QuantizedConv)
        }
        tries = max(_TRIES // max(len(macs), 1), _MIN_LAYER_TRIES)

        def convolution(node: QuantizedConv) -> Layer:
            own = pins.get(node.name, LanePins())
            ways: list[Layer] = [ConvLayer(node, own, board.family, known, tries, has_dsps=has_dsps)]
            if in_luts and has_dsps and macs[node] <= _SMALL_SHARE * sum(macs.values()):
                ways.append(ConvLayer(node, own, board.family, known, tries, has_dsps=False))
            if self._in_luts and own == LanePins() and LogicLayer.suits(node):
                ways.append(LogicLayer(node))
            return EitherLayer(ways) if ways[1:] else ways[0]

        self.layers += [
            convolution(node) if isinstance(node, QuantizedConv) else NodeLayer(node) for node in graph.nodes
        ]
        for index, port in enumerate(graph.outputs):
            self.layers.append(OutputLayer(port.tensor, f"result{index}", board.bus_bits, axis=axis))
        self.weight_rom_bits = weight_rom_bits(model)
        self._pareto_fronts: dict[tuple[Layer, bool], list[_ParetoFront]] = {}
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

    def _has_options(self, cycles: int) -> bool:
        """Whether every layer can keep the rate, at whatever cost."""
        demand = self.demand(cycles)
        return bool(demand and self._lower_bounds(demand))

    def _offers(self, layer: Layer, demand: Demand, room: Resources) -> list[tuple[Resources, Option]]:
        """Most layers offer the same from one probe to the next."""
        links = tuple(demand.links[tensor] for tensor in (*layer.inputs, layer.output) if tensor is not None)
        fronts = self._pareto_fronts.setdefault((layer, demand.by_pixel), [])
        for front in fronts:
            is_in_time = front.min_cycles <= demand.cycles <= front.max_cycles
            if is_in_time and front.links == links and room.within(front.room):
                return front.offers
        offers = [
            (cost, option) for option in layer.options(demand, room) for cost in option.costs(self._family)
        ]
        offers = [offers[index] for index in pareto([cost for cost, _ in offers])]
        min_cycles = max((option.cycles for _, option in offers), default=demand.cycles)
        fronts.append(_ParetoFront(links, room, min_cycles, demand.cycles, offers))
        return offers

    def choose(
        self,
        cycles: int,
        budget: Resources,
        deep_fifos: Sequence[Memory] = (),
        *,
        prices: Prices | None = None,
    ) -> Choice | None:
        """Options that keep the rate within the budget: the cheapest at these `prices`, or without them any."""
        demand = self.demand(cycles)
        return demand and self.choose_among(demand, budget, deep_fifos, prices, [demand])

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
        fronts = []
        for layer, bound in zip(self.layers, lower_bounds, strict=True):
            room = slack.plus(bound)
            limit = budget._replace(dsp=room.dsp)
            offers = (offer for variant in variants for offer in self._offers(layer, variant, limit))
            fronts.append([(cost, option) for cost, option in dict.fromkeys(offers) if cost.within(room)])
        groups = [[cost for cost, _ in front] for front in fronts]
        for fifo in deep_fifos:
            paid = shallow_fifo_cost(self._family, Beat(fifo.bits, 1))
            groups.append([cost.minus(paid) for cost in placements(self._family, fifo).values()])
        penalties = [[penalty(option) for _, option in front] for front in fronts if penalty]
        picks = choose(groups, left, prices or self.prices, cheapest=prices is not None, penalties=penalties)
        return (
            None
            if picks is None
            else Choice(demand, [front[pick][1] for front, pick in zip(fronts, picks, strict=False)])
        )

    def _dsp_bound(self, budget: Resources, slowest: int) -> int:
        """Below this many cycles the convolutions alone need more DSPs than there are."""

        def enough(cycles: int) -> bool:
            bounds = [
                layer.lower_bound(Demand(cycles, {}, self._family, self._in_luts))
                for layer in self.layers
                if isinstance(layer, ConvLayer)
            ]
            return None not in bounds and sum(bound.dsp for bound in bounds if bound) <= budget.dsp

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
        near = {min(lowest + lowest // share, slowest) for share in (50, 8, 1)}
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
        if max_cycles < ANY_RATE and not self._has_options(max_cycles):
            return None
        slowest = self.choose(ANY_RATE, budget)
        if slowest is None:
            return None
        limit = min(max_cycles, max(slowest.cycles, floor_cycles, self._breaks[-1]))
        bound = cycles = self.min_cycles(budget, (), max(floor_cycles, self._dsp_bound(budget, limit)), limit)
        deep: list[Memory] = []
        room = budget
        for attempt in range(_ATTEMPTS):
            choice = cycles and self.choose(cycles, room, deep, prices=self.prices)
            if not choice or not cycles or not bound:
                break
            pipeline, deep = self.built(choice, budget, self.prices)
            if pipeline:
                return Outcome(pipeline, bound)
            # New lanes bring new depths, so after the first try a growing share of the LUTs is kept back too.
            room = budget.minus(Resources(lut=budget.lut * attempt**2 // 400))
            cycles = self.min_cycles(room, deep, cycles, limit)
        pipeline = self.smallest(budget) if slowest.cycles <= max_cycles else None
        return Outcome(pipeline, bound or pipeline.cycles) if pipeline else None

    def unbuildable_layer(self) -> str:
        """A layer with no option at any rate, for when `smallest` finds nothing on an unlimited budget."""
        demand = self.demand(ANY_RATE)
        assert demand
        return next(
            layer.name
            for layer in self.layers
            if not any(o.costs(self._family) for o in layer.options(demand, UNLIMITED))
        )

    def limit(self, cycles: int, budget: Resources) -> str:
        """What keeps the design from taking fewer cycles: a resource, or "lanes" if no more would help."""
        for index, name in enumerate(Resources._fields):
            wider = Resources(*(2 * count + 16 if i == index else count for i, count in enumerate(budget)))
            if name != "uram" and self.choose(cycles - 1, wider):
                return name
        return "all" if self._has_options(cycles - 1) else "lanes"
