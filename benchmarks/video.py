"""Processor time and memory of cold builds, audit included, of stream designs on video-sized frames (Linux).

python -m benchmarks.video [ROWS COLUMNS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.processes import command
from benchmarks.tables import print_headings, print_row
from convloom import Design
from tests.support.designs import samples_for
from tests.support.onnx_models import Net

MAX_MEGABYTES = 1500
PICTURES = 4


def pointwise(net: Net) -> None:
    net.conv(net.relu(net.conv(net.input, 48, 1)), 1, 1)


def with_skip(net: Net) -> None:
    x = net.relu(net.conv(net.input, 8))
    net.conv(net.relu(net.add(x, net.conv(x, 8))), 1)


WITH_SKIP = "3x3, 3-8-8-1 channels, with a skip"
NETWORKS = {"1x1, 3-48-1 channels": (pointwise, 8), WITH_SKIP: (with_skip, 64)}


def video_project(label: str, folder: Path, rows: int = 1080, columns: int = 1920) -> Path:
    add_layers, dsps = NETWORKS[label]
    net = Net((1, 3, rows, columns))
    add_layers(net)
    np.save(folder / "data.npy", samples_for(net, PICTURES, pictures=True))
    settings = {
        "model": net.save(folder / "model.onnx").name,
        "board": "kv260",
        "calibration": "data.npy",
        "architecture": "stream",
        "budget": {"dsp": dsps},
        "input": {"pixels": "rgb", "divide_by": 255},
    }
    (path := folder / "video.yaml").write_text(yaml.safe_dump(settings))
    return path


def main(*sides: int) -> int:
    print_headings("Network | DSP budget | Cycles | `build`, s | MB")
    worst = 0.0
    for label, (_, dsps) in NETWORKS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            costs = command("build", video_project(label, folder, *sides), "-o", folder / "built")
            cycles = Design.open(folder / "built").plan["cycles_per_frame"]
        print_row(label, *(f"{figure:,.0f}" for figure in (dsps, cycles, *costs)))
        worst = max(worst, costs[1])
    return int(worst > MAX_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
