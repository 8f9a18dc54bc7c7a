"""FIFO depths and latency, from when each beat is made and when it is needed.

The depths come from a witness schedule: one that repeats every frame, keeps the planned rate and never
stalls. A design whose FIFOs hold that schedule cannot run slower than it, and so cannot deadlock.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convloom.planner.stream.series import Series, SeriesWriter, Steps, in_pieces
from convloom.planner.stream.stages.stage import Events, Stage

# The tool's pipeline depths are unknown, so the witness allows any from none to this many times our estimate.
DEPTH_MARGIN = 2
_MIN_FIFO_DEPTH = 2


class WiredStage(NamedTuple):
    """A stage and the numbers of its FIFOs."""

    stage: Stage
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


Schedule = Callable[[Steps], Steps]
"""The cycle in which each asked iteration of a process starts."""

Limit = Iterable[tuple[Steps, Steps]]
"""In pieces: rising iterations of one frame, and the cycles before which they cannot run."""


class _End(NamedTuple):
    """One end of a FIFO."""

    iterations: Series
    schedule: Schedule
    delay: int = 0

    def cycles(self, beats: range) -> Steps:
        return self.schedule(self.iterations.part(beats)) + self.delay


def _no_earlier(iterations: Series, writer: _End) -> Limit:
    return ((iterations.part(beats), writer.cycles(beats)) for beats in in_pieces(range(len(iterations))))


def _no_later(iterations: Series, reader: _End, delay: int) -> Limit:
    """With time running backwards."""
    for beats in reversed(in_pieces(range(len(iterations)))):
        yield -iterations.part(beats)[::-1], delay - reader.cycles(beats)[::-1]


def _delays(limit: Limit) -> tuple[Series, Series]:
    """The iterations from which a process is further behind than ever before, and by how many cycles."""
    firsts, delays = SeriesWriter(), SeriesWriter()
    worst = np.array([np.iinfo(np.int64).min])
    for iterations, cycles in limit:
        running = np.maximum.accumulate(np.concatenate([worst, cycles - iterations]))
        rises, worst = running[1:] > running[:-1], running[-1:]
        firsts.add(iterations[rises])
        delays.add(running[1:][rises])
    return firsts.finish(), delays.finish()


def _frames(times: Steps, origin: int, period: int) -> Steps:
    """The frame in which each lies, or just one number if that is the same for all. They rise or fall."""
    first, last = (times[[0, -1]] - origin) // period
    return np.asarray(first if first == last else (times - origin) // period)


def _earliest(limits: Iterable[Limit], steps: int, period: int) -> Schedule:
    """Of an endless loop, which takes `steps` iterations and `period` cycles for each frame."""
    slack = period - steps
    tables = [(firsts, delays, firsts[0], delays[-1] - slack) for firsts, delays in map(_delays, limits)]

    def bounds(asked: Steps) -> Iterator[Steps]:
        for firsts, delays, origin, left_from_last_frame in tables:
            frames = _frames(asked, origin, steps)
            delay = (
                delays.at(firsts.count_up_to(asked - frames * steps) - 1) if len(delays) > 1 else delays[0]
            )
            yield asked + (frames * slack + np.maximum(delay, left_from_last_frame))

    return lambda asked: functools.reduce(np.maximum, bounds(asked))


def _latest(limits: Iterable[Limit], steps: int, period: int) -> Schedule:
    backwards = _earliest(limits, steps, period)
    return lambda asked: -backwards(-asked)


def fifo_depths(processes: Sequence[WiredStage]) -> list[int]:
    """`processes` lists each writer before its reader."""
    events = [process.stage.events() for process in processes]
    period = max(process.stage.cycles for process in processes)
    writers: dict[
        int, _End
    ] = {}  # by FIFO; the delay lasts from an iteration's start until its beat is there
    readers: dict[int, _End] = {}

    def settle(process: WiredStage, accesses: Events, schedule: Schedule) -> None:
        for fifo, reads in zip(process.inputs, accesses.reads, strict=True):
            readers[fifo] = _End(reads, schedule)
        for fifo, writes in zip(process.outputs, accesses.writes, strict=True):
            writers[fifo] = _End(writes, schedule, DEPTH_MARGIN * process.stage.pipeline_depth + 1)

    # Forwards, everything runs as early as it can behind ports that move beats at an even rate.
    for process, accesses in zip(processes, events, strict=True):
        cycles = process.stage.cycles
        limits = [
            _no_earlier(reads, writers[fifo])
            for fifo, reads in zip(process.inputs, accesses.reads, strict=True)
        ]
        if not limits:
            limits = [((every, every * period // cycles) for every in accesses.writes[0].pieces())]
        settle(process, accesses, _earliest(limits, cycles, period))

    # Backwards, a stage that makes more bits than it takes runs as late as it can: data waits where it is small.
    for process, accesses in zip(reversed(processes), reversed(events), strict=True):
        stage = process.stage
        taken = sum(
            beat.word_bits * len(steps) for beat, steps in zip(stage.inputs, accesses.reads, strict=True)
        )
        made = sum(
            beat.word_bits * len(steps) for beat, steps in zip(stage.outputs, accesses.writes, strict=True)
        )
        if made >= taken:
            limits = [
                _no_later(writes, readers[fifo], writers[fifo].delay)
                for fifo, writes in zip(process.outputs, accesses.writes, strict=True)
            ]
            settle(process, accesses, _latest(limits, stage.cycles, period))

    return [_max_waiting(writers[fifo], readers[fifo], period) for fifo in range(len(writers))]


def _max_waiting(writer: _End, reader: _End, period: int) -> int:
    """A beat takes its slot from the start of the iteration that writes it."""
    written = Series.joining(map(writer.schedule, writer.iterations.pieces()))
    depth = _MIN_FIFO_DEPTH
    for beats in in_pieces(range(len(written))):
        read = reader.cycles(beats)
        frames = _frames(read, written[0], period)
        arrived = frames * len(written) + written.count_up_to(read - frames * period)
        depth = max(depth, int((arrived - np.arange(beats.start, beats.stop)).max()))
    return depth


def _with_room(iterations: Series, reader: _End, depth: int, delay: int) -> Limit:
    """A beat arrives only after the one `depth` before it has left."""
    for beats in in_pieces(range(depth, len(iterations))):
        yield (
            iterations.part(beats),
            reader.cycles(range(beats.start - depth, beats.stop - depth)) + 1 - delay,
        )


def latency(processes: Sequence[WiredStage], depths: Sequence[int]) -> int:
    """Of one frame alone, from the start to its last word, with every stage as early as it can be.

    A full FIFO holds up its writer, and behind a fork the other branches too. The sweep backwards finds those waits,
    and the last one passes them on. Waits that follow only from these are left out.
    """
    events = [process.stage.events() for process in processes]
    writers: dict[int, _End] = {}
    readers: dict[int, _End] = {}
    forwards = list(zip(processes, events, strict=True))
    has_forks = any(len(process.outputs) > 1 for process in processes)
    end = 0
    for process, accesses in [*forwards, *reversed(forwards), *forwards] if has_forks else forwards:
        stage = process.stage
        inputs = list(zip(process.inputs, accesses.reads, strict=True))
        outputs = list(zip(process.outputs, accesses.writes, strict=True))
        limits: list[Limit] = [[(np.zeros(1, np.int64), np.array([stage.start_cycles]))]]
        limits += [_no_earlier(reads, writers[fifo]) for fifo, reads in inputs]
        limits += [
            _with_room(writes, readers[fifo], depths[fifo], stage.counted_depth)
            for fifo, writes in outputs
            if fifo in readers and len(writes) > depths[fifo]
        ]
        # One frame alone: the next is so far away that it delays nothing.
        schedule = _earliest(limits, stage.cycles + stage.lead, 1 << 50)
        readers.update((fifo, _End(reads, schedule)) for fifo, reads in inputs)
        writers.update((fifo, _End(writes, schedule, stage.counted_depth)) for fifo, writes in outputs)
        if not outputs:
            last = accesses.reads[0][-1] if inputs else stage.cycles - 1
            end = max(end, int(schedule(np.array([last]))[0]) + stage.counted_depth)
    return end
