"""Tensors as lists of slots in maps. Concat, Split and shuffles only rewrite such lists."""

import functools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.graph import Graph
from convloom.network.nodes import Channels, Concat
from convloom.network.quantized import Integers
from convloom.planner.tiled.ir.program import BlockRun, Map, MapSource


@dataclass(frozen=True)
class SlotView:
    places: tuple[tuple[Map, int], ...]  # for each channel a map and a slot

    @classmethod
    def of(cls, map: Map, slots: Integers) -> "SlotView":
        return cls(tuple((map, slot) for slot in slots.tolist()))

    @property
    def maps(self) -> tuple[Map, ...]:
        return tuple(dict.fromkeys(map for map, _ in self.places))

    @property
    def shape(self) -> Shape:
        first = self.places[0][0]
        return Shape(first.height, first.width, len(self.places))

    @property
    def repeats(self) -> bool:
        return len(set(self.places)) < len(self.places)

    def source(self, channels: int) -> tuple[MapSource, Integers]:
        """One run for each map, and each channel's slot in that source."""
        blocks: dict[Map, list[int]] = defaultdict(list)
        for map, slot in self.places:
            blocks[map].append(slot // channels)
        runs, offsets, count = [], {}, 0
        for map, used in blocks.items():
            runs.append(BlockRun(map, range(min(used), max(used) + 1)))
            offsets[map] = (count - min(used)) * channels
            count += len(runs[-1].blocks)
        return MapSource(tuple(runs)), np.array([offsets[map] + slot for map, slot in self.places])


@functools.lru_cache(maxsize=1)  # a model is lowered several times
def slots_by_reader(graph: Graph) -> dict[str, Integers]:
    """For each tensor, a slot for each channel, such that channels with the same readers lie together."""
    origins: dict[str, list[tuple[str, int] | None]] = {}
    readers: dict[tuple[str, int] | None, list[int]] = defaultdict(list)

    def own(tensor: str) -> list[tuple[str, int] | None]:
        return [(tensor, channel) for channel in range(graph.shapes[tensor].channels)]

    origins[graph.input.tensor] = own(graph.input.tensor)
    for index, node in enumerate(graph.nodes):
        read = [origin for tensor in node.inputs for origin in origins[tensor]]
        if isinstance(node, Concat):
            origins[node.name] = read
        elif isinstance(node, Channels):
            origins[node.name] = [read[source] if source >= 0 else None for source in node.sources]
        else:
            origins[node.name] = own(node.name)
            for origin in dict.fromkeys(read):
                readers[origin].append(index)
    return {
        tensor: np.argsort(sorted(range(shape.channels), key=lambda channel: readers[tensor, channel]))
        for tensor, shape in graph.shapes.items()
    }
