"""The files that a command reads. It never replaces one, even with --force."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import onnx
from google.protobuf.message import Message

from convloom.config.documents import YAML_SUFFIXES
from convloom.config.project import Project
from convloom.data.sources import source_files
from convloom.errors import ProjectError
from convloom.network.importer.model_file.files import read_model


def project_inputs(project: Project) -> Iterator[Path]:
    settings = project.settings
    if project.file:
        yield project.file
    if settings.board.lower().endswith(YAML_SUFFIXES):
        yield Path(settings.board)
    if project.model_content is None:
        yield (model := Path(settings.model))
        yield from (model.parent / name for name in _external_data(read_model(model)))
    yield from source_files(project.calibration)
    yield from source_files(project.evaluation)


def _external_data(message: Message) -> Iterator[str]:
    if isinstance(message, onnx.TensorProto):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, content in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for part in [content] if isinstance(content, Message) else content:
                yield from _external_data(part)


def check_spared(inputs: Iterable[Path], *targets: Path) -> None:
    """Refuses to replace a file that is an input, or a folder that holds one or a link on the way to one."""
    existing = list(filter(os.path.exists, targets))  # Path.exists raises for a name that is too long
    files = {_identity(target): target for target in existing if not target.is_dir()}
    folders = {_identity(target): target for target in existing if target.is_dir()}
    seen = set[Path]()
    for source in inputs if existing else ():
        for step in _way_to(source.absolute(), seen):
            with suppress(OSError):
                if files and (file := files.get(_identity(step))):
                    raise ProjectError(
                        f"cannot write {file}",
                        cause=f"it is {source}, which this command reads",
                        remedy="choose another name",
                    )
                if (
                    step.name != ".."
                    and os.path.lexists(step)
                    and (folder := folders.get(_identity(step.parent)))
                ):
                    raise ProjectError(
                        f"cannot replace the folder {folder}",
                        cause=f"this command reads {source} from it",
                        remedy="choose another folder, or move the project's own files out of this one",
                    )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _way_to(path: Path, seen: set[Path]) -> Iterator[Path]:
    """The path, the folders above it and wherever any link among them leads, apart from those `seen`."""
    waiting = [path]
    while waiting:
        if (step := waiting.pop()) not in seen:
            seen.add(step)
            yield step
            waiting.append(step.parent)
            with suppress(OSError):  # it is no link
                waiting.append(os.path.realpath(step.parent) / step.readlink())
