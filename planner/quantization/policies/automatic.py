"""`policy: auto`: the bits whose design best meets the wish, and then the fewest, within a loss of accuracy."""

import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from convloom.config.settings import LayerPins, Settings
from convloom.errors import ConvloomWarning, DataError
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.nodes import Conv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.plan import LossCheck, Plan
from convloom.planner.quantization.encodings import choose_encodings, demanded_bits, find_tied_sets
from convloom.planner.quantization.memo import Memo, Remembered
from convloom.planner.quantization.policies.candidates import Candidate, Choices, Objective, list_candidates
from convloom.planner.quantization.policies.loss import LossEstimator
from convloom.planner.quantization.policies.sensitivity import Sensitivity, measure_sensitivity
from convloom.planner.quantization.policies.widths import Widths, smallest_range
from convloom.planner.quantization.quantizer import Quantizer
from convloom.planner.wish import Wish

_HELD_OUT_SHARE = 1 / 3
_MIN_SAMPLES = 6
_MEMORY = Objective(multipliers=0, weights=1, activations=0)
_SPEED = Objective(multipliers=1, weights=0.5, activations=0.1)
_MIN_ACTIVATION_BITS = 4
_TRIALS = 4  # for each list of candidates
_FIRST_NOISE_PER_POINT = 0.01
_AIMED_SHARE = 0.9  # of the limit


class _Trial(NamedTuple):
    model: QuantizedModel
    check: LossCheck


def plan_automatically(
    model: Model,
    samples: Tensor,
    labels: Tensor | None,
    settings: Settings,
    design: Callable[[QuantizedModel], Plan],
) -> Plan:
    """`design` gives the best plan for one integer model."""
    search = cache(lambda: _Search(model, samples, labels, settings))
    memo, limit = Memo(model, samples, settings, labels), settings.quantization.max_loss

    def tried(name: str, find: Callable[[_Search], _Trial | None]) -> list[_Trial]:
        """One or none. No trial depends on the designs."""

        def entry() -> Remembered:
            trial = find(search())
            return Remembered(trial.model, trial.check._asdict()) if trial else Remembered(None)

        found, facts = memo.recall(name, entry)
        return [_Trial(found, LossCheck(**facts))] if found else []

    def planned(trial: _Trial) -> Plan:
        return replace(design(trial.model), loss_check=trial.check)

    def rank(plan: Plan) -> tuple[tuple[int, float], int]:
        return Wish.of(settings, plan.clock_mhz).rank(plan), plan.weight_bytes

    [baseline] = tried("baseline", lambda search: search.trial(Widths({}, {})))
    if baseline.check.loss > limit:
        warnings.warn(
            f"policy auto cannot meet max_loss {limit:g}: with no layer narrowed, the loss is "
            f"{baseline.check.loss:.3g} {baseline.check.measure} on held-out calibration samples. That design is used. "
            "Raise quantization.max_loss, or the widest bits: quantization.activation_bits and weight_bits",
            ConvloomWarning,
            stacklevel=2,
        )
        return planned(baseline)
    trials = tried("memory", lambda search: search.cheapest(search.choices(), _MEMORY))
    trials += tried("speed", lambda search: search.cheapest(search.choices(), _SPEED))
    best = min(map(planned, [*trials, baseline]), key=rank)
    # The simple rule may narrow a layer that decides the speed. Then start again from there.
    simple = smallest_range(model.graph, settings.quantization.low_bits)
    found = {node.name: getattr(node, "weight_bits", 0) for node in best.model.graph.nodes}
    if any(found[name] > bits for name, bits in simple.weights.items()):
        for rival in map(planned, tried("simple", lambda search: search.allowed(simple))):
            if rank(rival) < rank(best):
                narrowed = tried("narrowed", lambda search: search.cheapest(search.choices(simple), _MEMORY))
                best = min([rival, *map(planned, narrowed)], key=rank)
    return best


class _Search:
    def __init__(self, model: Model, samples: Tensor, labels: Tensor | None, settings: Settings) -> None:
        if len(samples) < _MIN_SAMPLES:
            raise DataError(
                f"policy auto needs at least {_MIN_SAMPLES} calibration samples, and has {len(samples)}",
                cause="it checks its choice on a third of them, which it does not tune on",
                remedy="give a few hundred samples, or set quantization.policy to uniform",
            )
        held_out = np.random.default_rng(0).permutation(len(samples)) < len(samples) * _HELD_OUT_SHARE
        self._settings = settings
        self._quantizer = quantizer = Quantizer(model, samples[~held_out], settings)
        self.estimator = LossEstimator(
            quantizer.graph, samples[held_out], None if labels is None else labels[held_out], settings.input
        )
        # On a test set of a thousand, chance alone moves a small loss of top-1 by about its own size.
        self.allowance = settings.quantization.max_loss / (2 if self.estimator.classifies else 1)
        self._tied_sets = find_tied_sets(quantizer.graph)
        fixed = {
            *demanded_bits(quantizer.graph, settings),
            *(port.tensor for port in quantizer.graph.outputs),
        }
        self._free = [tied for tied in self._tied_sets if fixed.isdisjoint(tied)]

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        quantizer = self._quantizer
        return measure_sensitivity(
            quantizer.graph, quantizer.fitting_inputs, quantizer.statistics, self._free
        )

    def trial(self, widths: Widths) -> _Trial:
        model = self._quantizer.quantize(widths.applied_to(self._settings))
        estimator, limit = self.estimator, self._settings.quantization.max_loss
        return _Trial(
            model, LossCheck(float(estimator.loss(model)), limit, estimator.measure, len(estimator.samples))
        )

    def allowed(self, widths: Widths) -> _Trial | None:
        trial = self.trial(widths)
        return trial if trial.check.loss <= self.allowance else None

    def choices(self, ceiling: Widths | None = None) -> Choices:
        graph, settings = self._quantizer.graph, self._settings
        weights: dict[str, Sequence[int]] = {}
        activations = {}
        for name in (node.name for node in graph.nodes if isinstance(node, Conv)):
            max_bits = (ceiling.applied_to(settings) if ceiling else settings).weight_bits(name)
            weights[name] = (
                [max_bits] if settings.layers.get(name, LayerPins()).weight_bits else range(max_bits, 1, -1)
            )
        encodings = choose_encodings(graph, self._quantizer.statistics, settings)
        for tied in self._tied_sets:
            max_bits = encodings[tied[0]].bits
            min_bits = min(_MIN_ACTIVATION_BITS, max_bits) if tied in self._free else max_bits
            activations[tied[0]] = range(max_bits, min_bits - 1, -1)
        return Choices(weights, activations)

    def cheapest(self, choices: Choices, objective: Objective) -> _Trial | None:
        """The last candidate within the limit that a few trials find. Each guesses from the loss of the one before."""
        candidates: Sequence[Candidate] = list_candidates(
            self._quantizer.graph, self._tied_sets, choices, self._sensitivity, objective
        )
        limit = self.allowance
        passed, noise = None, limit * _FIRST_NOISE_PER_POINT
        for count in itertools.count():
            if not candidates or (passed and count >= _TRIALS):
                break
            distances = [abs(math.log((candidate.noise + 1e-30) / noise)) for candidate in candidates]
            place = int(np.argmin(distances)) if count < _TRIALS else len(candidates) // 2
            trial = self.trial(candidates[place].widths)
            loss = trial.check.loss
            noise = (candidates[place].noise + 1e-30) * _AIMED_SHARE * limit / max(loss, limit / 30)
            if loss <= limit:
                passed, candidates = trial, candidates[place + 1 :]
            else:
                candidates = candidates[:place]
            if _AIMED_SHARE * limit <= loss <= limit:
                break
        return passed
