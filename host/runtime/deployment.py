"""The host/ folder of a build: the driver, and all that it reads on the board."""

import json
import warnings
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from convloom.codegen.tail_steps import onnxruntime_operators, tail_steps
from convloom.codegen.vendor.block_design import processor_of
from convloom.codegen.vendor.control import build_id, registers
from convloom.errors import ConvloomWarning
from convloom.host.frames import fields_of, layouts_of
from convloom.host.runtime import numpy_tail
from convloom.host.runtime.amalgamation import driver_source
from convloom.host.runtime.driver.design import BOXES_FILE, DESIGN_FILE, FIELDS_FILE, FORMAT, TEST_FILE
from convloom.host.runtime.driver.host_tail import NUMPY_TAIL_FILE, TAIL_FILE
from convloom.network.detection.head import Head
from convloom.network.fitting import Placement
from convloom.network.geometry import Tensor
from convloom.network.quantized_model import QuantizedModel
from convloom.network.storage import npz_bytes
from convloom.planner.link import CREDIT_BYTES, WINDOW_BYTES
from convloom.planner.plan import Plan


def host_files(
    plan: Plan, sources: Mapping[str, bytes], codes: Tensor, expected: Sequence[Tensor]
) -> dict[str, bytes]:
    """By path within the folder. `codes` are the test frames, and `expected` the reference's results."""
    model = plan.model
    if onnxruntime_ops := onnxruntime_operators(model.tail):
        warnings.warn(_needs_onnxruntime(plan, onnxruntime_ops), ConvloomWarning, stacklevel=2)
    frames = _frames(model, codes)
    results = {
        f"tensor{index}": port.to_model(batch)
        for index, (port, batch) in enumerate(zip(model.graph.outputs, expected, strict=True))
    }
    data = {port.file: sources[f"hls/{port.file}"] for port in plan.ports if port.file}
    dense = _dense_ports(plan)
    data[FIELDS_FILE] = npz_bytes(_fields(plan, dense))
    data[TEST_FILE] = npz_bytes({"frames": frames, **results})
    if model.tail:
        data |= tail_files(model.tail)
    if model.head:
        data[BOXES_FILE] = npz_bytes(_decoder_tables(plan, model.head))
    facts = {
        "format": FORMAT,
        "build_id": build_id(sources),
        "bitstream": f"accelerator.{'xclbin' if plan.board.platform else 'bit'}",
        "clock_mhz": plan.clock_mhz,
        "cycles_per_frame": plan.cycles_per_frame,
        "latency_cycles": plan.latency_cycles,
        "most_frames": plan.most_frames,
        "registers": registers(plan.ports),
        "ports": {
            port.name: {key: getattr(port, key) for key in ("role", "size_bytes", "axis", "file", "shares")}
            for port in plan.ports
        },
        "input": _input(plan, dense) | {"shape": frames.shape[1:]},
        "tensors": _tensors(plan),
        "tail": "onnxruntime" if onnxruntime_ops else "numpy" if model.tail else None,
        "onnxruntime_ops": onnxruntime_ops,
        "host_ops": model.host_ops,
        "outputs": model.output_names,
        "crc32": {name: zlib.crc32(content) for name, content in data.items()},
    }
    if model.head:
        facts["detect"] = _detect(model, model.head)
    if plan.link:
        facts["link"] = plan.link | {"window_bytes": WINDOW_BYTES, "credit_bytes": CREDIT_BYTES}
    data[DESIGN_FILE] = json.dumps(facts, indent=1).encode()
    data["driver.py"] = driver_source().encode()
    if facts["tail"] == "numpy":
        data[NUMPY_TAIL_FILE] = Path(numpy_tail.__file__).read_bytes()
    return {f"host/{name}": content for name, content in data.items()}


def _frames(model: QuantizedModel, codes: Tensor) -> Tensor:
    """What the driver takes, and turns into these codes."""
    values = model.encodings[model.graph.input.tensor].decode(codes)
    if not model.input.pixels:
        return model.model_input.to_model(values)
    pixels = values.astype(np.uint8)
    if model.input.pixels != "nv12":
        return pixels
    count, height, width, _ = pixels.shape
    return np.concatenate(
        [pixels[..., 0], pixels[:, ::2, ::2, 1:].reshape(count, height // 2, width)], axis=1
    )


def _input(plan: Plan, dense: Sequence[str]) -> dict[str, Any]:
    encoding = plan.model.encodings[plan.model.graph.input.tensor]
    _, layout = next(layouts_of(plan.ports, "input"))
    return {
        "pixels": plan.model.input.pixels,
        "parts": dict(plan.model.model_input.parts),
        "scale": encoding.scale,
        "zero": encoding.zero + (1 << layout.bits - 1),  # memory holds them unsigned
        "bits": layout.bits,
        "limits": [limit + (1 << layout.bits - 1) for limit in encoding.limits],
        **({"added_zero": encoding.added_zero} if encoding.added_zero else {}),
        "divides_in": "float32" if encoding.own_limits else "float64",
        "field_bits": layout.field_bits,
        **({"dense_ports": dense} if dense else {}),
    }


def _dense_ports(plan: Plan) -> list[str]:
    """Those whose memory is a plane of the picture as it stands."""
    return [
        port.name
        for port, layout in layouts_of(plan.ports, "input")
        if plan.model.input.pixels and np.array_equal(fields_of(layout), np.arange(port.size_bytes))
    ]


def _detect(model: QuantizedModel, head: Head) -> dict[str, Any]:
    placement = Placement.of(model.frame_shape[:2], model.graph.input.shape[:2], model.input)
    return {
        "head": head.kind,
        "score": head.score,
        "iou": head.iou,
        "names": [head.name(index) for index in range(head.class_count)],
        "undoing": placement.undoing.tolist(),
    }


def _decoder_tables(plan: Plan, head: Head) -> dict[str, Tensor]:
    """A frame's codes are the fields of all output ports, one after another."""
    fields, first = [], 0
    for port in (port for port in plan.ports if port.role == "output"):
        fields += [
            first + fields_of(layout).reshape(layout.height, layout.width, -1) for layout in port.layouts
        ]
        first += port.size_bytes * 8 // port.layouts[0].field_bits
    encodings = [plan.model.encodings[port.tensor] for port in plan.model.graph.outputs]
    return head.decoder_tables(fields, [each.scale for each in encodings], [each.zero for each in encodings])


def _tensors(plan: Plan) -> list[dict[str, Any]]:
    model = plan.model
    return [
        {
            "name": output.name,
            "port": port.name,
            "field_bits": layout.field_bits,
            "scale": model.encodings[output.tensor].scale,
            "zero": model.encodings[output.tensor].zero,
        }
        for output, (port, layout) in zip(model.graph.outputs, layouts_of(plan.ports, "output"), strict=True)
    ]


def _fields(plan: Plan, dense: Sequence[str]) -> dict[str, Tensor]:
    """Each port's layout and the model's own, as one look-up."""
    model = plan.model
    order = slice(None) if model.input.pixels else model.model_input.order.ravel()
    inputs = layouts_of(plan.ports, "input")
    fields = {port.name: fields_of(layout)[order] for port, layout in inputs if port.name not in dense}
    outputs = zip(model.graph.outputs, layouts_of(plan.ports, "output"), strict=True)
    fields |= {
        f"tensor{index}": fields_of(layout)[port.order] for index, (port, (_, layout)) in enumerate(outputs)
    }
    return {name: np.asarray(values, np.int32) for name, values in fields.items()}


def tail_files(tail: bytes) -> dict[str, bytes]:
    if onnxruntime_operators(tail):
        return {TAIL_FILE: tail}
    steps, constants = tail_steps(tail)
    return {
        numpy_tail.STEPS_FILE: json.dumps(steps).encode(),
        numpy_tail.CONSTANTS_FILE: npz_bytes(constants),
    }


def _needs_onnxruntime(plan: Plan, operators: list[str]) -> str:
    need = f"the driver needs onnxruntime on the board, for {', '.join(operators)}"
    if not (processor := processor_of(plan.board)) or processor.address_bits > 32:
        return need
    return (
        f"{need}, and onnxruntime has no wheel for the 32-bit Arm of the {plan.board.name}; "
        "set `outputs` to the tensors before those operators, or compile onnxruntime for the board"
    )
