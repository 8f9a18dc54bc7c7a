"""The roofline cost of tiling one segment, in closed form for all candidates at once.

A segment is an operation and those fused into it, which make its input tile by tile. Tiles count whole blocks.
"""

import bisect
import enum
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convloom.config.settings import TilePins
from convloom.network.geometry import Sweep, ceil_div
from convloom.planner.target.bursts import BURST_OVERHEAD
from convloom.planner.tiled.hardware.datapath import SCHEDULE_BUS_BITS, STORE_POSITIONS
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Map, MapSource, Operation

Counts = Any  # an integer, or an array of them with one for each candidate
GROUP_CYCLES = (
    340  # a region's start: its header, its first instructions and its first burst; and its last burst
)
OPENING_STRIPS = 3  # each half as high as the next


class Home(enum.StrEnum):
    CHIP = "chip"
    DDR = "ddr"
    FUSED = "fused"  # made tile by tile for its one reader
    FRAME = "frame"
    RESULTS = "results"
    # On chip, where each pass writes over blocks of its shortcut that earlier passes were the last to read.
    OVER_SHORTCUT = "over"

    @property
    def is_on_chip(self) -> bool:
        return self in (Home.CHIP, Home.OVER_SHORTCUT)


Homes = Mapping[Map, Home]


class Tile(NamedTuple):
    """Blocks, and pixels of the output."""

    outputs: Counts
    inputs: Counts
    rows: Counts
    columns: Counts
    weights_stay: Counts  # output blocks are the outer loop; otherwise the inner one, and the input stays


class Buffer(NamedTuple):
    addresses: Counts
    copies: Counts  # two if one is loaded while the other is read


class _Span(NamedTuple):
    """The tiles along one axis."""

    tiles: Counts
    max_size: Counts
    total: Counts

    @classmethod
    def cut(cls, size: int, tile: Counts) -> "_Span":
        return cls(-(-size // tile), tile, size)

    def under(self, sweep: Sweep, phases: int, size: int) -> "_Span":
        """The input that these outputs need, halo included."""
        if phases > 1:  # a tile may start within an input pixel
            max_size = np.minimum((self.max_size + phases - 2) // phases + 1, size)
            return _Span(
                self.tiles, max_size, np.minimum(self.total // phases + self.tiles - 1, self.tiles * max_size)
            )
        clipped = max(sweep.pad, 0) + max(sweep.pad_after(size), 0)
        total = sweep.stride * (self.total - self.tiles) + sweep.extent * self.tiles - clipped
        max_size = np.minimum((self.max_size - 1) * sweep.stride + sweep.extent, size)
        return _Span(self.tiles, max_size, np.clip(total, 1, self.tiles * size))


@dataclass
class Cost:
    """Totals for a frame."""

    iterations: Counts = 0
    passes: Counts = 0
    loads: Counts = 0  # of the source that has the most
    bursts: Counts = 0  # of loads
    load_cycles: Counts = 0
    port_cycles: Counts = 0  # in which the map memory takes loads or codes
    first_load_cycles: Counts = 0
    store_cycles: Counts = 0
    stalled_cycles: Counts = 0  # in which memory holds up the operations that are fused into the root
    weight_words: Counts = 0
    map_bytes: Counts = 0
    opens_small: Counts = (
        False  # whether the first rows come in smaller strips, so that the array starts sooner
    )
    possible: Counts = True
    buffers: dict[tuple[Operation, int], Buffer] = field(default_factory=dict)  # by operation and branch
    tiles: dict[Operation, Tile] = field(default_factory=dict)

    @property
    def addresses(self) -> Counts:
        return sum(buffer.addresses * buffer.copies for buffer in self.buffers.values())

    def cycles(self, hardware: Hardware) -> Counts:
        iterations = np.maximum(self.iterations, self.weight_words * hardware.slice_beats)
        computing = (
            iterations + self.passes * hardware.pass_overhead + self.first_load_cycles + self.stalled_cycles
        )
        dispatching = self.passes * hardware.datapath.dispatch_cycles
        size = self.map_bytes + self.weight_words * hardware.weight_word_bytes
        traffic = (size + dispatching * SCHEDULE_BUS_BITS // 8) / hardware.bytes_per_cycle
        # After the last load its tile is still to compute.
        loading = np.maximum(self.load_cycles, self.port_cycles) + iterations // np.maximum(self.loads, 1) * (
            self.loads > 0
        )
        walls = computing, loading, self.store_cycles, dispatching, traffic
        return np.ceil(np.max(np.broadcast_arrays(*walls), axis=0)).astype(np.int64)


def _row_positions(width: int, columns: Counts, lanes: int) -> Counts:
    """Over all the tiles of a row, each of which may end with idle pixel lanes."""
    return width // columns * -(-columns // lanes) - (-(width % columns) // lanes)


class _Estimate:
    def __init__(self, hardware: Hardware, homes: Homes, root: Operation, tile: Tile) -> None:
        self._hardware, self._homes, self._tile = hardware, homes, tile
        self.cost = cost = Cost()
        self._once: Counts = 0  # words of weights if each is loaded once,
        self._always: Counts = 0  # if for every tile,
        self._working: Counts = 0  # and those that the ring must hold for the former
        self._steps: dict[Operation, Counts] = {}
        output = root.output
        blocks = _Span.cut(output.blocks, tile.outputs)
        rows, columns = _Span.cut(output.height, tile.rows), _Span.cut(output.width, tile.columns)
        self._spatial = rows.tiles * columns.tiles
        lanes = hardware.array.mapping(root).pixels
        positions = _row_positions(output.width, tile.columns, lanes)
        self._compute(root, blocks, rows, columns, positions, tile.inputs, 1)
        cost.weight_words = np.where(self._working <= hardware.chunk_words, self._once, self._always)
        if not homes[output].is_on_chip:
            bursts = output.blocks * np.where(columns.tiles == 1, rows.tiles, output.height * columns.tiles)
            if root.branches > 1:
                bursts = np.maximum(bursts, cost.passes // root.branches)
            cost.store_cycles = hardware.store_cycles(output, output.words, bursts)
            if len(cost.tiles) > 1:  # only what the FIFO holds of a tile is stored while the next is prepared
                turns = self._spatial * np.where(root.reads_all & ~tile.weights_stay, 1, blocks.tiles)
                held = np.minimum(turns * STORE_POSITIONS * lanes / output.words, 1)
                cost.stalled_cycles = np.maximum(cost.store_cycles * (1 - held) - self._steps[root], 0)
            cost.map_bytes += output.words * hardware.word_bytes(output)
        if len(cost.tiles) > 1 and root.shortcut and homes[root.sources[1].first] == Home.DDR:
            # Loads come in order. Behind several of the shortcut, none can come while the fused operations run.
            waiting = np.maximum(cost.load_cycles - self._steps[root], 0) * (
                (blocks.tiles > 1) & ~tile.weights_stay
            )
            cost.stalled_cycles = cost.stalled_cycles + waiting
        # A segment's operations take turns, so the engine must hold all their lookup tables at once.
        cost.possible &= (
            len({id(op.lookup) for op in cost.tiles if op.lookup is not None})
            <= hardware.datapath.lookup_slots
        )
        # Nor can a fused Eltwise layer have the Eltwise buffer while the root's partial sums wait there.
        if any(op.branches > 1 for op in cost.tiles if op is not root):
            cost.possible &= tile.inputs >= root.bundle_inputs
        if len(cost.tiles) == 1 and cost.buffers:
            self._open_small(root, (rows.tiles > 1) & (columns.tiles == 1) & (blocks.tiles == 1))
        if Home.DDR in self._loaded:
            cost.first_load_cycles += GROUP_CYCLES

    def _open_small(self, root: Operation, has_strips: Counts) -> None:
        """Each opening strip is loaded while the one before it, of half its height, is computed."""
        cost, first = self.cost, 1 / 2**OPENING_STRIPS
        unhidden = np.maximum(1 - self._steps[root] / (2 * cost.load_cycles + 1), 0)
        saved = (
            cost.first_load_cycles * (1 - np.maximum(first, 1 / self._tile.rows)) * (1 - unhidden)
        ).astype(np.int64)
        passes = OPENING_STRIPS * cost.passes // self._spatial
        delay = (
            passes * self._hardware.pass_overhead
            + OPENING_STRIPS * BURST_OVERHEAD * cost.bursts // self._spatial
        )
        cost.opens_small = has_strips & (self._working <= self._hardware.chunk_words) & (saved > delay)
        cost.first_load_cycles = cost.first_load_cycles - cost.opens_small * (saved - delay)

    @property
    def _loaded(self) -> set[Home]:
        return {self._homes[operation.sources[branch].first] for operation, branch in self.cost.buffers}

    def _compute(
        self,
        op: Operation,
        blocks: _Span,
        rows: _Span,
        columns: _Span,
        positions: Counts,
        inputs: Counts,
        sweeps: Counts,
    ) -> None:
        hardware, array, cost = self._hardware, self._hardware.array, self.cost
        cost.tiles[op] = Tile(
            blocks.max_size, inputs, rows.max_size, columns.max_size, self._tile.weights_stay
        )
        input_tiles = -(-op.bundle_inputs // inputs)
        runs = self._spatial * blocks.tiles * sweeps
        period = np.maximum(
            sum(array.position(op, op.bundle_inputs, op.planes, op.shortcut_steps)),
            input_tiles * array.drain_parts(op),
        )
        positions = positions + len(op.zone_columns) - 1
        block_positions = rows.total * positions
        edges: Iterable[Counts] = positions, positions
        if array.mapping(op).wraps:
            wraps, width = columns.max_size == op.output.width, op.output.width
            whole, rest = divmod(rows.total, rows.max_size)
            wrapped = whole * array.positions(op, rows.max_size, width) + array.positions(op, rest, width)
            block_positions = np.where(wraps, columns.tiles * wrapped, block_positions)
            ends = array.edge_positions(op, rows.max_size, width)
            edges = tuple(np.where(wraps, columns.tiles * end, positions) for end in ends)
        skipping = sum(map(operator.mul, edges, array.skipped_edges(op, inputs)))
        all_positions = sweeps * blocks.total * block_positions
        cost.port_cycles += all_positions * (self._homes[op.output] not in (Home.DDR, Home.RESULTS))
        self._steps[op] = all_positions * period * op.branches
        skipped = sweeps * blocks.total * skipping * (op.bundle_inputs * array.mapping(op).column_steps)
        cost.iterations += self._steps[op] - skipped
        words = array.block_words(op, inputs)
        cost.possible &= words <= hardware.chunk_words
        chunks = -(-blocks.max_size // np.maximum(hardware.chunk_words // np.maximum(words, 1), 1))
        if op.bundle_outputs > 1 or op.staging:
            chunks = np.maximum(chunks, blocks.max_size // op.bundle_outputs)
        if op.shortcut and op.shortcut.spread:
            chunks = np.maximum(chunks, blocks.max_size // op.shortcut.spread)
        if self._homes[op.output] == Home.OVER_SHORTCUT:
            chunks = np.maximum(chunks, -(-blocks.max_size // op.lead_blocks))
        cost.passes += runs * chunks * input_tiles * op.branches + (op.zones - 1) * blocks.tiles * sweeps
        if op.branches > 1:
            cost.passes += op.branches * (all_positions // hardware.buffer_positions)
        tile_positions = (
            blocks.max_size
            * rows.max_size
            * (-(-columns.max_size // array.mapping(op).pixels) + len(op.zone_columns) - 1)
        )
        cost.possible &= (input_tiles == 1) | (
            (hardware.partials and not op.reducer) & (tile_positions <= hardware.buffer_positions)
        )
        if op.filter:
            words = array.block_words(op, op.bundle_inputs)
            cost.iterations += self._spatial * sweeps * blocks.total * array.table_words
            self._once += blocks.total * words * op.zones
            self._always += blocks.total * words * (self._spatial * sweeps + op.zones - 1)
            self._working += np.where(self._tile.weights_stay, blocks.max_size, blocks.total) * words
        if op.staging:
            self._stage(op, blocks, inputs, (runs + op.zones - 1) * chunks * input_tiles, sweeps)
        if op.shortcut:
            read, spread = blocks, op.shortcut.spread
            if spread:  # a tile need not start on one of the shortcut's blocks
                most = np.minimum(-(-blocks.max_size // spread) + 1, op.sources[1].blocks)
                read = _Span(blocks.tiles, most, np.maximum(op.sources[1].blocks, blocks.tiles))
            pixel = (_Span(1, 1, 1),) * 2
            self._fetch(
                op, 1, op.sources[1], read, *(pixel if op.shortcut.stays else (rows, columns)), sweeps
            )
        for branch, source in enumerate(() if op.transposes else op.sources[: op.branches]):
            again: Counts = 1
            if op.reads_all:
                stays = (input_tiles == 1) & (~self._tile.weights_stay | (self._spatial == 1))
                wanted, again = _Span.cut(source.blocks, inputs), np.where(stays, 1, blocks.tiles)
            else:
                # A fused reader's tiles need not start on a bundle.
                bundles = np.minimum(
                    -(-blocks.max_size // op.bundle_outputs) + (op.bundle_outputs > 1), op.bundles
                )
                wanted = _Span(blocks.tiles, bundles * op.bundle_span, source.blocks)
            across = columns.under(op.reach.columns, op.shuffle.columns, source.first.width)
            if array.mapping(op).wraps and op.window.columns.pad_after(source.first.width) < 0:
                unread = (columns.max_size == op.output.width) * (source.first.width - across.max_size)
                across = _Span(across.tiles, across.max_size + unread, across.total + unread)
            below = rows.under(op.reach.rows, op.shuffle.rows, source.first.height), across
            self._fetch(op, branch, source, wanted, *below, sweeps * again)

    def _stage(self, op: Operation, blocks: _Span, inputs: Counts, passes: Counts, sweeps: Counts) -> None:
        """A pass's weights are staged just before it, unless the ring still holds them."""
        hardware, array, cost, weights = self._hardware, self._hardware.array, self.cost, op.sources[1].first
        held: Counts = np.where(self._tile.weights_stay, blocks.max_size, blocks.total) * op.bundle_inputs
        stay = (held * weights.height <= hardware.chunk_words) & (op is next(iter(cost.tiles)))
        again = np.where(stay, 1, np.maximum(self._spatial // weights.height, 1) * sweeps)
        passes = np.where(stay, np.maximum(passes // self._spatial, 1) * weights.height, passes)
        cost.passes += passes
        cost.iterations += again * weights.height * blocks.total * op.bundle_inputs * array.staging_steps
        if self._homes[weights] == Home.DDR:
            columns = np.minimum(blocks.max_size * array.channels, weights.width)
            cost.buffers[op, 1] = Buffer(inputs * array.block_addresses(weights, columns), 2)
            words = again * op.sources[1].blocks * weights.height * weights.width
            cycles = hardware.load_cycles(weights, words, passes * inputs)
            cost.load_cycles += cycles
            cost.first_load_cycles += cycles // passes
            cost.map_bytes += words * hardware.word_bytes(weights)

    def _fetch(
        self,
        op: Operation,
        branch: int,
        source: MapSource,
        blocks: _Span,
        rows: _Span,
        columns: _Span,
        sweeps: Counts,
    ) -> None:
        hardware, array, cost = self._hardware, self._hardware.array, self.cost
        home, first = self._homes[source.first], source.first
        size = blocks.max_size * array.block_addresses(first, rows.max_size * columns.max_size)
        if home == Home.FUSED:
            maker = hardware.program.makers[first]
            cost.buffers[op, branch] = Buffer(size, 1)
            positions = columns.tiles * -(-columns.max_size // array.mapping(maker).pixels)
            self._compute(maker, blocks, rows, columns, positions, maker.bundle_inputs, sweeps)
        elif home == Home.DDR:
            loads = self._spatial * blocks.tiles * sweeps
            cost.buffers[op, branch] = Buffer(size, np.minimum(loads, 2))
            words = sweeps * blocks.total * rows.total * columns.total
            whole_rows = columns.total == columns.tiles * first.width
            bursts = sweeps * blocks.total * columns.tiles * np.where(whole_rows, rows.tiles, rows.total)
            cycles = hardware.load_cycles(first, words, bursts)
            cost.load_cycles += cycles
            cost.first_load_cycles += cycles // loads
            cost.bursts += bursts
            cost.loads, cost.port_cycles = (
                np.maximum(cost.loads, loads),
                cost.port_cycles + words * first.planes,
            )
            cost.map_bytes += words * hardware.word_bytes(first)
        elif home == Home.FRAME:
            # It comes in whole rows, which stay for as long as the loops stay on them.
            frame = hardware.program.frame
            again = np.where(self._tile.weights_stay & (rows.tiles > 1), blocks.tiles * sweeps, 1)
            size = first.blocks * array.block_addresses(first, rows.max_size * first.width)
            cost.buffers[op, branch] = Buffer(size, np.minimum(rows.tiles, 2))
            cycles = hardware.frame_cycles(rows.total, rows.tiles)
            cost.load_cycles += again * cycles
            cost.first_load_cycles += cycles // rows.tiles
            cost.loads = np.maximum(cost.loads, again * rows.tiles)
            cost.port_cycles += again * rows.total * (first.blocks * first.width // frame.load_pixels)
            cost.map_bytes += again * rows.total * frame.row_bytes


def estimate(hardware: Hardware, homes: Homes, root: Operation, tile: Tile) -> Cost:
    return _Estimate(hardware, homes, root, tile._replace(weights_stay=np.asarray(tile.weights_stay))).cost


def _sizes(size: int, unit: int, pin: int | None) -> list[int]:
    """For each number of tiles, the smallest tile of whole units: a larger one takes more room and saves nothing."""
    if pin:
        return [min(pin, size)]
    units = ceil_div(size, unit)
    return sorted({min(ceil_div(units, count) * unit, size) for count in range(1, units + 1)})


def _widths(width: int, lanes: int, pin: int | None) -> list[int]:
    """The same, and each wider tile that leaves fewer pixel lanes idle."""
    if pin:
        return [min(pin, width)]
    min_positions: dict[int, int] = {}  # positions, for each number of tiles
    widths = []
    for columns in range(1, width + 1):
        tiles, positions = ceil_div(width, columns), _row_positions(width, columns, lanes)
        if positions < min_positions.get(tiles, width + 1):
            min_positions[tiles] = positions
            widths.append(columns)
    return widths


def candidates(hardware: Hardware, root: Operation, pins: TilePins) -> Tile:
    channels, output = hardware.array.channels, root.output
    inputs = [root.bundle_inputs]
    if hardware.partials:
        inputs = _sizes(root.bundle_inputs, 1, pins.n and ceil_div(pins.n, channels))
    axes = (
        _sizes(
            output.blocks, 1 if root.reads_all else root.bundle_outputs, pins.m and ceil_div(pins.m, channels)
        ),
        inputs,
        _sizes(output.height, 1, pins.rows),
        _widths(output.width, hardware.array.mapping(root).pixels, pins.cols),
        [False, True],
    )
    return Tile(*(axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")))


@dataclass(frozen=True)
class ParetoFront:
    """The tilings that no other beats in both room and time, smallest first."""

    addresses: list[int]
    cycles: list[int]
    tiles: Tile

    def best(self, addresses: int) -> int | None:
        """The fastest that has room, and the smallest of those."""
        index = bisect.bisect_right(self.addresses, addresses)
        return index - 1 if index else None

    def tile(self, index: int) -> Tile:
        return Tile(*(values[index].item() for values in self.tiles))


def pareto_front(hardware: Hardware, homes: Homes, root: Operation, tiles: Tile) -> ParetoFront:
    cost = estimate(hardware, homes, root, tiles)
    figures = cost.addresses, cost.cycles(hardware), cost.possible
    addresses, cycles, possible, _ = np.broadcast_arrays(*figures, tiles.rows)
    order = np.flatnonzero(possible)
    order = order[np.lexsort((cycles[order], addresses[order]))]
    fastest = np.minimum.accumulate(cycles[order])
    order = order[np.diff(fastest, prepend=np.iinfo(np.int64).max) < 0]
    return ParetoFront(
        addresses[order].tolist(), cycles[order].tolist(), Tile(*(values[order] for values in tiles))
    )
