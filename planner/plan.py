"""The plan: a quantized model, the design chosen for it, and its estimated figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from convloom.errors import FitError
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.boards import Board
from convloom.planner.lanes import Lanes
from convloom.planner.ports import Port
from convloom.planner.resources import Resources, total
from convloom.planner.stream.convolve import Convolve
from convloom.planner.stream.interface import most_stream_frames, stream_ports
from convloom.planner.stream.pipeline import Pipeline

PLAN_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class LayerPlan:
    name: str
    macs: int
    cycles: int  # of its slowest stage
    activation_bits: int  # of its output
    weight_bits: int | None
    lanes: Lanes | None
    resources: Resources  # with the FIFOs that it writes

    def to_json(self) -> dict[str, Any]:
        layer: dict[str, Any] = {"name": self.name, "macs": self.macs, "cycles": self.cycles}
        if self.lanes:
            layer["weight_bits"] = self.weight_bits
            layer["lanes"] = dict(zip(("window", "in", "out", "pixels"), self.lanes, strict=True))
        return layer | {"activation_bits": self.activation_bits, "resources": self.resources._asdict()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """Every figure is an estimate. If nothing fits, it describes the smallest design, and `problem` says why."""

    model: QuantizedModel
    board: Board
    clock_mhz: float
    budget: Resources
    pipeline: Pipeline
    layer_macs: Mapping[str, int]  # of the ONNX model's own convolutions and dense layers
    bound_cycles: int  # the search proved that none of its designs is faster
    limited_by: str  # a resource, "all", "lanes", "bandwidth", "fifos" or "rule"
    problem: FitError | None = None
    architecture: str = "stream"

    @property
    def fits(self) -> bool:
        return self.problem is None

    @property
    def macs(self) -> int:
        return sum(self.layer_macs.values())

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        """The top function's arguments, in order."""
        return stream_ports(self.pipeline, self.model.graph)

    @property
    def most_frames(self) -> int:
        """In one call."""
        return most_stream_frames(self.pipeline)

    @property
    def ddr_bytes_per_frame(self) -> int:
        return sum(port.frame_bytes for port in self.pipeline.ports)

    @property
    def cycles_per_frame(self) -> int:
        transfer = self.ddr_bytes_per_frame / self.board.memory_bytes_per_cycle(self.clock_mhz)
        return max(self.pipeline.cycles, math.ceil(transfer))

    @property
    def latency_cycles(self) -> int:
        return self.pipeline.latency_cycles

    @property
    def frames_per_second(self) -> float:
        return self.clock_mhz * 1e6 / self.cycles_per_frame

    @property
    def weight_bytes(self) -> int:
        layers = (node for node in self.model.graph.nodes if node.name in self.layer_macs)
        return math.ceil(
            sum(node.weights.size * node.weight_bits for node in layers if isinstance(node, QuantizedConv))
            / 8
        )

    @property
    def resources(self) -> Resources:
        return self.pipeline.resources

    @property
    def fabric_multipliers(self) -> int:
        return sum(process.stage.fabric_multipliers for process in self.pipeline.processes)

    @property
    def host_ops(self) -> tuple[str, ...]:
        return self.model.host_ops

    @cached_property
    def layers(self) -> tuple[LayerPlan, ...]:
        layers = []
        for node in self.model.graph.nodes:
            processes = self.pipeline.by_layer.get(node.name, [])
            lanes = [
                process.stage.folding.lanes for process in processes if isinstance(process.stage, Convolve)
            ]
            layers.append(
                LayerPlan(
                    name=node.name,
                    macs=self.layer_macs.get(node.name, 0),
                    cycles=max((process.stage.cycles for process in processes), default=0),
                    activation_bits=self.model.encodings[node.name].bits,
                    weight_bits=node.weight_bits if isinstance(node, QuantizedConv) else None,
                    lanes=lanes[0] if lanes else None,
                    resources=total(part.resources for part in self.pipeline.parts(node.name)),
                )
            )
        return tuple(layers)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": PLAN_FORMAT,
            "fits": self.fits,
            **({"problem": str(self.problem)} if self.problem else {}),
            "figures": "estimated",
            "architecture": self.architecture,
            "board": self.board.name,
            "clock_mhz": self.clock_mhz,
            "macs": self.macs,
            "cycles_per_frame": self.cycles_per_frame,
            "bound_cycles": self.bound_cycles,
            "limited_by": self.limited_by,
            "latency_cycles": self.latency_cycles,
            "frames_per_second": self.frames_per_second,
            "ddr_bytes_per_frame": self.ddr_bytes_per_frame,
            "weight_bytes": self.weight_bytes,
            "fabric_multipliers": self.fabric_multipliers,
            "resources": self.resources._asdict(),
            "budget": self.budget._asdict(),
            "host_ops": list(self.host_ops),
            "layers": [layer.to_json() for layer in self.layers],
            **self.pipeline.to_json(),
        }
