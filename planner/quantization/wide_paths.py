"""The tensors around a softmax or a normalisation, which get 16-bit codes.

A normalisation divides by a pixel's own spread, so it magnifies the rounding of the quiet pixels, while a few loud
channels set the step. The same holds for all that is summed into its input: the residual path. No weights meet
these codes, so the array keeps its 8-bit rate.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convloom.network.graph import Graph
from convloom.network.names import Names
from convloom.network.nodes import (
    AveragePool,
    ChannelReduction,
    Conv,
    Eltwise,
    MatrixProduct,
    MaxPool,
    Move,
    Node,
    Pointwise,
    Scale,
)

WIDE_BITS = 16


def _is_divisor(tensor: str, makers: Mapping[str, Node]) -> bool:
    """Whether it is a function of a sum over channels or pixels, or repeats one."""
    node = makers.get(tensor)
    while isinstance(node, Move):
        node = makers.get(node.inputs[0])
    return isinstance(node, Pointwise) and isinstance(
        makers.get(node.inputs[0]), ChannelReduction | AveragePool
    )


def wide_tensors(graph: Graph) -> set[str]:
    """From each division back to the layers with weights."""
    makers = {node.name: node for node in graph.nodes}
    reached: set[str] = set()
    wide = set()
    for node in reversed(graph.nodes):
        readers = graph.readers[node.name]
        if isinstance(node, Eltwise) and node.operation == "product":
            if any(_is_divisor(tensor, makers) for tensor in node.inputs):
                reached.update(node.inputs)
            if (
                not reached.isdisjoint(node.inputs)
                and readers
                and all(isinstance(each, Scale) for each in readers)
            ):
                wide.add(node.name)
        is_activation = isinstance(node, Pointwise) and isinstance(makers.get(node.inputs[0]), Conv | Scale)
        if node.name not in reached or is_activation or isinstance(node, MaxPool):
            continue
        if not isinstance(node, Conv | MatrixProduct):
            reached.update(node.inputs)
        is_address = all(isinstance(reader, Pointwise) for reader in readers)
        is_factor = isinstance(node, Pointwise) and any(isinstance(each, MatrixProduct) for each in readers)
        if not (is_address or is_factor):
            wide.add(node.name)
    return wide


def with_narrow_copies(graph: Graph) -> Graph:
    """An equal graph, in which the array reads a copy of a wide tensor. As a Scale, the copy can be equalised."""
    wide, names = wide_tensors(graph), Names(graph.shapes)
    nodes: list[Node] = []
    copies: dict[str, str] = {}

    def narrow(tensor: str) -> str:
        if tensor in wide and tensor not in copies:
            shape, copies[tensor] = graph.shapes[tensor], names.claim(f"{tensor}/narrow")
            gain, offset = np.ones(shape.channels), np.zeros(shape.channels)
            nodes.append(
                Scale(name=copies[tensor], inputs=(tensor,), input_shape=shape, gain=gain, offset=offset)
            )
        return copies.get(tensor, tensor)

    for node in graph.nodes:
        if isinstance(node, Conv | MatrixProduct | MaxPool):
            node = replace(node, inputs=tuple(map(narrow, node.inputs)))
        elif isinstance(node, Move) and not wide.isdisjoint(node.inputs):
            wide.add(node.name)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))
