"""What one command costs (Linux), and a row that sets a figure beside its limit."""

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


def report(label: str, value: float, *, most: float | None = None, least: float | None = None) -> bool:
    limit = f"at most {most:,}" if most else f"at least {least:,}" if least else ""
    met = (most is None or value <= most) and (least is None or value >= least)
    print(f"| {label} | {value:,.1f} | {limit}{'' if met else ': MISSED'} |", flush=True)
    return met
