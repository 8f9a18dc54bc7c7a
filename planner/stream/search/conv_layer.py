"""The options of a convolution: its lanes, with the window generator before them and the epilogue after."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from convloom.config.settings import LanePins
from convloom.network.geometry import Shape, Window, ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.knapsack import pareto, priced
from convloom.planner.lanes import Lanes
from convloom.planner.stream.search.conv_grid import LaneGrid, lane_choices
from convloom.planner.stream.search.epilogues import Sums, epilogue_chains
from convloom.planner.stream.search.options import (
    Bid,
    Chain,
    Demand,
    Layer,
    LinkFormat,
    Option,
    chain_costs,
    shallow_fifo_cost,
)
from convloom.planner.stream.search.window_generators import (
    RingGenerator,
    SlidingGenerator,
    WindowSpec,
    ring_costs,
    ring_generators,
    sliding_generators,
)
from convloom.planner.stream.stages.convolution.convolve import Convolve, ConvolveTaps
from convloom.planner.stream.stages.convolution.folding import Folding, needs_no_dsp, widths
from convloom.planner.stream.stages.convolution.tap_ring import TapOrder
from convloom.planner.stream.stages.requantize import (
    multiplier_lane,
    own_offset_bits,
    shared_multiplier,
    threshold_count,
)
from convloom.planner.stream.stages.stage import Beat
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control, cost
from convloom.planner.target.resources import Resources, total


@dataclass
class SharedWork:
    """Among the layers of one search, of which many are often alike."""

    grids: dict[Hashable, LaneGrid] = field(default_factory=dict)
    lanes: dict[Hashable, list[Lanes]] = field(default_factory=dict)  # that a bid has found


class ConvLayer(Layer):
    def __init__(
        self,
        node: QuantizedConv,
        pins: LanePins,
        family: Family,
        shared: SharedWork,
        max_tries: int,
        *,
        has_dsps: bool = True,
    ) -> None:
        """`max_tries` bounds the lanes that one bid builds."""
        super().__init__(node.name, node.inputs, node.name)
        self.node = node
        self._has_zones = node.requantizer.varies_by_pixel
        # Without a window or zones, rows mean nothing: pixel lanes may run on from one into the next.
        self._one_row = node.window == Window.pointwise(node.input_shape) and not self._has_zones
        self._window = Window.pointwise(self._viewed(node.shape)) if self._one_row else node.window
        self._fill = node.fill_codes
        self._in_luts = not has_dsps or needs_no_dsp(node)
        self._folding = functools.cache(
            lambda lanes: Folding(node, lanes, family, lanes.window * lanes.inputs * self._in_luts)
        )
        self._option = functools.cache(self._build)
        self._choices = lane_choices(node, self._window, pins)
        self._family, self._pins = family, pins
        self._shared, self._max_tries = shared, max_tries
        self._parts: dict[Hashable, dict[Hashable, Any]] = {}  # for each demand

    @functools.cached_property
    def grid(self) -> LaneGrid:
        node, grids = self.node, self._shared.grids
        key = (
            self._window,
            node.weights.shape,
            node.groups,
            widths(node, self._family),
            self._in_luts,
            self._pins,
        )
        if key not in grids:
            grids[key] = LaneGrid(node, self._window, self._choices, self._family, in_luts=self._in_luts)
        return grids[key]

    def lower_bound(self, demand: Demand) -> Resources | None:
        least = self.grid.least(demand.cycles)
        return least and least.plus(Resources(dsp=self._requantizers(demand)))

    def floor(self, demand: Demand) -> Resources:
        """Two processes, and their FIFOs."""
        link = demand.links[self.name]
        beats = Beat(self.node.sum_bits, 1), Beat(link.bits, link.lanes)
        return total(
            [cost(self._family, control() * 2), *(shallow_fifo_cost(self._family, beat) for beat in beats)]
        )

    def options(self, demand: Demand, bid: Bid) -> list[Option]:
        key, known = (self._kind(demand), demand.cycles, demand.by_pixel, bid), self._shared.lanes
        if key not in known:
            offers = [
                (cost, lanes)
                for lanes in self._search(demand, bid)
                for option in self.with_lanes(lanes, demand)
                for cost in option.costs(self._family)
            ]
            optimal = sorted(pareto([cost for cost, _ in offers]))
            known[key] = list(dict.fromkeys(offers[index][1] for index in optimal))
        return [option for lanes in known[key] for option in self.with_lanes(lanes, demand)]

    def _kind(self, demand: Demand) -> Hashable:
        """All that the cost of its options depends on."""
        node, requantizer = self.node, self.node.requantizer
        source, target = (demand.links[tensor] for tensor in (self.inputs[0], self.name))
        if self._has_zones:
            return self, source, target
        shapes = (
            node.window,
            node.weights.shape,
            len(self._fill),
            *(table.size for table in requantizer.tables),
        )
        bits = widths(node, self._family), requantizer.biased_bits, self._in_luts
        requantizing = (
            *multiplier_lane(self._family, requantizer, target.bits).counts.items(),
            requantizer.negative_multiplier is None,
            own_offset_bits(requantizer),
            threshold_count(requantizer),
            requantizer.recoding is None,
            demand.in_luts and shared_multiplier(requantizer),
        )
        return source, target, shapes, bits, requantizing, self._pins

    def _search(self, demand: Demand, bid: Bid) -> list[Lanes]:
        """Branch and bound. It takes lanes in order of their array's price, adds that of their epilogue and then of
        their window generator, each of which many lanes share, and builds those that stay under the ceiling."""
        family, parts = self._family, self._parts.setdefault(self.seen(demand), {})
        part_prices: dict[Hashable, float] = {}

        def price_of(key: Hashable, costs: Callable[[Lanes, Demand], list[Resources]], lanes: Lanes) -> float:
            if key not in part_prices:
                if key not in parts:
                    parts[key] = costs(lanes, demand)
                part_prices[key] = min((priced(cost, bid.prices) for cost in parts[key]), default=math.inf)
            return part_prices[key]

        built: list[Lanes] = []
        tries, requantizers = 0, Resources(dsp=self._requantizers(demand))
        floor = priced(requantizers, bid.prices)
        room = bid.room.minus(requantizers)
        for price, lanes in self.grid.by_price(demand.cycles, room, bid.prices, by_pixel=demand.by_pixel):
            if price + floor >= bid.ceiling or tries == self._max_tries:
                break
            bound = price + price_of((lanes.outputs, lanes.pixels), self._epilogue_costs, lanes)
            if bound >= bid.ceiling:
                continue
            generator = self._folding(lanes).slice_lanes, lanes.pixels, self._tap_order(lanes)
            bound += price_of(generator, self._generator_costs, lanes)
            if bound < bid.ceiling and (options := self.with_lanes(lanes, demand)):
                built.append(lanes)
                bid = bid.lowered_by(costs := [cost for option in options for cost in option.costs(family)])
                tries += bool(costs)
        return built

    def _epilogue_costs(self, lanes: Lanes, demand: Demand) -> list[Resources]:
        fifo = shallow_fifo_cost(self._family, Beat(self.node.sum_bits, lanes.pixels * lanes.outputs))
        chains = self._epilogues(lanes, demand)
        return [cost.plus(fifo) for chain in chains for cost in chain_costs(self._family, chain)]

    def _generator_costs(self, lanes: Lanes, demand: Demand) -> list[Resources]:
        """A ring is part of its convolution's stage, but depends on the same lanes as a window."""
        costs = []
        for generator in self._generators(lanes, demand):
            chains = chain_costs(self._family, generator.stages)
            if isinstance(generator, RingGenerator):
                chains = [
                    each.plus(ring) for each in chains for ring in ring_costs(self._family, generator.ring)
                ]
            costs += chains
        return costs

    def with_lanes(self, lanes: Lanes, demand: Demand) -> list[Option]:
        """The options with these lanes that keep the rate."""
        parts = self._parts.setdefault(self.seen(demand), {})
        if lanes not in parts:
            pairs = itertools.product(self._generators(lanes, demand), self._epilogues(lanes, demand))
            options = (self._option(lanes, generator, epilogue) for generator, epilogue in pairs)
            parts[lanes] = [option for option in options if option.cycles <= demand.cycles]
        return list(parts[lanes])

    def _requantizers(self, demand: Demand) -> int:
        """The DSPs that they take at least."""
        needs_none = demand.in_luts or threshold_count(self.node.requantizer)
        return 0 if needs_none else ceil_div(self.node.shape.size, demand.cycles)

    def _generators(self, lanes: Lanes, demand: Demand) -> list[SlidingGenerator | RingGenerator]:
        spec = WindowSpec(self._window, lanes.pixels, self._folding(lanes).slice_lanes, self._fill)
        link, order = self._link(demand, self.inputs[0]), self._tap_order(lanes)
        rings = ring_generators(link, order, self._fill, demand.cycles) if order else []
        return [*sliding_generators(link, spec, demand.cycles), *rings]

    def _tap_order(self, lanes: Lanes) -> TapOrder | None:
        """If each step's operands are neighbouring channels at one tap."""
        folding = self._folding(lanes)
        if lanes.window > 1 or folding.slice_folds > 1:
            return None
        return TapOrder(self._window, lanes.pixels, folding.slice_lanes, *folding.folds[:3])

    def _epilogues(self, lanes: Lanes, demand: Demand) -> list[Chain]:
        sums = Sums(self.node.requantizer, self.node.sum_bits, lanes.pixels, lanes.outputs)
        return epilogue_chains(sums, self._link(demand, self.name), demand)

    def _viewed(self, shape: Shape) -> Shape:
        return Shape(1, shape.pixels, shape.channels) if self._one_row else shape

    def _link(self, demand: Demand, tensor: str) -> LinkFormat:
        shape, bits, lanes = demand.links[tensor]
        return LinkFormat(self._viewed(shape), bits, lanes)

    def _build(self, lanes: Lanes, generator: SlidingGenerator | RingGenerator, epilogue: Chain) -> Option:
        folding = self._folding(lanes)
        core = (
            Convolve(folding=folding, beat=generator.beat)
            if isinstance(generator, SlidingGenerator)
            else ConvolveTaps(folding=folding, ring=generator.ring)
        )
        return Option((generator.stages, (core,), epilogue))
