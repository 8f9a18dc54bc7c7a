"""A stream design's own sources: constants, weights and wiring around the kernels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from convloom.codegen.roms import RomSource, rom_files, rom_source
from convloom.codegen.stream.netlist import statements
from convloom.codegen.templates import RAM_TAGS, camel, render_tree
from convloom.planner.stream.pipeline import Pipeline, Process
from convloom.planner.stream.plan import StreamPlan
from convloom.planner.stream.stages.stage import Beat, KernelType
from convloom.planner.target.memories import Place

_FIFO_IMPLS = {Place.LUTS: "srl", Place.BRAM: "bram", Place.URAM: "uram"}


@dataclass(frozen=True, kw_only=True)
class _KernelCall:
    name: str
    layer: str
    kernel: str
    arguments: list[str]
    types: dict[str, str]
    constants: dict[str, int]


def stream_files(
    plan: StreamPlan, environment: jinja2.Environment, context: Mapping[str, Any]
) -> dict[str, bytes]:
    """By path within the folder."""
    pipeline = plan.pipeline
    roms = [rom for process in pipeline.processes for rom in _roms(process)]
    netlists = {
        f"{process.name}_netlist": statements(netlist)
        for process in pipeline.processes
        if (netlist := process.stage.generated_logic)
    }
    own = {
        "has_netlist": bool(netlists),
        "headers": sorted({process.stage.header for process in pipeline.processes}),
        "processes": [_call(process, pipeline) for process in pipeline.processes],
        "fifos": pipeline.fifos,
        "fifo_impl": _FIFO_IMPLS,
        "beat_type": _beat_type,
    }
    files = render_tree(environment, "stream", {**context, **own}) | rom_files(environment, roms)
    return files | (render_tree(environment, "netlist", {"netlists": netlists}) if netlists else {})


def _beat_type(beat: Beat) -> str:
    return _spelled(KernelType("Beat", beat))


def _spelled(argument: KernelType | int) -> str:
    if not isinstance(argument, KernelType):
        return str(argument)
    inner = ", ".join(map(_spelled, argument.arguments))
    return f"{argument.name}<{inner}>" if inner else argument.name


def _call(process: Process, pipeline: Pipeline) -> _KernelCall:
    stage = process.stage
    inputs, outputs = (
        [pipeline.fifos[fifo].name for fifo in fifos] for fifos in (process.inputs, process.outputs)
    )
    types = {
        side: _beat_type(beats[0]) for side, beats in (("In", stage.inputs), ("Out", stage.outputs)) if beats
    }
    types |= {camel(key): _spelled(kind) for key, kind in stage.types().items()}
    if stage.generated_logic:
        types["Netlist"] = f"{process.name}_netlist"
    for key, memory in stage.memories.items():
        if memory.kind == "rom":
            types[camel(key)] = f"{process.name}_{key}"
        else:
            types[f"{camel(key)}Place"] = RAM_TAGS[process.places[key]]
    return _KernelCall(
        name=process.name,
        layer=process.layer,
        kernel=stage.kernel,
        arguments=stage.arguments(inputs, outputs, "frames"),
        types=types,
        constants={"cycles": stage.cycles} | stage.constants(),
    )


def _roms(process: Process) -> Iterator[RomSource]:
    contents = process.stage.rom_contents()
    for key, memory in process.stage.memories.items():
        if memory.kind == "rom":
            yield rom_source(f"{process.name}_{key}", contents[key], memory, process.places[key])
