"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from convloom.config.project import Project, load

ProjectPath = Annotated[
    Path, typer.Argument(metavar="PROJECT", help="A project file, its folder, or an .onnx model.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A built folder.")]
BoardName = Annotated[str | None, typer.Option("--board", help="A built-in board, or a board file.")]
Calibration = Annotated[Path | None, typer.Option("--calibration", help="Sample inputs to quantize from.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in budget.dsp=600.")
]
Fps = Annotated[
    float | None,
    typer.Option("--fps", metavar="N", help="The smallest design that reaches this many frames/s."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", help="Worker processes. Default: one per core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
DATA_HELP = "An .npz or .npy file, a picture, or a folder of pictures."


def load_project(
    path: Path, board: str | None, calibration: Path | None, sets: list[str] | None, fps: float | None = None
) -> Project:
    given = {
        "board": board,
        "calibration": calibration,
        "optimize": None if fps is None else "area",
        "min_fps": fps,
    }
    named = {key: value for key, value in given.items() if value is not None}
    return load(path, [named, *(sets or ())])
