"""A first-order figure for every size of ports and memories around one array, before any tile is chosen."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convloom.config.settings import TilePins
from convloom.network.geometry import Sweep, ceil_div
from convloom.planner.tiled.hardware.array import Array, dense_cycles
from convloom.planner.tiled.hardware.datapath import Datapath
from convloom.planner.tiled.ir.frame import Frame
from convloom.planner.tiled.ir.program import Operation, Program
from convloom.planner.tiled.schedule.occupancy import Pins
from convloom.planner.tiled.schedule.passes import under

_BURST_SHARE = 1.2  # what bursts and halos add to the words of a map in external memory
_EXPOSED_SHARE = 0.1  # of those words, which no computing hides
_HALO_SHARE = 0.08  # what a layer computes twice, or in shorter passes, where its maps do not all have room
_USUAL_PASS_WORDS = 512
_FUSED_SHARE = 0.75  # of a map's room, which is saved if it is made tile by tile
_PARTIAL_POSITIONS = 16  # taken to share one load of the weights when input channels are tiled
_PREFETCHED_SHARE = 0.9  # of the ring, which earlier layers can fill for a later one


class ArrayScores(NamedTuple):
    cycles: Any  # ports x ring x maps x buffer; infinite where the smallest tile has no room
    partials: Any  # for each ring, whether input channels must be tiled


class _Lanes(NamedTuple):
    """Of each operation, for one number of pixel lanes."""

    pixels: Any  # lanes at work
    wraps: Any
    steps: Any  # for each position and input block
    row_steps: Any  # those of one kernel row


class _Room(NamedTuple):
    """The same, for the memories."""

    read: Any  # addresses of its sources
    live: Any  # addresses of all maps that live while it runs
    fusable: Any  # of the largest of those that has only one reader
    shared: Any  # of those with several readers, which are never fused
    min_addresses: int
    min_positions: int


class _Needed(NamedTuple):
    blocks: int
    rows: set[int]
    columns: set[int]


def _needed(program: Program) -> list[_Needed]:
    """What every schedule makes of each operation's output. Fused into its one reader, it makes only what is read."""

    def read(outputs: set[int], sweep: Sweep, phases: int, size: int) -> set[int]:
        if len(outputs) == sweep.outputs and sweep.stride <= sweep.extent:
            return set(under(range(len(outputs)), sweep, phases, size))
        return {at for output in outputs for at in under(range(output, output + 1), sweep, phases, size)}

    needed: dict[Operation, _Needed] = {}
    for op in reversed(program.operations):
        map, readers = op.output, program.readers[op.output]
        needed[op] = _Needed(map.blocks, set(range(map.height)), set(range(map.width)))
        if len(readers) == 1 and len(readers[0][1].runs) == 1 and not readers[0][0].staging:
            ((reader, source),) = readers
            wanted, window = needed[reader], reader.window_of(reader.sources.index(source))
            needed[op] = _Needed(
                source.blocks if reader.reads_all or wanted.blocks == reader.output.blocks else 1,
                read(wanted.rows, window.rows, reader.shuffle.rows, map.height),
                read(wanted.columns, window.columns, reader.shuffle.columns, map.width),
            )
    return [needed[op] for op in program.operations]


class Scores:
    def __init__(self, datapath: Datapath, pins: Pins, bytes_per_cycle: float) -> None:
        self._numbers, self._program, self._bytes_per_cycle = datapath, datapath.program, bytes_per_cycle
        program, ops = self._program, datapath.program.operations
        self._pins = [pins.get(op.name, TilePins()) for op in ops]
        self._lanes_by_pixels: dict[int, _Lanes] = {}
        self._rooms: dict[int, _Room] = {}
        self._outputs = np.array([op.output.blocks for op in ops])
        self._inputs = np.array([op.bundle_inputs for op in ops])
        pinned = np.array([ceil_div(pin.n or 0, program.channels) for pin in self._pins])
        self._min_inputs = np.clip(pinned, 1, self._inputs)
        self._pinned_partials = bool(((pinned > 0) & (pinned < self._inputs)).any())
        self._branches = np.array([op.branches for op in ops])
        self._shortcuts = np.array([op.shortcut_steps for op in ops])
        self._planes = np.array([op.planes for op in ops])
        self._drains = np.array(
            [op.bundle_inputs if op.reducer and op.reducer.drains_blocks else 1 for op in ops]
        )
        self._edges = np.array([sum(op.padded_edges) for op in ops])
        self._heights = np.array([op.output.height for op in ops])
        self._widths = np.array([op.output.width for op in ops])
        self._filters = np.array([bool(op.filter or op.staging) for op in ops])
        self._steps_per_word = np.array([op.filter.steps_per_word if op.filter else 1 for op in ops])
        self._read_words = np.array(
            [
                sum(s.blocks * s.first.height * s.first.width * s.first.planes for s in op.sources)
                for op in ops
            ]
        )
        self._written_words = np.array([op.output.words * op.output.planes for op in ops])
        self._reads_frame = np.array([any(s.first is program.frame_map for s in op.sources) for op in ops])

    @functools.cached_property
    def _least(self) -> Any:
        """The output blocks, rows and columns of each operation that every schedule makes."""
        return np.array(
            [(blocks, len(rows), len(columns)) for blocks, rows, columns in _needed(self._program)]
        ).T

    @staticmethod
    def suits(program: Program, pins: Pins) -> bool:
        """Whether the pinned tiles are whole blocks, and whole bundles of a grouped layer."""

        def whole(pin: int | None, unit: int, blocks: int) -> bool:
            return not pin or pin % (unit * program.channels) == 0 or pin > (blocks - 1) * program.channels

        return all(
            whole(pins[op.name].m, 1 if op.reads_all else op.bundle_outputs, op.output.blocks)
            and whole(pins[op.name].n, 1, op.bundle_inputs)
            for op in program.operations
            if op.name in pins
        )

    def _min_addresses(self, array: Array, op: Operation, pins: TilePins) -> int:
        """Two of the smallest input tile, with all of the input channels unless they are pinned."""
        outputs = ceil_div(pins.m or 1, array.channels)
        addresses = 0
        for index, source in enumerate(op.sources):
            first, (rows, columns) = source.first, op.window_of(index)
            height = min(first.height, ((pins.rows or 1) - 1) * rows.stride + rows.extent)
            width = min(
                first.width, ((pins.cols or array.mapping(op).pixels) - 1) * columns.stride + columns.extent
            )
            blocks = (ceil_div(outputs, op.bundle_outputs) + (op.bundle_outputs > 1)) * op.bundle_span
            if op.reads_all and pins.n:
                blocks = ceil_div(pins.n, array.channels)
            if op.staging and (index or op.transposes):
                blocks, width = op.bundle_inputs, min(first.width, outputs * array.channels)
            elif index == op.branches:
                blocks = outputs
            if first is self._program.frame_map:
                addresses += 2 * first.blocks * array.block_addresses(first, height * first.width)
            else:
                addresses += 2 * min(blocks, source.blocks) * array.block_addresses(first, height * width)
        return addresses

    def _lanes(self, array: Array) -> _Lanes:
        if array.pixels not in self._lanes_by_pixels:
            mappings = ((array.mapping(op), op.window.rows.kernel) for op in self._program.operations)
            rows = [
                (one.pixels, one.wraps, one.column_steps * kernel, one.column_steps)
                for one, kernel in mappings
            ]
            self._lanes_by_pixels[array.pixels] = _Lanes(*np.array(rows).T)
        return self._lanes_by_pixels[array.pixels]

    def _room(self, array: Array) -> _Room:
        if array.pixels not in self._rooms:
            program, ops = self._program, self._program.operations
            order = {op: index for index, op in enumerate(ops)}
            live, fusable, shared = np.zeros((3, len(ops)), np.int64)
            for map, op in program.makers.items():
                last = max((order[reader] for reader, _ in program.readers[map]), default=-1)
                life, size = slice(order[op], last + 1), array.addresses(map)
                live[life] += size
                if len(program.readers[map]) == 1:
                    fusable[life] = np.maximum(fusable[life], size)
                else:
                    shared[life] += size
            pinned = [
                min(ceil_div(pin.m or 1, array.channels), op.output.blocks)
                * min(pin.rows or 1, op.output.height)
                * (ceil_div(min(pin.cols or 1, op.output.width), pixels) + len(op.zone_columns) - 1)
                for op, pin, pixels in zip(ops, self._pins, self._lanes(array).pixels.tolist(), strict=True)
                if op.bundle_inputs > 1
            ]
            read = [
                sum(
                    s.blocks * array.block_addresses(s.first, s.first.height * s.first.width)
                    for s in op.sources
                )
                for op in ops
            ]
            least = max(
                self._min_addresses(array, op, pins) for op, pins in zip(ops, self._pins, strict=True)
            )
            self._rooms[array.pixels] = _Room(
                np.array(read), live, fusable, shared, least, max(pinned, default=1)
            )
        return self._rooms[array.pixels]

    def _block_words(self, array: Array, inputs: Any) -> Any:
        steps = inputs * self._lanes(array).steps
        return np.where(self._filters, -(-steps // self._steps_per_word) + array.table_words, 0)

    def _positions(self, array: Array, rows: Any, columns: Any) -> Any:
        """In an output block of each operation."""
        lanes = self._lanes(array)
        return np.where(lanes.wraps, -(-rows * columns // lanes.pixels), rows * -(-columns // lanes.pixels))

    def _drain(self, array: Array) -> Any:
        return array.parts * np.where(self._shortcuts, array.turns, 1)

    def _computing(self, array: Array, blocks: Any, rows: Any, columns: Any) -> Any:
        """Each operation's steps for so many output blocks, rows and columns."""
        lanes, channels, positions = self._lanes(array), array.channels, self._positions(array, rows, columns)
        steps = dense_cycles(
            blocks * channels, self._inputs * channels, positions, lanes.steps, channels, channels
        )
        drain = self._drain(array)
        skipped = self._edges * blocks * -(-columns // lanes.pixels) * self._inputs * lanes.row_steps
        steps = steps * self._planes + self._shortcuts * blocks * positions
        steps -= skipped * (array.skips & (self._inputs * (lanes.steps - lanes.row_steps) >= drain))
        return np.maximum(steps, blocks * positions * self._drains * drain) * self._branches

    def _frame_cycles(self, frame: Frame) -> Any:
        return self._reads_frame * (frame.row_cycles * self._program.frame_map.height)

    def bound_cycles(self, array: Array) -> int:
        """No schedule on this array is faster."""
        steps = self._computing(array, *self._least)
        overhead = self._numbers.pass_overhead(array) - array.parts * array.turns
        return int(steps.sum()) + overhead * int(np.count_nonzero(steps))

    def unhindered(self, array: Array, frames: Sequence[Frame]) -> list[float]:
        """For each frame, about the least that `of` can give: with every port, and room for every map."""
        datapath = self._numbers
        computing = self._computing(array, self._outputs, self._heights, self._widths)
        words = self._block_words(array, self._inputs)
        passes = np.ceil(self._outputs / np.maximum(_USUAL_PASS_WORDS // np.maximum(words, 1), 1))
        weights = (self._outputs * words).sum() * array.channels**2
        computing = np.maximum(
            computing + passes * (datapath.pass_overhead(array) + self._drain(array)),
            datapath.dispatch_cycles,
        )
        return [
            max(
                float(_partly_hidden(self._frame_cycles(frame), computing).sum()),
                weights / self._bytes_per_cycle,
            )
            for frame in frames
        ]

    def of(
        self,
        array: Array,
        frame: Frame,
        ports: Sequence[int],
        rings: Sequence[int],
        maps: Sequence[int],
        buffers: Sequence[int],
        *,
        fuses_all: bool = False,
    ) -> ArrayScores:
        """Usually one of the maps that live at once can be fused away. At best the schedule `fuses_all`."""
        datapath, needs, lanes = self._numbers, self._room(array), array.channels
        overhead, frame_cycles = datapath.pass_overhead(array), self._frame_cycles(frame)
        positions = self._positions(array, self._heights, self._widths)
        computing = self._computing(array, self._outputs, self._heights, self._widths)

        # Axes: ports, ring, maps, operation.
        beats = np.array([datapath.slice_beats(count) for count in ports])[:, None, None, None]
        half, depth = np.array(rings)[:, None, None] // 2, np.array(maps)[:, None]
        block_words = self._block_words(array, self._inputs)
        words, tiled = self._outputs * block_words, block_words > half
        passes = np.where(
            tiled,
            2 * words / half,
            words / (half // np.clip(block_words, 1, half) * np.maximum(block_words, 1)),
        )
        again = np.where(tiled, np.ceil(positions / _PARTIAL_POSITIONS), 1)
        is_crowded = needs.live > depth
        spills = (needs.shared if fuses_all else needs.live - _FUSED_SHARE * needs.fusable) > depth
        tiles = np.where(is_crowded | self._reads_frame, np.ceil(2 * needs.read / depth), 1)
        loaded = np.maximum(np.where(spills, _BURST_SHARE * self._read_words, 0), frame_cycles)
        stored = np.where(spills, _BURST_SHARE * self._written_words, 0)
        word_cycles = np.maximum(beats, lanes**2 / self._bytes_per_cycle)

        def walls(weights: Any, loads: Any) -> tuple[Any, Any]:
            """The cycles if the weights are there, and those in which memory brings them beside the maps."""
            maps_cycles = (loads + stored) * (datapath.map_bus_bits / 8 / self._bytes_per_cycle)
            count = np.maximum(passes * again, tiles)
            busy = (
                computing * (1 + _HALO_SHARE * is_crowded)
                + (overhead + self._drain(array)) * count
                + np.where(spills, _EXPOSED_SHARE * loads, 0)
            )
            limits = (
                _partly_hidden(np.maximum(loads, stored), busy),
                maps_cycles,
                count * datapath.dispatch_cycles,
            )
            feeding = np.maximum(
                weights * beats + overhead * count, weights * (lanes**2 / self._bytes_per_cycle) + maps_cycles
            )
            return functools.reduce(np.maximum, limits), feeding

        input_stays = walls(words * np.where(words > half, np.maximum(tiles, again), 1), loaded)
        weights_stay = walls(words * again, loaded * np.ceil(np.maximum(passes, 1)))
        is_better = np.maximum(*input_stays) < np.maximum(*weights_stay)
        working, feeding = (
            np.where(is_better, *both) for both in zip(input_stays, weights_stay, strict=True)
        )
        lead = (_PREFETCHED_SHARE * 2 * half * word_cycles)[..., 0]
        cycles = working.sum(axis=-1) + _waits(working - feeding, lead)

        room = np.array(buffers) // array.parts
        branch_positions = (self._outputs * positions * self._branches)[self._branches > 1].sum()
        cycles = cycles[..., None] + overhead * branch_positions / room
        partials = tiled.any(axis=(1, 2)) | self._pinned_partials
        min_words = self._block_words(array, self._min_inputs).max()
        possible = (half >= min_words) & (depth >= needs.min_addresses)
        possible = possible & (
            ~partials[:, None, None] | (room >= max(needs.min_positions, _PARTIAL_POSITIONS))
        )
        return ArrayScores(np.where(possible, cycles, np.inf), partials)


def _partly_hidden(moving: Any, computing: Any) -> Any:
    """Where a layer's maps take longer to move than it computes, its neighbours hide half of the difference."""
    return (np.maximum(moving, computing) + computing) / 2


def _waits(spare: Any, max_lead: Any) -> Any:
    """For weights. In the cycles that each operation has to `spare`, along the last axis, they gain a lead."""
    lead = waits = np.zeros(spare.shape[:-1])
    for cycles in np.moveaxis(spare, -1, 0):
        lead = np.minimum(lead + cycles, max_lead)
        late = np.minimum(lead, 0)
        lead, waits = lead - late, waits - late
    return waits
