"""C simulation: the very C++ that is handed off, compiled with g++ and called through cffi."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from convloom.errors import CheckError
from convloom.host.frames import BusPort, pack_inputs
from convloom.host.toolchain import compile_cached
from convloom.network.geometry import Tensor

_FLAGS = "-std=c++14", "-O2", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-DCONVLOOM_STAND_INS", "-Isim"
_FRAMES_PER_CALL = 4  # each stream holds a whole call's data, so few frames stay in the processor's cache
_MESSAGE_BYTES = 512

_ffi = cffi.FFI()
_ffi.cdef("int convloom_simulate(void* const* buffers, int frames, char* message, int message_size);")


class Simulator:
    def __init__(self, hls_folder: Path, ports: Sequence[BusPort]) -> None:
        self._ports = ports
        self._library: Any = _ffi.dlopen(str(compile_cached(hls_folder, [*_FLAGS, "sim/library.cpp"])))

    def run(self, codes: Tensor) -> list[Tensor]:
        """The codes at each output port, one flat row for each frame of input codes."""
        outputs = [port for port in self._ports if not port.is_input]
        results = [np.zeros((len(codes), port.frame_bytes), np.uint8) for port in outputs]
        memories = [*pack_inputs(self._ports, codes), *results]
        message = bytearray(_MESSAGE_BYTES)
        for first in range(0, len(codes), _FRAMES_PER_CALL):
            parts = [memory[first : first + _FRAMES_PER_CALL] for memory in memories]
            buffers = [_ffi.from_buffer(part.data) for part in parts]
            if self._library.convloom_simulate(
                buffers, len(parts[0]), _ffi.from_buffer(message), _MESSAGE_BYTES
            ):
                reason = message.rstrip(b"\0").decode(errors="replace")
                raise CheckError(
                    f"C simulation failed: {reason}",
                    remedy="undo the edits under hls/, or build the folder again",
                )
        return [port.unpack(memory) for port, memory in zip(outputs, results, strict=True)]
