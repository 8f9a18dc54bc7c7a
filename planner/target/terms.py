"""The things that a design is made of, and tallies of them.

Each part of a design counts its things: `ADDER_BIT * 32 + PROCESS`. A family's file gives the LUTs and flip-flops of
each, under `prices`, and `python -m benchmarks.fit` finds those. logic.py prices a tally.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Price(NamedTuple):
    luts: float
    flip_flops: float


class Tally:
    """How many of each term, by name: numbers, or arrays for many designs at once. It is never changed."""

    __slots__ = ("counts",)

    def __init__(self, counts: dict[str, Any]) -> None:
        self.counts = counts

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.counts.copy()
        for name, count in other.counts.items():
            counts[name] = counts.get(name, 0) + count
        return Tally(counts)

    def __mul__(self, times: float) -> "Tally":
        return Tally({name: count * times for name, count in self.counts.items()})

    def times(self, counts: Any) -> "Tally":
        """The same, where `counts` may be an array."""
        return Tally({name: count * counts for name, count in self.counts.items()})

    def __repr__(self) -> str:
        return f"Tally({self.counts})"


NOTHING = Tally({})
# What each term takes by its structure, with LUTs of six inputs. It holds where a family's file gives no price.
NOMINAL_PRICES: dict[str, Price] = {}


def tally_of(parts: Iterable[Tally]) -> Tally:
    return sum(parts, NOTHING)


def _term(name: str, *, luts: float = 0, flip_flops: float = 0) -> Tally:
    NOMINAL_PRICES[name] = Price(luts, flip_flops)
    return Tally({name: 1})


# Hard blocks, which are counted and have no price.
DSP, BRAM18, URAM = Tally({"dsp": 1}), Tally({"bram18": 1}), Tally({"uram": 1})

# Control
PROCESS = _term("process", luts=60, flip_flops=25)  # of a stream design: its states, stalls and frame count
COUNTER_BIT = _term("counter_bit", luts=2, flip_flops=1)  # with its adder and its comparison
LOOP = _term("loop", luts=20, flip_flops=5)  # in a process of the engine: its states and stalls
RUNTIME_COUNTER_BIT = _term(
    "runtime_counter_bit", luts=3, flip_flops=1
)  # an instruction gives its step or its end

# Datapaths. The flip-flops of an operator are its share of the pipeline's registers.
ADDER_BIT = _term("adder_bit", luts=1, flip_flops=0.5)
TREE_BIT = _term("tree_bit", luts=1, flip_flops=0.5)  # of an adder in a tree
SHIFT_ADD_BIT = _term(
    "shift_add_bit", luts=1, flip_flops=0.5
)  # of a netlist's adder, where both terms have one
ACCUMULATOR_BIT = _term("accumulator_bit", luts=2, flip_flops=1)  # its adder, its register and its restart
COMPARATOR_BIT = _term("comparator_bit", luts=0.7)
GATE_BIT = _term("gate_bit", luts=1)  # a mask, or a choice between a value and a constant
MULTIPLEXER_LUT = _term("multiplexer_lut", luts=1)  # as `multiplexer` in logic.py counts them
WIDE_WAY_BIT = _term("wide_way_bit", luts=0.2)  # what each way after the fourth adds to those
SHIFTER_LUT = _term("shifter_lut", luts=1)
PRODUCT_BIT = _term("product_bit", luts=2)  # of a multiplier in LUTs, for each pair of its operands' bits
COUNTED_BIT = _term("counted_bit", luts=3, flip_flops=1)  # an XOR, and its share of the tree that counts them
REGISTER_BIT = _term("register_bit", flip_flops=1)
DELAY_LINE_BIT = _term("delay_line_bit", luts=1)  # a LUT as a shift register

# Memories
ROM_LUT = _term("rom_lut", luts=1)
RAM_LUT = _term("ram_lut", luts=1)
BLOCK_RAM_BIT = _term("block_ram_bit", luts=0.3)  # of a word: what joins the blocks of a deep memory
FIFO = _term("fifo", luts=5, flip_flops=2)  # its flags
FIFO_ADDRESS_BIT = _term("fifo_address_bit", luts=4, flip_flops=2)  # in both its counters

# Buses
CONTROL_REGISTERS = _term(
    "control_registers", luts=60, flip_flops=50
)  # the AXI4-Lite slave, and the top's states
ARGUMENT_BIT = _term("argument_bit", luts=0.7, flip_flops=1)  # in those registers
READ_ADAPTER = _term("read_adapter", luts=350, flip_flops=190)  # of an m_axi port, without its buffer
WRITE_ADAPTER = _term("write_adapter", luts=400, flip_flops=210)
