"""When each beat of a frame moves. A video frame has 10^8 beats, but they repeat a few patterns."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convloom.network.geometry import ceil_div

Steps = NDArray[np.int64]

PIECE_BEATS = 1 << 15  # that are worked on at once
_BLOCK_BEATS = 256


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """Numbers that never fall, in blocks of one length. Block b is `starts[b] + patterns[kinds[b]]`."""

    length: int  # the last block may reach beyond it
    starts: Steps
    kinds: Steps
    patterns: Steps  # each begins with 0

    @classmethod
    def of(cls, values: ArrayLike) -> "Series":
        return cls.repeating(values, 0, 1)

    @classmethod
    def repeating(cls, values: ArrayLike, period: int, times: int) -> "Series":
        once = np.asarray(values, np.int64)
        together = min(times, ceil_div(_BLOCK_BEATS, len(once)))
        starts = once[0] + np.arange(0, times, together) * period
        return cls(
            len(once) * times, starts, np.zeros_like(starts), repeated(once - once[0], period, together)[None]
        )

    @classmethod
    def counting(cls, length: int) -> "Series":
        return cls.repeating([0], 1, length)

    @classmethod
    def joining(cls, pieces: Iterable[Steps]) -> "Series":
        writer = SeriesWriter()
        for piece in pieces:
            writer.add(piece)
        return writer.finish()

    def in_rows(self, period: int, rows: int) -> "Series":
        """These numbers as one row of several. A pointwise layer's row can be the whole frame."""
        if self.length <= PIECE_BEATS:
            return Series.repeating(self.part(range(self.length)), period, rows)
        return Series.joining(piece + row * period for row in range(rows) for piece in self.pieces())

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> int:
        block, within = divmod(range(self.length)[index], self.patterns.shape[1])
        return int(self.starts[block] + self.patterns[self.kinds[block], within])

    def part(self, beats: range) -> Steps:
        width = self.patterns.shape[1]
        block, within = divmod(beats.start, width)
        if within + len(beats) <= width:
            return np.asarray(
                self.patterns[self.kinds[block], within : within + len(beats)] + self.starts[block]
            )
        blocks = slice(block, ceil_div(beats.stop, width))
        values = self.patterns[self.kinds[blocks]]
        values += self.starts[blocks, None]
        return values.ravel()[within : within + len(beats)]

    def first(self, length: int) -> "Series":
        blocks = ceil_div(length, self.patterns.shape[1])
        return Series(length, self.starts[:blocks], self.kinds[:blocks], self.patterns)

    def form(self, beats: range) -> Hashable:
        """Two parts of equal form differ only by a constant."""
        width = self.patterns.shape[1]
        blocks = slice(beats.start // width, ceil_div(beats.stop, width))
        starts = self.starts[blocks]
        return beats.start % width, len(beats), self.kinds[blocks].tobytes(), (starts - starts[0]).tobytes()

    def count(self, bound: int) -> int:
        """How many of the numbers are no greater."""
        block = max(int(self.starts.searchsorted(bound, "right")) - 1, 0)
        within = self.patterns[self.kinds[block]].searchsorted(bound - self.starts[block], "right")
        return min(block * self.patterns.shape[1] + int(within), self.length)

    def pieces(self) -> Iterator[Steps]:
        return map(self.part, in_pieces(range(self.length)))

    def count_up_to(self, bounds: Steps) -> Steps:
        """For each bound, how many of the numbers are no greater."""
        width = self.patterns.shape[1]
        low, high = np.searchsorted(self.starts, (bounds.min(), bounds.max()), "right").tolist()
        beats = range(max(low - 1, 0) * width, min(high * width, self.length))
        if len(beats) > 16 * PIECE_BEATS and high > low:  # sparse bounds must not unpack all between them
            return np.concatenate([self.count_up_to(half) for half in np.array_split(bounds, 2)])
        return np.asarray(beats.start + np.searchsorted(self.part(beats), bounds, "right"))

    def at(self, beats: Steps) -> Steps:
        near = range(beats.min(), beats.max() + 1)
        if len(near) <= 4 * len(beats):
            return self.part(near)[beats - near.start]
        blocks, within = np.divmod(beats, self.patterns.shape[1])
        return np.asarray(self.starts[blocks] + self.patterns[self.kinds[blocks], within])


class SeriesWriter:
    """Keeps each pattern once. hls_templates/audit/recorder/series.hpp does the same for a run of the C++."""

    def __init__(self) -> None:
        self._length = 0
        self._waiting = np.empty(0, np.int64)
        self._starts: list[Steps] = []
        self._kinds: list[Steps] = []
        self._patterns: dict[bytes, int] = {}

    def add(self, values: Steps) -> None:
        self._length += len(values)
        self._waiting = np.concatenate([self._waiting, values]) if len(self._waiting) else values
        if len(self._waiting) >= PIECE_BEATS:
            self._pack()

    def finish(self) -> Series:
        if not self._starts:
            return Series.of(self._waiting)
        self._waiting = np.append(self._waiting, self._waiting[-1:].repeat(-self._length % _BLOCK_BEATS))
        self._pack()
        patterns = np.frombuffer(b"".join(self._patterns), np.int64).reshape(-1, _BLOCK_BEATS)
        return Series(self._length, np.concatenate(self._starts), np.concatenate(self._kinds), patterns)

    def _pack(self) -> None:
        whole, self._waiting = np.split(self._waiting, [len(self._waiting) // _BLOCK_BEATS * _BLOCK_BEATS])
        blocks, known = whole.reshape(-1, _BLOCK_BEATS), self._patterns
        self._starts.append(blocks[:, 0].copy())
        blocks = blocks - blocks[:, :1]
        changes = np.ones(len(blocks), bool)
        changes[1:] = (blocks[1:] != blocks[:-1]).any(axis=1)
        kinds = [known.setdefault(blocks[row].tobytes(), len(known)) for row in np.flatnonzero(changes)]
        self._kinds.append(np.array(kinds, np.int64)[changes.cumsum() - 1])


def in_pieces(beats: range) -> list[range]:
    return [beats[first : first + PIECE_BEATS] for first in range(0, len(beats), PIECE_BEATS)]


def is_whole_piece(beats: range) -> bool:
    return len(beats) == PIECE_BEATS


def repeated(steps: Steps, period: int, times: int) -> Steps:
    return (np.arange(times)[:, None] * period + steps).ravel()
