"""A pool takes a step for each tap. These are equal pools with fewer steps."""

from dataclasses import replace

from convloom.network.geometry import Sweep, Window
from convloom.network.nodes import MaxPool
from convloom.planner.tiled.ir.program import Operation
from convloom.planner.tiled.isa import Mode

_MIN_SAVED_TAPS = 8  # which pay for another pass and its map


def _is_centred(sweep: Sweep, size: int) -> bool:
    return sweep == Sweep(outputs=size, kernel=2 * sweep.pad + 1, pad=sweep.pad)


def after_smaller(node: MaxPool, smaller: MaxPool) -> MaxPool | None:
    """The same pool on the result of an earlier one of the same input, as in SPP, if that leaves fewer taps."""
    sizes = node.input_shape[:2]
    if smaller.inputs != node.inputs or not all(
        all(map(_is_centred, each.window, sizes)) for each in (node, smaller)
    ):
        return None
    pads = [own.pad - other.pad for own, other in zip(node.window, smaller.window, strict=True)]
    if min(pads) < 0:
        return None
    sweeps = (Sweep(outputs=size, kernel=2 * pad + 1, pad=pad) for size, pad in zip(sizes, pads, strict=True))
    return replace(node, inputs=(smaller.name,), window=Window(*sweeps))


def across_lanes(pool: Operation) -> Operation:
    """An average of whole rows has one output column. The pixel lanes then take taps, and beyond the row add 0."""
    (rows, columns), first = pool.window, pool.sources[0].first
    whole = Sweep(outputs=1, kernel=first.width)
    if (
        replace(columns, stride=1) != whole
        or first.width == 1
        or rows.pad > 0
        or rows.pad_after(first.height) > 0
    ):
        return pool
    return replace(pool, window=Window(rows, whole), mode=Mode.SUM_OF_PIXELS, fill=0)


def without_sign(pool: Operation, bits: int) -> Operation:
    """The array takes a maximum of codes plus half the range of `bits`, which the bias takes off again."""
    (epilogue,) = pool.epilogues
    return replace(
        pool, epilogues=(replace(epilogue, bias=epilogue.bias - (1 << bits - 1)),), sum_bits=bits + 1
    )


def separated(node: MaxPool) -> list[Window]:
    """Along the rows and then down the columns, where that is worth it."""
    rows, columns = node.window
    first = Window(Sweep(outputs=node.input_shape.height), columns)
    taps_apart = columns.kernel * first.rows.outputs / rows.outputs + rows.kernel
    if node.window.taps - taps_apart < _MIN_SAVED_TAPS or node.shape.pixels == 1:
        return [node.window]
    return [first, Window(rows, Sweep(outputs=columns.outputs))]
