"""What one `convloom` command costs (Linux), and a row that sets a figure beside its limit."""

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


def report(label: str, value: float, *, most: float | None = None, least: float | None = None) -> bool:
    limit = f"at most {most:,}" if most else f"at least {least:,}" if least else ""
    met = (most is None or value <= most) and (least is None or value >= least)
    print(f"| {label} | {value:,.1f} | {limit}{'' if met else ': MISSED'} |", flush=True)
    return met
