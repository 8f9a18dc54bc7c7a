"""Identity nodes that mark where a quantized model rounds its activations, and what they stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from convloom.network.grids import Grid, Snap
from convloom.network.importer.builder import Builder
from convloom.network.importer.lowering import Lowering
from convloom.network.importer.views import View
from convloom.network.importer.writer import Writer
from convloom.network.nodes import MOVES, Channels, Resample


class Mark(NamedTuple):
    grid: Grid
    code_zero: int | None = None  # where the result is the model's integer codes: the one for zero


def spelled_out(nodes: Sequence[NodeProto], marks: Mapping[str, Mark]) -> tuple[NodeProto, ...]:
    """The nodes for onnxruntime, with each mark as the arithmetic that it stands for."""
    writer = Writer(nodes)
    for node in nodes:
        if node.name not in marks:
            writer.nodes.append(node)
            continue
        (grid, code_zero), name = marks[node.name], node.name
        if grid.bipolar:
            steps = writer.sign(name, node.input[0])
        else:
            steps = writer.whole(name, writer.op("Div", name, node.input[0], grid.scale), grid.low, grid.high)
        kind, operand = ("Mul", grid.scale) if code_zero is None else ("Add", code_zero)
        writer.op(kind, name, steps, operand, output=node.output[0])
    return tuple(writer.nodes)


class Snapping:
    """Lowers nodes, and each mark as a Snap, unless its values are on that grid already."""

    def __init__(self, lowering: Lowering, builder: Builder, marks: Mapping[str, Mark]) -> None:
        self._lowering, self._builder, self._marks = lowering, builder, marks
        self._grids: dict[str, Grid] = {}
        self._snaps: dict[tuple[str, Grid], str] = {}
        self._seen = 0

    def visit(self, node: NodeProto) -> None:
        mark = self._marks.get(node.name)
        if mark and mark.code_zero is not None:  # the hardware's codes differ from these only in name
            return
        self._lowering.visit(node)
        view = self._lowering.values.get(node.output[0])
        if (
            not mark
            or not isinstance(view, View)
            or view.shape is None
            or self._grid(view.tensor) == mark.grid
        ):
            return
        if (view.tensor, mark.grid) not in self._snaps:
            self._snaps[view.tensor, mark.grid] = node.name
            self._builder.add(
                Snap(name=node.name, inputs=(view.tensor,), input_shape=view.shape, grid=mark.grid)
            )
        self._lowering.values[node.output[0]] = replace(view, tensor=self._snaps[view.tensor, mark.grid])

    def _grid(self, tensor: str) -> Grid | None:
        for node in self._builder.nodes[self._seen :]:
            grids = {self._grids.get(each) for each in node.inputs}
            if isinstance(node, Snap):
                self._grids[node.name] = node.grid
            elif isinstance(node, MOVES) and len(grids) == 1 and (grid := grids.pop()):
                fill = np.array(node.fill if isinstance(node, Resample | Channels) else grid.bounds[0])
                if grid.nearest(fill) == fill:
                    self._grids[node.name] = grid
        self._seen = len(self._builder.nodes)
        return self._grids.get(tensor)
