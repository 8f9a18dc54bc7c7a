"""Raw NV12 frames, which reach the hardware byte for byte. A batch of them is N x 3H/2 x W."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convloom.arrays import check_size
from convloom.errors import DataError
from convloom.network.geometry import Shape

FRAME_SUFFIXES = (".nv12", ".yuv")


def _frame(shape: Shape) -> tuple[int, int]:
    return shape.height * 3 // 2, shape.width


def frames_from_files(
    files: Sequence[Path], shape: Shape, origin: str
) -> tuple[NDArray[np.uint8], list[int]]:
    """The frames, and how many each file holds. Such files do not state their size, so it must be `shape`."""
    rows, columns = _frame(shape)
    counts = []
    for file in files:
        count, rest = divmod(size := file.stat().st_size, rows * columns)
        if rest or not count:
            raise DataError(
                f"{file} does not hold whole NV12 frames of the model's size",
                cause=f"it has {size:,} bytes, and a frame {shape.width} wide and {shape.height} high "
                f"has {rows * columns:,}",
                remedy=f"scale the frames first: ffmpeg -i INPUT -s {shape.width}x{shape.height} "
                "-pix_fmt nv12 -f rawvideo frames.nv12",
            )
        counts.append(count)
    check_size((sum(counts), rows, columns), 1, origin)
    return np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, rows, columns), counts


def frames_from_array(array: NDArray[Any], shape: Shape) -> NDArray[Any] | None:
    """The array as frames, if that is its shape: as a camera's driver gives them, or each in one row."""
    rows, columns = _frame(shape)
    for frame in ((rows, columns), (rows, columns, 1), (rows * columns,)):
        if frame in (array.shape, array.shape[1:]):
            return array.reshape(-1, rows, columns)
    return None
