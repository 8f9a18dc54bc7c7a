"""A stage is one dataflow process: a kernel with its configuration.

Each subclass is the one home of all that Python knows about its kernel: its streams, cycles and cost for the
planner, and its constants, types, ROM contents and arguments for codegen, which knows no particular stage.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from convloom.network.geometry import Tensor
from convloom.planner.stream.logic.netlist import Netlist
from convloom.planner.stream.series import Series
from convloom.planner.target.families import Family
from convloom.planner.target.logic import cost
from convloom.planner.target.memories import Memory
from convloom.planner.target.resources import Resources
from convloom.planner.target.roms import RomContents
from convloom.planner.target.terms import Tally

_SPARE_STAGES = 4
NO_RAM = Memory("ram", words=1, bits=0)  # where this configuration of a kernel does without one


class Beat(NamedTuple):
    """What a stream carries in one cycle: a value of `bits` for each lane."""

    bits: int
    lanes: int

    @property
    def word_bits(self) -> int:
        return self.bits * self.lanes


class Events(NamedTuple):
    """For each stream, the iterations that access it for the first frame. A frame's last writes can
    fall in the next frame's iterations."""

    reads: tuple[Series, ...]
    writes: tuple[Series, ...]


class KernelType(NamedTuple):
    """A type from the kernels' headers, with its template arguments."""

    name: str
    arguments: tuple["int | KernelType", ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage(ABC):
    kernel: ClassVar[str]  # the C++ function
    header: ClassVar[str]  # in hls_templates/kernels/
    role: ClassVar[str]  # ends the process's name
    variadic: ClassVar[Literal["inputs", "outputs"] | None] = None  # the side with any number of streams

    @property
    @abstractmethod
    def inputs(self) -> tuple[Beat, ...]: ...

    @property
    @abstractmethod
    def outputs(self) -> tuple[Beat, ...]: ...

    @property
    @abstractmethod
    def cycles(self) -> int:
        """For each frame: the iterations of its loop, and what its `drains` take."""

    @property
    def drains(self) -> int:
        """How often in a frame its pipeline runs empty."""
        return 0

    @property
    def lead(self) -> int:
        """Further iterations for each call: how far its input runs ahead of its output."""
        return 0

    @property
    def pipeline_depth(self) -> int:
        """Cycles from an iteration's reads to its writes, with stages to spare. It sizes the FIFOs."""
        return 4

    @property
    def counted_depth(self) -> int:
        """The same with none to spare, by the delays that the audit counts. It gives the latency."""
        return max(2, self.pipeline_depth - _SPARE_STAGES)

    @property
    def start_cycles(self) -> int:
        """From the call to its first iteration."""
        return 0

    @abstractmethod
    def tally(self, family: Family) -> Tally:
        """All that it is made of, apart from its memories."""

    def logic(self, family: Family) -> Resources:
        return cost(family, self.tally(family))

    @property
    def fabric_multipliers(self) -> int:
        return 0

    @property
    def memories(self) -> dict[str, Memory]:
        """The kernel sees a ROM "fill" as `Config::Fill`, and where a RAM "lines" goes as `Config::LinesPlace`."""
        return {}

    @abstractmethod
    def constants(self) -> dict[str, int]:
        """The kernel sees "in_lanes" as `Config::kInLanes`. Every kernel also gets `kCycles`."""

    def types(self) -> dict[str, KernelType]:
        """Aliases in its `Config`, beside `In`, `Out` and those of its memories."""
        return {}

    def rom_contents(self) -> dict[str, RomContents]:
        """For each ROM among its memories. The search never asks, so this may be slow."""
        return {}

    @property
    def generated_logic(self) -> Netlist | None:
        """What its kernel finds in hls/netlist.hpp."""
        return None

    def arguments(self, inputs: Sequence[str], outputs: Sequence[str], frames: str) -> list[str]:
        """In the order that the kernel takes them. A parameter pack must come last."""
        if self.variadic == "inputs":
            return [frames, *outputs, *inputs]
        return [frames, *inputs, *outputs] if self.variadic else [*inputs, *outputs, frames]

    def events(self) -> Events:
        """By default, every iteration reads each input and writes each output."""
        every = Series.counting(self.cycles)
        return Events((every,) * len(self.inputs), (every,) * len(self.outputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class BeatCopier(Stage):
    """A stage that passes whole beats on unchanged. It has one input and one output, unless it says otherwise."""

    beat: Beat

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.beat,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.beat,)


def in_rows(values: Tensor, lanes: int) -> Tensor:
    """The last axis cut into a ROM's rows, with zeros in the spare lanes. A single value fills one row."""
    if values.size == 1:
        return np.full((1, lanes), values.item())
    spare = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % lanes)]
    return np.pad(values, spare).reshape(-1, lanes)
