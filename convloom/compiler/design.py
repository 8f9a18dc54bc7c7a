"""A built folder, opened to run it, score it or audit it."""

import json
import os
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from convloom.compiler.crosscheck import within_budget, within_rate
from convloom.compiler.kept import find_kept
from convloom.config.settings import DataSource
from convloom.data import Samples, open_samples
from convloom.errors import ConvloomWarning, DataError, ProjectError
from convloom.evaluate.detection.results import Detections
from convloom.evaluate.evaluation import Evaluation, accuracy_fault
from convloom.evaluate.layer_errors import LayerErrors, layer_errors
from convloom.evaluate.running import Engine, Runner
from convloom.host.audit import Audit, audit
from convloom.network.detection.head import Head
from convloom.network.importer import import_model
from convloom.network.quantized_model import Outputs, QuantizedModel
from convloom.network.storage import load_model
from convloom.planner.plan import PLAN_FORMAT
from convloom.planner.target.resources import Resources
from convloom.util.progress import working
from convloom.util.workers import Workers

PLAN_FILE = "plan.json"
MODEL_FOLDER = "model"
REPORT_FILE = "report.html"
FIGURES_FILE = f"{MODEL_FOLDER}/figures.json"
BLUEPRINT_FILE = f"{MODEL_FOLDER}/engine.json"
_MAX_TRACED_SAMPLES = 128


class Design:
    """Get one from `build` or `Design.open`."""

    def __init__(self, folder: Path, plan: dict[str, Any], model: QuantizedModel) -> None:
        self.folder = folder
        self.plan = plan  # the contents of plan.json
        self._model = model

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Design":
        path = Path(folder).absolute()
        if not (path / PLAN_FILE).is_file():
            raise ProjectError(
                f"{folder} is not a built folder",
                cause=f"it has no {PLAN_FILE}" if path.exists() else "it does not exist",
                remedy="make one with `convloom build PROJECT -o DIR`",
            )
        try:
            plan = json.loads((path / PLAN_FILE).read_bytes())
            if plan["format"] > PLAN_FORMAT:
                raise ProjectError(f"{folder} was built by a newer Convloom", remedy="upgrade Convloom")
            Resources(**plan["budget"])  # which the audit needs
            return cls(path, plan, load_model(path / MODEL_FOLDER))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ProjectError(f"{folder} is damaged", cause=repr(error), remedy="build it again") from error

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._model.output_names

    def run(
        self, x: DataSource, on: Engine = "csim", *, jobs: int | None = None, scheduler: str | None = None
    ) -> Outputs:
        """One float32 array for each of the model's outputs, with samples along the first axis.

        Long runs use up to `jobs` processes, by default all cores; or the Dask cluster of `scheduler`.
        """
        runner, samples = Runner(self._model, on, self.folder / "hls", self.plan), samples_of(self, x)
        with Workers(jobs, scheduler) as workers:
            return runner.run(samples, workers)

    def detect(
        self, x: DataSource, on: Engine = "csim", *, jobs: int | None = None, scheduler: str | None = None
    ) -> Detections:
        """A detector's `boxes` for each sample, in its own pixels. `to_json` lists them in COCO's result format."""
        head = head_of(self)
        runner, samples = Runner(self._model, on, self.folder / "hls", self.plan), samples_of(self, x)
        with Workers(jobs, scheduler) as workers:
            return runner.detect(samples, head, workers)

    def evaluate(
        self,
        data: DataSource | None = None,
        on: Engine = "csim",
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Evaluation:
        """Accuracy beside the float model: on `data`, or on the evaluation samples kept in the folder."""
        runner = Runner(self._model, on, self.folder / "hls", self.plan)
        samples = self._kept_samples() if data is None else samples_of(self, data)
        with Workers(jobs, scheduler) as workers:
            result = runner.evaluate(samples, workers)
        if fault := accuracy_fault(result):
            remedy = "`convloom eval --layers` shows where it is lost"
            if self._model.is_prequantized:
                remedy = "That is Convloom's integer arithmetic against the prequantized model's"
            warnings.warn(f"{fault}. {remedy}", ConvloomWarning, stacklevel=2)
        return result

    def layer_errors(self, data: DataSource | None = None) -> LayerErrors:
        """Each layer's error and saturation in the reference, and the setting that would help the worst."""
        samples, model = self._kept_samples() if data is None else samples_of(self, data), self._model
        with working("Tracing the layers"):
            path = self.folder / MODEL_FOLDER / "float.onnx"
            graph = None if model.is_prequantized else import_model(path, model.input, None).graph
            return layer_errors(graph, model, samples, _MAX_TRACED_SAMPLES)

    def audit(self) -> Audit:
        """Hardware checks on the C++ as it stands in the folder. See `Audit.passed`."""
        with working("Auditing the C++"):
            report = within_budget(audit(self.folder), self.plan)
        return within_rate(report, self.plan, self._audit_as_built())

    def _audit_as_built(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / FIGURES_FILE).read_bytes())["audit"])
        except (OSError, ValueError, KeyError, TypeError):
            return {}  # the plan alone is then the measure

    def _kept_samples(self) -> Samples:
        if not (kept := find_kept(self.folder / MODEL_FOLDER)):
            raise DataError(
                f"{self.folder} holds no evaluation data",
                cause="its project had no `evaluation`",
                remedy="name the data: `convloom eval DIR DATA`",
            )
        return replace(samples_of(self, kept), origin="the project's evaluation data")


def model_of(design: Design) -> QuantizedModel:
    """For the commands, like the next two. They are no part of the public class."""
    return design._model


def head_of(design: Design) -> Head:
    if not (head := design._model.head):
        raise ProjectError(
            f"{design.folder} gives no boxes",
            cause="its project had no `detect`",
            remedy="add `detect: {head: yolov8}`, or yolov5 or yolox, and build again",
        )
    return head


def samples_of(design: Design, source: DataSource) -> Samples:
    model = design._model
    return open_samples(source, model.model_input, model.input, model.head)
