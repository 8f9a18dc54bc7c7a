"""The command line: each command is a module. Results go to stdout; progress, warnings and errors to stderr."""

import errno
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module, metadata
from pathlib import Path
from typing import Annotated

import typer

from convloom.errors import ConvloomError, ConvloomWarning, ProjectError, ToolError

_COMMANDS = "init", "plan", "build", "run", "eval", "audit", "rtl", "synth", "explore", "boards"


def make_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """If the arguments start with a command, only that one is loaded."""
    app = typer.Typer(
        help="Compile a trained CNN from ONNX to a planned, bit-exact Vitis HLS accelerator.",
        epilog="Exit codes: 0 done, 1 a check failed, 2 bad input, 3 does not fit.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"convloom {metadata.version('convloom')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _out_of_memory(error: BaseException | None) -> ToolError | None:
    """Whatever else it has since been taken for. onnxruntime has no type for it."""
    if error is None:
        return None
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (
            not isinstance(error, ConvloomError)
            and re.search("bad_alloc|Failed to allocate memory", str(error))
        )
    ):
        return ToolError(
            "out of memory",
            cause=str(error),
            remedy="use fewer or smaller samples, or fewer --jobs; or allow more memory (see `ulimit -v`)",
        )
    return _out_of_memory(error.__cause__)


def _check_current_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError as error:
        raise ProjectError(
            "the current folder was removed, or replaced by a build", remedy='enter it again: cd "$PWD"'
        ) from error


def main(arguments: list[str] | None = None) -> None:
    app = make_app(sys.argv[1:] if arguments is None else arguments)
    # As an exception, so that scratch folders are removed and a vendor tool is stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with warnings.catch_warnings(action="always", category=ConvloomWarning):
        warnings.showwarning = _show_warning
        try:
            _check_current_folder()
            app(arguments, prog_name="convloom")
        except Exception as error:
            if not isinstance(shown := _out_of_memory(error) or error, ConvloomError):
                raise
            print(f"error: {shown}", file=sys.stderr)
            sys.exit(shown.exit_code)
