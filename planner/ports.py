"""The top function's pointers, and how values lie in the memory behind them."""

from dataclasses import dataclass
from typing import Literal

from convloom.network.geometry import Shape

Role = Literal["input", "output", "constant", "scratch"]

PORTS_FILE = "ports.json"  # in hls/
MIN_BUS_BITS = 32
FRAME_COUNT_BITS = 16  # with a sign


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One tensor of a frame, a value to each little-endian field.

    The value at (y, x, c) is field `y * row_fields + x * pixel_fields + channel_fields[c]` of the frame.
    Inputs are unsigned, as a camera's bytes are; results are two's complement. Other fields mean nothing.
    """

    height: int
    width: int
    bits: int
    field_bits: int
    row_fields: int
    pixel_fields: int
    channel_fields: tuple[int, ...]

    @classmethod
    def plain(cls, shape: Shape, bits: int, field_bits: int) -> "Layout":
        """Row, column, channel order, without gaps."""
        return cls(
            height=shape.height,
            width=shape.width,
            bits=bits,
            field_bits=field_bits,
            row_fields=shape.width * shape.channels,
            pixel_fields=shape.channels,
            channel_fields=tuple(range(shape.channels)),
        )


@dataclass(frozen=True, kw_only=True)
class Port:
    """One pointer, on a bus of its own.

    Behind an input or output lie the frames of a call, one after another. Two inputs are NV12's planes.
    The outputs' layouts, port by port, are the graph's outputs in order.
    A constant holds `file` and is only read. Scratch needs no contents, and only the design touches it.
    """

    name: str
    role: Role
    bus_bits: int
    size_bytes: int  # whole bus words; for each frame if the role is input or output
    writes: bool
    layouts: tuple[Layout, ...] = ()
    file: str | None = None  # relative to hls/
    axis: bool = False  # an AXI4-Stream in place of a pointer; it carries the same words
    shares: str | None = None  # an earlier port that must be given the same memory
    built_words: int | None = None  # what the sources of reused hardware say, where its data has grown

    @property
    def words(self) -> int:
        return self.size_bytes * 8 // self.bus_bits

    @property
    def declared_words(self) -> int:
        return self.built_words or self.words
