"""`convloom explore`, and the table of a Pareto front."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from convloom import exploration
from convloom.cli.options import AsJson, Calibration, Jobs, ProjectPath, Scheduler, Sets, load_project
from convloom.cli.tables import make_console, make_table, print_json
from convloom.errors import FitError, ProjectError
from convloom.exploration import Exploration, SweepPoint
from convloom.exploration.grid import parse_sweep
from convloom.exploration.store import CSV_FILE, PLOT_FILE
from convloom.exploration.sweep import DEFAULT_SAMPLES
from convloom.planner.target.boards import built_in_boards
from convloom.util.tables import cell


def command(
    project: ProjectPath,
    board: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Built-in boards, board files, or `all`.")
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep", metavar="KEY=A,B", help="As in budget.dsp=25%,50%, clock_mhz=200,300 or bits=8,4/8."
        ),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(min=0, help="Name the smallest board that is this fast, and its smallest design."),
    ] = None,
    min_accuracy: Annotated[
        float | None, typer.Option(help="With --fps: top-1 in percent, or without labels the SQNR in dB.")
    ] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For the CSV and the plot, and to resume from."),
    ] = Path("exploration"),
    samples: Annotated[int, typer.Option(help="Score on at most this many samples.")] = DEFAULT_SAMPLES,
    force: Annotated[bool, typer.Option("--force", help="Replace results even if they were edited.")] = False,
    calibration: Calibration = None,
    sets: Sets = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Sweep boards, budgets, clocks and bits; show the Pareto front of speed, resources and accuracy."""
    if min_accuracy is not None and fps is None:
        raise ProjectError("--min-accuracy applies only to the answer to --fps", remedy="add --fps N")
    sweep = parse_sweep([*(f"board={names}" for names in board or ()), *(sweeps or ())])
    # A bare model has no board of its own, and needs one to load.
    is_bare = project.suffix.lower() == ".onnx"
    first_board = next(iter(built_in_boards())) if is_bare else None
    loaded = load_project(project, first_board, calibration, sets, fps or None)
    if fps is not None or is_bare:
        sweep.setdefault("board", ["all", loaded.settings.board])
    result = exploration.explore(
        loaded, sweep, output, samples=samples, jobs=jobs, scheduler=scheduler, force=force
    )
    answer, problem = None, result.problem
    if fps is not None and not problem:
        try:
            answer = result.smallest(fps, min_accuracy)
        except FitError as error:
            problem = error
    if as_json:
        print_json(result.to_json() | ({"smallest": result.row(answer)} if answer else {}))
    else:
        _show_exploration(result, answer, output)
    if problem:
        raise problem


def _show_exploration(result: Exploration, answer: SweepPoint | None, folder: Path) -> None:
    console = make_console()
    if result.front:
        _show_front(result.front)
    console.print(
        f"Of {len(result.points):,} points, {sum(point.fits for point in result.points):,} fit and "
        f"{len(result.front):,} are on the Pareto front.\n"
        "Bits are weights/activations, and the budget is in DSPs.\n"
        "Speed and resources are estimated.\n"
        f"Accuracy is simulated, on {result.samples:,} {result.accuracy_data} samples."
    )
    if result.resumed:
        console.print(f"An earlier sweep had finished {result.resumed:,} of the points.")
    console.print(f"Wrote {cell(folder / CSV_FILE)} and {cell(folder / PLOT_FILE)}.", soft_wrap=True)
    if answer:
        settings = (
            f"{answer.bits} bits, {answer.clock_mhz:g} MHz, budget.dsp={answer.dsp_budget} {answer.others}"
        )
        console.print(
            f"The smallest board that is fast enough is the {cell(answer.board)}: "
            f"{answer.frames_per_second:,.1f} frames/s and {answer.accuracy_text} with {cell(settings.rstrip())}. "
            f"The design takes {answer.dsp:,} DSPs, {answer.bram18:,} BRAM18 blocks and {answer.lut:,} LUTs.",
            style="bold",
        )


def _show_front(front: Sequence[SweepPoint]) -> None:
    has_others = any(point.others for point in front)

    def row(point: SweepPoint) -> tuple[object, ...]:
        rate = point.frames_per_second
        settings = (
            point.board,
            *([point.others] if has_others else []),
            point.bits,
            f"{point.clock_mhz:g}",
            point.dsp_budget,
        )
        resources = point.dsp, point.bram18, point.uram, point.lut
        return *settings, f"{rate:.1f}" if rate < 1000 else round(rate), *resources, point.accuracy_text

    figures = "Frames/s", "DSP", "BRAM18", "URAM", "LUT", "SQNR" if front[0].top1 is None else "Top-1"
    headings = "Board", *(["Settings"] if has_others else []), "Bits", "MHz", "Budget", *figures
    make_console().print(make_table(headings, map(row, front), text_columns=2 if has_others else 1))
