"""A quantized model as files: JSON for its structure, and an .npz for its arrays. Loading runs no code."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from convloom.config.settings import Input
from convloom.errors import ProjectError
from convloom.network import geometry, nodes, quantized
from convloom.network.detection.head import Grid, Head
from convloom.network.graph import Graph, Port
from convloom.network.quantized_model import QuantizedModel

GRAPH_FORMAT = 3  # the fields that earlier formats lack have defaults, which give their results

# The names of these classes and of their fields are the stored format.
STORED: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(QuantizedModel, Graph, Port, Head, Grid, geometry.Shape, geometry.Sweep, geometry.Window),
        *(quantized.Encoding, quantized.Requantizer, quantized.Rounding, quantized.Recoding, quantized.Ramp),
        *nodes.node_types(nodes.IntegerNode),
    )
}
_ONNX_FILES = {"oracle": "float.onnx", "tail": "tail.onnx"}


def npz_bytes(arrays: Mapping[str, geometry.Tensor], level: int = 1) -> bytes:
    """np.savez takes names as keywords, so it could not store an array called "file"."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    return stream.getvalue()


def model_files(model: QuantizedModel, level: int = 1) -> dict[str, bytes]:
    """`level` is that of the compression."""
    files: dict[str, bytes] = {}
    arrays: dict[str, Any] = {}

    def plain(value: Any, key: str = "") -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = value
            return {"array": name}
        if isinstance(value, bytes):
            files[_ONNX_FILES[key]] = value
            return {"file": key}
        if isinstance(value, Input):
            return {"settings": value.model_dump(mode="json")}
        if type(value).__name__ in STORED:
            names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
            return {
                "type": type(value).__name__,
                "fields": {name: plain(getattr(value, name), name) for name in names},
            }
        if isinstance(value, dict):
            return {"mapping": {name: plain(item) for name, item in value.items()}}
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    document = {"format": GRAPH_FORMAT, "model": plain(model)}
    return files | {"graph.json": json.dumps(document).encode(), "graph.npz": npz_bytes(arrays, level)}


def load_model(folder: Path | zipfile.Path) -> QuantizedModel:
    document = json.loads((folder / "graph.json").read_bytes())
    if document["format"] > GRAPH_FORMAT:
        raise ProjectError(f"{folder} was written by a newer Convloom", remedy="upgrade Convloom")
    with np.load(io.BytesIO((folder / "graph.npz").read_bytes()), allow_pickle=False) as arrays:

        def rebuilt(value: Any) -> Any:
            match value:
                case {"array": name}:
                    return arrays[name]
                case {"file": key}:
                    return (folder / _ONNX_FILES[key]).read_bytes()
                case {"settings": settings}:
                    return Input.model_validate(settings)
                case {"type": kind, "fields": fields}:
                    return STORED[kind](**{name: rebuilt(field) for name, field in fields.items()})
                case {"mapping": items}:
                    return {name: rebuilt(item) for name, item in items.items()}
                case list():
                    return tuple(rebuilt(item) for item in value)
            return value

        model: QuantizedModel = rebuilt(document["model"])
    return model
