"""What a schedule is made of: passes, and the transfers that serve them."""

import itertools
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from convloom.network.geometry import ceil_div
from convloom.planner.tiled.hardware.array import Array, PositionCycles
from convloom.planner.tiled.ir.frame import Strip
from convloom.planner.tiled.ir.program import Map, Operation
from convloom.planner.tiled.isa import Tag


class Region(NamedTuple):
    blocks: range
    rows: range
    columns: range

    @property
    def words(self) -> int:
        return len(self.blocks) * len(self.rows) * len(self.columns)

    def of_shortcut(self, operation: Operation) -> "Region":
        """What this part of the operation's output reads of its shortcut."""
        assert operation.shortcut
        spread = operation.shortcut.spread or 1
        blocks = range(self.blocks.start // spread, ceil_div(self.blocks.stop, spread))
        return (
            Region(blocks, range(1), range(1)) if operation.shortcut.stays else self._replace(blocks=blocks)
        )


class ResidentRegion(NamedTuple):
    """Part of a source or of a map, as it lies in the map memory."""

    runs: tuple[tuple[range, int], ...]  # blocks, and the first one's address
    rows: range
    columns: range
    block_size: int  # addresses
    planes: int

    @property
    def plane_step(self) -> int:
        return self.block_size // 2 if self.planes > 1 else 0

    def addresses(self, blocks: range) -> list[tuple[int, int]]:
        """For each run that has some of these blocks: the first one's address, and their number."""
        parts = ((overlap(resident, blocks), resident, address) for resident, address in self.runs)
        return [
            (address + (part.start - resident.start) * self.block_size, len(part))
            for part, resident, address in parts
            if part
        ]


class Chunk(NamedTuple):
    """The weights of one pass."""

    operation: Operation
    outputs: range
    inputs: range  # within a bundle
    zone: tuple[int, int]
    has_table: bool


class Transfer(NamedTuple):
    """A region of a map, from or to external memory."""

    map: Map
    region: Region

    @property
    def bursts(self) -> tuple[int, int]:
        """Planes, and lines in each."""
        blocks, rows, columns = map(len, self.region)
        if columns < self.map.width:
            return blocks, rows
        return (blocks if rows < self.map.height else 1), 1


class TileLoad(NamedTuple):
    transfer: Transfer
    layer: str
    address: int
    beats: int  # in which the map memory takes it
    cycles: float
    size_bytes: int
    earliest: int  # the first pass during which it may arrive
    needed: int  # the pass before which it must have
    strip: Strip | None  # if it is of the frame


@dataclass(slots=True, kw_only=True)
class Work:
    operation: Operation
    region: Region
    source: ResidentRegion
    inputs: range  # blocks within a bundle
    target: ResidentRegion | None  # otherwise it is stored
    shortcut: ResidentRegion | None = None
    branch: int = 0
    tag: Tag = Tag.ONLY_BRANCH
    buffer_address: int = 0

    @property
    def makes_codes(self) -> bool:
        return self.tag in (Tag.ONLY_BRANCH, Tag.LAST_BRANCH)

    @property
    def zone(self) -> tuple[int, int]:
        row = bisect_right(self.operation.zone_rows, self.region.rows.start) - 1
        column = bisect_right(self.operation.zone_columns, self.region.columns.start) - 1
        return row, column

    def skipped_edges(self, array: Array) -> tuple[bool, bool]:
        top, bottom = array.skipped_edges(self.operation, len(self.inputs))
        return (
            top and self.region.rows.start == 0,
            bottom and self.region.rows.stop == self.operation.output.height,
        )

    def position(self, array: Array) -> PositionCycles:
        shortcut_planes = self.shortcut.planes if self.shortcut else 0
        return array.position(self.operation, len(self.inputs), self.source.planes, shortcut_planes)

    @property
    def store(self) -> Transfer | None:
        return Transfer(self.operation.output, self.region) if self.makes_codes and not self.target else None


class StagedWeights(NamedTuple):
    """What a pass copies from the map memory to the weight ring."""

    chunk: Chunk
    source: ResidentRegion
    region: Region  # of that source: one row


@dataclass(slots=True, kw_only=True)
class Pass:
    """Without work, it stages the next one's weights, or only waits for what that one needs."""

    layer: str
    work: Work | None = None
    staged: StagedWeights | None = None
    weights: range = range(0)  # its words in the stream of all weights
    busy: int = 0  # iterations of work
    writes: int = 0  # those in which results take the map memory's write ports
    lookup_slot: int = 0
    lookup_entries: int = 0  # if it first puts its table there
    # The timeline fills these in.
    iterations: int = 0
    loads: int = 0
    prefetched: range = range(0)  # words of the weight stream that arrive meanwhile
    cycles: int = 0


@dataclass(kw_only=True)
class PassSchedule:
    passes: list[Pass] = field(default_factory=list)
    loads: list[TileLoad] = field(default_factory=list)
    chunks: list[tuple[Chunk, int]] = field(default_factory=list)  # those from memory, with each one's words
    group_starts: list[int] = field(default_factory=list)
    groups_of: dict[Map, range] = field(default_factory=dict)  # for each map in external memory

    @property
    def groups(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise([*self.group_starts, len(self.passes)])))


def overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))
