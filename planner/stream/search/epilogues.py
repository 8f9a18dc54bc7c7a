"""The chains of stages from a layer's sums to its output link: requantizer, reorder buffer and width converter."""

import functools
from typing import NamedTuple

from convloom.network.geometry import Shape
from convloom.network.quantized import Requantizer
from convloom.planner.lanes import divisors, lane_counts
from convloom.planner.stream.search.options import (
    CACHED_CHAINS,
    Chain,
    Demand,
    LinkFormat,
    keeps_rate,
    min_and_link_width,
    pixel_layout,
    to_link,
)
from convloom.planner.stream.stages.requantize import Reorder, Requantize, requantizing_stages


class Sums(NamedTuple):
    """What a convolution or a pool makes: beats of `lanes` channels for `pixels` pixels."""

    requantizer: Requantizer
    bits: int
    pixels: int
    lanes: int


def epilogue_chains(sums: Sums, link: LinkFormat, demand: Demand) -> list[Chain]:
    """Chains from sums to a link."""
    shape, cycles = link.shape, demand.cycles
    widths = list(divisors(sums.lanes) if sums.lanes < shape.channels else lane_counts(shape.channels))
    if sums.lanes == shape.channels:
        widths += [count * shape.channels for count in divisors(sums.pixels)[1:] if shape.width % count == 0]

    def build(kind: type[Requantize], lanes: int) -> Chain | None:
        if shape.size > lanes * cycles:
            return None
        chain = _epilogue(kind, sums, link, lanes)
        return chain if chain and keeps_rate(chain, cycles) else None

    return [
        chain
        for kind in requantizing_stages(sums.requantizer, in_luts=demand.in_luts)
        for chain in min_and_link_width(widths, link.lanes, functools.partial(build, kind))
    ]


@functools.lru_cache(maxsize=CACHED_CHAINS)
def _epilogue(kind: type[Requantize], sums: Sums, link: LinkFormat, lanes: int) -> Chain | None:
    height, width, channels = link.shape
    converter = to_link(pixel_layout(lanes, link.shape), link)
    if converter is None:
        return None
    merged = max(1, lanes // channels)
    stage = kind(
        requantizer=sums.requantizer,
        shape=Shape(height, width // merged, channels * merged),
        merged_pixels=merged,
        sum_bits=sums.bits,
        bits=link.bits,
        pixels=sums.pixels // merged,
        in_lanes=sums.lanes * merged,
        lanes=lanes,
    )
    out_of_order = sums.pixels > 1 and sums.lanes < channels
    return (stage, Reorder(after=stage), *converter) if out_of_order else (stage, *converter)
