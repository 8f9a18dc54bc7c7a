"""NumPy files, read without unpickling and without allocating more than the limit."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from convloom.errors import DataError

MAX_DATA_BYTES = 4 << 30

# zipfile reports unknown compression and passwords as RuntimeError; a header is parsed as Python.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def check_size(shape: Sequence[int], item_bytes: int, origin: str) -> None:
    """Refuse an array beyond the limit. Call it before allocating."""
    if (size := math.prod(shape) * item_bytes) > MAX_DATA_BYTES:
        raise DataError(
            f"{origin} is too large",
            cause=f"an array of shape {tuple(shape)} takes {size / 2**30:,.1f} GiB, "
            f"and the limit is {MAX_DATA_BYTES >> 30} GiB",
            remedy="use fewer samples: a few hundred are enough for calibration",
        )


def read_npy(path: Path) -> NDArray[Any]:
    with _reading(path), path.open("rb") as file:
        return _read_array(file, str(path))


def read_npz(path: Path, choose: Callable[[list[str]], dict[str, str]]) -> dict[str, NDArray[Any]]:
    """Some arrays of an archive. Given all their names, `choose` maps new names to those to read."""
    arrays = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        for role, name in choose(list(members)).items():
            with archive.open(members[name]) as file:
                arrays[role] = _read_array(file, f"`{name}` in {path}")
    return arrays


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DataError(
            f"cannot read {path}",
            cause=f"it is damaged, or not an {path.suffix.lower()} file ({error})",
            remedy="copy it again (`git lfs pull`, if Git LFS holds it), or write it again with NumPy",
        ) from error


def _read_array(file: IO[bytes], origin: str) -> NDArray[Any]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise DataError(
            f"{origin} holds pickled Python objects",
            cause="loading them could run any code, so Convloom never does",
            remedy="save plain arrays of one shape, as in "
            "numpy.savez(path, images=numpy.stack(pictures), labels=labels)",
        )
    check_size(shape, dtype.itemsize, origin)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
