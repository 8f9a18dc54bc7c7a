"""One engine's sizes. docs/engine.md explains the parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convloom.planner.target.bursts import BURST_OVERHEAD, MAX_BURST_WORDS
from convloom.planner.target.logic import cost
from convloom.planner.target.memories import Place, memory_tally
from convloom.planner.target.resources import Resources, total
from convloom.planner.target.terms import Tally, tally_of
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.costs import COMPUTE, logic_cost, tallies
from convloom.planner.tiled.hardware.datapath import Datapath
from convloom.planner.tiled.ir.program import Map, Program


class Ram(NamedTuple):
    """A memory of the compute process."""

    depth: int
    place: Place


@dataclass(frozen=True, kw_only=True, eq=False)
class Hardware:
    datapath: Datapath
    array: Array
    weight_ports: int
    maps: Ram
    ring: Ram
    buffer: Ram  # the Eltwise buffer
    partials: bool  # whether it can also hold partial sums, so that input channels can be tiled
    bytes_per_cycle: float  # of the external memory

    @property
    def program(self) -> Program:
        return self.datapath.program

    @property
    def buffered(self) -> bool:
        return self.partials or bool(self.datapath.combines)

    @cached_property
    def _memory_tallies(self) -> dict[str, Tally]:
        datapath, array = self.datapath, self.array
        memories = {
            "maps": (datapath.map_memory(array, self.maps.depth), self.maps.place),
            "ring": (datapath.ring_memory(self.ring.depth), self.ring.place),
            "buffer": (datapath.buffer_memory(array, self.partials, self.buffer.depth), self.buffer.place),
        }
        return {name: memory_tally(datapath.family, *placed) for name, placed in memories.items()}

    @cached_property
    def memories(self) -> dict[str, Resources]:
        return {name: cost(self.datapath.family, tally) for name, tally in self._memory_tallies.items()}

    @property
    def tallies(self) -> dict[str, Tally]:
        parts = tallies(self.datapath, self.array, self.weight_ports, self.partials)
        return parts | {COMPUTE: parts[COMPUTE] + tally_of(self._memory_tallies.values())}

    @cached_property
    def resources(self) -> Resources:
        return total(
            [logic_cost(self.datapath, self.array, self.weight_ports, self.partials), *self.memories.values()]
        )

    @cached_property
    def slice_beats(self) -> int:
        return self.datapath.slice_beats(self.weight_ports)

    @cached_property
    def pass_overhead(self) -> int:
        return self.datapath.pass_overhead(self.array)

    @property
    def chunk_words(self) -> int:
        """The most weights for one pass: the other half of the ring fills meanwhile."""
        return self.ring.depth // 2

    @property
    def buffer_positions(self) -> int:
        return self.buffer.depth // self.array.parts

    @property
    def weight_word_bytes(self) -> int:
        return self.array.channels**2

    @property
    def map_word_bytes(self) -> int:
        return self.datapath.map_bus_bits // 8

    def beats(self, map: Map) -> int:
        """Bus words for one block of one pixel."""
        return self.datapath.result_beats if map in self.program.result_maps else map.planes

    def word_bytes(self, map: Map) -> int:
        """The same in bytes."""
        is_result = map in self.program.result_maps
        return (
            self.beats(map)
            * (self.datapath.result_bus_bits if is_result else self.datapath.map_bus_bits)
            // 8
        )

    # These take numbers, or arrays of them, and leave out what the other ports take of the memory's time.
    def _bus_cycles(self, map: Map, words: Any) -> Any:
        return words * max(self.beats(map), self.word_bytes(map) / self.bytes_per_cycle)

    def load_cycles(self, map: Map, words: Any, bursts: Any) -> Any:
        return self._bus_cycles(map, words) + bursts * BURST_OVERHEAD

    def frame_cycles(self, rows: Any, strips: Any) -> Any:
        frame = self.program.frame
        row_cycles = max(frame.row_cycles, frame.row_bytes / self.bytes_per_cycle)
        restarts = np.where(rows > frame.rows.outputs, strips, 1)  # strips that overlap
        return rows * row_cycles + restarts * frame.restart_cycles + strips * BURST_OVERHEAD

    def store_cycles(self, map: Map, words: Any, bursts: Any) -> Any:
        """An adapter sends no piece of a burst before it has all of it."""
        gathering = np.minimum(words * self.beats(map), bursts * MAX_BURST_WORDS)
        return gathering + self._bus_cycles(map, words) + bursts * (BURST_OVERHEAD - 1)
