"""The options of a convolution: its lanes, with the window before them and the requantizer after."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from convloom.network.geometry import Shape, Window, ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.lanes import Lanes
from convloom.planner.resources import Resources
from convloom.planner.stream.conv_grid import Counts, LaneGrid
from convloom.planner.stream.convolve import Convolve, Folding
from convloom.planner.stream.ends import Front, Sums, WindowNeed, requantizing_backs, window_fronts
from convloom.planner.stream.options import (
    UNLIMITED,
    Chain,
    Demand,
    Flow,
    Layer,
    Option,
    chain_costs,
    least_of,
    shallow_fifo_cost,
)
from convloom.settings import LanePins


class ConvLayer(Layer):
    def __init__(self, node: QuantizedConv, pins: LanePins, operand_bits: int) -> None:
        super().__init__(node.name, node.inputs, node.name)
        self.node = node
        # Without a window, rows mean nothing: pixel lanes may run on from one into the next.
        self._one_row = node.window == Window.pointwise(node.input_shape)
        self._window = Window.pointwise(self._viewed(node.shape)) if self._one_row else node.window
        self._fill = tuple(map(int, node.fill if len(set(node.fill)) > 1 else node.fill[:1]))
        self._folding = functools.cache(lambda lanes: Folding(node, lanes, operand_bits))
        self._option = functools.cache(self._build)
        self.grid = LaneGrid(node, self._window, pins, operand_bits)

    def least(self, demand: Demand) -> Resources | None:
        fast_enough = self.grid.dsp[self.grid.cycles <= demand.cycles]
        return Resources(dsp=int(fast_enough[0]) + self._requantizers(demand)) if len(fast_enough) else None

    def options(self, demand: Demand, room: Resources) -> list[Option]:
        """Builds lanes in order of DSPs, and passes over those whose lower bounds are already beaten."""
        grid = self.grid
        rows = np.flatnonzero(
            (grid.cycles <= demand.cycles) & (grid.dsp <= room.dsp - self._requantizers(demand))
        )
        lanes = grid.lanes[rows]
        # A front depends on the input and pixel lanes, and on the groups; a back on the output and pixel lanes.
        front_keys = lanes[:, 1:] if self.node.groups > 1 else lanes[:, 1::2]
        ends = _by_key(front_keys, lanes, lambda one: self._least_front(one, demand))
        ends += _by_key(lanes[:, 2:], lanes, lambda one: self._least_back(one, demand))
        bounds = grid.least_costs(rows) + ends[:, None]
        hopeful = np.asarray((bounds <= room).all(axis=2))

        options: list[Option] = []
        while (left := hopeful.any(axis=1)).any():
            lanes, bounds, hopeful = lanes[left], bounds[left], hopeful[left]
            hopeful[0] = False
            for option in self.with_lanes(Lanes(*lanes[0].tolist()), demand):
                options.append(option)
                costs = np.array(option.costs).reshape(-1, 1, 1, 4)
                hopeful &= ~(costs <= bounds).all(axis=3).any(axis=0)
        return options

    def with_lanes(self, lanes: Lanes, demand: Demand) -> list[Option]:
        """The options with these lanes that keep the rate."""
        ends = itertools.product(self._fronts(lanes, demand), self._backs(lanes, demand))
        options = (self._option(lanes, front, back) for front, back in ends)
        return [option for option in options if option.cycles <= demand.cycles]

    def _requantizers(self, demand: Demand) -> int:
        return ceil_div(self.node.shape.size, demand.cycles)

    def _fronts(self, lanes: Lanes, demand: Demand) -> list[Front]:
        need = WindowNeed(self._window, lanes.pixels, self._folding(lanes).slice_lanes, self._fill)
        return window_fronts(self._flow(demand, self.inputs[0]), need, demand.cycles)

    def _backs(self, lanes: Lanes, demand: Demand) -> list[Chain]:
        sums = Sums(self.node.requantizer, self.node.sum_bits, lanes.pixels, lanes.outputs)
        return requantizing_backs(sums, self._flow(demand, self.name), demand.cycles)

    def _least_front(self, lanes: Lanes, demand: Demand) -> Resources:
        return _least_chain([front.stages for front in self._fronts(lanes, demand)])

    def _least_back(self, lanes: Lanes, demand: Demand) -> Resources:
        return _least_chain(self._backs(lanes, demand)).plus(shallow_fifo_cost(self._folding(lanes).sums))

    def _viewed(self, shape: Shape) -> Shape:
        return Shape(1, shape.pixels, shape.channels) if self._one_row else shape

    def _flow(self, demand: Demand, tensor: str) -> Flow:
        shape, bits, lanes = demand.flows[tensor]
        return Flow(self._viewed(shape), bits, lanes)

    def _build(self, lanes: Lanes, front: Front, back: Chain) -> Option:
        core = Convolve(folding=self._folding(lanes), beat=front.beat)
        return Option((front.stages, (core,), back))


def _least_chain(chains: Sequence[Chain]) -> Resources:
    return least_of([cost for chain in chains for cost in chain_costs(chain)]) or UNLIMITED.plus(UNLIMITED)


def _by_key(keys: Counts, lanes: Counts, bound: Callable[[Lanes], Resources]) -> Counts:
    """`bound` for every row of `lanes`, worked out once for all rows with the same key."""
    _, firsts, group_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    bounds = [bound(Lanes(*row)) for row in lanes[firsts].tolist()]
    return np.array(bounds, np.int64).reshape(-1, 4)[group_of.ravel()]
