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


def check_spared(inputs: Iterable[Path], target: Path) -> None:
    """Refuses to replace a file that is an input, or a folder that holds one or a link on the way to one."""
    if not os.path.exists(target):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return
    is_folder, identity, seen = target.is_dir(), target.stat(), set[Path]()
    for source in inputs:
        for step in _way_to(source.absolute(), seen):
            with suppress(OSError):
                if not is_folder and os.path.samestat(step.stat(), identity):
                    raise ProjectError(
                        f"cannot write {target}",
                        cause=f"it is {source}, which this command reads",
                        remedy="choose another name",
                    )
                if (
                    step.name != ".."
                    and os.path.lexists(step)
                    and os.path.samestat(step.parent.stat(), identity)
                ):
                    raise ProjectError(
                        f"cannot replace the folder {target}",
                        cause=f"this command reads {source} from it",
                        remedy="choose another folder, or move the project's own files out of this one",
                    )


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
