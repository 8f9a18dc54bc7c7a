"""The simulated core on a built folder's test vectors: its results, with and without stalls, and its cycles."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from convloom.errors import CheckError, ProjectError
from convloom.host.frames import Bytes, unpack_outputs
from convloom.host.rtl.simulator import RtlSimulator
from convloom.planner.ports import Port

RTL_FORMAT = 1
STALL_PERCENT = 50
_MIN_TIMED_CYCLES = 4000  # so that a burst more or less does not show in the rate
# FIFOs may take several frames to fill as far as they will stay. So a rate that is off the plan's by more than this
# share is timed again with twice the frames, until two rates agree or the frames have doubled this often.
_RATE_SHARE, _MAX_DOUBLINGS = 0.005, 3


@dataclass(frozen=True, kw_only=True)
class RtlCheck:
    faults: tuple[str, ...]
    cycles_per_frame: int | None = None  # the steady interval
    latency_cycles: int | None = None  # of one frame alone, from the start bit to the interrupt
    frames: int = 0  # that were simulated
    pipeline_depths: Mapping[str, int]  # by process

    @property
    def passed(self) -> bool:
        return not self.faults

    def to_json(self) -> dict[str, Any]:
        return {"format": RTL_FORMAT, "figures": "simulated", "passed": self.passed, **asdict(self)}


def check_core(simulator: RtlSimulator, hls_folder: Path, waveform: Path | None = None) -> RtlCheck:
    interface, plan = simulator.interface, simulator.plan
    vectors = {port.name: _vectors(hls_folder, port) for port in interface.ports if port.layouts}
    count = len(next(iter(vectors.values())))
    is_stream = plan["architecture"] == "stream"  # whose first frame is unlike the others
    timed = max(math.ceil(_MIN_TIMED_CYCLES / plan["cycles_per_frame"]), 2 if is_stream else 1)
    timed = max(min(timed, interface.most_frames // 2), 1)
    doublings = _MAX_DOUBLINGS if is_stream else 0  # until the rate has settled
    most_frames = min(2 * timed * 2**doublings, interface.most_frames)
    simulated: list[int] = []  # the frames of each call
    faults, latency, rate = [], None, None

    @functools.cache
    def cycles(frames: int, stall_percent: int = 0) -> int:
        memories = {name: rows[np.arange(frames) % count] for name, rows in vectors.items()}
        found, taken = session.call(memories, stall_percent)
        simulated.append(frames)
        expected = unpack_outputs(interface.ports, memories)
        if wrong := sum(np.count_nonzero(a != b) for a, b in zip(found, expected, strict=True)):
            stalls = " with stalled ports" if stall_percent else ""
            total = sum(each.size for each in expected)
            raise CheckError(
                f"{wrong:,} of {total:,} results differ from the test vectors{stalls}",
                remedy="`make csim` in the folder's hls/ shows whether the C++ differs too",
            )
        return taken

    try:
        with simulator.session(max(most_frames, count), waveform) as session:
            latency = cycles(1)
            rate = _steady_rate(cycles, timed, most_frames, plan["cycles_per_frame"])
            cycles(count, STALL_PERCENT)
    except CheckError as error:
        faults.append(str(error))
    return RtlCheck(
        faults=tuple(faults),
        cycles_per_frame=rate,
        latency_cycles=latency,
        frames=sum(simulated),
        pipeline_depths=simulator.compiled.depths,
    )


def _steady_rate(cycles: Callable[[int], int], frames: int, most_frames: int, planned: int) -> int:
    """The difference between two calls, of which one has twice the frames."""
    rates: list[int] = []
    while 2 * frames <= most_frames:
        short = cycles(frames)
        rate = round((cycles(2 * frames) - short) / frames)
        if any(abs(rate - other) <= _RATE_SHARE * other for other in (planned, *rates)):
            return rate
        rates.append(rate)
        frames *= 2
    return rates[-1] if rates else cycles(1)


def _vectors(hls_folder: Path, port: Port) -> Bytes:
    path = hls_folder / "vectors" / f"{port.name}.bin"
    if not path.is_file() or not path.stat().st_size or path.stat().st_size % port.size_bytes:
        raise ProjectError(f"{path} is missing, or holds no whole frames", remedy="build the folder again")
    return np.fromfile(path, np.uint8).reshape(-1, port.size_bytes)
