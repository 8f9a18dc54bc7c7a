"""Recognising how a reader wants a tensor's values arranged, from their positions alone.

`wanted` is always rows x columns x channels of positions in a flattened tensor of the given shape. So it
does not matter which operators spelled the arrangement.
"""

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.importer.views import Index, positions


def channel_order(shape: Shape | None, wanted: Index) -> tuple[int, ...] | None:
    """The source of each channel of `wanted`, if all its pixels stay in place and are shuffled alike."""
    channels = wanted.shape[2]
    if shape is None or shape.channels != channels:
        return None
    sources = wanted.reshape(-1, channels) - np.arange(0, wanted.size, channels)[:, None]
    return tuple(sources[0].tolist()) if (sources == sources[0]).all() else None


def split(shape: Shape, wanted: Index) -> tuple[Index, Index] | None:
    """The source of each pixel of `wanted` and of each channel, if no channel becomes a pixel."""
    pixels, channels = np.divmod(wanted.reshape(-1, wanted.shape[2]), shape.channels)
    is_apart = wanted.shape[2] == shape.channels and (pixels == pixels[:, :1]).all()
    return (pixels[:, 0], channels[0]) if is_apart and (channels == channels[0]).all() else None


def before_transpose(shape: Shape, wanted: Index) -> Index | None:
    """Row x column x group x channel: the positions that a Transpose must read, to give `wanted` its channels."""
    starts, steps = wanted[..., 0].ravel(), wanted[0, 0].astype(np.int64) - wanted[0, 0].min()
    rows, channels = (np.unique(part) for part in np.divmod(starts - steps[0], shape.channels))
    columns, groups = (np.unique(part) for part in np.divmod(steps, shape.channels))
    if len(rows) * len(columns) != shape.pixels or len(groups) * len(channels) != shape.channels:
        return None
    grid = np.add.outer(np.add.outer(rows, columns) * shape.channels, np.add.outer(groups, channels))
    return (
        grid.astype(np.int32) if np.array_equal(np.sort(grid, axis=None), positions((shape.size,))) else None
    )


def effort(shape: Shape, wanted: Index) -> int:
    """A rank: nothing moves, channels do, pixels do, or they change places."""
    if (order := split(shape, wanted)) is None:
        return 4
    pixels, channels = (bool((np.diff(part) != 1).any()) for part in order)
    return 2 * pixels + channels


def block(fine: Shape, coarse: Shape) -> tuple[int, int] | None:
    """The rows and columns of the pixels of `fine` that make up one pixel of `coarse`."""
    if fine.height % coarse.height or fine.width % coarse.width or fine.pixels == coarse.pixels:
        return None
    return fine.height // coarse.height, fine.width // coarse.width


def into_depth(image: Index, rows: int, columns: int) -> Index:
    """Each block of pixels as one pixel, with channels in row, column, channel order."""
    height, width = image.shape[0] // rows, image.shape[1] // columns
    return image.reshape(height, rows, width, -1).swapaxes(1, 2).reshape(height, width, -1)


def after_into_depth(shape: Shape, wanted: Index, rows: int, columns: int) -> Index:
    """The same values, by their positions once the tensor has gone through `into_depth`."""
    places = np.empty(shape.size, np.int32)
    places[into_depth(positions(shape), rows, columns).ravel()] = positions((shape.size,))
    return places[wanted]


def without_repeats(wanted: Index) -> Index:
    """With one row or one column, where the others only repeat it."""
    for axis in range(2):
        first = wanted[(slice(None),) * axis + (slice(1),)]
        if (wanted == first).all():
            wanted = first
    return wanted
