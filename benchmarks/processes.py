"""What one command costs (Linux)."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path


def cost(*arguments: object, variables: Mapping[str, str] = {}) -> tuple[float, float]:
    """Processor seconds of a program and its children, and the MB of the largest."""
    words = [str(argument) for argument in arguments]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{shlex.join(words)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def command(*arguments: object, cache: Path | None = None) -> tuple[float, float]:
    """The cost of a `convloom` command. Without a `cache` it starts cold."""
    with tempfile.TemporaryDirectory() as empty:
        return cost(
            sys.executable, "-m", "convloom", *arguments, variables={"CONVLOOM_CACHE": str(cache or empty)}
        )
