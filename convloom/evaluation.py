"""Accuracy beside the float model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from convloom.datasets import Samples
from convloom.errors import DataError
from convloom.network.geometry import Tensor
from convloom.network.quantized_model import Outputs

_HIGHEST_SQNR_DB = 200.0  # stands for no error at all, which JSON has no number for


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    samples: int
    sqnr_db: float  # of the worst output, against float
    agreement: float | None = None  # a classifier's share of samples with the float model's class
    top1: float | None = None
    float_top1: float | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def sqnr_db(signal: float, noise: float) -> float:
    """From two sums of squares."""
    if noise == 0 or signal == 0:
        return -_HIGHEST_SQNR_DB if noise else _HIGHEST_SQNR_DB
    return 10 * math.log10(signal / noise)


def energies(exact: Tensor, found: Tensor) -> Tensor:
    """The signal's and the error's sums of squares."""
    exact = exact.astype(np.float64)
    return np.array([np.square(exact).sum(), np.square(found - exact).sum()])


class Tally(NamedTuple):
    """All that accuracy needs of one batch."""

    energies: dict[str, Tensor]  # by output
    class_count: int  # 0 for a model that is no classifier
    classes: Tensor | None  # a row of the float model's, and one of the design's


def tally(exact: Outputs, found: Outputs) -> Tally:
    sums = {name: energies(values, found[name]) for name, values in exact.items()}
    (name, scores), *others = exact.items()
    if others or not scores[0].size == max(scores.shape[1:], default=0) > 1:
        return Tally(sums, 0, None)
    classes = np.array([side[name].reshape(len(scores), -1).argmax(axis=1) for side in (exact, found)])
    return Tally(sums, scores[0].size, classes)


def check_labels(data: Samples, class_count: int) -> None:
    if class_count and data.labels is not None and data.labels.max() >= class_count:
        raise DataError(
            f"{data.origin} has the label {data.labels.max()}, and the model has {class_count} classes",
            remedy=f"number the classes from 0 to {class_count - 1}",
        )


def summarise(tallies: Sequence[Tally], data: Samples) -> Evaluation:
    """`tallies` are of the samples of `data`, in order."""
    first = tallies[0]
    worst = min(
        sqnr_db(*np.sum([each.energies[name] for each in tallies], axis=0)) for name in first.energies
    )
    classes = [each.classes for each in tallies if each.classes is not None]
    if not classes:
        return Evaluation(samples=len(data), sqnr_db=worst)
    by_float, by_design = np.concatenate(classes, axis=1)
    agreement = float((by_float == by_design).mean())
    if data.labels is None:
        return Evaluation(samples=len(data), sqnr_db=worst, agreement=agreement)
    check_labels(data, first.class_count)
    top1, float_top1 = (float((chosen == data.labels).mean()) for chosen in (by_design, by_float))
    return Evaluation(samples=len(data), sqnr_db=worst, agreement=agreement, top1=top1, float_top1=float_top1)


def compare(batches: Iterable[tuple[Outputs, Outputs]], data: Samples) -> Evaluation:
    """`batches` has the float model's outputs and the design's, for the samples of `data` in order."""
    return summarise([tally(exact, found) for exact, found in batches], data)
