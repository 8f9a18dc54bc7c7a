"""When each process moves each beat of a frame, if nothing holds it up. It repeats with each frame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convloom.host.audit.channels import Channel
from convloom.host.audit.findings import Finding
from convloom.host.audit.log import EndRecord
from convloom.host.audit.memory_rules import least_interval
from convloom.host.audit.run import FRAMES, Run
from convloom.host.audit.sources import Location


class Link(NamedTuple):
    name: str
    depth: int  # 0 for a port
    location: Location


class Accesses(NamedTuple):
    link: int
    is_write: bool
    cycles: NDArray[np.int64]  # of the first frame's beats


class Schedule(NamedTuple):
    name: str
    start: int  # the wait for the first word from memory
    period: int  # cycles per frame
    extra: int  # cycles per call
    depth: int
    flushes: bool
    accesses: tuple[Accesses, ...]


@dataclass(frozen=True, slots=True)
class Timetable:
    links: tuple[Link, ...]
    schedules: tuple[Schedule, ...]

    @property
    def slowest(self) -> Schedule:
        return max(self.schedules, key=lambda schedule: schedule.period)

    @property
    def depths(self) -> dict[str, int]:
        return {link.name: link.depth for link in self.links if link.depth}


class Pace(NamedTuple):
    iterations_per_frame: int
    extra_iterations: int
    interval: int  # the II that it can reach


def _ends_by_process(run: Run) -> defaultdict[int, list[EndRecord]]:
    ends = defaultdict(list)
    for end in run.log.ends:
        ends[end.process].append(end)
    return ends


def _period(end: EndRecord) -> int | None:
    """The steps from each beat to the same beat of the next frame, if that is one number."""
    if len(end.steps) % FRAMES:
        return None
    gaps = np.diff(end.steps.reshape(FRAMES, -1), axis=0)
    return int(gaps.max()) if gaps.min() == gaps.max() > 0 else None


def paces_of(run: Run) -> list[Pace]:
    ends = _ends_by_process(run)
    intervals = [process.interval if process.loop else process.depth for process in run.log.processes]
    for memory in run.log.memories:
        for user in {*memory.readers, *memory.writers}.intersection(range(len(intervals))):
            intervals[user] = max(intervals[user], least_interval(run, memory))
    paces = []
    for number, process in enumerate(run.log.processes):
        period = next(filter(None, map(_period, ends[number])), process.steps // FRAMES)
        interval = max([intervals[number], *(end.most_at_once for end in ends[number])])
        paces.append(Pace(period, max(0, process.steps - FRAMES * period), interval))
    return paces


def check_periods(run: Run, channels: Sequence[Channel], paces: Sequence[Pace]) -> list[Finding]:
    return [
        run.sources.blame(end.trail).finding(
            "irregular",
            f"{run.process_name(end.process)} moves the beats of {channels[end.channel].name} at other steps "
            "in one frame than in the next, so it has no rate",
            "let counters alone decide when a beat moves, and start them again with each frame",
        )
        for end in run.log.ends
        if _period(end) != paces[end.process].iterations_per_frame
    ]


def make_timetable(run: Run, channels: Sequence[Channel], paces: Sequence[Pace]) -> Timetable:
    used = [number for number, channel in enumerate(channels) if channel.ends]
    links = [channels[number] for number in used]
    schedules = []
    for number, ends in sorted(_ends_by_process(run).items()):
        process, pace = run.log.processes[number], paces[number]
        ports = [
            run.log.ports[end.channel] for end in ends if not (channels[end.channel].stream or end.is_write)
        ]
        schedules.append(
            Schedule(
                name=run.process_name(number),
                start=max((port.burst_cycles for port in ports), default=0),
                period=pace.iterations_per_frame * pace.interval,
                extra=pace.extra_iterations * pace.interval,
                depth=process.depth,
                flushes=bool(process.flushes),
                accesses=tuple(
                    Accesses(used.index(end.channel), bool(end.is_write), _cycles(end, pace)) for end in ends
                ),
            )
        )
    return Timetable(
        tuple(Link(link.name, link.stream.depth if link.stream else 0, link.location) for link in links),
        tuple(schedules),
    )


def _cycles(end: EndRecord, pace: Pace) -> NDArray[np.int64]:
    """Beats of one iteration take a cycle each."""
    steps = end.steps[: len(end.steps) // FRAMES].astype(np.int64)
    order = np.arange(len(steps))
    return np.asarray(np.maximum.accumulate(steps * pace.interval - order) + order)
