"""How codes of more than 8 bits are held: in wider words, or as two planes of bytes."""

from collections.abc import Mapping, Sequence

from convloom.network.quantized import WIDE_BITS
from convloom.planner.tiled.ir.program import Map, Operation
from convloom.planner.tiled.isa import PLANE_BITS, Mode


def settle_planes(operations: Sequence[Operation], bits: Mapping[Map, int], frame: Map) -> int:
    """Sets each map's `planes`, and returns the bits of a word's lane.

    Planes leave the array and the banks at 8 bits, and a wide map takes two steps for each word. So they serve where
    most products are of narrow maps. The frame and the input of a max pool have no such form.
    """
    read = {run.map for op in operations for source in op.sources for run in source.runs}
    widest = max(bits[map.storage] for map in (frame, *read))
    wide = {map for map in read if bits[map.storage] > PLANE_BITS}
    steps = {False: 0, True: 0}
    for op in operations:
        if op.mode in (Mode.DENSE, Mode.DEPTHWISE):
            steps[op.sources[0].first in wide] += op.output.words * op.bundle_inputs * op.window.taps
    pooled = (op.sources[0].first for op in operations if op.mode == Mode.MAX_OF_TAPS)
    if (
        widest > WIDE_BITS
        or bits[frame] > PLANE_BITS
        or not wide.isdisjoint(pooled)
        or steps[True] > steps[False]
    ):
        return widest
    for map in wide:
        map.planes = map.storage.planes = 2
    return min(widest, PLANE_BITS)
