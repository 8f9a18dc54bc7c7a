"""`convloom eval`, and the tables of accuracy."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from convloom.cli.options import DATA_HELP, AsJson, Folder, Jobs, Scheduler
from convloom.cli.tables import make_console, make_table, print_json
from convloom.compiler.design import Design
from convloom.evaluate.evaluation import accuracy_rows
from convloom.evaluate.layer_errors import LayerErrors


class EvalOn(StrEnum):
    CSIM = "csim"
    RTL = "rtl"
    REFERENCE = "reference"


def command(
    folder: Folder,
    data: Annotated[
        Path | None, typer.Argument(help=f"{DATA_HELP} Default: the project's evaluation data.")
    ] = None,
    on: Annotated[
        EvalOn, typer.Option(help="The C++, its Verilog or the NumPy reference, which give equal results.")
    ] = EvalOn.CSIM,
    layers: Annotated[bool, typer.Option("--layers", help="Add each layer's error and saturation.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Accuracy beside the float model."""
    design = Design.open(folder)
    result = design.evaluate(data, on.value, jobs=jobs, scheduler=scheduler)
    errors = design.layer_errors(data) if layers else None
    if as_json:
        print_json(result.to_json() | (errors.to_json() if errors else {}))
    else:
        headings = f"Simulated ({on.value})", f"{result.samples:,} samples"
        make_console().print(make_table(headings, accuracy_rows(result)))
        if errors:
            _show_layer_errors(errors)


def _show_layer_errors(errors: LayerErrors) -> None:
    console = make_console()
    console.print(make_table(*errors.table()))
    console.print(errors.conclusion(), style="bold", soft_wrap=True)
