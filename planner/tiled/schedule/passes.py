"""The passes of one frame, in order, with what each needs from external memory."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from convloom.network.geometry import Sweep, ceil_div
from convloom.planner.target.bursts import BURST_OVERHEAD
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.frame import Strip
from convloom.planner.tiled.ir.program import Map, MapSource, Operation
from convloom.planner.tiled.isa import Mode, Tag
from convloom.planner.tiled.schedule.lookups import assign_slots
from convloom.planner.tiled.schedule.records import (
    Chunk,
    Pass,
    PassSchedule,
    Region,
    ResidentRegion,
    StagedWeights,
    TileLoad,
    Transfer,
    Work,
    overlap,
)
from convloom.planner.tiled.schedule.residency import BufferKey, Residency, Segment
from convloom.planner.tiled.schedule.tiles import OPENING_STRIPS, Home

_SHORT_PASS_WORDS = 256
_IDENTITY = ResidentRegion((), range(0), range(0), 0, 1)  # what a transpose reads: all of it is padding


def _tiles(whole: range, size: int) -> list[range]:
    return [range(start, min(start + size, whole.stop)) for start in whole[::size]]


def _cut(whole: range, starts: Iterable[int]) -> list[range]:
    ends = sorted({whole.start, whole.stop, *(start for start in starts if start in whole)})
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def under(outputs: range, sweep: Sweep, phases: int, size: int) -> range:
    """The inputs that these outputs read, along one axis."""
    outputs = range(outputs.start // phases, ceil_div(outputs.stop, phases))
    first = outputs.start * sweep.stride - sweep.pad
    return overlap(range(first, first + (len(outputs) - 1) * sweep.stride + sweep.extent), range(size))


def _numbered(source: MapSource) -> Iterator[tuple[range, Map, int]]:
    """For each run: its blocks as the source numbers them, its map, and the map's number for the first."""
    first = 0
    for map, blocks in source.runs:
        yield range(first, first + len(blocks)), map, blocks.start
        first += len(blocks)


def _pass_words(hardware: Hardware) -> dict[Operation, int]:
    """The most weights for a pass of each operation.

    A pass frees its words only when it ends. So before a layer that uses weights faster than they come, passes are
    short enough to leave that layer's the rest of the ring.
    """
    array, depth, limits = hardware.array, hardware.ring.depth, {}
    word_cycles = max(hardware.slice_beats, hardware.weight_word_bytes / hardware.bytes_per_cycle)
    wanted = between = 0  # words of that layer, and of those on the way to it
    for op in reversed(hardware.program.operations):
        words = op.output.blocks * array.block_words(op, op.bundle_inputs) if op.filter else 0
        if array.positions(op, op.output.height, op.output.width) < word_cycles and words > _SHORT_PASS_WORDS:
            wanted, between, words = words + wanted * (between < depth), 0, 0
        free = depth - wanted if between < min(depth, wanted) else depth
        limits[op] = min(max(free, _SHORT_PASS_WORDS), hardware.chunk_words)
        between += words
    return limits


def list_passes(hardware: Hardware, residency: Residency) -> PassSchedule:
    lister = _Lister(hardware, residency)
    for segment in residency.segments:
        lister.add(segment)
    assign_slots(lister.schedule.passes, hardware.datapath.lookup_slots)
    return lister.schedule


class _Lister:
    def __init__(self, hardware: Hardware, residency: Residency) -> None:
        self._hardware, self._array = hardware, hardware.array
        self._homes, self._addresses = residency.homes, residency.addresses
        self._segment = residency.segments[0]
        self.schedule = PassSchedule()
        self._last_use = np.full(hardware.maps.depth, -1)  # for each address, a pass
        # The last tile, and which copy holds it.
        self._fetched: dict[BufferKey, tuple[Region, ResidentRegion, int]] = {}
        self._streamed: dict[Chunk, range] = {}
        self._stream_words = 0
        self._strip_end: int | None = None  # the row after the frame's last strip, within a group
        self._pass_words = _pass_words(hardware)

    def add(self, segment: Segment) -> None:
        self._segment, schedule = segment, self.schedule
        root, tile, output = segment.root, segment.tile, segment.root.output
        read = [run.map for op in segment.operations for source in op.sources for run in source.runs]
        stored = [map.storage for map in read if self._homes[map] == Home.DDR]
        group = len(schedule.group_starts) - 1
        # A read could overtake the write that it needs, so the region must drain between the two.
        if group < 0 or any(schedule.groups_of[map].start == group for map in stored):
            group, self._strip_end = group + 1, None
            schedule.group_starts.append(len(schedule.passes))
            schedule.passes.append(Pass(layer=segment.operations[-1].name))
        for map in stored:
            schedule.groups_of[map] = range(schedule.groups_of[map].start, group + 1)
        if self._homes[output] == Home.DDR:
            schedule.groups_of[output] = range(group, group + 1)

        whole = Region(range(output.blocks), range(output.height), range(output.width))
        target = (
            self._resident_at(output, whole, self._addresses[output])
            if self._homes[output].is_on_chip
            else None
        )
        blocks = _tiles(whole.blocks, tile.outputs)
        heights = [tile.rows >> halvings for halvings in range(OPENING_STRIPS * segment.opens_small, 0, -1)]
        strips = _cut(whole.rows, [*itertools.accumulate(heights), *whole.rows[sum(heights) :: tile.rows]])
        places = list(itertools.product(strips, _tiles(whole.columns, tile.columns)))
        if tile.weights_stay:
            regions = [Region(part, *place) for part in blocks for place in places]
        else:
            regions = [Region(part, *place) for place in places for part in blocks]
        for region in regions:
            self._make(root, region, target, tile.inputs)

    def _resident_at(self, map: Map, region: Region, address: int) -> ResidentRegion:
        size = self._array.block_addresses(map, len(region.rows) * len(region.columns))
        return ResidentRegion(((region.blocks, address),), region.rows, region.columns, size, map.planes)

    def _make(self, op: Operation, region: Region, target: ResidentRegion | None, inputs: int) -> None:
        if op.branches > 1:
            sources = [self._fetch(op, branch, region) for branch in range(op.branches)]
            for block in self._eltwise_blocks(op, region, sources):
                for branch, source in enumerate(sources):
                    tag = Tag.of(branch, op.branches)
                    self._emit(
                        Work(
                            operation=op,
                            region=block,
                            source=source,
                            inputs=range(1),
                            target=target,
                            branch=branch,
                            tag=tag,
                        )
                    )
            return
        first = op.sources[0].first
        rows = under(region.rows, op.reach.rows, op.shuffle.rows, first.height)
        columns = under(region.columns, op.reach.columns, op.shuffle.columns, first.width)
        if self._array.wraps_in(op, len(region.rows), len(region.columns)):
            columns = range(first.width)  # with any that a stride leaves unread
        bundles = range(
            region.blocks.start // op.bundle_outputs, ceil_div(region.blocks.stop, op.bundle_outputs)
        )
        bundled = range(bundles.start * op.bundle_span, bundles.stop * op.bundle_span)
        parts = _tiles(range(op.bundle_inputs), inputs)
        for index, part in enumerate(parts):
            source = _IDENTITY
            if not op.transposes:
                source = self._fetch(op, 0, Region(part if op.reads_all else bundled, rows, columns))
            shortcut = None
            if op.shortcut and part is parts[-1]:
                shortcut = self._fetch(op, 1, region.of_shortcut(op))
            address = 0
            for piece in self._pieces(op, region, source, inputs):
                tag = Tag.of(index, len(parts))
                self._emit(
                    Work(
                        operation=op,
                        region=piece,
                        source=source,
                        inputs=part,
                        target=target,
                        shortcut=shortcut,
                        tag=tag,
                        buffer_address=address,
                    )
                )
                if len(parts) > 1:
                    address += self._positions(op, piece) * self._array.parts

    def _positions(self, op: Operation, region: Region) -> int:
        return len(region.blocks) * int(self._array.positions(op, len(region.rows), len(region.columns)))

    def _pieces(self, op: Operation, region: Region, source: ResidentRegion, inputs: int) -> Iterator[Region]:
        """As much of a tile as has one zone, regular input addresses, and weights that fit half the ring."""
        starts: Iterable[int] = ()
        if op.bundle_outputs > 1 or op.staging:
            starts = range(0, op.output.blocks, op.bundle_outputs)
        elif op.mode != Mode.DENSE and op.shuffle.repeats and not op.reducer:
            starts = (blocks.start for blocks, _ in source.runs)
        if op.shortcut and op.shortcut.spread:
            starts = *starts, *range(0, op.output.blocks, op.shortcut.spread)
        max_blocks = op.output.blocks
        if op.filter or op.staging:
            max_blocks = max(self._pass_words[op] // max(self._array.block_words(op, inputs), 1), 1)
        if self._homes[op.output] == Home.OVER_SHORTCUT:
            max_blocks = min(max_blocks, op.lead_blocks)
        # A pass that starts within a shuffle's input pixel ends with it.
        row_starts = *op.zone_rows, ceil_div(region.rows.start, op.shuffle.rows) * op.shuffle.rows
        column_starts = (
            *op.zone_columns,
            ceil_div(region.columns.start, op.shuffle.columns) * op.shuffle.columns,
        )
        for span in _cut(region.blocks, starts):
            for blocks in _tiles(span, ceil_div(len(span), ceil_div(len(span), max_blocks))):
                for rows in _cut(region.rows, row_starts):
                    for columns in _cut(region.columns, column_starts):
                        yield Region(blocks, rows, columns)

    def _eltwise_blocks(
        self, op: Operation, region: Region, sources: list[ResidentRegion]
    ) -> Iterator[Region]:
        """The parts of a tile that the Eltwise buffer holds at once."""
        room, lanes = self._hardware.buffer_positions, self._array.mapping(op).pixels
        columns = min(len(region.columns), room * lanes)
        room //= ceil_div(columns, lanes)
        rows = min(len(region.rows), room)
        for span in _cut(region.blocks, (blocks.start for source in sources for blocks, _ in source.runs)):
            parts = _tiles(span, room // rows), _tiles(region.rows, rows), _tiles(region.columns, columns)
            yield from itertools.starmap(Region, itertools.product(*parts))

    def _fetch(self, op: Operation, branch: int, region: Region) -> ResidentRegion:
        source, key = op.sources[branch], (op, branch)
        first, home = source.first, self._homes[source.first]
        if home.is_on_chip:
            size = self._array.block_addresses(first, first.height * first.width)
            runs = tuple(
                (blocks, self._addresses[map] + start * size) for blocks, map, start in _numbered(source)
            )
            return ResidentRegion(runs, range(first.height), range(first.width), size, first.planes)
        skipped = source.runs[0].blocks.start  # of a source that is one map
        if home == Home.FRAME:
            region = Region(range(-skipped, first.blocks - skipped), region.rows, range(first.width))
        last, resident, copy = self._fetched.get(key, (None, None, -1))
        if resident and last == region:
            return resident
        buffer = self._segment.buffers[key]
        copy = (copy + 1) % buffer.copies
        address = self._addresses[key] + copy * buffer.addresses
        resident = self._resident_at(first, region, address)
        assert len(region.blocks) * resident.block_size <= buffer.addresses
        self._fetched[key] = region, resident, copy
        if not region.words:  # all of it is padding
            return resident
        if home == Home.DDR:
            for blocks, map, start in _numbered(source):
                if part := overlap(blocks, region.blocks):
                    own = range(part.start - blocks.start + start, part.stop - blocks.start + start)
                    self._load(
                        op,
                        Transfer(map, region._replace(blocks=own)),
                        resident.addresses(part)[0][0],
                        resident,
                    )
            return resident
        own_region = region._replace(
            blocks=range(region.blocks.start + skipped, region.blocks.stop + skipped)
        )
        if home == Home.FRAME:
            self._load(op, Transfer(first, own_region), address, resident)
        else:
            maker = self._hardware.program.makers[first]
            self._make(maker, own_region, self._resident_at(first, own_region, address), maker.bundle_inputs)
        return resident

    def _load(self, op: Operation, transfer: Transfer, address: int, resident: ResidentRegion) -> None:
        schedule, region = self.schedule, transfer.region
        strip = None
        if self._homes[transfer.map] == Home.FRAME:
            frame, strip = (
                self._hardware.program.frame,
                Strip(region.rows, self._strip_end == region.rows.start),
            )
            self._strip_end = region.rows.stop
            beats, size_bytes = region.words // frame.load_pixels, frame.bytes_of(strip)
            cycles = max(frame.cycles_of(strip), size_bytes / self._hardware.bytes_per_cycle) + BURST_OVERHEAD
        else:
            planes, lines = transfer.bursts
            cycles = self._hardware.load_cycles(transfer.map, region.words, planes * lines)
            size_bytes = region.words * self._hardware.word_bytes(transfer.map)
            beats = region.words * transfer.map.planes
        free = int(self._last_use[address : address + len(region.blocks) * resident.block_size].max()) + 1
        earliest = max(free, schedule.group_starts[-1], schedule.loads[-1].earliest if schedule.loads else 0)
        if earliest == len(schedule.passes):
            schedule.passes.append(Pass(layer=op.name))
        schedule.loads.append(
            TileLoad(
                transfer, op.name, address, beats, cycles, size_bytes, earliest, len(schedule.passes), strip
            )
        )

    def _weights(self, work: Work) -> range:
        """A chunk is streamed or staged again unless it is among the last half ring of words."""
        op, array = work.operation, self._array
        chunk = Chunk(op, work.region.blocks, work.inputs, work.zone, work.makes_codes and not op.staging)
        found = self._streamed.get(chunk)
        if found is None or self._stream_words - found.start > self._hardware.chunk_words:
            words = array.step_words(op, len(chunk.inputs)) + (array.table_words if chunk.has_table else 0)
            words *= len(chunk.outputs)
            found = self._streamed[chunk] = range(self._stream_words, self._stream_words + words)
            self._stream_words += words
            if op.staging:
                self._stage(chunk, found)
            else:
                self.schedule.chunks.append((chunk, words))
        return found

    def _stage(self, chunk: Chunk, words: range) -> None:
        op, channels = chunk.operation, self._array.channels
        bundle, first = divmod(chunk.outputs.start, op.bundle_outputs)
        columns = range(first * channels, (first + len(chunk.outputs)) * channels)
        region = Region(
            range(
                bundle * op.bundle_inputs + chunk.inputs.start, bundle * op.bundle_inputs + chunk.inputs.stop
            ),
            range(chunk.zone[0], chunk.zone[0] + 1),
            overlap(columns, range(op.sources[1].first.width)),
        )
        source = self._fetch(op, 1, region)
        self._use(source)
        busy = len(words) * self._array.staging_steps + self._array.parts
        staged = StagedWeights(chunk, source, region)
        self.schedule.passes.append(Pass(layer=op.name, staged=staged, weights=words, busy=busy))

    def _use(self, *residents: ResidentRegion | None) -> None:
        """In the pass that is listed next."""
        for resident in filter(None, residents):
            for blocks, address in resident.runs:
                self._last_use[address : address + len(blocks) * resident.block_size] = len(
                    self.schedule.passes
                )

    def _emit(self, work: Work) -> None:
        op, array, inputs = work.operation, self._array, len(work.inputs)
        weights = self._weights(work) if op.filter or op.staging else range(0)
        self._use(work.source, work.shortcut, work.target)
        positions, (steps, wait) = self._positions(op, work.region), work.position(array)
        tables = len(work.region.blocks) * array.table_words if op.filter and work.makes_codes else 0
        blocks, rows, columns = map(len, work.region)
        skipped = sum(itertools.compress(array.edge_positions(op, rows, columns), work.skipped_edges(array)))
        skipped *= blocks * inputs * array.mapping(op).column_steps
        steps = positions * (steps + wait) - wait
        self.schedule.passes.append(
            Pass(
                layer=op.name,
                work=work,
                weights=weights,
                busy=tables + steps - skipped + array.tail_cycles(op),
                writes=positions * op.output.planes if work.makes_codes and work.target else 0,
            )
        )
