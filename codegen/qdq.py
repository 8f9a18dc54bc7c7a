"""The integer graph as QDQ ONNX, with the float model's own inputs and outputs. FORMS has each node's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from convloom.network import pixels
from convloom.network.geometry import Shape, Tensor
from convloom.network.graph import Port
from convloom.network.nodes import (
    Channels,
    Concat,
    DepthToSpace,
    MaxPool,
    Move,
    Node,
    Pixels,
    Resample,
    Reshape,
    Transpose,
    Windowed,
)
from convloom.network.quantized import (
    OCTAVE_BITS,
    RAMP_FRACTION_BITS,
    STAGED_BITS,
    Encoding,
    Lookup,
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    QuantizedMatrixProduct,
    QuantizedMaximum,
    QuantizedProduct,
    QuantizedReduction,
    Requantizer,
    Rounding,
    code_range,
    rounding_half,
)
from convloom.network.quantized_model import QuantizedModel

_MIN_OPSET = 13  # the first with scales per channel
_PER_SAMPLE_OPERATORS = {"Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Exp", "Identity"}


def quantized_onnx(model: QuantizedModel) -> bytes:
    opsets = onnx.load_from_string(model.oracle).opset_import
    opset = max(_MIN_OPSET, *(entry.version for entry in opsets if entry.domain in ("", "ai.onnx")))
    tail = onnx.GraphProto()
    if model.tail:
        tail = version_converter.convert_version(onnx.load_from_string(model.tail), opset).graph
    inputs = dict(model.model_input.parts or [(model.model_input.name, model.model_input.order.shape)])
    sizes = *inputs.values(), *(port.order.shape for port in model.graph.outputs)
    per_sample = all(node.op_type in _PER_SAMPLE_OPERATORS for node in tail.node)
    any_batch = per_sample and all(len(dims) > 1 and dims[0] == 1 for dims in sizes)

    writer = _Writer(model, any_batch=any_batch)
    writer.write_graph()
    # The tail's own values are renamed, so that none can meet a name of ours or of the input.
    tail = compose.add_prefix_graph(tail, "host/", rename_inputs=False, rename_outputs=False)
    described = {port.name: writer.describe(port.name, port.order.shape) for port in model.graph.outputs}
    for output in tail.output:
        if any_batch:
            output.type.tensor_type.shape.dim[0].dim_param = "batch"
        described[output.name] = output
    graph = helper.make_graph(
        [*writer.nodes, *tail.node],
        "quantized",
        [writer.describe(name, dims) for name, dims in inputs.items()],
        [described[name] for name in model.output_names],
        [*writer.constants, *tail.initializer],
    )
    imports = [helper.make_opsetid("", opset)]
    result = helper.make_model_gen_version(graph, opset_imports=imports, producer_name="convloom")
    return bytes(result.SerializeToString(deterministic=True))


class _Writer:
    """Tensors between layers are NCHW, and dequantized."""

    def __init__(self, model: QuantizedModel, *, any_batch: bool) -> None:
        self.model = model
        self.any_batch = any_batch
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.codes: dict[str, str] = {}  # by dequantized value

    def describe(self, name: str, dims: tuple[int, ...]) -> onnx.ValueInfoProto:
        shape: list[str | int] = ["batch", *dims[1:]] if self.any_batch else [*dims]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    def op(self, kind: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """Operands that are not names become constants: float32, unless they are integers."""
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                values = np.asarray(operand)
                values = values.astype(np.float32) if values.dtype.kind == "f" else values
                self.constants.append(
                    numpy_helper.from_array(values, f"convloom/constant{len(self.constants)}")
                )
            inputs.append(operand if isinstance(operand, str) else self.constants[-1].name)
        output = output or f"convloom/{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def write_graph(self) -> None:
        graph = self.model.graph
        values = {graph.input.tensor: self._input()}
        for node in graph.nodes:
            values[node.name] = self._node(node, [values[tensor] for tensor in node.inputs])
        for port in graph.outputs:
            flat = self.op(
                "Reshape", self.op("Transpose", values[port.tensor], perm=[0, 2, 3, 1]), [-1, port.shape.size]
            )
            shape = [-1, *port.order.shape[1:]] if self.any_batch else np.array(port.order.shape, np.int64)
            self.op("Reshape", self._gathered(flat, port.order.ravel()), shape, output=port.name)

    def _gathered(self, flat: str, order: np.ndarray) -> str:
        return (
            flat if np.array_equal(order, np.arange(len(order))) else self.op("Gather", flat, order, axis=1)
        )

    def _input(self) -> str:
        """Undoes the preprocessing, which the first layer now holds."""
        port, settings = self.model.model_input, self.model.input
        flat = self._joined(port) if port.parts else self.op("Reshape", port.name, [-1, port.shape.size])
        picture = self.op("Reshape", self._gathered(flat, np.argsort(port.order.ravel())), [-1, *port.shape])
        if settings.pixels:
            undo = pixels.colour_conversion(settings).then(pixels.normalisation(settings)).inverse()
            picture = self.op("Add", self.op("MatMul", picture, undo.matrix.T), undo.offset)
        encoding = self.model.encodings[self.model.graph.input.tensor]
        return self._rounded(self.op("Transpose", picture, perm=[0, 3, 1, 2]), encoding, encoding.limits)

    def _joined(self, frame: Port) -> str:
        sizes = {name: math.prod(dims) for name, dims in frame.parts}
        rows = [self.op("Reshape", name, [-1, size]) for name, size in sizes.items()]
        return self.op(
            "Pad", self.op("Concat", *rows, axis=1), [0, 0, 0, frame.shape.size - sum(sizes.values())]
        )

    def _rounded(self, value: str, encoding: Encoding, limits: tuple[int, int]) -> str:
        if limits != code_range(8):
            value = self.op("Clip", value, *encoding.decode(np.array(limits)))
        if zero := float(encoding.added_zero):  # QuantizeLinear adds its zero point only after it rounds
            codes = self.op("Round", self.op("Add", self.op("Div", value, encoding.scale), zero))
            value = self.op("Mul", self.op("Sub", codes, zero), encoding.scale)
        if encoding.bits > 8:  # QuantizeLinear has no wider type before opset 21
            return self.op("Mul", self.op("Round", self.op("Div", value, encoding.scale)), encoding.scale)
        codes = self.op("QuantizeLinear", value, encoding.scale, np.int8(encoding.zero))
        value = self.op("DequantizeLinear", codes, encoding.scale, np.int8(encoding.zero))
        self.codes[value] = codes
        return value

    def _node(self, node: Node, inputs: list[str]) -> str:
        value = FORMS[type(node)](self, node, *inputs)
        source, _ = self._encodings(node)
        return self._rounded(value, source, code_range(source.bits)) if isinstance(node, Move) else value

    def _encodings(self, node: Node) -> tuple[Encoding, Encoding]:
        """Of its first input, and of its result."""
        return self.model.encodings[node.inputs[0]], self.model.encodings[node.name]

    def _requantized(self, node: Node, value: str, rounding: Rounding) -> str:
        return self._rounded(value, self.model.encodings[node.name], (rounding.low, rounding.high))

    def conv(self, node: QuantizedConv, value: str) -> str:
        (source, target), requantizer = self._encodings(node), node.requantizer
        rounding, recoding = requantizer.rounding, requantizer.recoding
        first = recoding.source if recoding else target
        value = self._sums(node, value, source)
        if (negative := requantizer.negative_multiplier) is not None:
            value = self.op("PRelu", value, (negative / requantizer.multiplier).transpose(2, 0, 1))
        value = self._rounded(self._offset(value, requantizer, first), first, (rounding.low, rounding.high))
        return self._looked_up(recoding.table, value, first, target) if recoding else value

    def _offset(self, value: str, requantizer: Requantizer, target: Encoding) -> str:
        """An offset may hold a pool's own, or the part of a bias that is no whole sum."""
        rounding = requantizer.rounding
        shifts = rounding.shift + requantizer.extra_shift
        offsets = rounding.offset + requantizer.extra_offset - rounding_half(shifts, rounding.tie_bits)
        more = (offsets / 2.0**shifts - target.zero).transpose(2, 0, 1)
        return self.op("Add", value, more * target.scale) if more.any() else value

    def average_pool(self, node: QuantizedAveragePool, value: str) -> str:
        (source, target), requantizer = self._encodings(node), node.requantizer
        means = self.op("AveragePool", self._span(node, value, 0.0), **_window_attributes(node))
        ratios = requantizer.multiplier[..., 0] / 2 ** (requantizer.rounding.shift + requantizer.drop_bits)
        value = self.op("Mul", means, ratios * node.window.taps * target.scale / source.scale)
        return self._requantized(node, self._offset(value, requantizer, target), requantizer.rounding)

    def add(self, node: QuantizedEltwise, *inputs: str) -> str:
        step = self.model.encodings[node.name].scale / 2**node.rounding.shift
        terms = []
        for value, tensor, multiplier in zip(inputs, node.inputs, node.multipliers, strict=True):
            unit = step / self.model.encodings[tensor].scale
            is_plain = abs(multiplier - 1 / unit) <= 0.5
            terms.append(value if is_plain else self.op("Mul", value, multiplier * unit))
        return self._requantized(node, self.op("Sum", *terms), node.rounding)

    def maximum(self, node: QuantizedMaximum, *inputs: str) -> str:
        return self._requantized(node, self.op("Max", *inputs), node.rounding)

    def product(self, node: QuantizedProduct, *inputs: str) -> str:
        value = functools.reduce(functools.partial(self.op, "Mul"), inputs)
        return self._requantized(node, value, node.roundings[-1])

    def _by_group(self, value: str, shape: Shape, groups: int) -> str:
        """Sample, group, channel, row, column."""
        return self.op("Reshape", value, [-1, groups, shape.channels // groups, *shape[:2]])

    def _as_map(self, value: str, perm: list[int], shape: Shape) -> str:
        return self.op("Reshape", self.op("Transpose", value, perm=perm), [-1, shape.channels, *shape[:2]])

    def reduction(self, node: QuantizedReduction, value: str) -> str:
        """A logarithm has no QDQ form. Its total stays a float, and the table after it takes the logarithm."""
        source, target = self._encodings(node)
        squares = node.operation == "squares"
        value = self.op("Mul", value, value) if squares else value
        value = self.op("Reshape", value, [-1, node.groups, node.length, node.shape.pixels])
        kind = "MaxPool" if node.operation == "maximum" else "AveragePool"
        value = self.op(kind, value, kernel_shape=[node.length, 1])
        counts = (1 if node.operation == "maximum" else node.length) / source.scale ** (2 if squares else 1)
        ratio = 1 if node.is_logarithmic else node.multiplier / 2**node.rounding.shift
        value = self.op(
            "Reshape",
            self.op("Mul", value, counts * ratio * target.scale),
            [-1, node.groups, *node.shape[:2]],
        )
        return value if node.is_logarithmic else self._requantized(node, value, node.rounding)

    def matrix_product(self, node: QuantizedMatrixProduct, left: str, right: str) -> str:
        first, second, target = (self.model.encodings[tensor] for tensor in (*node.inputs, node.name))
        right = self.op("Max", right, -code_range(STAGED_BITS)[1] * second.scale)
        left = self.op("Transpose", self._by_group(left, node.input_shape, node.groups), perm=[0, 1, 3, 4, 2])
        perm = [0, 1, 3, 2, 4] if node.sums_channels else [0, 1, 3, 4, 2]
        right = self.op("Transpose", self._by_group(right, node.right_shape, node.groups), perm=perm)
        requantizer = node.requantizer
        ratio = requantizer.multiplier.item() / 2 ** (requantizer.rounding.shift + requantizer.drop_bits)
        sums = self.op("MatMul", left, right, name=node.name)
        value = self.op("Mul", sums, ratio * target.scale / first.scale / second.scale)
        return self._requantized(node, self._as_map(value, [0, 1, 4, 2, 3], node.shape), requantizer.rounding)

    def transpose(self, node: Transpose, value: str) -> str:
        return self._as_map(self._by_group(value, node.input_shape, node.groups), [0, 1, 4, 3, 2], node.shape)

    def pixels(self, node: Pixels, value: str) -> str:
        return self.op("Gather", self.op("Gather", value, node.rows, axis=2), node.columns, axis=3)

    def lookup(self, node: Lookup, value: str) -> str:
        source, target = self._encodings(node)
        if not node.ramp:
            return self._looked_up(node.table, value, source, target)
        codes, half = self.op("Round", self.op("Div", value, source.scale)), len(node.table) / 2
        places = self.op("Add", self.op("Clip", codes, -half, half - 1), half)
        bumps = self.op(
            "Gather", node.table.astype(float), self.op("Cast", places, to=onnx.TensorProto.INT64)
        )
        fine = self.op("Add", self.op("Mul", self.op("Relu", codes), 2.0**RAMP_FRACTION_BITS), bumps)
        steps = self.op("Mul", fine, 0.5 ** (node.ramp.shifts[:, None, None] + 1))
        rounded = self.op("Floor", self.op("Add", steps, 0.5))  # ties are common here, and go up
        return self._requantized(node, self.op("Mul", rounded, target.scale), node.ramp.rounding)

    def _looked_up(self, table: Tensor, value: str, source: Encoding, target: Encoding) -> str:
        codes = self.op("Round", self.op("Div", value, source.scale))
        if source.is_logarithmic:
            octaves = self.op(
                "Floor", self.op("Div", self.op("Log", self.op("Add", codes, 0.5)), math.log(2))
            )
            exponents = self.op("Relu", self.op("Sub", octaves, float(OCTAVE_BITS)))
            leading = self.op("Floor", self.op("Div", codes, self.op("Pow", 2.0, exponents)))
            codes = self.op("Add", self.op("Mul", exponents, 2.0**OCTAVE_BITS), leading)
            codes = self.op("Clip", codes, *(float(end - source.zero) for end in code_range(source.bits)))
        places = self.op("Add", codes, float(source.zero - code_range(source.bits)[0]))
        addresses = self.op(
            "Cast", self.op("Div", places, 2**source.bits / len(table)), to=onnx.TensorProto.INT64
        )
        return self._rounded(
            self.op("Gather", target.decode(table), addresses), target, code_range(target.bits)
        )

    def depth_to_space(self, node: DepthToSpace, value: str) -> str:
        """ONNX's own DepthToSpace has square blocks only."""
        if node.repeats:
            rows = self.op("Gather", value, np.arange(node.shape.height) // node.rows, axis=2)
            return self.op("Gather", rows, np.arange(node.shape.width) // node.columns, axis=3)
        height, width, channels = node.shape
        blocks = self.op("Reshape", value, [-1, node.rows, node.columns, channels, *node.input_shape[:2]])
        pixels = self.op("Transpose", blocks, perm=[0, 3, 4, 1, 5, 2])
        return self.op("Reshape", pixels, [-1, channels, height, width])

    def concat(self, node: Concat, *inputs: str) -> str:
        return self.op("Concat", *inputs, axis=1)

    def reshape(self, node: Reshape, value: str) -> str:
        reshaped = self.op("Reshape", self.op("Transpose", value, perm=[0, 2, 3, 1]), [-1, *node.target])
        return self.op("Transpose", reshaped, perm=[0, 3, 1, 2])

    def channels(self, node: Channels, value: str) -> str:
        """A source of -1 picks the channel of padding that is added last."""
        padded = self.op("Pad", value, [0, 0, 0, 0, 0, 1, 0, 0], self._fill(node))
        return self.op("Gather", padded, node.sources, axis=1)

    def max_pool(self, node: MaxPool | Resample, value: str) -> str:
        return self.op("MaxPool", self._span(node, value, self._fill(node)), **_window_attributes(node))

    def _fill(self, node: MaxPool | Resample | Channels) -> float:
        return float(self._encodings(node)[0].decode(np.array(node.fill)))

    def _span(self, node: Windowed, value: str, fill: float) -> str:
        """Just the positions that the window's taps cover."""
        pads = _pads(node)
        if max(pads) > 0:
            before, after = np.maximum(pads, 0).reshape(2, 2).tolist()
            value = self.op("Pad", value, [0, 0, *before, 0, 0, *after], fill)
        if min(pads) < 0:
            starts = [max(-sweep.pad, 0) for sweep in node.window]
            ends = [start + sweep.span for start, sweep in zip(starts, node.window, strict=True)]
            value = self.op("Slice", value, starts, ends, [2, 3])
        return value

    def _sums(self, node: QuantizedConv, value: str, source: Encoding) -> str:
        channels, outputs = node.input_shape.channels, len(node.weights)
        # Conv pads with zero, so each channel's padding code becomes its zero point.
        if (node.fill != source.zero).any():
            if value in self.codes:
                scales = np.full(channels, source.scale)
                value = self.op(
                    "DequantizeLinear", self.codes[value], scales, node.fill.astype(np.int8), axis=1
                )
            else:
                value = self.op("Sub", value, source.decode(node.fill)[:, None, None])
        fills = np.repeat(node.fill.reshape(node.groups, 1, 1, -1), outputs // node.groups, axis=0)
        bias = node.requantizer.bias + (node.weights * fills).sum(axis=(1, 2, 3))
        steps = node.weight_scales * source.scale
        weights = node.weights.transpose(0, 3, 1, 2)
        operands = [
            self.op("DequantizeLinear", weights, node.weight_scales, np.zeros(outputs, np.int8), axis=0)
        ]
        plain_bias = bias.size == outputs and np.abs(bias).max() < 1 << 31
        if plain_bias:
            operands.append(self.op("DequantizeLinear", bias.ravel().astype(np.int32), steps, axis=0))

        pads = _pads(node)
        strides = [sweep.stride for sweep in node.window]
        if min(pads[:2]) < 0 or any(-pad >= stride for pad, stride in zip(pads[2:], strides, strict=True)):
            value, pads = self._span(node, value, 0.0), [0] * 4
        attributes: dict[str, Any] = _window_attributes(node) | {
            "pads": [max(pad, 0) for pad in pads],
            "group": node.groups,
        }
        sums = self.op("Conv", value, *operands, name=node.name, **attributes)
        return sums if plain_bias else self.op("Add", sums, (bias * steps).transpose(2, 0, 1))


# Each gives the node's result from its inputs. That of a Move is then rounded as its input was.
FORMS: dict[type[Node], Callable[..., str]] = {
    Channels: _Writer.channels,
    Concat: _Writer.concat,
    DepthToSpace: _Writer.depth_to_space,
    Lookup: _Writer.lookup,
    MaxPool: _Writer.max_pool,
    QuantizedAveragePool: _Writer.average_pool,
    QuantizedConv: _Writer.conv,
    QuantizedEltwise: _Writer.add,
    Pixels: _Writer.pixels,
    QuantizedMatrixProduct: _Writer.matrix_product,
    QuantizedMaximum: _Writer.maximum,
    QuantizedReduction: _Writer.reduction,
    Transpose: _Writer.transpose,
    QuantizedProduct: _Writer.product,
    Resample: _Writer.max_pool,
    Reshape: _Writer.reshape,
}


def _pads(node: Windowed) -> list[int]:
    shape, (rows, columns) = node.input_shape, node.window
    return [rows.pad, columns.pad, rows.pad_after(shape.height), columns.pad_after(shape.width)]


def _window_attributes(node: Windowed) -> dict[str, Any]:
    attributes = {"kernel_shape": [s.kernel for s in node.window], "strides": [s.stride for s in node.window]}
    dilations = [sweep.dilation for sweep in node.window]
    return attributes | ({"dilations": dilations} if max(dilations) > 1 else {})
