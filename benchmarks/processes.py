"""What one `convloom` command costs (Linux)."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def command(*arguments: object, cache: Path | None = None) -> tuple[float, float]:
    """Processor seconds of it and its children, and the MB of the largest. Without a `cache` it starts cold."""
    with tempfile.TemporaryDirectory() as empty:
        process = subprocess.Popen(
            [sys.executable, "-m", "convloom", *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"CONVLOOM_CACHE": str(cache or empty)},
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"convloom {arguments[0]} failed")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
