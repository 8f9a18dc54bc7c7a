"""The engine's sizes under all four budgets.

Combinations of array, ports and memories get a first-order score, from the most promising array on, until no other can
come near the best. The best for each number of BRAM18 blocks are the candidates. Those within the budget whose scores
leave them a chance are scheduled, and the fastest wins.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convloom.network.geometry import ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.target.families import Family
from convloom.planner.target.memories import Memory, Place, placements
from convloom.planner.target.resources import Resources
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.costs import dsp_count, logic_cost
from convloom.planner.tiled.hardware.datapath import MAP_ADDRESS_BITS, Datapath
from convloom.planner.tiled.hardware.sizes import Hardware, Ram
from convloom.planner.tiled.ir.program import NIBBLE_BITS
from convloom.planner.tiled.schedule.occupancy import KnownSegments, Pins
from convloom.planner.tiled.schedule.residency import ResidencyPlanner
from convloom.planner.tiled.search.arrays import CHANNELS, MAX_PIXELS, MIN_GAIN, ArrayFamily, ArrayOption
from convloom.planner.tiled.search.score import Scores

_WEIGHT_PORTS = 1, 2, 4
_RING_DEPTHS = tuple(1 << power for power in range(6, 15))
_MAP_DEPTHS = (*(1 << power for power in range(6, 14)), 12288, 16384, 24576, 32768, 1 << MAP_ADDRESS_BITS)
_BUFFER_DEPTHS = 16, 64, 128, 256, 512, 1024
_MAX_LOOKUP_SLOTS = 3
_MAX_LUTRAM_DEPTH = 256
_CURVE_POINTS = 4
_CURVE_REACH = 1.5  # times the best score. Cramped engines have the longest schedules
_SCORE_ERROR = 1.05  # a score is at most so many times the schedule's cycles


class EngineCandidate(NamedTuple):
    hardware: Hardware
    bound_cycles: int  # no schedule on this hardware is faster
    score: float
    scores: Scores

    @property
    def least_score(self) -> float:
        hardware = self.hardware
        sizes = [hardware.weight_ports], [hardware.ring.depth], [hardware.maps.depth], [hardware.buffer.depth]
        found = self.scores.of(hardware.array, hardware.program.frame, *sizes, fuses_all=True)
        return min(self.score, float(found.cycles.item()))


def _with_more_slots(candidate: EngineCandidate) -> Iterator[EngineCandidate]:
    """They save loads of lookup tables, and let layers with different ones fuse. The score knows of neither."""
    datapath = candidate.hardware.datapath
    for slots in range(2, min(datapath.lookup_tables, _MAX_LOOKUP_SLOTS) + 1):
        hardware = replace(candidate.hardware, datapath=replace(datapath, lookup_slots=slots))
        yield candidate._replace(hardware=hardware)


class _Options(NamedTuple):
    """The ways to build one memory."""

    rams: list[Ram]
    depths: Any  # an index into the list of depths, for each
    costs: Any  # way x resource

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def of(cls, family: Family, *memories: Memory) -> "_Options":
        ways = [
            (Ram(memory.words, place), index, cost)
            for index, memory in enumerate(memories)
            for place, cost in placements(family, memory).items()
            if place != Place.LUTS or memory.words <= _MAX_LUTRAM_DEPTH
        ]
        rams, depths, costs = zip(*ways, strict=True)
        return cls(list(rams), np.array(depths), np.array(costs))


@dataclass(frozen=True, eq=False)
class _SizeGrid:
    """The engines with one array and one number of ports: ring x maps x buffer."""

    datapath: Datapath
    array: Array
    ports: int
    partials: bool
    options: tuple[_Options, _Options, _Options]
    costs: Any
    scores: Any
    bound_cycles: int
    scorer: Scores


def _grids(option: ArrayOption, max_luts: int) -> Iterator[_SizeGrid]:
    datapath, array, scores, _ = option
    if logic_cost(datapath, array, 1, False).lut > max_luts:
        return
    family, bound = datapath.family, scores.bound_cycles(array)
    maps = _Options.of(family, *(datapath.map_memory(array, depth) for depth in _MAP_DEPTHS))
    ring = _Options.of(family, *map(datapath.ring_memory, _RING_DEPTHS))
    found = scores.of(array, datapath.program.frame, _WEIGHT_PORTS, _RING_DEPTHS, _MAP_DEPTHS, _BUFFER_DEPTHS)
    for (index, ports), partials in itertools.product(
        enumerate(_WEIGHT_PORTS), np.unique(found.partials).tolist()
    ):
        logic = logic_cost(datapath, array, ports, partials)
        if logic.lut > max_luts:
            continue
        buffer = _Options.of(
            family, *(datapath.buffer_memory(array, partials, depth) for depth in _BUFFER_DEPTHS)
        )
        cycles = np.where(found.partials[:, None, None] == partials, found.cycles[index], np.inf)
        yield _SizeGrid(
            datapath,
            array,
            ports,
            partials,
            (ring, maps, buffer),
            ring.costs[:, None, None] + maps.costs[:, None] + buffer.costs + logic,
            cycles[np.ix_(ring.depths, maps.depths, buffer.depths)],
            bound,
            scores,
        )


class EngineSearch:
    def __init__(self, model: QuantizedModel, board: Board, clock_mhz: float, pins: Pins) -> None:
        self._board, self.pins = board, pins
        self.bytes_per_cycle = board.memory_bytes_per_cycle(clock_mhz)
        self.families = [
            ArrayFamily(model, board, channels, pins, self.bytes_per_cycle)
            for channels in CHANNELS
            if 8 * channels <= board.bus_bits
        ]
        layers = [node for node in model.graph.nodes if isinstance(node, QuantizedConv)]
        self._macs = sum(layer.shape.size * layer.weights[0].size for layer in layers)
        self._has_narrow_weights = max((layer.weight_bits for layer in layers), default=8) <= NIBBLE_BITS
        self._grids: dict[Hashable, list[_SizeGrid]] = {}
        self._segments: dict[Hashable, KnownSegments] = defaultdict(lambda: defaultdict(list))
        self._schedules: dict[Hashable, Engine | None] = {}
        self._candidates: dict[Resources, list[EngineCandidate]] = {}

    def _options(self, dsp: int, max_cycles: Callable[[], float]) -> Iterator[ArrayOption]:
        """Each family's fastest first, as long as they are within a limit that may fall meanwhile."""
        for family in reversed(self.families):
            multipliers = MAX_PIXELS * family.channels**2
            if self._macs > max_cycles() * multipliers or (
                family.channels**2 > 2 * dsp and not self._has_narrow_weights
            ):
                continue
            options = sorted(family.options(dsp), key=lambda option: option.unhindered)
            yield from itertools.takewhile(lambda option: option.unhindered <= max_cycles(), options)

    def _candidate(self, grid: _SizeGrid, index: int) -> EngineCandidate:
        choices = zip(grid.options, np.unravel_index(index, grid.scores.shape), strict=True)
        ring, maps, buffer = (options.rams[choice] for options, choice in choices)
        hardware = Hardware(
            datapath=grid.datapath,
            array=grid.array,
            weight_ports=grid.ports,
            maps=maps,
            ring=ring,
            buffer=buffer,
            partials=grid.partials,
            bytes_per_cycle=self.bytes_per_cycle,
        )
        return EngineCandidate(hardware, grid.bound_cycles, float(grid.scores.flat[index]), grid.scorer)

    @cached_property
    def _prices(self) -> Any:
        return 1 / np.maximum(self._board.resources, 1)

    def _search(self, budget: Resources, min_reach: float) -> list[EngineCandidate]:
        """Fewest blocks first, from the arrays that may be as fast as the best score, or as `min_reach`."""
        best: dict[int, tuple[tuple[int, float], _SizeGrid, int]] = {}
        lowest_scores = [math.inf]
        for option in self._options(budget.dsp, lambda: max(min(lowest_scores), min_reach)):
            key = option.datapath, option.array, budget.lut
            if key not in self._grids:
                self._grids[key] = list(_grids(option, budget.lut))
            for grid in self._grids[key]:
                costs, scores = grid.costs.reshape(-1, len(budget)), grid.scores.ravel()
                fitting = np.flatnonzero((costs <= budget).all(axis=1) & np.isfinite(scores))
                lowest_scores.append(scores[fitting].min(initial=math.inf))
                blocks, prices = costs[fitting, 1], costs[fitting] @ self._prices
                grades = np.ceil(np.log(scores[fitting]) / MIN_GAIN).astype(np.int64)
                order = np.lexsort((prices, grades, blocks))
                lowest = np.minimum.accumulate(grades[order])
                for at in order[np.diff(lowest, prepend=1 << 30) < 0].tolist():
                    rank = int(grades[at]), float(prices[at])
                    if blocks[at] not in best or rank < best[blocks[at]][0]:
                        best[blocks[at]] = rank, grid, fitting[at]
        candidates, grade = [], math.inf
        for _, (rank, grid, index) in sorted(best.items(), key=lambda item: item[0]):
            if rank[0] < grade:
                grade = rank[0]
                candidates.append(self._candidate(grid, index))
        wider = (each for candidate in candidates for each in _with_more_slots(candidate))
        candidates += [each for each in wider if each.hardware.resources.within(budget)]
        return sorted(candidates, key=lambda each: each.hardware.resources.bram18)

    def candidates(self, budget: Resources) -> list[EngineCandidate]:
        """Within the budget. Scores are hopeful, so one schedule first shows how slow an array may be and still win."""
        if budget not in self._candidates:
            hopeful = sorted(self._search(budget, 0), key=lambda each: each.score)
            engines = filter(None, (self._engine(each.hardware) for each in hopeful))
            self._candidates[budget] = self._search(budget, next((each.cycles for each in engines), math.inf))
        return self._candidates[budget]

    def _engine(self, hardware: Hardware) -> Engine | None:
        """Tilings do not depend on the depth of the map memory, nor schedules on where the memories lie."""
        datapath = hardware.datapath
        tiled = (
            datapath.program,
            datapath.lookup_slots,
            hardware.array,
            hardware.weight_ports,
            hardware.partials,
        )
        sizes = *tiled, hardware.ring.depth, hardware.buffer.depth
        key = sizes, hardware.maps.depth
        if key not in self._schedules:
            residency = ResidencyPlanner(hardware, self.pins, self._segments[sizes]).plan()
            self._schedules[key] = Engine.scheduled(hardware, residency) if residency else None
        engine = self._schedules[key]
        return engine and replace(engine, hardware=hardware)

    def fastest(self, budget: Resources) -> Engine | None:
        best: Engine | None = None
        for candidate in sorted(self.candidates(budget), key=lambda each: each.score):
            if best and max(candidate.bound_cycles, candidate.least_score / _SCORE_ERROR) > best.cycles:
                continue
            engine = self._engine(candidate.hardware)
            if engine and (not best or engine.cycles < best.cycles):
                best = engine
        return best

    def least_area(self, budget: Resources, max_cycles: int) -> Engine | None:
        """Schedules the candidates that may keep the rate, smallest first, until one does."""
        reach = _SCORE_ERROR * max_cycles
        found: list[tuple[float, float, _SizeGrid, int]] = []
        options = self._options(budget.dsp, lambda: reach)
        for grid in (grid for option in options for grid in _grids(option, budget.lut)):
            costs, scores = grid.costs.reshape(-1, len(budget)), grid.scores.ravel()
            fitting = np.flatnonzero((costs <= budget).all(axis=1) & (scores <= reach))
            areas = costs[fitting] @ self._board.area_prices
            order = np.lexsort((scores[fitting], areas))
            lowest = np.minimum.accumulate(scores[fitting][order])
            records = order[np.diff(lowest, prepend=np.inf) < 0] if grid.bound_cycles <= max_cycles else ()
            found += [(areas[at], scores[fitting[at]], grid, fitting[at]) for at in records]
        for _, _, grid, index in sorted(found, key=lambda each: each[:2]):
            engine = self._engine(self._candidate(grid, index).hardware)
            if engine and engine.cycles <= max_cycles:
                return engine
        return None

    def bound_cycles(self, budget: Resources) -> int:
        return min(candidate.bound_cycles for candidate in self.candidates(budget))

    def curve(self, budget: Resources, best: Engine) -> list[Engine]:
        """Some of the engines on the way down from the best to fewer blocks, each faster than those before it."""
        candidates = [
            candidate
            for candidate in self.candidates(budget)
            if candidate.score <= _CURVE_REACH * best.cycles
            and candidate.hardware.resources.bram18 < best.hardware.resources.bram18
        ]
        engines: list[Engine] = []
        for candidate in candidates[:: max(ceil_div(len(candidates), _CURVE_POINTS - 1), 1)]:
            engine = self._engine(candidate.hardware)
            if engine and best.cycles < engine.cycles < (engines[-1].cycles if engines else math.inf):
                engines.append(engine)
        return [*engines, best]

    def smallest(self, budget: Resources) -> Hardware | None:
        """The fastest of the engines that go least beyond a budget, if any can run the program at all."""
        unlimited = 1 << 40
        counts = (dsp_count(*option[:2]) for family in self.families for option in family.options(unlimited))
        options = self._options(max(min(counts, default=0), budget.dsp), lambda: math.inf)
        best = None
        for grid in (grid for option in options for grid in _grids(option, unlimited)):
            scores = grid.scores.ravel()
            excess = np.maximum(grid.costs.reshape(-1, len(budget)) - budget, 0) @ self._prices
            excess[~np.isfinite(scores)] = np.inf
            index = int(np.lexsort((scores, excess))[0])
            if (excess[index], scores[index]) < (best[0] if best else (np.inf, 0)):
                best = (excess[index], scores[index]), grid, index
        return self._candidate(*best[1:]).hardware if best else None
