"""`convloom build`, and its summary."""

from pathlib import Path
from typing import Annotated

import typer

from convloom.cli.audit import show_beside_plan
from convloom.cli.options import BoardName, Calibration, Fps, ProjectPath, Sets, load_project
from convloom.cli.plan import show_plan
from convloom.cli.tables import make_console
from convloom.compiler.build import Build, run_build
from convloom.evaluate.evaluation import accuracy_rows
from convloom.util.tables import cell


def command(
    project: ProjectPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    board: BoardName = None,
    calibration: Calibration = None,
    sets: Sets = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace a built folder even if it was edited, naming what is lost."),
    ] = False,
    hardware: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD",
            help="A built folder whose engine, and so its bitstream, is kept.",
        ),
    ] = None,
    fps: Fps = None,
) -> None:
    """Plan, render the HLS project, compile it, compare it with NumPy and audit it."""
    loaded = load_project(project, board, calibration, sets, fps)
    _show_build(run_build(loaded, output, force=force, hardware=hardware), output)


def _show_build(build: Build, folder: Path) -> None:
    show_plan(build.plan)
    console = make_console()
    accuracy = ", ".join(f"{label} {value}" for label, value in accuracy_rows(build.accuracy))
    show_beside_plan(build.audit, build.design.plan)
    console.print("The audit passes.")
    console.print(f"C simulation equals the NumPy reference bit for bit on {build.test_frames} frames.")
    console.print(f"Simulated on {build.accuracy.samples:,} {build.accuracy_data} samples: {accuracy}.")
    if build.file_comparison:
        console.print(f"The design {build.file_comparison.summary}.")
    if reused := build.reused:
        bitstream = "is copied to host/" if reused.bitstream else "serves this folder too, once it is made"
        console.print(f"The sources equal those of {cell(reused.folder)}, whose bitstream {bitstream}.")
    console.print(f"Built {cell(folder)}. Its README.md has the next steps.", style="bold")
