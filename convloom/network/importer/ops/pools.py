"""Pools that slide a window."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Sweep
from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import (
    OpCall,
    OversizeError,
    UnsupportedError,
)
from convloom.network.importer.limits import oversize
from convloom.network.importer.ops.windows import add_windowed, read_image, read_window
from convloom.network.importer.views import ValueView
from convloom.network.nodes import AveragePool, MaxPool


def max_pool(call: OpCall, builder: Builder) -> ValueView:
    image = read_image(call, builder)
    window, _ = read_window(call, builder, call.attribute("kernel_shape", [1]))
    for sweep, size in zip(window, image.shape[:2], strict=True):
        _taps_inside(sweep, size)
    node = MaxPool(name=call.name, inputs=(image.tensor,), input_shape=image.shape, window=window)
    return add_windowed(call, builder, node)


def average_pool(call: OpCall, builder: Builder) -> ValueView:
    image = read_image(call, builder)
    window, ends = read_window(call, builder, call.attribute("kernel_shape", [1]))
    counts = []
    for sweep, size, end in zip(window, image.shape[:2], ends, strict=True):
        if call.attribute("count_include_pad", 0):
            # Declared padding counts. What ceil_mode adds beyond it never does.
            counts.append(_taps_inside(replace(sweep, pad=0), sweep.pad + size + end))
        else:
            counts.append(_taps_inside(sweep, size))
    node = AveragePool(
        name=call.name,
        inputs=(image.tensor,),
        input_shape=image.shape,
        window=window,
        divisors=np.outer(counts[0], counts[1]),
    )
    return add_windowed(call, builder, node)


def _taps_inside(sweep: Sweep, size: int) -> NDArray[np.int64]:
    """How many taps of each output fall on the input: one number where they all agree."""
    if excess := oversize((sweep.outputs, sweep.kernel)):
        raise OversizeError(f"its windows along one axis cover {excess}")
    counts = sweep.inside(size).sum(axis=1, dtype=np.int64)
    if not counts.all():
        raise UnsupportedError("one of its windows covers nothing but padding")
    return np.asarray(counts[:1] if (counts == counts[0]).all() else counts)
