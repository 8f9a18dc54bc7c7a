"""Every build's comparison with the float model, and the warning, with a tried remedy, when it is poor."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from convloom.config.overrides import with_overrides
from convloom.config.settings import Settings
from convloom.data import Dataset, Samples
from convloom.errors import ConvloomWarning
from convloom.evaluate.evaluation import (
    GOOD_SQNR_DB,
    Evaluation,
    accuracy_fault,
    compare,
    label_faults,
    score_batch,
    summarise,
)
from convloom.evaluate.input_checks import input_faults, measure_inputs
from convloom.evaluate.layer_errors import LayerErrors, layer_errors
from convloom.evaluate.prequantized import FileComparer, FileComparison
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.quantized import code_range
from convloom.network.quantized_model import Outputs, QuantizedModel
from convloom.planner.quantization.policies.widths import with_fixed_policy
from convloom.planner.quantization.quantizer import Quantizer
from convloom.util.progress import track, working

_MAX_CHECKED_SAMPLES = 256
_RANDOM_SAMPLES = 16
_MAX_TRACED_SAMPLES = 16
_WORTHWHILE_DB = 3.0

_Changes = dict[str, int]  # values by dotted key


class Accuracy(NamedTuple):
    evaluation: Evaluation
    layer_sqnr_db: dict[str, float]  # of the input, and then of each layer
    file_comparison: FileComparison | None  # for a prequantized model


def check_accuracy(
    model: Model, quantized: QuantizedModel, data: Samples, calibration: Dataset, settings: Settings
) -> Accuracy:
    """Compare the integer reference with the float model on a part of `data`, one batch at a time."""
    is_calibration, data = data is calibration, data.subset(_MAX_CHECKED_SAMPLES)
    comparer = FileComparer(model.graph, quantized) if quantized.is_prequantized else None
    run = comparer.run if comparer else _side_by_side(quantized)
    scores, measures = [], []
    for batch in track(_batches(quantized, data), "Comparing with float", len(quantized.batches(len(data)))):
        scores.append(score_batch(*run(batch), quantized.head))
        measures.append(measure_inputs(quantized, batch))
    result, errors = (
        summarise(scores, data, quantized),
        layer_errors(model.graph, quantized, data, _MAX_TRACED_SAMPLES),
    )

    faults = [] if is_calibration else list(input_faults(quantized, measures, data))
    faults += label_faults(result, data, scores[0].class_count)
    if comparer:
        faults += _departures(comparer.result, result, data)
    elif fault := accuracy_fault(result):
        if settings.quantization.policy == "auto":
            remedy = "Lower quantization.max_loss, or raise quantization.activation_bits."
        else:
            with working("Trying wider codes"):
                quantizer = Quantizer(model, calibration.samples, settings)
                tried = (
                    (changes, _scored(quantizer.suited_to(wider).quantize(wider), data))
                    for changes in _remedies(errors, settings)
                    for wider in [_changed(settings, changes, model)]
                )
                remedy = _offer(result, tried)
        faults.append(f"{fault}. {errors.advice} {remedy}")
    for message in faults:
        warnings.warn(message, ConvloomWarning, stacklevel=2)
    return Accuracy(result, errors.levels, comparer.result if comparer else None)


def _batches(model: QuantizedModel, data: Samples) -> Iterator[Tensor]:
    return (batch() for batch in data.batches(model.batches(len(data))))


def _side_by_side(model: QuantizedModel) -> Callable[[Tensor], tuple[Outputs, Outputs]]:
    return lambda batch: (model.run_float(batch), model.run_reference(batch))


def _scored(model: QuantizedModel, data: Samples) -> Evaluation:
    return compare(map(_side_by_side(model), _batches(model, data)), data, model)


def _departures(comparison: FileComparison, result: Evaluation, data: Samples) -> Iterator[str]:
    if comparison.first_row is not None:
        yield (
            f"the design {comparison.summary}; its SQNR is {result.sqnr_db:.1f} dB. "
            f"For {data.provenance.name(comparison.first_row)} of {data.origin}, "
            f"the difference begins in layer {comparison.first_layer!r}. That is Convloom's "
            "integer arithmetic, and no fault of the model or the data. `convloom eval` measures it on any samples"
        )


def random_samples(model: QuantizedModel) -> Dataset:
    """For a prequantized model that has no data at all."""
    random, port = np.random.default_rng(0), model.model_input
    if model.input.pixels:
        pictures = random.integers(0, 256, (_RANDOM_SAMPLES, *model.frame_shape), np.uint8)
        return Dataset(pictures, None, "random pictures")
    encoding = model.encodings[model.graph.input.tensor]
    codes = random.integers(*code_range(encoding.bits), (_RANDOM_SAMPLES, *port.shape), endpoint=True)
    return Dataset(encoding.decode(codes), None, "random features")


def _remedies(errors: LayerErrors, settings: Settings) -> Iterator[_Changes]:
    """From the cheapest in hardware to the dearest."""
    if errors.setting:
        yield dict([errors.setting])
    weights = {"quantization.weight_bits": 8} if settings.quantization.weight_bits < 8 else {}
    if settings.quantization.policy == "smallest-range":
        weights["quantization.low_bits"] = 8
    weights |= {
        f"layers.{name}.weight_bits": 8
        for name, pins in settings.layers.items()
        if (pins.weight_bits or 8) < 8
    }
    if weights:
        yield weights
    current = {f"layers.{name}": pins.activation_bits for name, pins in settings.layers.items()}
    current["quantization"] = settings.quantization.activation_bits
    for bits in (8, 10, 12, 16):
        if wider := {
            f"{section}.activation_bits": bits for section, now in current.items() if now and now < bits
        }:
            yield weights | wider


def _changed(settings: Settings, changes: _Changes, model: Model) -> Settings:
    """With the policy's widths as pins."""
    return with_fixed_policy(model.graph, with_overrides(settings, changes, "the project with wider codes"))


def _offer(before: Evaluation, tried: Iterator[tuple[_Changes, Evaluation]]) -> str:
    """The first changes that mend the fault. Failing that, the first of those that help most."""
    best: _Changes = {}
    reached, is_mended = before, False
    for changes, result in tried:
        # A result that only just passes would fail again on other samples.
        level = _level(result)
        is_clear = level >= min(_level(before), GOOD_SQNR_DB) + _WORTHWHILE_DB
        is_mended = is_clear and not accuracy_fault(result)
        if is_mended or level >= _level(reached) + _WORTHWHILE_DB:
            best, reached = changes, result
        if is_mended:
            break
    if not best:
        return "No wider setting was found to help: check that the calibration data is like the real inputs."
    options = " ".join(f"--set {shlex.quote(f'{key}={value}')}" for key, value in best.items())
    top1 = "" if reached.top1 is None else f" and a top-1 of {reached.top1:.1%}"
    if reached.box_agreement is not None:
        return f"With {options} the boxes score {reached.box_agreement:.1%} against the float model's."
    levels = f"{reached.sqnr_db:.1f} dB ({reached.median_sqnr_db:.1f} dB for the typical one)"
    return f"With {options} the same samples reach {levels}{top1}."


def _level(result: Evaluation) -> float:
    return min(result.sqnr_db, result.median_sqnr_db)
