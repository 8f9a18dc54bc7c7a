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
from convloom.datasets import Dataset, read_dataset
from convloom.evaluation import Evaluation, compare
from convloom.network.importer import import_model
from convloom.planner.quantization import quantize

CLASSES = 1000
MOST_LOSS = 0.01


def measure(project: convloom.Project, pictures: list[Path]) -> Evaluation:
    settings = project.settings
    model = import_model(settings.model, settings.input, settings.outputs)
    port = model.graph.input
    assert project.calibration is not None
    quantized = quantize(model, read_dataset(project.calibration, port, settings.input).samples, settings)
    samples = np.concatenate([read_dataset(file, port, settings.input).samples for file in pictures])
    first_class = model.graph.outputs[0].shape.size - CLASSES  # TensorFlow's models start with a background
    batches = (samples[rows] for rows in quantized.graph.batches(len(samples)))
    pairs = ((quantized.run_float(batch), quantized.run_reference(batch)) for batch in batches)
    return compare(pairs, Dataset(samples, first_class + np.arange(CLASSES), "the ImageNet sample"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, metavar="PICTURES")
    parser.add_argument("projects", type=Path, metavar="PROJECT", nargs="+")
    arguments = parser.parse_args()
    pictures = sorted(arguments.pictures.glob("n*.JPEG"))
    if len(pictures) != CLASSES:
        parser.error(f"{arguments.pictures} has {len(pictures)} files named n*.JPEG, and must have {CLASSES}")
    print("| Project | Top-1 | Float | Agreement | SQNR dB | Within 1 point |\n|---|---|---|---|---|---|")
    failed = False
    for path in arguments.projects:
        result = measure(convloom.load(path), pictures)
        assert result.top1 is not None and result.float_top1 is not None
        close = round(result.float_top1 - result.top1, 6) <= MOST_LOSS
        shares = (f"{share:.1%}" for share in (result.top1, result.float_top1, result.agreement))
        cells = path.stem, *shares, f"{result.sqnr_db:.1f}", "yes" if close else "NO"
        print("|", " | ".join(cells), "|", flush=True)
        failed |= not close
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
