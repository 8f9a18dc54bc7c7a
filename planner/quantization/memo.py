"""Integer models in the cache, so that another budget, board or clock does not quantize again."""

import functools
import hashlib
import json
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from convloom import errors
from convloom.config.settings import Settings
from convloom.errors import ConvloomWarning, ToolError
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.quantized_model import QuantizedModel
from convloom.network.storage import load_model, model_files
from convloom.util.cache import find_file, keep_file

# A key that is not named here counts, so a new one is safe. The contents of the files count, and not their paths.
_HARDWARE_KEYS = {
    "board",
    "clock_mhz",
    "architecture",
    "interface",
    "budget",
    "optimize",
    "min_fps",
    "unroll",
}
_PATH_KEYS = {"model", "calibration", "evaluation"}
_OWN_CODE = "config", "network", "planner"
_MIN_VALUES = 1 << 23  # in all tensors of all samples: less work is done again sooner than it is looked up
_NOTES_FILE = "notes.json"


class Remembered(NamedTuple):
    model: QuantizedModel | None
    facts: Mapping[str, Any] = {}  # as JSON can hold them


class Memo:
    """For work that depends only on a float model, its samples, and the settings that are not the hardware's."""

    def __init__(
        self, model: Model, samples: Tensor, settings: Settings, labels: Tensor | None = None
    ) -> None:
        self._model, self._digest = model, None
        if len(samples) * sum(shape.size for shape in model.graph.shapes.values()) < _MIN_VALUES:
            return
        self._digest = digest = hashlib.sha256(_code_digest())
        digest.update(settings.model_dump_json(exclude=_HARDWARE_KEYS | _PATH_KEYS).encode())
        digest.update(repr(list(model.graph.shapes.items())).encode())
        for array in (
            np.frombuffer(model.oracle, np.uint8),
            samples,
            np.empty(0) if labels is None else labels,
        ):
            digest.update(repr((array.shape, array.dtype)).encode())
            digest.update(np.ascontiguousarray(array).data)

    def recall(self, name: str, find: Callable[[], Remembered]) -> Remembered:
        """What `find` gives, with its warnings. A cache that cannot be read or written is left alone."""
        if self._digest is None:
            return find()
        key = hashlib.sha256(self._digest.digest() + name.encode()).hexdigest()
        with suppress(OSError, ToolError):
            if path := find_file(key):
                return self._read(path)
        caught: list[warnings.WarningMessage] = []
        try:
            with warnings.catch_warnings(record=True, action="always", category=ConvloomWarning) as caught:
                found = find()
        finally:
            for each in caught:
                warnings.warn(each.message, stacklevel=2)
        messages = [str(each.message) for each in caught if each.category is ConvloomWarning]
        with suppress(OSError, ToolError):
            keep_file(key, functools.partial(_write, found, messages))
        return found

    def _read(self, path: Path) -> Remembered:
        with zipfile.ZipFile(path) as archive:
            notes = json.loads(archive.read(_NOTES_FILE))
            found = load_model(zipfile.Path(archive)) if notes["has_model"] else None
        for message in notes["warnings"]:
            warnings.warn(message, ConvloomWarning, stacklevel=3)
        model = self._model
        return Remembered(
            found and replace(found, oracle=model.oracle, tail=model.tail, head=model.head), notes["facts"]
        )


def _write(found: Remembered, messages: list[str], path: Path) -> None:
    """Without the parts that are the float model's."""
    files = model_files(replace(found.model, oracle=b"", tail=None, head=None), 0) if found.model else {}
    files[_NOTES_FILE] = json.dumps(
        {"has_model": bool(files), "facts": found.facts, "warnings": messages}
    ).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@functools.cache
def _code_digest() -> bytes:
    digest = hashlib.sha256(repr((np.__version__, onnxruntime.__version__)).encode())
    package = Path(errors.__file__).parent
    for path in sorted(path for part in _OWN_CODE for path in (package / part).rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()
