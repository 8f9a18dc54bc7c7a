"""Running a sweep: quantize and score once for each choice of bits, then plan every point."""

import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from convloom.compiler.build import open_evaluation
from convloom.compiler.inputs import check_spared, project_inputs
from convloom.compiler.planning import read_inputs
from convloom.config.project import Project
from convloom.config.settings import Settings
from convloom.data import Dataset
from convloom.data.samples import MAX_LOADED_BYTES
from convloom.errors import FitError, ModelError, ProjectError
from convloom.evaluate.accuracy import random_samples
from convloom.evaluate.evaluation import Evaluation
from convloom.evaluate.running import Runner
from convloom.exploration.grid import SweepValues, Trial, trials
from convloom.exploration.plot import front_png
from convloom.exploration.results import Exploration, Figures, SweepPoint
from convloom.exploration.store import CSV_FILE, PLOT_FILE, SweepStore
from convloom.network.model import Model
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.plan import Plan
from convloom.planner.planning import check_settings, choose_design, integer_model, layer_macs, plan_on
from convloom.planner.request import Request
from convloom.util.progress import track
from convloom.util.workers import Workers, code_identity

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_SAMPLES = 1000
_NO_DESIGN = FitError, ModelError, ProjectError  # as when a pin or a layer does not suit one point's board
_SECONDS_PER_LAYER = 0.2  # a guess, to plan or to quantize, until some points have been timed
_NAMES_ONLY = {"name", "part", "board_part", "platform", "unconfirmed"}  # of a board: no plan depends on them


def explore(
    project: Project,
    sweep: SweepValues | None = None,
    folder: str | os.PathLike[str] | None = None,
    *,
    samples: int = DEFAULT_SAMPLES,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> Exploration:
    """Plan every combination of the values in `sweep`, and score each on up to `samples` samples.

    A `folder` gets the results, and each point as it is finished: a later sweep there skips those.
    `force` gives up edits to the results.
    """
    if samples < 1:
        raise ProjectError(f"cannot score on {samples} samples", remedy="give a count from 1 up")
    grid = trials(project.settings, sweep or {})
    if folder is not None:
        for name in (CSV_FILE, PLOT_FILE):
            check_spared(project_inputs(project), Path(folder, name))
    store = SweepStore(None if folder is None else Path(folder), force=force)
    model, calibration = read_inputs(project)
    for trial in grid:
        check_settings(model, trial.settings)
    data, accuracy_data = _scored_samples(project, model, calibration, samples)
    inputs = _inputs_digest(model, calibration, data)
    keys = [_key(inputs, trial) for trial in grid]
    resumed = sum(key in store.figures for key in keys)
    pending = {key: trial for key, trial in zip(keys, grid, strict=True) if key not in store.figures}
    with Workers(jobs, scheduler) as workers:
        for key, figures in _Sweeper(model, calibration, data, workers).figures(pending):
            store.add(key, figures)

    points = tuple(_point(trial, store.figures[key], model) for key, trial in zip(keys, grid, strict=True))
    result = Exploration(points=points, samples=len(data), accuracy_data=accuracy_data, resumed=resumed)
    if folder is not None:
        store.write_results({CSV_FILE: result.to_csv().encode(), PLOT_FILE: front_png(result, project.name)})
    return result


def _scored_samples(
    project: Project, model: Model, calibration: Dataset | None, count: int
) -> tuple[Dataset, str]:
    if evaluation := open_evaluation(project, model):
        return evaluation.subset(count, MAX_LOADED_BYTES).load(), "evaluation"
    if calibration:
        return calibration.subset(count), "calibration"
    with warnings.catch_warnings(action="ignore"):  # the sweep itself gives them
        return random_samples(integer_model(model, None, project.settings)).subset(count), "random"


def _inputs_digest(model: Model, *datasets: Dataset | None) -> bytes:
    digest = hashlib.sha256(code_identity().encode() + model.oracle)
    for array in (array for data in datasets if data for array in (data.samples, data.labels)):
        digest.update(b"none" if array is None else f"{array.shape}".encode() + array.tobytes())
    return digest.digest()


def _key(inputs: bytes, trial: Trial) -> str:
    settings = trial.settings.model_dump_json(exclude={"model", "board", "calibration", "evaluation"})
    board = trial.board.model_dump_json(exclude=_NAMES_ONLY)
    return hashlib.sha256(inputs + settings.encode() + board.encode()).hexdigest()


def _point(trial: Trial, figures: Figures, model: Model) -> SweepPoint:
    widths = None if model.is_prequantized else trial.settings.quantization
    return SweepPoint(
        **asdict(figures),
        board=trial.board_name,
        clock_mhz=trial.settings.clock_mhz or trial.board.clock_mhz,
        dsp_budget=int(trial.settings.budget.dsp),
        weight_bits=widths.weight_bits if widths else None,
        activation_bits=widths.activation_bits if widths else None,
        others=trial.others,
    )


class _Sweeper:
    def __init__(self, model: Model, calibration: Dataset | None, data: Dataset, workers: Workers) -> None:
        self._model, self._calibration, self._data, self._workers = model, calibration, data, workers

    def figures(self, pending: Mapping[str, Trial]) -> Iterator[tuple[str, Figures]]:
        searched = {
            key: trial for key, trial in pending.items() if trial.settings.quantization.policy == "auto"
        }
        yield from self._with_fixed_bits(
            {key: trial for key, trial in pending.items() if key not in searched}
        )
        yield from self._with_searched_bits(searched)

    def _with_fixed_bits(self, pending: Mapping[str, Trial]) -> Iterator[tuple[str, Figures]]:
        choices = {_widths(trial.settings): trial.settings for trial in pending.values()}
        samples = self._calibration.samples if self._calibration else None
        quantize = functools.partial(integer_model, self._model, samples)
        models, scores = {}, {}
        for widths, quantized in self._map(quantize, choices, "Quantizing"):
            scores[widths] = self._score(quantized)
            models[widths] = replace(quantized, oracle=b"")  # which is large, and no planner reads
        plan = functools.partial(_plan_quantized, models, layer_macs(self._model))
        for key, figures in self._map(plan, pending, "Planning the points"):
            yield key, _scored(figures, scores[_widths(pending[key].settings)])

    def _with_searched_bits(self, pending: Mapping[str, Trial]) -> Iterator[tuple[str, Figures]]:
        """Policy auto chooses the bits for the board and budget, so such points share nothing."""
        plan = functools.partial(_plan_automatically, self._model, self._calibration)
        for key, (figures, quantized) in self._map(plan, pending, "Choosing bits for the points"):
            yield key, _scored(figures, self._score(quantized)) if quantized else figures

    def _map(
        self, job: Callable[[Item], Result], items: Mapping[str, Item], description: str
    ) -> Iterator[tuple[str, Result]]:
        keys = list(items)
        seconds = _SECONDS_PER_LAYER * len(self._model.graph.nodes)
        results = self._workers.map(job, items.values(), len(keys), seconds)
        return ((keys[place], result) for place, result in track(results, description, len(keys)))

    def _score(self, quantized: QuantizedModel) -> Evaluation:
        return Runner(quantized, "reference").evaluate(self._data, self._workers)


def _widths(settings: Settings) -> str:
    """Equal for all settings that give one integer model."""
    pins = {
        name: (layer.weight_bits, layer.activation_bits)
        for name, layer in settings.layers.items()
        if layer.weight_bits or layer.activation_bits
    }
    return repr((settings.quantization, pins))


def _plan_quantized(models: Mapping[str, QuantizedModel], macs: Mapping[str, int], trial: Trial) -> Figures:
    model = models[_widths(trial.settings)]
    try:
        return _planned(
            choose_design(Request(model=model, layer_macs=macs, settings=trial.settings, board=trial.board))
        )
    except _NO_DESIGN as error:
        return Figures(problem=error.message)


def _plan_automatically(
    model: Model, calibration: Dataset | None, trial: Trial
) -> tuple[Figures, QuantizedModel | None]:
    samples, labels = (calibration.samples, calibration.labels) if calibration else (None, None)
    try:
        plan = plan_on(trial.board, model, samples, trial.settings, labels)
    except _NO_DESIGN as error:
        return Figures(problem=error.message), None
    return _planned(plan), plan.model if plan.fits else None


def _planned(plan: Plan) -> Figures:
    if plan.problem:
        return Figures(problem=plan.problem.message)
    return Figures(
        architecture=plan.architecture,
        cycles_per_frame=int(plan.cycles_per_frame),
        latency_cycles=int(plan.latency_cycles),
        frames_per_second=float(plan.frames_per_second),
        dsp=int(plan.resources.dsp),
        bram18=int(plan.resources.bram18),
        uram=int(plan.resources.uram),
        lut=int(plan.resources.lut),
    )


def _scored(figures: Figures, score: Evaluation) -> Figures:
    return replace(
        figures,
        sqnr_db=score.sqnr_db,
        agreement=score.agreement,
        top1=score.top1,
        float_top1=score.float_top1,
    )
