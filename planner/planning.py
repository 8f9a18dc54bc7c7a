"""From an imported model, its calibration samples and the settings to a plan."""

import math
from collections.abc import Iterator, Mapping

from convloom.errors import ProjectError, nearest
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.nodes import Clipped, Conv
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.boards import Board, find_board
from convloom.planner.diagnosis import diagnose
from convloom.planner.plan import Plan
from convloom.planner.quantization import quantize
from convloom.planner.resources import Resources
from convloom.planner.serial_fallback import serial_fallback
from convloom.planner.stream.axis import with_axis_ports
from convloom.planner.stream.search import Search
from convloom.planner.stream.stage import scalar_bits
from convloom.progress import working
from convloom.settings import LanePins, LayerPins, Settings


def check_settings(model: Model, settings: Settings) -> None:
    """Refuse what this release does not build, and pins that do not suit their layer."""
    unbuilt = {
        "architecture": (settings.architecture, ("auto", "stream")),
        "quantization.policy": (settings.quantization.policy, ("uniform",)),
    }
    for key, (value, built) in unbuilt.items():
        if value not in built:
            raise ProjectError(
                f"{key}: this release cannot build {value!r}", remedy=f"set {key} to {built[0]}"
            )
    nodes = {node.name: node for node in model.graph.nodes}
    for name, pins in settings.layers.items():
        if name not in nodes:
            raise ProjectError(
                f"layers.{name}: the model has no layer of that name",
                cause="a BatchNorm, ReLU or Clip is part of the layer before it",
                remedy=f"did you mean {nearest(name, nodes)!r}? `convloom plan` lists the layers",
            )
        usable = {"weight_bits", "lanes"} if isinstance(nodes[name], Conv) else set()
        usable |= {"activation_bits"} if isinstance(nodes[name], Clipped) else set()
        for key in LayerPins.model_fields:
            if key not in usable and getattr(pins, key) != getattr(LayerPins(), key):
                kind = "a stream design" if key == "tile" else f"this {type(nodes[name]).__name__} layer"
                raise ProjectError(
                    f"layers.{name}.{key}: {kind} has no such setting", remedy="remove that key"
                )


def make_plan(model: Model, samples: Tensor, settings: Settings) -> Plan:
    check_settings(model, settings)
    board = find_board(settings.board)
    budget = board.allowance(settings.budget)
    clock_mhz = settings.clock_mhz or board.clock_mhz
    quantized = quantize(model, samples, settings)
    pins = {name: layer.lanes for name, layer in settings.layers.items()}

    def searches(board: Board, budget: Resources, pins: Mapping[str, LanePins]) -> Iterator[Search]:
        if settings.unroll == "optimal":
            yield Search(quantized, board, pins)
            return
        layers = [node for node in quantized.graph.nodes if isinstance(node, QuantizedConv)]
        for lanes in serial_fallback(layers, pins, budget.dsp):
            yield Search(quantized, board, lanes)

    problem = None
    with working("Planning"):
        floor_cycles = _transfer_cycles(quantized, board.memory_bytes_per_cycle(clock_mhz))
        for search in searches(board, budget, pins):
            if outcome := search.fastest(budget, floor_cycles):
                pipeline, bound_cycles = outcome
                if settings.unroll != "optimal":
                    limited_by = "rule"
                elif pipeline.cycles <= floor_cycles:
                    limited_by = "bandwidth"
                else:
                    limited_by = (
                        "fifos" if bound_cycles < pipeline.cycles else search.limit(pipeline.cycles, budget)
                    )
                break
        else:
            pipeline, problem = diagnose(searches, settings, board, pins)
            bound_cycles, limited_by = pipeline.cycles, "all"
    return Plan(
        model=quantized,
        board=board,
        clock_mhz=clock_mhz,
        budget=budget,
        pipeline=with_axis_ports(pipeline) if settings.interface == "axis" else pipeline,
        layer_macs={
            node.name: node.weights.size * node.shape.pixels
            for node in model.graph.nodes
            if isinstance(node, Conv)
        },
        bound_cycles=bound_cycles,
        limited_by=limited_by,
        problem=problem,
    )


def _transfer_cycles(model: QuantizedModel, bytes_per_cycle: float) -> int:
    """What the external memory needs for one frame and its results."""
    ports = model.graph.input, *model.graph.outputs
    sizes = [port.shape.size * scalar_bits(model.encodings[port.tensor].bits) // 8 for port in ports]
    if model.input.pixels == "nv12":
        sizes[0] //= 2
    return math.ceil(sum(sizes) / bytes_per_cycle)
