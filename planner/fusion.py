"""Colour conversion, normalisation and the graph's own leading scales, folded into the first layers."""

import warnings
from dataclasses import replace

import numpy as np

from convloom.config.settings import Input
from convloom.errors import ConvloomWarning, ProjectError
from convloom.network import pixels
from convloom.network.fake_quantization import FakeQuantize, QuantSpec
from convloom.network.geometry import Shape, Window
from convloom.network.graph import Graph
from convloom.network.nodes import Channels, Conv, Node, Reals, Reshape, Scale
from convloom.network.pixels import Affine

_MAX_FUSED_FEATURES = 4096  # beyond this a matrix over the input's channels costs more than it saves


def fuse_preprocessing(graph: Graph, settings: Input) -> Graph:
    """An equal graph whose input is the raw pixel or feature."""
    shape = graph.input.shape
    if settings.pixels:
        _check_even_sides(shape, settings)
        start = pixels.colour_conversion(settings).then(pixels.normalisation(settings))
    elif shape.channels <= _MAX_FUSED_FEATURES:
        start = Affine.identity(shape.channels)
    else:
        return graph
    return _Fusion(graph, settings, start).fused()


def _check_even_sides(shape: Shape, settings: Input) -> None:
    if settings.pixels == "nv12" and not settings.camera and (shape.height % 2 or shape.width % 2):
        raise ProjectError(
            f"input.pixels: NV12 frames have even sides, and the model's input is {shape}",
            remedy="use yuv444 or rgb, or export the model with an even height and width",
        )


class _Fusion:
    """Walks the graph, and carries each tensor that is an affine map of the raw input as that map."""

    def __init__(self, graph: Graph, settings: Input, start: Affine) -> None:
        self.graph = graph
        self.settings = settings
        self.raw = graph.input.tensor
        self.raw_shape = graph.input.shape._replace(channels=start.matrix.shape[1])
        self.pending = {self.raw: start}
        self.flattened: dict[str, Affine] = {}
        self.codes: set[str] = set()  # a scale after these is a quantized model's own decoding
        self.made: dict[str, str] = {}
        self.nodes: list[Node] = []

    def fused(self) -> Graph:
        for node in self.graph.nodes:
            self._take(node)
        outputs = tuple(replace(port, tensor=self._make(port.tensor)) for port in self.graph.outputs)
        order = np.arange(self.raw_shape.size, dtype=np.int32).reshape(1, *self.raw_shape)
        port = replace(self.graph.input, shape=self.raw_shape, order=order)
        return Graph(input=port, nodes=tuple(self.nodes), outputs=outputs)

    def _take(self, node: Node) -> None:
        source = node.inputs[0]
        affine = self.pending.get(source)
        if isinstance(node, Conv) and source in self.flattened:
            self.nodes.append(self._into_dense(node, self.flattened[source]))
        elif affine is None or (_is_identity(affine) and not isinstance(node, Scale)):
            self._keep(node)
        elif isinstance(node, Conv):
            self.nodes.append(self._into_conv(node, affine))
        elif isinstance(node, Scale) and node.offset.ndim == 1:
            self._into_scale(node, affine)
        elif isinstance(node, FakeQuantize) and self.settings.pixels and _keeps_bytes(affine, node.spec):
            self.pending[node.name] = affine
            self.codes.add(node.name)
        elif isinstance(node, Channels):
            picks = np.equal.outer(node.sources, np.arange(node.input_shape.channels)).astype(np.float64)
            self.pending[node.name] = affine.then(Affine(picks, node.fill * (1 - picks.sum(axis=1))))
        elif isinstance(node, Reshape) and self._feeds_only_dense(node):
            self.flattened[node.name] = affine
            target = Shape(1, 1, self.raw_shape.size)
            self.nodes.append(replace(node, inputs=(self.raw,), input_shape=self.raw_shape, target=target))
        else:
            self._keep(node)

    def _keep(self, node: Node) -> None:
        inputs = (self.raw if self._is_raw(tensor) else self._make(tensor) for tensor in node.inputs)
        self.nodes.append(replace(node, inputs=tuple(inputs)))

    def _is_raw(self, tensor: str) -> bool:
        return tensor in self.pending and _is_identity(self.pending[tensor])

    def _into_scale(self, node: Scale, affine: Affine) -> None:
        scales = ((node.gain != 1).any() or node.offset.any()) and node.inputs[0] not in self.codes
        if scales and self.settings.normalises and not self._repeats_no_step(node):
            warnings.warn(
                f"the input may be normalised twice: the project file sets divide_by, mean or std, and the "
                f"model's own node {node.name!r} scales its input too. If so, remove those keys",
                ConvloomWarning,
                stacklevel=2,
            )
        scaled = affine.then(Affine.scaling(node.gain, node.offset))
        if node.is_linear:
            self.pending[node.name] = scaled
        else:
            self.nodes.append(replace(self._layer(node.name, scaled), clip=node.clip, slopes=node.slopes))

    def _repeats_no_step(self, node: Scale) -> bool:
        """Dividing by 255 outside the model and centring inside it is one normalisation in two steps."""
        only_divides = not any(self.settings.mean) and all(std == 1 for std in self.settings.std)
        return only_divides and bool(np.abs(node.gain).max() >= 1)

    def _feeds_only_dense(self, node: Reshape) -> bool:
        return (
            node.target.pixels == 1
            and all(port.tensor != node.name for port in self.graph.outputs)
            and all(
                isinstance(reader, Conv)
                and reader.groups == 1
                and reader.window == Window.pointwise(node.target)
                for reader in self.graph.readers[node.name]
            )
        )

    def _make(self, tensor: str) -> str:
        """The name of a real tensor with these values: a 1x1 layer is added where nothing absorbs the map."""
        if tensor not in self.pending:
            return tensor
        if tensor == self.raw and _is_identity(self.pending[tensor]):
            return tensor
        if tensor not in self.made:
            name = "preprocessing" if tensor == self.raw else tensor
            while tensor == self.raw and name in self.graph.shapes:
                name += "_"
            self.made[tensor] = name
            self.nodes.append(self._layer(name, self.pending[tensor]))
        return self.made[tensor]

    def _layer(self, name: str, affine: Affine) -> Conv:
        weights = np.diag(affine.matrix)[:, None] if _is_diagonal(affine) else affine.matrix
        return Conv(
            name=name,
            inputs=(self.raw,),
            input_shape=self.raw_shape,
            window=Window.pointwise(self.raw_shape),
            weights=weights[:, None, None, :],
            bias=affine.offset,
        )

    def _into_dense(self, node: Conv, affine: Affine) -> Conv:
        by_pixel = node.weights.reshape(len(node.weights), -1, len(affine.matrix))
        return replace(
            node,
            input_shape=Shape(1, 1, self.raw_shape.size),
            weights=(by_pixel @ affine.matrix).reshape(len(by_pixel), 1, 1, -1),
            bias=node.bias + (by_pixel @ affine.offset).sum(axis=1),
        )

    def _into_conv(self, node: Conv, affine: Affine) -> Conv:
        dense = _ungrouped(node)
        # The model pads with zero after normalisation: that is the raw value which normalises to zero.
        fill = affine.inverse().offset
        fill = np.clip(fill, 0, 255) if self.settings.pixels else np.zeros_like(fill)
        bias = node.bias + (dense @ affine.offset).sum(axis=(1, 2))
        stray = affine(fill)
        if (
            node.window.is_padded(node.input_shape)
            and np.abs(stray).max() > 1e-9 * np.abs(affine.matrix).max()
        ):
            # No byte normalises to zero, so each border pixel's bias takes back what its padding adds.
            rows, columns = (
                sweep.inside(size) for sweep, size in zip(node.window, node.input_shape[:2], strict=True)
            )
            by_tap = dense @ stray
            inside = np.einsum("yr,xc,mrc->yxm", rows, columns, by_tap, optimize=True)
            bias = bias - (by_tap.sum(axis=(1, 2)) - inside)
        weights = dense @ affine.matrix
        if node.groups > 1 and _is_diagonal(affine):
            gains = np.diag(affine.matrix).reshape(node.groups, -1).repeat(len(dense) // node.groups, axis=0)
            weights = node.weights * gains[:, None, None, :]
        return replace(
            node, inputs=(self.raw,), input_shape=self.raw_shape, weights=weights, bias=bias, fill=fill
        )


def _keeps_bytes(affine: Affine, spec: QuantSpec) -> bool:
    """Whether each byte lands on a point of the grid, a step from the next, so that rounding does nothing."""
    steps, starts = affine.matrix / spec.scale, affine.offset / spec.scale
    picks = np.eye(steps.shape[1])[steps.argmax(axis=1)]
    return bool(
        np.allclose(steps, picks, rtol=0, atol=1e-5)
        and np.allclose(starts, np.rint(starts), rtol=0, atol=1e-2)
        and spec.low <= np.rint(starts).min()
        and np.rint(starts).max() + 255 <= spec.high
    )


def _is_diagonal(affine: Affine) -> bool:
    rows, columns = affine.matrix.shape
    return rows == columns and np.array_equal(affine.matrix, np.diag(np.diag(affine.matrix)))


def _is_identity(affine: Affine) -> bool:
    return _is_diagonal(affine) and bool((np.diag(affine.matrix) == 1).all()) and not affine.offset.any()


def _ungrouped(node: Conv) -> Reals:
    """The weights over all input channels, with zeros between the groups."""
    outputs, rows, columns, group_inputs = node.weights.shape
    dense = np.zeros((node.groups, outputs // node.groups, rows, columns, node.groups, group_inputs))
    for group, weights in enumerate(np.split(node.weights, node.groups)):
        dense[group, :, :, :, group] = weights
    return dense.reshape(outputs, rows, columns, -1)
