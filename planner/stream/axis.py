"""`interface: axis`: a stream design whose ends are AXI4-Stream ports."""

from dataclasses import dataclass, fields, replace

from convloom.planner.control import control_luts
from convloom.planner.resources import Resources
from convloom.planner.stream.bus import BusStage, Load, Store
from convloom.planner.stream.pipeline import Pipeline, Process


@dataclass(frozen=True, kw_only=True, eq=False)
class AxisStage(BusStage):
    header = "axis.hpp"

    @property
    def fabric_multipliers(self) -> int:
        return 0

    @property
    def logic(self) -> Resources:
        return Resources(lut=control_luts() + 2 * self.bus_bits)  # the port's register slice


@dataclass(frozen=True, kw_only=True, eq=False)
class Receive(AxisStage, Load):
    kernel = "receive"


@dataclass(frozen=True, kw_only=True, eq=False)
class Send(AxisStage, Store):
    kernel = "send"


def with_axis_ports(pipeline: Pipeline) -> Pipeline:
    """The timing stays. What the search set aside for m_axi adapters is left to whatever feeds the ports."""

    def converted(process: Process) -> Process:
        stage = process.stage
        if not isinstance(stage, BusStage):
            return process
        kind = Receive if isinstance(stage, Load) else Send
        return replace(
            process, stage=kind(**{field.name: getattr(stage, field.name) for field in fields(stage)})
        )

    return replace(pipeline, processes=tuple(map(converted, pipeline.processes)))
