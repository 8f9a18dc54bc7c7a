"""The built folder whose hardware a new build reuses."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from convloom.codegen.vendor.control import build_id, is_synthesized
from convloom.compiler.design import BLUEPRINT_FILE, Design
from convloom.compiler.staging import MANIFEST_FILE, edited_files, read_manifest
from convloom.errors import ProjectError
from convloom.planner.tiled.blueprint import BLUEPRINT_FORMAT, Blueprint
from convloom.planner.tiled.fitting import NEW_HARDWARE

_BITSTREAM_FILES = "host/accelerator.bit", "host/accelerator.hwh", "host/accelerator.xclbin"


@dataclass(frozen=True, kw_only=True)
class BuiltHardware:
    folder: Path
    blueprint: Blueprint
    sources: Mapping[str, bytes]  # all that synthesis read
    bitstream: Mapping[str, bytes]  # the files that it has left for the board, if any

    @classmethod
    def open(cls, folder: Path) -> "BuiltHardware":
        if Design.open(folder).plan.get("architecture") != "tiled":
            raise ProjectError(
                f"{folder} is a stream design, so its weights are in the bitstream",
                cause="only the tiled engine reads its weights from memory",
                remedy="build without --hardware and synthesize again. With `architecture: tiled`, later weights "
                "can then reuse that hardware",
            )
        try:
            names = _checked_names(folder)
            return cls(
                folder=folder,
                blueprint=_read_blueprint(folder),
                sources={name: (folder / name).read_bytes() for name in filter(is_synthesized, names)},
                bitstream={
                    name: (folder / name).read_bytes()
                    for name in _BITSTREAM_FILES
                    if (folder / name).exists()
                },
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ProjectError(
                f"{folder} is damaged", cause=repr(error), remedy=f"copy it again, or {NEW_HARDWARE}"
            ) from error

    @property
    def build_id(self) -> str:
        return build_id(self.sources)

    def check_apart(self, target: Path) -> None:
        old, new = (Path(os.path.realpath(path)) for path in (self.folder, target))
        if old.is_relative_to(new) or new.is_relative_to(old):
            raise ProjectError(
                f"cannot build {target} on the hardware of {self.folder}",
                cause="a build replaces its folder, and the folder that was synthesized must stay as it is",
                remedy="choose a folder beside it",
            )

    def check_sources(self, files: Mapping[str, bytes]) -> None:
        """Whatever the planner has checked, the new folder must describe the very same hardware."""
        names = sorted({*self.sources, *filter(is_synthesized, files)})
        if differing := [name for name in names if self.sources.get(name) != files.get(name)]:
            raise ProjectError(
                f"the hardware of {self.folder} is not what this build would synthesize",
                cause=f"these sources differ: {', '.join(differing)}\n"
                "another version of Convloom made them, or they were made for another way of reading the frame",
                remedy=f"use the version and the `input` that built {self.folder}, or {NEW_HARDWARE}",
            )


def _checked_names(folder: Path) -> list[str]:
    """Of the files that its build wrote."""
    try:
        names = list(read_manifest(folder))
    except ProjectError as error:
        raise ValueError(f"{MANIFEST_FILE} cannot be read") from error
    edited = edited_files(folder, [name for name in names if is_synthesized(name) or name == BLUEPRINT_FILE])
    if BLUEPRINT_FILE not in names:
        raise ProjectError(
            f"{folder} was built by an earlier release of Convloom, whose engines cannot be reused",
            cause=f"it has no {BLUEPRINT_FILE}",
            remedy=f"{NEW_HARDWARE}; later weights can reuse that one",
        )
    if edited:
        raise ProjectError(
            f"the hardware of {folder} was edited since it was built",
            cause=f"changed or missing: {', '.join(edited)}",
            remedy=f"name a copy without the edits, or {NEW_HARDWARE}",
        )
    return names


def _read_blueprint(folder: Path) -> Blueprint:
    document = json.loads((folder / BLUEPRINT_FILE).read_bytes())
    if document["format"] > BLUEPRINT_FORMAT:
        raise ProjectError(f"{folder} was built by a newer Convloom", remedy="upgrade Convloom")
    if document["format"] < BLUEPRINT_FORMAT:
        raise ProjectError(
            f"{folder} was built by an earlier release of Convloom, whose engine has other instructions",
            remedy=f"use that release, or {NEW_HARDWARE}",
        )
    return Blueprint.from_json(document)
