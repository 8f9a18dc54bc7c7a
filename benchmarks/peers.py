"""The reference and C simulation beside hls4ml and onnxruntime.

python -m benchmarks.peers RESNET18 [--hls4ml VENV]

RESNET18 is the folder that projects/resnet18_camera/prepare.py wrote. VENV is made if it does not exist.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # every time is for one core

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization

import convloom
from benchmarks import SHARED
from benchmarks.engine import networks
from benchmarks.processes import command
from benchmarks.tables import print_headings, print_row
from benchmarks.tool_time import PICTURES, hls4ml
from convloom.compiler.design import MODEL_FOLDER
from convloom.data import open_samples
from convloom.evaluate.running import Engine
from convloom.network.storage import load_model

RESNET18_FRAMES = 16
RUNS = 3


def rate(work: Callable[[], object], frames: int) -> float:
    """Frames for each second of processor time: the median of a few runs."""
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return frames / float(np.median(seconds))


def our_rate(folder: Path, pictures: Any, on: Engine) -> float:
    design = convloom.Design.open(folder)
    return rate(lambda: design.run(pictures, on, jobs=1), len(pictures))


def onnxruntime_rate(folder: Path, project: convloom.Project, pictures: Any) -> float:
    """Its own static quantization of the same float model, on the same calibration data."""
    model = load_model(folder / MODEL_FOLDER)

    def feeds(source: Any) -> list[dict[str, Any]]:
        samples = open_samples(source, model.model_input, model.input).load().samples
        return [{model.model_input.name: sample} for sample in model.float_input(samples)]

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        waiting = iter(feeds(project.calibration))

        def get_next(self) -> dict[str, Any] | None:
            return next(self.waiting, None)

    target, kinds = folder.with_suffix(".int8.onnx"), quantization.QuantType
    quantization.quant_pre_process(folder / MODEL_FOLDER / "float.onnx", target, skip_symbolic_shape=True)
    quantization.quantize_static(target, target, Reader(), per_channel=True, activation_type=kinds.QUInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, inputs = onnxruntime.InferenceSession(target, options), feeds(pictures)
    return rate(lambda: [session.run(None, feed) for feed in inputs], len(inputs))


def timing(label: str, ours: float, goal: str, met: bool, peers: str) -> bool:
    print_row(label, f"{ours:,.1f}", goal + ("" if met else "; MISSED"), peers)
    return met


def resnet8_simulation(venv: Path, scratch: Path) -> list[bool]:
    pictures = np.load(PICTURES)["images"]
    with hls4ml(venv, scratch / "hls4ml") as simulate:
        peer = simulate(len(pictures))
    peer_seconds, theirs = peer["seconds"], peer["frames_per_second"]
    path, built, cache = SHARED / "cases/resnet8.yaml", scratch / "resnet8", scratch / "cache"
    seconds = command("build", path, "-o", built, cache=cache)[0]
    seconds += command("eval", built, PICTURES, "--jobs", 1, cache=cache)[0]
    ours, integer = (
        our_rate(built, pictures, "reference"),
        onnxruntime_rate(built, convloom.load(path), pictures),
    )
    peers = f"hls4ml: {theirs:.1f}, so {ours / theirs:.0f} times; onnxruntime int8: {integer:,.0f}"
    met = [timing("ResNet-8 reference, frames/s", ours, "100 times hls4ml", ours >= 100 * theirs, peers)]
    top1 = convloom.Design.open(built).evaluate(PICTURES, "reference", jobs=1).top1
    label = f"ResNet-8 from its file to 1,000 frames scored (top-1 {top1:.1%}), cold, s"
    peers = f"hls4ml {peer['version']}: {peer_seconds:.0f} (top-1 {peer['top1']:.1%})"
    return [*met, timing(label, seconds, "a fifth of hls4ml's", seconds <= peer_seconds / 5, peers)]


def resnet18_simulation(resnet18: Path, built: Path) -> list[bool]:
    project = convloom.load(resnet18, networks(resnet18)["ResNet-18"].overrides)
    convloom.build(project, built)
    pictures = np.random.default_rng(0).integers(0, 256, (RESNET18_FRAMES, 224, 224, 3), np.uint8)
    peers = f"onnxruntime int8: {onnxruntime_rate(built, project, pictures):,.0f}"
    simulated, reference = our_rate(built, pictures[:4], "csim"), our_rate(built, pictures, "reference")
    return [
        timing("ResNet-18 C simulation, frames/s", simulated, "1", simulated >= 1, peers),
        timing("ResNet-18 reference, frames/s", reference, "5", reference >= 5, peers),
    ]


def main(scratch: Path) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("resnet18", type=Path, metavar="RESNET18")
    parser.add_argument("--hls4ml", type=Path, metavar="VENV", default=Path("out/hls4ml"))
    options = parser.parse_args()
    os.environ["CONVLOOM_CACHE"] = str(scratch / "cache")
    logging.disable(logging.WARNING)  # onnxruntime's advice
    print_headings("On one core | Convloom | Goal | Peers, in the same run")
    met = resnet8_simulation(options.hls4ml.absolute(), scratch)
    met += resnet18_simulation(options.resnet18, scratch / "resnet18")
    return int(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
