"""A first-order figure for every size of ports and memories around one array, before any tile is chosen."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convloom.config.settings import TilePins
from convloom.network.geometry import Sweep, ceil_div
from convloom.planner.tiled.hardware.array import Array, dense_cycles
from convloom.planner.tiled.hardware.datapath import Datapath
from convloom.planner.tiled.ir.program import Operation, Program
from convloom.planner.tiled.schedule.passes import under
from convloom.planner.tiled.schedule.residency import Pins

_BURST_SHARE = 1.2  # what bursts and halos add to the words of a map in external memory
_EXPOSED_SHARE = 0.1  # of those words, which no computing hides
_PARTIAL_POSITIONS = 16  # taken to share one load of the weights when input channels are tiled


class ArrayScores(NamedTuple):
    cycles: Any  # ports x ring x maps x buffer; infinite where the smallest tile has no room
    partials: Any  # for each ring, whether input channels must be tiled
    bound_cycles: int


class _Geometry(NamedTuple):
    """Of each operation, for one number of pixel lanes."""

    positions: Any  # in an output block
    min_columns: Any  # positions in a row, of those that every schedule makes
    steps: Any  # for each position and input block
    row_steps: Any  # those of one kernel row
    read: Any  # addresses of its sources
    live: Any  # addresses of all maps that live while it runs
    min_addresses: int
    min_positions: int


class _Needed(NamedTuple):
    blocks: int
    rows: set[int]
    columns: set[int]


def _needed(program: Program) -> list[_Needed]:
    """What every schedule makes of each operation's output. Fused into its one reader, it makes only what is read."""

    def read(outputs: Iterable[int], sweep: Sweep, phases: int, size: int) -> set[int]:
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
        self._geometries: dict[int, _Geometry] = {}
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
        self._min_blocks, self._min_rows, self._min_columns = np.array(
            [(blocks, len(rows), len(columns)) for blocks, rows, columns in _needed(program)]
        ).T
        self._filters = np.array([bool(op.filter or op.staging) for op in ops])
        self._steps_per_word = np.array([op.filter.steps_per_word if op.filter else 1 for op in ops])
        self._read_words = np.array(
            [
                sum(s.blocks * s.first.height * s.first.width * s.first.planes for s in op.sources)
                for op in ops
            ]
        )
        self._written_words = np.array([op.output.words * op.output.planes for op in ops])
        frame = program.frame.row_cycles * program.frame_map.height
        self._frame_cycles = np.array(
            [frame if any(s.first is program.frame_map for s in op.sources) else 0 for op in ops]
        )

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
                addresses += 2 * first.blocks * height * array.pitch(first, first.width)
            else:
                addresses += 2 * min(blocks, source.blocks) * height * array.pitch(first, width)
        return addresses

    def _geometry(self, array: Array) -> _Geometry:
        if array.pixels not in self._geometries:
            program, ops = self._program, self._program.operations
            order = {op: index for index, op in enumerate(ops)}
            live = np.zeros(len(ops), np.int64)
            for map, op in program.makers.items():
                last = max((order[reader] for reader, _ in program.readers[map]), default=-1)
                live[order[op] : last + 1] += array.addresses(map)
            lanes = [array.mapping(op).pixels for op in ops]
            pinned = [
                min(ceil_div(pin.m or 1, array.channels), op.output.blocks)
                * min(pin.rows or 1, op.output.height)
                * (ceil_div(min(pin.cols or 1, op.output.width), pixels) + len(op.zone_columns) - 1)
                for op, pin, pixels in zip(ops, self._pins, lanes, strict=True)
                if op.bundle_inputs > 1
            ]
            self._geometries[array.pixels] = _Geometry(
                np.array(
                    [
                        op.output.height * ceil_div(op.output.width, n)
                        for op, n in zip(ops, lanes, strict=True)
                    ]
                ),
                -(-self._min_columns // lanes),
                np.array([array.block_steps(op) for op in ops]),
                np.array([array.mapping(op).column_steps for op in ops]),
                np.array(
                    [
                        sum(
                            s.blocks * s.first.height * array.pitch(s.first, s.first.width)
                            for s in op.sources
                        )
                        for op in ops
                    ]
                ),
                live,
                max(self._min_addresses(array, op, pins) for op, pins in zip(ops, self._pins, strict=True)),
                max(pinned, default=1),
            )
        return self._geometries[array.pixels]

    def _block_words(self, array: Array, inputs: Any) -> Any:
        steps = inputs * self._geometry(array).steps
        return np.where(self._filters, -(-steps // self._steps_per_word) + array.table_words, 0)

    def _computing(self, array: Array, blocks: Any, rows: Any, columns: Any) -> Any:
        """Each operation's steps for so many output blocks, rows, and positions in a row."""
        geometry, lanes, positions = self._geometry(array), array.channels, blocks * rows * columns
        steps = dense_cycles(
            blocks * lanes, self._inputs * lanes, rows * columns, geometry.steps, lanes, lanes
        )
        skips = array.skips & (geometry.steps - geometry.row_steps >= array.parts)
        steps = steps * self._planes + self._shortcuts * positions
        steps -= np.where(skips, self._edges * blocks * columns * self._inputs * geometry.row_steps, 0)
        return np.maximum(steps, positions * self._drains * array.parts) * self._branches

    def of(
        self,
        array: Array,
        ports: Sequence[int],
        rings: Sequence[int],
        maps: Sequence[int],
        buffers: Sequence[int],
    ) -> ArrayScores:
        datapath, geometry, lanes = self._numbers, self._geometry(array), array.channels
        overhead = datapath.pass_overhead(array)
        positions = self._outputs * geometry.positions
        computing = self._computing(array, self._outputs, self._heights, geometry.positions // self._heights)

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
        again = np.where(tiled, np.ceil(geometry.positions / _PARTIAL_POSITIONS), 1)
        spills = geometry.live > depth
        tiles = np.where(spills | (self._frame_cycles > 0), np.ceil(2 * geometry.read / depth), 1)
        loaded = np.maximum(np.where(spills, _BURST_SHARE * self._read_words, 0), self._frame_cycles)
        stored = np.where(spills, _BURST_SHARE * self._written_words, 0)

        def walls(weights: Any, loads: Any) -> Any:
            size = weights * lanes**2 + (loads + stored) * datapath.map_bus_bits // 8
            count = np.maximum(passes * again, tiles)
            exposed = np.where(spills, _EXPOSED_SHARE * loads, 0)
            busy = np.maximum(computing, weights * beats) + overhead * count + exposed
            limits = busy, loads, stored, size / self._bytes_per_cycle, count * datapath.dispatch_cycles
            return functools.reduce(np.maximum, limits)

        input_stays = walls(words * np.where(words > half, np.maximum(tiles, again), 1), loaded)
        weights_stay = walls(words * again, loaded * np.ceil(np.maximum(passes, 1)))
        cycles = np.minimum(input_stays, weights_stay).sum(axis=-1)

        room = np.array(buffers) // array.parts
        branch_positions = (positions * self._branches)[self._branches > 1].sum()
        cycles = cycles[..., None] + overhead * branch_positions / room
        partials = tiled.any(axis=(1, 2)) | self._pinned_partials
        min_words = self._block_words(array, self._min_inputs).max()
        possible = (half >= min_words) & (depth >= geometry.min_addresses)
        possible = possible & (
            ~partials[:, None, None] | (room >= max(geometry.min_positions, _PARTIAL_POSITIONS))
        )
        min_steps = self._computing(array, self._min_blocks, self._min_rows, geometry.min_columns)
        bound = int(min_steps.sum()) + (overhead - array.parts) * int(np.count_nonzero(min_steps))
        return ArrayScores(np.where(possible, cycles, np.inf), partials, bound)
