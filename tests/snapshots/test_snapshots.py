"""The generated files of small designs, pinned, so that a change shows what it does to them and a refactor that it
does nothing. `pytest tests/snapshots --update-snapshots` writes them again.

Calibration may differ in the last bit between processors, so each design starts from the integer graph in graphs/.
Delete one of those, and the update quantizes it again.
"""

import hashlib
import io
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest

import convloom
from convloom.codegen.qdq import quantized_onnx
from convloom.codegen.render import render
from convloom.host.runtime.deployment import host_files
from convloom.network.quantized import code_range
from convloom.network.storage import load_model, model_files
from convloom.planner import planning
from tests.support.designs import every_kernel, narrow_and_branching, project_for
from tests.support.detectors import camera_detector
from tests.support.engines import every_pass, transformer_block
from tests.support.environment import ROOT
from tests.support.one_stage import laid_out_ports, sequenced
from tests.support.onnx_models import Net
from tests.support.quantized_models import qonnx, with_a_dead_channel
from tests.support.spilling import spilling_engine

HERE = Path(__file__).parent
COPIED = {path.read_bytes() for top in ("hls_templates", "host") for path in (ROOT / top).rglob("*.[hcp]*")}
DIGEST_ONLY = re.compile(r"hls/tables/.*|.*\.(bin|npy)")


def small(**overrides):
    def project(folder):
        net = Net((1, 2, 4, 4), seed=5)
        net.dense(net.flatten(net.relu(net.conv(net.input, 3))), 4)
        return project_for(net, folder, {"budget.dsp": 8} | overrides)

    return project


def came_quantized(folder):
    with_a_dead_channel(qonnx).save(folder / "model.onnx")
    return convloom.load(folder / "model.onnx", {"board": "kv260", "architecture": "stream", "budget.dsp": 8})


DESIGNS = {
    "stream_zynq_ultrascale": every_kernel,
    "stream_narrow": narrow_and_branching,
    "stream_came_quantized": came_quantized,
    "stream_axis_zynq7": small(board="pynq-z2", interface="axis"),
    "stream_alveo": small(board="u250"),
    "stream_no_processor": small(board="vc707"),
    "stream_logic": small(optimize="latency", **{"quantization.weight_bits": 2}),
    "stream_logic_ports": laid_out_ports,
    "stream_sequencer": sequenced,
    "tiled_zynq_ultrascale": every_pass,
    "tiled_transformer": transformer_block,
    "tiled_zynq7": spilling_engine,
    "stream_camera": camera_detector("stream", "yolox"),
    "tiled_camera": camera_detector("tiled", "yolov8"),
}


def planned(name, folder, update):
    project, stored = DESIGNS[name](folder), HERE / "graphs" / name
    if update and not stored.exists():
        files = model_files(convloom.plan(project).model)
        stored.mkdir(parents=True)
        for file, content in files.items():
            (stored / file).write_bytes(content)
    with mock.patch.object(planning, "integer_model", return_value=load_model(stored)):
        return convloom.plan(project)


def generated_files(plan):
    graph = plan.model.graph
    low, high = code_range(plan.model.encodings[graph.input.tensor].bits)
    codes = np.full((1, *plan.model.frame_shape), (low + high) // 3, np.int32)
    files = render(plan, "snapshot", len(codes))
    files |= host_files(plan, files, codes, plan.model.run_frames(codes))
    return files | {
        "plan.json": json.dumps(plan.to_json()).encode(),
        "quantized.onnx": quantized_onnx(plan.model),
    }


def digest(content):
    return f"{len(content)} bytes, SHA-256 {hashlib.sha256(content).hexdigest()[:16]}"


def shown(name, content):
    if content in COPIED or name == "host/driver.py":
        return "a copy"
    if name.endswith(".onnx"):
        return digest(onnx.load_from_string(content).graph.SerializeToString())
    if name.endswith(".npz"):
        return digest(
            b"".join(key.encode() + each.tobytes() for key, each in np.load(io.BytesIO(content)).items())
        )
    if name.endswith(".json"):  # a line for each entry of a list
        return re.sub(r"(?<=}), (?={)", ",\n", json.dumps(json.loads(content)))
    return digest(content) if DIGEST_ONLY.fullmatch(name) else content.decode().rstrip()


def snapshot(files):
    text = "".join(f"==> {name}\n{shown(name, files[name])}\n" for name in sorted(files))
    # It follows from every byte of the copied kernels, comments included.
    return text.replace(json.loads(files["host/design.json"])["build_id"], "<build>")


@pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")
@pytest.mark.parametrize("name", DESIGNS)
def test_the_generated_files_are_as_pinned(name, tmp_path, pytestconfig):
    update, pinned = pytestconfig.getoption("--update-snapshots"), HERE / f"{name}.txt"
    text = snapshot(generated_files(planned(name, tmp_path, update)))
    if update:
        pinned.write_text(text)
    assert text.splitlines() == pinned.read_text().splitlines()


def test_the_snapshots_call_every_kernel():
    headers = "".join(path.read_text() for path in (ROOT / "hls_templates").rglob("*.hpp"))
    kernels = set(re.findall(r"void (\w+)\([^{]*{\n#pragma HLS inline off", headers))
    called = set(
        re.findall(r"^  (\w+)<", "".join(path.read_text() for path in HERE.glob("*.txt")), re.MULTILINE)
    )
    assert len(kernels) > 20 and kernels <= called
