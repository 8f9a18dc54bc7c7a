"""A trace: the cycle in which each process moves each beat of a frame, if it never stalls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convloom.host.audit.findings import Location
from convloom.host.audit.record.channels import Channel
from convloom.host.audit.record.log import EndpointRecord
from convloom.host.audit.record.run import RecordedRun
from convloom.host.audit.replay.clock import Clock, Int64Array, serialized
from convloom.host.audit.replay.rates import ProcessRate, steady_clock
from convloom.planner.stream.series import Series, in_pieces
from convloom.planner.target.bursts import BURST_CYCLES

NO_BURSTS = np.empty((0, 2), np.int64)


class ChannelTrace(NamedTuple):
    name: str
    depth: int  # 0 for a port
    location: Location
    memory_cycles: float = 0.0  # that each word of a port takes of the memory that all ports share


class Accesses(NamedTuple):
    channel: int
    is_write: bool
    cycles: Series  # of the first frame's beats
    bursts: Int64Array = NO_BURSTS  # through an adapter: a row for each, of its first word and its length


class ProcessTrace(NamedTuple):
    name: str
    start: int  # the wait for the first word from memory
    period: int  # cycles per frame
    extra: int  # cycles per call
    depth: int
    flushes: bool
    accesses: tuple[Accesses, ...]
    later_depths: tuple[tuple[int, int], ...] = ()  # from which cycle on it is in a pipeline of which depth


@dataclass(frozen=True, slots=True)
class Trace:
    channels: tuple[ChannelTrace, ...]
    processes: tuple[ProcessTrace, ...]
    memory_cycles: int = 0  # if frames overlap: what the external memory needs for the m_axi words of each

    @property
    def slowest(self) -> ProcessTrace:
        return max(self.processes, key=lambda process: process.period)

    @property
    def depths(self) -> dict[str, int]:
        return {channel.name: channel.depth for channel in self.channels if channel.depth}


def _first_frame(run: RecordedRun, end: EndpointRecord, clock: Clock, interval: int) -> Series:
    """The cycles of its beats."""
    length = len(end.steps) // run.frames
    if clock.never_waits and interval == 1:  # so no step has two beats either
        return end.steps.first(length)
    return serialized(clock.cycles(end.steps.part(beats)) * interval for beats in in_pieces(range(length)))


def make_trace(run: RecordedRun, channels: Sequence[Channel], rates: Sequence[ProcessRate]) -> Trace:
    """Of a design whose frames overlap. It repeats with each frame."""
    used = [number for number, channel in enumerate(channels) if channel.ends]
    active = [channels[number] for number in used]
    buses = [number for number, port in enumerate(run.ports) if port.bundle is not None]
    bits = sum(channels[number].bits * len(end.steps) for number in buses for end in channels[number].ends)
    processes = []
    for number, rate in enumerate(rates):
        if not (ends := run.ends_of(number)):
            continue
        clock = steady_clock(run, number)
        accesses = (
            Accesses(
                used.index(end.channel), bool(end.is_write), _first_frame(run, end, clock, rate.interval)
            )
            for end in ends
        )
        processes.append(
            ProcessTrace(
                name=run.process_name(number),
                start=BURST_CYCLES if any(end.channel in buses and not end.is_write for end in ends) else 0,
                period=rate.iterations_per_frame * rate.interval,
                extra=rate.extra_iterations * rate.interval,
                depth=run.depth_of(number),
                flushes=all(loop.flushes for loop in run.pipelines_of(number)),
                accesses=tuple(accesses),
            )
        )
    return Trace(
        tuple(
            ChannelTrace(channel.name, channel.stream.depth if channel.stream else 0, channel.location)
            for channel in active
        ),
        tuple(processes),
        memory_cycles=math.ceil(bits // 8 // run.frames / run.memory_bytes_per_cycle),
    )
