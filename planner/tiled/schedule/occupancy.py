"""What follows from a choice of homes: the segments with their tilings, and the room that the maps on chip take."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from convloom.config.settings import TilePins
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Map, Operation
from convloom.planner.tiled.schedule.tiles import Home, Homes, ParetoFront, Tile, candidates, pareto_front
from convloom.util.allocation import Lifetime

Pins = Mapping[str, TilePins]


class UntiledSegment(NamedTuple):
    operations: tuple[Operation, ...]  # the root, and those fused into it
    front: ParetoFront
    on_chip: list[Map]  # that they read
    homes_in: Callable[[Homes], Any]  # picks those that it depends on
    homes: Any


# For each root, all that were estimated. Hardware that differs only in its map memory may share them.
KnownSegments = defaultdict[Operation, list[UntiledSegment]]


class Occupancy(NamedTuple):
    segments: list[UntiledSegment]
    resident: dict[Map, Lifetime]  # maps on chip. One also holds the room of those that are written over it
    used: list[int]  # the room that they take in each segment
    offsets: dict[Map, tuple[Map, int]]  # for each map on chip: that holder, and its address within that room


class Occupancies:
    def __init__(self, hardware: Hardware, pins: Pins, known: KnownSegments) -> None:
        self._hardware, self._program, self._pins, self._known = hardware, hardware.program, pins, known
        self.sizes = {map: hardware.array.addresses(map) for map in self._program.makers}
        self._candidates: dict[Operation, Tile] = {}

    def of(self, homes: Homes) -> Occupancy:
        segments: list[UntiledSegment] = []
        holders: dict[Map, Map] = {}
        leads: dict[Map, int] = {}  # by which a map starts before its holder
        lives: dict[Map, list[int]] = {}  # as a Lifetime
        unread = {map: len(readers) for map, readers in self._program.readers.items()}
        for root in self._program.operations:
            output, index = root.output, len(segments)
            if (home := homes[output]) is Home.FUSED:
                continue
            segments.append(segment := self._segment(homes, root))
            for map in segment.on_chip:
                unread[map] -= 1
                lives[holders[map]][1] = index
            if home is Home.OVER_SHORTCUT:
                shortcut = root.sources[-1].first
                if segment.on_chip.count(shortcut) == 1 and not unread[shortcut]:
                    holders[output] = holders[shortcut]
                    leads[output] = leads[shortcut] + self.sizes[output] // output.blocks * root.lead_blocks
                    lives[holders[output]][2] = self.sizes[output] + leads[output]
                    continue
            if home is Home.CHIP or home is Home.OVER_SHORTCUT:
                holders[output], leads[output], lives[output] = output, 0, [index, index, self.sizes[output]]
        changes = [0] * (len(segments) + 1)
        for first, last, size in lives.values():
            changes[first] += size
            changes[last + 1] -= size
        return Occupancy(
            segments,
            {map: Lifetime._make(life) for map, life in lives.items()},
            list(itertools.accumulate(changes)),
            {
                map: (holder, lives[holder][2] - self.sizes[map] - leads[map])
                for map, holder in holders.items()
            },
        )

    def _segment(self, homes: Homes, root: Operation) -> UntiledSegment:
        known = self._known[root]
        for index, segment in enumerate(known):
            if segment.homes_in(homes) == segment.homes:
                known[0], known[index] = segment, known[0]  # the search asks for the same one again and again
                return segment
        operations = tuple(self._members(homes, root))
        read = [map for op in operations for source in op.sources for map, _ in source.runs]
        on_chip, homes_in = (
            [map for map in read if homes[map].is_on_chip],
            operator.itemgetter(root.output, *read),
        )
        tiles = self._tiles(root, stays_on_chip=homes[root.output].is_on_chip and on_chip == read)
        front = pareto_front(self._hardware, homes, root, tiles)
        known.append(UntiledSegment(operations, front, on_chip, homes_in, homes_in(homes)))
        return known[-1]

    def _members(self, homes: Homes, operation: Operation) -> Iterator[Operation]:
        yield operation
        for source in operation.sources:
            if homes[source.first] == Home.FUSED:
                yield from self._members(homes, self._program.makers[source.first])

    def _tiles(self, root: Operation, *, stays_on_chip: bool) -> Tile:
        """Between maps on chip one tile is the best, if the ring holds a block's weights."""
        hardware, output = self._hardware, root.output
        words = hardware.array.block_words(root, root.bundle_inputs)
        if stays_on_chip and root.name not in self._pins and words <= hardware.chunk_words:
            whole = output.blocks, root.bundle_inputs, output.height, output.width, False
            return Tile(*(np.array([size]) for size in whole))
        if root not in self._candidates:
            self._candidates[root] = candidates(hardware, root, self._pins.get(root.name, TilePins()))
        return self._candidates[root]
