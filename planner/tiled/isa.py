"""The engine's instruction set: every field and every enumeration, with its meaning.

An instruction is the number of a queue and seven fields. The fields are sent in the order in which they stand here,
and hls/engine/isa.hpp is generated from this file, comments included. No field has a default, so none can be forgotten.
"""

import dataclasses
import enum
import functools
from collections.abc import Iterator
from typing import Annotated, Any, Self, dataclass_transform, get_args

from convloom.network.geometry import ceil_div

INSTRUCTION_FIELDS = 7
OFFSET_LOW_BITS = 24
SHIFT_FIELD_BITS = 6
PLANE_BITS = 8  # of each half of a wide code
MAX_RUNS = 12  # maps that one pass can read; a wider Concat is copied into one


class Mode(enum.IntEnum):
    """What the array does in a step. The last three leave the multipliers idle, for pooling and copies."""

    DENSE = 0
    DEPTHWISE = 1
    SUM_OF_TAPS = 2
    MAX_OF_TAPS = 3
    SUM_OF_PIXELS = 4


class Tag(enum.IntEnum):
    """A pass's place among the branches. The first and middle write the Eltwise buffer; the middle and last read it."""

    ONLY_BRANCH = 0
    FIRST_BRANCH = 1
    MIDDLE_BRANCH = 2
    LAST_BRANCH = 3

    @classmethod
    def of(cls, index: int, count: int) -> "Tag":
        if index == 0:
            return cls.ONLY_BRANCH if count == 1 else cls.FIRST_BRANCH
        return cls.LAST_BRANCH if index == count - 1 else cls.MIDDLE_BRANCH


class Combine(enum.IntEnum):
    """What the Eltwise buffer holds. Partial sums are those of a convolution's input-channel tiles."""

    SUM = 0
    MAXIMUM = 1
    PRODUCT = 2
    PARTIAL_SUMS = 3


class Reduction(enum.IntEnum):
    """What each pixel makes of all its channels."""

    NO_REDUCTION = 0
    TOTAL = 1
    PEAK = 2
    TOTAL_OF_SQUARES = 3


class Destination(enum.IntEnum):
    """Of a write. Each is a bit of its own."""

    TO_MAP = 0
    TO_RESULTS = 1
    TO_WIDE_MAP = 2


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Fields:
    """A member is an integer or more Fields, annotated with its meaning. Fields without one are only a section."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    def values(self) -> list[int]:
        values: list[int] = []
        for member in vars(self).values():
            values += member.values() if isinstance(member, Fields) else [member]
        return values

    @classmethod
    @functools.cache
    def meanings(cls) -> dict[str, str]:
        """By name, in the order of values(). The fields of a member that has a meaning begin with its name."""
        meanings = {}
        for name, kind, meaning in cls._members():
            if not issubclass(kind, Fields):
                meanings[name] = meaning
            elif meaning:
                meanings |= {f"{name}_{part}": f"{meaning}: {text}" for part, text in kind.meanings().items()}
            else:
                meanings |= kind.meanings()
        return meanings

    @classmethod
    @functools.cache
    def unused(cls) -> Self:
        """All zeros."""
        return cls(
            **{name: kind.unused() if issubclass(kind, Fields) else 0 for name, kind, _ in cls._members()}
        )

    @classmethod
    def _members(cls) -> Iterator[tuple[str, Any, str]]:
        for member in dataclasses.fields(cls):
            kind, meaning = get_args(member.type) or (member.type, "")
            yield member.name, kind, meaning


class Column(Fields):
    offset: Annotated[int, "divided by kBanks"]
    bank: Annotated[int, "the remainder"]


class MapAddress(Fields):
    address: Annotated[int, "the first pixel's address"]
    bank: Annotated[int, "its bank"]
    block_step: Annotated[int, "addresses from block to block"]
    row_step: Annotated[Column, "pixels from row to row"]


class RoundingFields(Fields):
    offset_high: Annotated[int, "what is added before the shift, above kOffsetLowBits"]
    offset_low: Annotated[int, "its other bits"]
    shift: Annotated[int, "from bit 0: kShiftFieldBits of shift, ties' parity, ties' mask"]
    low: Annotated[int, "the clamp's lower bound"]
    high: Annotated[int, "its upper bound"]


class RateFields(Fields):
    count: Annotated[int, "how many"]
    idle: Annotated[int, "the idle cycles spread among them"]


class Addressing(Fields):
    """Counts and addresses, which the engine narrows to kCountBits."""

    mode: Annotated[int, "a Mode"]
    out_blocks: Annotated[int, "the number of output blocks"]
    last_row: Annotated[int, "output rows, less one"]
    columns: Annotated[int, "output columns"]
    last_run: Annotated[int, "runs, less one"]
    last_kernel_row: Annotated[int, "kernel rows, less one"]
    last_kernel_column: Annotated[int, "steps in a kernel row, less one"]
    drain_wait: Annotated[int, "steps to wait after a position that is shorter than its sums take to drain"]

    block_size: Annotated[int, "addresses of an input block"]
    block_advance: Annotated[int, "addresses by which the input moves on with each output block"]
    pixels: Annotated[Column, "the pixels of an input block, outside which is padding"]
    row_origin: Annotated[Column, "the first pixel of the first input row"]
    row_step: Annotated[Column, "input pixels from one output row to the next"]
    kernel_row_step: Annotated[Column, "input pixels from one kernel row to the next"]
    origin: Annotated[Column, "the first input column"]
    lane_step: Annotated[Column, "input columns from one pixel lane to the next"]
    lane_repeats: Annotated[
        int, "neighbouring lanes that share such a step, and read one pixel; a power of two"
    ]
    position_step: Annotated[Column, "input columns from one position to the next"]
    wraps_rows: Annotated[int, "whether a row's last position goes on into the next row"]
    wrap_step: Annotated[Column, "input columns from that position to the next, which are not above 0"]
    out_wrap_step: Annotated[Column, "the same in output columns"]
    wrap_gap: Annotated[Column, "the input pixels that it leaves out between the two rows"]
    kernel_step: Annotated[Column, "input columns from one step of a kernel row to the next"]
    width: Annotated[Column, "the input's columns, outside which is padding"]
    read_lanes: Annotated[int, "the pixels that a step reads"]

    last_row_phase: Annotated[int, "a pixel shuffle's output rows for each input row, less one"]
    row_phase_step: Annotated[int, "input addresses from one of them to the next"]
    last_column_phase: Annotated[int, "its output columns for each input column, less one"]
    column_phase_step: Annotated[int, "input addresses from one of them to the next"]

    skips_top: Annotated[int, "whether the first output row skips the first kernel row, which is padding"]
    skips_bottom: Annotated[int, "whether the last skips the last"]
    skipped_words: Annotated[int, "the words of weights of a kernel row"]

    has_shortcut: Annotated[int, "whether each position first reads the other branch of a sum"]
    shortcut: Annotated[MapAddress, "that branch"]
    stores: Annotated[int, "whether the codes go to external memory, and not to the map memory"]
    out: Annotated[MapAddress, "the output, if on chip"]
    pixel_lanes: Annotated[int, "the pixels of a position"]

    weight_address: Annotated[int, "the pass's first word in the weight ring"]
    nibbles: Annotated[int, "whether a word holds two steps' weights, and not one's"]
    table_words: Annotated[int, "words of biases and multipliers before each output block's weights"]


class ShortcutSum(Fields):
    own_factor: Annotated[int, "in the sum with the shortcut, the multiplier of the pass's own code"]
    shortcut_factor: Annotated[int, "that of the shortcut's code"]
    sum: Annotated[RoundingFields, "that sum's rounding"]


class WorkFields(Fields):
    """Unused in a pass that only waits for data."""

    fill: Annotated[int, "the code of padding"]
    addressing: Addressing
    tag: Annotated[int, "a Tag"]
    combine: Annotated[int, "a Combine"]
    buffer_address: Annotated[int, "the pass's first word in the Eltwise buffer"]
    bias: Annotated[int, "of all channels, in a pass without weights"]
    multiplier: Annotated[int, "likewise"]
    drop: Annotated[int, "the low bits that a sum loses before it is multiplied"]
    code: Annotated[RoundingFields, "the rounding to codes"]
    shortcut_sum: ShortcutSum
    lookup_slot: Annotated[
        int, "bit 0: whether the codes are addresses in a lookup table; above it, its slot"
    ]
    ramp_high: Annotated[int, "the highest code of a ramp, or 0 if the table is none"]
    ramp_offset: Annotated[int, "what a ramp adds before its last shift"]
    lookup_entries: Annotated[int, "the entries of a new lookup table, which follow the pass's instructions"]
    step: Annotated[RateFields, "the loop nest's iterations"]


class PassFields(Fields):
    """For compute: one pass, in several instructions. Addresses count words of a bank of the map memory."""

    iterations: Annotated[int, "of the pipelined loop; at least kPassInstructions"]
    work: WorkFields
    load: Annotated[RateFields, "the loads of the map memory that arrive for later passes"]
    weight: Annotated[RateFields, "the beats of weights that arrive for later passes"]
    ring_write_address: Annotated[int, "where in the weight ring those go"]


class RunFields(Fields):
    """After a pass's own fields, for each run."""

    run_address: Annotated[int, "its first block's address"]
    run_last_block: Annotated[int, "its blocks, less one"]


class ExtraFields(Fields):
    """After the runs, and only in an engine with wide maps, reductions, broadcasts or products of activations."""

    plane_step_in: Annotated[int, "addresses from a wide input's low plane to its high one, or 0"]
    high_fill: Annotated[int, "the padding of that high plane"]
    plane_step_out: Annotated[int, "the same step for the output; if that is stored, whether it is wide"]
    shortcut_plane_step: Annotated[int, "the same step for the shortcut"]
    shortcut_spreads: Annotated[int, "whether the shortcut's last channel stands for all of them"]
    shortcut_stays: Annotated[int, "whether its one pixel stands for all of them"]
    shortcut_gates: Annotated[int, "whether it multiplies the pass's code"]
    lanes_idle: Annotated[int, "the last input block's lanes that count as padding"]
    reduction: Annotated[int, "a Reduction"]
    drains_blocks: Annotated[int, "whether each input block goes through the requantizers by itself"]
    takes_logarithm: Annotated[int, "whether the reduction's result is its logarithm"]
    stages: Annotated[int, "whether the pass only copies its input to the weight ring, a word for each block"]
    clamps_staged: Annotated[int, "whether -128 then becomes -127"]
    reads_identity: Annotated[int, "whether the input is the identity matrix, and no map"]
    diagonal_origin: Annotated[
        int, "that matrix's first column, counted from the first input block's first lane"
    ]


class BurstFields(Fields):
    """For read_weights: one burst."""

    burst_words: Annotated[int, "its length, in words of the bus"]
    first_word: Annotated[int, "its address"]


class TransferFields(BurstFields):
    """For read_bursts and write_bursts: that burst, repeated over planes of lines."""

    lines: Annotated[int, "bursts in a plane"]
    line_step: Annotated[int, "words from one to the next"]
    planes: Annotated[int, "the number of planes"]
    plane_step: Annotated[int, "words from one to the next"]
    destination: Annotated[int, "of a write: a Destination"]


class LoadFields(Fields):
    """For address_words: a tile on its way into the map memory."""

    loads: Annotated[int, "its map words, or as many of the frame's as come in one beat"]
    from_frame: Annotated[int, "whether they come from rearrange, and not from the maps port"]
    load_address: Annotated[int, "where the first goes"]
    last_load: Annotated[int, "the loads of one vector of a block, less one"]
    last_vector: Annotated[int, "the words that come for each pixel, less one"]
    vector_step: Annotated[int, "addresses from one of them to the next"]


class StoreFields(Fields):
    """For serialize: a pass's codes on their way to external memory."""

    store_words: Annotated[int, "its map words"]
    last_store_column: Annotated[int, "its columns, or if the pass wraps a block's pixels, less one"]
    last_store_lane: Annotated[int, "the pixels of a position, less one"]


class RearrangeFields(Fields):
    """For rearrange: some rows of the frame."""

    rearrange_cycles: Annotated[int, "the iterations that they take"]
    rows_above: Annotated[int, "the rows of padding that their kernels start with"]
    rows_inside: Annotated[int, "the picture's rows that follow"]
    continues_strip: Annotated[int, "whether the line buffer already holds the rows before those"]


class ResizeFields(Fields):
    """For resize_strips, and without those in the border for read_rows: the steps that make some rows of the frame."""

    row_steps: Annotated[int, "how many"]
    first_row_step: Annotated[int, "the first one's number"]


ENUMERATIONS = Mode, Tag, Combine, Reduction, Destination
FORMATS = (
    PassFields,
    RunFields,
    ExtraFields,
    BurstFields,
    TransferFields,
    LoadFields,
    StoreFields,
    RearrangeFields,
    ResizeFields,
)


def pass_instructions(runs: int, *, has_extras: bool = False) -> int:
    parts: list[type[Fields]] = [PassFields, *[RunFields] * runs, *[ExtraFields] * has_extras]
    return ceil_div(sum(len(part.meanings()) for part in parts), INSTRUCTION_FIELDS)
