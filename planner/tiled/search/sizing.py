"""The engine's sizes under all four budgets.

Every combination of array, ports and memories gets a first-order score. The best for each number of BRAM18 blocks
are the candidates, which do not depend on the BRAM budget. Those within it are scheduled, and the fastest wins.
So a smaller BRAM budget never gives a faster plan.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.target.families import Family
from convloom.planner.target.memories import MAX_WORD_BITS, Memory, Place, placements
from convloom.planner.target.resources import Resources
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.costs import dsp_count, logic_cost
from convloom.planner.tiled.hardware.datapath import MAP_ADDRESS_BITS, Datapath
from convloom.planner.tiled.hardware.sizes import Hardware, Ram
from convloom.planner.tiled.ir.lowering import lower
from convloom.planner.tiled.ir.program import NIBBLE_BITS
from convloom.planner.tiled.schedule.residency import Pins, Residency, ResidencyPlanner
from convloom.planner.tiled.search.score import Scores

_CHANNELS = 4, 8, 16, 32
_MAX_PIXELS = 16
_PARTS = 1, 2, 4, 8
_WEIGHT_PORTS = 1, 2, 4
_RING_DEPTHS = tuple(1 << power for power in range(6, 15))
_MAP_DEPTHS = (*(1 << power for power in range(6, 14)), 12288, 16384, 24576, 32768, 1 << MAP_ADDRESS_BITS)
_BUFFER_DEPTHS = 16, 64, 128, 256, 512, 1024
_MAX_LOOKUP_SLOTS = 3
_MAX_LUTRAM_DEPTH = 256
_MIN_GAIN = 0.004  # a larger engine must be faster by this share
_CURVE_POINTS = 6
_SCORE_ERROR = 1.05  # a score, or the sum over the tiles, is at most so many times the schedule's cycles
# Cramped engines have the longest schedules. One whose estimate is so many times the best's is not scheduled,
_PRUNE_RATIO = 1.4
_CURVE_REACH = 3  # or not even for the curve


class EngineCandidate(NamedTuple):
    hardware: Hardware
    bound_cycles: int  # no schedule on this hardware is faster
    score: float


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
    def of(cls, family: Family, memories: list[Memory]) -> "_Options":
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


class EngineSearch:
    def __init__(self, model: QuantizedModel, board: Board, clock_mhz: float, pins: Pins) -> None:
        self._board, self._pins = board, pins
        self.bytes_per_cycle = board.memory_bytes_per_cycle(clock_mhz)
        programs = (
            lower(model, channels, board.bus_bits, pins)
            for channels in _CHANNELS
            if 8 * channels <= board.bus_bits
        )
        self.datapath = [
            datapath
            for datapath in (Datapath(program, board) for program in programs)
            if datapath.map_bus_bits <= board.bus_bits
            and Array.of(datapath.program, pixels=1, parts=1).entry_bytes <= datapath.program.channels**2
            and Scores.suits(datapath.program, pins)
        ]
        self._residencies: dict[Hardware, Residency | None] = {}
        self._engines: dict[Hardware, Engine] = {}
        self._candidates: dict[Resources, list[EngineCandidate]] = {}

    def _arrays(self, datapath: Datapath, dsp: int) -> Iterator[Array]:
        program = datapath.program
        max_width = max(op.output.width for op in program.operations)
        for pixels, parts in itertools.product(range(1, min(max_width, _MAX_PIXELS) + 1), _PARTS):
            array = Array.of(program, pixels=pixels, parts=parts)
            # Only narrow products are worth their LUTs, and only where DSPs are short.
            while (
                datapath.weight_bits <= NIBBLE_BITS
                and dsp_count(datapath, array) > dsp
                and array.fabric_pixels < pixels
            ):
                array = replace(array, fabric_pixels=array.fabric_pixels + 1)
            words = (
                array.requantizers * datapath.buffer_bits(True),
                pixels * array.channels * datapath.out_bits,
            )
            if parts <= array.channels and max(words) <= MAX_WORD_BITS and dsp_count(datapath, array) <= dsp:
                yield array

    def _grids(self, budget: Resources) -> Iterator[_SizeGrid]:
        for datapath in self.datapath:
            scores = Scores(datapath, self._pins, self.bytes_per_cycle)
            for array in self._arrays(datapath, budget.dsp):
                if logic_cost(datapath, array, 1, False).lut > budget.lut:
                    continue
                maps = _Options.of(
                    datapath.family, [datapath.map_memory(array, depth) for depth in _MAP_DEPTHS]
                )
                found = scores.of(array, _WEIGHT_PORTS, _RING_DEPTHS, _MAP_DEPTHS, _BUFFER_DEPTHS)
                for (index, ports), partials in itertools.product(enumerate(_WEIGHT_PORTS), (False, True)):
                    rings = [datapath.ring_memory(ports, depth) for depth in _RING_DEPTHS]
                    logic = logic_cost(datapath, array, ports, partials)
                    if rings[0].bits > MAX_WORD_BITS or logic.lut > budget.lut:
                        continue
                    ring = _Options.of(datapath.family, rings)
                    buffer = _Options.of(
                        datapath.family,
                        [datapath.buffer_memory(array, partials, depth) for depth in _BUFFER_DEPTHS],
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
                        found.bound_cycles,
                    )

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
        return EngineCandidate(hardware, grid.bound_cycles, float(grid.scores.flat[index]))

    @cached_property
    def _prices(self) -> Any:
        return 1 / np.maximum(self._board.resources, 1)

    def candidates(self, budget: Resources) -> list[EngineCandidate]:
        """Within the other budgets and the board's BRAM, fewest blocks first."""
        limit = budget._replace(bram18=max(budget.bram18, self._board.bram18))
        if limit not in self._candidates:
            best: dict[int, tuple[tuple[int, float], _SizeGrid, int]] = {}
            for grid in self._grids(limit):
                costs, scores = grid.costs.reshape(-1, len(limit)), grid.scores.ravel()
                fitting = np.flatnonzero((costs <= limit).all(axis=1) & np.isfinite(scores))
                blocks, prices = costs[fitting, 1], costs[fitting] @ self._prices
                grades = np.ceil(np.log(scores[fitting]) / _MIN_GAIN).astype(np.int64)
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
            candidates += [each for each in wider if each.hardware.resources.within(limit)]
            self._candidates[limit] = sorted(candidates, key=lambda each: each.hardware.resources.bram18)
        return self._candidates[limit]

    def _engine(self, candidate: EngineCandidate, max_cycles: float) -> Engine | None:
        """None too if its score, or the sum over its tiles, is beyond `max_cycles`."""
        hardware = candidate.hardware
        if candidate.score > max_cycles:
            return None
        if hardware not in self._residencies:
            self._residencies[hardware] = ResidencyPlanner(hardware, self._pins).plan()
        residency = self._residencies[hardware]
        if not residency or residency.cycles > max_cycles:
            return None
        if hardware not in self._engines:
            self._engines[hardware] = Engine.scheduled(hardware, residency)
        return self._engines[hardware]

    def _within(self, budget: Resources) -> list[EngineCandidate]:
        return [
            candidate for candidate in self.candidates(budget) if candidate.hardware.resources.within(budget)
        ]

    def fastest(self, budget: Resources) -> Engine | None:
        best: Engine | None = None
        for candidate in reversed(self._within(budget)):
            if best and candidate.bound_cycles > best.cycles:
                continue
            engine = self._engine(candidate, _PRUNE_RATIO * best.cycles if best else math.inf)
            if engine and (not best or engine.cycles <= best.cycles):
                best = engine
        return best

    def least_area(self, budget: Resources, max_cycles: int) -> Engine | None:
        """Schedules the candidates that may keep the rate, smallest first, until one does."""
        reach = _SCORE_ERROR * max_cycles
        found: list[tuple[float, float, _SizeGrid, int]] = []
        for grid in self._grids(budget):
            costs, scores = grid.costs.reshape(-1, len(budget)), grid.scores.ravel()
            fitting = np.flatnonzero((costs <= budget).all(axis=1) & (scores <= reach))
            areas = costs[fitting] @ self._board.area_prices
            order = np.lexsort((scores[fitting], areas))
            lowest = np.minimum.accumulate(scores[fitting][order])
            records = order[np.diff(lowest, prepend=np.inf) < 0] if grid.bound_cycles <= max_cycles else ()
            found += [(areas[at], scores[fitting[at]], grid, fitting[at]) for at in records]
        for _, _, grid, index in sorted(found, key=lambda each: each[:2]):
            engine = self._engine(self._candidate(grid, index), reach)
            if engine and engine.cycles <= max_cycles:
                return engine
        return None

    def bound_cycles(self, budget: Resources) -> int:
        return min(candidate.bound_cycles for candidate in self._within(budget))

    def curve(self, budget: Resources) -> list[Engine]:
        """Some of the engines on the way down to the fewest blocks, each faster than those before it."""
        candidates = self._within(budget)
        reach = _CURVE_REACH * candidates[-1].score
        candidates = [candidate for candidate in candidates if candidate.score <= reach]
        for index in np.linspace(0, len(candidates) - 1, _CURVE_POINTS).astype(int):
            self._engine(candidates[index], reach)
        engines: list[Engine] = []
        for candidate in candidates:
            engine = self._engines.get(candidate.hardware)
            if engine and (not engines or engine.cycles < engines[-1].cycles):
                engines.append(engine)
        return engines

    def smallest(self, budget: Resources) -> Hardware | None:
        """The fastest of the engines that go least beyond a budget, if any can run the program at all."""
        unlimited = Resources(*[1 << 40] * len(budget))
        min_dsp = min((self._min_dsp(datapath) for datapath in self.datapath), default=0)
        best = None
        for grid in self._grids(unlimited._replace(dsp=max(min_dsp, budget.dsp))):
            scores = grid.scores.ravel()
            excess = np.maximum(grid.costs.reshape(-1, len(budget)) - budget, 0) @ self._prices
            excess[~np.isfinite(scores)] = np.inf
            index = int(np.lexsort((scores, excess))[0])
            if (excess[index], scores[index]) < (best[0] if best else (np.inf, 0)):
                best = (excess[index], scores[index]), grid, index
        return self._candidate(*best[1:]).hardware if best else None

    def _min_dsp(self, datapath: Datapath) -> int:
        return min(dsp_count(datapath, array) for array in self._arrays(datapath, 1 << 30))
