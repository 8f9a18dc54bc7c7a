"""The tool's own processor time, beside hls4ml's and an earlier commit's in the same run (Linux).

python -m benchmarks.tool_time [ROW ...] [--resnet50 PROJECT] [--hls4ml VENV]

PROJECT is a project file for timm's ResNet-50. VENV is made if it does not exist. Without a ROW it measures all.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # every time is for one core

import argparse
import compileall
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import convloom
from benchmarks import SHARED
from benchmarks.processes import command
from benchmarks.tables import print_headings, print_row
from benchmarks.video import MAX_MEGABYTES, WITH_SKIP, video_project

BASELINE = "4c51177"
ROWS = "csim", "resnet8", "resnet50", "yolox", "1080p"
ROOT = Path(__file__).parents[1]
PACKAGES = "convloom", "planner", "codegen", "host", "hls_templates"
HLS4ML_PACKAGES = "hls4ml==1.3.1", "keras>=3", "torch==2.13.0"
RESNET8, PICTURES = SHARED / "cases/resnet8.yaml", SHARED / "data/cifar10_test_1000.npz"
YOLOX = SHARED / "cases/detection/yolox_nano.yaml"
TIMES_HLS4ML = 80
ROUNDS = 5  # of the short measurements
HLS4ML_FRAMES, OWN_FRAMES = 12, 600  # in a round


@contextmanager
def hls4ml(venv: Path, folder: Path) -> Iterator[Callable[[int], dict[str, Any]]]:
    """Gives a function that has it simulate so many of ResNet-8's pictures."""
    python = venv.absolute() / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *HLS4ML_PACKAGES], check=True)
    script, model = Path(__file__).with_name("hls4ml_resnet8.py"), SHARED / "models/mlperf_resnet8.h5"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [python, "-P", script, model, PICTURES, folder], stdin=pipe, stdout=pipe, text=True
    ) as peer:

        def simulate(count: int) -> dict[str, Any]:
            assert peer.stdout
            print(count, file=peer.stdin, flush=True)
            return dict(json.loads(peer.stdout.readline() or sys.exit("hls4ml failed")))

        yield simulate


def row(work: str, ours: str, theirs: str, ratio: str, goal: str, met: bool) -> bool:
    print_row(work, ours, theirs, ratio, goal if met else f"{goal}: MISSED")
    return met


def simulation(venv: Path, scratch: Path) -> bool:
    design = convloom.build(convloom.load(RESNET8), scratch / "resnet8")
    pictures = np.load(PICTURES)["images"][:OWN_FRAMES]

    def own_rate() -> float:
        start = time.process_time()
        design.run(pictures, "csim", jobs=1)
        return len(pictures) / (time.process_time() - start)

    with hls4ml(venv, scratch / "hls4ml") as simulate:
        rounds = [(simulate(HLS4ML_FRAMES)["frames_per_second"], own_rate()) for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    figures = f"{ours:,.0f} frames/s", f"hls4ml: {theirs:.1f} frames/s", f"{ours / theirs:.0f}"
    return row("ResNet-8 C simulation", *figures, f"at least {TIMES_HLS4ML}", ours >= TIMES_HLS4ML * theirs)


def trees(scratch: Path) -> tuple[Path, Path]:
    """Today's sources and the baseline's, both byte-compiled as an installed package is."""
    own, earlier = scratch / "own", scratch / BASELINE
    for name in PACKAGES:
        shutil.copytree(ROOT / name, own / name, symlinks=True)
    subprocess.run(
        ["git", "archive", "-o", scratch / "earlier.tar", BASELINE, *PACKAGES], cwd=ROOT, check=True
    )
    shutil.unpack_archive(scratch / "earlier.tar", earlier)
    for tree in (own, earlier):
        compileall.compile_dir(tree, quiet=1)
    return own, earlier


def without_detection(path: Path, scratch: Path) -> Path:
    """The baseline has no `detect` and no letterbox. It compares the raw outputs, on the same pictures stretched."""
    settings = yaml.safe_load(path.read_text())
    del settings["detect"], settings["input"]["fit"]
    settings |= {key: str(path.parent / settings[key]) for key in ("model", "calibration", "evaluation")}
    (copy := scratch / path.name).write_text(yaml.safe_dump(settings))
    return copy


def plan(label: str, project: Path, both: tuple[Path, Path], divisor: int, rounds: int) -> bool:
    times = [[command("plan", project, tree=tree)[0] for tree in both] for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    figures = f"{ours:.1f} s", f"{BASELINE}: {theirs:.1f} s", f"{ours / theirs:.2f}"
    return row(f"Cold `plan` of {label}", *figures, f"at most 1/{divisor}", ours <= theirs / divisor)


def build(label: str, projects: tuple[Path, Path], both: tuple[Path, Path]) -> bool:
    (ours, megabytes), (theirs, _) = (
        command("build", project, "-o", tree / "built" / project.stem, tree=tree)
        for project, tree in zip(projects, both, strict=True)
    )
    figures = f"{ours:.0f} s, {megabytes:,.0f} MB", f"{BASELINE}: {theirs:.0f} s", f"{ours / theirs:.2f}"
    met = ours <= theirs / 3 and megabytes <= MAX_MEGABYTES
    return row(f"Cold `build` of {label}", *figures, f"at most 1/3, and {MAX_MEGABYTES:,} MB", met)


def main(scratch: Path) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--resnet50", type=Path, metavar="PROJECT")
    parser.add_argument("--hls4ml", type=Path, metavar="VENV", default=Path("out/hls4ml"))
    options = parser.parse_args()
    wanted = options.rows or ROWS
    if unknown := set(wanted) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    if "resnet50" in wanted and not options.resnet50:
        parser.error("the row resnet50 needs --resnet50")
    os.environ["CONVLOOM_CACHE"] = str(scratch / "cache")
    both = trees(scratch)
    measures: dict[str, Callable[[], bool]] = {
        "csim": lambda: simulation(options.hls4ml, scratch),
        "resnet8": lambda: plan("ResNet-8", RESNET8, both, 2, ROUNDS),
        "resnet50": lambda: plan("ResNet-50", options.resnet50, both, 3, 1),
        "yolox": lambda: build("YOLOX-Nano", (YOLOX, without_detection(YOLOX, scratch)), both),
        "1080p": lambda: build(
            "a 1080p stream design", (video := video_project(WITH_SKIP, scratch), video), both
        ),
    }
    print_headings("Work | Convloom | Beside it | Ratio | Goal")
    met = [measures[name]() for name in wanted]
    return int(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
