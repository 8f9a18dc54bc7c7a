"""FIFO depths and latency, from when each beat is made and when it is needed.

The depths come from a witness: a schedule that repeats every frame, keeps the planned rate and never
stalls. A design whose FIFOs hold that schedule cannot run slower than it, and so cannot deadlock.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convloom.planner.stream.stage import Events, Stage, Steps

# The tool's pipeline depths are unknown, so the witness allows any from none to this many times our estimate.
DEPTH_MARGIN = 2
_SHALLOWEST_FIFO = 2
_MEMORY_LATENCY_CYCLES = 64  # what Vitis assumes for a burst


class Wired(NamedTuple):
    """A stage and the numbers of its FIFOs."""

    stage: Stage
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Timing(NamedTuple):
    depths: list[int]  # by FIFO
    latency_cycles: int  # of one frame alone


def time_design(processes: Sequence[Wired], period: int) -> Timing:
    """`processes` lists each writer before its reader."""
    events = [process.stage.events() for process in processes]
    return Timing(_depths(processes, events, period), _latency(processes, events))


def _earliest(limits: Sequence[tuple[Steps, Steps]], asked: Steps, steps: int, period: int) -> Steps:
    """The earliest cycle of each asked iteration of an endless loop, which takes `steps` iterations and
    `period` cycles for each frame. Each limit gives iterations and the cycles before which they cannot run."""
    turns, iterations = np.divmod(np.concatenate([limit[0] for limit in limits]), steps)
    delays = np.concatenate([limit[1] for limit in limits]) - turns * period - iterations
    order = np.argsort(iterations, kind="stable")
    carried = delays.max() - (period - steps)  # what is left of the last frame's delay
    running = np.maximum.accumulate(np.concatenate([[carried], delays[order]]))
    asked_turns, asked = np.divmod(asked, steps)
    return np.asarray(
        running[np.searchsorted(iterations[order], asked, "right")] + asked + asked_turns * period
    )


def _latest(limits: Sequence[tuple[Steps, Steps]], asked: Steps, steps: int, period: int) -> Steps:
    return -_earliest([(-iterations, -cycles) for iterations, cycles in limits], -asked, steps, period)


def _depths(processes: Sequence[Wired], events: Sequence[Events], period: int) -> list[int]:
    written: dict[int, Steps] = {}  # by FIFO: when the iteration that writes each beat starts
    read: dict[int, Steps] = {}
    delay: dict[int, int] = {}  # from that start until the beat can surely be read

    def settle(process: Wired, accesses: Events, limits: list[tuple[Steps, Steps]], *, lazy: bool) -> None:
        solve = _latest if lazy else _earliest
        for times, fifos, iterations in (
            (read, process.inputs, accesses.reads),
            (written, process.outputs, accesses.writes),
        ):
            for fifo, asked in zip(fifos, iterations, strict=True):
                times[fifo] = solve(limits, asked, process.stage.cycles, period)

    # Forwards, everything runs as early as it can behind ports that are paced evenly.
    for process, accesses in zip(processes, events, strict=True):
        limits = [
            (steps, written[fifo] + delay[fifo])
            for fifo, steps in zip(process.inputs, accesses.reads, strict=True)
        ]
        every = accesses.writes[0] if not limits else None
        if every is not None:
            limits = [(every, every * period // process.stage.cycles)]
        settle(process, accesses, limits, lazy=False)
        delay |= dict.fromkeys(process.outputs, DEPTH_MARGIN * process.stage.pipeline_depth + 1)

    # Backwards, a stage that makes more bits than it takes runs as late as it can: data waits where it is small.
    for process, accesses in zip(reversed(processes), reversed(events), strict=True):
        stage = process.stage
        taken = sum(
            beat.word_bits * len(steps) for beat, steps in zip(stage.inputs, accesses.reads, strict=True)
        )
        made = sum(
            beat.word_bits * len(steps) for beat, steps in zip(stage.outputs, accesses.writes, strict=True)
        )
        if made >= taken:
            limits = [
                (steps, read[fifo] - delay[fifo])
                for fifo, steps in zip(process.outputs, accesses.writes, strict=True)
            ]
            settle(process, accesses, limits, lazy=True)

    return [_most_waiting(written[fifo], read[fifo], period) for fifo in range(len(written))]


def _most_waiting(written: Steps, read: Steps, period: int) -> int:
    turns, within = np.divmod(read - written[0], period)
    arrived = turns * len(written) + np.searchsorted(written - written[0], within, "right")
    return max(_SHALLOWEST_FIFO, int((arrived - np.arange(len(read))).max()))


def _latency(processes: Sequence[Wired], events: Sequence[Events]) -> int:
    """With every stage as early as it can be, and the estimated pipeline depths."""
    ready: dict[int, Steps] = {}
    end = 0
    for process, accesses in zip(processes, events, strict=True):
        stage = process.stage
        # One frame alone: the next is so far away that it delays nothing.
        steps, period = stage.cycles + stage.lead, 1 << 50
        limits = [(np.zeros(1, np.int64), np.zeros(1, np.int64))]
        limits += [
            (reads, ready.pop(fifo)) for fifo, reads in zip(process.inputs, accesses.reads, strict=True)
        ]
        for fifo, writes in zip(process.outputs, accesses.writes, strict=True):
            ready[fifo] = _earliest(limits, writes, steps, period) + stage.pipeline_depth + 1
        if not process.outputs:
            end = max(
                end, int(_earliest(limits, accesses.reads[0][-1:], steps, period)[0]) + stage.pipeline_depth
            )
    return end + 2 * _MEMORY_LATENCY_CYCLES
