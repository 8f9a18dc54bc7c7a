"""Merging nodes: scales and clips into their producers, padding into windows, chains into one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from convloom.network.geometry import Sweep, Window
from convloom.network.graph import Graph, Port
from convloom.network.nodes import (
    UNBOUNDED,
    AveragePool,
    Channels,
    Clipped,
    Conv,
    Eltwise,
    MaxPool,
    Node,
    Operation,
    Resample,
    Reshape,
    Scale,
    Windowed,
)


def fold(input_port: Port, nodes: Sequence[Node], outputs: Sequence[Port]) -> Graph:
    """The graph of these nodes, merged in one pass, without those that no output needs."""
    nodes = _needed(nodes, outputs)
    # An output counts as a reader, so that nothing is folded into a tensor that leaves the graph.
    readers = Counter(
        [tensor for node in nodes for tensor in node.inputs] + [port.tensor for port in outputs]
    )
    folder = _Folder(readers)
    for node in nodes:
        folder.visit(node)
    ports = tuple(replace(port, tensor=folder.renamed(port.tensor)) for port in outputs)
    return Graph(input=input_port, nodes=_needed(list(folder.nodes.values()), ports), outputs=ports)


def _needed(nodes: Sequence[Node], outputs: Iterable[Port]) -> tuple[Node, ...]:
    read = {port.tensor for port in outputs}
    for node in reversed(nodes):
        if node.name in read:
            read.update(node.inputs)
    return tuple(node for node in nodes if node.name in read)


class _Folder:
    def __init__(self, readers: Counter[str]) -> None:
        self.nodes: dict[str, Node] = {}
        self._readers = readers
        self._absorbed: dict[str, str] = {}
        # For a tensor, the node whose clip acts on it and on nothing else.
        self._clippers: dict[str, str] = {}

    def renamed(self, tensor: str) -> str:
        return self._absorbed.get(tensor, tensor)

    def visit(self, node: Node) -> None:
        node = replace(node, inputs=tuple(map(self.renamed, node.inputs)))
        source = node.inputs[0]
        if merged := self._merged_backwards(node):
            self.nodes[merged.name] = merged
            self._absorbed[node.name] = source
            self._readers[source] = self._readers[node.name]
            return
        if isinstance(node, Eltwise):
            terms = (term for tensor in node.inputs for term in self._terms(tensor, node.operation))
            node = replace(node, inputs=tuple(terms))
        elif isinstance(node, Channels) and isinstance(earlier := self.nodes.get(source), Channels):
            node = _picking_through(node, earlier)
        elif isinstance(node, Conv | AveragePool) and _is_zero_padding(padding := self.nodes.get(source)):
            assert isinstance(padding, Resample)
            if window := _through(node, padding):
                node = replace(node, inputs=padding.inputs, input_shape=padding.input_shape, window=window)
        self.nodes[node.name] = node
        if isinstance(node, Clipped):
            self._clippers[node.name] = node.name
        # A clip keeps the order of values, so it may move back over a maximum.
        elif isinstance(node, MaxPool | Reshape) and self._readers[source] == 1 and source in self._clippers:
            self._clippers[node.name] = self._clippers[source]

    def _sole_producer(self, tensor: str) -> Node | None:
        return self.nodes.get(tensor) if self._readers[tensor] == 1 else None

    def _terms(self, tensor: str, operation: Operation) -> tuple[str, ...]:
        producer = self._sole_producer(tensor)
        if isinstance(producer, Eltwise) and (producer.operation, producer.clip) == (operation, UNBOUNDED):
            return producer.inputs
        return (tensor,)

    def _merged_backwards(self, node: Node) -> Node | None:
        """An earlier node, changed so that it does the work of `node` too."""
        match self._sole_producer(node.inputs[0]), node:
            case Conv() as conv, Scale(gain=gain, offset=offset) if conv.clip == UNBOUNDED:
                weights = conv.weights * gain[:, None, None, None]
                return replace(conv, weights=weights, bias=conv.bias * gain + offset)
            case Scale() as scale, Scale(gain=gain, offset=offset) if scale.clip == UNBOUNDED:
                return replace(scale, gain=scale.gain * gain, offset=scale.offset * gain + offset)
            case Node(name=name), Eltwise(inputs=[_], clip=(low, high)) if name in self._clippers:
                clipper = self.nodes[self._clippers[name]]
                assert isinstance(clipper, Clipped)
                first, last = (min(max(bound, low), high) for bound in clipper.clip)
                return replace(clipper, clip=(first, last))
            case Resample() as earlier, Resample() as later:
                fills = {each.fill for each in (earlier, later) if each.window.is_padded(each.input_shape)}
                if len(fills) <= 1 and (window := _through(later, earlier)):
                    return replace(earlier, window=window, fill=max(fills, default=0.0))
        return None


def _picking_through(node: Channels, earlier: Channels) -> Channels:
    """The node on the input of `earlier`, unless it would then pad with two values."""
    fills = {each.fill for each in (earlier, node) if -1 in each.sources}
    if len(fills) > 1:
        return node
    return replace(
        node,
        inputs=earlier.inputs,
        input_shape=earlier.input_shape,
        sources=tuple(-1 if source < 0 else earlier.sources[source] for source in node.sources),
        fill=max(fills, default=0.0),
    )


def _is_zero_padding(node: Node | None) -> bool:
    return (
        isinstance(node, Resample)
        and node.fill == 0
        and all(
            sweep.stride == 1 and sweep.pad >= 0 and sweep.pad_after(size) >= 0
            for sweep, size in zip(node.window, node.input_shape[:2], strict=True)
        )
    )


def _through(node: Windowed, resample: Resample) -> Window | None:
    """The node's window on the input of `resample`, unless its padding would then fall on real values."""
    sweeps = []
    for outer, inner, size in zip(node.window, resample.window, resample.input_shape[:2], strict=True):
        pad = outer.pad * inner.stride + inner.pad
        sweep: Sweep = replace(outer, stride=outer.stride * inner.stride, pad=pad)
        if (sweep.inside(size) & ~outer.inside(inner.outputs)).any():
            return None
        sweeps.append(sweep)
    return Window(*sweeps)
