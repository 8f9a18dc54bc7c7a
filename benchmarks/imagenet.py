"""Top-1 of the integer reference beside the float model, which is fed the same frames.

python -m benchmarks.imagenet PICTURES PROJECT...

PICTURES is a clone of github.com/EliSchwartz/imagenet-sample-images: one picture for each class, named by its
WordNet id. They are probably training pictures, so the figures serve only to compare with float.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import convloom
from benchmarks.scoring import quantized, scored
from benchmarks.tables import print_headings, print_row
from convloom.data import Dataset, open_samples
from convloom.evaluate.evaluation import Evaluation

CLASSES = 1000
MAX_LOSS = 0.01


def sample_pictures(folder: str) -> list[Path]:
    pictures = sorted(Path(folder).glob("n*.JPEG"))
    if len(pictures) != CLASSES:
        raise argparse.ArgumentTypeError(
            f"{folder} has {len(pictures)} files named n*.JPEG, and must have {CLASSES}"
        )
    return pictures


def measure(project: convloom.Project, pictures: list[Path]) -> Evaluation:
    model = quantized(project)
    samples = np.concatenate(
        [open_samples(file, model.model_input, model.input).load().samples for file in pictures]
    )
    first_class = model.graph.outputs[0].shape.size - CLASSES  # TensorFlow's models start with a background
    return scored(model, Dataset(samples, first_class + np.arange(CLASSES), "the ImageNet sample"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=sample_pictures, metavar="PICTURES")
    parser.add_argument("projects", type=Path, metavar="PROJECT", nargs="+")
    arguments = parser.parse_args()
    print_headings("Project | Top-1 | Float | Agreement | SQNR dB | Within 1 point")
    failed = False
    for path in arguments.projects:
        result = measure(convloom.load(path), arguments.pictures)
        assert result.top1 is not None and result.float_top1 is not None
        close = round(result.float_top1 - result.top1, 6) <= MAX_LOSS
        shares = (f"{share:.1%}" for share in (result.top1, result.float_top1, result.agreement))
        print_row(path.stem, *shares, f"{result.sqnr_db:.1f}", "yes" if close else "NO")
        failed |= not close
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
