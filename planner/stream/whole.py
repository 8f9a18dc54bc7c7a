"""Designs in which one stage is the whole network: laid out as logic, or run layer after layer by a sequencer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from convloom.network.geometry import Shape, Tensor
from convloom.network.graph import Graph
from convloom.network.nodes import Node
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.ports import MIN_BUS_BITS
from convloom.planner.stream.logic.netlist import Netlist
from convloom.planner.stream.pipeline import Pipeline, Process
from convloom.planner.stream.sequencer.nests import nests_of
from convloom.planner.stream.sequencer.stage import RunNests
from convloom.planner.stream.stages.bus import Receive, Send
from convloom.planner.stream.stages.logic import RunLogic, RunLogicBetweenPorts
from convloom.planner.stream.stages.stage import Beat, Stage
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import scalar_bits

AxisPort = TypeVar("AxisPort", Receive, Send)

_SEQUENCER_LANES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
_MAX_STEPS = 1 << 30  # that a field of a nest holds


@dataclass(frozen=True, kw_only=True, eq=False)
class WholeNetwork(Node):
    """Stands for all of a graph's nodes in the search."""

    is_planners_own = True
    graph: Graph
    stages: Sequence[Stage]  # any one of which gives its result

    @property
    def shape(self) -> Shape:
        return self.graph.outputs[0].shape

    def reference(self, *inputs: Tensor) -> Tensor:
        return self.graph.run(inputs[0])[0]


def as_one_node(model: QuantizedModel, stages: Sequence[Stage]) -> QuantizedModel:
    graph = model.graph
    source, result = graph.input, graph.outputs[0]
    node = WholeNetwork(
        name=result.tensor, inputs=(source.tensor,), input_shape=source.shape, graph=graph, stages=stages
    )
    return replace(model, graph=replace(graph, nodes=(node,)))


def _ends(model: QuantizedModel) -> list[Beat]:
    """A whole frame, and its result."""
    ports = model.graph.input, model.graph.outputs[0]
    return [Beat(model.encodings[port.tensor].bits, port.shape.size) for port in ports]


def logic_stage(model: QuantizedModel, netlist: Netlist) -> Stage:
    source, result = _ends(model)
    return RunLogic(netlist=netlist, source=source, result=result)


def sequencers(model: QuantizedModel) -> list[Stage]:
    if (program := nests_of(model)) is None:
        return []
    source, result = _ends(model)
    stages = (
        RunNests(program=program, in_bits=source.bits, out_bits=result.bits, lanes=lanes, in_luts=in_luts)
        for lanes in _SEQUENCER_LANES
        for in_luts in (False, True)
    )
    return [stage for stage in stages if stage.cycles < _MAX_STEPS]


def between_ports(model: QuantizedModel, netlist: Netlist, board: Board) -> Pipeline | None:
    """The design of one process, if a frame and its result each fit one transfer. A DMA takes only powers of two."""

    def port(kind: type[AxisPort], name: str, beat: Beat) -> AxisPort:
        bus_bits = max(MIN_BUS_BITS, 1 << (beat.lanes * scalar_bits(beat.bits) - 1).bit_length())
        return kind(port=name, values=beat.lanes, bits=beat.bits, bus_bits=bus_bits)

    source, result = _ends(model)
    ports = port(Receive, "source", source), port(Send, "result0", result)
    if model.resizer or model.input.pixels == "nv12" or any(each.bus_bits > board.bus_bits for each in ports):
        return None
    stage, layer = RunLogicBetweenPorts(netlist=netlist, ports=ports), model.graph.outputs[0].tensor
    process = Process(
        name="n0_logic", layer=layer, stage=stage, inputs=(), outputs=(), places={}, family=board.family
    )
    return Pipeline(processes=(process,), fifos=())
