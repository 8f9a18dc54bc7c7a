"""Networks from timm and Ultralytics, exported as their users do. Both packages must be installed by hand."""

import importlib
import shutil
import warnings
from pathlib import Path
from typing import Any

import convloom

KV260 = {"board": "kv260", "clock_mhz": 250, "budget.dsp": 1150}
EXPORTERS: dict[str, dict[str, Any]] = {
    "torchscript": {"dynamo": False, "opset_version": 17},
    "dynamo": {"dynamo": True, "external_data": False},
}


def timm_project(name: str, exporter: str, calibration: Path, folder: Path) -> convloom.Project:
    """A name without a tag gets seeded random weights. The export is kept in `folder`."""
    timm, torch = map(importlib.import_module, ("timm", "torch"))
    path, config = folder / f"{name}.{exporter}.onnx", timm.models.get_pretrained_cfg(name)
    if not path.exists():
        torch.manual_seed(0)
        network = timm.create_model(name, pretrained="." in name).eval()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                network, (torch.zeros(1, *config.input_size),), path, verbose=False, **EXPORTERS[exporter]
            )
    pictures = {"pixels": "rgb", "divide_by": 255, "mean": config.mean, "std": config.std, "fit": "crop"}
    return _project(path, {"input": pictures, "calibration": calibration})


def yolo_project(name: str, calibration: Path, folder: Path) -> convloom.Project:
    """At 640 x 640, with random weights."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        importlib.import_module("torch").manual_seed(0)
        network = importlib.import_module("ultralytics").YOLO(f"{name}.yaml")
        shutil.move(network.export(format="onnx", imgsz=640), path)
    pictures = {"pixels": "rgb", "divide_by": 255, "fit": "letterbox"}
    return _project(path, {"input": pictures, "detect.head": "yolov8", "calibration": calibration})


def _project(path: Path, settings: dict[str, Any]) -> convloom.Project:
    return convloom.load(path, KV260 | settings)
