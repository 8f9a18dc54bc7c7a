"""The stages that are a netlist: a layer or a network between streams, or a network between the ports themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

from convloom.network.geometry import ceil_div
from convloom.planner.stream.logic.netlist import Netlist
from convloom.planner.stream.stages.bus import BusStage, Receive, Send
from convloom.planner.stream.stages.stage import Beat, KernelType, Stage
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control, cost
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import Tally, tally_of

_ADDERS_PER_CYCLE = 2  # as the audit counts them


@dataclass(frozen=True, kw_only=True, eq=False)
class LogicStage(Stage):
    role = "logic"
    netlist: Netlist
    beats: int = 1  # in a frame

    @property
    def cycles(self) -> int:
        return self.beats

    @property
    def counted_depth(self) -> int:
        return 2 + ceil_div(self.netlist.depth, _ADDERS_PER_CYCLE)

    @property
    def pipeline_depth(self) -> int:
        return 4 + self.netlist.depth

    def tally(self, family: Family) -> Tally:
        return control(self.beats) + self.netlist.tally

    @property
    def generated_logic(self) -> Netlist:
        return self.netlist

    def constants(self) -> dict[str, int]:
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class RunLogic(LogicStage):
    kernel = "run_logic"
    header = "logic.hpp"
    source: Beat
    result: Beat

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (self.source,)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (self.result,)


@dataclass(frozen=True, kw_only=True, eq=False)
class RunLogicBetweenPorts(LogicStage):
    """A frame and its result are one transfer each."""

    kernel = "run_logic_between_ports"
    header = "logic_ports.hpp"
    inputs = outputs = ()
    ports: tuple[Receive, Send]

    def logic(self, family: Family) -> Resources:
        return cost(family, self.tally(family) + tally_of(port.port_tally(family) for port in self.ports))

    def types(self) -> dict[str, KernelType]:
        def format_of(port: BusStage) -> KernelType:
            return KernelType("PortFormat", (port.bits, port.field_bits, port.bus_bits))

        return dict(zip(("source", "result"), map(format_of, self.ports), strict=True))

    def arguments(self, inputs: Sequence[str], outputs: Sequence[str], frames: str) -> list[str]:
        return [*(port.port for port in self.ports), frames]
