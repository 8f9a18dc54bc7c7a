"""The tiled engine from end to end. benchmarks/random_designs.py runs many more random ones."""

import itertools
import re
import shutil

import pytest

import convloom
from convloom.compiler.crosscheck import disagreements
from tests.support.designs import make_csim, project_for
from tests.support.engines import check_engine, every_pass, on_cramped_engine
from tests.support.onnx_models import Net

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:accuracy has collapsed", "ignore:.*calibration"),
]


@pytest.mark.parametrize(
    "seed", [*range(3, 9), 34]
)  # 34 can fuse an Eltwise layer into one with partial sums
def test_a_random_engine_is_exact_and_keeps_its_plan(tmp_path, seed):
    assert check_engine(seed, tmp_path) == []


@pytest.mark.parametrize("join", [Net.add, Net.multiply, Net.maximum])
def test_no_branch_goes_to_external_memory(tmp_path, join):
    net = Net((1, 16, 64, 64))
    x = net.input
    branches = net.clip(net.conv(x, 16), -1, 1), net.max_pool(x, 3, stride=1, pads=1), net.batch_norm(x), x
    join(net, *branches)
    overrides = {"architecture": "tiled", "budget": {"dsp": 100, "bram18": 48, "uram": 0}}
    design = convloom.build(project_for(net, tmp_path, overrides), tmp_path / "built")
    maps = design.plan["engine"]["memories"]["maps"]
    assert maps["bram18"] * 18 * 1024 // 8 < 16 * 64 * 64
    written = sum(port.bytes_written for port in design.audit().ports)
    assert written == 16 * 64 * 64 * 2  # an output has 16 bits


def differences_from_plan(net, folder, overrides, outputs=None):
    project = project_for(net, folder, {"architecture": "tiled"} | overrides, outputs=outputs)
    design = convloom.build(project, folder / "built")
    return disagreements(design.audit(), design.plan)


def test_a_pass_with_little_work_stores_while_it_loads(tmp_path):
    net = Net((1, 16, 64, 64))
    net.conv(net.input, 16, 1, name="light")
    assert differences_from_plan(net, tmp_path, {"layers.light.tile.rows": 16}) == []


def test_the_writer_holds_up_a_pass_whose_pixel_lanes_idle(tmp_path):
    """A shuffle's positions have one pixel each, so the FIFO before a narrow bus holds few words."""
    net = Net((1, 8, 8, 16))
    x = net.conv(net.input, 32)
    outputs = [net.op("DepthToSpace", x, blocksize=2), net.conv(net.conv(x, 32), 8, 1)]
    assert differences_from_plan(net, tmp_path, {"board": "zc706"}, outputs) == []


def test_an_array_may_idle_while_its_sums_drain(tmp_path):
    net = Net((1, 8))
    net.dense(net.input, 3)
    assert (
        convloom.build(project_for(net, tmp_path, {"architecture": "tiled"}), tmp_path / "built")
        .audit()
        .passed
    )


def absent_parts(folder):
    sizes = (folder / "hls/sizes.hpp").read_text()
    optional = sizes[sizes.index("built only if") : sizes.index("// The schedule. ")]
    return set(re.findall(r"(\w+) = false", optional))


def test_every_kind_of_pass_under_sanitizers_and_the_vendors_types(tmp_path, amd_headers, examples):
    with on_cramped_engine(0):
        design = convloom.build(every_pass(tmp_path), tmp_path / "built")
    folders = (
        design.folder,
        *(shutil.copytree(examples[name], tmp_path / name) for name in ("tiled_detector", "transformer")),
    )
    assert absent_parts(folders[0]) and not set.intersection(*map(absent_parts, folders))
    for folder, variable in itertools.product(folders, ("SANITIZE=1", f"HLS_INCLUDE={amd_headers}")):
        result = make_csim(folder, variable)
        assert (result.returncode, "PASS" in result.stdout) == (0, True), result.stdout + result.stderr
