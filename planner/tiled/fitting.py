"""A model's schedule for an engine that is already built, or the layer that exceeds that engine."""

import bisect
from dataclasses import replace
from typing import Any

from convloom.errors import FitError
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.tiled.blueprint import Blueprint
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.datapath import PARTS, SIZES, Datapath
from convloom.planner.tiled.ir.lowering import lower
from convloom.planner.tiled.ir.program import Operation, Program
from convloom.planner.tiled.schedule.occupancy import Pins
from convloom.planner.tiled.schedule.residency import ResidencyPlanner

NEW_HARDWARE = "build without --hardware, and synthesize the new engine"


def _misfit(layer: str, cause: str) -> FitError:
    return FitError(
        f"layer {layer!r} does not fit the hardware that is reused", cause=cause, remedy=NEW_HARDWARE
    )


def fit(model: QuantizedModel, built: Blueprint, board: Board, pins: Pins) -> Engine:
    stacks_rows = built.frame_constants["rows"] > 1
    channels, lacking = built.array.channels, PARTS.keys() - built.parts
    program = lower(
        model, channels, board.bus_bits, pins, built.fills, stacks_rows=stacks_rows, lacking=lacking
    )
    program = replace(program, frame=replace(program.frame, load_pixels=built.load_pixels))
    _check_words(program, built, model)
    for operation in program.operations:
        _check_operation(operation, program, built, board)
    engine = Engine.plan(built.hardware(program, board), pins)
    if not engine:
        raise _without_room(program, built, board, pins)
    _check_extent(engine, built)
    return replace(engine, given_extent=built.extent)


def _check_words(program: Program, built: Blueprint, model: QuantizedModel) -> None:
    """These must be equal, where other sizes may be larger."""
    for name, value in program.frame.constants().items():
        if value != built.frame_constants[name]:
            raise _misfit(
                program.operations[0].name,
                "the engine lays a frame out for the kernel and the stride of its own first layer: "
                f"Frame::k{name.title().replace('_', '')} is {built.frame_constants[name]}, and this one needs {value}",
            )
    if (columns := program.frame.columns.outputs) % built.load_pixels:
        raise _misfit(
            program.operations[0].name,
            f"the engine loads {built.load_pixels} columns of a frame at once, and this layer has {columns}",
        )
    if program.map_bits != built.map_bits:
        read = [tensor for tensor, readers in model.graph.readers.items() if readers]
        raise _misfit(
            max(read, key=lambda tensor: model.encodings[tensor].bits),
            f"its codes need maps of {program.map_bits} bits, and the engine's have {built.map_bits}",
        )


def _alone(operation: Operation, program: Program) -> Program:
    results = (result for result in program.results if operation.output in dict(result.places))
    return replace(program, operations=(operation,), results=tuple(results))


def _check_operation(operation: Operation, program: Program, built: Blueprint, board: Board) -> None:
    alone = _alone(operation, program)
    parts = Datapath(alone, board).parts
    if missing := [words for name, words in PARTS.items() if name in parts - built.parts]:
        raise _misfit(operation.name, f"it needs {missing[0]}, for which the engine has no part")
    if {"shortcuts", "lookups"} <= parts and "looks_up_first" in built.parts - parts:
        raise _misfit(operation.name, "its table follows a shortcut's adder, and the engine's precedes it")
    needs = Datapath(alone, board, given={"parts": built.parts})
    is_spared = {
        "weight_bits": not (operation.filter or operation.staging),
        "lowest_weight": needs.weight_bits < built.sizes["weight_bits"],
    }
    for name, words in SIZES.items():
        need, size = getattr(needs, name), built.sizes[name]
        if is_spared.get(name):
            continue
        if not (set(need) <= set(size) if isinstance(size, range) else need <= size):
            raise _misfit(
                operation.name, f"{words}: it needs {_shown(need)}, and the engine has {_shown(size)}"
            )


def _shown(size: Any) -> str:
    if isinstance(size, range) and len(size) > 1:
        return f"{size[0]} to {size[-1]}"
    return str(size[0]) if isinstance(size, range) and size else f"{int(size):,}" if size else "none"


def _without_room(program: Program, built: Blueprint, board: Board, pins: Pins) -> FitError:
    """The first layer with which no schedule is found."""
    operations = program.operations
    counts = range(1, len(operations))

    def fails(count: int) -> bool:
        made = {operation.output for operation in operations[:count]}
        results = tuple(result for result in program.results if made.issuperset(dict(result.places)))
        start = replace(program, operations=operations[:count], results=results)
        return ResidencyPlanner(built.hardware(start, board), pins).plan() is None

    name = operations[bisect.bisect_left(counts, True, key=fails)].name
    tile = "its pinned tile" if name in pins else "even its smallest tile"
    return _misfit(name, f"the engine's memories have no room for {tile}")


def _check_extent(engine: Engine, built: Blueprint) -> None:
    need, extent, schedule = engine.extent, built.extent, engine.schedule
    if need.words["results"] > extent.words["results"]:
        raise _misfit(
            engine.hardware.program.result_maps[-1].name,
            f"words of a frame's results: it needs {need.words['results']:,}, "
            f"and the engine has {extent.words['results']:,}",
        )
    if need.groups > extent.groups:
        passes = schedule.passes[schedule.groups[extent.groups].start :]
        raise _misfit(
            next(pass_.layer for pass_ in passes if pass_.work),
            f"the model needs {need.groups} groups of passes, as its maps go through external memory, "
            f"and the engine stops after {extent.groups}",
        )
    if need.count_bits > extent.count_bits:
        raise _misfit(
            engine.instructions.max_count_layer,
            f"bits of a pass's counters: it needs {need.count_bits}, and the engine has {extent.count_bits}",
        )
