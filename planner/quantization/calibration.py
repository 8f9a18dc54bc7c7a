"""What the calibration samples show about each tensor, and the range that its codes should cover."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import Input
from convloom.errors import DataError
from convloom.network.geometry import Shape, Tensor
from convloom.network.graph import Graph
from convloom.network.nodes import Eltwise, Node, Reals
from convloom.network.quantized_model import received
from convloom.util.progress import track

_BIN_BITS = 14  # values are counted by the top bits of their float32 form, so no range is needed beforehand
_DRAWN_VALUES = 1 << 16  # of each tensor
_PARTS = 16  # runs of samples, each with extremes of its own
_LOUDER = (0.5, 1 / 8), (1, 1 / 64)  # a power of each channel's doubt, and the share of inputs that grow so
_MAX_RISE = 4.0
_RARE_CLIPPING = 0.4
_BATCH_VALUES = 1 << 19  # in one tensor: they stay in the processor's cache
_BATCH_SAMPLES = 4
_MAX_BATCH_VALUES = 1 << 23
_CANDIDATE_SHARES = np.geomspace(1, 0.05, 76)


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistics:
    """All are by channel, in the last axis. So they follow a change of gains without another run."""

    channel_means: Reals
    part_lows: Reals  # for each run of samples. Zero always lies in the range: it is the padding
    part_highs: Reals
    drawn: NDArray[np.float32]  # values of random pixels
    doubts: Reals  # see _doubts
    pixels: int  # in all samples together

    def scaled(self, gains: Reals) -> "Statistics":
        return Statistics(
            channel_means=self.channel_means * gains,
            part_lows=self.part_lows * gains,
            part_highs=self.part_highs * gains,
            drawn=self.drawn * gains.astype(np.float32),
            doubts=self.doubts,
            pixels=self.pixels,
        )

    @property
    def channel_lows(self) -> Reals:
        return np.asarray(self.part_lows.min(axis=0))

    @property
    def channel_highs(self) -> Reals:
        return np.asarray(self.part_highs.max(axis=0))

    @property
    def low(self) -> float:
        return float(self.part_lows.min())

    @property
    def high(self) -> float:
        return float(self.part_highs.max())

    @property
    def half_peaks(self) -> Reals:
        """Each channel's greatest magnitude in the earlier samples, and in the later ones."""
        halves = np.array_split(np.maximum(-self.part_lows, self.part_highs), 2)
        return np.array([half.max(axis=0, initial=0) for half in halves])

    @property
    def least_positive(self) -> float:
        """Of the values drawn. Zero if there is none."""
        return float(self.drawn.min(where=self.drawn > 0, initial=self.high))

    def expected(self) -> tuple[NDArray[np.float32], Reals]:
        """Values that inputs to come will give, and the pixels that each row of them stands for.

        The extremes stand for the tail that is too thin to be drawn. Some inputs will be louder than any sample.
        """
        extremes = np.concatenate([self.part_lows, self.part_highs], dtype=np.float32)
        weight, few = self.pixels / len(self.drawn), self.drawn[::4]
        rows = [(self.drawn, weight), (extremes, 1.0)]
        for power, share in _LOUDER:
            growth = (self.doubts**power).astype(np.float32)
            rows += [(few * growth, share * self.pixels / len(few)), (extremes * growth, share)]
        weights = np.repeat([each for _, each in rows], [len(values) for values, _ in rows])
        return np.concatenate([values for values, _ in rows]), weights

    @cached_property
    def counts(self) -> Reals:
        """The histogram of the expected values."""
        values, weights = self.expected()
        bins = values.view(np.uint32) >> (32 - _BIN_BITS)
        return np.asarray(np.bincount(bins.ravel(), weights.repeat(bins.shape[1]), 1 << _BIN_BITS))


def _doubts(peaks: Reals) -> Reals:
    """By how much each channel may outgrow its peak, from how far that lies above the other parts' peaks.

    A channel that is both quiet and unsteady is taken to be like the others.
    """
    logs = np.log(np.sort(peaks, axis=0) + 1e-30)
    top = logs[-1]
    rise, below = top - logs[(len(logs) - 1) // 2], np.sort(top)[len(top) // 2] - top
    variety = np.sort(np.square(below))[len(top) // 2] * 2
    trust = (variety + 1e-9) / (variety + np.square(rise) + 1e-9)
    return np.asarray(np.exp(np.minimum(rise, np.log(_MAX_RISE)) + (1 - trust) * np.maximum(below, 0)))


class _Observer:
    """Gathers one tensor's statistics, batch by batch."""

    def __init__(self, shape: Shape, samples: int) -> None:
        self._samples, self._pixels = samples, samples * shape.pixels
        self._sums = np.zeros(shape.channels)
        self._lows, self._highs = np.zeros((2, min(samples, _PARTS), shape.channels))
        self._share = _DRAWN_VALUES / (samples * shape.size)
        self._drawn: list[Tensor] = []

    def add(self, batch: NDArray[np.float32], first: int) -> bool:
        """`first` counts the samples before it. Says whether all its values are finite."""
        count, height, _, channels = batch.shape
        # NumPy is slow along short rows, so whole rows of pixels are reduced first.
        lines = np.ascontiguousarray(batch).reshape(count, height, -1)
        parts = np.arange(first, first + count) * len(self._lows) // self._samples
        starts = np.flatnonzero(np.concatenate([[True], parts[1:] != parts[:-1]]))
        for ends, end in ((self._lows, np.minimum), (self._highs, np.maximum)):
            found = end.reduce(end.reduce(lines, axis=1).reshape(count, -1, channels), axis=1)
            ends[parts[starts]] = end(ends[parts[starts]], end.reduceat(found, starts))
        columns = np.ones(count * height, np.float32) @ lines.reshape(count * height, -1)
        self._sums += columns.reshape(-1, channels).sum(axis=0, dtype=np.float64)
        rows = lines.reshape(-1, channels)
        if self._share < 1:  # each channel at pixels of its own, since a loud pixel is loud in many
            random = np.random.default_rng(first)  # the same for all tensors of one shape
            places = random.integers(len(rows), size=(math.ceil(self._share * len(rows)), channels))
            rows = rows.take(places * channels + np.arange(channels))
        self._drawn.append(rows.copy())
        return bool(np.isfinite(self._sums).all())

    def result(self) -> Statistics:
        return Statistics(
            channel_means=self._sums / self._pixels,
            part_lows=self._lows,
            part_highs=self._highs,
            drawn=np.concatenate(self._drawn),
            doubts=_doubts(np.maximum(-self._lows, self._highs)),
            pixels=self._pixels,
        )


def _middles(bins: NDArray[np.intp]) -> Reals:
    return ((bins.astype(np.uint32) << 1 | 1) << (31 - _BIN_BITS)).view(np.float32).astype(np.float64)


def clipping_weight(bits: int) -> float:
    """Beside rounding. Wide codes clip only a few strong values of a few inputs, which harms less."""
    return _RARE_CLIPPING if bits >= 8 else 1.0


def min_error_range(
    tensors: Sequence[Statistics], bits: int, steps: Reals | None = None
) -> tuple[float, float]:
    """The one range for these tensors with the least expected error from rounding and clipping together.

    With `steps`, its codes have one of those.
    """
    lowest, highest = min(each.low for each in tensors), max(each.high for each in tensors)
    all_counts = np.sum([each.counts for each in tensors], axis=0)
    (bins,) = np.nonzero(all_counts)
    values = _middles(bins)
    counts = np.where(np.abs(values) > 1e-30, all_counts[bins], 0)  # zero has a code of its own
    lows, levels = lowest * _CANDIDATE_SHARES[:, None], (1 << bits) - 1
    highs = highest * _CANDIDATE_SHARES[None] if steps is None else lows + steps * levels
    under = np.square(np.maximum(lows[..., None] - values, 0)) @ counts
    over = np.square(np.maximum(values - highs[..., None], 0)) @ counts
    errors = clipping_weight(bits) * (under + over) + np.square((highs - lows) / levels) / 12 * counts.sum()
    best = np.where(highs >= 0, errors, np.inf).argmin()
    low, high = (float(np.broadcast_to(ends, errors.shape).flat[best]) for ends in (lows, highs))
    return low, high


def rectified_branches(graph: Graph) -> dict[str, Node]:
    """The tensors that go only into a sum with a ReLU, each with that sum."""
    outputs = {port.tensor for port in graph.outputs}
    return {
        tensor: node
        for node in graph.nodes
        if isinstance(node, Eltwise) and node.operation == "sum" and not node.gains and node.clip[0] >= 0
        for tensor in node.inputs
        if graph.readers[tensor] == [node] and tensor not in outputs
    }


def without_hidden_lows(graph: Graph, statistics: Mapping[str, Statistics]) -> dict[str, Statistics]:
    """A branch needs no codes for values so low that its sum's ReLU gives the same without them."""
    found = dict(statistics)
    for tensor, node in rectified_branches(graph).items():
        seen, others = statistics[tensor], [statistics[each] for each in node.inputs if each != tensor]
        rest = np.sum([other.drawn for other in others], axis=0, dtype=np.float32)
        found[tensor] = replace(
            seen,
            drawn=np.maximum(seen.drawn, np.minimum(-rest, 0)),
            part_lows=np.maximum(seen.part_lows, -np.sum([other.part_highs for other in others], axis=0)),
        )
    return found


def spread(samples: Tensor, count: int) -> Tensor:
    """At most `count` of them, evenly spaced."""
    return samples if count >= len(samples) else samples[np.arange(count) * len(samples) // count]


def batches_for(shapes: Iterable[Shape], samples: int) -> list[slice]:
    """Several samples at once where memory allows, since small maps take longer to fetch their weights than to use."""
    largest = max(shape.size for shape in shapes)
    step = max(_BATCH_VALUES // largest, min(_MAX_BATCH_VALUES // largest, _BATCH_SAMPLES), 1)
    return [slice(first, first + step) for first in range(0, samples, step)]


def calibrate(graph: Graph, samples: Tensor, settings: Input) -> dict[str, Statistics]:
    """Run a fused float graph over a data set's samples."""
    observers = {tensor: _Observer(shape, len(samples)) for tensor, shape in graph.shapes.items()}
    for rows in track(batches_for(graph.shapes.values(), len(samples)), "Calibrating"):
        with np.errstate(over="ignore", invalid="ignore"):
            for tensor, values in graph.trace(received(samples[rows], graph, settings).astype(np.float32)):
                if not observers[tensor].add(values, rows.start):
                    raise DataError(
                        f"layer {tensor!r} gives infinite values on the calibration data",
                        remedy="check the data, and the project's input settings, against the model's training",
                    )
    return {tensor: observers.pop(tensor).result() for tensor in graph.shapes}
