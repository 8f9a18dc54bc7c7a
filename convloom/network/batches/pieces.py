"""Arithmetic on a batch in pieces that stay in the processor's cache, and along whole rows of pixels."""

from collections.abc import Callable, Iterator

import numpy as np

from convloom.network.geometry import Tensor

PIECE_VALUES = 1 << 16


def pieces(samples: int, height: int, rows: int) -> Iterator[tuple[slice, slice]]:
    """The samples and the rows of each piece of about `rows` rows: whole samples, or a part of one."""
    together = max(rows // height, 1)
    for sample in range(0, samples, together):
        for row in range(0, height, rows):
            yield slice(sample, sample + together), slice(row, row + rows)


def piecewise(
    function: Callable[..., Tensor], batch: Tensor, *others: Tensor, out: Tensor | None = None
) -> Tensor:
    """`function(batch, *others)`, for one that works value by value. The others may be tables that broadcast.

    The result may be kept in `out`.
    """
    is_small = batch.ndim != 4 or batch.size < PIECE_VALUES // 4
    if is_small or np.broadcast_shapes(batch.shape, *(other.shape for other in others)) != batch.shape:
        return function(batch, *others)
    samples, height, *row = batch.shape
    operands = [batch, *(_along_rows(other, row) for other in others)]
    result = out
    for piece in pieces(samples, height, max(PIECE_VALUES // batch[0, 0].size, 1)):
        values = function(*(_part(operand, piece) for operand in operands))
        if values.size == batch.size:
            return values
        if result is None:
            result = np.empty(batch.shape, values.dtype)
        result[piece] = values
    assert result is not None
    return result


def _along_rows(table: Tensor, row: list[int]) -> Tensor:
    """NumPy is slow where it must start its loop again for each pixel's few channels."""
    table = table[(None,) * (4 - table.ndim)]
    if table.size == 1 or table.shape[:2] != (1, 1):
        return table
    return np.ascontiguousarray(np.broadcast_to(table, (1, 1, *row)))


def _part(operand: Tensor, piece: tuple[slice, slice]) -> Tensor:
    samples, rows = (
        part if size > 1 else slice(None) for part, size in zip(piece, operand.shape, strict=False)
    )
    return operand[samples, rows]
