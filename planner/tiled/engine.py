"""An engine with its schedule, and their estimated figures."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from convloom.planner.ports import Layout, Port
from convloom.planner.tiled.hardware.datapath import SCHEDULE_BUS_BITS
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Map, ResultChannels
from convloom.planner.tiled.schedule.clock import GroupClock
from convloom.planner.tiled.schedule.instructions import InstructionStream
from convloom.planner.tiled.schedule.occupancy import Pins
from convloom.planner.tiled.schedule.passes import list_passes
from convloom.planner.tiled.schedule.records import PassSchedule
from convloom.planner.tiled.schedule.residency import Residency, ResidencyPlanner
from convloom.planner.tiled.schedule.timeline import fill_timeline, store_bytes
from convloom.util.allocation import Lifetime, allocate

DATA_FOLDER = "data"


class LayerFigures(NamedTuple):
    cycles: int
    busy_cycles: int  # without waiting for memory
    ddr_bytes: int


class Extent(NamedTuple):
    """What an engine's C++ says of the schedule that it was made for."""

    groups: int
    count_bits: int
    words: Mapping[str, int]  # behind each port. Only those of a frame and of its results are in the logic
    max_passes: int  # these two are only for the tool's report
    max_iterations: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Engine:
    hardware: Hardware
    residency: Residency
    schedule: PassSchedule
    given_extent: Extent | None = None  # of hardware that was made for another schedule

    @classmethod
    def plan(cls, hardware: Hardware, pins: Pins) -> "Engine | None":
        residency = ResidencyPlanner(hardware, pins).plan()
        return cls.scheduled(hardware, residency) if residency else None

    @classmethod
    def scheduled(cls, hardware: Hardware, residency: Residency) -> "Engine":
        schedule = list_passes(hardware, residency)
        fill_timeline(hardware, schedule)
        return cls(hardware=hardware, residency=residency, schedule=schedule)

    @property
    def groups(self) -> int:
        """That the hardware runs. Those beyond the schedule's are empty."""
        return self.given_extent.groups if self.given_extent else len(self.schedule.groups)

    @cached_property
    def cycles(self) -> int:
        empty = (self.groups - len(self.schedule.groups)) * GroupClock(self.hardware).drain()
        return sum(pass_.cycles for pass_ in self.schedule.passes) + empty

    @cached_property
    def _scratch(self) -> tuple[dict[Map, int], int]:
        lifetimes = self.schedule.groups_of.items()
        return allocate(
            {
                map: Lifetime(groups.start, groups.stop - 1, map.words * map.planes)
                for map, groups in lifetimes
            }
        )

    @cached_property
    def _results(self) -> tuple[dict[Map, int], int]:
        return allocate({map: Lifetime(0, 0, map.words) for map in self.hardware.program.result_maps})

    @cached_property
    def instructions(self) -> InstructionStream:
        results = {map: first * self.hardware.beats(map) for map, first in self._results[0].items()}
        return InstructionStream(self.hardware, self.schedule, self._scratch[0] | results, self.groups)

    @cached_property
    def extent(self) -> Extent:
        return self.given_extent or Extent(
            groups=self.groups,
            count_bits=self.instructions.max_count.bit_length(),
            words={port.name: port.words for port in self.ports},
            max_passes=max(map(len, self.schedule.groups)) + 1,
            max_iterations=max(pass_.iterations for pass_ in self.schedule.passes),
        )

    @property
    def weight_words(self) -> int:
        return sum(words for _, words in self.schedule.chunks)

    @cached_property
    def layers(self) -> dict[str, LayerFigures]:
        cycles, busy, traffic = Counter[str](), Counter[str](), Counter[str]()
        for pass_ in self.schedule.passes:
            cycles[pass_.layer] += pass_.cycles
            busy[pass_.layer] += pass_.busy
            if pass_.work and (store := pass_.work.store):
                traffic[pass_.layer] += store_bytes(self.hardware, store)
        for load in self.schedule.loads:
            traffic[load.layer] += load.size_bytes
        for chunk, words in self.schedule.chunks:
            traffic[chunk.operation.name] += words * self.hardware.weight_word_bytes
        return {name: LayerFigures(cycles[name], busy[name], traffic[name]) for name in cycles}

    @property
    def ddr_bytes(self) -> int:
        return sum(layer.ddr_bytes for layer in self.layers.values()) + self.instructions.words.nbytes

    def _layout(self, result: ResultChannels) -> Layout:
        channels, first = self.hardware.array.channels, result.places[0][0]
        return Layout(
            height=first.height,
            width=first.width,
            bits=result.bits,
            field_bits=self.hardware.datapath.result_value_bits,
            row_fields=first.width * channels,
            pixel_fields=channels,
            channel_fields=tuple(
                (self._results[0][map] + slot // channels * map.height * map.width) * channels
                + slot % channels
                for map, slot in result.places
            ),
        )

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        def as_built(port: Port, words: int) -> Port:
            if port.words > words:
                return replace(port, built_words=words)
            return replace(port, size_bytes=words * port.bus_bits // 8)

        ports, extent = self._needed_ports(), self.given_extent
        return tuple(as_built(port, extent.words[port.name]) for port in ports) if extent else ports

    def _needed_ports(self) -> tuple[Port, ...]:
        hardware, datapath = self.hardware, self.hardware.datapath

        def maps(name: str, shares: str | None) -> Port:
            size = max(self._scratch[1], 1) * hardware.map_word_bytes
            return Port(
                name=name,
                role="scratch",
                bus_bits=datapath.map_bus_bits,
                size_bytes=size,
                writes=bool(shares),
                shares=shares,
            )

        def constant(name: str, bus_bits: int, size: int) -> Port:
            file = f"{DATA_FOLDER}/{name}.bin"
            return Port(
                name=name, role="constant", bus_bits=bus_bits, size_bytes=size, writes=False, file=file
            )

        count = hardware.weight_ports
        slices = max(self.weight_words, 1) * hardware.weight_word_bytes // count
        return (
            *hardware.program.frame.ports,
            Port(
                name="results",
                role="output",
                bus_bits=datapath.result_bus_bits,
                size_bytes=self._results[1] * hardware.word_bytes(hardware.program.result_maps[0]),
                writes=True,
                layouts=tuple(map(self._layout, hardware.program.results)),
            ),
            maps("maps_in", None),
            maps("maps_out", "maps_in"),
            constant("schedule", SCHEDULE_BUS_BITS, self.instructions.words.nbytes),
            *(constant(f"weights{port}", datapath.weight_bus_bits(count), slices) for port in range(count)),
        )
