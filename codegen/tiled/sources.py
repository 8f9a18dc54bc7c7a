"""The tiled engine's own files: its constants, its wiring, its schedule and its weights."""

from collections.abc import Mapping
from typing import Any

import jinja2

from convloom.codegen.roms import rom_files, rom_source
from convloom.codegen.templates import RAM_TAGS, copied_sources, render_tree
from convloom.codegen.tiled.weights import weight_files
from convloom.planner.tiled import isa
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.datapath import PARTS
from convloom.planner.tiled.ir.camera import place_of
from convloom.planner.tiled.plan import TiledPlan


def engine_files(
    plan: TiledPlan, environment: jinja2.Environment, context: Mapping[str, Any]
) -> dict[str, bytes]:
    """By path within the folder."""
    engine, hardware = plan.engine, plan.engine.hardware
    places = {
        "Map": hardware.maps.place,
        "Ring": hardware.ring.place,
        "Buffer": hardware.buffer.place,
        "Lookup": hardware.datapath.lookup_place,
    }
    own: dict[str, Any] = {
        "camera": None,
        "isa": isa,
        "sections": _constants(engine),
        "places": {name: RAM_TAGS[place] for name, place in places.items()},
        "frame_constants": hardware.program.frame.constants(),
        "lines_place": RAM_TAGS[hardware.program.frame.lines_place],
        "port_constants": _port_constants(engine, context["words"]),
        "planes": [port.name for port in hardware.program.frame.ports],
        "weight_ports": [f"weights{port}" for port in range(hardware.weight_ports)],
        "queues": engine.instructions.queues,
        "fifos": hardware.datapath.fifos(hardware.array, hardware.weight_ports),
    }
    files = copied_sources("engine")
    if camera := hardware.program.frame.camera:
        family, memories = hardware.datapath.family, camera.memories
        tables = {key: f"camera_{key}" for key in camera.rom_contents()}
        roms = [
            rom_source(tables[key], contents, memories[key], place_of(family, memories[key]))
            for key, contents in camera.rom_contents().items()
        ]
        files |= rom_files(environment, roms)
        own["camera"] = {
            "constants": camera.resizing.constants() | {"row_words": camera.row_words},
            "types": tables | {"lines_place": RAM_TAGS[place_of(family, memories["lines"])]},
        }
    files |= render_tree(environment, "tiled", {**context, **own})
    constants = [port for port in plan.ports if port.file]
    contents = [engine.instructions.words.tobytes(), *weight_files(engine)]
    return files | {
        f"hls/{port.file}": content.ljust(port.size_bytes, b"\0")
        for port, content in zip(constants, contents, strict=True)
    }


def _constants(engine: Engine) -> dict[str, dict[str, int]]:
    """Under the comment that stands above them."""
    hardware, datapath, array = engine.hardware, engine.hardware.datapath, engine.hardware.array
    (shift, chain), ramp_shifts, extent = datapath.packing, datapath.ramp_shifts, engine.extent
    return {
        "The array. A position's sums become codes in kParts cycles.": {
            "pixels": array.pixels,
            "fabric_pixels": array.fabric_pixels,
            "channels": array.channels,
            "taps": array.taps,
            "parts": array.parts,
            "turns": array.turns,
            "load_pixels": hardware.program.frame.load_pixels,
            "staged_pixels": array.staged_pixels,
            "packed": bool(chain),
            "pack_shift": shift,
            "pair_bits": shift + datapath.weight_bits + datapath.lowest_weight,
            "chain": max(chain, 1),
        },
        "The memories, in words.": {
            "banks": array.banks,
            "map_depth": hardware.maps.depth,
            "ring_depth": hardware.ring.depth,
            "ring_slices": datapath.ring_slices,
            "buffer_depth": hardware.buffer.depth,
            "lookup_copies": array.requantizers if datapath.lookup_depth else 1,
            "lookup_slots": datapath.lookup_slots,
            "lookup_depth": max(datapath.lookup_depth, 1),
            "entry_bytes": array.entry_bytes,
            "weight_ports": hardware.weight_ports,
            "slice_beats": hardware.slice_beats,
        },
        "Widths of data. A pass's shift counts from kMinShift.": {
            "bits": hardware.program.map_bits,
            "weight_bits": datapath.weight_bits,
            "sum_bits": datapath.sum_bits,
            "bias_bits": datapath.bias_bits,
            "offset_bits": max(datapath.offset_bits, 2),
            "tie_bits": datapath.tie_bits,
            "buffer_bits": datapath.buffer_bits(hardware.partials),
            "code_bits": datapath.code_bits,
            "out_bits": datapath.out_bits,
            "drop_bits": datapath.max_drop.bit_length(),
            "min_shift": datapath.shifts.start,
            "shift_bits": (len(datapath.shifts) - 1).bit_length(),
            "lookup_bits": datapath.lookup_bits,
            "ramp_in_bits": datapath.ramp_in_bits,
            "ramp_out_bits": datapath.ramp_out_bits,
            "ramp_min_shift": ramp_shifts.start,
            "ramp_shift_bits": max(len(ramp_shifts) - 1, 0).bit_length(),
            "total_bits": datapath.total_bits,
            "shortcut_in_bits": datapath.shortcut_in_bits,
            "shortcut_bits": datapath.shortcut_bits,
            "shortcut_min_shift": datapath.shortcut_shifts.start,
            "shortcut_shift_bits": max(len(datapath.shortcut_shifts) - 1, 0).bit_length(),
        },
        "Parts that are built only if the schedule uses them.": {
            **{name: name in datapath.parts for name in PARTS},
            "buffered": hardware.buffered,
            "partials": hardware.partials,
            "skips": array.skips,
            "wraps": array.wraps,
        },
        "The schedule. The last three are only for the tool's report.": {
            "field_bits": datapath.field_bits,
            "count_bits": extent.count_bits,
            "runs": datapath.runs,
            "pass_instructions": datapath.pass_instructions,
            "groups": extent.groups,
            "schedule_words": extent.words["schedule"],
            "max_passes": extent.max_passes,
            "max_iterations": extent.max_iterations,
        },
    }


def _port_constants(engine: Engine, words: Mapping[str, int]) -> dict[str, dict[str, int]]:
    datapath, frame = engine.hardware.datapath, engine.hardware.program.frame
    ports = {port.name: port for port in engine.ports}

    def constants(port: str, value_bits: int, bits: int, beat_words: int = 1) -> dict[str, int]:
        return {
            "bus_bits": ports[port].bus_bits,
            "value_bits": value_bits,
            "bits": bits,
            "unsigned": ports[port].role == "input",
            "beat_words": beat_words,
            "words": words[port],
        }

    return {
        "FramePort": constants(frame.ports[0].name, frame.value_bits, frame.bits, frame.chunk_words),
        "MapsPort": constants("maps_in", datapath.value_bits, engine.hardware.program.map_bits),
        "WeightsPort": constants("weights0", 8, 8),
        "ResultsPort": constants("results", datapath.result_value_bits, datapath.out_bits),
    }
