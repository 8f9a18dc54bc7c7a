"""Operators with weights. Each becomes a Conv."""

import numpy as np

from convloom.network.geometry import Shape, Tensor, Window
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import InvalidError, OpCall, UnsupportedError, Value, finite
from convloom.network.importer.ops.pointwise import scaled
from convloom.network.importer.ops.transformers.matrices import varying_product
from convloom.network.importer.ops.windows import add_windowed, read_filter, read_image, read_window
from convloom.network.importer.views import ImageLayout, ValueView, positions
from convloom.network.nodes import Conv, Reals


def conv(call: OpCall, builder: Builder) -> ValueView:
    image = read_image(call, builder)
    weights, bias, _ = read_filter(call, image, transposed=False)
    window, _ = read_window(call, builder, weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], window.rows.kernel, window.columns.kernel)
    node = Conv(
        name=call.name,
        inputs=(image.tensor,),
        input_shape=image.shape,
        window=window,
        weights=np.ascontiguousarray(weights.transpose(0, 2, 3, 1)),
        bias=bias,
    )
    return add_windowed(call, builder, node)


def gemm(call: OpCall, builder: Builder) -> ValueView:
    left, right = (
        _transposed(operand) if call.attribute(flag, 0) else operand
        for operand, flag in zip(_factors(call), ("transA", "transB"), strict=True)
    )
    bias = call.weights(2)
    if bias.size not in (1, *bias.shape[-1:]) or bias.size not in (1, call.result_dims[-1]):
        raise UnsupportedError(f"its bias, {list(bias.shape)}, is not one value per output")
    alpha, beta = finite(np.array([call.attribute("alpha", 1.0), call.attribute("beta", 1.0)]))
    if isinstance(left, ValueView) and not isinstance(right, ValueView):
        return _dense(call.name, builder, left, right if alpha == 1 else alpha * right, beta * bias.ravel())
    product = _product(call.name, builder, left, right)
    if alpha == 1 and not (beta * bias).any():
        return product
    return scaled(builder.names.claim(f"{call.name}/scale"), builder, product, alpha, beta * bias)


def matmul(call: OpCall, builder: Builder) -> ValueView:
    left, right = _factors(call)
    if isinstance(left, ValueView) and not isinstance(right, ValueView):
        result = _dense(call.name, builder, left, _matrix(right, (-1, 1)), np.zeros(1))
    elif isinstance(right, ValueView) and not isinstance(left, ValueView) and len(right.dims) > 1:
        result = _product(call.name, builder, _matrix(left, (1, -1)), right)
    else:
        assert isinstance(right, ValueView)
        right = right.moved(right.index[:, None]) if len(right.dims) == 1 else right
        left = (
            left.moved(np.atleast_2d(left.index)) if isinstance(left, ValueView) else _matrix(left, (1, -1))
        )
        result = _product(call.name, builder, left, right)
    return result.moved(result.index.reshape(call.result_dims))


def _factors(call: OpCall) -> list[Value]:
    return [
        operand if isinstance(operand := call.operands[place], ValueView) else call.weights(place)
        for place in (0, 1)
    ]


def _matrix(values: Tensor, as_vector: tuple[int, int]) -> Tensor:
    if any(size != 1 for size in values.shape[:-2]):
        raise UnsupportedError(f"its operand {list(values.shape)} is more than one matrix")
    return values.reshape(values.shape[-2:] if values.ndim > 1 else as_vector)


def _transposed(value: Value) -> Value:
    return value.moved(value.index.swapaxes(-1, -2)) if isinstance(value, ValueView) else value.T


def _product(name: str, builder: Builder, left: Value, right: Value) -> ValueView:
    """A product whose right factor varies."""
    if not isinstance(right, ValueView):
        raise UnsupportedError("only its bias varies")
    if isinstance(left, ValueView):
        return varying_product(name, builder, left, right)
    result = _dense(name, builder, right.moved(right.index.swapaxes(-1, -2)), left.T, np.zeros(1))
    return result.moved(result.index.swapaxes(-1, -2))


def _dense(name: str, builder: Builder, view: ValueView, matrix: Reals, bias: Reals) -> ValueView:
    """A 1x1 convolution. The weights take up any reordering within a row, as after a Flatten."""
    if matrix.ndim != 2 or view.dims[-1:] != matrix.shape[:1] or not matrix.size:
        raise InvalidError(f"its weights, {list(matrix.shape)}, do not suit its input, {list(view.dims)}")
    inputs, outputs = matrix.shape
    if view.shape is None and view.index.size > inputs:  # the summed axis shows where the channels are
        rows = view.moved(view.index.reshape(-1, *view.dims[-2:]))
        builder.image(rows, ImageLayout(rows.dims, (0, 1, 2)), name)
    index = positions(view.dims) if view.shape is None else view.index
    pixels, channels = np.divmod(index.reshape(-1, inputs), inputs)
    if (pixels != pixels[:, :1]).any() or (channels != channels[0]).any():
        if not (turned := builder.arranged(view, index.reshape(1, -1, inputs), name, freely=True)):
            raise UnsupportedError(f"it sums over parts of the pixels and channels of a {view.shape} tensor")
        view = ValueView(tensor=turned.tensor, shape=turned.shape, index=positions(view.dims))
        return _dense(name, builder, view, matrix, bias)
    shape = view.shape if view.shape and view.shape.channels == inputs else Shape(1, len(pixels), inputs)
    image = builder.reshape(view, shape, name)
    node = Conv(
        name=name,
        inputs=(image.tensor,),
        input_shape=shape,
        window=Window.pointwise(shape),
        weights=matrix.T.take(np.argsort(channels[0]), axis=1).reshape(outputs, 1, 1, inputs),
        bias=bias + np.zeros(outputs),
    )
    result = builder.add(node)
    return result.moved(result.index.reshape(-1, outputs)[pixels[:, 0]].reshape(*view.dims[:-1], outputs))
