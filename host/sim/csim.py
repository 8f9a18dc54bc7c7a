"""C simulation: the very C++ that is handed off, compiled with g++ and called through cffi."""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from convloom import hls_templates
from convloom.errors import CheckError, ToolError
from convloom.host.frames import Bytes, pack_inputs, read_interface, unpack_outputs
from convloom.host.sim.toolchain import NATIVE, compile_cached, find_compiler, known_flags, sources_in
from convloom.network.geometry import Tensor
from convloom.planner.ports import PORTS_FILE, Port
from convloom.planner.target.families import FAMILY_FILE

_FLAGS = "-std=c++14", "-O2", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-DCONVLOOM_STAND_INS", "-Isim"
# These turn short loops into vector code. Only those too short for that are unrolled first: their lanes then stay
# in registers, where a wide load would wait for several narrow stores.
_VECTOR_FLAGS = (
    *(NATIVE, "-O3", "--param=max-completely-peel-times=7"),
    "-funroll-loops",  # for the loops around those
    "-mprefer-vector-width=256",  # most of those loops are too short to fill wider vectors
)
_FRAMES_PER_CALL = 4  # each stream holds a whole call's data, so few frames stay in the processor's cache
_MESSAGE_BYTES = 512
_MEND = "undo the edits under hls/, or build the folder again"

# The crash handler is not copied into built folders, so it also serves those of older releases.
_GUARD = Path(hls_templates.__file__).parent / "sim/guard"
_CAUSES = {
    signal.SIGFPE: "an integer division by zero",
    signal.SIGSEGV: "an index or a pointer out of bounds, or an overflow of the stack",
    signal.SIGABRT: "a failed assertion, or a write past the end of an array",
}

_ffi = cffi.FFI()
_ffi.cdef("""
    int convloom_simulate(void* const* buffers, int frames, char* message, int message_size);
    void convloom_arm(void);
    void convloom_disarm(void);
    int convloom_guarded(void* simulate, void* const* buffers, int frames, char* message, int message_size);
""")


def compile_library(hls_folder: Path) -> Path:
    """The top function behind `convloom_simulate`."""
    return compile_cached(
        hls_folder, [*_FLAGS, *known_flags(find_compiler(), _VECTOR_FLAGS), "sim/library.cpp"]
    )


def simulation_files(hls_folder: Path) -> dict[str, bytes]:
    """All that a simulation, in C or of the RTL, reads of the folder, by relative path."""
    ports = read_interface(hls_folder).ports
    constants = [hls_folder / port.file for port in ports if port.file]
    settings = [hls_folder / name for name in (PORTS_FILE, FAMILY_FILE, "run_hls.tcl", "hls_config.cfg")]
    paths = [*sources_in(hls_folder), *filter(Path.is_file, [*settings, *constants])]
    return {path.relative_to(hls_folder).as_posix(): path.read_bytes() for path in paths}


class Simulator:
    def __init__(self, hls_folder: Path) -> None:
        interface = read_interface(hls_folder)
        self._ports = interface.ports
        self._frames_per_call = min(_FRAMES_PER_CALL, interface.most_frames)
        self._persistent = persistent_memories(hls_folder, self._ports)
        self._library = _load(compile_library(hls_folder))
        self._guard = _load(
            compile_cached(_GUARD, ["-std=c++14", "-shared", "-fPIC", "-pthread", "guard.cpp"])
        )

    def run(self, codes: Tensor) -> list[Tensor]:
        """The codes of each of the graph's outputs, one flat row for each frame of input codes."""
        framed = pack_inputs(self._ports, codes)
        framed |= {
            port.name: _uninitialized(len(codes), port.size_bytes)
            for port in self._ports
            if port.role == "output"
        }
        self._guard.convloom_arm()
        try:
            self._simulate(framed, len(codes))
        finally:
            self._guard.convloom_disarm()
        return unpack_outputs(self._ports, framed)

    def _simulate(self, framed: Mapping[str, Bytes], count: int) -> None:
        for first in range(0, count, self._frames_per_call):
            frames = min(self._frames_per_call, count - first)
            memories = self._persistent | {
                name: rows[first : first + frames] for name, rows in framed.items()
            }
            for port in self._ports:
                memories[port.name] = memories[port.shares or port.name]
            self._call([memories[port.name] for port in self._ports], frames)

    def _call(self, memories: Sequence[Bytes], frames: int) -> None:
        buffers = [_ffi.from_buffer(memory.data) for memory in memories]
        message = bytearray(_MESSAGE_BYTES)
        status = self._guard.convloom_guarded(
            self._library.convloom_simulate, buffers, frames, _ffi.from_buffer(message), _MESSAGE_BYTES
        )
        if status < 0:
            fault = signal.Signals(-status)
            raise CheckError(
                f"the design's C++ crashed in C simulation, with {fault.name}",
                cause=_CAUSES.get(fault, "undefined behaviour, such as a division by zero or a null pointer"),
                remedy=f"`make -C hls csim SANITIZE=1` can name the line to mend;\nor {_MEND}",
            )
        if status:
            reason = message.rstrip(b"\0").decode(errors="replace")
            if reason == "std::bad_alloc":
                raise MemoryError("C simulation could not hold its streams")
            raise CheckError(f"C simulation failed: {reason}", remedy=_MEND)


def persistent_memories(hls_folder: Path, ports: Sequence[Port]) -> dict[str, Bytes]:
    """What lies behind the ports that carry no frames, by name."""
    return {
        port.name: _constant(hls_folder / port.file, port.size_bytes)
        if port.file
        else _uninitialized(port.size_bytes)
        for port in ports
        if port.role in ("constant", "scratch") and not port.shares
    }


def _load(library: Path) -> Any:
    try:
        return _ffi.dlopen(str(library))
    except OSError as error:
        if "undefined symbol" in str(error):
            raise CheckError("the design's C++ does not link", cause=str(error), remedy=_MEND) from error
        raise ToolError(
            "cannot load the compiled C simulation",
            cause=str(error),
            remedy="let CXX compile for this machine, and CONVLOOM_CACHE name a folder where programs may run",
        ) from error


def _uninitialized(*shape: int) -> Bytes:
    """Memory as a board hands it out: not zeroed."""
    return np.full(shape, 0xA5, np.uint8)


def _constant(path: Path, size_bytes: int) -> Bytes:
    if not path.is_file() or path.stat().st_size != size_bytes:
        raise CheckError(f"{path} is missing, or does not hold {size_bytes:,} bytes", remedy=_MEND)
    return np.fromfile(path, np.uint8)
