"""A way to build one layer, and the layer that offers such ways.

Between layers a tensor travels on a link: dense beats, as narrow as the frame rate allows. Each option
converts from and to the links itself, so that for a given rate the layers are chosen independently.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from convloom.network.geometry import Shape, ceil_div
from convloom.planner.knapsack import Prices, pareto, priced
from convloom.planner.lanes import divisors, lane_counts
from convloom.planner.stream.stages.stage import Beat, Stage
from convloom.planner.stream.stages.width_converter import BeatLayout, width_converter
from convloom.planner.target.families import Family
from convloom.planner.target.memories import MAX_WORD_BITS, Memory, Place, memory_cost, placements
from convloom.planner.target.resources import Resources, total

T = TypeVar("T")
Chain = tuple[Stage, ...]

CACHED_CHAINS = 1 << 14
UNLIMITED = Resources(*(1 << 40,) * 4)


def shallow_fifo_cost(family: Family, beat: Beat) -> Resources:
    """What an option pays for each FIFO before they are sized."""
    return memory_cost(family, Memory("fifo", family.lut.fifo_words, beat.word_bits), Place.LUTS)


@functools.cache
def link_widths(shape: Shape, bits: int) -> tuple[int, ...]:
    """The dense beats of a tensor, in lanes: part of a pixel's channels, or whole pixels of a row."""
    widths = {*divisors(shape.channels), *(pixels * shape.channels for pixels in divisors(shape.width))}
    return tuple(sorted(lanes for lanes in widths if lanes * bits <= MAX_WORD_BITS))


class LinkFormat(NamedTuple):
    """A tensor on its link."""

    shape: Shape
    bits: int
    lanes: int


def pixel_layout(lanes: int, shape: Shape) -> BeatLayout:
    """Part of one pixel's channels in each beat, or whole pixels."""
    return BeatLayout(lanes, max(lanes, shape.channels))


def from_link(link: LinkFormat, layout: BeatLayout) -> Chain | None:
    return width_converter(BeatLayout.dense(link.lanes), layout, link.shape.size, link.bits)


def to_link(layout: BeatLayout, link: LinkFormat) -> Chain | None:
    return width_converter(layout, BeatLayout.dense(link.lanes), link.shape.size, link.bits)


def beat_widths(shape: Shape, multiple: int = 1) -> list[int]:
    """Lanes for a beat within one pixel: multiples of `multiple`, or every channel."""
    slices = ceil_div(shape.channels, multiple)
    return [min(count * multiple, shape.channels) for count in lane_counts(slices)]


class Demand(NamedTuple):
    """What an option must meet."""

    cycles: int
    links: Mapping[str, LinkFormat]
    family: Family
    in_luts: bool = False  # whether requantizers and joins of branches are offered without DSPs too
    by_pixel: bool = False  # whether a convolution must finish each pixel before it starts the next


class Bid(NamedTuple):
    """Which of a layer's options are wanted: those within `room` whose price is near the least. By default, all."""

    room: Resources = UNLIMITED
    prices: Prices = (1.0, 1.0, 1.0, 1.0)
    margin: float = math.inf  # above the least price
    ceiling: float = math.inf

    def lowered_by(self, costs: Iterable[Resources]) -> "Bid":
        """Once options of these costs are known."""
        ceilings = [priced(cost, self.prices) + self.margin for cost in costs if cost.within(self.room)]
        return self._replace(ceiling=min([self.ceiling, *ceilings]))


def _sums(groups: Iterable[Collection[Resources]]) -> list[Resources]:
    """The worthwhile totals of one cost from each group."""
    costs = [Resources()]
    for group in groups:
        costs = [cost.plus(extra) for cost in costs for extra in group]
        if len(costs) > len(group) > 1:
            costs = [costs[index] for index in pareto(costs)]
    return costs


@functools.lru_cache(maxsize=1 << 15)
def chain_costs(family: Family, chain: Chain) -> list[Resources]:
    """One for each worthwhile way to place the memories; none if a word is too wide."""
    beats = [beat for stage in chain for beat in stage.outputs]
    memories = [memory for stage in chain for memory in stage.memories.values()]
    if any(bits > MAX_WORD_BITS for bits in [beat.word_bits for beat in beats] + [m.bits for m in memories]):
        return []
    fixed = total(
        [*(stage.logic(family) for stage in chain), *(shallow_fifo_cost(family, beat) for beat in beats)]
    )
    return with_memories(family, fixed, memories)


def with_memories(family: Family, logic: Resources, memories: Iterable[Memory]) -> list[Resources]:
    return _sums([[logic], *(placements(family, memory).values() for memory in memories)])


def min_of_each(costs: Sequence[Resources]) -> Resources | None:
    """The least of each resource."""
    return Resources(*map(min, zip(*costs, strict=True))) if costs else None


@dataclass(frozen=True, eq=False)
class Option:
    series: tuple[Chain, ...]  # in pieces, which options share with one another
    feeds: tuple[Chain, ...] = ()  # where the first stage has several inputs: what leads to each
    _costs: dict[Family, list[Resources]] = field(default_factory=dict, init=False, repr=False)

    @property
    def stages(self) -> Chain:
        return tuple(itertools.chain(*self.series))

    @cached_property
    def cycles(self) -> int:
        return max((stage.cycles for stage in itertools.chain(*self.feeds, *self.series)), default=0)

    def costs(self, family: Family) -> list[Resources]:
        if family not in self._costs:
            self._costs[family] = _sums(chain_costs(family, chain) for chain in (*self.feeds, *self.series))
        return self._costs[family]


class Layer(ABC):
    """A node, or a port, as a chain of stages from its input links to its output link."""

    def __init__(self, name: str, inputs: tuple[str, ...], output: str | None) -> None:
        self.name = name
        self.inputs = inputs
        self.output = output

    @abstractmethod
    def options(self, demand: Demand, bid: Bid) -> list[Option]:
        """Those that keep the rate. It may leave out any that the bid does not want, or that another dominates."""

    def lower_bound(self, demand: Demand) -> Resources | None:
        """A lower bound on each resource that takes little work; None if no option keeps the rate."""
        options = self.options(demand, Bid())
        return min_of_each([cost for option in options for cost in option.costs(demand.family)])

    def floor(self, demand: Demand) -> Resources | None:
        """The same without its weights, and without a look at any lanes."""
        return self.lower_bound(demand)

    def seen(self, demand: Demand) -> Hashable:
        """All of the demand that can change its options within one search."""
        tensors = self.inputs if self.output is None else (*self.inputs, self.output)
        return demand.cycles, *(demand.links[tensor].lanes for tensor in tensors)


class EitherLayer(Layer):
    """The options of several ways to build one layer."""

    def __init__(self, ways: Sequence[Layer]) -> None:
        super().__init__(ways[0].name, ways[0].inputs, ways[0].output)
        self._ways = ways

    def options(self, demand: Demand, bid: Bid) -> list[Option]:
        options: list[Option] = []
        for way in self._ways:
            costs = (cost for option in options for cost in option.costs(demand.family))
            options += way.options(demand, bid.lowered_by(costs))
        return options

    def lower_bound(self, demand: Demand) -> Resources | None:
        return min_of_each([bound for way in self._ways if (bound := way.lower_bound(demand))])

    def floor(self, demand: Demand) -> Resources | None:
        return min_of_each([bound for way in self._ways if (bound := way.floor(demand))])


def keeps_rate(chain: Iterable[Stage], cycles: int) -> bool:
    return all(stage.cycles <= cycles for stage in chain)


def min_and_link_width(widths: Iterable[int], direct: int, build: Callable[[int], T | None]) -> list[T]:
    """What `build` gives for the first width that it accepts, and for the width that needs no converter."""
    found: list[T] = []
    for width in widths:
        if (not found or width == direct) and (built := build(width)) is not None:
            found.append(built)
        if found and width >= direct:
            break
    return found


def dense_converter(link: LinkFormat, source_lanes: int, target_lanes: int) -> Chain:
    """Between two widths that both divide the frame."""
    converter = width_converter(
        BeatLayout.dense(source_lanes), BeatLayout.dense(target_lanes), link.shape.size, link.bits
    )
    assert converter is not None
    return converter


def between_links(
    stages: Chain, sources: Sequence[LinkFormat], target: LinkFormat, cycles: int
) -> Option | None:
    """The option around stages whose beats are all dense, if it keeps the rate."""
    feeds = tuple(
        dense_converter(link, link.lanes, beat.lanes)
        for link, beat in zip(sources, stages[0].inputs, strict=True)
    )
    option = Option((stages, dense_converter(target, stages[-1].outputs[0].lanes, target.lanes)), feeds)
    return option if option.cycles <= cycles else None
