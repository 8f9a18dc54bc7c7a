"""Merging nodes: scales and clips into their producers, padding into windows, chains into one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Sweep, Tensor, Window
from convloom.network.graph import Graph, Port
from convloom.network.importer.passes.centring import centre_in_weights
from convloom.network.importer.passes.chains import collapse_chains
from convloom.network.importer.passes.statistics import finish_statistics
from convloom.network.importer.passes.stems import without_phases
from convloom.network.nodes import (
    UNBOUNDED,
    AveragePool,
    ChannelReduction,
    Channels,
    Clipped,
    Concat,
    Conv,
    DepthToSpace,
    Eltwise,
    MatrixProduct,
    MaxPool,
    Node,
    Resample,
    Reshape,
    Scale,
    Windowed,
)

_MAX_MOVES = 4  # that a scale or clip goes back through: those of a transposed convolution


def fold(input_port: Port, nodes: Sequence[Node], outputs: Sequence[Port]) -> Graph:
    """The graph of these nodes, merged in one pass, without those that no output needs."""
    nodes = _needed(collapse_chains(nodes, {port.tensor for port in outputs}), outputs)
    # An output counts as a reader, so that nothing is folded into a tensor that leaves the graph.
    readers = Counter(
        [tensor for node in nodes for tensor in node.inputs] + [port.tensor for port in outputs]
    )
    folder = _Folder(readers)
    for node in nodes:
        folder.visit(node)
    ports = tuple(replace(port, tensor=folder.renamed(port.tensor)) for port in outputs)
    nodes = list(folder.nodes.values())
    for rewrite in finish_statistics, centre_in_weights:
        nodes = rewrite(_needed(nodes, ports), {port.tensor for port in ports})
    return Graph(input=input_port, nodes=_needed(nodes, ports), outputs=ports)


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
        if merged := self._merged_through(node, _MAX_MOVES):
            self.nodes |= {each.name: each for each in merged}
            self._absorbed[node.name] = source
            self._readers[source] = self._readers[node.name]
            return
        if isinstance(node, Eltwise):
            node = self._flattened(node)
        elif isinstance(node, Channels) and isinstance(earlier := self.nodes.get(source), Channels):
            node = _picking_through(node, earlier)
        elif isinstance(node, Conv | AveragePool) and _is_zero_padding(padding := self.nodes.get(source)):
            assert isinstance(padding, Resample)
            if window := _through(node, padding):
                node = replace(node, inputs=padding.inputs, input_shape=padding.input_shape, window=window)
        elif isinstance(node, Conv) and self._readers[source] == 1:
            node = without_phases(node, self.nodes) or node
        if isinstance(node, Channels | Windowed) and node.inputs[0] != source and self._readers[source] > 1:
            self._readers[node.inputs[0]] += 1  # the move that it now reads past stays, for its other readers
        self.nodes[node.name] = node
        if isinstance(node, Clipped):
            self._clippers[node.name] = node.name
        # A clip keeps the order of values, so it may move back over a maximum.
        elif isinstance(node, MaxPool | Reshape) and self._readers[source] == 1 and source in self._clippers:
            self._clippers[node.name] = self._clippers[source]

    def _sole_producer(self, tensor: str) -> Node | None:
        return self.nodes.get(tensor) if self._readers[tensor] == 1 else None

    def _flattened(self, node: Eltwise) -> Eltwise:
        """With the branches of each like combination that only it reads."""
        terms: list[tuple[str, float]] = []
        for tensor, factor in zip(node.inputs, node.factors, strict=True):
            inner = self._sole_producer(tensor)
            if isinstance(inner, Eltwise) and (inner.operation, inner.clip) == (node.operation, UNBOUNDED):
                terms += [
                    (term, factor * gain) for term, gain in zip(inner.inputs, inner.factors, strict=True)
                ]
            else:
                terms.append((tensor, factor))
        inputs, gains = zip(*terms, strict=True)
        return replace(node, inputs=inputs, gains=None if set(gains) == {1} else gains)

    def _merged_through(self, node: Node, moves: int) -> list[Node]:
        """The earlier nodes, changed so that they do the work of `node` too; or none."""
        if merged := self._merged_backwards(node):
            return [merged]
        is_clip = isinstance(node, Eltwise) and len(node.inputs) == 1 and not node.gains
        if not moves or not (is_clip or (isinstance(node, Scale) and node.offset.ndim == 1)):
            return []
        parts = []
        for tensor, channels in _origins(self._sole_producer(node.inputs[0])):
            earlier = _for_channels(node, channels) if isinstance(node, Scale) else node
            parts.append(self._merged_through(replace(earlier, inputs=(tensor,)), moves - 1))
        return [each for part in parts for each in part] if all(parts) else []

    def _merged_backwards(self, node: Node) -> Node | None:
        match self._sole_producer(node.inputs[0]), node:
            # With a bias for each pixel, a convolution would have to take them one at a time.
            case Conv(is_linear=True) as conv, Scale(gain=gain, offset=offset, slopes=slopes) if (
                offset.ndim == 1
            ):
                weights = conv.weights * gain[:, None, None, None]
                return replace(conv, weights=weights, bias=conv.bias * gain + offset, slopes=slopes)
            case Scale(is_linear=True) as scale, Scale(gain=gain, offset=offset, slopes=slopes):
                return replace(
                    scale, gain=scale.gain * gain, offset=scale.offset * gain + offset, slopes=slopes
                )
            case AveragePool() as pool, Scale(gain=gain, offset=offset, slopes=None) if (
                pool.clip == UNBOUNDED and gain[0] > 0 and not np.ptp(gain) and not np.ptp(offset)
            ):
                total = float(pool.offset * gain[0] + offset[0])
                return replace(pool, divisors=pool.divisors / gain[0], offset=total)
            case (ChannelReduction() | MatrixProduct()) as sums, Scale(
                gain=gain, offset=offset, slopes=None
            ) if sums.clip == UNBOUNDED and gain[0] > 0 and not np.ptp(gain) and not offset.any():
                return replace(sums, gain=sums.gain * float(gain[0]))
            case Node(name=name), Eltwise(inputs=[_], gains=None, clip=(low, high)) if name in self._clippers:
                clipper = self.nodes[self._clippers[name]]
                assert isinstance(clipper, Clipped)
                first, last = (min(max(bound, low), high) for bound in clipper.clip)
                return replace(clipper, clip=(first, last))
            case Resample() as earlier, Resample() as later:
                fills = {each.fill for each in (earlier, later) if each.window.is_padded(each.input_shape)}
                if len(fills) <= 1 and (window := _through(later, earlier)):
                    return replace(earlier, window=window, fill=max(fills, default=0.0))
        return None


def _origins(move: Node | None) -> list[tuple[str, Tensor]]:
    """For a node that only moves values: each input, and the result's channel that each of its own becomes."""
    if move is None:
        return []
    channels = np.arange(move.shape.channels)
    match move:
        case Concat():
            return list(zip(move.inputs, np.split(channels, np.cumsum(move.widths[:-1])), strict=True))
        case DepthToSpace():
            return [(move.inputs[0], np.resize(channels, move.input_shape.channels))]
        case Resample() if not move.window.is_padded(move.input_shape):
            return [(move.inputs[0], channels)]
        case Channels() if sorted(move.sources) == list(range(move.input_shape.channels)):
            return [(move.inputs[0], np.argsort(move.sources))]
    return []


def _for_channels(node: Scale, channels: Tensor) -> Scale:
    slopes = None if node.slopes is None else node.slopes[channels]
    return replace(node, gain=node.gain[channels], offset=node.offset[channels], slopes=slopes)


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
