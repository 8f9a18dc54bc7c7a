"""The tensors around a softmax or a normalisation that get wide codes.

A normalisation divides by a pixel's own spread, so it magnifies the rounding of the quiet pixels, while a few loud
channels set the step. The same holds for all that is summed into its input: the residual path. No weights meet
these codes, so the array keeps its 8-bit rate. Only a softmax's powers go through it, at half that rate.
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
    Transpose,
)
from convloom.network.quantized import WIDE_BITS

_POWER_BITS = (
    12  # with 8, the many small shares of a softmax round to nothing; more would widen the array's sums
)


def _is_divisor(tensor: str, makers: Mapping[str, Node]) -> bool:
    """Whether it is a function of a sum over channels or pixels, or repeats one."""
    node = makers.get(tensor)
    while isinstance(node, Move):
        node = makers.get(node.inputs[0])
    return isinstance(node, Pointwise) and isinstance(
        makers.get(node.inputs[0]), ChannelReduction | AveragePool
    )


def wide_tensors(graph: Graph) -> dict[str, int]:
    """With their bits. From each division back to the layers with weights."""
    makers = {node.name: node for node in graph.nodes}
    reached: set[str] = set()
    wide = {}
    for node in reversed(graph.nodes):
        readers = {type(reader) for reader in graph.readers[node.name]}
        is_product = isinstance(node, Eltwise) and node.operation == "product"
        if is_product and any(_is_divisor(tensor, makers) for tensor in node.inputs):
            reached.update(node.inputs)
            if readers == {Scale}:
                wide[node.name] = WIDE_BITS
        is_activation = isinstance(node, Pointwise) and isinstance(makers.get(node.inputs[0]), Conv | Scale)
        if node.name not in reached or is_activation or isinstance(node, MaxPool | Transpose):
            continue
        if not isinstance(node, Conv | MatrixProduct):
            reached.update(node.inputs)
        if readers != {Pointwise}:  # a table's address is as wide as it can be
            wide[node.name] = (
                _POWER_BITS if isinstance(node, Pointwise) and MatrixProduct in readers else WIDE_BITS
            )
    return wide


def inner_tensors(graph: Graph) -> set[str]:
    """Those that read a wide tensor, and all that lie between two.

    Here the rare large values carry the signal, as those of a class token do, and few of them are among the samples.
    So they are not clipped, and no weights are fitted to the rest.
    """
    wide = wide_tensors(graph)
    after, before = set(wide), set(wide)
    for node in graph.nodes:
        if not after.isdisjoint(node.inputs):
            after.add(node.name)
    for node in reversed(graph.nodes):
        if node.name in before:
            before.update(node.inputs)
    return (after & before).union(node.name for tensor in wide for node in graph.readers[tensor])


def with_narrow_copies(graph: Graph) -> Graph:
    """An equal graph, in which the array reads a copy of a wide tensor. As a Scale, the copy can be equalised."""
    wide = {tensor for tensor, bits in wide_tensors(graph).items() if bits == WIDE_BITS}
    names = Names(graph.shapes)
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
        if isinstance(node, Conv | MatrixProduct | MaxPool | Transpose):
            node = replace(node, inputs=tuple(map(narrow, node.inputs)))
        elif isinstance(node, Move) and not wide.isdisjoint(node.inputs):
            wide.add(node.name)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))
