"""The chains of stages that turn a link's beats into the windows that a convolution or a pool reads."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from convloom.network.geometry import Window
from convloom.planner.lanes import divisors
from convloom.planner.stream.search.options import (
    CACHED_CHAINS,
    Chain,
    LinkFormat,
    beat_widths,
    from_link,
    keeps_rate,
    min_and_link_width,
    pixel_layout,
    with_memories,
)
from convloom.planner.stream.stages.convolution.tap_ring import TapOrder, TapRing
from convloom.planner.stream.stages.stage import Beat
from convloom.planner.stream.stages.window import SlideWindow, WindowBeat
from convloom.planner.target.families import Family
from convloom.planner.target.logic import cost
from convloom.planner.target.resources import Resources


class WindowSpec(NamedTuple):
    """The windows that a convolution or a pool reads in one step."""

    window: Window
    pixels: int
    slice_lanes: int
    fill: tuple[int, ...]


class SlidingGenerator(NamedTuple):
    """Line buffers that give every tap at once. A 1x1 window may need no stage."""

    stages: Chain
    beat: WindowBeat


class RingGenerator(NamedTuple):
    """A ring buffer that gives one tap in each cycle. It is part of the convolution's own stage."""

    stages: Chain
    ring: TapRing


AnyGenerator = TypeVar("AnyGenerator", SlidingGenerator, RingGenerator)


def _within_rate(
    widths: Iterable[int], link: LinkFormat, cycles: int, generator_for: Callable[[int], AnyGenerator | None]
) -> list[AnyGenerator]:
    """The narrowest generator that keeps the rate, and the one that needs no converter."""

    def build(lanes: int) -> AnyGenerator | None:
        if link.shape.size > lanes * cycles:
            return None
        generator = generator_for(lanes)
        return generator if generator and keeps_rate(generator.stages, cycles) else None

    return min_and_link_width(widths, link.lanes, build)


def sliding_generators(link: LinkFormat, spec: WindowSpec, cycles: int) -> list[SlidingGenerator]:
    """Chains from a link to window beats."""
    shape, across = link.shape, spec.window.columns
    step = spec.pixels * across.stride
    several = [
        count for count in divisors(shape.width)[1:] if step % count == 0 or spec.pixels >= across.outputs
    ]
    widths = beat_widths(shape, spec.slice_lanes) + [count * shape.channels for count in several]
    return _within_rate(widths, link, cycles, lambda lanes: _sliding_generator(link, spec, lanes))


@functools.lru_cache(maxsize=CACHED_CHAINS)
def _sliding_generator(link: LinkFormat, spec: WindowSpec, lanes: int) -> SlidingGenerator | None:
    shape = link.shape
    converter = from_link(link, pixel_layout(lanes, shape))
    if converter is None:
        return None
    in_pixels = max(1, lanes // shape.channels)
    beat = WindowBeat(spec.window, spec.pixels, lanes // in_pixels)
    if spec.window == Window.pointwise(shape) and in_pixels == spec.pixels:
        return SlidingGenerator(converter, beat)
    window = SlideWindow(shape=shape, bits=link.bits, beat=beat, in_pixels=in_pixels, fill=spec.fill)
    return SlidingGenerator((*converter, window), beat)


def ring_generators(
    link: LinkFormat, order: TapOrder, fill: tuple[int, ...], cycles: int
) -> list[RingGenerator]:
    """Chains from a link to a convolution's own ring."""
    return _within_rate(
        divisors(order.lanes), link, cycles, lambda lanes: _ring_generator(link, order, fill, lanes)
    )


@functools.lru_cache(maxsize=CACHED_CHAINS)
def _ring_generator(
    link: LinkFormat, order: TapOrder, fill: tuple[int, ...], lanes: int
) -> RingGenerator | None:
    converter = from_link(link, pixel_layout(lanes, link.shape))
    ring = TapRing(shape=link.shape, beat=Beat(link.bits, lanes), order=order, fill=fill)
    return None if converter is None or ring.beats_in > ring.cycles else RingGenerator(converter, ring)


@functools.lru_cache(maxsize=CACHED_CHAINS)
def ring_costs(family: Family, ring: TapRing) -> list[Resources]:
    """One for each worthwhile way to place its memories."""
    return with_memories(family, cost(family, ring.tally(family)), ring.memories.values())
