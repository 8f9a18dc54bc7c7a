"""`unroll: serial-fallback`: the simple rule that the optimiser must beat."""

import math
from collections.abc import Iterator, Mapping, Sequence

from convloom.config.settings import LanePins
from convloom.network.quantized import QuantizedConv

_SERIAL_ORDER = "window", "in", "out"


def serial_fallback(
    layers: Sequence[QuantizedConv], pins: Mapping[str, LanePins], dsp_budget: int
) -> Iterator[dict[str, LanePins]]:
    """The rule's steps, from the first whose multipliers are within the budget, until all is serial.

    A layer starts fully parallel. Each step takes the costliest layer, the earlier of equals, and makes
    serial the next of its window, its input channels and its output channels. The user's pins stay.
    """
    lanes: dict[str, dict[str, int]] = {}
    parallel: dict[str, list[str]] = {}
    for node in layers:
        pinned = pins.get(node.name, LanePins()).model_dump(by_alias=True, exclude_none=True)
        whole = {
            "window": node.window.taps,
            "in": node.weights.shape[3],
            "out": len(node.weights),
            "pixels": 1,
        }
        lanes[node.name] = whole | pinned
        parallel[node.name] = [key for key in _SERIAL_ORDER if key not in pinned and whole[key] > 1]
    while True:
        costs = {name: math.prod(counts.values()) for name, counts in lanes.items()}
        foldable = [name for name, keys in parallel.items() if keys]
        if sum(costs.values()) <= dsp_budget or not foldable:
            yield {name: LanePins.model_validate(counts) for name, counts in lanes.items()}
        if not foldable:
            return
        costliest = max(foldable, key=costs.__getitem__)
        lanes[costliest][parallel[costliest].pop(0)] = 1
