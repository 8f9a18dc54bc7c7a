"""Writing results whole or not at all, and never over something of the user's."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from convloom.errors import ProjectError

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1
_SCRATCH_PREFIX = ".convloom-"
_ABANDONED_SECONDS = 24 * 3600
_SHOWN_FILES = 5
# What the folder's own Makefiles and tools leave, and can make again. A bitstream is not among them.
_TOOL_OUTPUTS = (
    *("hls/build", "hls/vitis_project", "hls/logs", "vivado/project", "vitis/_x", "vitis/.ipcache"),
    *("hls/*.log", "vivado/*.log", "vitis/*.log", "vitis/accelerator.*", "*/.Xil"),
    *("host/xrt_host", "host/__pycache__"),
)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # renameat2(2)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _writing(target: Path) -> Iterator[Path]:
    """A scratch folder beside `target`, so that moving from it is one step."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=target.parent) as scratch:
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


def _read_manifest(folder: Path) -> dict[str, str]:
    try:
        manifest = json.loads((folder / MANIFEST_FILE).read_bytes())
        if manifest["format"] > MANIFEST_FORMAT:
            raise ProjectError(
                f"{folder} was built by a newer Convloom", remedy="upgrade, or choose a new folder"
            )
        return dict(manifest["convloom_files"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ProjectError(
            f"{folder} exists, and Convloom did not make it", remedy="choose a new or empty folder"
        ) from error


def _manifest(digests: Mapping[str, str]) -> bytes:
    document = {"format": MANIFEST_FORMAT, "convloom_files": dict(sorted(digests.items()))}
    return json.dumps(document, indent=1).encode()


def _entries(folder: Path, within: str = "") -> Iterator[str]:
    """Every file and link, apart from the manifest and what tools leave."""
    for path in sorted((folder / within).iterdir()):
        name = path.relative_to(folder).as_posix()
        if name == MANIFEST_FILE or any(fnmatchcase(name, pattern) for pattern in _TOOL_OUTPUTS):
            continue
        yield from _entries(folder, name) if path.is_dir() and not path.is_symlink() else [name]


def _is_as_written(folder: Path, name: str, digests: Mapping[str, str]) -> bool:
    path = folder / name
    return name in digests and path.is_file() and digests[name] == _digest(path.read_bytes())


def check_replaceable(folder: Path, *, force: bool) -> None:
    """A build may replace an empty folder, or one that it made and that nobody has changed."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    digests = _read_manifest(folder)
    changed = (
        [] if force else [name for name in _entries(folder) if not _is_as_written(folder, name, digests)]
    )
    if changed:
        more = f" and {len(changed) - _SHOWN_FILES} more" if len(changed) > _SHOWN_FILES else ""
        raise ProjectError(
            f"{folder} holds files that were edited or added since it was built",
            cause=", ".join(changed[:_SHOWN_FILES]) + more,
            remedy="build into another folder, or add --force to lose them",
        )


def rewrite(folder: Path, name: str, content: bytes) -> bool:
    """Replaces one file of a built folder, unless it was edited."""
    digests = _read_manifest(folder)
    if (folder / name).exists() and not _is_as_written(folder, name, digests):
        return False
    write_file(folder / name, content)
    write_file(folder / MANIFEST_FILE, _manifest(digests | {name: _digest(content)}))
    return True


@contextmanager
def staged_folder(folder: Path, files: Mapping[str, bytes], *, force: bool) -> Iterator[Path]:
    """The files in a scratch folder. With any that the block adds, it becomes `folder` if there is no error."""
    folder = folder.resolve()
    with _writing(folder) as scratch:
        _remove_abandoned(folder.parent)
        new = scratch / "new"
        for name, content in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        yield new
        digests = {name: _digest((new / name).read_bytes()) for name in _entries(new)}
        (new / MANIFEST_FILE).write_bytes(_manifest(digests))
        check_replaceable(folder, force=force)
        here = Path.cwd()
        _replace(folder, new, scratch / "old")
        if here.is_relative_to(folder):  # the folder that we stood in is gone
            os.chdir(folder)


def _remove_abandoned(parent: Path) -> None:
    """The scratch folders of builds that were killed."""
    for staged in parent.glob(f"{_SCRATCH_PREFIX}????????/new"):
        with suppress(OSError):
            if time.time() - staged.parent.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(staged.parent)


def _replace(folder: Path, new: Path, aside: Path) -> None:
    with suppress(OSError):
        new.rename(folder)  # onto nothing, or onto an empty folder
        return
    if sys.platform == "linux":
        names = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(folder)
        if ctypes.CDLL(None).renameat2(*names, _RENAME_EXCHANGE) == 0:
            return
    # Other systems, and NFS, cannot swap two folders. A kill between these steps leaves the old one aside.
    folder.rename(aside)
    try:
        new.rename(folder)
    except BaseException:
        aside.rename(folder)
        raise
