"""Files that took long to make, kept under a digest of all that they were made from."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from convloom.errors import ToolError

_KEPT_FILES = 200
_KEPT_BYTES = 2 << 30
_KEY_DIGITS = 48  # of the 64 in a file's name, those that stand for its sources. The rest are its checksum


def cache_folder() -> Path:
    folder = Path(os.environ.get("CONVLOOM_CACHE") or platformdirs.user_cache_path("convloom")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolError(
            f"cannot make the build cache {folder}",
            cause=error.strerror,
            remedy="set CONVLOOM_CACHE to a folder that you can write to",
        ) from error
    return folder


def find_file(digest: str) -> Path | None:
    """The file that was made from sources with this SHA-256. A damaged one is removed."""
    key = digest[:_KEY_DIGITS]
    for path in cache_folder().glob(f"{key}*.bin"):
        with suppress(OSError):  # as when another process has just removed it
            if path.name == _name(key, path):
                os.utime(path)  # unlike touch, this cannot leave an empty file in place of a removed one
                return path
            path.unlink()
    return None


def keep_file(digest: str, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes: aside and then renamed, so that another process never finds half of it."""
    cache = cache_folder()
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        output = Path(scratch, "output")
        make(output)
        path = output.replace(cache / _name(digest[:_KEY_DIGITS], output))
    _evict_oldest(cache, path)
    return path


def cached_file(digest: str, make: Callable[[Path], object]) -> Path:
    return find_file(digest) or keep_file(digest, make)


def _name(key: str, path: Path) -> str:
    """It changes if the file is cut short, altered, or no longer executable."""
    checksum = hashlib.sha256(path.read_bytes() + bytes([os.access(path, os.X_OK)])).hexdigest()
    return f"{key}{checksum[_KEY_DIGITS:]}.bin"


def _evict_oldest(cache: Path, spared: Path) -> None:
    try:
        facts = {path: path.stat() for path in cache.glob(f"{'[0-9a-f]' * 64}.bin")}
    except FileNotFoundError:  # another process is already at it
        return
    total = 0
    for count, path in enumerate(sorted(facts, key=lambda path: -facts[path].st_mtime), 1):
        total += facts[path].st_size
        if (count > _KEPT_FILES or total > _KEPT_BYTES) and path != spared:
            path.unlink(missing_ok=True)
