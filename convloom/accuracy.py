"""Every build's comparison with the float model, and the warning, with a tried remedy, when it is poor."""

import shlex
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convloom.datasets import Dataset
from convloom.errors import ConvloomWarning
from convloom.evaluation import Evaluation, compare
from convloom.layer_errors import LayerErrors, layer_errors
from convloom.network.model import Model
from convloom.network.pixels import channels_received
from convloom.network.quantized import code_range
from convloom.network.quantized_model import QuantizedModel
from convloom.overrides import with_overrides
from convloom.planner.quantization.quantizer import Quantizer
from convloom.planner.quantization.widths import with_fixed_policy
from convloom.progress import track, working
from convloom.settings import Settings

MOST_CHECKED_SAMPLES = 256
_RANDOM_SAMPLES = 16
_MOST_TRACED_SAMPLES = 16
# Past any of these the design no longer does the model's job.
_LEAST_SQNR_DB = 10.0
_LEAST_AGREEMENT = 0.9
_MOST_TOP1_LOSS = 0.05
_GOOD_SQNR_DB = 20.0  # where no class tells whether the error matters: a tenth of the signal
_WORTHWHILE_DB = 3.0

_Changes = dict[str, int]  # values by dotted key


class Accuracy(NamedTuple):
    evaluation: Evaluation
    layer_sqnr_db: dict[str, float]  # of the input, and then of each layer


def check_accuracy(
    model: Model, quantized: QuantizedModel, data: Dataset, calibration: Dataset, settings: Settings
) -> Accuracy:
    """Compare the integer reference with the float model on a part of `data`."""
    data = data.spread(MOST_CHECKED_SAMPLES)
    batches = [data.samples[rows] for rows in quantized.graph.batches(len(data))]
    exact = [quantized.run_float(batch) for batch in track(batches, "Comparing with float")]

    def scored(integer: QuantizedModel) -> Evaluation:
        found = (integer.run_reference(batch) for batch in batches)
        return compare(zip(exact, found, strict=True), data)

    result, errors = scored(quantized), layer_errors(model.graph, quantized, data, _MOST_TRACED_SAMPLES)
    if fault := _fault(result):
        remedy = ""
        if settings.quantization.policy == "auto":
            remedy = " Lower quantization.max_loss, or raise quantization.activation_bits."
        elif not quantized.own_scales:
            with working("Trying wider codes"):
                quantizer = Quantizer(model, calibration.samples, settings)
                tried = (
                    (changes, scored(quantizer.quantize(_changed(settings, changes, model))))
                    for changes in _remedies(errors, settings)
                )
                remedy = _offer(result, tried)
        warnings.warn(f"{fault}. {errors.advice}{remedy}", ConvloomWarning, stacklevel=2)
    return Accuracy(result, errors.levels)


def random_samples(model: QuantizedModel) -> Dataset:
    """For a model that came quantized and has no data at all."""
    random, port = np.random.default_rng(0), model.model_input
    if model.input.pixels:
        shape = port.shape._replace(channels=channels_received(model.input))
        return Dataset(random.integers(0, 256, (_RANDOM_SAMPLES, *shape), np.uint8), None, "random pictures")
    encoding = model.encodings[model.graph.input.tensor]
    codes = random.integers(*code_range(encoding.bits), (_RANDOM_SAMPLES, *port.shape), endpoint=True)
    return Dataset(encoding.decode(codes), None, "random features")


def _fault(result: Evaluation) -> str | None:
    noisy = f"the worst output's SQNR is {result.sqnr_db:.1f} dB"
    signs = [noisy] if result.sqnr_db < _LEAST_SQNR_DB else []
    if result.top1 is not None and result.float_top1 is not None:
        if result.float_top1 - result.top1 > _MOST_TOP1_LOSS:
            signs.append(f"top-1 falls from {result.float_top1:.1%} to {result.top1:.1%}")
    elif result.agreement is not None and result.agreement < _LEAST_AGREEMENT:
        signs.append(f"only {result.agreement:.1%} of samples keep the float model's class")
    if signs:
        return f"accuracy has collapsed: {' and '.join(signs)}"
    return (
        f"accuracy is low: {noisy}" if result.agreement is None and result.sqnr_db < _GOOD_SQNR_DB else None
    )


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
    own = {f"layers.{name}": pins.activation_bits for name, pins in settings.layers.items()}
    own["quantization"] = settings.quantization.activation_bits
    for bits in (8, 10, 12, 16):
        if wider := {
            f"{section}.activation_bits": bits for section, now in own.items() if now and now < bits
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
        is_mended = (
            not _fault(result) and result.sqnr_db >= min(before.sqnr_db, _GOOD_SQNR_DB) + _WORTHWHILE_DB
        )
        if is_mended or result.sqnr_db >= reached.sqnr_db + _WORTHWHILE_DB:
            best, reached = changes, result
        if is_mended:
            break
    if not best:
        return " No wider setting was found to help: check that the calibration data is like the real inputs."
    options = " ".join(f"--set {shlex.quote(f'{key}={value}')}" for key, value in best.items())
    top1 = "" if reached.top1 is None else f" and a top-1 of {reached.top1:.1%}"
    return f" With {options} the same samples reach {reached.sqnr_db:.1f} dB{top1}."
