"""Writing results whole or not at all, and never over something of the user's."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from convloom.errors import ProjectError

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1
_SCRATCH = "hls/build"  # what `make csim` leaves
_SHOWN_FILES = 5


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _writing(target: Path) -> Iterator[Path]:
    """A scratch folder beside `target`, so that moving from it is one step."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".convloom-", dir=target.parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise ProjectError(
            f"cannot write {target}",
            cause=error.strerror,
            remedy="choose another place, or make room in this one",
        ) from error


def write_file(target: Path, content: bytes) -> None:
    with _writing(target.absolute()) as scratch:
        (scratch / "file").write_bytes(content)
        (scratch / "file").replace(target)


def check_replaceable(folder: Path, *, force: bool) -> None:
    """A build may replace an empty folder, or one that it made and that nobody has changed."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        written = dict(json.loads((folder / MANIFEST_FILE).read_bytes())["convloom_files"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ProjectError(
            f"{folder} exists, and Convloom did not make it", remedy="choose a new or empty folder"
        ) from error
    present = (
        path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / MANIFEST_FILE
    )
    changed = [
        name
        for path in present
        if not (name := path.relative_to(folder).as_posix()).startswith(f"{_SCRATCH}/")
        and (name not in written or written[name] != _digest(path.read_bytes()))
    ]
    if changed and not force:
        more = f" and {len(changed) - _SHOWN_FILES} more" if len(changed) > _SHOWN_FILES else ""
        raise ProjectError(
            f"{folder} holds files that were edited or added since it was built",
            cause=", ".join(changed[:_SHOWN_FILES]) + more,
            remedy="build into another folder, or add --force to lose them",
        )


@contextmanager
def staged_folder(folder: Path, files: Mapping[str, bytes], *, force: bool) -> Iterator[Path]:
    """The files in a scratch folder, which becomes `folder` if the block ends without an error."""
    folder = folder.resolve()
    manifest = {
        "format": MANIFEST_FORMAT,
        "convloom_files": {name: _digest(files[name]) for name in sorted(files)},
    }
    with _writing(folder) as scratch:
        new = scratch / "new"
        for name, content in {**files, MANIFEST_FILE: json.dumps(manifest, indent=1).encode()}.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        yield new
        check_replaceable(folder, force=force)
        here = Path.cwd()
        if folder.exists():
            folder.rename(scratch / "old")
        new.rename(folder)
        if here.is_relative_to(folder):  # the folder that we stood in is gone
            os.chdir(folder)
