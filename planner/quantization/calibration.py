"""What the calibration samples show about each tensor, and the range that its codes should cover."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import Input
from convloom.errors import DataError
from convloom.network.geometry import Tensor
from convloom.network.graph import Graph
from convloom.network.nodes import Reals
from convloom.network.quantized_model import received
from convloom.util.progress import track

# Values are counted by the top bits of their float32 form: one pass, and no range known beforehand.
_BIN_BITS = 14
_COUNTED_AT_ONCE = 1 << 20  # since counting widens each value to 64 bits
_CANDIDATE_SHARES = np.geomspace(1, 0.05, 76)


@dataclass
class Statistics:
    channel_sums: Reals
    channel_lows: Reals  # zero always lies in the range: it is the padding
    channel_highs: Reals
    half_peaks: Reals  # each channel's greatest magnitude in the earlier samples, and in the later ones
    pixels: int = 0
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1 << _BIN_BITS, np.int64))

    @classmethod
    def empty(cls, channels: int) -> "Statistics":
        return cls(np.zeros(channels), np.zeros(channels), np.zeros(channels), np.zeros((2, channels)))

    @property
    def channel_means(self) -> Reals:
        return self.channel_sums / self.pixels

    @property
    def low(self) -> float:
        return float(self.channel_lows.min())

    @property
    def high(self) -> float:
        return float(self.channel_highs.max())

    @property
    def least_positive(self) -> float:
        """Within a few per cent. Zero if there is none."""
        (bins,) = np.nonzero(self.counts[1 : len(self.counts) // 2])
        return float(_middles(bins[:1] + 1).sum())

    def add(self, batch: NDArray[np.float32], half: int) -> None:
        rows = np.ascontiguousarray(batch).reshape(-1, batch.shape[3])
        self.channel_sums += rows.sum(axis=0, dtype=np.float64)
        self.pixels += len(rows)
        # NumPy is slow along short rows, so whole rows of pixels are reduced first.
        lines = rows.reshape(-1, batch.shape[2] * batch.shape[3])
        for ends, end in ((self.channel_lows, np.minimum), (self.channel_highs, np.maximum)):
            found = end.reduce(end.reduce(lines).reshape(batch.shape[2:]))
            end(ends, found, out=ends)
            self.half_peaks[half] = np.maximum(self.half_peaks[half], np.abs(found))
        words = rows.view(np.uint32).ravel()
        for first in range(0, len(words), _COUNTED_AT_ONCE):
            bins = words[first : first + _COUNTED_AT_ONCE] >> (32 - _BIN_BITS)
            self.counts += np.bincount(bins, minlength=len(self.counts))


def _middles(bins: NDArray[np.intp]) -> Reals:
    return ((bins.astype(np.uint32) << 1 | 1) << (31 - _BIN_BITS)).view(np.float32).astype(np.float64)


def min_error_range(
    tensors: Sequence[Statistics], bits: int, steps: Reals | None = None
) -> tuple[float, float]:
    """The one range for these tensors with the least squared error from rounding and clipping together.

    With `steps`, its codes have one of those.
    """
    lowest, highest = min(each.low for each in tensors), max(each.high for each in tensors)
    all_counts = np.sum([each.counts for each in tensors], axis=0)
    (bins,) = np.nonzero(all_counts)
    values = np.clip(_middles(bins), lowest, highest)
    counts = np.where(np.abs(values) > 1e-30, all_counts[bins], 0)  # zero has a code of its own
    lows, levels = lowest * _CANDIDATE_SHARES[:, None], (1 << bits) - 1
    highs = highest * _CANDIDATE_SHARES[None] if steps is None else lows + steps * levels
    under = np.square(np.maximum(lows[..., None] - values, 0)) @ counts
    over = np.square(np.maximum(values - highs[..., None], 0)) @ counts
    errors = under + over + np.square((highs - lows) / levels) / 12 * counts.sum()
    best = np.where(highs >= 0, errors, np.inf).argmin()
    low, high = (float(np.broadcast_to(ends, errors.shape).flat[best]) for ends in (lows, highs))
    return low, high


def spread(samples: Tensor, count: int) -> Tensor:
    """At most `count` of them, evenly spaced."""
    return samples if count >= len(samples) else samples[np.arange(count) * len(samples) // count]


def calibrate(graph: Graph, samples: Tensor, settings: Input) -> dict[str, Statistics]:
    """Run a fused float graph over a data set's samples."""
    statistics = {tensor: Statistics.empty(shape.channels) for tensor, shape in graph.shapes.items()}
    halves = enumerate(np.array_split(samples, 2))
    batches = [(half, part[rows]) for half, part in halves if len(part) for rows in graph.batches(len(part))]
    for half, batch in track(batches, "Calibrating"):
        with np.errstate(over="ignore", invalid="ignore"):
            for tensor, values in graph.trace(received(batch, graph, settings).astype(np.float32)):
                statistics[tensor].add(values, half)
                if not np.isfinite(statistics[tensor].channel_sums).all():
                    raise DataError(
                        f"layer {tensor!r} gives infinite values on the calibration data",
                        remedy="check the data, and the project's input settings, against the model's training",
                    )
    return statistics
