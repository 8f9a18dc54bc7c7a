"""The built folders that tests share. Each is built when a test first asks for it, once for all workers."""

import fcntl
import warnings
from collections.abc import Mapping

import convloom
from tests.support.designs import every_kernel, narrow_and_branching, project_for, two_heads
from tests.support.detectors import camera_detector
from tests.support.engines import every_pass, transformer_block
from tests.support.environment import ROOT
from tests.support.one_stage import binary, laid_out, laid_out_ports, sequenced
from tests.support.residual import residual_block
from tests.support.spilling import spilling_engine

COMMITTED = sorted(path.parent.name for path in ROOT.glob("projects/*/model.onnx"))


def _committed(name, overrides=None):
    return lambda _: convloom.load(ROOT / "projects" / name, overrides)


def _two_heads(overrides):
    def project(folder):
        net, outputs = two_heads()
        return project_for(net, folder, {"budget.dsp": 12} | overrides, outputs=outputs)

    return project


_WITH_A_HOST_TAIL = {
    "axis": _two_heads({"board": "pynq-z2", "interface": "axis"}),
    "alveo": _two_heads({"board": "u250"}),
    "tiled_alveo": _two_heads({"board": "u250", "architecture": "tiled", "budget.dsp": 40}),
}
PROJECTS = {
    "laid_out": laid_out,
    "laid_out_ports": laid_out_ports,
    "binary": binary,
    "sequenced": sequenced,
    **{name: _committed(name) for name in COMMITTED},
    "tiled": _committed("fashion_resnet", {"architecture": "tiled"}),
    "every_kernel": every_kernel,
    "narrow_and_branching": narrow_and_branching,
    "residual": residual_block,
    "every_pass": every_pass,
    "transformer": transformer_block,
    "spilling": spilling_engine,
    "stream_detector": camera_detector("stream", "yolox"),
    "tiled_detector": camera_detector("tiled", "yolov8"),
    **_WITH_A_HOST_TAIL,
}


class Examples(Mapping):
    """Ask for a folder before patching anything, and copy it before editing it."""

    def __init__(self, folder):
        self._folder = folder

    def __iter__(self):
        return iter(PROJECTS)

    def __len__(self):
        return len(PROJECTS)

    def __getitem__(self, name):
        make_project, folder = PROJECTS[name], self._folder / name
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "built").exists():
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    convloom.build(make_project(folder), folder / "built")
                warned = any("needs onnxruntime on the board, for Cos" in str(one.message) for one in caught)
                assert warned == (name in _WITH_A_HOST_TAIL)
        return folder / "built"
