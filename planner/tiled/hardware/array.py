"""The array's lanes, and how an operation maps onto them."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from convloom.network.geometry import Sweep, ceil_div
from convloom.planner.tiled.ir.program import Map, Operation, Program
from convloom.planner.tiled.isa import Mode

_MAX_TAPS = 3
_USUAL_ENTRY_BYTES = 16  # a word of the smallest array


def dense_cycles(
    outputs: Any, inputs: Any, pixels: Any, taps: Any, output_lanes: Any, input_lanes: Any
) -> Any:
    """Steps of a convolution on `output_lanes` x `input_lanes` multipliers, with ragged edges. Takes arrays too."""
    return -(-outputs // output_lanes) * -(-inputs // input_lanes) * pixels * taps


class LaneMapping(NamedTuple):
    pixels: int  # lanes at work; fewer than the array's if the stride shares a factor with the banks
    taps: int  # kernel columns in a step
    column_steps: int  # for each kernel row
    column_stride: int  # between two of those steps
    repeats: int = 1  # neighbouring lanes that read one pixel
    wraps: bool = False  # whether whole rows may follow one another through the lanes, with none left idle


class PositionCycles(NamedTuple):
    steps: int  # from its first step to its last
    wait: int  # after each drain


class Entry(NamedTuple):
    """Of one channel in a table: see table_entry in engine/epilogue.hpp."""

    bias_bits: int
    slopes: bool
    offset_bits: int
    ramp_shifts: int  # how many

    @property
    def rounding_bytes(self) -> int:
        return 1 + ceil_div(self.offset_bits, 8) if self.offset_bits else 0

    def size_bytes(self, *, skips: bool) -> int:
        biases = ceil_div(self.bias_bits, 8) * (3 if skips else 1)
        return 2 + biases + (3 if self.slopes else 0) + self.rounding_bytes + (self.ramp_shifts > 1)


@functools.cache
def _mapping(sweep: Sweep, pixels: int, taps: int, banks: int) -> LaneMapping:
    distinct = banks // math.gcd(sweep.stride, banks) if sweep.stride else banks  # 0 repeats one column
    pixels = min(pixels, distinct, sweep.outputs)
    taps = min(taps, distinct - pixels + 1)
    wanted = {column * sweep.dilation for column in range(sweep.kernel)}
    for steps in range(1, sweep.kernel):
        for stride in (sweep.dilation, taps * sweep.stride):
            if wanted <= {step * stride + tap * sweep.stride for step in range(steps) for tap in range(taps)}:
                return LaneMapping(pixels, taps, steps, stride)
    return LaneMapping(pixels, 1, sweep.kernel, sweep.dilation)


@dataclass(frozen=True, kw_only=True)
class Array:
    pixels: int
    channels: int  # both of the input and of the output
    parts: int  # cycles in which a position's sums become codes
    taps: int  # of a depthwise kernel row, in a step
    slopes: bool  # whether negative sums have a multiplier of their own
    skips: bool  # whether it can leave out a kernel row that lies in the padding
    entry_bytes: int  # a power of two that holds an Entry
    fabric_pixels: int = 0  # lanes that multiply in LUTs
    turns: int = 1  # requantizers that share a shortcut's adder, which makes its drain so many times as long
    wraps: bool = False  # whether a position can go on from the end of a row into the next

    @classmethod
    def of(cls, program: Program, *, pixels: int, parts: int, turns: int = 1) -> "Array":
        kernels = [op.window.columns.kernel for op in program.operations if op.mode == Mode.DEPTHWISE]
        offset_bits = program.offset_bits if program.has_channel_roundings else 0
        entry = Entry(program.bias_bits, program.has_slopes, offset_bits, len(program.ramp_shifts))
        padded = any(any(op.padded_edges) for op in program.operations)
        max_bytes = min(_USUAL_ENTRY_BYTES + entry.rounding_bytes, program.channels**2)
        skips = padded and entry.size_bytes(skips=True) <= max_bytes
        array = cls(
            pixels=pixels,
            channels=program.channels,
            parts=parts,
            turns=turns,
            wraps=True,
            taps=min(max(kernels, default=1), _MAX_TAPS, program.channels // 2),
            slopes=entry.slopes,
            skips=skips,
            entry_bytes=1 << (entry.size_bytes(skips=skips) - 1).bit_length(),
        )
        return replace(array, wraps=any(array.mapping(op).wraps for op in program.operations))

    @property
    def read_lanes(self) -> int:
        return self.pixels + self.taps - 1

    @property
    def banks(self) -> int:
        return self.read_lanes | 1

    @property
    def multipliers(self) -> int:
        return self.pixels * self.channels**2

    @property
    def fabric_multipliers(self) -> int:
        return self.fabric_pixels * self.channels**2

    @property
    def requantizers(self) -> int:
        return self.pixels * self.channels // self.parts

    @property
    def shortcut_adders(self) -> int:
        return self.requantizers // self.turns

    @property
    def table_words(self) -> int:
        """Words of weights that hold one block's biases and multipliers."""
        return ceil_div(self.entry_bytes, self.channels)

    def mapping(self, operation: Operation) -> LaneMapping:
        key = self.pixels, self.taps, self.wraps
        if key not in operation.mappings:
            operation.mappings[key] = self._mapping(operation)
        mapping: LaneMapping = operation.mappings[key]
        return mapping

    def _mapping(self, operation: Operation) -> LaneMapping:
        sweep = operation.window.columns
        if (repeats := operation.shuffle.columns) > 1:  # neighbouring outputs are not neighbouring inputs
            if operation.shuffle.repeats and repeats.bit_count() == 1 and repeats <= self.pixels:
                return LaneMapping(self.pixels // repeats * repeats, 1, 1, 1, repeats)
            return LaneMapping(1, 1, 1, 1)
        if operation.mode == Mode.SUM_OF_PIXELS:
            return LaneMapping(1, self.pixels, ceil_div(sweep.kernel, self.pixels), self.pixels)
        taps = self.taps if operation.mode == Mode.DEPTHWISE else 1
        mapping = _mapping(sweep, self.pixels, taps, self.banks)
        return mapping._replace(wraps=self.wraps and self._may_wrap(operation, mapping))

    def _may_wrap(self, operation: Operation, mapping: LaneMapping) -> bool:
        """Whether lanes would idle, and could reach into one more row, each with a bank of its own."""
        (rows, columns), lanes, width = operation.window, mapping.pixels, operation.sources[0].first.width
        gap = (rows.stride - 1) * width
        splits = (
            {(lane * columns.stride + gap * (lane >= first)) % self.banks for lane in range(lanes)}
            for first in range(1, lanes)
        )
        return (
            operation.has_even_rows
            and mapping.taps == 1
            and columns.outputs > lanes
            and columns.outputs % lanes > 0
            and (lanes - 1) * columns.stride + columns.pad_after(width) <= width
            and (not gap or all(len(banks) == lanes for banks in splits))
        )

    def wraps_in(self, operation: Operation, rows: Any, columns: Any) -> Any:
        """Whether a pass over so many rows and columns of the output wraps. This and the next two take arrays too."""
        return self.mapping(operation).wraps & (columns == operation.output.width) & (rows > 1)

    def positions(self, operation: Operation, rows: Any, columns: Any) -> Any:
        """Of such a pass, in each output block."""
        lanes = self.mapping(operation).pixels
        apart, joined = rows * -(-columns // lanes), -(-rows * columns // lanes)
        return apart - self.wraps_in(operation, rows, columns) * (apart - joined)

    def edge_positions(self, operation: Operation, rows: Any, columns: Any) -> tuple[Any, Any]:
        """Those that lie wholly in its first row, and in its last."""
        lanes, wraps = self.mapping(operation).pixels, self.wraps_in(operation, rows, columns)
        row = -(-columns // lanes)
        last = -(-rows * columns // lanes) + (1 - rows) * columns // lanes
        return row - wraps, row - wraps * (row - last)

    def block_steps(self, operation: Operation) -> int:
        """For each position and input block."""
        return operation.window.rows.kernel * self.mapping(operation).column_steps

    def drain_cycles(self, operation: Operation) -> int:
        """The fewest from one position to the next. Each plane of the output takes the banks' write ports once."""
        return max(self.drain_parts(operation), operation.output.planes)

    def tail_cycles(self, operation: Operation) -> int:
        """After a pass's last step: the sums drain, and then each plane is written."""
        return self.drain_parts(operation) + operation.output.planes

    def drain_parts(self, operation: Operation) -> int:
        """Cycles in which its sums become codes."""
        return self.parts * self.turns if operation.shortcut else self.parts

    def position(
        self, operation: Operation, inputs: int, planes: int, shortcut_planes: int
    ) -> PositionCycles:
        """For so many input blocks. A block that drains by itself waits as a position does."""
        steps, drain = self.block_steps(operation) * planes, self.drain_cycles(operation)
        if operation.reducer and operation.reducer.drains_blocks:
            return PositionCycles((inputs - 1) * max(steps, drain) + steps, max(0, drain - steps))
        steps = inputs * steps + shortcut_planes
        return PositionCycles(steps, max(0, drain - steps))

    @property
    def staged_pixels(self) -> int:
        """That go from the map memory into a word of weights in one step."""
        return min(1 << self.pixels.bit_length() - 1, self.channels)

    @property
    def staging_steps(self) -> int:
        """For a word."""
        return self.channels // self.staged_pixels

    def skipped_edges(self, operation: Operation, inputs: Any) -> tuple[Any, Any]:
        """Top and bottom. Neither, if the shortened position would end before the last one's sums have drained.

        A pass has so many input blocks. If that is not all, another may have only one, and all must skip alike.
        """
        fewest = 1 + (inputs == operation.bundle_inputs) * (inputs - 1)
        remaining = fewest * (self.block_steps(operation) - self.mapping(operation).column_steps)
        top, bottom = (
            self.skips and edge and remaining >= self.drain_cycles(operation)
            for edge in operation.padded_edges
        )
        return top, bottom

    def block_words(self, operation: Operation, inputs: Any) -> Any:
        """Words of weights for one output block and so many input blocks."""
        return self.step_words(operation, inputs) + (self.table_words if operation.filter else 0)

    def step_words(self, operation: Operation, inputs: Any) -> Any:
        """The same without the table."""
        if not operation.filter:
            return inputs if operation.staging else 0 * inputs
        return -(-inputs * self.block_steps(operation) // operation.filter.steps_per_word)

    def block_addresses(self, map: Map, pixels: Any) -> Any:
        """That one block of so many of the map's pixels takes. Its planes follow one another."""
        return -(-pixels // self.banks) * map.planes

    def addresses(self, map: Map) -> int:
        """Of a whole map."""
        return int(map.blocks * self.block_addresses(map, map.height * map.width))
