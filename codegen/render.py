"""The text files of a built folder: constants, weights and wiring around the kernels."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from convloom import hls_templates
from convloom.codegen.tables import Table, tables
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.memories import Memory, Place
from convloom.planner.plan import Plan
from convloom.planner.stream.movers import FRAME_COUNT_BITS, BusStage, Fork, Load, Store
from convloom.planner.stream.pipeline import Pipeline, Process
from convloom.planner.stream.scaling import AddBranches, Requantize
from convloom.planner.stream.stage import Beat, scalar_bits

_TEMPLATES = Path(hls_templates.__file__).parent
_COPIED_FOLDERS = "kernels", "sim"
_MOST_INLINE_VALUES = 16
_VALUES_PER_LINE = 24

_RAM_TAGS = {Place.REGISTERS: "InRegisters", Place.LUTS: "InLuts", Place.BRAM: "InBram", Place.URAM: "InUram"}
_ROM_IMPLS = {Place.REGISTERS: None, Place.LUTS: "lutram", Place.BRAM: "bram"}
_FIFO_IMPLS = {Place.LUTS: "srl", Place.BRAM: "bram", Place.URAM: "uram"}


@dataclass(frozen=True, kw_only=True)
class _Rom:
    name: str
    lane_type: str
    lanes: int
    scalar: str
    rows: int
    banks: int
    bank_lanes: int
    impl: str | None
    text: str
    file: str | None  # holds `text`, unless that is short


@dataclass(frozen=True, kw_only=True)
class _Call:
    name: str
    layer: str
    kernel: str
    arguments: list[str]
    types: dict[str, str]
    constants: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class _Port:
    name: str
    is_input: bool
    meaning: str
    field_bits: int
    bus_bits: int
    values: int
    words: int


def most_frames(pipeline: Pipeline) -> int:
    """In one call: the frame count and each port's word count have fixed widths."""
    return min((1 << FRAME_COUNT_BITS - 1) - 1, *(((1 << 31) - 1) // port.cycles for port in pipeline.ports))


def render(plan: Plan, name: str, test_frames: int) -> dict[str, bytes]:
    """By path within the folder."""
    pipeline = plan.pipeline
    roms = [rom for process in pipeline.processes for rom in _roms(process)]
    context = {
        "name": name,
        "plan": plan,
        "board": plan.board,
        "flow": "vitis" if plan.board.platform else "vivado",
        "export_format": "xo" if plan.board.platform else "ip_catalog",
        "period_ns": f"{1000 / plan.clock_mhz:.4g}",
        "test_frames": test_frames,
        "most_frames": most_frames(pipeline),
        "ports": [
            _port(process, process.stage, plan.model)
            for process in pipeline.processes
            if isinstance(process.stage, BusStage)
        ],
        "headers": sorted({process.stage.header for process in pipeline.processes}),
        "processes": [_call(process, pipeline) for process in pipeline.processes],
        "fifos": pipeline.fifos,
        "fifo_impl": _FIFO_IMPLS,
        "roms": roms,
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES / "folder"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # A quoted ASCII string can end neither a comment nor a line.
    environment.filters |= {"camel": _camel, "beat": _beat_type, "comment": json.dumps}
    files = {
        template.removesuffix(".j2"): environment.get_template(template).render(context).encode()
        for template in environment.list_templates(extensions=["j2"])
    }
    files |= {f"hls/{rom.file}": f"{rom.text}\n".encode() for rom in roms if rom.file}
    for folder in _COPIED_FOLDERS:
        files |= {
            f"hls/{folder}/{path.name}": path.read_bytes()
            for path in sorted((_TEMPLATES / folder).glob("*pp"))
        }
    return files


def _camel(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


def _beat_type(beat: Beat) -> str:
    return f"Beat<{beat.bits}, {beat.lanes}>"


def _port(process: Process, stage: BusStage, model: QuantizedModel) -> _Port:
    encoding = model.encodings[process.layer]
    is_input = isinstance(stage, Load)
    meaning = f"{'u' if is_input else ''}int{stage.field_bits}"
    if not (is_input and model.input.pixels):
        zero = encoding.zero + (is_input << stage.bits - 1)
        meaning += f"; real = {encoding.scale:.8g} * (value {-zero:+})"
    return _Port(
        name=stage.port,
        is_input=is_input,
        meaning=meaning,
        field_bits=stage.field_bits,
        bus_bits=stage.bus_bits,
        values=stage.values,
        words=stage.cycles,
    )


def _call(process: Process, pipeline: Pipeline) -> _Call:
    stage = process.stage
    inputs, outputs = (
        [pipeline.fifos[fifo].name for fifo in fifos] for fifos in (process.inputs, process.outputs)
    )
    match stage:  # a variable number of streams must come last
        case Load():
            arguments = [stage.port, *outputs, "frames"]
        case Store():
            arguments = [*inputs, stage.port, "frames"]
        case Fork():
            arguments = ["frames", *inputs, *outputs]
        case AddBranches():
            arguments = ["frames", *outputs, *inputs]
        case _:
            arguments = [*inputs, *outputs, "frames"]

    types = {
        side: _beat_type(beats[0]) for side, beats in (("In", stage.inputs), ("Out", stage.outputs)) if beats
    }
    if isinstance(stage, Requantize):
        types |= {"RowZones": "OneZone", "ColumnZones": "OneZone"}
    for key, memory in stage.memories.items():
        if memory.kind == "rom":
            types[_camel(key)] = f"{process.name}_{key}"
        else:
            types[f"{_camel(key)}Place"] = _RAM_TAGS[process.places[key]]
    return _Call(
        name=process.name,
        layer=process.layer,
        kernel=stage.kernel,
        arguments=arguments,
        types=types,
        constants={"cycles": stage.cycles} | stage.constants(),
    )


def _roms(process: Process) -> Iterator[_Rom]:
    memories = process.stage.memories
    for key, table in tables(process.stage).items():
        yield _rom(f"{process.name}_{key}", table, memories[key], process.places[key])


def _initializer(rows: list[list[list[int]]]) -> str:
    """Each row and bank has its braces. A row starts on a new line, unless several short ones share one."""

    def in_lines(items: list[str], count: int, indent: str) -> str:
        lines = (", ".join(items[first : first + count]) for first in range(0, len(items), count))
        return f",\n{indent}".join(lines)

    def braced(row: list[list[int]]) -> str:
        banks = ["{" + in_lines(list(map(str, bank)), _VALUES_PER_LINE, "  ") + "}" for bank in row]
        return "{" + in_lines(banks, 1, " ") + "}"

    rows_per_line = max(1, _VALUES_PER_LINE // (len(rows[0]) * len(rows[0][0]) + 1))
    return in_lines(list(map(braced, rows)), rows_per_line, "")


def _rom(name: str, table: Table, memory: Memory, place: Place) -> _Rom:
    rows, lanes = table.values.shape
    bank_lanes = -(-lanes // memory.banks)
    scalar = memory.bits // bank_lanes
    assert rows == memory.words and scalar == scalar_bits(scalar)
    values = np.pad(table.values, ((0, 0), (0, bank_lanes * memory.banks - lanes)))
    return _Rom(
        name=name,
        lane_type=f"Int<{table.bits}>" if table.bits else "int",
        lanes=lanes,
        scalar=f"{'u' if table.unsigned else ''}int{scalar}_t",
        rows=rows,
        banks=memory.banks,
        bank_lanes=bank_lanes,
        impl=_ROM_IMPLS[place],
        text=_initializer(values.reshape(rows, memory.banks, bank_lanes).tolist()),
        file=f"tables/{name}.inc" if values.size > _MOST_INLINE_VALUES else None,
    )
