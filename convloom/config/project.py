"""A project: its file found and read, overrides applied, and paths made absolute."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from convloom.config.documents import YAML_SUFFIXES, read_mapping
from convloom.config.models import MODEL_NAME, InMemoryModel, is_model, serialized
from convloom.config.overrides import DATA_KEYS, Overrides, assignments
from convloom.config.settings import DataSource, Settings
from convloom.config.validation import validate
from convloom.errors import ProjectError

_OTHER_MODEL_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".keras", ".pb", ".tflite")


@dataclass(frozen=True, kw_only=True, eq=False)
class Project:
    """What to compile and how. Data given as arrays is here, and None in `settings`."""

    settings: Settings
    name: str
    calibration: DataSource | None
    evaluation: DataSource | None
    file: Path | None = None  # that it was read from
    model_content: bytes | None = field(
        default=None, repr=False
    )  # of a model in memory, which `settings` only names


def load(path: "str | os.PathLike[str] | InMemoryModel", overrides: Overrides | None = None) -> Project:
    """Read a project file, the folder that holds one, or a bare ONNX model.

    That model may be in memory: an `onnx.ModelProto`, or the result of `torch.onnx.export`. So may the `model` of
    `overrides`.

    `overrides` maps dotted keys to values, or lists "dotted.key=value" strings whose values are YAML.
    Its paths are relative to the current folder, and its `calibration` and `evaluation` may be arrays.
    """
    content = None if isinstance(path, str | os.PathLike) else serialized(path)
    file = _find(Path(path)) if isinstance(path, str | os.PathLike) else Path(MODEL_NAME)
    is_on_disk = content is None
    bare = file.suffix.lower() == ".onnx"
    document: dict[str, Any] = {"model": file.name} if bare else read_mapping(file)
    overridden = set()
    for assignment in assignments(overrides or ()):
        document = assignment.applied_to(document)
        overridden.add(assignment.keys[0])
    if "model" in overridden:
        content = None
        if is_model(document["model"]):
            content, document["model"] = serialized(document["model"]), MODEL_NAME
    if bare and document.get("board") is None:
        raise ProjectError(
            f"no board is chosen for {file}",
            cause="a bare model has no project file to name one",
            remedy="add --board kv260 (`convloom boards` lists the others), or in Python "
            'overrides={"board": "kv260"},\nor write a project file with `convloom init`',
        )

    arrays = {
        key: document.pop(key)
        for key in DATA_KEYS
        if key in overridden and isinstance(document[key], np.ndarray | Mapping)
    }
    settings = validate(document, Settings, f"{file} with its overrides" if overridden else str(file))
    settings = _with_absolute_paths(settings, file.parent, overridden)
    return Project(
        settings=settings,
        name=_name(file),
        calibration=arrays.get("calibration", settings.calibration),
        evaluation=arrays.get("evaluation", settings.evaluation),
        file=file.absolute() if is_on_disk else None,
        model_content=content,
    )


def _find(path: Path) -> Path:
    """The project file or model that `path` stands for."""
    try:
        path.stat()
        if path.is_dir():
            return _project_file_in(path)
    except OSError as error:
        raise ProjectError(
            f"cannot read {path}",
            cause=error.strerror,
            remedy="give the path of a project file, of its folder or of an .onnx model",
        ) from error
    if path.suffix.lower() in _OTHER_MODEL_SUFFIXES:
        raise ProjectError(
            f"{path} is neither a project file nor an ONNX model",
            remedy="export the model to ONNX, with torch.onnx.export or tf2onnx, and give the .onnx file",
        )
    return path


def _project_file_in(folder: Path) -> Path:
    files = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in YAML_SUFFIXES and not file.name.startswith(".")
    )
    files = [file for file in files if file.stem.lower() == "project"] or files
    if not files:
        raise ProjectError(
            f"{folder} holds no project file",
            remedy="write one with `convloom init MODEL.onnx`, or give the model itself and --board",
        )
    if len(files) > 1:
        raise ProjectError(
            f"{folder} holds several files that could be the project",
            cause=", ".join(file.name for file in files),
            remedy=f"name the one that you mean, such as {files[0]}",
        )
    return files[0]


def _with_absolute_paths(settings: Settings, folder: Path, overridden: set[str]) -> Settings:
    def absolute(key: str) -> Path:
        path = Path(str(getattr(settings, key)).replace("\\", "/"))
        if path.parts[:1] == ("~",):
            path = path.expanduser()
        path = path if key in overridden else folder / path
        # A file that is a link keeps its own name and place: a model's external data lies beside it.
        return Path(os.path.realpath(path.parent)) / path.name

    paths: dict[str, Path | str] = {
        key: absolute(key) for key in ("model", *DATA_KEYS) if getattr(settings, key)
    }
    if settings.board.lower().endswith(YAML_SUFFIXES):
        paths["board"] = str(absolute("board"))
    return settings.model_copy(update=paths)


def _name(file: Path) -> str:
    if file.stem.lower() == "project" and file.suffix.lower() in YAML_SUFFIXES:
        return file.parent.resolve().name or file.stem
    return file.stem
