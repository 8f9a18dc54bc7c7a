"""What the recorder wrote, as typed records. Sites and trails are those of sources.py."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_PROCESS = -1


class FaultRecord(NamedTuple):
    kind: str
    process: int
    value: int
    limit: int
    trail: list[int]


class ProcessRecord(NamedTuple):
    site: int
    loop: int  # the site of its last pipelined loop, or 0
    rolled_loop: int
    steps: int
    interval: int  # as its pragma asks
    depth: int
    flushes: bool
    adder_bits: int


class MultiplierRecord(NamedTuple):
    process: int
    loop: int
    copies: int
    company: int  # the most multiplies of one iteration, up to and including this one
    left_bits: int
    right_bits: int
    packed: bool
    in_fabric: bool
    trail: list[int]


class MemoryRecord(NamedTuple):
    site: int
    process: int
    is_rom: bool
    banks: int
    words: int
    bits: int
    storage: int  # the site of its bind_storage, or 0
    read_cycles: int
    claims: list[int]
    claimed_distances: list[int]
    readers: list[int]
    writers: list[int]
    # These three hold the most reads, writes, and both together, in one iteration.
    per_iteration: list[int]
    per_bank: list[int]
    charged: list[int]  # with each access on every bank that it ever touched
    roaming_trail: list[int]
    # These two are for read after write, write after read, and write after write.
    nearest: list[int]
    within: list[int]


class PortRecord(NamedTuple):
    bits: int
    burst_cycles: int


class StreamRecord(NamedTuple):
    site: int
    bits: int
    depth: int
    depth_site: int
    storage: int
    missed: int
    left_over: int


class EndRecord(NamedTuple):
    channel: int  # the ports come first, then the streams
    process: int
    is_write: bool
    most_at_once: int
    trail: list[int]
    second_trail: list[int]
    steps: NDArray[np.uint32]  # of each beat


class ChangeRecord(NamedTuple):
    site: int
    process: int


@dataclass(frozen=True, slots=True)
class Log:
    finished: bool
    starts: list[int]  # the site of each process that began
    faults: list[FaultRecord]
    processes: list[ProcessRecord]
    multipliers: list[MultiplierRecord]
    memories: list[MemoryRecord]
    ports: list[PortRecord]
    streams: list[StreamRecord]
    ends: list[EndRecord]
    changes: list[ChangeRecord]


def read_log(text: str, steps: NDArray[np.uint32]) -> Log:
    records: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for line in text.splitlines():
        try:
            fields = json.loads(line)
        except ValueError:  # the run was stopped in the middle of it
            continue
        records[fields.pop("record")].append(fields)
    finished = bool(records["finish"])
    if not finished:  # counts of half a run would mislead
        records = defaultdict(list, start=records["start"], fault=records["fault"])
    ends, first = [], 0
    for fields in records["end"]:
        beats = fields.pop("beats")
        ends.append(EndRecord(**fields, steps=steps[first : first + beats]))
        first += beats
    return Log(
        finished=finished,
        starts=[fields["site"] for fields in records["start"]],
        faults=[FaultRecord(**fields) for fields in records["fault"]],
        processes=[ProcessRecord(**fields) for fields in records["process"]],
        multipliers=[MultiplierRecord(**fields) for fields in records["multiplier"]],
        memories=[MemoryRecord(**fields) for fields in records["memory"]],
        ports=[PortRecord(**fields) for fields in records["port"]],
        streams=[StreamRecord(**fields) for fields in records["stream"]],
        ends=ends,
        changes=[ChangeRecord(**fields) for fields in records["change"]],
    )
