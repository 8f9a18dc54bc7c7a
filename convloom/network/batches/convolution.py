"""The sums of a convolution, for the float and the integer references."""

import numpy as np

from convloom.network.batches.pieces import PIECE_VALUES, pieces
from convloom.network.geometry import Tensor, Window

_MIN_PIXELS = 512  # in one product of matrices: BLAS rearranges all the weights for each


def convolve(batch: Tensor, weights: Tensor, window: Window, fill: Tensor, run: int | None = None) -> Tensor:
    """Sums of products, in the batch's own type. The groups follow from the shapes.

    With `run`, only that many products are summed in the batch's type, and those sums in float64.
    """
    outputs, _, _, group_inputs = weights.shape
    groups = batch.shape[3] // group_inputs
    if group_inputs == 1 and groups > 1 and run is None:
        return _depthwise(batch, weights, window, fill)
    height, width, _ = shape = window.output(outputs)
    length = window.taps * group_inputs
    patches = window.patches(batch, fill)
    patches = patches.reshape(*patches.shape[:5], groups, group_inputs).transpose(5, 0, 1, 2, 3, 4, 6)
    factors = weights.reshape(groups, -1, length).astype(batch.dtype, copy=False).mT
    sums = np.empty((len(batch), *shape), batch.dtype if run is None else np.float64)
    pixels = max(2 * PIECE_VALUES // (groups * length), _MIN_PIXELS)
    for samples, rows in pieces(len(batch), height, -(-pixels // width)):
        values = patches[:, samples, rows].reshape(groups, -1, length)
        part = sums[samples, rows].reshape(-1, groups, outputs // groups).swapaxes(0, 1)
        if run is None:
            np.matmul(values, factors, out=part)
        else:
            part[...] = 0
            for first in range(0, length, run):
                part += values[..., first : first + run] @ factors[:, first : first + run]
    return sums


def _depthwise(batch: Tensor, weights: Tensor, window: Window, fill: Tensor) -> Tensor:
    channels = batch.shape[3]
    if (copies := len(weights) // channels) > 1:
        batch, fill = batch.repeat(copies, axis=3), np.broadcast_to(fill, channels).repeat(copies)
    taps = np.ascontiguousarray(weights[..., 0].transpose(1, 2, 0), batch.dtype)
    patches = window.patches(batch, fill)
    if window.columns.stride > 1:
        return np.asarray(np.einsum("nyxrkc,rkc->nyxc", patches, taps))
    # What a tap sees of a row lies in one run, and NumPy is far quicker along that than along one pixel.
    lines = patches.transpose(0, 1, 3, 4, 2, 5)
    lines = lines.reshape(*lines.shape[:4], -1)
    sums = np.einsum("nyrkv,rkv->nyv", lines, np.tile(taps, window.columns.outputs))
    return np.asarray(sums).reshape(len(batch), *window.output(len(weights)))
