"""Rectangles of a map within which the biases and multipliers do not change."""

from typing import NamedTuple

import numpy as np

from convloom.network.geometry import Shape, Window
from convloom.network.quantized import Integers, Requantizer, zone_starts
from convloom.planner.tiled.ir.program import Epilogue, Filter


class EpilogueZones(NamedTuple):
    rows: tuple[int, ...]  # where each starts
    columns: tuple[int, ...]
    epilogue: Epilogue


def find_zones(requantizer: Requantizer, channels: int, extra_bias: Integers | int = 0) -> EpilogueZones:
    bias, *others = requantizer.tables
    _, *parts = np.broadcast_arrays(np.zeros((1, 1, channels)), bias + extra_bias, *others)
    tables = np.stack(parts, axis=-1).astype(np.int64)
    rows, columns = zone_starts(tables, 0), zone_starts(tables, 1)
    tables = tables[np.ix_(rows, columns)]
    epilogue = Epilogue(
        bias=tables[..., 0],
        multiplier=tables[..., 1],
        slope=None if requantizer.negative_multiplier is None else tables[..., 2],
        extra_shift=tables[..., 3],
        extra_offset=tables[..., 4],
        drop_bits=requantizer.drop_bits,
        rounding=requantizer.rounding,
    )
    return EpilogueZones(rows, columns, epilogue)


def padding_bias(filter: Filter, window: Window, shape: Shape, fills: Integers) -> Integers | int:
    """The engine pads every channel with the first one's fill. This adds what the true fills would have."""
    if (fills == fills[0]).all() or not window.is_padded(shape):
        return 0
    outputs, _, _, group_inputs = filter.weights.shape
    missing = (fills - fills[0]).reshape(-1, group_inputs)
    missing = missing.repeat(outputs // len(missing), axis=0)
    by_tap = np.einsum("myxc,mc->yxm", filter.weights.astype(np.int64), missing)
    rows, columns = window.rows.inside(shape.height), window.columns.inside(shape.width)
    # Reduce an axis without padding to one entry.
    rows, columns = (inside[:1] if inside.all() else inside for inside in (rows, columns))
    inside = np.einsum(
        "ry,cx,yxm->rcm", rows.astype(np.int64), columns.astype(np.int64), by_tap, optimize=True
    )
    return np.asarray(by_tap.sum(axis=(0, 1)) - inside)
