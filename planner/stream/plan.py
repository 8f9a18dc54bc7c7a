"""The plan of a stream design."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from convloom.planner.plan import LayerPlan, Plan
from convloom.planner.ports import Port
from convloom.planner.stream.interface import stream_ports
from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.sequencer.stage import RunNests
from convloom.planner.stream.stages.convolution.convolve import ConvStage
from convloom.planner.stream.stages.logic import LogicStage
from convloom.planner.target.resources import Resources, total
from convloom.planner.target.terms import Tally


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamPlan(Plan):
    pipeline: Pipeline
    architecture = "stream"

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return stream_ports(self.pipeline, self.model)

    @property
    def ddr_bytes_per_frame(self) -> int:
        return sum(port.frame_bytes for port in self.pipeline.ports)

    @property
    def _memory_cycles(self) -> int:
        """What feeds an AXI4-Stream port is no part of the design."""
        size = sum(port.size_bytes for port in self.ports if not port.axis)
        return math.ceil(size / self.board.memory_bytes_per_cycle(self.clock_mhz))

    @property
    def cycles_per_frame(self) -> int:
        return max(self.pipeline.cycles, self._memory_cycles)

    @property
    def latency_cycles(self) -> int:
        return max(self.pipeline.latency_cycles, self._memory_cycles)

    @property
    def resources(self) -> Resources:
        return self.pipeline.resources

    @property
    def tallies(self) -> dict[str, Tally]:
        return self.pipeline.tallies

    @property
    def fabric_multipliers(self) -> int:
        return sum(process.stage.fabric_multipliers for process in self.pipeline.processes)

    @property
    def one_stage(self) -> str:
        processes = self.pipeline.processes
        if any(process.layer == node.name for process in processes for node in self.model.graph.nodes[:-1]):
            return ""
        for process in processes:
            if isinstance(stage := process.stage, RunNests):
                return (
                    f"A sequencer runs the layers in turn, with {stage.lanes} of their products in a cycle."
                )
            if isinstance(stage, LogicStage):
                return f"The layers are one pipeline of logic, {stage.netlist.depth} adders deep."
        return ""

    def _layer(self, name: str, **common: Any) -> LayerPlan:
        stages = [process.stage for process in self.pipeline.by_layer.get(name, [])]
        return LayerPlan(
            name=name,
            cycles=max((stage.cycles for stage in stages), default=0),
            lanes=next((stage.folding.lanes for stage in stages if isinstance(stage, ConvStage)), None),
            resources=total(part.resources for part in self.pipeline.parts(name)),
            **common,
        )

    def _details(self) -> dict[str, Any]:
        return self.pipeline.to_json()
