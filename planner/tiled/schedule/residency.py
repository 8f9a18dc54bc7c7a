"""Which maps stay on chip, which go to external memory and which are fused away; and then each segment's tile."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convloom.config.settings import TilePins
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Map, MapSource, Operation, Program
from convloom.planner.tiled.schedule.tiles import (
    Buffer,
    Home,
    Homes,
    ParetoFront,
    Tile,
    candidates,
    estimate,
    pareto_front,
)
from convloom.util.allocation import Lifetime, allocate

Pins = Mapping[str, TilePins]
Fronts = dict[tuple[Operation, tuple[Home, ...]], ParetoFront]
BufferKey = tuple[Operation, int]
_MAX_FUSED = 6  # operations in a segment, besides branches, which bounds the search
_MAX_PASSES = 500_000
_SHRINK = 0.94  # of the room, when gaps between the buffers have wasted too much


class Segment(NamedTuple):
    root: Operation
    tile: Tile
    operations: tuple[Operation, ...]  # the root, and those fused into it
    buffers: Mapping[BufferKey, Buffer]
    tiles: Mapping[Operation, Tile]  # the largest that each operation makes
    opens_small: bool
    passes: int  # these two roughly
    cycles: int


@dataclass(frozen=True, kw_only=True)
class Residency:
    homes: Homes
    segments: tuple[Segment, ...]
    addresses: Mapping[Map | BufferKey, int]  # in the map memory

    @property
    def cycles(self) -> int:
        return sum(segment.cycles for segment in self.segments)


def _families(program: Program) -> list[tuple[Map, ...]]:
    """Maps that are read together share a home, as a pass has one geometry for all of its runs."""
    family: dict[Map, tuple[Map, ...]] = {
        map: (map,) for map in (*program.makers, *program.aliases) if map not in program.result_maps
    }
    for operation in program.operations:
        for source in operation.sources:
            if len(source.runs) > 1:
                joined = tuple(dict.fromkeys(map for run in source.runs for map in family[run.map]))
                family |= dict.fromkeys(joined, joined)
    return list(dict.fromkeys(family.values()))


def _is_read_again(reader: Operation, source: MapSource) -> bool:
    """Staged weights and a broadcast shortcut serve many tiles, so they are not made tile by tile."""
    return source is reader.sources[-1] and bool(
        reader.staging or (reader.shortcut and (reader.shortcut.spread or reader.shortcut.stays))
    )


def _may_overwrite(op: Operation) -> bool:
    """Whether its shortcut is one whole map, laid out as its output is."""
    (map, blocks), *others = op.sources[-1].runs
    sizes = [(each.height, each.width, each.blocks, each.planes) for each in (map, op.output)]
    return bool(
        op.shortcut and not others and sizes[0] == sizes[1] and len(blocks) == map.blocks > op.lead_blocks
    )


class _Layout(NamedTuple):
    segments: list["_UntiledSegment"]
    resident: dict[Map, Lifetime]  # maps on chip. One also stands for those that are written over it
    used: list[int]  # the room that they take in each segment
    leads: dict[
        Map, tuple[Map, int]
    ]  # for each map on chip: that one, and by how many addresses it starts earlier


class _UntiledSegment(NamedTuple):
    """A segment before its tile is chosen."""

    operations: tuple[Operation, ...]
    front: ParetoFront


class ResidencyPlanner:
    """Starts with every map on chip, evicts until all fits, then changes one family at a time while that helps."""

    def __init__(self, hardware: Hardware, pins: Pins, fronts: Fronts | None = None) -> None:
        """`fronts` may be shared with hardware that differs only in its map memory."""
        self._hardware, self._program, self._pins = hardware, hardware.program, pins
        families = _families(self._program)
        renamed = {*self._program.aliases, *(map.storage for map in self._program.aliases)}
        self._always_stored = [map for family in families if renamed.intersection(family) for map in family]
        self._families = [family for family in families if renamed.isdisjoint(family)]
        self._fusable = {
            map
            for map, *others in self._families
            if not others
            and len(self._program.readers[map]) == 1
            and map.name not in pins
            and not _is_read_again(*self._program.readers[map][0])
        }
        # These go to external memory only if not even the smallest tile has room otherwise.
        self._branches = set(filter(self._is_branch, self._fusable))
        self._overwriting = {
            map for map, *others in self._families if not others and _may_overwrite(self._program.makers[map])
        }
        self._sizes = {map: hardware.array.addresses(map) for map in self._program.makers}
        self._fronts = {} if fronts is None else fronts
        self._candidates: dict[Operation, Tile] = {}

    def plan(self) -> Residency | None:
        """None if the memories have no room for the smallest tiles, or only for far too many."""
        room = self._hardware.maps.depth
        while homes := self._search(room):
            shapes, resident, used, leads = self._layout(homes)
            segments = []
            lifetimes: dict[Map | BufferKey, Lifetime] = dict(resident.items())
            for index, (operations, choices) in enumerate(shapes):
                choice = choices.best(room - used[index])
                assert choice is not None
                tile = choices.tile(choice)
                cost = estimate(self._hardware, homes, operations[0], tile)
                buffers = {
                    key: Buffer(int(size), int(copies)) for key, (size, copies) in cost.buffers.items()
                }
                passes, cycles = int(cost.passes), int(choices.cycles[choice])
                segments.append(
                    Segment(
                        operations[0],
                        tile,
                        operations,
                        buffers,
                        cost.tiles,
                        bool(cost.opens_small),
                        passes,
                        cycles,
                    )
                )
                lifetimes |= {
                    key: Lifetime(index, index, size * copies) for key, (size, copies) in buffers.items()
                }
            if sum(segment.passes for segment in segments) > _MAX_PASSES:
                return None
            addresses, end = allocate(lifetimes)
            if end <= self._hardware.maps.depth:
                addresses |= {
                    map: addresses[holder] + resident[holder].size - self._sizes[map] - lead
                    for map, (holder, lead) in leads.items()
                }
                return Residency(homes=homes, segments=tuple(segments), addresses=addresses)
            room = int(room * _SHRINK)
        return None

    def _is_branch(self, map: Map) -> bool:
        """Whether an Eltwise layer alone reads it."""
        reader, source = self._program.readers[map][0]
        return reader.branches > 1 or source is not reader.sources[0]

    def _choices(self, family: tuple[Map, ...]) -> tuple[Home, ...]:
        map = family[0]
        allowed = {
            Home.CHIP: True,
            Home.OVER_SHORTCUT: map in self._overwriting,
            Home.FUSED: map in self._fusable,
            Home.DDR: map not in self._branches,
        }
        return tuple(home for home in allowed if allowed[home])

    def _members(self, homes: Homes, operation: Operation) -> Iterator[Operation]:
        yield operation
        for source in operation.sources:
            if homes[source.first] == Home.FUSED:
                yield from self._members(homes, self._program.makers[source.first])

    def _may_be_whole(self, op: Operation) -> bool:
        """Whether it can be one tile, which is then the best between maps on chip."""
        words = self._hardware.array.block_words(op, op.bundle_inputs)
        return op.name not in self._pins and bool(words <= self._hardware.chunk_words)

    def _front(self, homes: Homes, operations: tuple[Operation, ...]) -> ParetoFront:
        root = operations[0]
        key = root, (homes[root.output], *(homes[source.first] for op in operations for source in op.sources))
        if key not in self._fronts:
            output, *sources = key[1]
            if output.is_on_chip and all(home.is_on_chip for home in sources) and self._may_be_whole(root):
                whole = root.output.blocks, root.bundle_inputs, root.output.height, root.output.width, False
                tiles = Tile(*(np.array([size]) for size in whole))
            else:
                if root not in self._candidates:
                    self._candidates[root] = candidates(
                        self._hardware, root, self._pins.get(root.name, TilePins())
                    )
                tiles = self._candidates[root]
            self._fronts[key] = pareto_front(self._hardware, homes, root, tiles)
        return self._fronts[key]

    def _layout(self, homes: Homes) -> _Layout:
        shapes: list[_UntiledSegment] = []
        resident: dict[Map, Lifetime] = {}
        leads: dict[Map, tuple[Map, int]] = {}
        reads = Counter[Map]()
        for root in self._program.operations:
            if (home := homes[root.output]) == Home.FUSED:
                continue
            index, operations = len(shapes), tuple(self._members(homes, root))
            shapes.append(_UntiledSegment(operations, self._front(homes, operations)))
            read = [
                map for op in operations for source in op.sources for map, _ in source.runs if map in leads
            ]
            reads.update(read)
            for map in read:
                holder = leads[map][0]
                resident[holder] = Lifetime(resident[holder].first, index, resident[holder].size)
            shortcut, size = root.sources[-1].first, self._sizes[root.output]
            is_last_read = read.count(shortcut) == 1 and reads[shortcut] == len(
                self._program.readers[shortcut]
            )
            if home == Home.OVER_SHORTCUT and is_last_read:
                holder, lead = leads[shortcut]
                lead += size // root.output.blocks * root.lead_blocks
                leads[root.output] = holder, lead
                resident[holder] = Lifetime(resident[holder].first, index, size + lead)
            elif home.is_on_chip:
                leads[root.output], resident[root.output] = (root.output, 0), Lifetime(index, index, size)
        changes = [0] * (len(shapes) + 1)
        for first, last, size in resident.values():
            changes[first] += size
            changes[last + 1] -= size
        return _Layout(shapes, resident, list(itertools.accumulate(changes)), leads)

    def _cycles(self, homes: Homes, room: int) -> float:
        shapes, _, used, _ = self._layout(homes)
        cycles = 0
        for (operations, choices), taken in zip(shapes, used, strict=False):
            choice = choices.best(room - taken)
            if choice is None or sum(op.output not in self._branches for op in operations) > _MAX_FUSED:
                return math.inf
            cycles += int(choices.cycles[choice])
        return cycles

    def _evict(self, homes: dict[Map, Home], room: int, *, is_thrifty: bool) -> bool:
        """Moves a map out of the first crowded segment, until none is. Returns whether that worked.

        The largest goes, to external memory unless it is a branch. If thrifty, any map that can be is fused first,
        and then the smallest goes that makes room.
        """
        fusable = self._fusable if is_thrifty else self._branches
        while True:
            shapes, resident, used, _ = self._layout(homes)
            crowded = (
                index for index, shape in enumerate(shapes) if shape.front.best(room - used[index]) is None
            )
            if (index := next(crowded, None)) is None:
                return True
            operations, front = shapes[index]
            live = [map for map, life in resident.items() if life.first <= index <= life.last]
            fused = [op.output for op in operations[1:]]
            if not live and not fused:
                return False
            chosen = max(live or fused, key=self._sizes.__getitem__)
            if is_thrifty and len(front.addresses):
                enough = [map for map in live if used[index] - self._sizes[map] + front.addresses[0] <= room]
                chosen = min(enough, key=self._sizes.__getitem__, default=chosen)
                chosen = max(filter(fusable.__contains__, live), key=self._sizes.__getitem__, default=chosen)
            home = Home.FUSED if live and chosen in fusable else Home.DDR
            homes |= dict.fromkeys(next(family for family in self._families if chosen in family), home)

    def _search(self, room: int) -> Homes | None:
        program = self._program
        homes = dict.fromkeys(program.makers, Home.CHIP) | dict.fromkeys(program.result_maps, Home.RESULTS)
        homes |= dict.fromkeys(self._always_stored, Home.DDR) | {program.frame_map: Home.FRAME}
        plain, thrifty = dict(homes), homes | dict.fromkeys(self._overwriting, Home.OVER_SHORTCUT)
        starts = [plain] if self._evict(plain, room, is_thrifty=False) else []
        if starts != [homes] and self._evict(thrifty, room, is_thrifty=True):
            starts.append(thrifty)
        found = (self._improved(start, room) for start in starts)
        return min(found, key=lambda each: self._cycles(each, room), default=None)

    def _improved(self, homes: Homes, room: int) -> Homes:
        best = self._cycles(homes, room)
        while True:
            before = best
            for family in self._contested(homes, room):
                for home in self._choices(family):
                    if home != homes[family[0]]:
                        changed = dict(homes) | dict.fromkeys(family, home)
                        if (cycles := self._cycles(changed, room)) < best:
                            homes, best = changed, cycles
            if best == before:
                return homes

    def _contested(self, homes: Homes, room: int) -> list[tuple[Map, ...]]:
        """The families that are off chip, or live in a segment that loads, stores or lacks room."""
        shapes, resident, used, _ = self._layout(homes)
        troubled = [
            index
            for index, (operations, choices) in enumerate(shapes)
            if homes[operations[0].output] == Home.DDR
            or any(not homes[source.first].is_on_chip for op in operations for source in op.sources)
            or choices.addresses[-1] > room - used[index]
        ]

        def contested(map: Map) -> bool:
            return homes[map] != Home.CHIP or any(
                resident[map].first <= index <= resident[map].last for index in troubled
            )

        return [family for family in self._families if any(map(contested, family))]
