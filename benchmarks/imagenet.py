"""Top-1 of the integer reference beside the float model, which is fed the same frames.

python -m benchmarks.imagenet [--held-out] PICTURES PROJECT...

PICTURES is a clone of github.com/EliSchwartz/imagenet-sample-images: one picture for each class, named by its
WordNet id. They are probably training pictures, so the figures serve only to compare with float.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import convloom
from benchmarks.scoring import quantized, scored
from benchmarks.tables import print_headings, print_row
from convloom.data import Dataset, open_samples
from convloom.evaluate.evaluation import Evaluation
from convloom.network.quantized_model import QuantizedModel

CLASSES = 1000
MAX_LOSS = 0.01
MAX_HELD_OUT_LOSS = 0.02
_CALIBRATED = np.ceil(np.arange(64) * CLASSES / 64).astype(int)


def sample_pictures(folder: str) -> list[Path]:
    pictures = sorted(Path(folder).glob("n*.JPEG"))
    if len(pictures) != CLASSES:
        raise argparse.ArgumentTypeError(
            f"{folder} has {len(pictures)} files named n*.JPEG, and must have {CLASSES}"
        )
    return pictures


def calibration_folder(pictures: list[Path], folder: Path) -> Path:
    """Makes `folder`, with a copy of 64 of the pictures, evenly spread, for a project's `calibration`."""
    folder.mkdir(parents=True, exist_ok=True)
    for place in _CALIBRATED:
        shutil.copyfile(pictures[place], folder / pictures[place].name)
    return folder


def measure(project: convloom.Project, pictures: list[Path]) -> Evaluation:
    return _scored_on(quantized(project), pictures, list(range(CLASSES)))


def measure_held_out(model: QuantizedModel, pictures: list[Path]) -> Evaluation:
    """On the pictures that `calibration_folder` leaves out."""
    return _scored_on(model, pictures, np.setdiff1d(np.arange(CLASSES), _CALIBRATED).tolist())


def loss(result: Evaluation) -> float:
    assert result.top1 is not None and result.float_top1 is not None
    return round(result.float_top1 - result.top1, 6)


def _scored_on(model: QuantizedModel, pictures: list[Path], classes: list[int]) -> Evaluation:
    samples = np.concatenate(
        [open_samples(pictures[each], model.model_input, model.input).load().samples for each in classes]
    )
    first_class = model.graph.outputs[0].shape.size - CLASSES  # TensorFlow's models start with a background
    return scored(model, Dataset(samples, first_class + np.array(classes), "the ImageNet sample"))


def _calibrated_apart(path: Path, pictures: list[Path]) -> QuantizedModel:
    with tempfile.TemporaryDirectory() as scratch:
        return quantized(convloom.load(path, {"calibration": calibration_folder(pictures, Path(scratch))}))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--held-out", action="store_true", help="calibrate on 64 pictures, and score the rest"
    )
    parser.add_argument("pictures", type=sample_pictures, metavar="PICTURES")
    parser.add_argument("projects", type=Path, metavar="PROJECT", nargs="+")
    arguments = parser.parse_args()
    pictures, limit = arguments.pictures, MAX_HELD_OUT_LOSS if arguments.held_out else MAX_LOSS
    print_headings(f"Project | Top-1 | Float | Agreement | SQNR dB | Loses at most {limit:.0%}")
    failed = False
    for path in arguments.projects:
        if arguments.held_out:
            result = measure_held_out(_calibrated_apart(path, pictures), pictures)
        else:
            result = measure(convloom.load(path), pictures)
        close = loss(result) <= limit
        shares = (f"{share:.1%}" for share in (result.top1, result.float_top1, result.agreement))
        print_row(path.stem, *shares, f"{result.sqnr_db:.1f}", "yes" if close else "NO")
        failed |= not close
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
