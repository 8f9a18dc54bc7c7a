"""Writing results whole or not at all, and never over something of the user's."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from convloom.errors import ConvloomWarning, ProjectError

MANIFEST_FILE = "manifest.json"
MANIFEST_FORMAT = 1
RTL_FOLDER = "rtl"
_SCRATCH_PREFIX = ".convloom-"
_ABANDONED_SECONDS = 24 * 3600
_SHOWN_FILES = 20  # of more, those in one folder are named together
# What the folder's own tools leave and can make again, as their `make clean` has it. A bitstream is not here.
# `*` does not match `/`. People also work in the vendor's projects and read its logs, so those go by name.
_BINARIES = "hls/build/testbench", "hls/build/csim.log", "host/xrt_host", "host/__pycache__/*.pyc"
_VENDOR_OUTPUTS = (
    *("hls/vitis_project", "hls/logs/hls_run_*.log", "hls/vitis_hls.log", "hls/synthesis.log", "hls/.Xil"),
    *("vivado/project", "vivado/vivado.log", "vivado/vivado_*.backup.log", "vivado/.Xil"),
    *("vitis/_x", "vitis/.ipcache", "vitis/.Xil", "vitis/v++*.log", "vitis/xcd.log", "vitis/xrc.log"),
    *("vitis/accelerator.*.info", "vitis/accelerator.*_summary", "vitis/accelerator*.ltx"),
)
_REPOSITORIES = {".git", ".hg", ".svn", ".jj", ".bzr"}
_BARE_REPOSITORY = {"HEAD", "objects", "refs"}
_NO_FILES: Mapping[str, bytes] = {}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # renameat2(2)


def digest(content: bytes) -> str:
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
    """A link stays, and leads to the new file."""
    real = Path(os.path.realpath(target))
    with _writing(real) as scratch:
        if os.path.lexists(real) and not real.is_file():
            raise ProjectError(f"cannot write {target}", cause="it is not a plain file", remedy="name a file")
        (scratch / "file").write_bytes(content)
        (scratch / "file").replace(real)


def read_manifest(folder: Path) -> dict[str, str]:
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


def built_files(folder: Path) -> list[Path]:
    """Those that the build wrote. Without its manifest, that could be any."""
    try:
        return [folder / name for name in (MANIFEST_FILE, *read_manifest(folder))]
    except ProjectError:
        return list(folder.rglob("*"))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(PurePosixPath(f"/{name}").match(f"/{pattern}") for pattern in patterns)


def _entries(folder: Path, within: str = "") -> Iterator[str]:
    """Every file and link, apart from the manifest and binaries. A vendor's project is one entry."""
    for path in sorted((folder / within).iterdir()):
        name = path.relative_to(folder).as_posix()
        if path.is_dir() and not path.is_symlink() and not _matches(name, _VENDOR_OUTPUTS):
            yield from _entries(folder, name)
        elif name != MANIFEST_FILE and not _matches(name, _BINARIES):
            yield name


def _is_as_written(folder: Path, name: str, digests: Mapping[str, str]) -> bool:
    path = folder / name
    is_plain = path.is_file() and not path.is_symlink()
    return name in digests and is_plain and digests[name] == digest(path.read_bytes())


def edited_files(folder: Path, names: Sequence[str]) -> list[str]:
    """Those that are no longer as the build wrote them."""
    digests = read_manifest(folder)
    return [name for name in names if not _is_as_written(folder, name, digests)]


def _listed(names: Sequence[str]) -> str:
    """Leaves none out: of many, the deepest become a count for their folder."""
    paths = [name.split("/") for name in names]
    for depth in range(max(map(len, paths)), 0, -1):
        counts = Counter("/".join(parts[:depth]) + ("/" if parts[depth:] else "") for parts in paths)
        if len(counts) <= _SHOWN_FILES:
            break
    return ", ".join(f"{count:,} in {name}" if name.endswith("/") else name for name, count in counts.items())


def check_no_repository(folder: Path) -> None:
    for parent, folders, files in os.walk(folder):
        if _REPOSITORIES & (names := {*folders, *files}) or names >= _BARE_REPOSITORY:
            raise ProjectError(
                f"cannot replace the folder {folder}",
                cause=f"{Path(parent, min(_REPOSITORIES & names, default=''))} is a repository",
                remedy="choose another folder, or move the repository out of this one",
            )


def _made_later(folder: Path) -> dict[str, str]:
    """The digests of the Verilog, which has a manifest of its own."""
    try:
        digests = read_manifest(folder / RTL_FOLDER)
    except ProjectError:
        return {}
    digests[MANIFEST_FILE] = digest((folder / RTL_FOLDER / MANIFEST_FILE).read_bytes())
    return {f"{RTL_FOLDER}/{name}": each for name, each in digests.items()}


def check_replaceable(folder: Path, *, force: bool, carried: Mapping[str, bytes] = _NO_FILES) -> list[str]:
    """A build may replace an empty folder, or one that it made. Returns what would be lost, other than its own."""
    try:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return []
        digests = read_manifest(folder) | _made_later(folder)
        digests |= {name: digest(content) for name, content in carried.items()}
        check_no_repository(folder)
        lost = [name for name in _entries(folder) if not _is_as_written(folder, name, digests)]
    except OSError as error:
        raise ProjectError(
            f"cannot read {error.filename}", cause=error.strerror, remedy="choose another folder"
        ) from error
    if not force and (changed := [name for name in lost if not _matches(name, _VENDOR_OUTPUTS)]):
        raise ProjectError(
            f"{folder} holds files that were edited or added since it was built",
            cause=_listed(changed),
            remedy="build into another folder, or add --force to lose them",
        )
    return lost


def is_rewritable(folder: Path, name: str) -> bool:
    return not os.path.lexists(folder / name) or _is_as_written(folder, name, read_manifest(folder))


def rewrite(folder: Path, name: str, content: bytes) -> bool:
    """Replaces one file of a built folder, unless it was edited."""
    if not is_rewritable(folder, name):
        return False
    digests = read_manifest(folder)
    write_file(folder / name, content)
    write_file(folder / MANIFEST_FILE, _manifest(digests | {name: digest(content)}))
    return True


@contextmanager
def staged_folder(
    folder: Path, files: Mapping[str, bytes], *, force: bool, carried: Mapping[str, bytes] = _NO_FILES
) -> Iterator[Path]:
    """The files in a scratch folder. With any that the block adds, it becomes `folder` if there is no error.

    The `carried` files are the user's, such as a bitstream. They stay out of the manifest, so no build takes them
    for its own.
    """
    folder = folder.resolve()
    with _writing(folder) as scratch:
        _remove_abandoned(folder.parent)
        new = scratch / "new"
        for name, content in {**files, **carried}.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        yield new
        digests = {name: digest((new / name).read_bytes()) for name in _entries(new) if name not in carried}
        (new / MANIFEST_FILE).write_bytes(_manifest(digests))
        if lost := check_replaceable(folder, force=force, carried=carried):
            warnings.warn(f"replacing {folder} gives up {_listed(lost)}", ConvloomWarning, stacklevel=2)
        here = Path.cwd()
        _replace(folder, new, scratch / "old")
        if here.is_relative_to(folder):
            os.chdir(folder)
            message = f"the current folder was replaced: a shell that stood there must `cd` to {folder} again"
            warnings.warn(message, ConvloomWarning, stacklevel=2)


def _remove_abandoned(parent: Path) -> None:
    """The scratch folders of builds that were killed, but for one that holds the old folder."""
    for staged in parent.glob(f"{_SCRATCH_PREFIX}????????/new"):
        with suppress(OSError):
            age = time.time() - staged.parent.stat().st_mtime
            if age > _ABANDONED_SECONDS and not staged.with_name("old").exists():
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
