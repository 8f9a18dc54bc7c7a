"""The options of a convolution: its lanes, with the window generator before them and the epilogue after."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import LanePins
from convloom.network.geometry import Shape, Window, ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.knapsack import pareto
from convloom.planner.lanes import Lanes
from convloom.planner.stream.search.conv_grid import Counts, LaneGrid, lane_choices
from convloom.planner.stream.search.epilogues import Sums, epilogue_chains
from convloom.planner.stream.search.options import (
    UNLIMITED,
    Chain,
    Demand,
    Layer,
    LinkFormat,
    Option,
    chain_costs,
    min_of_each,
    shallow_fifo_cost,
)
from convloom.planner.stream.search.window_generators import (
    RingGenerator,
    SlidingGenerator,
    WindowSpec,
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
from convloom.planner.target.families import Family
from convloom.planner.target.logic import cost
from convloom.planner.target.resources import Resources

Flags = NDArray[np.bool_]
KnownLanes = dict[Hashable, list[Lanes]]  # those that give Pareto-optimal options

_FIRST_BATCH_ROWS = 16


class ConvLayer(Layer):
    def __init__(
        self,
        node: QuantizedConv,
        pins: LanePins,
        family: Family,
        known: KnownLanes,
        max_tries: int,
        *,
        has_dsps: bool = True,
    ) -> None:
        """Layers that share `known` search only once where they are alike. `max_tries` bounds each search."""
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
        self._known, self._max_tries = known, max_tries

    @functools.cached_property
    def grid(self) -> LaneGrid:
        return LaneGrid(self.node, self._window, self._choices, self._family, in_luts=self._in_luts)

    def lower_bound(self, demand: Demand) -> Resources | None:
        fast_enough = self.grid.dsp[self.grid.cycles <= demand.cycles]
        return Resources(dsp=int(fast_enough[0]) + self._requantizers(demand)) if len(fast_enough) else None

    def options(self, demand: Demand, room: Resources) -> list[Option]:
        key = self._kind(demand), demand.cycles, demand.by_pixel, room
        if key not in self._known:
            offers = [
                (cost, lanes)
                for lanes in self._search(demand, room)
                for option in self.with_lanes(lanes, demand)
                for cost in option.costs(self._family)
            ]
            optimal = sorted(pareto([cost for cost, _ in offers]))
            self._known[key] = list(dict.fromkeys(offers[index][1] for index in optimal))
        return [option for lanes in self._known[key] for option in self.with_lanes(lanes, demand)]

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

    def _search(self, demand: Demand, room: Resources) -> list[Lanes]:
        """Branch and bound: builds lanes in order of DSPs, and prunes those whose lower bounds are dominated.

        The first options dominate most rows by the array's cost alone, so the stages around it are priced in batches.
        After `max_tries` it builds only the lanes whose array is smaller than any before it.
        """
        grid = self.grid
        rows = np.flatnonzero(
            (grid.cycles <= demand.cycles) & ((grid.lanes[:, 3] == 1) | (not demand.by_pixel))
        )
        bounds = grid.min_costs[rows] + Resources(dsp=self._requantizers(demand))
        rows, bounds = _unpruned(rows, bounds, _exceeds(bounds, room))
        leanest = rows[_sets_record(bounds)]
        outer_bound = self._outer_bounds(demand)
        tried: list[Lanes] = []
        pareto_front = np.empty((0, 4), np.int64)
        size = _FIRST_BATCH_ROWS
        while len(rows):
            batch, rows, bounds = rows[:size], rows[size:], bounds[size:]
            outer = np.array([outer_bound(Lanes(*lanes)) for lanes in grid.lanes[batch].tolist()])
            whole = grid.min_costs[batch] + outer[:, None]
            batch, whole = _unpruned(batch, whole, _exceeds(whole, room) | _dominated(whole, pareto_front))
            found: list[Resources] = []
            while len(batch):
                tried.append(Lanes(*grid.lanes[batch[0]].tolist()))
                costs = [
                    cost
                    for option in self.with_lanes(tried[-1], demand)
                    for cost in option.costs(self._family)
                ]
                found += costs
                batch, whole = _unpruned(batch[1:], whole[1:], _dominated(whole[1:], np.array(costs)))
                if len(tried) == self._max_tries:
                    batch, whole = _among(batch, whole, leanest)
                    rows, bounds = _among(rows, bounds, leanest)
            fresh = np.array([found[index] for index in pareto(found)], np.int64).reshape(-1, 4)
            rows, bounds = _unpruned(rows, bounds, _dominated(bounds, fresh))
            pareto_front = np.concatenate([pareto_front, fresh])
            size *= 2
        return tried

    def _outer_bounds(self, demand: Demand) -> Callable[[Lanes], Resources]:
        """What the window generator and the epilogue take at least. Each depends on only some of the lanes."""
        generators: dict[Hashable, Resources] = {}
        epilogues: dict[tuple[int, int], Resources] = {}

        def bound(lanes: Lanes) -> Resources:
            folding = self._folding(lanes)
            generator = folding.slice_lanes, lanes.pixels, self._tap_order(lanes)
            epilogue = lanes.outputs, lanes.pixels
            if generator not in generators:
                generators[generator] = _min_cost(
                    _generator_costs(self._family, each) for each in self._generators(lanes, demand)
                )
            if epilogue not in epilogues:
                epilogues[epilogue] = _min_cost(
                    chain_costs(self._family, each) for each in self._epilogues(lanes, demand)
                ).plus(shallow_fifo_cost(self._family, folding.sums))
            return generators[generator].plus(epilogues[epilogue])

        return bound

    def with_lanes(self, lanes: Lanes, demand: Demand) -> list[Option]:
        """The options with these lanes that keep the rate."""
        pairs = itertools.product(self._generators(lanes, demand), self._epilogues(lanes, demand))
        options = (self._option(lanes, generator, epilogue) for generator, epilogue in pairs)
        return [option for option in options if option.cycles <= demand.cycles]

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


def _generator_costs(family: Family, generator: SlidingGenerator | RingGenerator) -> list[Resources]:
    """Lower bounds. A ring is part of its convolution's stage, but depends on the same lanes as a window."""
    if isinstance(generator, SlidingGenerator):
        return chain_costs(family, generator.stages)
    ring = cost(family, generator.ring.tally(family))
    return [each.plus(ring) for each in chain_costs(family, generator.stages)]


def _min_cost(costs: Iterable[list[Resources]]) -> Resources:
    return min_of_each(list(itertools.chain(*costs))) or UNLIMITED.plus(UNLIMITED)


def _exceeds(bounds: Counts, room: Resources) -> Flags:
    return np.asarray((bounds > room).any(axis=2))


def _dominated(bounds: Counts, costs: Counts) -> Flags:
    """Where some cost is no more than the bound in every resource."""
    costs = costs.reshape(-1, 4, 1, 1)
    dominated = costs[:, 0] <= bounds[..., 0]
    for resource in (1, 2, 3):
        dominated &= costs[:, resource] <= bounds[..., resource]
    return np.asarray(dominated.any(axis=0))


def _unpruned(rows: Counts, bounds: Counts, pruned: Flags) -> tuple[Counts, Counts]:
    """The rows that have a place for their weights left, with the other place's bound put out of reach."""
    kept = ~pruned.all(axis=1)
    return rows[kept], np.where(pruned[kept, :, None], UNLIMITED.lut + 1, bounds[kept])


def _sets_record(bounds: Counts) -> Flags:
    """The rows that, with their weights in some place, take less of some resource than every row before them."""
    records = np.ones(len(bounds), np.bool_)
    records[1:] = (bounds[1:] < np.minimum.accumulate(bounds)[:-1]).any(axis=(1, 2))
    return records


def _among(rows: Counts, bounds: Counts, wanted: Counts) -> tuple[Counts, Counts]:
    kept = np.isin(rows, wanted)
    return rows[kept], bounds[kept]
