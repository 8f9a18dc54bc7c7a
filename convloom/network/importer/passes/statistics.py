"""Rewrites around the reductions of a softmax or a normalisation, whichever operators spelled it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Tensor
from convloom.network.names import Names
from convloom.network.nodes import (
    UNBOUNDED,
    ChannelReduction,
    Channels,
    Eltwise,
    MatrixProduct,
    MaxPool,
    Move,
    Node,
    Pointwise,
)

_MAX_GAP = 16.0  # below a softmax's peak, beyond which float32 no longer feels a value beside the peak's
_PROBES = np.linspace(-8, 8, 33, dtype=np.float32).reshape(1, 1, -1, 1)


def finish_statistics(nodes: Sequence[Node], outputs: Collection[str]) -> list[Node]:
    """The nodes that this replaces are left in, unread."""
    rewriter = _Rewriter(nodes, outputs)
    return [each for node in nodes for each in rewriter.rewritten(node)]


def _computes(node: Node | None, function: Callable[[Tensor], Tensor]) -> bool:
    return isinstance(node, Pointwise) and np.allclose(node.reference(_PROBES), function(_PROBES), atol=0)


class _Rewriter:
    def __init__(self, nodes: Sequence[Node], outputs: Collection[str]) -> None:
        self._makers = {node.name: node for node in nodes}
        self._names = Names([*self._makers, *(tensor for node in nodes for tensor in node.inputs)])
        reads = Counter([*outputs, *(tensor for node in nodes for tensor in node.inputs)])
        self._only_readers = {tensor: node for node in nodes for tensor in node.inputs if reads[tensor] == 1}

    def rewritten(self, node: Node) -> Iterator[Node]:
        reader = self._only_readers.get(node.name)
        match node:
            case ChannelReduction(operation="sum") if isinstance(reader, Pointwise) and self._squares(node):
                yield replace(node, inputs=self._makers[node.inputs[0]].inputs[:1], operation="squares")
            case Eltwise(gains=(1, -1)) if self._is_gap(node) and _computes(reader, np.exp):
                yield replace(node, clip=(-_MAX_GAP, 0.0))  # so that the table's entries lie close together
            case MatrixProduct():
                yield from self._divided_late(node)
            case _:
                yield node

    def _squares(self, node: Node) -> bool:
        match maker := self._makers.get(node.inputs[0]):
            case Eltwise(operation="product", inputs=[first, second]):
                return first == second and maker.clip == UNBOUNDED
        return _computes(maker, np.square)

    def _is_gap(self, node: Eltwise) -> bool:
        """Whether it takes the greatest of some values from each of them."""
        maker = self._makers.get(node.inputs[1])
        while (
            isinstance(maker, Move)
            and not isinstance(maker, MaxPool)
            and maker.shape.size > maker.input_shape.size
        ):
            maker = self._makers.get(maker.inputs[0])
        is_peak = isinstance(maker, ChannelReduction) and maker.operation == "maximum"
        return is_peak and maker is not None and maker.inputs == node.inputs[:1] and node.clip == UNBOUNDED

    def _divided_late(self, node: MatrixProduct) -> Iterator[Node]:
        """A factor that each sum's products share moves behind the sum, as a softmax's divisor does.

        The array then meets values whose greatest has the highest code, however many others share the total.
        """
        match self._makers.get(node.inputs[0]):
            case Eltwise(operation="product", inputs=[values, factor], clip=clip) if clip == UNBOUNDED:
                spread = self._makers.get(factor)
            case _:
                spread = None
        if (
            not isinstance(spread, Channels)
            or np.ptp(np.reshape(spread.sources, (node.groups, -1)), axis=1).any()
        ):
            yield node
            return
        sums = replace(
            node, name=self._names.claim(f"{node.name}/sums"), inputs=(values, node.inputs[1]), clip=UNBOUNDED
        )
        sources = np.repeat(spread.sources[:: node.length], node.shape.channels // node.groups)
        spread = replace(
            spread, name=self._names.claim(f"{node.name}/channels"), sources=tuple(sources.tolist())
        )
        yield from (sums, spread)
        yield Eltwise(
            name=node.name,
            inputs=(sums.name, spread.name),
            input_shape=node.shape,
            operation="product",
            clip=node.clip,
        )
