"""`convloom run`: the outputs of a built design, saved to a file."""

import json
import warnings
import zipfile
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from convloom.cli.options import DATA_HELP, Folder, Jobs, Scheduler
from convloom.compiler.design import Design, head_of, model_of, samples_of
from convloom.compiler.inputs import check_spared
from convloom.compiler.staging import built_files, write_file
from convloom.data.sources import source_files
from convloom.errors import ConvloomWarning, ProjectError
from convloom.evaluate.detection.drawing import drawings, drawn_name, is_drawing
from convloom.evaluate.detection.results import detections_in
from convloom.network.storage import npz_bytes

_RESULT_KEYS = {"image_id", "category_id", "bbox", "score"}


class RunOn(StrEnum):
    CSIM = "csim"
    RTL = "rtl"
    REFERENCE = "reference"
    FLOAT = "float"


def command(
    folder: Folder,
    data: Annotated[Path, typer.Argument(metavar="INPUT", help=DATA_HELP)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the model's outputs.")
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Save a detector's boxes, in COCO's result format."),
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save each picture with its boxes.")
    ] = None,
    on: Annotated[
        RunOn, typer.Option(help="The C++, its Verilog, the NumPy reference or the float model.")
    ] = RunOn.CSIM,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is no earlier result.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a built design on samples. Saves one array for each of the model's outputs, or a detector's boxes."""
    if not (output or boxes or draw):
        raise typer.BadParameter(
            "give -o OUT.npz, or for a detector --boxes or --draw", param_hint="'--output'"
        )
    design = Design.open(folder)
    model = model_of(design)
    head = head_of(design) if boxes or draw else None
    inputs = [*source_files(data, model.head), *built_files(design.folder)]
    foreign: list[Path] = []

    def claim(is_earlier_result: Callable[[Path], bool], *files: Path) -> None:
        check_spared(inputs, *files)
        for file in files:
            if file.is_file() and file.stat().st_size and not is_earlier_result(file):
                if not force:
                    raise ProjectError(
                        f"{file} exists, and is not the result of an earlier run",
                        remedy="choose another name, or add --force",
                    )
                foreign.append(file)

    if output:
        claim(lambda file: _contains_only(file, design.output_names), output)
    if boxes:
        claim(_lists_boxes, boxes)
    results = design.run(data, on.value, jobs=jobs, scheduler=scheduler) if output else {}
    if head:
        if output:
            found = detections_in(results, head, samples_of(design, data), model)
        else:
            found = design.detect(data, on.value, jobs=jobs, scheduler=scheduler)
        if draw:
            names = [drawn_name(found.data, row) for row in range(len(found.boxes))]
            claim(is_drawing, *(draw / name for name in names))
            for name, content in drawings(found, model):
                write_file(draw / name, content)
            print(f"Wrote {len(names):,} pictures to {draw}")
        if boxes:
            write_file(boxes, json.dumps(listed := found.to_json()).encode())
            print(f"Wrote {boxes}: {len(listed):,} boxes in {len(found.boxes):,} pictures")
    if output:
        write_file(output, npz_bytes(results))
        print(f"Wrote {output}: " + ", ".join(f"{name!r} {values.shape}" for name, values in results.items()))
    for file in foreign:
        warnings.warn(f"gave up what {file} held", ConvloomWarning, stacklevel=1)


def _lists_boxes(path: Path) -> bool:
    try:
        listed = json.loads(path.read_bytes())
        return isinstance(listed, list) and all(each.keys() == _RESULT_KEYS for each in listed)
    except (OSError, ValueError, AttributeError, RecursionError):
        return False


def _contains_only(path: Path, arrays: tuple[str, ...]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) == {f"{name}.npy" for name in arrays}
    except (OSError, zipfile.BadZipFile):
        return False
