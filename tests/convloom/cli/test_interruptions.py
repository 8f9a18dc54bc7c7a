"""Ctrl-C and a lack of memory end a command without a traceback."""

import errno
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from onnx import TensorProto, helper

from convloom.errors import ModelError
from convloom.network.runtime import open_session
from tests.support.environment import ROOT

# The installed program, with Ctrl-C pressed as it begins to load one library.
INTERRUPTED = """
import pkgutil, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
entry, library = sys.argv[1:]
sys.argv[1:] = ["plan"]
sys.addaudithook(lambda event, what: event == "import" and what[0] == library and signal.raise_signal(2))
pkgutil.resolve_name(entry)()
"""


@pytest.mark.parametrize("library", ["typer", "numpy", "onnx"])
def test_ctrl_c_during_start_up_is_quiet(library):
    entry = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["convloom"]
    result = subprocess.run([sys.executable, "-c", INTERRUPTED, entry, library], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (128 + signal.SIGINT, b"", b"")


def in_numpy():
    np.empty(1 << 60, np.uint8)


def in_the_system():
    raise OSError(errno.ENOMEM, "Cannot allocate memory")


def in_onnxruntime():
    shape = helper.make_tensor_value_info("shape", TensorProto.INT64, [1])
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None])
    graph = helper.make_graph([helper.make_node("ConstantOfShape", ["shape"], ["y"])], "g", [shape], [result])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    try:
        open_session(model.SerializeToString()).run(None, {"shape": np.array([1 << 58])})
    except Exception as error:
        raise ModelError("it does not run in onnxruntime", remedy="export it again") from error


@pytest.mark.parametrize("exhaust", [in_numpy, in_the_system, in_onnxruntime])
def test_a_lack_of_memory_is_one_error(run, monkeypatch, exhaust):
    monkeypatch.setattr("convloom.cli.plan.plan", lambda _: exhaust())
    code, out, err = run("plan", ROOT / "projects/fashion_resnet")
    assert (code, out, err.splitlines()[0], "--jobs" in err) == (2, "", "error: out of memory", True)
