"""A whole stream design: its processes, and its FIFOs sized and its memories placed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from convloom.planner.knapsack import Prices, choose
from convloom.planner.plan import ADAPTERS, CONTROL, FIFOS
from convloom.planner.stream.search.options import Chain, Layer, LinkFormat, Option
from convloom.planner.stream.stages.branches import Fork
from convloom.planner.stream.stages.bus import AxisStage, BusStage, LoadStage
from convloom.planner.stream.stages.logic import RunLogicBetweenPorts
from convloom.planner.stream.stages.stage import Beat, Stage
from convloom.planner.stream.timing import WiredStage, fifo_depths, latency
from convloom.planner.target.families import Family
from convloom.planner.target.logic import cost
from convloom.planner.target.memories import CONTROL_SLAVE, Memory, Place, memory_tally, placements
from convloom.planner.target.resources import Resources, total
from convloom.planner.target.terms import NOTHING, Tally, tally_of

_NAME_LETTERS = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class Process:
    name: str  # in the C++
    layer: str
    stage: Stage
    inputs: tuple[int, ...]  # FIFO numbers
    outputs: tuple[int, ...]
    places: Mapping[str, Place]
    family: Family

    @cached_property
    def resources(self) -> Resources:
        memories = (
            placements(self.family, memory)[self.places[name]] for name, memory in self.stage.memories.items()
        )
        return total([self.stage.logic(self.family), *memories])

    @property
    def tally(self) -> Tally:
        memories = self.stage.memories.items()
        stored = tally_of(memory_tally(self.family, memory, self.places[name]) for name, memory in memories)
        return self.stage.tally(self.family) + stored


@dataclass(frozen=True, kw_only=True)
class PlacedFifo:
    name: str  # in the C++
    beat: Beat
    depth: int
    place: Place
    family: Family

    @property
    def memory(self) -> Memory:
        return Memory("fifo", self.depth, self.beat.word_bits)

    @property
    def resources(self) -> Resources:
        return placements(self.family, self.memory)[self.place]


@dataclass(frozen=True, kw_only=True, eq=False)
class Pipeline:
    processes: tuple[Process, ...]  # each writer before its reader
    fifos: tuple[PlacedFifo, ...]

    @cached_property
    def latency_cycles(self) -> int:
        wired = [WiredStage(one.stage, one.inputs, one.outputs) for one in self.processes]
        return latency(wired, [fifo.depth for fifo in self.fifos])

    @property
    def cycles(self) -> int:
        return max(process.stage.cycles for process in self.processes)

    @property
    def ports(self) -> list[BusStage]:
        """Inputs, then outputs."""
        stages = [process.stage for process in self.processes]
        if isinstance(stages[0], RunLogicBetweenPorts):
            return list(stages[0].ports)
        return [stage for stage in stages if isinstance(stage, BusStage)]

    @cached_property
    def resources(self) -> Resources:
        parts: list[Process | PlacedFifo] = [*self.processes, *self.fifos]
        return total([cost(self.processes[0].family, CONTROL_SLAVE), *(part.resources for part in parts)])

    @property
    def tallies(self) -> dict[str, Tally]:
        family = self.processes[0].family
        fifos = tally_of(memory_tally(family, fifo.memory, fifo.place) for fifo in self.fifos)
        ports = tally_of(port.port_tally(family) for port in self.ports)
        is_axis = isinstance(self.ports[0], AxisStage)  # whose register slices are FIFOs
        return {
            CONTROL: NOTHING,
            **{process.name: process.tally for process in self.processes},
            FIFOS: fifos + ports if is_axis else fifos,
            ADAPTERS: CONTROL_SLAVE if is_axis else CONTROL_SLAVE + ports,
        }

    @cached_property
    def by_layer(self) -> dict[str, list[Process]]:
        layers: dict[str, list[Process]] = {}
        for process in self.processes:
            layers.setdefault(process.layer, []).append(process)
        return layers

    def parts(self, layer: str) -> list[Process | PlacedFifo]:
        """A layer's processes, and the FIFOs that they write."""
        processes = self.by_layer.get(layer, [])
        return [*processes, *(self.fifos[fifo] for process in processes for fifo in process.outputs)]

    def to_json(self) -> dict[str, Any]:
        return {
            "ports": [
                {
                    "name": port.port,
                    "is_input": isinstance(port, LoadStage),
                    "values": port.values,
                    "bits": port.bits,
                    "field_bits": port.field_bits,
                    "bus_bits": port.bus_bits,
                    "frame_bytes": port.frame_bytes,
                }
                for port in self.ports
            ],
            "processes": [
                {
                    "name": process.name,
                    "layer": process.layer,
                    "kernel": process.stage.kernel,
                    "cycles": process.stage.cycles,
                    **({"drains": process.stage.drains} if process.stage.drains else {}),
                    "lead_cycles": process.stage.lead,
                    "resources": process.resources._asdict(),
                }
                for process in self.processes
            ],
            "fifos": [
                {
                    "name": fifo.name,
                    "bits": fifo.beat.word_bits,
                    "depth": fifo.depth,
                    "place": str(fifo.place),
                }
                for fifo in self.fifos
            ],
        }


def fork_for(link: LinkFormat, readers: int) -> Chain:
    if readers < 2:
        return ()
    return (Fork(beat=Beat(link.bits, link.lanes), beats=link.shape.size // link.lanes, copies=readers),)


class Wiring:
    """The chosen options joined up and timed, before their memories have places."""

    def __init__(
        self,
        chosen: Sequence[tuple[Layer, Option]],
        links: Mapping[str, LinkFormat],
        readers: Mapping[str, int],
    ) -> None:
        self._processes: list[tuple[str, WiredStage]] = []
        self._beats: list[Beat] = []
        waiting: dict[str, list[int]] = {}  # by tensor: a FIFO for each reader still to come
        for layer, option in chosen:
            ends = [waiting[tensor].pop(0) for tensor in layer.inputs]
            if option.feeds:
                starts = [[fifo] for fifo in ends] or [[] for _ in option.feeds]
                ends = [
                    self._add(layer, feed, start)[0] for feed, start in zip(option.feeds, starts, strict=True)
                ]
            ends = self._add(layer, option.stages, ends)
            if layer.output is not None:
                waiting[layer.output] = self._add(
                    layer, fork_for(links[layer.output], readers[layer.output]), ends
                )
        self._depths = fifo_depths([process for _, process in self._processes])

    def _add(self, layer: Layer, chain: Chain, fifos: list[int]) -> list[int]:
        for stage in chain:
            assert tuple(self._beats[fifo] for fifo in fifos) == stage.inputs
            outputs = list(range(len(self._beats), len(self._beats) + len(stage.outputs)))
            self._beats += stage.outputs
            self._processes.append((layer.name, WiredStage(stage, tuple(fifos), tuple(outputs))))
            fifos = outputs
        return fifos

    @property
    def fifos(self) -> list[Memory]:
        return [
            Memory("fifo", depth, beat.word_bits)
            for beat, depth in zip(self._beats, self._depths, strict=True)
        ]

    def placed(self, family: Family, budget: Resources, prices: Prices) -> Pipeline | None:
        """The cheapest places within the budget, if there are any."""
        stages = [process.stage for _, process in self._processes]
        memories = [memory for stage in stages for memory in stage.memories.values()] + self.fifos
        room = budget.minus(total([cost(family, CONTROL_SLAVE), *(stage.logic(family) for stage in stages)]))
        picks = choose([list(placements(family, memory).values()) for memory in memories], room, prices)
        if picks is None:
            return None
        places = iter(
            [list(placements(family, memory))[pick] for memory, pick in zip(memories, picks, strict=True)]
        )
        names = self._names()
        processes = tuple(
            Process(
                name=name,
                layer=layer,
                stage=stage,
                inputs=inputs,
                outputs=outputs,
                places={key: next(places) for key in stage.memories},
                family=family,
            )
            for name, (layer, (stage, inputs, outputs)) in zip(names, self._processes, strict=True)
        )
        fifos = tuple(
            PlacedFifo(
                name=f"{process.name}_out{index if len(process.outputs) > 1 else ''}",
                beat=self._beats[fifo],
                depth=self._depths[fifo],
                place=next(places),
                family=family,
            )
            for process in processes
            for index, fifo in enumerate(process.outputs)
        )
        return Pipeline(processes=processes, fifos=fifos)

    def _names(self) -> list[str]:
        """Identifiers that recall the layers' names. The number in front keeps them apart and off any keyword."""
        numbers: dict[str, int] = {}
        uses: Counter[str] = Counter()
        names = []
        for layer, process in self._processes:
            words = re.findall(r"[a-z0-9]+", layer.lower())
            recalled = "_".join(words)[-_NAME_LETTERS:].strip("_")
            name = "_".join(
                filter(None, [f"n{numbers.setdefault(layer, len(numbers))}", recalled, process.stage.role])
            )
            uses[name] += 1
            names.append(name if uses[name] == 1 else f"{name}{uses[name]}")
        return names
