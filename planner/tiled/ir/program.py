"""A network as the engine sees it: maps in blocks of channels, and the operations that make them."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Sweep, Window, ceil_div
from convloom.network.quantized import Integers, Ramp, Rounding, no_extra, signed_bits
from convloom.planner.tiled.ir.frame import Frame
from convloom.planner.tiled.isa import Combine, Mode, Reduction

NIBBLE_BITS = 4
_LEADS = 16  # in a map


@dataclass(eq=False)
class Map:
    """What one operation makes. A slot is a lane of a block; not every slot holds a channel."""

    name: str
    height: int
    width: int
    blocks: int
    # A Reshape that keeps the channels is another name for a map in external memory, and no operation makes it.
    stored_as: "Map | None" = None
    # A wide map has two words for each block and pixel: 256 * high + low. This is settled last, by planes.py.
    planes: int = 1

    @property
    def storage(self) -> "Map":
        return self.stored_as or self

    @property
    def words(self) -> int:
        return self.height * self.width * self.blocks


class BlockRun(NamedTuple):
    map: Map
    blocks: range


@dataclass(frozen=True, eq=False)
class MapSource:
    """What an operation reads: runs of blocks, numbered on from one run to the next."""

    runs: tuple[BlockRun, ...]

    @cached_property
    def blocks(self) -> int:
        return sum(len(run.blocks) for run in self.runs)

    @property
    def first(self) -> Map:
        """All of its maps have this one's height and width, and its home."""
        return self.runs[0].map


@dataclass(frozen=True, kw_only=True, eq=False)
class Filter:
    weights: NDArray[np.int8]  # output channel, kernel row, kernel column, input channel within the group
    input_slots: Integers  # of each input channel, in the source
    output_slots: Integers
    bits: int

    @property
    def steps_per_word(self) -> int:
        return 2 if self.bits <= NIBBLE_BITS else 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Epilogue:
    """From sums to codes. The tables are row zone x column zone x channel; without a filter, one channel."""

    bias: Integers
    multiplier: Integers
    slope: Integers | None = None  # the multiplier of negative sums
    drop_bits: int = 0
    rounding: Rounding
    extra_shift: Integers = field(default_factory=no_extra)  # these two only with a filter
    extra_offset: Integers = field(default_factory=no_extra)

    @property
    def shifts(self) -> Integers:
        return self.rounding.shift + self.extra_shift

    @property
    def offsets(self) -> Integers:
        return self.rounding.offset + self.extra_offset


class Shortcut(NamedTuple):
    """A sum of two branches, done on the way out of the convolution that ends one of them."""

    name: str  # the sum's layer
    own_factor: int
    factor: int
    rounding: Rounding
    own_bits: int
    follows_lookup: bool
    gates: bool = False  # the shortcut's code is added to `own_factor`: the layer is a product
    spread: int = 0  # if set, so many output blocks share the last channel of one block of the shortcut
    stays: bool = False  # the shortcut is one pixel, which serves all


class Reducer(NamedTuple):
    """Each bundle of input blocks becomes the last channel of one output block."""

    kind: Reduction
    is_logarithmic: bool
    drains_blocks: bool  # or else the array sums the blocks first
    total_bits: int


class Staging(NamedTuple):
    """The operation's weights are its last source: each of that map's columns has those of one output channel."""

    # Whether the array multiplies them by the identity matrix, and not by the first source. That transposes them.
    transposes: bool
    clamps: bool  # -128 to -127


class Shuffle(NamedTuple):
    """Each input pixel becomes rows x columns output pixels."""

    rows: int = 1
    columns: int = 1
    repeats: bool = True  # or else each output block has that many input blocks, one for each pixel

    @property
    def blocks(self) -> int:
        return 1 if self.repeats else self.rows * self.columns


NO_SHUFFLE = Shuffle()


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation:
    """A window over one source or, with several epilogues, an Eltwise layer. A shortcut has the last source."""

    name: str  # the layer's
    output: Map
    sources: tuple[MapSource, ...]
    epilogues: tuple[Epilogue, ...]  # for each branch
    window: Window
    mode: Mode
    sum_bits: int
    fill: int = 0
    filter: Filter | None = None
    combine: Combine = Combine.SUM
    shuffle: Shuffle = NO_SHUFFLE
    shortcut: Shortcut | None = None
    lookup: NDArray[np.int32] | None = None  # a rounding makes its addresses. Equal tables are one object
    ramp: Ramp | None = None  # only with a filter
    reducer: Reducer | None = None
    staging: Staging | None = None
    idle_lanes: int = 0  # at the end of each bundle of a reducer's input, or of the staged weights
    # For each output row and column its input, where the window's stride holds only within a zone.
    picks: tuple[Integers, Integers] | None = None
    # The output blocks come in bundles, each of which reads its own bundle of input blocks.
    bundle_outputs: int = 1
    bundle_inputs: int = 1
    # Where each zone starts. Zones differ in their tables, so no pass spans two.
    zone_rows: tuple[int, ...] = (0,)
    zone_columns: tuple[int, ...] = (0,)
    mappings: dict[Hashable, Any] = field(default_factory=dict, init=False)  # kept here by Array.mapping

    @property
    def bundles(self) -> int:
        return self.output.blocks // self.bundle_outputs

    @property
    def bundle_span(self) -> int:
        """Input blocks from one bundle to the next."""
        return self.bundle_inputs * self.shuffle.blocks

    @property
    def reads_all(self) -> bool:
        """Whether every output block needs every input block."""
        return self.mode == Mode.DENSE and self.bundles == 1

    @property
    def branches(self) -> int:
        return len(self.epilogues)

    @property
    def planes(self) -> int:
        """Steps for each word of the input."""
        return 1 if self.transposes else max(source.first.planes for source in self.sources[: self.branches])

    @property
    def shortcut_steps(self) -> int:
        return self.sources[-1].first.planes if self.shortcut else 0

    @property
    def lead_blocks(self) -> int:
        """By which the output starts before its shortcut, if it is written over that. No pass makes more."""
        return ceil_div(self.output.blocks, _LEADS)

    @property
    def transposes(self) -> bool:
        return bool(self.staging and self.staging.transposes)

    @cached_property
    def reach(self) -> Window:
        """A window that covers what each output pixel reads."""
        if not self.picks:
            return self.window
        sweeps = []
        for sweep, picks in zip(self.window, self.picks, strict=True):
            offsets = picks - sweep.stride * np.arange(len(picks))
            sweeps.append(replace(sweep, kernel=int(np.ptp(offsets)) + 1, pad=-int(offsets.min())))
        return Window(*sweeps)

    def window_of(self, source: int) -> Window:
        if source < self.branches:
            return self.reach
        stride = 0 if self.shortcut and self.shortcut.stays else 1
        return Window(
            *(Sweep(outputs=size, stride=stride) for size in (self.output.height, self.output.width))
        )

    @cached_property
    def has_even_rows(self) -> bool:
        """Whether each row's taps span a row of the input, and so end where the next row's would start."""
        columns, width = self.window.columns, self.sources[0].first.width
        return (
            columns.outputs * columns.stride == width
            and columns.pad >= 0
            and self.output.height > 1
            and self.shuffle == NO_SHUFFLE
            and len(self.zone_columns) == 1
            and not (self.picks or self.staging)
        )

    @cached_property
    def padded_edges(self) -> tuple[bool, bool]:
        """Whether the first output row's first kernel row lies in the padding, and the last one's last."""
        rows = self.window.rows
        if (
            not self.filter
            or self.filter.steps_per_word > 1
            or min(rows.kernel, rows.outputs) < 2
            or self.planes > 1
        ):
            return False, False
        return rows.pad > 0, rows.pad_after(self.sources[0].first.height) > 0

    @cached_property
    def biases(self) -> Integers:
        """Of a filter: as it is, without its first kernel row and without its last; then zones and channel."""
        assert self.filter
        rows = self.filter.weights[:, [0, -1]].sum(axis=(2, 3), dtype=np.int64).T
        skipped = np.insert(rows * np.array(self.padded_edges)[:, None] * self.fill, 0, 0, axis=0)
        return np.asarray(self.epilogues[0].bias + skipped[:, None, None])

    @property
    def zones(self) -> int:
        return len(self.zone_rows) * len(self.zone_columns)


class ResultChannels(NamedTuple):
    """Where each channel of one of the graph's outputs lies."""

    places: tuple[tuple[Map, int], ...]  # a map and a slot
    bits: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    channels: int  # in a block
    frame: Frame
    frame_map: Map
    operations: tuple[Operation, ...]
    results: tuple[ResultChannels, ...]
    map_bits: int  # of a word's lane: the widest code that an operation reads, or one plane of it

    @property
    def may_stack_rows(self) -> bool:
        """Whether the first layer takes more steps for its kernel rows than their values would fill together."""
        (reader, _), *others = self.readers[self.frame_map]
        rows = reader.window.rows
        stacked = replace(self.frame, rows=rows)
        return not others and self.frame.rows.kernel == 1 < rows.kernel and stacked.is_buildable

    @cached_property
    def bias_bits(self) -> int:
        biases = [
            op.biases if op.filter else epilogue.bias for op in self.operations for epilogue in op.epilogues
        ]
        return max(2, *(signed_bits(bias.min(), bias.max()) for bias in biases))

    @property
    def has_slopes(self) -> bool:
        return any(op.epilogues[0].slope is not None for op in self.operations)

    @cached_property
    def has_channel_roundings(self) -> bool:
        """Or else every pass has one shift and one offset."""
        epilogues = (epilogue for op in self.operations for epilogue in op.epilogues)
        return any(epilogue.extra_shift.any() or epilogue.extra_offset.any() for epilogue in epilogues)

    @cached_property
    def offset_bits(self) -> int:
        offsets = (epilogue.offsets for op in self.operations for epilogue in op.epilogues)
        return max(2, *(signed_bits(each.min(), each.max()) for each in offsets))

    @cached_property
    def ramp_shifts(self) -> range:
        """Empty without a ramp."""
        shifts = [int(shift) for op in self.operations if op.ramp for shift in op.ramp.shifts]
        return range(min(shifts), max(shifts) + 1) if shifts else range(0)

    @cached_property
    def makers(self) -> dict[Map, Operation]:
        return {operation.output: operation for operation in self.operations}

    @cached_property
    def aliases(self) -> tuple[Map, ...]:
        sources = (source for operation in self.operations for source in operation.sources)
        return tuple(dict.fromkeys(map for source in sources for map, _ in source.runs if map.stored_as))

    @cached_property
    def readers(self) -> dict[Map, list[tuple[Operation, MapSource]]]:
        readers: dict[Map, list[tuple[Operation, MapSource]]] = {
            map: [] for map in (self.frame_map, *self.makers, *self.aliases)
        }
        for operation in self.operations:
            for source in operation.sources:
                for run in source.runs:
                    readers[run.map].append((operation, source))
        return readers

    @cached_property
    def result_maps(self) -> tuple[Map, ...]:
        """They go straight to the results port, and nothing else reads them."""
        return tuple(dict.fromkeys(map for result in self.results for map, _ in result.places))
