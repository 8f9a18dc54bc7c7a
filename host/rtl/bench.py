"""The core in Verilator, as a board: hls_templates/rtl/bench is the program, and this is its other end."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from convloom.errors import CheckError, ToolError
from convloom.host.rtl.circuit.core import MemoryPort, StreamPort
from convloom.host.rtl.compiler import Compiled
from convloom.host.rtl.tools import RTL_TEMPLATES, VERILATOR
from convloom.host.sim.toolchain import find_compiler
from convloom.util.cache import cached_file

_FLAGS = (
    *("--cc", "--exe", "--build", "--top-module", "accelerator", "-DCONVLOOM_BENCH", "-o", "bench"),
    *("--x-assign", "unique", "--x-initial", "unique", "-O3"),
    *("--output-split", "0", "--output-split-cfuncs", "300"),  # one file of short functions compiles fastest
    *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"),
)
_SHOWN_LINES = 12
_SEED = 1  # of the initial state and the stalls


def build_bench(compiled: Compiled, *, with_waveform: bool) -> Path:
    """The ROMs are read when it starts, so other weights need no other program."""
    sources = {name: text for name, text in compiled.verilog.files.items() if name.endswith(".v")}
    sources |= {path.name: path.read_text() for path in sorted((RTL_TEMPLATES / "bench").iterdir())}
    sources["ports.inc"] = "".join(
        f'MEMORY_PORT("{port.name}", m_axi_{port.bundle})\n'
        if isinstance(port, MemoryPort)
        else f'STREAM_PORT("{port.name}", {port.name}, {int(bool(port.writes))})\n'
        for port in compiled.core.arguments
        if isinstance(port, MemoryPort | StreamPort)
    )
    verilator, compiler = VERILATOR.find(), " ".join(find_compiler())
    flags = [*_FLAGS, *(["--trace-fst"] if with_waveform else [])]

    def build(output: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="convloom-") as scratch:
            _write(Path(scratch), sources)
            command = [verilator, *flags, "-j", str(os.cpu_count() or 1), "-MAKEFLAGS", f"CXX='{compiler}'"]
            command += [name for name in sources if name.endswith((".v", ".cpp"))]
            result = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
            if result.returncode:
                cause = "\n".join(result.stderr.splitlines()[:_SHOWN_LINES])
                remedy = "check that make, g++ and zlib's headers are installed; else please report this"
                raise ToolError("Verilator cannot build the simulation", cause=cause, remedy=remedy)
            output.write_bytes(Path(scratch, "obj_dir/bench").read_bytes())
            output.chmod(0o755)

    identity = repr((VERILATOR.version(verilator), flags, sources)).encode()
    return cached_file(hashlib.sha256(identity).hexdigest(), build)


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)


class Bench:
    """A running simulation. `memory` is what its ports read and write."""

    def __init__(
        self,
        compiled: Compiled,
        memory_bytes: int,
        latency_cycles: int,
        bytes_per_cycle: float,
        waveform: Path | None = None,
    ) -> None:
        program = build_bench(compiled, with_waveform=waveform is not None)
        self._scratch = tempfile.TemporaryDirectory(prefix="convloom-")
        folder = Path(self._scratch.name)
        _write(folder, {name: text for name, text in compiled.verilog.files.items() if name.endswith(".mem")})
        self.memory = np.memmap(folder / "memory", np.uint8, "w+", shape=memory_bytes)
        arguments = [
            "memory",
            latency_cycles,
            bytes_per_cycle,
            _SEED,
            *([waveform.absolute()] if waveform else []),
        ]
        self._process = subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def ask(self, command: str, *numbers: int) -> int:
        """bench.cpp lists the commands."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(command, *numbers, file=self._process.stdin, flush=True)
        complaints = []
        for line in self._process.stdout:
            if line.startswith("= "):
                return int(line[2:])
            complaints.append(line.strip())
        # Verilator puts the time and the instance in front of an assertion's own words.
        fault = complaints[0].split(": ", 3)[-1] if complaints else "it crashed"
        raise CheckError(
            "the RTL simulation stopped", cause=fault, remedy="mend the edited C++, or build it again"
        )

    def finish(self) -> list[str]:
        """Ends the simulation. Returns the FIFOs between processes that were full."""
        lines, _ = self._process.communicate()
        paths = [line.split(".") for line in lines.splitlines() if line.startswith("full ")]
        return [path[-1].removesuffix("_fifo") for path in paths if path[-2] == "accelerator"]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        if kind:
            self._process.kill()
        with suppress(BrokenPipeError), self._process, self._scratch:
            pass
