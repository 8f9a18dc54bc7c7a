"""The files of a built folder, apart from its report."""

import json

from convloom.codegen.qdq import quantized_onnx
from convloom.codegen.render import render
from convloom.compiler.design import BLUEPRINT_FILE, MODEL_FOLDER, PLAN_FILE
from convloom.compiler.kept import kept_files
from convloom.compiler.verification import Vectors
from convloom.config.project import Project
from convloom.data import Dataset, Samples
from convloom.host.frames import pack_inputs, pack_outputs
from convloom.host.runtime.deployment import host_files
from convloom.network.storage import model_files
from convloom.planner.plan import Plan
from convloom.planner.tiled.blueprint import Blueprint
from convloom.planner.tiled.plan import TiledPlan


def folder_contents(
    project: Project, planned: Plan, vectors: Vectors, evaluation: Samples | None, kept: Dataset | None
) -> dict[str, bytes]:
    """By path. `kept` is the part of the evaluation data that the build has loaded."""
    files = render(planned, project.name, len(vectors.inputs))
    files[PLAN_FILE] = json.dumps(planned.to_json(), indent=1).encode()
    files["quantized.onnx"] = quantized_onnx(planned.model)
    files[f"{MODEL_FOLDER}/settings.json"] = _settings_file(project, planned)
    files |= {f"{MODEL_FOLDER}/{name}": content for name, content in model_files(planned.model).items()}
    if isinstance(planned, TiledPlan):
        files[BLUEPRINT_FILE] = Blueprint.of(planned).to_bytes()
    memories = pack_inputs(planned.ports, vectors.inputs) | pack_outputs(planned.ports, vectors.expected)
    files |= {f"hls/vectors/{name}.bin": memory.tobytes() for name, memory in memories.items()}
    files |= host_files(planned, files, vectors.inputs, vectors.expected)
    if evaluation and kept:
        samples = kept_files(evaluation, kept, planned.model)
        files |= {f"{MODEL_FOLDER}/{name}": content for name, content in samples.items()}
    return files


def _settings_file(project: Project, planned: Plan) -> bytes:
    settings = project.settings.model_dump(
        mode="json", by_alias=True, exclude={"model", "calibration", "evaluation"}
    )
    settings |= {"board": planned.board.model_dump(mode="json"), "clock_mhz": planned.clock_mhz}
    return json.dumps(settings, indent=1).encode()
