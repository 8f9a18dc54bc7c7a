"""model/engine.json: all that is fixed in a synthesized engine, so that another model can be planned on it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import Place
from convloom.planner.target.resources import Resources
from convloom.planner.tiled.engine import Extent
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.datapath import SIZES, Datapath
from convloom.planner.tiled.hardware.sizes import Hardware, Ram
from convloom.planner.tiled.ir.program import Program
from convloom.planner.tiled.plan import TiledPlan

BLUEPRINT_FORMAT = 2
_RAMS = "maps", "ring", "buffer"


def frame_facts(model: QuantizedModel) -> dict[str, str]:
    """What the way in is built for, in words."""
    settings, camera = model.input, model.input.camera
    facts = {
        "input.pixels": settings.pixels or "none",
        "input.camera": f"{camera.width} x {camera.height}" if camera else "none",
        "the input's height, width and channels": " x ".join(map(str, model.graph.input.shape)),
        "the input's bits": str(model.encodings[model.graph.input.tensor].bits),
    }
    if camera:
        resizing = {"fit": settings.fit, "resize": settings.resize, "filter": settings.chosen_filter}
        facts |= {f"input.{key}": str(value) for key, value in resizing.items()}
    return facts


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    board: Mapping[str, Any]
    clock_mhz: float
    budget: Resources
    frame: Mapping[str, str]  # see frame_facts
    frame_constants: Mapping[str, int]
    load_pixels: int
    fills: tuple[int, ...]  # beside the frame's rows
    map_bits: int
    parts: frozenset[str]
    sizes: Mapping[str, Any]
    lookup_slots: int
    array: Array
    weight_ports: int
    rams: Mapping[str, Ram]
    partials: bool
    extent: Extent
    weight_bits: Mapping[str, int]  # of each layer of the model that it was planned with

    @classmethod
    def of(cls, plan: TiledPlan) -> "Blueprint":
        hardware = plan.engine.hardware
        datapath, program = hardware.datapath, hardware.program
        return cls(
            board=plan.board.model_dump(mode="json"),
            clock_mhz=plan.clock_mhz,
            budget=plan.budget,
            frame=frame_facts(plan.model),
            frame_constants=program.frame.constants(),
            load_pixels=program.frame.load_pixels,
            fills=program.frame.fills,
            map_bits=program.map_bits,
            parts=datapath.parts,
            sizes={name: getattr(datapath, name) for name in SIZES},
            lookup_slots=datapath.lookup_slots,
            array=hardware.array,
            weight_ports=hardware.weight_ports,
            rams={name: getattr(hardware, name) for name in _RAMS},
            partials=hardware.partials,
            extent=plan.engine.extent,
            weight_bits={layer.name: layer.weight_bits for layer in plan.layers if layer.weight_bits},
        )

    def hardware(self, program: Program, board: Board) -> Hardware:
        """Whether or not the program fits it."""
        return Hardware(
            datapath=Datapath(program, board, self.lookup_slots, {**self.sizes, "parts": self.parts}),
            array=self.array,
            weight_ports=self.weight_ports,
            partials=self.partials,
            bytes_per_cycle=board.memory_bytes_per_cycle(self.clock_mhz),
            **self.rams,
        )

    def to_bytes(self) -> bytes:
        sizes = {
            name: [size.start, size.stop] if isinstance(size, range) else size
            for name, size in self.sizes.items()
        }
        plain = {
            "budget": self.budget._asdict(),
            "parts": sorted(self.parts),
            "sizes": sizes,
            "array": asdict(self.array),
            "extent": self.extent._asdict(),
        }
        return json.dumps({"format": BLUEPRINT_FORMAT} | vars(self) | plain, indent=1).encode()

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Blueprint":
        sizes = {name: document["sizes"][name] for name in SIZES}
        typed: dict[str, Any] = {
            "budget": Resources(**document["budget"]),
            "fills": tuple(document["fills"]),
            "parts": frozenset(document["parts"]),
            "sizes": {name: range(*size) if isinstance(size, list) else size for name, size in sizes.items()},
            "array": Array(**document["array"]),
            "rams": {name: Ram(depth, Place(place)) for name, (depth, place) in document["rams"].items()},
            "extent": Extent(**document["extent"]),
        }
        return cls(**{key: value for key, value in document.items() if key != "format"} | typed)
