"""FIFO depths and latency, from when each beat is made and when it is needed.

The depths come from a witness schedule: one that repeats every frame, keeps the planned rate and never
stalls. A design whose FIFOs hold that schedule cannot run slower than it, and so cannot deadlock.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from convloom.planner.stream.schedules import (
    UNKNOWN,
    ByForm,
    Earliest,
    Latest,
    Limit,
    Piece,
    Schedule,
    SeriesOutline,
    frames_of,
    outline_of,
)
from convloom.planner.stream.series import Series, Steps, in_pieces
from convloom.planner.stream.stages.stage import Events, Stage

# The tool's pipeline depths are unknown, so the witness allows any from none to this many times our estimate.
DEPTH_MARGIN = 2
_MIN_FIFO_DEPTH = 2


class WiredStage(NamedTuple):
    """A stage and the numbers of its FIFOs."""

    stage: Stage
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class _End(NamedTuple):
    """One end of a FIFO."""

    iterations: Series
    schedule: Schedule
    delay: int = 0

    def cycles(self, beats: range) -> Steps:
        return self.schedule(self.iterations.part(beats)) + self.delay

    def outline(self, beats: range) -> SeriesOutline:
        """Of the cycles."""
        form, first = outline_of(self.iterations, beats)
        delays = UNKNOWN if form is None else self.schedule.delays(first, self.iterations[beats[-1]])
        return (
            UNKNOWN
            if delays.form is None
            else SeriesOutline((form, delays.form), first + delays.offset + self.delay)
        )

    def pieces(self) -> Iterator[tuple[Steps, SeriesOutline]]:
        """The cycles of each piece, less its offset."""
        known: ByForm[Steps] = ByForm()
        for beats in in_pieces(range(len(self.iterations))):
            outline = self.outline(beats)
            yield (
                known.get(
                    (outline.form,), partial(self._replace(delay=self.delay - outline.offset).cycles, beats)
                ),
                outline,
            )


def _no_earlier(iterations: Series, other: _End, lag: int = 0) -> Limit:
    """Each beat waits for the other end's, `lag` beats before it."""

    def values(beats: range, others: range) -> tuple[Steps, Steps]:
        return iterations.part(beats), other.cycles(others)

    for beats in in_pieces(range(lag, len(iterations))):
        others = range(beats.start - lag, beats.stop - lag)
        yield Piece(partial(values, beats, others), outline_of(iterations, beats), other.outline(others))


def _no_later(iterations: Series, reader: _End, delay: int) -> Limit:
    """With time running backwards."""

    def values(piece: Piece) -> tuple[Steps, Steps]:
        steps, cycles = piece.values()
        return -steps[::-1], -cycles[::-1]

    for piece in reversed(list(_no_earlier(iterations, reader._replace(delay=-delay)))):
        yield Piece(
            partial(values, piece),
            *(SeriesOutline(form, -offset) for form, offset in (piece.iterations, piece.cycles)),
        )


def _even_rate(iterations: Series, steps: int, period: int) -> Limit:
    def values(beats: range) -> tuple[Steps, Steps]:
        every = iterations.part(beats)
        return every, every * period // steps

    return (Piece(partial(values, beats)) for beats in in_pieces(range(len(iterations))))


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
            limits = [_even_rate(accesses.writes[0], cycles, period)]
        settle(process, accesses, Earliest(limits, cycles, period))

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
            settle(process, accesses, Latest(limits, stage.cycles, period))

    return [_max_waiting(writers[fifo], readers[fifo], period) for fifo in range(len(writers))]


def _max_waiting(writer: _End, reader: _End, period: int) -> int:
    """A beat takes its slot from the start of the iteration that writes it."""
    written = Series.joining(cycles + outline.offset for cycles, outline in writer._replace(delay=0).pieces())

    def most_ahead(cycles: Steps, offset: int, arrived: int) -> int:
        """The most beats that arrive, beyond the `arrived` ones and those that have left since."""
        read = cycles + offset
        frames = frames_of(read, written[0], period)
        counts = frames * len(written) + written.count_up_to(read - frames * period)
        return int((counts - np.arange(len(read))).max()) - arrived

    known: ByForm[int] = ByForm()
    depth, left = _MIN_FIFO_DEPTH, 0
    for cycles, (form, offset) in reader.pieces():
        (frame, first), (last_frame, last) = (
            divmod(int(end) + offset - written[0], period) for end in cycles[[0, -1]]
        )
        met, arrived = None, 0
        if form is not None and frame == last_frame:
            beats = range(written.count(first + written[0]) - 1, written.count(last + written[0]))
            met = written.form(beats), written[beats.start] - written[0] - first
            arrived = frame * len(written) + beats.start
        depth = max(
            depth, known.get((form, met), partial(most_ahead, cycles, offset, arrived)) + arrived - left
        )
        left += len(cycles)
    return depth


def _from_cycle(cycle: int) -> Limit:
    return [Piece(lambda: (np.zeros(1, np.int64), np.array([cycle])))]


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
        limits: list[Limit] = [_from_cycle(stage.start_cycles)]
        limits += [_no_earlier(reads, writers[fifo]) for fifo, reads in inputs]
        limits += [  # a beat arrives only after the one that was `depth` before it has left
            _no_earlier(writes, readers[fifo]._replace(delay=1 - stage.counted_depth), depths[fifo])
            for fifo, writes in outputs
            if fifo in readers and len(writes) > depths[fifo]
        ]
        # One frame alone: the next is so far away that it delays nothing.
        schedule = Earliest(limits, stage.cycles + stage.lead, 1 << 50)
        readers.update((fifo, _End(reads, schedule)) for fifo, reads in inputs)
        writers.update((fifo, _End(writes, schedule, stage.counted_depth)) for fifo, writes in outputs)
        if not outputs:
            last = accesses.reads[0][-1] if inputs else stage.cycles - 1
            end = max(end, int(schedule(np.array([last]))[0]) + stage.counted_depth)
    return end
