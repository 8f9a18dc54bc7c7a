"""How frames and results lie in the memory behind each port."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Tensor

Bytes = NDArray[np.uint8]
"""One row for each frame."""


@dataclass(frozen=True, kw_only=True)
class BusPort:
    """An entry of plan.json's `ports`. Values are in NHWC order, one to a little-endian field."""

    name: str
    is_input: bool
    values: int
    bits: int
    field_bits: int
    bus_bits: int
    frame_bytes: int

    @property
    def _field(self) -> np.dtype[np.integer]:
        return np.dtype(f"<{'u' if self.is_input else 'i'}{self.field_bits // 8}")

    def pack(self, codes: Tensor) -> Bytes:
        """Inputs are unsigned, as a camera's bytes are; results are two's complement."""
        memory = np.zeros((len(codes), self.frame_bytes), np.uint8)
        offset = 1 << (self.bits - 1) if self.is_input else 0
        memory.view(self._field)[:, : self.values] = codes.reshape(len(codes), self.values) + offset
        return memory

    def unpack(self, memory: Bytes) -> Tensor:
        return memory.view(self._field)[:, : self.values].astype(np.int32)


def pack_inputs(ports: Sequence[BusPort], codes: Tensor) -> list[Bytes]:
    """The memory behind each input port. With two, they are NV12's planes."""
    inputs = [port for port in ports if port.is_input]
    planes = [codes] if len(inputs) == 1 else [codes[..., 0], codes[:, ::2, ::2, 1:]]
    return [port.pack(plane) for port, plane in zip(inputs, planes, strict=True)]
