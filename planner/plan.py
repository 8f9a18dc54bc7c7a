"""The plan: a quantized model, the design chosen for it, and its estimated figures."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from convloom.errors import FitError
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.interconnect import interconnect_resources
from convloom.planner.lanes import Lanes
from convloom.planner.link import link_figures
from convloom.planner.ports import FRAME_COUNT_BITS, Port
from convloom.planner.target.boards import Board
from convloom.planner.target.logic import cost, flip_flops
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import Tally
from convloom.planner.words.tables import layer_table, resource_table, verdict
from convloom.util.tables import as_html

PLAN_FORMAT = 1
CONTROL, FIFOS, ADAPTERS = "control", "FIFOs", "bus adapters"  # the parts of a core beside its processes


class LayerTile(NamedTuple):
    """Output and input channels, and pixels of the output."""

    m: int
    n: int
    rows: int
    cols: int
    order: str  # what stays on chip while the other changes: "input" or "weights"
    home: str  # of the layer's output: "chip", "ddr", "fused" or "results"


class LossCheck(NamedTuple):
    """What `policy: auto` found on the calibration samples that it did not tune on."""

    loss: float
    max_loss: float
    measure: str
    samples: int


class LayerRoofline(NamedTuple):
    """A multiply and its add are two operations."""

    intensity: float  # Im: operations for each byte moved
    theoretical_ops_per_second: float  # TP: on this array, ragged edges included
    attainable_ops_per_second: float  # AP = min(TP, Im x MB)
    bound_by: str  # "compute" or "memory"


@dataclass(frozen=True, kw_only=True)
class LayerPlan:
    name: str
    macs: int
    cycles: int  # of its slowest stage, or of its passes
    activation_bits: int  # of its output
    weight_bits: int | None
    lanes: Lanes | None = None
    resources: Resources = field(default_factory=Resources)  # in a stream design, with its output FIFOs
    tile: LayerTile | None = None
    roofline: LayerRoofline | None = None

    def to_json(self) -> dict[str, Any]:
        layer: dict[str, Any] = {"name": self.name, "macs": self.macs, "cycles": self.cycles}
        if self.weight_bits:
            layer["weight_bits"] = self.weight_bits
        if self.lanes:
            layer["lanes"] = dict(zip(("window", "in", "out", "pixels"), self.lanes, strict=True))
        if self.tile:
            layer["tile"] = self.tile._asdict()
        if self.roofline:
            layer |= self.roofline._asdict()
        return layer | {"activation_bits": self.activation_bits, "resources": self.resources._asdict()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(ABC):
    """Every figure is an estimate. If nothing fits, it describes the smallest design, and `problem` says why."""

    architecture: ClassVar[str]
    model: QuantizedModel
    board: Board
    clock_mhz: float
    budget: Resources
    layer_macs: Mapping[str, int]  # of the ONNX model's own convolutions and dense layers
    bound_cycles: int  # the search proved that none of its designs is faster
    limited_by: str  # a key of limits.LIMITS
    reason: str = ""  # for the architecture, where `auto` chose it
    problem: FitError | None = None
    loss_check: LossCheck | None = None

    @property
    def fits(self) -> bool:
        return self.problem is None

    @property
    def macs(self) -> int:
        return sum(self.layer_macs.values())

    @property
    @abstractmethod
    def ports(self) -> tuple[Port, ...]:
        """The top function's arguments, in order."""

    @property
    def most_frames(self) -> int:
        """In one call: the frame count and each port's word count have fixed widths."""
        words = max(port.words for port in self.ports if port.layouts)
        return min((1 << FRAME_COUNT_BITS - 1) - 1, ((1 << 31) - 1) // words)

    @property
    @abstractmethod
    def ddr_bytes_per_frame(self) -> int: ...

    @property
    @abstractmethod
    def cycles_per_frame(self) -> int: ...

    @property
    @abstractmethod
    def latency_cycles(self) -> int: ...

    @property
    @abstractmethod
    def resources(self) -> Resources:
        """The core's, which the budget holds."""

    @property
    @abstractmethod
    def tallies(self) -> Mapping[str, Tally]:
        """What each part is made of: a process by its name, the top function's CONTROL, FIFOS and ADAPTERS."""

    @property
    def one_stage(self) -> str:
        """A sentence on the stage that is the whole network, if one is."""
        return ""

    @property
    def area(self) -> float:
        return self.board.area(self.resources)

    @property
    def interconnect(self) -> Resources:
        """What a Zynq's block design, or a serial link, adds around the core."""
        return interconnect_resources(self.board, self.ports)

    @property
    def link(self) -> dict[str, Any] | None:
        """The figures of the board's serial link."""
        top_level = self.board.top_level
        return link_figures(top_level.baud, self.ports, self.frames_per_second) if top_level else None

    @property
    @abstractmethod
    def fabric_multipliers(self) -> int: ...

    @abstractmethod
    def _layer(self, name: str, **common: Any) -> LayerPlan: ...

    @abstractmethod
    def _details(self) -> dict[str, Any]:
        """What only this architecture has in plan.json."""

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
    def host_ops(self) -> tuple[str, ...]:
        return self.model.host_ops

    @cached_property
    def layers(self) -> tuple[LayerPlan, ...]:
        return tuple(
            self._layer(
                node.name,
                macs=self.layer_macs.get(node.name, 0),
                activation_bits=self.model.encodings[node.name].bits,
                weight_bits=node.weight_bits if isinstance(node, QuantizedConv) else None,
            )
            for node in self.model.graph.nodes
        )

    def _repr_html_(self) -> str:
        return as_html(
            str(self.problem) if self.problem else verdict(self), resource_table(self), *layer_table(self)
        )

    def to_json(self) -> dict[str, Any]:
        family = self.board.family
        parts = {
            name: cost(family, tally)._asdict() | {"flip_flops": flip_flops(family, tally)}
            for name, tally in self.tallies.items()
        }
        return {
            "format": PLAN_FORMAT,
            "fits": self.fits,
            **({"problem": str(self.problem)} if self.problem else {}),
            "figures": "estimated",
            "architecture": self.architecture,
            **({"reason": self.reason} if self.reason else {}),
            "board": self.board.name,
            "clock_mhz": self.clock_mhz,
            "macs": self.macs,
            "cycles_per_frame": self.cycles_per_frame,
            "bound_cycles": self.bound_cycles,
            "limited_by": self.limited_by,
            "latency_cycles": self.latency_cycles,
            "frames_per_second": self.frames_per_second,
            **({"link": self.link} if self.link else {}),
            "ddr_bytes_per_frame": self.ddr_bytes_per_frame,
            "weight_bytes": self.weight_bytes,
            **({"loss_check": self.loss_check._asdict()} if self.loss_check else {}),
            "fabric_multipliers": self.fabric_multipliers,
            "resources": self.resources._asdict(),
            "area": self.area,
            "flip_flops": sum(part["flip_flops"] for part in parts.values()),
            "interconnect": self.interconnect._asdict(),
            "budget": self.budget._asdict(),
            "host_ops": list(self.host_ops),
            **({"host_macs": macs} if (macs := self.model.host_macs) else {}),
            "layers": [layer.to_json() for layer in self.layers],
            "parts": parts,
            **self._details(),
        }
