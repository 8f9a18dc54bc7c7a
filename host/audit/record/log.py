"""What the recorder wrote, as typed records. cpp/source_map.py turns positions and call stacks into lines."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convloom.planner.stream.series import Series, Steps

NO_PROCESS = -1
NO_LOOP = -1


class FaultRecord(NamedTuple):
    kind: str
    process: int
    value: int
    limit: int
    call_stack: list[int]


class ProcessRecord(NamedTuple):
    position: int
    steps: int  # its iterations, and its beats outside pipelined loops
    depth: int  # these two outside its pipelined loops
    adder_bits: int
    runs: Steps  # for each run of its region: the run's number, and the step at which the process ends it


class LoopRecord(NamedTuple):
    process: int
    position: int
    is_pipelined: bool
    trips: int
    is_marked: bool
    holds_loops: bool
    # The rest are a pipelined loop's.
    interval: int  # as its pragma asks
    depth: int
    flushes: bool
    adder_bits: int
    max_multiplies: int  # of one iteration
    entries: Steps  # for each: the step at which it begins, and ends


class MultiplierRecord(NamedTuple):
    process: int
    loop: int  # among Log.loops
    max_rank: int  # the latest place that it has had among the multiplies of an iteration, from 1
    left_bits: int
    right_bits: int
    packed: bool
    in_fabric: bool
    call_stack: list[int]


class DependenceRecord(NamedTuple):
    """A dependence pragma."""

    position: int
    loop: int  # NO_LOOP for one that stands outside the pipelined loops, and so covers them all
    distance: int


class ReuseRecord(NamedTuple):
    loop: int
    # These two are for read after write, write after read, and write after write.
    nearest: list[int]
    within: list[int]


class MemoryRecord(NamedTuple):
    position: int
    process: int
    is_rom: bool
    banks: int
    words: int
    bits: int
    storage: int  # the position of its bind_storage, or 0
    read_cycles: int
    dependences: list[DependenceRecord]
    reuses: list[ReuseRecord]
    readers: list[int]
    writers: list[int]
    # These three hold the most reads, writes, and both together, in one iteration.
    per_iteration: list[int]
    per_bank: list[int]
    charged: list[int]  # with each access on every bank that it ever touched
    multibank_call_stack: list[int]  # of the first access that touched several banks


class PortRecord(NamedTuple):
    bits: int


class StreamRecord(NamedTuple):
    position: int
    bits: int
    depth: int
    depth_position: int
    storage: int
    missed: int
    left_over: int


class EndpointRecord(NamedTuple):
    """One process's reads of a stream or a port, or its writes."""

    channel: int  # the ports come first, then the streams
    process: int
    is_write: bool
    max_at_once: int
    call_stack: list[int]
    second_call_stack: list[int]
    steps: Series  # of each beat
    bursts: Steps  # the step at which each starts
    first_words: Steps  # and its address


class ChangeRecord(NamedTuple):
    position: int
    process: int


@dataclass(frozen=True, slots=True)
class Log:
    finished: bool
    starts: list[int]  # the position of each process that began
    last_process: int  # that began or went on
    constants: dict[tuple[int, str], int]  # the numbers of the top's interface, by position and name
    faults: list[FaultRecord]
    revisits: list[
        tuple[int, int]
    ]  # the first and last of each span of iterations that should have been sampled
    processes: list[ProcessRecord]
    loops: list[LoopRecord]
    multipliers: list[MultiplierRecord]
    memories: list[MemoryRecord]
    ports: list[PortRecord]
    streams: list[StreamRecord]
    ends: list[EndpointRecord]
    changes: list[ChangeRecord]


def _end(
    beats: int, block_beats: int, starts: Steps, kinds: Steps, patterns: Steps, **fields: Any
) -> EndpointRecord:
    return EndpointRecord(steps=Series(beats, starts, kinds, patterns.reshape(-1, block_beats)), **fields)


def read_log(text: str, lists: bytes) -> Log:
    series = np.frombuffer(lists, np.int64, len(lists) // 8)

    def look_up(fields: dict[str, Any]) -> dict[str, Any] | Steps:
        return fields if "record" in fields else series[fields["first"] :][: fields["count"]]

    records: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for line in text.splitlines():
        try:
            fields = json.loads(line, object_hook=look_up)
        except ValueError:  # the run was stopped in the middle of it
            continue
        kind = fields.pop("record")
        if kind == "memory":
            fields["dependences"] = [
                DependenceRecord(**dependence) for dependence in records.pop("dependence", [])
            ]
            fields["reuses"] = [ReuseRecord(**reuse) for reuse in records.pop("reuse", [])]
        records[kind].append(fields)
    finished = bool(records["finish"])
    if not finished:  # counts of half a run would mislead
        records = defaultdict(
            list, {kind: records[kind] for kind in ("start", "resume", "constant", "fault", "revisit")}
        )
    return Log(
        finished=finished,
        starts=[fields["position"] for fields in records["start"]],
        last_process=records["resume"][-1]["process"] if records["resume"] else NO_PROCESS,
        constants={(fields["position"], fields["name"]): fields["value"] for fields in records["constant"]},
        faults=[FaultRecord(**fields) for fields in records["fault"]],
        revisits=[(fields["first"], fields["last"]) for fields in records["revisit"]],
        processes=[ProcessRecord(**fields) for fields in records["process"]],
        loops=[LoopRecord(**fields) for fields in records["loop"]],
        multipliers=[MultiplierRecord(**fields) for fields in records["multiplier"]],
        memories=[MemoryRecord(**fields) for fields in records["memory"]],
        ports=[PortRecord(**fields) for fields in records["port"]],
        streams=[StreamRecord(**fields) for fields in records["stream"]],
        ends=[_end(**fields) for fields in records["end"]],
        changes=[ChangeRecord(**fields) for fields in records["change"]],
    )
