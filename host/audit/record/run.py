"""Compiles an instrumented copy of the design, and runs it under the recorder."""

import shutil
import subprocess
import tempfile
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from convloom import hls_templates
from convloom.errors import CheckError
from convloom.host.audit.cpp.instrumentation import instrument
from convloom.host.audit.cpp.preprocessor import TOP_FILE, read_text, synthesis_flags
from convloom.host.audit.cpp.source_map import SourceMap
from convloom.host.audit.cpp.syntax import TranslationUnit
from convloom.host.audit.findings import Location
from convloom.host.audit.record.log import NO_PROCESS, EndpointRecord, Log, LoopRecord, read_log
from convloom.host.audit.record.ports import PortBuffer, read_ports
from convloom.host.frames import Interface
from convloom.host.sim.toolchain import NATIVE, compile_cached, find_compiler, known_flags, run_compiler
from convloom.network.geometry import ceil_div
from convloom.planner.target.families import Family, read_family

TEMPLATES = Path(hls_templates.__file__).parent / "audit"
_OVERLAPPING_FRAMES = 2  # the minimum that show a period
# From about this many bytes behind the ports, a run takes longer than compiling it with optimization.
SAMPLED_FROM_BYTES = 1 << 18
_MAX_RUNS = 8  # one is usual, and a second samples what that one asks for. Only then can a third be needed

# The recorder stops a run that makes no progress. This is for one that sleeps, or that disables the recorder.
_SECONDS_PER_MIB = 1800  # behind the ports, or part of one
_COMMON_FLAGS = ("-std=c++14", "-fno-exceptions", "-fno-stack-protector")
_LONG_FLAGS = ("-O2", NATIVE)


@dataclass(frozen=True, slots=True)
class RecordedRun:
    source_map: SourceMap
    ports: list[PortBuffer]
    family: Family
    memory_bytes_per_cycle: float
    frames: int
    log: Log

    @property
    def overlaps_frames(self) -> bool:
        return self.frames > 1

    def ends_of(self, process: int) -> list[EndpointRecord]:
        return [end for end in self.log.ends if end.process == process]

    def pipelines_of(self, process: int) -> list[LoopRecord]:
        return [loop for loop in self.log.loops if loop.process == process and loop.is_pipelined]

    def interval_of(self, process: int) -> int:
        """The II that its pragmas ask for."""
        return max((loop.interval for loop in self.pipelines_of(process)), default=1)

    def depth_of(self, process: int) -> int:
        return max([self.log.processes[process].depth, *(loop.depth for loop in self.pipelines_of(process))])

    def process_name(self, process: int) -> str:
        return (
            "the top function"
            if process == NO_PROCESS
            else self.source_map.calls[self.log.starts[process]].name
        )

    def process_location(self, process: int) -> Location:
        return self.source_map.locate(0 if process == NO_PROCESS else self.log.starts[process])


def run_design(
    hls: Path, unit: TranslationUnit, interface: Interface, dropped: Container[Location]
) -> RecordedRun:
    text, source_map = instrument(unit, dropped)
    # Frames overlap only if one run of a region holds them all.
    top = unit.top()
    frames = _OVERLAPPING_FRAMES if top and top.has("dataflow") else 1
    with tempfile.TemporaryDirectory(prefix="convloom-audit-") as name:
        scratch = Path(name)
        (scratch / TOP_FILE).write_text(text, encoding="utf-8")
        is_long = sum(port.size_bytes for port in interface.ports) >= SAMPLED_FROM_BYTES
        program = _compile(scratch, hls, known_flags(find_compiler(), _LONG_FLAGS) if is_long else ["-O0"])
        ports = read_ports(hls, interface.ports, frames, source_map)
        revisits: set[tuple[int, int]] = set()
        for _ in range(_MAX_RUNS):
            log = _execute(program, ports, frames, scratch, revisits)
            if revisits.issuperset(log.revisits):
                break
            revisits.update(log.revisits)
        return RecordedRun(source_map, ports, read_family(hls), interface.memory_bytes_per_cycle, frames, log)


def check_syntax(hls: Path) -> None:
    """Raises the compiler's own error, if the design as it stands has one."""
    run_compiler(hls, [*synthesis_flags(hls), "-DCONVLOOM_STAND_INS", "-Isim", "-fsyntax-only", TOP_FILE])


def _compile(scratch: Path, hls: Path, optimization: Iterable[str]) -> Path:
    recorder = compile_cached(TEMPLATES.parent, [*_COMMON_FLAGS, "-O2", "-c", "audit/recorder/recorder.cpp"])
    shutil.copytree(TEMPLATES / "instrumentation", scratch / "instrumentation")
    flags = [*_COMMON_FLAGS, *optimization, "-w", "-pipe", "-fno-asynchronous-unwind-tables"]
    try:
        # The recorder is linked first, so that it is ready for a design's global arrays.
        return compile_cached(
            scratch, [*flags, "-Iinstrumentation/vendor", "-I.", str(recorder), "instrumentation/entry.cpp"]
        )
    except CheckError as error:
        check_syntax(hls)  # that error would be the plainer one
        raise CheckError(
            "the design's C++ does not compile with the audit's types",
            cause=error.cause,
            remedy="copy an element of an Array into a named type and store it back whole\n"
            "(no `memory[i].field`), and give both arms of a `?:` one type",
        ) from error


def _execute(
    program: Path,
    ports: list[PortBuffer],
    frames: int,
    scratch: Path,
    revisits: Iterable[tuple[int, int]],
) -> Log:
    log, series, spans = scratch / "log", scratch / "series", scratch / "revisits"
    np.array(sorted(revisits, reverse=True), np.uint64).tofile(spans)
    log.touch()
    series.touch()
    command: list[str | Path] = [program, log, series, spans, str(frames)]
    for port in ports:
        command += [port.contents or "", str(port.size_bytes), str(port.owner)]
    seconds = _SECONDS_PER_MIB * ceil_div(sum(port.size_bytes for port in ports), 1 << 20)
    silence = subprocess.DEVNULL
    try:
        subprocess.run(
            command,
            cwd=scratch,
            stdin=silence,
            stdout=silence,
            stderr=silence,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CheckError(
            f"the design did not finish {frames} frame(s) in {seconds // 60} minutes",
            remedy="mend the edited file, or build the folder again",
        ) from None
    return read_log(read_text(log), series.read_bytes())
