"""How frames and results lie in the memory behind each port."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from convloom.codegen.render import PORTS_FORMAT
from convloom.errors import ProjectError
from convloom.network.geometry import Tensor
from convloom.planner.ports import PORTS_FILE, Layout, Port

Bytes = NDArray[np.uint8]
"""One row for each frame."""


@dataclass(frozen=True, kw_only=True)
class Interface:
    """The contents of hls/ports.json."""

    ports: tuple[Port, ...]  # in the order of the top function's arguments
    most_frames: int  # in one call
    memory_bytes_per_cycle: float


def read_interface(hls_folder: Path) -> Interface:
    path = hls_folder / PORTS_FILE
    try:
        document = json.loads(path.read_bytes())
        if document.pop("format") > PORTS_FORMAT:
            raise ProjectError(f"{path} was written by a newer Convloom", remedy="upgrade Convloom")
        for port in document["ports"]:
            port["layouts"] = tuple(
                Layout(**layout | {"channel_fields": tuple(layout["channel_fields"])})
                for layout in port["layouts"]
            )
        return Interface(**document | {"ports": tuple(Port(**port) for port in document["ports"])})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ProjectError(
            f"{path} is damaged", cause=repr(error), remedy="build the folder again"
        ) from error


def fields_of(layout: Layout) -> NDArray[np.intp]:
    """The field of each value, in row, column, channel order."""
    rows, columns, channels = np.ix_(range(layout.height), range(layout.width), layout.channel_fields)
    return (rows * layout.row_fields + columns * layout.pixel_fields + channels).astype(np.intp).ravel()


def _pack(ports: Sequence[Port], role: str, tensors: Sequence[Tensor]) -> dict[str, Bytes]:
    memories = {
        port.name: np.zeros((len(tensors[0]), port.size_bytes), np.uint8)
        for port in ports
        if port.role == role
    }
    for (port, layout), codes in zip(layouts_of(ports, role), tensors, strict=True):
        kind, offset = ("u", 1 << layout.bits - 1) if role == "input" else ("i", 0)
        fields = memories[port.name].view(f"<{kind}{layout.field_bits // 8}")
        fields[:, fields_of(layout)] = codes.reshape(len(codes), -1).astype(np.int64) + offset
    return memories


def layouts_of(ports: Sequence[Port], role: str) -> Iterator[tuple[Port, Layout]]:
    return ((port, layout) for port in ports if port.role == role for layout in port.layouts)


def pack_inputs(ports: Sequence[Port], codes: Tensor) -> dict[str, Bytes]:
    """The memory behind each input port, by name. With two, they are NV12's planes."""
    is_planar = sum(port.role == "input" for port in ports) > 1
    return _pack(ports, "input", [codes[..., 0], codes[:, ::2, ::2, 1:]] if is_planar else [codes])


def pack_outputs(ports: Sequence[Port], codes: Sequence[Tensor]) -> dict[str, Bytes]:
    """What each output port must hold, by name, given the codes of the graph's outputs."""
    return _pack(ports, "output", codes)


def unpack_outputs(ports: Sequence[Port], memories: dict[str, Bytes]) -> list[Tensor]:
    """The codes of the graph's outputs, one flat row for each frame."""
    return [
        memories[port.name].view(f"<i{layout.field_bits // 8}")[:, fields_of(layout)].astype(np.int32)
        for port, layout in layouts_of(ports, "output")
    ]
