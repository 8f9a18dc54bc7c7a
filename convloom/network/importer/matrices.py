"""The product of two matrices that both vary: every product of two values, then their sums.

The products form a map whose axes are the result's rows, its columns and the summed axis. Whichever way
round the two matrices are stored, one order of those axes reads both as they lie, so nothing is transposed.
"""

import itertools

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window
from convloom.network.importer.builder import Builder, Image
from convloom.network.importer.calls import InvalidError, UnsupportedError
from convloom.network.importer.limits import oversize
from convloom.network.importer.views import Layout, View, positions
from convloom.network.nodes import AveragePool, Conv, Eltwise, Node
from convloom.network.quantized import PRODUCT_BITS

_SUMMED = 1  # of the axes: the left factor's rows, the summed axis, the right factor's columns


def varying_product(name: str, builder: Builder, left: View, right: View) -> View:
    """Both views have two axes."""
    (rows, summed), (_, columns) = left.dims, right.dims
    if summed != right.dims[0]:
        raise InvalidError(f"it multiplies {list(left.dims)} by {list(right.dims)}")
    dims = (rows, summed, columns)
    if excess := oversize(dims):
        raise UnsupportedError(f"its products are {excess}")
    if left.shape is None or right.shape is None:
        for view in (left, right):
            if builder.awaits(view):
                builder.input_seen = view.index[None]
        return View(tensor=name, shape=None, index=positions((rows, columns)))
    factors = left.moved(left.index[:, :, None]), right.moved(right.index[None])
    choices = [Layout(dims, axes) for axes in itertools.permutations(range(3))]
    # Hardware reads a factor best if its channels stay channels.
    choices.sort(
        key=lambda each: sum(view.shape.channels != each.shape.channels for view in factors if view.shape)
    )
    for layout in choices:
        images = [
            builder.arranged(view, layout.to_image(np.broadcast_to(view.index, dims)), name)
            for view in factors
        ]
        if all(images):
            products = Eltwise(
                name=builder.names.claim(f"{name}/products"),
                inputs=tuple(image.tensor for image in images if image),
                input_shape=layout.shape,
                operation="product",
                bits=PRODUCT_BITS,
            )
            builder.add(products)
            sums = _sums(name, Image(products.name, layout.shape), layout.axes.index(_SUMMED))
            result = builder.add_as(sums, layout, (rows, 1, columns))
            return result.moved(result.index[:, 0])
    raise UnsupportedError("the rows or columns of a factor are not in their own order")


def _sums(name: str, products: Image, axis: int) -> Node:
    shape: Shape = products.shape
    if axis == 2:
        return Conv(
            name=name,
            inputs=(products.tensor,),
            input_shape=shape,
            window=Window.pointwise(shape),
            weights=np.ones((1, 1, 1, shape.channels)),
            bias=np.zeros(1),
        )
    sweeps = list(Window.pointwise(shape))
    sweeps[axis] = Sweep(outputs=1, kernel=shape[axis])
    return AveragePool(
        name=name,
        inputs=(products.tensor,),
        input_shape=shape,
        window=Window(*sweeps),
        divisors=np.ones((1, 1)),
    )
