"""Built folders as Verilog, in Verilator."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import convloom
from convloom.compiler.rtl import make_rtl
from convloom.host.rtl.bench import Bench
from convloom.host.rtl.compiler import compile_core
from convloom.host.rtl.tools import VERILATOR
from tests.support.edits import TOP
from tests.support.engines import every_pass
from tests.support.residual import CHANNELS, SIDE, SKIP
from tests.support.rtl import require, rtl_problems
from tests.vendor.tools import assert_same_outputs, import_file, make

pytestmark = pytest.mark.slow
FEATURES = np.random.default_rng(0).normal(size=(5, CHANNELS, SIDE, SIDE)).astype(np.float32)


@pytest.fixture(autouse=True)
def verilator():
    require(VERILATOR)


def faults(folder):
    return "\n".join(make_rtl(convloom.Design.open(folder.path), None, force=False).faults)


@pytest.mark.parametrize(
    "name",
    [
        "every_kernel",
        "narrow_and_branching",
        "axis",
        "spilling",
        "stream_detector",
        "tiled_detector",
        "transformer",
    ],
)
def test_a_design_is_bit_exact_at_the_audits_rate_and_lints_clean(copy_of, name):
    folder = copy_of(name).path
    assert rtl_problems(folder)[0] == []
    command = [
        VERILATOR.find(),
        "--lint-only",
        "--top-module",
        "accelerator",
        *sorted(folder.glob("rtl/*.v")),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_engine_with_every_optional_part(tmp_path):
    assert rtl_problems(convloom.build(every_pass(tmp_path), tmp_path / "built").folder)[0] == []


def test_a_changed_weight_is_caught(copy_of):
    folder = copy_of("residual")
    (table,) = folder.path.glob("hls/tables/*branch_conv_weights.inc")
    table.write_text(
        re.sub(r"-?\d+", lambda number: str(int(number[0]) // 2 + 40), table.read_text(), count=1)
    )
    assert re.match(r"\d+ of 256 results differ from the test vectors", faults(folder))


def test_a_halved_skip_fifo_is_caught(copy_of):
    folder = copy_of("residual")
    folder.edit(TOP, rf"({SKIP} depth=)(\d+)", lambda match: f"{match[1]}{int(match[2]) // 2}")
    assert re.search(
        rf"(?s)the core hangs.*{SKIP}|a frame takes [\d,]+ cycles and the plan has", faults(folder)
    )


def test_a_false_dependence_is_caught_at_its_line(copy_of):
    folder = copy_of("residual")
    file, line = folder.edit(
        "kernels/window.hpp", r"variable=lines type=inter .*", "variable=lines type=inter false"
    )
    assert f"{file}:{line}: the dependence pragma on lines is false" in faults(folder)


def test_a_process_written_by_hand_gives_what_its_cpp_gives(copy_of):
    folder = copy_of("residual")
    top = (folder.path / "hls" / TOP).read_text()
    (load, source), (store, sink) = (
        re.search(call, top).groups() for call in (r"load<(\w+)>\(\w+, (\w+)", r"store<(\w+)>\((\w+)")
    )
    sizes = f"{load}::kBusBits / 8, {load}::kWords, {store}::kWords, {store}::kBusBits / {store}::kFieldBits"
    call = f"hand_written<{load}::Out, {store}::In, {sizes}>({source}, {sink}, frames);\n  "
    folder.edit(TOP, r"(?s)(load<.*?;\n).*(store<)", lambda match: f"{match[1]}  {call}{match[2]}")
    folder.edit(TOP, '#include "stages.hpp"', '#include "stages.hpp"\n#include "hand_written.hpp"')
    shutil.copy(Path(__file__).with_name("hand_written.hpp"), folder.path / "hls")
    design = convloom.Design.open(folder.path)
    ((name, expected),) = design.run(FEATURES, "csim").items()
    assert len(np.unique(expected)) > 50
    np.testing.assert_array_equal(design.run(FEATURES, "rtl")[name], expected)


def test_the_driver_runs_the_core_that_the_block_design_takes_as_verilog(copy_of, pynq, monkeypatch):
    folder = copy_of("residual").path
    result = make(folder / "vivado", "bitstream", "CORE=rtl")
    assert result.returncode and "run `convloom rtl`" in result.stderr
    design = convloom.Design.open(folder)
    assert make_rtl(design, None, force=False).passed
    assert make(folder / "vivado", "bitstream", "CORE=rtl").returncode == 0
    assert not (folder / "hls/vitis_project").exists()

    compiled = compile_core(folder / "hls", design.plan["clock_mhz"])
    with Bench(compiled, pynq.FIRST_ADDRESS + (1 << 30), latency_cycles=40, bytes_per_cycle=4) as bench:

        class Block(pynq.Block):
            def __init__(self, size):
                super().__init__(size)
                self.memory = bench.memory[self.address :][:size]

        def read(offset):
            bench.ask("wait", 200)
            return bench.ask("read", offset)

        monkeypatch.setattr(pynq, "Block", Block)
        pynq.board.verilog_core = SimpleNamespace(
            read=read, write=lambda *access: bench.ask("write", *access)
        )
        with import_file(folder / "host/driver.py").Accelerator(batch=2, timeout=60) as accelerator:
            assert_same_outputs(accelerator.run(FEATURES), design.run(FEATURES, "reference"))
