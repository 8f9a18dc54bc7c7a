"""Which maps stay on chip, which go to external memory and which are fused away; and then each segment's tile."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Map, MapSource, Operation, Program
from convloom.planner.tiled.schedule.occupancy import KnownSegments, Occupancies, Pins, UntiledSegment
from convloom.planner.tiled.schedule.tiles import Buffer, Home, Homes, Tile, estimate
from convloom.util.allocation import Lifetime, allocate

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
    passes: int  # roughly


@dataclass(frozen=True, kw_only=True)
class Residency:
    homes: Homes
    segments: tuple[Segment, ...]
    addresses: Mapping[Map | BufferKey, int]  # in the map memory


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


class ResidencyPlanner:
    """Starts with every map on chip, evicts until all fits, then changes one family at a time while that helps."""

    def __init__(self, hardware: Hardware, pins: Pins, known: KnownSegments | None = None) -> None:
        self._hardware, self._program = hardware, hardware.program
        self._occupancies = Occupancies(hardware, pins, defaultdict(list) if known is None else known)
        self._sizes = self._occupancies.sizes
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

    def plan(self) -> Residency | None:
        """None if the memories have no room for the smallest tiles, or only for far too many."""
        room = self._hardware.maps.depth
        homes = self._search(room)
        while homes:
            untiled, resident, used, offsets = self._occupancies.of(homes)
            segments = [
                self._tiled(homes, each, room - taken) for each, taken in zip(untiled, used, strict=False)
            ]
            if sum(segment.passes for segment in segments) > _MAX_PASSES:
                return None
            lifetimes: dict[Map | BufferKey, Lifetime] = dict(resident.items())
            for index, segment in enumerate(segments):
                lifetimes |= {
                    key: Lifetime(index, index, math.prod(buffer)) for key, buffer in segment.buffers.items()
                }
            addresses, end = allocate(lifetimes)
            if end <= self._hardware.maps.depth:
                addresses |= {map: addresses[holder] + offset for map, (holder, offset) in offsets.items()}
                return Residency(homes=homes, segments=tuple(segments), addresses=addresses)
            room = int(room * _SHRINK)
            homes = (
                self._improved(homes, room) if self._cycles(homes, room) < math.inf else self._search(room)
            )
        return None

    def _tiled(self, homes: Homes, segment: UntiledSegment, room: int) -> Segment:
        root, choice = segment.operations[0], segment.front.best(room)
        assert choice is not None
        tile = segment.front.tile(choice)
        cost = estimate(self._hardware, homes, root, tile)
        buffers = {key: Buffer(int(size), int(copies)) for key, (size, copies) in cost.buffers.items()}
        return Segment(
            root, tile, segment.operations, buffers, cost.tiles, bool(cost.opens_small), int(cost.passes)
        )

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

    def _cycles(self, homes: Homes, room: int) -> float:
        segments, _, used, _ = self._occupancies.of(homes)
        cycles = 0
        for (operations, front, *_), taken in zip(segments, used, strict=False):
            choice = front.best(room - taken)
            if choice is None or (len(operations) > _MAX_FUSED and self._has_too_many(operations)):
                return math.inf
            cycles += front.cycles[choice]
        return cycles

    def _has_too_many(self, operations: tuple[Operation, ...]) -> bool:
        return sum(op.output not in self._branches for op in operations) > _MAX_FUSED

    def _evict(self, homes: dict[Map, Home], room: int, *, is_thrifty: bool) -> bool:
        """Moves a map out of the first crowded segment, until none is. Returns whether that worked.

        The largest goes, to external memory unless it is a branch. If thrifty, any map that can be is fused first,
        and then the smallest goes that makes room.
        """
        fusable = self._fusable if is_thrifty else self._branches
        while True:
            segments, resident, used, _ = self._occupancies.of(homes)
            crowded = (
                index
                for index, segment in enumerate(segments)
                if segment.front.best(room - used[index]) is None
            )
            if (index := next(crowded, None)) is None:
                return True
            operations, front, *_ = segments[index]
            live = [map for map, life in resident.items() if life.first <= index <= life.last]
            fused = [op.output for op in operations[1:]]
            if not live and not fused:
                return False
            chosen = max(live or fused, key=self._sizes.__getitem__)
            if is_thrifty and front.addresses:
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
        segments, resident, used, _ = self._occupancies.of(homes)
        troubled = [
            index
            for index, (operations, choices, *_) in enumerate(segments)
            if homes[operations[0].output] == Home.DDR
            or any(not homes[source.first].is_on_chip for op in operations for source in op.sources)
            or choices.addresses[-1] > room - used[index]
        ]

        def contested(map: Map) -> bool:
            return homes[map] != Home.CHIP or any(
                resident[map].first <= index <= resident[map].last for index in troubled
            )

        return [family for family in self._families if any(map(contested, family))]
