"""The options of the layers that only move values: channel picks, Concat and blocks of pixels."""

import math
from collections.abc import Iterator

import numpy as np

from convloom.network.geometry import Shape
from convloom.network.nodes import Channels, Concat, DepthToSpace
from convloom.planner.lanes import divisors
from convloom.planner.stream.search.options import (
    Chain,
    Demand,
    LinkFormat,
    Option,
    between_links,
    dense_converter,
    from_link,
    min_and_link_width,
    pixel_layout,
    to_link,
)
from convloom.planner.stream.stages.data_movement import (
    ConcatPixels,
    MergeRoundRobin,
    PickChannels,
    RepeatRuns,
    SplitRoundRobin,
)
from convloom.planner.stream.stages.stage import Beat, Stage
from convloom.planner.stream.stages.width_converter import BeatLayout


def joined(stages: Chain, lanes: int, target: LinkFormat) -> Iterator[Option]:
    """The option whose stages end in beats of `lanes`, if those can be converted to the link's."""
    if (converter := to_link(pixel_layout(lanes, target.shape), target)) is not None:
        yield Option((stages, converter))


def _as_broadcast(node: Channels) -> DepthToSpace | None:
    """If it repeats each channel, or all of them together: the same, with each such run taken as a pixel."""
    height, width, channels = node.input_shape
    copies = len(node.sources) // channels
    for run in (1, channels) if copies > 1 else ():
        if np.array_equal(node.sources, np.arange(channels).reshape(-1, run).repeat(copies, axis=0).ravel()):
            runs = Shape(height, width * channels // run, run)
            return DepthToSpace(
                name=node.name, inputs=node.inputs, input_shape=runs, rows=1, columns=copies, repeats=True
            )
    return None


def channel_picks(
    node: Channels, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> Iterator[Option]:
    shape, fill = source.shape, int(node.fill)
    if broadcast := _as_broadcast(node):
        runs = source._replace(shape=broadcast.input_shape)
        yield from upsamplings(broadcast, runs, target=target, demand=demand)
    picks = []
    for pixels in divisors(shape.width)[:16]:
        sources = tuple(p * shape.channels + c if c >= 0 else -1 for p in range(pixels) for c in node.sources)
        segments = shape.pixels // pixels
        picks.append(
            PickChannels(
                bits=source.bits,
                fill=fill,
                in_lanes=pixels * shape.channels,
                sources=sources,
                segments=segments,
            )
        )
        if pixels * shape.channels >= source.lanes and len(sources) >= target.lanes:
            break

    # One run of channels between two runs of padding can go through in narrow beats.
    kept = [channel for channel in node.sources if channel >= 0]
    before = node.sources.index(kept[0]) if kept else 0
    if kept and node.sources[before : before + len(kept)] == tuple(range(kept[0], kept[0] + len(kept))):
        counts = shape.channels, len(node.sources), kept[0], len(kept), before
        for lanes in divisors(math.gcd(*counts)):
            in_beats, out_beats, first_kept, kept_beats, pad_beats = (count // lanes for count in counts)
            picks.append(
                PickChannels(
                    bits=source.bits,
                    fill=fill,
                    in_lanes=lanes,
                    sources=tuple(range(lanes)),
                    segments=shape.pixels,
                    in_beats=in_beats,
                    out_beats=out_beats,
                    first_kept=first_kept,
                    kept_beats=kept_beats,
                    pad_beats=pad_beats,
                )
            )
    for pick in picks:
        if (converter := from_link(source, BeatLayout.dense(pick.in_lanes))) is not None:
            yield from joined((*converter, pick), len(pick.sources), target)


def concats(node: Concat, *sources: LinkFormat, target: LinkFormat, demand: Demand) -> list[Option]:
    """Narrow beats in turn, where their width divides every input's channels; or whole pixels at once."""
    shape, widths = target.shape, node.widths

    def in_turn(lanes: int) -> Option | None:
        turn_beats = tuple(width // lanes for width in widths)
        stage = MergeRoundRobin(beat=Beat(target.bits, lanes), turn_beats=turn_beats, rounds=shape.pixels)
        return between_links((stage,), sources, target, demand.cycles)

    def at_once(pixels: int) -> Option | None:
        stage = ConcatPixels(bits=target.bits, widths=widths, pixels=pixels, beats=shape.pixels // pixels)
        return between_links((stage,), sources, target, demand.cycles)

    return [
        *min_and_link_width(divisors(math.gcd(*widths)), target.lanes, in_turn),
        *min_and_link_width(divisors(shape.width), target.lanes // shape.channels, at_once),
    ]


def upsamplings(
    node: DepthToSpace, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> list[Option]:
    keeps_order = not node.repeats and 1 in (node.rows, source.shape.width)
    if keeps_order or node.rows == node.columns == 1:
        return [Option((dense_converter(source, source.lanes, target.lanes),))]
    if node.repeats:
        # Beats grow from part of a pixel, to several copies of it, to the copies of several pixels.
        channels, copies = source.shape.channels, _block(node)[1]
        counts = [*divisors(copies), *(copies * pixels for pixels in divisors(source.shape.width)[1:])]
        widths = [*divisors(channels)[:-1], *(channels * count for count in counts)]
    else:
        widths = list(divisors(source.shape.channels // node.rows))

    def build(lanes: int) -> Option | None:
        if target.shape.size > lanes * demand.cycles:
            return None
        stages = (_repeats if node.repeats else _shuffle)(node, source.bits, lanes)
        return between_links(stages, [source], target, demand.cycles)

    return min_and_link_width(widths, target.lanes, build)


def _shuffle(node: DepthToSpace, bits: int, lanes: int) -> Chain:
    """Each row of the blocks waits for its turn in a FIFO of its own."""
    shape, beat = node.input_shape, Beat(bits, lanes)
    run_beats = shape.channels // node.rows // lanes
    return (
        SplitRoundRobin(beat=beat, run_beats=run_beats, streams=node.rows, rounds=shape.pixels),
        MergeRoundRobin(beat=beat, turn_beats=(run_beats * shape.width,) * node.rows, rounds=shape.height),
    )


def _block(node: DepthToSpace) -> tuple[int, int]:
    """How often each row is repeated, and each pixel. A row of one pixel is that pixel."""
    return (1, node.rows * node.columns) if node.input_shape.width == 1 else (node.rows, node.columns)


def _repeats(node: DepthToSpace, bits: int, lanes: int) -> Chain:
    """Rows first, while they are short. Copies that leave in the same beat are only wiring."""
    shape = node.input_shape
    rows, columns = _block(node)
    wired = min(max(1, lanes // shape.channels), columns)
    beat = Beat(bits, lanes // wired)
    stages: list[Stage] = []
    if rows > 1:
        row_beats = shape.width * shape.channels // beat.lanes
        stages.append(RepeatRuns(beat=beat, run_beats=row_beats, times=rows, runs=shape.height))
    if columns > wired:
        pixel_beats = shape.channels // beat.lanes
        stages.append(
            RepeatRuns(beat=beat, run_beats=pixel_beats, times=columns // wired, runs=shape.pixels * rows)
        )
    if wired > 1:
        firsts = range(0, beat.lanes, shape.channels)
        sources = tuple(first + c for first in firsts for _ in range(wired) for c in range(shape.channels))
        segments = node.shape.size // lanes
        stages.append(
            PickChannels(bits=bits, fill=0, in_lanes=beat.lanes, sources=sources, segments=segments)
        )
    return tuple(stages)
