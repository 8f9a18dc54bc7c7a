"""Operators with weights. Each becomes a Conv."""

import numpy as np

from convloom.network.geometry import Shape, Window
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import Call, InvalidError, UnsupportedError, finite
from convloom.network.importer.views import Layout, View, positions
from convloom.network.importer.windows import add_windowed, read_image, read_window
from convloom.network.nodes import Conv, Reals


def conv(call: Call, builder: Builder) -> View:
    image = read_image(call, builder)
    weights, bias, groups = call.weights(1), call.weights(2), call.attribute("group", 1)
    kernel = list(weights.shape[2:])
    if (
        weights.ndim != len(call.view().dims)
        or not weights.size
        or weights.shape[1] * groups != image.shape.channels
        or len(weights) % groups
        or call.attribute("kernel_shape", kernel) != kernel
    ):
        raise InvalidError(
            f"its weights, {list(weights.shape)} with group {groups}, do not suit its kernel_shape "
            f"and its {image.shape.channels} input channels"
        )
    if bias.shape not in ((), (len(weights),)):
        raise InvalidError(f"its bias, {list(bias.shape)}, does not suit {len(weights)} output channels")
    window, _ = read_window(call, builder, kernel)
    weights = weights.reshape(*weights.shape[:2], window.rows.kernel, window.columns.kernel)
    node = Conv(
        name=call.name,
        inputs=(image.tensor,),
        input_shape=image.shape,
        window=window,
        weights=np.ascontiguousarray(weights.transpose(0, 2, 3, 1)),
        bias=bias + np.zeros(len(weights)),
    )
    return add_windowed(call, builder, node)


def gemm(call: Call, builder: Builder) -> View:
    if call.attribute("transA", 0):
        raise UnsupportedError("transA is not supported")
    matrix = call.weights(1).T if call.attribute("transB", 0) else call.weights(1)
    bias = call.weights(2)
    if bias.size not in (1, *bias.shape[-1:]) or bias.size not in (1, *matrix.shape[-1:]):
        raise UnsupportedError(f"its bias, {list(bias.shape)}, is not one value per output")
    alpha, beta = finite(np.array([call.attribute("alpha", 1.0), call.attribute("beta", 1.0)]))
    return _dense(call, builder, matrix if alpha == 1 else alpha * matrix, beta * bias.ravel())


def matmul(call: Call, builder: Builder) -> View:
    matrix = call.weights(1)
    if any(size != 1 for size in matrix.shape[:-2]):
        raise UnsupportedError(f"its weights, {list(matrix.shape)}, are more than one matrix")
    matrix = matrix.reshape(matrix.shape[-2:] if matrix.ndim > 1 else (-1, 1))
    return _dense(call, builder, matrix, np.zeros(1))


def _dense(call: Call, builder: Builder, matrix: Reals, bias: Reals) -> View:
    """A 1x1 convolution. The weights take up any reordering within a row, as after a Flatten."""
    view = call.view()
    if matrix.ndim != 2 or view.dims[-1:] != matrix.shape[:1] or not matrix.size:
        raise InvalidError(f"its weights, {list(matrix.shape)}, do not suit its input, {list(view.dims)}")
    inputs, outputs = matrix.shape
    if view.shape is None and view.index.size > inputs:  # the summed axis shows where the channels are
        rows = view.moved(view.index.reshape(-1, *view.dims[-2:]))
        builder.image(rows, Layout(rows.dims, (0, 1, 2)), call.name)
    index = positions(view.dims) if view.shape is None else view.index
    pixels, channels = np.divmod(index.reshape(-1, inputs), inputs)
    if (pixels != pixels[:, :1]).any() or (channels != channels[0]).any():
        raise UnsupportedError(f"it sums over the rows or columns of a {view.shape} tensor, not its channels")
    shape = view.shape if view.shape and view.shape.channels == inputs else Shape(1, len(pixels), inputs)
    image = builder.reshape(view, shape, call.name)
    node = Conv(
        name=call.name,
        inputs=(image.tensor,),
        input_shape=shape,
        window=Window.pointwise(shape),
        weights=matrix.T.take(np.argsort(channels[0]), axis=1).reshape(outputs, 1, 1, inputs),
        bias=bias + np.zeros(outputs),
    )
    result = builder.add(node)
    return result.moved(result.index.reshape(-1, outputs)[pixels[:, 0]].reshape(call.result_dims))
