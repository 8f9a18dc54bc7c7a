"""What one command costs (Linux)."""

import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def cost(*arguments: object, variables: Mapping[str, str] = {}) -> tuple[float, float]:
    """Processor seconds of a program and its children, and their peak MB together."""
    words = [str(argument) for argument in arguments]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | variables)
    done, samples = threading.Event(), [0.0]

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(_megabytes(process.pid))

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    done.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{shlex.join(words)} failed")
    return usage.ru_utime + usage.ru_stime, max(usage.ru_maxrss / 1024, *samples)


def _megabytes(process: int) -> float:
    """Resident, with all its descendants."""
    total = 0.0
    with suppress(OSError):  # it has ended meanwhile
        total += (
            int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
        )
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(_megabytes(int(child)) for child in children.read_text().split())
    return total


def command(*arguments: object, cache: Path | None = None, tree: Path | None = None) -> tuple[float, float]:
    """The cost of a `convloom` command. Without a `cache` it starts cold. `tree` holds other sources to run."""
    with tempfile.TemporaryDirectory() as empty:
        variables = {"CONVLOOM_CACHE": str(cache or empty)}
        variables |= {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"} if tree else {}
        return cost(sys.executable, "-m", "convloom", *arguments, variables=variables)
