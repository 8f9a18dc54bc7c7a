"""A built folder, opened to run it, score it or audit it."""

import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from convloom.crosscheck import within_budget
from convloom.datasets import Dataset, DataSource, read_dataset
from convloom.errors import DataError, ProjectError
from convloom.evaluation import Evaluation, compare
from convloom.host.audit import Audit, audit
from convloom.host.csim import Simulator
from convloom.layer_errors import LayerErrors, layer_errors
from convloom.network.geometry import Tensor
from convloom.network.importer import import_model
from convloom.network.quantized_model import Outputs, QuantizedModel
from convloom.network.storage import load_model
from convloom.planner.plan import PLAN_FORMAT
from convloom.progress import track, working

Engine = Literal["csim", "reference", "float"]

PLAN_FILE = "plan.json"
MODEL_FOLDER = "model"
REPORT_FILE = "report.html"
FIGURES_FILE = f"{MODEL_FOLDER}/figures.json"
SAMPLES_FILE = f"{MODEL_FOLDER}/samples.npz"
_MOST_TRACED_SAMPLES = 128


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
            return cls(path, plan, load_model(path / MODEL_FOLDER))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ProjectError(f"{folder} is damaged", cause=repr(error), remedy="build it again") from error

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._model.output_names

    def run(self, x: DataSource, on: Engine = "csim") -> Outputs:
        """One float32 array for each of the model's outputs, with samples along the first axis."""
        batches = list(self._outputs(self._read(x), on))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in self.output_names}

    def evaluate(self, data: DataSource | None = None, on: Engine = "csim") -> Evaluation:
        """Accuracy beside the float model: on `data`, or on the evaluation samples kept in the folder."""
        dataset = self._kept_samples() if data is None else self._read(data)
        exact = (
            self._model.run_float(dataset.samples[rows]) for rows in self._model.graph.batches(len(dataset))
        )
        return compare(zip(exact, self._outputs(dataset, on), strict=True), dataset)

    def layer_errors(self, data: DataSource | None = None) -> LayerErrors:
        """Each layer's error and saturation in the reference, and the setting that would help the worst."""
        dataset, model = self._kept_samples() if data is None else self._read(data), self._model
        with working("Tracing the layers"):
            path = self.folder / MODEL_FOLDER / "float.onnx"
            graph = None if model.own_scales else import_model(path, model.input, None).graph
            return layer_errors(graph, model, dataset, _MOST_TRACED_SAMPLES)

    def audit(self) -> Audit:
        """Hardware checks on the C++ as it stands in the folder. See `Audit.passed`."""
        with working("Auditing the C++"):
            return within_budget(audit(self.folder), self.plan)

    def _read(self, source: DataSource) -> Dataset:
        return read_dataset(source, self._model.model_input, self._model.input)

    def _kept_samples(self) -> Dataset:
        if not (self.folder / SAMPLES_FILE).exists():
            raise DataError(
                f"{self.folder} holds no evaluation data",
                cause="its project had no `evaluation`",
                remedy="name the data: `convloom eval DIR DATA`",
            )
        return replace(self._read(self.folder / SAMPLES_FILE), origin="the project's evaluation data")

    def _outputs(self, dataset: Dataset, on: Engine) -> Iterator[Outputs]:
        if on not in get_args(Engine):
            raise ProjectError(f"cannot run on {on!r}", remedy=f"choose one of {', '.join(get_args(Engine))}")
        model = self._model
        simulator = self._simulator() if on == "csim" else None
        for rows in track(model.graph.batches(len(dataset)), f"Running on {on}"):
            if on == "float":
                yield model.run_float(dataset.samples[rows])
            else:
                codes: Tensor = model.encode(dataset.samples[rows])
                yield model.decode(simulator.run(codes) if simulator else model.graph.run(codes))

    def _simulator(self) -> Simulator:
        with working("Compiling the C simulation"):
            return Simulator(self.folder / "hls")
