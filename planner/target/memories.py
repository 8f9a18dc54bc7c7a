"""What a memory or a bus adapter costs. docs/cost-models.md has the error against real reports."""

import enum
import functools
import math
from typing import Literal, NamedTuple

from convloom.network.geometry import ceil_div
from convloom.planner.target.bursts import MAX_BURST_WORDS, OUTSTANDING_BURSTS
from convloom.planner.target.families import Family
from convloom.planner.target.logic import cost, multiplexer
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import (
    ARGUMENT_BIT,
    BLOCK_RAM_BIT,
    BRAM18,
    CONTROL_REGISTERS,
    FIFO,
    FIFO_ADDRESS_BIT,
    NOTHING,
    RAM_LUT,
    READ_ADAPTER,
    REGISTER_BIT,
    ROM_LUT,
    URAM,
    WRITE_ADAPTER,
    Tally,
)

MAX_WORD_BITS = 4096  # Vitis HLS refuses a wider word

# A RAM needs a few cycles between a write and the read that depends on it. Shallower ones are registers.
MIN_RAM_WORDS = 4
_MIN_BLOCK_WORDS = 16
_MIN_URAM_WORDS = 128
_POINTER_BITS, _SCALAR_BITS = 64, 32
_STORAGE_TYPES = {"rom": "rom_1p", "ram": "ram_s2p", "fifo": "fifo"}  # as the kernels bind them
_TWO_PORT_TYPES = "fifo", "ram_s2p", "ram_2p", "ram_t2p", "rom_2p"


class Place(enum.StrEnum):
    REGISTERS = "registers"  # for a ROM: constants
    LUTS = "luts"
    BRAM = "bram"
    URAM = "uram"


class Memory(NamedTuple):
    kind: Literal["rom", "ram", "fifo"]
    words: int
    bits: int  # of one bank's word
    banks: int = 1
    spare_bits: int = 0  # of a ROM's word, which only repeat signs. A block holds them, and logic does not
    needs_block: bool = False  # of a ROM


def scalar_bits(bits: int) -> int:
    """The native word that holds a value, in a ROM or on the bus."""
    return max(8, 1 << (bits - 1).bit_length())


def bram18_blocks(family: Family, words: int, bits: int, storage_type: str) -> int:
    """Blocks for one bank. The depth is rounded up to a power of two, which sets each block's shape.

    `storage_type` is that of `bind_storage`.
    """
    shapes, depth = family.block_ram.shapes, 1 << (words - 1).bit_length()
    block_words, block_bits = min((shape for shape in shapes if shape[0] >= depth), default=max(shapes))
    if storage_type in _TWO_PORT_TYPES:
        block_bits = min(block_bits, family.block_ram.max_two_port_bits)
    return ceil_div(bits, block_bits) * ceil_div(depth, block_words)


def uram_blocks(family: Family, words: int, bits: int) -> int:
    """On a chip that has none, one stands for however many it would take."""
    uram = family.uram
    return ceil_div(bits, uram.bits) * ceil_div(words, uram.words) if uram else 1


def _bank_in_luts(family: Family, memory: Memory) -> Tally:
    """A column of LUTs holds as many words as one LUT does, and multiplexers join the columns."""
    lut, words, bits = family.lut, memory.words, memory.bits - memory.spare_bits
    if memory.kind == "rom":
        # A few words allow only so many different bits, and those that are alike are one LUT.
        patterns = 2.0 ** min(words, lut.rom_words)
        columns, distinct = ceil_div(words, lut.rom_words), -patterns * math.expm1(-bits / patterns)
        return ROM_LUT * (columns * distinct) + multiplexer(family, ceil_div(columns, lut.joined_luts), bits)
    if words <= lut.fifo_words < lut.ram.words:
        return RAM_LUT * (lut.ram.luts * ceil_div(bits, 2 * lut.ram.bits))
    columns = ceil_div(words, lut.ram.words)
    return RAM_LUT * (columns * lut.ram.luts * ceil_div(bits, lut.ram.bits)) + multiplexer(
        family, columns, bits
    )


def _fifo_control(words: int) -> Tally:
    return FIFO + FIFO_ADDRESS_BIT * (words - 1).bit_length()


def memory_tally(family: Family, memory: Memory, place: Place) -> Tally:
    kind, words, bits, banks, *_ = memory
    around_blocks = BLOCK_RAM_BIT * (0 if kind == "rom" else bits)
    match place:
        case Place.REGISTERS:
            bank = (
                NOTHING if kind == "rom" else REGISTER_BIT * (words * bits) + multiplexer(family, words, bits)
            )
        case Place.BRAM:
            bank = BRAM18 * bram18_blocks(family, words, bits, _STORAGE_TYPES[kind]) + around_blocks
        case Place.URAM:
            bank = URAM * uram_blocks(family, words, bits) + around_blocks
        case Place.LUTS:
            bank = _bank_in_luts(family, memory)
    return bank * banks + (_fifo_control(words) if kind == "fifo" else NOTHING)


@functools.lru_cache(maxsize=1 << 16)
def memory_cost(family: Family, memory: Memory, place: Place) -> Resources:
    return cost(family, memory_tally(family, memory, place))


@functools.lru_cache(maxsize=1 << 16)
def placements(family: Family, memory: Memory) -> dict[Place, Resources]:
    """Where a memory can go, and what it costs there. URAM cannot be preloaded, so no ROM goes there."""
    if memory.kind != "fifo" and memory.words < (2 if memory.kind == "rom" else MIN_RAM_WORDS):
        places = [Place.REGISTERS]
    elif memory.needs_block:
        places = [Place.BRAM]
    elif memory.words < _MIN_BLOCK_WORDS:
        places = [Place.LUTS]
    else:
        places = [Place.LUTS, Place.BRAM]
        if family.uram and memory.kind != "rom" and memory.words >= _MIN_URAM_WORDS:
            places.append(Place.URAM)
    return {place: memory_cost(family, memory, place) for place in places}


def max_rom_bits(family: Family, budget: Resources) -> int:
    """What a budget would hold if it went to ROMs alone, and wasted nothing."""
    block_bits = max(words * bits for words, bits in family.block_ram.shapes)
    return budget.bram18 * block_bits + budget.lut * family.lut.rom_words


def adapter_blocks(family: Family, bus_bits: int) -> int:
    return ceil_div(bus_bits, family.block_ram.adapter_bits)


def adapter(family: Family, bus_bits: int, *, writes: bool) -> Tally:
    """Of an m_axi port that works in one direction, with the default bursts, and the register for its address."""
    buffer = BRAM18 * adapter_blocks(family, bus_bits) + BLOCK_RAM_BIT * bus_bits
    buffer += _fifo_control(MAX_BURST_WORDS * OUTSTANDING_BURSTS)
    return (WRITE_ADAPTER if writes else READ_ADAPTER) + buffer + ARGUMENT_BIT * _POINTER_BITS


CONTROL_SLAVE = CONTROL_REGISTERS + ARGUMENT_BIT * _SCALAR_BITS  # with the frame count
