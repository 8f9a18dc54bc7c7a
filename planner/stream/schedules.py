"""When a process runs each of its iterations, as early or as late as its limits allow.

A video frame repeats itself. So the work is done in pieces, and only once for all pieces of one form.
"""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from convloom.planner.stream.series import Series, SeriesWriter, Steps, is_whole_piece

T = TypeVar("T")

_KEPT_FORMS = 128


class SeriesOutline(NamedTuple):
    """Of some numbers. Less their `offset`, they equal any others of the same form."""

    form: Hashable  # None if that is not known
    offset: int = 0


UNKNOWN = SeriesOutline(None)


class ByForm(Generic[T]):
    """Remembers a result for each form."""

    def __init__(self) -> None:
        self._results: dict[Hashable, T] = {}

    def get(self, forms: tuple[Hashable, ...], make: Callable[[], T]) -> T:
        if None in forms:
            return make()
        if forms not in self._results:
            if len(self._results) == _KEPT_FORMS:
                self._results.popitem()
            self._results[forms] = make()
        return self._results[forms]


def outline_of(series: Series, beats: range) -> SeriesOutline:
    return SeriesOutline(series.form(beats), series[beats.start]) if is_whole_piece(beats) else UNKNOWN


class Piece(NamedTuple):
    """Rising iterations of one frame, and the cycles before which they cannot run."""

    values: Callable[[], tuple[Steps, Steps]]
    iterations: SeriesOutline = UNKNOWN
    cycles: SeriesOutline = UNKNOWN


Limit = Iterable[Piece]


class Schedule(Protocol):
    def __call__(self, asked: Steps) -> Steps:
        """The cycle in which each asked iteration starts."""

    def delays(self, first: int, last: int) -> SeriesOutline:
        """Of the cycles by which those iterations, and all between them, are behind."""


def frames_of(times: Steps, origin: int, period: int) -> Steps:
    """The frame in which each lies, or just one number if that is the same for all. They rise or fall."""
    first, last = (times[[0, -1]] - origin) // period
    return np.asarray(first if first == last else (times - origin) // period)


def _rises(piece: Piece) -> tuple[Steps, Steps]:
    iterations, cycles = piece.values()
    running = np.maximum.accumulate(cycles - iterations)
    rises = np.append(True, running[1:] > running[:-1])
    offset = piece.cycles.offset - piece.iterations.offset
    return iterations[rises] - piece.iterations.offset, running[rises] - offset


class _Delays:
    """The iterations from which one limit keeps a process further behind than ever before, and by how many cycles."""

    def __init__(self, limit: Limit, steps: int, period: int) -> None:
        firsts, delays = SeriesWriter(), SeriesWriter()
        known: ByForm[tuple[Steps, Steps]] = ByForm()
        worst = None
        for piece in limit:
            forms = piece.iterations.form, piece.cycles.form
            iterations, running = known.get(forms, functools.partial(_rises, piece))
            offset = piece.cycles.offset - piece.iterations.offset
            passed = 0 if worst is None else running.searchsorted(worst - offset, "right")
            if passed < len(running):
                firsts.add(iterations[passed:] + piece.iterations.offset)
                delays.add(running[passed:] + offset)
                worst = int(running[-1]) + offset
        self._firsts, self._delays = firsts.finish(), delays.finish()
        self._steps, self._slack, self._origin = steps, period - steps, self._firsts[0]
        self._left = self._delays[-1] - self._slack  # from the last frame

    def at(self, asked: Steps) -> Steps:
        frames, delays = frames_of(asked, self._origin, self._steps), self._delays
        own = (
            delays.at(self._firsts.count_up_to(asked - frames * self._steps) - 1)
            if len(delays) > 1
            else delays[0]
        )
        return np.asarray(frames * self._slack + np.maximum(own, self._left))

    def between(self, first: int, last: int) -> tuple[SeriesOutline, int] | None:
        """The outline, whose offset is the least delay, and the greatest. None across the end of a frame."""
        frame = (first - self._origin) // self._steps
        if frame != (last - self._origin) // self._steps:
            return None
        first, last = first - frame * self._steps, last - frame * self._steps
        rises = range(self._firsts.count(first) - 1, self._firsts.count(last))
        low, high = (
            max(self._delays[rise], self._left) + frame * self._slack for rise in (rises[0], rises[-1])
        )
        if low == high:
            return SeriesOutline((), low), high
        lead = low - frame * self._slack - self._delays[rises[0]]
        form = self._firsts.form(rises[1:]), self._firsts[rises[1]] - first, self._delays.form(rises), lead
        return SeriesOutline(form, low), high


class Earliest:
    """Of an endless loop, which takes `steps` iterations and `period` cycles for each frame."""

    def __init__(self, limits: Iterable[Limit], steps: int, period: int) -> None:
        self._limits = [_Delays(limit, steps, period) for limit in limits]

    def __call__(self, asked: Steps) -> Steps:
        return np.asarray(asked + functools.reduce(np.maximum, (limit.at(asked) for limit in self._limits)))

    def delays(self, first: int, last: int) -> SeriesOutline:
        found = [each for limit in self._limits if (each := limit.between(first, last))]
        if len(found) < len(self._limits):
            return UNKNOWN
        floor = max(outline.offset for outline, _ in found)
        binding = (
            (number, form, low - floor) for number, ((form, low), high) in enumerate(found) if high > floor
        )
        return SeriesOutline(tuple(binding), floor)


class Latest:
    """Its limits have time running backwards."""

    def __init__(self, limits: Iterable[Limit], steps: int, period: int) -> None:
        self._backwards = Earliest(limits, steps, period)

    def __call__(self, asked: Steps) -> Steps:
        return -self._backwards(-asked)

    def delays(self, first: int, last: int) -> SeriesOutline:
        form, offset = self._backwards.delays(-last, -first)
        return SeriesOutline(form, -offset)
