"""Reading an ONNX file and its weights. Whatever is wrong with them becomes one ModelError."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import external_data_helper, numpy_helper

from convloom.errors import ModelError
from convloom.network.geometry import Tensor
from convloom.network.importer.limits import MAX_FILE_BYTES, MAX_NODES, oversize
from convloom.network.importer.model_file.origins import mark_inlined

EXPORT_AGAIN = "export the model to ONNX again"
# All are read as float32: the rounding to codes that follows is far coarser than any of them.
FLOAT_TYPES = (
    onnx.TensorProto.FLOAT,
    onnx.TensorProto.FLOAT16,
    onnx.TensorProto.BFLOAT16,
    onnx.TensorProto.DOUBLE,
)
_LFS_POINTER = b"version https://git-lfs"
_TOO_LARGE = "use a smaller model: these weights are far beyond an FPGA"


def read_model(path: Path, content: bytes | None = None) -> onnx.ModelProto:
    """The file's model, with its local functions inlined and its external data not yet read.

    With its `content`, there need be no such file.
    """
    try:
        model = onnx.load_model_from_string(_read_bytes(path) if content is None else content)
    except DecodeError:
        model = onnx.ModelProto()
    # Protobuf accepts much that is not ONNX, and a file that is cut between two fields.
    if not (model.ir_version and model.graph.output and model.opset_import and all(_text_is_valid(model))):
        raise ModelError(
            f"{path.name} is not an ONNX model",
            cause="it is cut short, damaged, or in another format",
            remedy=f"copy the file again, or {EXPORT_AGAIN} (torch.onnx.export, tf2onnx)",
        )
    if model.functions:
        try:
            original, model = model, onnx.inliner.inline_local_functions(model)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise ModelError(
                f"{path.name}: its local functions cannot be inlined", cause=str(error), remedy=EXPORT_AGAIN
            ) from error
        mark_inlined(model.graph, original.graph)
    if len(model.graph.node) > MAX_NODES:
        raise ModelError(
            f"{path.name} has {len(model.graph.node):,} nodes, and the limit is {MAX_NODES:,}",
            remedy="export a smaller part of the model",
        )
    return model


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise ModelError(
            f"there is no model file {str(path)!r}", remedy="set `model` to the path of an .onnx file"
        )
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ModelError(
            f"{path.name} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}", remedy=_TOO_LARGE
        )
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"{path.name} cannot be read", cause=error.strerror, remedy="check the file's permissions"
        ) from error
    if content.startswith(_LFS_POINTER):
        raise ModelError(
            f"{path.name} is a Git LFS pointer, not the model itself",
            remedy="run `git lfs pull` in the repository that it came from",
        )
    return content


def _text_is_valid(message: Message) -> Iterator[bool]:
    """Protobuf hands back bytes for a text field that is not UTF-8."""
    for field, content in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for entry in [content] if isinstance(content, str | bytes | Message) else content:
                yield all(_text_is_valid(entry)) if isinstance(entry, Message) else isinstance(entry, str)


class TensorReader:
    """Reads the tensors of one file, and keeps their total within the limit."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes = 0

    def read(self, tensor: onnx.TensorProto, name: str) -> Tensor:
        subject = f"{self._path.name}: the tensor {name!r}"
        if excess := oversize(tensor.dims):
            raise ModelError(f"{subject} has {excess}", remedy=_TOO_LARGE)
        try:
            if external_data_helper.uses_external_data(tensor):
                self._check_external(tensor, subject)
            values = numpy_helper.to_array(tensor, base_dir=str(self._path.parent.resolve()))
        except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
            raise ModelError(
                f"{subject} cannot be read",
                cause=str(error),
                remedy=f"copy the model and its data files again, or {EXPORT_AGAIN}",
            ) from error
        self._bytes += values.nbytes
        if self._bytes > MAX_FILE_BYTES:
            raise ModelError(f"{subject} takes the weights over {MAX_FILE_BYTES:,} bytes", remedy=_TOO_LARGE)
        with np.errstate(over="ignore"):
            return values.astype(np.float32, copy=False) if tensor.data_type in FLOAT_TYPES else values

    def _check_external(self, tensor: onnx.TensorProto, subject: str) -> None:
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        folder = self._path.parent.resolve()
        file = (folder / location).resolve()
        if not file.is_relative_to(folder):
            raise ModelError(
                f"{subject} is stored in {location!r}, outside the model's folder",
                remedy="save the model again with its external data beside it",
            )
        if not file.is_file():
            raise ModelError(
                f"{subject} is stored in {location!r}, which is missing",
                remedy=f"copy {location!r} into the folder of {self._path.name}",
            )
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"{subject} is in a file of over {MAX_FILE_BYTES:,} bytes", remedy=_TOO_LARGE)
