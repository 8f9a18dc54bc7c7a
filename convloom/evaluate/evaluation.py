"""Accuracy beside the float model, and what in its figures calls for a warning."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from convloom.data import Samples
from convloom.errors import DataError
from convloom.evaluate.detection.precision import SCORING, as_truth, mean_average_precision
from convloom.evaluate.detection.results import find_boxes, in_scene, scenes_of
from convloom.network.detection.boxes import Boxes
from convloom.network.detection.head import Head
from convloom.network.geometry import Tensor
from convloom.network.quantized_model import Outputs, QuantizedModel
from convloom.util.tables import Table, as_html, cell

_HIGHEST_SQNR_DB = 200.0  # stands for no error at all, which JSON has no number for
# Past any of these the design no longer does the model's job.
_MIN_SQNR_DB = 10.0
_MIN_AGREEMENT = 0.9
_MAX_TOP1_LOSS = 0.05
GOOD_SQNR_DB = 20.0  # where no class tells whether the error matters: a tenth of the signal
_NEAR_CHANCE = 0.2  # of the way from guessing to always right
_MIN_BOX_AGREEMENT = 0.75
_MAX_MAP_LOSS = 0.03
_USELESS_MAP = 0.02
_MIN_LABELS = 8  # fewer can all be missed by a good model


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    samples: int
    sqnr_db: float  # of the worst output against float, over all samples together: the largest count most
    median_sqnr_db: float = math.nan  # of the typical sample, in the output where that is lowest
    worst_sqnr_db: float = math.nan  # of the worst sample, in its worst output
    worst_sample: int | None = None  # its place in the data, from 0
    worst_file: str | None = field(default=None, compare=False)  # its path, where the data is a folder
    agreement: float | None = None  # a classifier's share of samples with the float model's class
    top1: float | None = None
    float_top1: float | None = None
    # A detector's mean average precision over IoU 0.50 to 0.95: against the float model's boxes, and against labels.
    box_agreement: float | None = None
    map: float | None = None
    float_map: float | None = None

    @property
    def worst_name(self) -> str:
        return self.worst_file or f"sample {self.worst_sample}"

    def to_json(self) -> dict[str, Any]:
        figures = asdict(replace(self, worst_file=None))
        if self.worst_sample is None:
            del figures["median_sqnr_db"], figures["worst_sqnr_db"]
        return {key: value for key, value in figures.items() if value is not None}

    def _repr_html_(self) -> str:
        return as_html(Table(("Simulated", f"{self.samples:,} samples"), accuracy_rows(self)))


def accuracy_rows(result: Evaluation) -> list[tuple[str, str]]:
    shares = {"top-1": result.top1, "float top-1": result.float_top1, "same class as float": result.agreement}
    shares |= {
        "mAP": result.map,
        "float mAP": result.float_map,
        "mAP against float's boxes": result.box_agreement,
    }
    found = [(label, f"{share:.2%}") for label, share in shares.items() if share is not None]
    levels = {
        "SQNR": result.sqnr_db,
        "typical sample": result.median_sqnr_db,
        f"worst ({cell(result.worst_name)})": result.worst_sqnr_db,
    }
    return [*found, *((label, f"{level:.1f} dB") for label, level in levels.items())]


def sqnr_db(signal: float, noise: float) -> float:
    """From two sums of squares."""
    if noise == 0 or signal == 0:
        return -_HIGHEST_SQNR_DB if noise else _HIGHEST_SQNR_DB
    return 10 * math.log10(signal / noise)


def energies(exact: Tensor, found: Tensor) -> Tensor:
    """The signal's and the error's sums of squares."""
    return np.asarray(_sample_energies(exact[None], found[None])[0])


def _sample_energies(exact: Tensor, found: Tensor) -> Tensor:
    rows = (each.reshape(len(exact), -1) for each in (exact, found - exact))
    return np.stack([np.einsum("ij,ij->i", each, each, dtype=np.float64) for each in rows], axis=1)


class BatchScore(NamedTuple):
    """All that accuracy needs of one batch."""

    energies: dict[str, Tensor]  # by output, with a row for each sample
    class_count: int  # 0 for a model that is no classifier
    classes: Tensor | None  # a row of the float model's, and one of the design's
    boxes: Sequence[tuple[Boxes, Boxes]] = ()  # likewise, for each sample


def class_count(outputs: Outputs) -> int:
    """A classifier has one output, which is one vector. Any other model has 0 classes."""
    scores, *others = outputs.values()
    return int(scores[0].size) if not others and scores[0].size == max(scores.shape[1:], default=0) > 1 else 0


def score_batch(exact: Outputs, found: Outputs, head: Head | None = None) -> BatchScore:
    sums = {name: _sample_energies(values, found[name]) for name, values in exact.items()}
    if head:
        by_float, by_design = (find_boxes(head, side, *SCORING) for side in (exact, found))
        return BatchScore(sums, 0, None, list(zip(by_float, by_design, strict=True)))
    if not (count := class_count(exact)):
        return BatchScore(sums, 0, None)
    (name,) = exact
    return BatchScore(
        sums, count, np.array([side[name].reshape(-1, count).argmax(axis=1) for side in (exact, found)])
    )


def check_labels(data: Samples, class_count: int) -> None:
    if not class_count or data.labels is None:
        return
    if (named := data.provenance.named_classes) > class_count and data.labels.max() >= class_count:
        raise DataError(
            f"{data.origin} names {named:,} classes for the model's {class_count:,} outputs",
            remedy="remove those that the model lacks, or give the classes by their numbers",
        )
    if data.labels.max() >= class_count:
        raise DataError(
            f"{data.origin} has the label {data.labels.max()}, and the model has {class_count} classes",
            remedy=f"number the classes from 0 to {class_count - 1}",
        )


def label_faults(result: Evaluation, data: Samples, class_count: int) -> Iterator[str]:
    """Signs that the labels are not the model's, so that top-1 means nothing."""
    if result.float_map is not None and result.float_map < _USELESS_MAP and result.samples >= _MIN_LABELS:
        yield (
            f"the float model's own mAP on {data.origin} is {result.float_map:.1%}, so mAP says nothing of the "
            "design. Check that the labels count the model's classes, in its order and from 0, and that the "
            "project's input settings are those of training"
        )
    if result.float_top1 is None:
        return
    if (named := data.provenance.named_classes) not in (0, class_count):
        yield (
            f"{data.origin} names {named:,} classes for the model's {class_count:,} outputs. Names are numbered "
            "in sorted order, so all those after a missing or extra one get wrong numbers. Give the classes "
            "by their numbers, or give each of the model's classes a subfolder, even an empty one"
        )
    chance = 1 / class_count
    if result.samples >= _MIN_LABELS and result.float_top1 < chance + _NEAR_CHANCE * (1 - chance):
        yield (
            f"the float model's own top-1 on {data.origin} is {result.float_top1:.1%}, and guessing gives "
            f"{chance:.1%}, so top-1 says nothing of the design. Check that the labels count the model's "
            "classes, in its order and from 0, and that the project's input settings are those of training"
        )


def accuracy_fault(result: Evaluation) -> str | None:
    """In words, how the design falls short of the float model. One sample's class never decides it."""
    if result.box_agreement is not None:
        return _box_fault(result, result.box_agreement)
    overall = f"the worst output's SQNR is {result.sqnr_db:.1f} dB"
    typical = f"{result.median_sqnr_db:.1f} dB for the typical sample"
    noisy = f"{overall} over all samples and {typical}"
    lowest, one_sample = min(result.sqnr_db, result.median_sqnr_db), 1.5 / result.samples
    typical_is_good = result.median_sqnr_db >= GOOD_SQNR_DB
    signs = [noisy] if lowest < _MIN_SQNR_DB and not typical_is_good else []
    if result.top1 is not None and result.float_top1 is not None:
        lost = result.float_top1 - result.top1
        if lost > max(_MAX_TOP1_LOSS, one_sample):
            signs.append(f"top-1 falls from {result.float_top1:.1%} to {result.top1:.1%}")
    if result.agreement is not None and result.agreement < min(_MIN_AGREEMENT, 1 - one_sample):
        signs.append(f"only {result.agreement:.1%} of samples keep the float model's class")
    if signs:
        return f"accuracy has collapsed: {', and '.join(signs)}"
    if lowest >= (GOOD_SQNR_DB if result.agreement is None else _MIN_SQNR_DB):
        return None
    if typical_is_good:
        return f"accuracy is uneven: {noisy}, but {result.worst_sqnr_db:.1f} dB for {result.worst_name}"
    return f"accuracy is low: {noisy}"


def _box_fault(result: Evaluation, agreement: float) -> str | None:
    """On a few pictures mAP moves by points with one box, so its loss counts only beside boxes that differ."""
    signs = [f"the boxes score an mAP of {agreement:.1%} against the float model's"]
    is_lost = False
    if result.map is not None and result.float_map is not None:
        signs.append(f"against the labels mAP goes from {result.float_map:.1%} to {result.map:.1%}")
        is_lost = result.float_map - result.map > _MAX_MAP_LOSS and agreement < _MIN_AGREEMENT
    return f"accuracy is low: {', and '.join(signs)}" if is_lost or agreement < _MIN_BOX_AGREEMENT else None


def _with_boxes(
    result: Evaluation, pairs: Sequence[tuple[Boxes, Boxes]], data: Samples, model: QuantizedModel
) -> Evaluation:
    assert model.head
    scenes = scenes_of(data, model)
    exact, found = (
        [in_scene(pair[side], scene, model) for pair, scene in zip(pairs, scenes, strict=True)]
        for side in (0, 1)
    )
    sure, truths = [as_truth(boxes, model.head.score) for boxes in exact], [scene.truth for scene in scenes]
    result = replace(result, box_agreement=mean_average_precision(found, sure, model.head))
    if not any(truths):
        return result
    by_design, by_float = (mean_average_precision(side, truths, model.head) for side in (found, exact))
    return replace(result, map=by_design, float_map=by_float)


def summarise(
    scores: Sequence[BatchScore], data: Samples, detector: QuantizedModel | None = None
) -> Evaluation:
    """`scores` are of the samples of `data`, in order."""
    first = scores[0]
    by_output = [np.concatenate([each.energies[name] for each in scores]) for name in first.energies]
    levels = np.array([[sqnr_db(*sample) for sample in sums.tolist()] for sums in by_output])
    worst = int(levels.min(axis=0).argmin())
    result = Evaluation(
        samples=len(data),
        sqnr_db=min(sqnr_db(*sums.sum(axis=0)) for sums in by_output),
        median_sqnr_db=float(np.median(levels, axis=1).min()),
        worst_sqnr_db=float(levels.min()),
        worst_sample=data.provenance.index(worst),
        worst_file=data.provenance.file(worst),
    )
    if detector and detector.head:
        return _with_boxes(result, [pair for each in scores for pair in each.boxes], data, detector)
    classes = [each.classes for each in scores if each.classes is not None]
    if not classes:
        return result
    by_float, by_design = np.concatenate(classes, axis=1)
    result = replace(result, agreement=float((by_float == by_design).mean()))
    if data.labels is None:
        return result
    check_labels(data, first.class_count)
    top1, float_top1 = (float((chosen == data.labels).mean()) for chosen in (by_design, by_float))
    return replace(result, top1=top1, float_top1=float_top1)


def compare(
    batches: Iterable[tuple[Outputs, Outputs]], data: Samples, detector: QuantizedModel | None = None
) -> Evaluation:
    """`batches` has the float model's outputs and the design's, for the samples of `data` in order."""
    head = detector.head if detector else None
    return summarise([score_batch(exact, found, head) for exact, found in batches], data, detector)
