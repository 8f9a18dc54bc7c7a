"""The plan of a tiled design, with its roofline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from convloom.planner.plan import LayerPlan, LayerRoofline, LayerTile, Plan
from convloom.planner.ports import Port
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import Tally
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.schedule.tiles import Home


class Roofline(NamedTuple):
    memory_wall_bytes_per_second: float  # MB
    compute_wall_ops_per_second: float  # CB
    threshold: float  # It = CB / MB


@dataclass(frozen=True, kw_only=True, eq=False)
class TiledPlan(Plan):
    engine: Engine
    smaller_engines: Callable[[], Sequence[Engine]] = tuple  # for the trade-off curve, planned when asked for
    reused_build: str | None = None  # the id of the build whose hardware this is
    architecture = "tiled"

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.engine.ports

    @property
    def ddr_bytes_per_frame(self) -> int:
        return self.engine.ddr_bytes

    @property
    def cycles_per_frame(self) -> int:
        return self.engine.cycles

    @property
    def latency_cycles(self) -> int:
        return self.engine.cycles

    @property
    def resources(self) -> Resources:
        return self.engine.hardware.resources

    @property
    def tallies(self) -> dict[str, Tally]:
        return self.engine.hardware.tallies

    @property
    def fabric_multipliers(self) -> int:
        return self.engine.hardware.array.fabric_multipliers

    @cached_property
    def roofline(self) -> Roofline:
        hardware, hertz = self.engine.hardware, self.clock_mhz * 1e6
        port_bytes = sum(port.bus_bits for port in self.ports if port.name != "schedule") // 8
        memory_wall = min(hardware.bytes_per_cycle, port_bytes) * hertz
        compute_wall = 2 * hardware.array.multipliers * hertz
        return Roofline(memory_wall, compute_wall, compute_wall / memory_wall)

    @cached_property
    def _tiles(self) -> dict[str, LayerTile]:
        residency, channels = self.engine.residency, self.engine.hardware.array.channels
        shapes = self.model.graph.shapes
        inputs = {node.name: node.input_shape.channels for node in self.model.graph.nodes}
        tiles: dict[str, LayerTile] = {}
        for segment in residency.segments:
            for op, tile in segment.tiles.items():
                if op.name not in tiles or op.filter or op.branches > 1:  # a layer's copies come second
                    whole = op.reads_all and tile.inputs == op.bundle_inputs
                    m = min(int(tile.outputs) * channels, shapes[op.name].channels)
                    tiles[op.name] = LayerTile(
                        m=m,
                        n=inputs[op.name]
                        if whole
                        else int(tile.inputs) * channels
                        if op.bundle_inputs > 1
                        else m,
                        rows=int(tile.rows),
                        cols=int(tile.columns),
                        order="weights" if tile.weights_stay else "input",
                        home=str(
                            Home.CHIP if residency.homes[op.output].is_on_chip else residency.homes[op.output]
                        ),
                    )
        return tiles

    def _layer(self, name: str, **common: Any) -> LayerPlan:
        figures, roofline = self.engine.layers.get(name), None
        if figures and common["macs"]:
            operations = 2 * common["macs"]
            intensity = operations / max(figures.ddr_bytes, 1)
            theoretical = operations / figures.busy_cycles * self.clock_mhz * 1e6
            fed = intensity * self.roofline.memory_wall_bytes_per_second
            bound_by = "memory" if fed < theoretical else "compute"
            roofline = LayerRoofline(intensity, theoretical, min(theoretical, fed), bound_by)
        cycles = figures.cycles if figures else 0
        return LayerPlan(name=name, cycles=cycles, tile=self._tiles.get(name), roofline=roofline, **common)

    def _details(self) -> dict[str, Any]:
        hardware, schedule = self.engine.hardware, self.engine.schedule
        array = hardware.array
        rams = {"maps": hardware.maps, "ring": hardware.ring, "buffer": hardware.buffer}
        return {
            **({"reused_build": self.reused_build} if self.reused_build else {}),
            "engine": {
                "pixels": array.pixels,
                "channels": array.channels,
                "requantizers": array.requantizers,
                "weight_ports": hardware.weight_ports,
                "groups": self.engine.groups,
                "passes": len(schedule.passes),
                # Of the compute process: its passes, their tables, and the pass that opens each group.
                "iterations": sum(pass_.iterations + pass_.lookup_entries for pass_ in schedule.passes)
                + self.engine.groups * hardware.datapath.pass_instructions,
                "memories": {
                    name: ram._asdict() | hardware.memories[name]._asdict() for name, ram in rams.items()
                },
            },
            "roofline": self.roofline._asdict(),
            "tradeoff": [
                {
                    "bram18": engine.hardware.resources.bram18,
                    "uram": engine.hardware.resources.uram,
                    "cycles_per_frame": engine.cycles,
                }
                for engine in self.smaller_engines()
            ],
        }
