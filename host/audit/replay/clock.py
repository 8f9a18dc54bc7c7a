"""A process's steps as cycles, if it never stalls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convloom.host.audit.record.log import LoopRecord
from convloom.planner.stream.series import Series
from convloom.planner.target.bursts import BURST_CYCLES

_EMPTY_LOOP_CYCLES = 2  # to enter and to leave

Int64Array = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Entries:
    """Each entry of a process's pipelined loops, in order."""

    firsts: Int64Array  # steps
    ends: Int64Array
    depths: Int64Array

    @classmethod
    def of(cls, loops: Iterable[LoopRecord]) -> "Entries":
        rows = [
            np.insert(loop.entries.reshape(-1, 2).astype(np.int64), 2, loop.depth, axis=1) for loop in loops
        ]
        table = np.concatenate([np.empty((0, 3), np.int64), *rows])
        return cls(*table[np.lexsort((table[:, 1], table[:, 0]))].T)

    @property
    def drains(self) -> Int64Array:
        return np.where(self.ends > self.firsts, self.depths + 1, _EMPTY_LOOP_CYCLES)


class Clock:
    """A step takes a cycle, or `interval` in a pipelined loop. Bursts wait to start, and pipelines drain."""

    def __init__(self, entries: Entries, bursts: Iterable[ArrayLike], interval: int = 1) -> None:
        marks = np.concatenate([entries.ends, *map(np.asarray, bursts)]).astype(np.int64)
        waits = np.full(len(marks), BURST_CYCLES)
        waits[: len(entries.ends)] = entries.drains
        order = np.argsort(marks)
        self._marks, self._waited = marks[order], np.append(0, np.cumsum(waits[order]))
        self._entries, self._interval = entries, interval

    @property
    def never_waits(self) -> bool:
        """Then cycles are steps."""
        return not len(self._marks) and self._interval == 1

    def cycles(self, steps: ArrayLike) -> Int64Array:
        at = np.asarray(steps, np.int64)
        waited = self._waited[np.searchsorted(self._marks, at, "right")] if len(self._marks) else 0
        cycles: Int64Array = at + waited
        return cycles if self._interval == 1 else cycles + (self._interval - 1) * self._iterations_before(at)

    def _iterations_before(self, steps: Int64Array) -> Int64Array:
        firsts, ends = np.append(0, self._entries.firsts), np.append(0, self._entries.ends)
        entry = np.searchsorted(firsts, steps, "right") - 1
        iterations: Int64Array = np.cumsum(ends - firsts)[entry] - np.maximum(0, ends[entry] - steps)
        return iterations


def serialized(pieces: Iterable[Int64Array]) -> Series:
    """Beats of one iteration take a cycle each."""

    def spread() -> Iterator[Int64Array]:
        free = 0
        for cycles in pieces:
            order = np.arange(len(cycles))
            taken = np.maximum(np.maximum.accumulate(cycles - order), free) + order
            free = taken[-1] + 1
            yield taken

    return Series.joining(spread())
