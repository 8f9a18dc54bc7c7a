"""What a program asks of any engine: its word widths, its optional parts and its FIFOs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from convloom.network.geometry import ceil_div
from convloom.network.quantized import MULTIPLIER_BITS, PRODUCT_BITS, WIDE_BITS, Rounding, signed_bits
from convloom.planner.target.boards import Board
from convloom.planner.target.families import Family
from convloom.planner.target.memories import MAX_WORD_BITS, Memory, Place, scalar_bits
from convloom.planner.target.packing import dsp_packings
from convloom.planner.tiled import isa
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.ir.frame import CHUNK_BEATS, Frame
from convloom.planner.tiled.ir.program import NIBBLE_BITS, NO_SHUFFLE, Program, Reducer, Shortcut
from convloom.planner.tiled.isa import Combine, Mode, Reduction

SCHEDULE_BUS_BITS = 32
_MIN_FIELD_BITS = 26
# Depths of FIFOs, which let the other processes run ahead of the compute process or behind it.
COMPUTE_QUEUE_DEPTH, OTHER_QUEUE_DEPTH = 32, 8
LOAD_WORDS, WEIGHT_BEATS, STORE_POSITIONS = 64, 32, 32
_RESIZED_CHUNKS = 16
MAP_ADDRESS_BITS = 16  # of the deepest map memory

_MODE_PARTS = {
    Mode.DEPTHWISE: "depthwise_layers",
    Mode.MAX_OF_TAPS: "max_pools",
    Mode.SUM_OF_PIXELS: "global_pools",
}
_COMBINE_PARTS = {Combine.SUM: "sums", Combine.PRODUCT: "products", Combine.MAXIMUM: "maxima"}
_EXTRA_PARTS = {
    "planes": "maps of more than 8 bits",
    "spreads": "a shortcut that serves all channels",
    "fixed_shortcuts": "a shortcut that serves all pixels",
    "gates": "a product with a shortcut",
    "idle_lanes": "a reduction or a product over part of a block",
    "reductions": "a reduction over channels",
    "peaks": "a maximum over channels",
    "squares": "a sum of squares",
    "logarithms": "a logarithm",
    "staged_weights": "a product of two activations",
    "transposes": "a transpose",
}
# The optional parts by their names in the C++, and what each does.
PARTS = {
    "depthwise_layers": "a depthwise convolution",
    "max_pools": "a max pool",
    "global_pools": "a global average pool",
    "nibble_layers": "weights of 4 bits or fewer",
    "shuffles": "a pixel shuffle or a repeat",
    "slopes": "a slope for negative sums",
    "channel_roundings": "a shift for each channel",
    "lookups": "a lookup table",
    "ramps": "a ramp",
    "looks_up_first": "a table before a shortcut's adder",
    "shortcuts": "a shortcut's adder",
    "sums": "a sum in the Eltwise buffer",
    "products": "a product of branches",
    "maxima": "a maximum of branches",
    **_EXTRA_PARTS,
}
# The properties of a Datapath that may exceed what its program needs, and what each measures.
SIZES = {
    "weight_bits": "bits of a weight",
    "lowest_weight": "the most negative code as a weight",
    "result_value_bits": "bits of a result in memory",
    "out_bits": "bits of a stored code",
    "code_bits": "bits of a code",
    "shortcut_in_bits": "bits of a shortcut's code",
    "sum_bits": "bits of a sum",
    "bias_bits": "bits of a bias",
    "max_drop": "bits dropped from a sum before it is scaled",
    "shifts": "shifts of the requantizer",
    "offset_bits": "bits of a rounding's offset",
    "tie_bits": "bits that tell a tie",
    "branch_bits": "bits of a scaled branch",
    "shortcut_shifts": "shifts behind a shortcut's adder",
    "shortcut_bits": "bits of a sum with a shortcut",
    "lookup_depth": "entries of a lookup table",
    "lookup_bits": "bits of a lookup table's entry",
    "ramp_in_bits": "bits of a ramp's input",
    "ramp_out_bits": "bits of a ramp's result",
    "ramp_shifts": "shifts of a ramp",
    "total_bits": "bits of a reduction's total",
    "runs": "maps read in one pass",
    "field_bits": "bits of an instruction's field",
}


def _code_bits(roundings: Iterable[Rounding]) -> int:
    return max([2, *(signed_bits(rounding.low, rounding.high) for rounding in roundings)])


class EngineFifo(NamedTuple):
    name: str
    beat: str  # its type in C++
    bits: int
    depth: int


@dataclass(frozen=True, eq=False)
class Datapath:
    """The word widths and the optional parts that a program needs on a board, unless they are `given`."""

    program: Program
    board: Board
    lookup_slots: int = 1  # the tables that the engine holds at once
    given: Mapping[str, Any] = field(default_factory=dict)  # any of SIZES, and "parts"

    def __post_init__(self) -> None:
        vars(self).update(self.given)  # where a cached property looks first

    def with_frame(self, frame: Frame) -> "Datapath":
        """For the same operations."""
        sizes = {name: getattr(self, name) for name in (*SIZES, "parts")}
        return replace(self, program=replace(self.program, frame=frame), given=sizes)

    @property
    def family(self) -> Family:
        return self.board.family

    @property
    def value_bits(self) -> int:
        """Of a code of a map in external memory."""
        return scalar_bits(self.program.map_bits)

    @property
    def map_bus_bits(self) -> int:
        return self.program.channels * self.value_bits

    @cached_property
    def result_value_bits(self) -> int:
        return scalar_bits(max((result.bits for result in self.program.results), default=2))

    @property
    def result_bus_bits(self) -> int:
        return min(self.board.bus_bits, self.program.channels * self.result_value_bits)

    @property
    def result_beats(self) -> int:
        """Bus words for a map word."""
        return self.program.channels * self.result_value_bits // self.result_bus_bits

    @cached_property
    def out_bits(self) -> int:
        wide_bits = 2 * isa.PLANE_BITS if self.has_planes else 0
        return max(self.program.map_bits, wide_bits, *(result.bits for result in self.program.results))

    @cached_property
    def parts(self) -> frozenset[str]:
        """The optional ones that are built, as keys of PARTS."""
        operations, shortcuts = self.program.operations, self._shortcuts
        modes, kinds = {op.mode for op in operations}, {reducer.kind for reducer in self._reducers}
        combines = {op.combine for op in operations if op.branches > 1}
        needed = {
            **{name: mode in modes for mode, name in _MODE_PARTS.items()},
            **{name: combine in combines for combine, name in _COMBINE_PARTS.items()},
            "nibble_layers": min(self._filter_bits, default=8) <= NIBBLE_BITS,
            "shuffles": any(op.shuffle != NO_SHUFFLE for op in operations),
            "slopes": self.program.has_slopes,
            "channel_roundings": self.program.has_channel_roundings,
            "lookups": any(op.lookup is not None for op in operations),
            "ramps": any(op.ramp for op in operations),
            "looks_up_first": any(shortcut.follows_lookup for shortcut in shortcuts),
            "shortcuts": bool(shortcuts),
            "planes": any(map.planes > 1 for map in self.program.makers),
            "spreads": any(shortcut.spread for shortcut in shortcuts),
            "fixed_shortcuts": any(shortcut.stays for shortcut in shortcuts),
            "gates": any(shortcut.gates for shortcut in shortcuts),
            "idle_lanes": any(op.idle_lanes for op in operations),
            "reductions": bool(kinds),
            "peaks": Reduction.PEAK in kinds,
            "squares": Reduction.TOTAL_OF_SQUARES in kinds,
            "logarithms": any(reducer.is_logarithmic for reducer in self._reducers),
            "staged_weights": any(op.staging for op in operations),
            "transposes": any(op.transposes for op in operations),
        }
        return frozenset(name for name in PARTS if needed[name])

    @property
    def has_planes(self) -> bool:
        return "planes" in self.parts

    @property
    def reducers(self) -> bool:
        return "reductions" in self.parts

    @property
    def _reducers(self) -> list[Reducer]:
        return [op.reducer for op in self.program.operations if op.reducer]

    @cached_property
    def total_bits(self) -> int:
        return max([2, *(reducer.total_bits for reducer in self._reducers)])

    @cached_property
    def extra_parts(self) -> dict[str, bool]:
        """Those that read isa.ExtraFields, and whether each is built."""
        return {name: name in self.parts for name in _EXTRA_PARTS}

    @cached_property
    def has_extras(self) -> bool:
        return any(self.extra_parts.values())

    @cached_property
    def combines(self) -> set[Combine]:
        return {combine for combine, name in _COMBINE_PARTS.items() if name in self.parts}

    @cached_property
    def modes(self) -> set[Mode]:
        """The optional ones."""
        return {mode for mode, name in _MODE_PARTS.items() if name in self.parts}

    @cached_property
    def code_bits(self) -> int:
        return max(self.out_bits, _code_bits(self._roundings))

    @cached_property
    def tie_bits(self) -> int:
        return max(rounding.tie_bits for rounding in self._roundings)

    @property
    def _roundings(self) -> list[Rounding]:
        roundings = [epilogue.rounding for op in self.program.operations for epilogue in op.epilogues]
        roundings += [op.ramp.rounding for op in self.program.operations if op.ramp]
        return roundings + [shortcut.rounding for shortcut in self._shortcuts]

    @cached_property
    def sum_bits(self) -> int:
        """One step's share of a high plane may just exceed a short sum, which the low plane's brings back."""
        operations, share_bits = self.program.operations, WIDE_BITS + 8 + self.program.channels.bit_length()
        shares = (min(op.sum_bits + 1, share_bits) for op in operations if op.planes > 1)
        shortcut_bits = self.shortcut_in_bits + (self.shortcut_in_bits > self.program.map_bits)
        return max(shortcut_bits, *shares, *(op.sum_bits for op in operations))

    @cached_property
    def shortcut_in_bits(self) -> int:
        is_wide = any(op.shortcut_steps > 1 for op in self.program.operations)
        return WIDE_BITS if is_wide else self.program.map_bits

    @property
    def shortcuts(self) -> bool:
        return "shortcuts" in self.parts

    @property
    def _shortcuts(self) -> list[Shortcut]:
        return [op.shortcut for op in self.program.operations if op.shortcut]

    @cached_property
    def shortcut_shifts(self) -> range:
        shifts = [shortcut.rounding.shift for shortcut in self._shortcuts]
        return range(min(shifts), max(shifts) + 1) if shifts else range(0)

    @cached_property
    def shortcut_bits(self) -> int:
        """Of a sum with a shortcut, before its shift."""
        reaches = [
            abs(one.rounding.offset)
            + (abs(one.own_factor) + (one.gates << self.shortcut_in_bits - 1) << one.own_bits - 1)
            + (abs(one.factor) << self.shortcut_in_bits - 1)
            for one in self._shortcuts
        ]
        return max(max(reaches, default=0).bit_length(), self.shortcut_shifts.stop, 1) + 1

    @cached_property
    def branch_bits(self) -> int:
        """Of an Eltwise layer's result so far, between two branches."""
        bits = [2]
        for op in self.program.operations:
            if op.branches > 1:
                spread = ((op.branches - 1) if op.combine == Combine.SUM else 2) - 1
                scaled = op.sum_bits + MULTIPLIER_BITS + spread.bit_length()
                bits.append(PRODUCT_BITS if op.combine == Combine.PRODUCT else scaled)
        return max(bits)

    @cached_property
    def _filter_bits(self) -> set[int]:
        operations = self.program.operations
        return {op.filter.bits if op.filter else 8 for op in operations if op.filter or op.staging}

    @cached_property
    def weight_bits(self) -> int:
        return max(self._filter_bits, default=8)

    @cached_property
    def lowest_weight(self) -> bool:
        """Whether any is the most negative code, as only an imported or a transposed one can be."""
        if any(op.staging and not op.staging.clamps for op in self.program.operations):
            return True
        filters = (op.filter for op in self.program.operations if op.filter)
        return any(filter.weights.min() == -(1 << (self.weight_bits - 1)) for filter in filters)

    @property
    def nibbles(self) -> bool:
        return "nibble_layers" in self.parts

    @property
    def shuffles(self) -> bool:
        return "shuffles" in self.parts

    @cached_property
    def lookup_depth(self) -> int:
        return max((len(op.lookup) for op in self.program.operations if op.lookup is not None), default=0)

    @property
    def lookup_tables(self) -> int:
        return len({id(op.lookup) for op in self.program.operations if op.lookup is not None})

    @cached_property
    def lookup_bits(self) -> int:
        tables = (op.lookup for op in self.program.operations if op.lookup is not None)
        return max([2, *(signed_bits(table.min(), table.max()) for table in tables)])

    @cached_property
    def ramp_in_bits(self) -> int:
        return _code_bits(op.epilogues[0].rounding for op in self.program.operations if op.ramp)

    @cached_property
    def ramp_out_bits(self) -> int:
        return _code_bits(op.ramp.rounding for op in self.program.operations if op.ramp)

    @cached_property
    def ramp_shifts(self) -> range:
        return self.program.ramp_shifts

    @cached_property
    def bias_bits(self) -> int:
        return self.program.bias_bits

    @cached_property
    def offset_bits(self) -> int:
        """Of an offset in a channel's table entry, or 0 if every pass has one shift and one offset."""
        return self.program.offset_bits if "channel_roundings" in self.parts else 0

    @property
    def lookup_place(self) -> Place:
        return Place.BRAM if self.lookup_slots * self.lookup_depth > self.family.lut.ram.words else Place.LUTS

    @cached_property
    def shifts(self) -> range:
        shifts = [epilogue.shifts for op in self.program.operations for epilogue in op.epilogues]
        return range(min(each.min() for each in shifts), max(each.max() for each in shifts) + 1)

    @cached_property
    def max_drop(self) -> int:
        return max(epilogue.drop_bits for op in self.program.operations for epilogue in op.epilogues)

    @cached_property
    def runs(self) -> int:
        return max(len(op.sources[0].runs) if op.reads_all else 1 for op in self.program.operations)

    @cached_property
    def pass_instructions(self) -> int:
        return isa.pass_instructions(self.runs, has_extras=self.has_extras)

    @property
    def dispatch_cycles(self) -> int:
        """To dispatch a pass's own instructions. No pass is shorter."""
        return self.pass_instructions * (isa.INSTRUCTION_FIELDS + 1)

    @cached_property
    def field_bits(self) -> int:
        biases = [
            epilogue.bias for op in self.program.operations if not op.filter for epilogue in op.epilogues
        ]
        return max([_MIN_FIELD_BITS, *(signed_bits(bias.min(), bias.max()) for bias in biases)])

    @cached_property
    def packing(self) -> tuple[int, int]:
        """The shift, and the longest chain that divides a block; 0 if not even one packed product fits."""
        bits = self.weight_bits, self.program.map_bits
        shift, chain = dsp_packings(self.family.dsp, *bits, self.lowest_weight).outputs
        return shift, min(self.program.channels, 1 << chain.bit_length() >> 1)

    def buffer_bits(self, partials: bool) -> int:
        return max(self.branch_bits, self.sum_bits if partials else 0)

    def weight_bus_bits(self, ports: int) -> int:
        return min(self.board.bus_bits, 8 * self.program.channels**2 // ports)

    def slice_beats(self, ports: int) -> int:
        """Cycles in which the ports bring a word of weights."""
        return 8 * self.program.channels**2 // ports // self.weight_bus_bits(ports)

    def map_memory(self, array: Array, depth: int) -> Memory:
        return Memory("ram", depth, array.channels * self.program.map_bits, array.banks)

    @property
    def ring_slices(self) -> int:
        """The memories that hold a word of weights between them. A wide one wastes the least of its last block."""
        return ceil_div(8 * self.program.channels**2, MAX_WORD_BITS)

    def ring_memory(self, depth: int) -> Memory:
        return Memory("ram", depth, 8 * self.program.channels**2 // self.ring_slices, self.ring_slices)

    def buffer_memory(self, array: Array, partials: bool, depth: int) -> Memory:
        return Memory("ram", depth, array.requantizers * self.buffer_bits(partials))

    def queues(self, ports: int) -> dict[str, int]:
        """The processes that take instructions, as the schedule numbers them, and how many fields each one gets."""
        planes = (port.name for port in self.program.frame.ports)
        names = "compute", "serialize", "write", "address", "maps", "rearrange", *planes
        narrow: dict[str, type[isa.Fields]] = {"serialize": isa.StoreFields, "rearrange": isa.RearrangeFields}
        narrow |= {f"weights{port}": isa.BurstFields for port in range(ports)}
        if camera := self.program.frame.camera:
            narrow |= dict.fromkeys((*camera.planes, "resize"), isa.ResizeFields)
        widths = {name: len(fields.meanings()) for name, fields in narrow.items()}
        return dict.fromkeys(names, isa.INSTRUCTION_FIELDS) | widths

    def _queue(self, name: str, fields: int) -> EngineFifo:
        depth = COMPUTE_QUEUE_DEPTH if name == "compute" else OTHER_QUEUE_DEPTH
        return EngineFifo(f"{name}_queue", f"Instruction<Engine, {fields}>", fields * self.field_bits, depth)

    def fifos(self, array: Array, ports: int) -> list[EngineFifo]:
        """Those behind a port hold a burst's latency, or a pass's start and end."""
        frame, channels = self.program.frame, array.channels
        planes = [port.name for port in frame.ports]
        weights = [f"weights{port}" for port in range(ports)]
        word_bits = channels * self.program.map_bits
        chunk_bits = frame.chunk_pixels * frame.pixel_values * frame.bits
        frame_bits = frame.load_pixels * word_bits
        load_bits = frame_bits + max(1, (array.banks - 1).bit_length()) + MAP_ADDRESS_BITS + 1
        return [
            *(self._queue(name, fields) for name, fields in self.queues(ports).items()),
            *(
                EngineFifo(f"{plane}_chunks", "FramePort::Out", frame.plane_lanes * frame.bits, CHUNK_BEATS)
                for plane in planes
            ),
            *[EngineFifo("resized", "Frame::Chunk", chunk_bits, _RESIZED_CHUNKS)] * bool(frame.camera),
            EngineFifo("frame_words", "Engine::FrameWords", frame_bits, 2),
            EngineFifo("map_words", "Engine::MapWord", word_bits, 2),
            EngineFifo("loads", "Load<Engine>", load_bits, LOAD_WORDS),
            *(
                EngineFifo(f"{name}_beats", "Engine::WeightBeat", self.weight_bus_bits(ports), WEIGHT_BEATS)
                for name in weights
            ),
            EngineFifo(
                "positions", "Engine::Position", array.pixels * channels * self.out_bits, STORE_POSITIONS
            ),
            EngineFifo("codes", "Engine::Codes", channels * self.out_bits, 2),
        ]

    def pass_overhead(self, array: Array) -> int:
        """Cycles between two passes, in which the pipeline drains."""
        return (
            17
            + max(self.packing[1], 1)
            + (3 if self.lookup_depth else 0)
            + (3 if self.ramp_shifts else 0)
            + (5 if self.shortcuts else 0)
            + (4 if self.reducers else 0)
        )
