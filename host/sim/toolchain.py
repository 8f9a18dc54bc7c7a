"""The C++ compiler. What it has built is cached."""

import errno
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from convloom.errors import CheckError, ToolError
from convloom.util.cache import cache_folder, cached_file

Compiler = tuple[str, ...]  # a command

_SOURCE_SUFFIXES = (".cpp", ".hpp", ".h", ".inc")
NATIVE = "-march=native"
_SHOWN_ERROR_LINES = 12
_MEND_CXX = "set CXX to a command such as `g++`, `g++ -m64` or `ccache clang++`, or unset it"


def find_compiler() -> Compiler:
    """CXX is a command, as make takes it: `g++ -m64` or `ccache g++`."""
    text = os.environ.get("CXX", "").strip() or "g++"
    try:
        name, *options = [text] if shutil.which(text) else shlex.split(text)
    except ValueError as error:
        raise ToolError(f"CXX={text} is not a command", cause=str(error), remedy=_MEND_CXX) from error
    path = shutil.which(name)
    if path is None:
        raise ToolError(
            f"the C++ compiler {name} was not found",
            cause="C simulation compiles the design",
            remedy="install it: `sudo apt install g++ make` (Debian, Ubuntu), `sudo dnf install gcc-c++ make` "
            "(Fedora)\nor `xcode-select --install` (macOS); or point CXX at another compiler",
        )
    compiler = str(Path(path).absolute()), *options
    if (trial := _macros(compiler)).returncode:
        cause = trial.stderr.decode(errors="replace").strip()
        raise ToolError(f"the C++ compiler `{text}` does not work", cause=cause, remedy=_MEND_CXX)
    return compiler


@functools.cache
def _identity(compiler: Compiler) -> bytes:
    version = subprocess.run([*compiler, "--version"], capture_output=True, check=False).stdout
    return version + repr((compiler[1:], platform.machine())).encode()


@functools.cache
def known_flags(compiler: Compiler, flags: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the flags that this compiler takes."""
    return tuple(flag for flag in flags if _macros(compiler, flag, "-Werror").returncode == 0)


@functools.cache
def _macros(compiler: Compiler, *flags: str) -> subprocess.CompletedProcess[bytes]:
    command = [*compiler, *flags, "-dM", "-E", "-xc++", os.devnull]
    try:
        return subprocess.run(command, capture_output=True, check=False)
    except OSError as error:
        raise ToolError(f"cannot run {compiler[0]}", cause=error.strerror, remedy=_MEND_CXX) from error


def sources_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in _SOURCE_SUFFIXES and path.is_file())


def run_compiler(folder: Path, arguments: Sequence[str], stdin: str = "") -> str:
    """Run it in `folder`, and return what it prints."""
    command = [*find_compiler(), *arguments]
    result = subprocess.run(
        command, cwd=folder, input=stdin, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode and os.strerror(errno.ENOSPC) in result.stderr:
        raise ToolError(
            "the C++ compiler ran out of disk space",
            remedy=f"make room in {cache_folder()} and {tempfile.gettempdir()}, or set CONVLOOM_CACHE and TMPDIR",
        )
    if result.returncode:
        lines = result.stderr.splitlines()
        errors = [line for line in lines if "error" in line] or lines
        raise CheckError(
            "the design's C++ does not compile",
            cause="\n".join(errors[:_SHOWN_ERROR_LINES]),
            remedy="mend the edited file, or build the folder again",
        )
    return result.stdout


def compile_cached(folder: Path, arguments: Sequence[str]) -> Path:
    """Run the compiler in `folder`, unless these sources and arguments were built before. Returns its output."""
    compiler = find_compiler()
    digest = hashlib.sha256(_identity(compiler) + repr(list(arguments)).encode())
    if NATIVE in arguments:  # machines may share a cache, and the macros name each instruction set
        digest.update(_macros(compiler, NATIVE, "-Werror").stdout)
    for path in sources_in(folder):
        digest.update(os.fsencode(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return cached_file(
        digest.hexdigest(), lambda output: run_compiler(folder, [*arguments, "-o", str(output)])
    )
