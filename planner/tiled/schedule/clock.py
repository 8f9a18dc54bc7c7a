"""How long the passes of a group last. Each process has its own time, and the FIFOs bound how far they drift."""

import math
from collections import deque
from typing import NamedTuple

from convloom.planner.target.bursts import BURST_OVERHEAD, MAX_BURST_WORDS, OUTSTANDING_BURSTS
from convloom.planner.tiled.hardware.datapath import (
    COMPUTE_QUEUE_DEPTH,
    LOAD_WORDS,
    OTHER_QUEUE_DEPTH,
    SCHEDULE_BUS_BITS,
    STORE_POSITIONS,
    WEIGHT_BEATS,
)
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.isa import INSTRUCTION_FIELDS
from convloom.planner.tiled.schedule.records import Pass, TileLoad, Transfer

_INSTRUCTION_WORDS = INSTRUCTION_FIELDS + 1
_BEATS_AHEAD = (
    WEIGHT_BEATS + MAX_BURST_WORDS * OUTSTANDING_BURSTS
)  # of weights, in their FIFO and their adapter
_HOP_CYCLES = 8  # through the processes between a port and the compute process


class Traffic(NamedTuple):
    """Of one pass."""

    loads_begun: list[TileLoad]
    load_cycles: float
    store_cycles: float
    size_bytes: float


class GroupClock:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware, self._instructions = hardware, hardware.datapath.pass_instructions
        assert self._instructions <= COMPUTE_QUEUE_DEPTH, "the queue must hold all the instructions of a pass"
        assert self._instructions <= LOAD_WORDS, "see InstructionStream"
        # What an instruction takes of the memory's time, and of the dispatcher's.
        self._fetch_cycles = _INSTRUCTION_WORDS * SCHEDULE_BUS_BITS / 8 / hardware.bytes_per_cycle
        self._instruction_cycles = max(_INSTRUCTION_WORDS, self._fetch_cycles)
        # When each process has done all that it was given. The dispatcher first reads the group's header.
        self._dispatcher = self._memory = 2.0 * BURST_OVERHEAD
        self._first_weights = self._dispatch(hardware.weight_ports) + BURST_OVERHEAD
        self._loader = self._writer = 0.0
        self._compute = 0
        self._lead = self._idle = 0  # by which the reader can be ahead, and since a pass last took a load
        # The queue holds whole passes and part of another, whose remainder follows once the oldest is being read.
        whole, part = divmod(COMPUTE_QUEUE_DEPTH, self._instructions)
        self._refill_cycles = (self._instructions - part) * _INSTRUCTION_WORDS - self._instructions
        # For each instruction that its queue may still hold, when a later one can have taken its place.
        self._passes = deque([0.0], maxlen=whole)
        self._loads = deque([0.0], maxlen=OTHER_QUEUE_DEPTH + 1)
        self._stores = deque([0.0], maxlen=OTHER_QUEUE_DEPTH + 1)

    def _dispatch(self, instructions: int, queue: deque[float] | None = None) -> float:
        room = queue[0] if queue and len(queue) == queue.maxlen else 0
        self._dispatcher = max(self._dispatcher + instructions * self._instruction_cycles, room)
        self._memory += instructions * self._fetch_cycles
        return self._dispatcher

    def run(self, pass_: Pass, traffic: Traffic) -> int:
        """The cycles from the end of the last pass to the end of this one."""
        hardware, before = self._hardware, self._compute
        drain = (
            hardware.pass_overhead
        )  # of the last pass, whose final iterations read this one's instructions
        start = max(before, self._dispatch(self._instructions, self._passes) + drain)
        read = start - drain
        if pass_.lookup_entries:
            self._dispatcher = max(self._dispatcher, start - COMPUTE_QUEUE_DEPTH * _INSTRUCTION_WORDS)
            self._dispatch(math.ceil(pass_.lookup_entries / INSTRUCTION_FIELDS))
            read = start = max(start + pass_.lookup_entries, self._dispatcher)
        self._passes.append(read + self._refill_cycles)
        ends = [start + pass_.iterations + drain]
        if beats := len(pass_.prefetched) * hardware.slice_beats:
            ends.append(self._first_weights + beats + drain)
        if traffic.store_cycles:
            self._dispatch(2, self._stores)
        if pass_.loads:
            ends.append(self._load(pass_, traffic, start) + drain)
        else:
            self._idle += pass_.iterations
        if traffic.size_bytes:
            ahead = _BEATS_AHEAD * hardware.weight_word_bytes / hardware.slice_beats
            self._memory = max(self._memory, start - ahead / hardware.bytes_per_cycle)
            self._memory += traffic.size_bytes / hardware.bytes_per_cycle
            ends.append(self._memory)
        end = max(ends)
        if pass_.work and (store := pass_.work.store):
            end = self._store(pass_, traffic, store, start, end)
        self._compute = math.ceil(end)
        return self._compute - before

    def _load(self, pass_: Pass, traffic: Traffic, start: float) -> float:
        """When the pass's last word arrives."""
        # A burst's latency comes before its first word, so the loader is further ahead than its FIFO holds.
        latency = BURST_OVERHEAD if traffic.loads_begun else 0
        ahead = LOAD_WORDS * traffic.load_cycles / pass_.loads + latency
        frame, begun = self._hardware.program.frame, len(traffic.loads_begun)
        if begun:
            self._lead = frame.lead_cycles if traffic.loads_begun[0].strip else 0
        ahead += self._lead
        begin = max(self._loader, start - ahead)
        for load in range(begun):
            dispatched = self._dispatch(2, self._loads)
            begin = max(begin, dispatched) if load == 0 else begin
            self._loads.append(begin + load * traffic.load_cycles / begun)
        self._loader = begin + traffic.load_cycles
        # The words are taken at an even rate, so a late first word holds up the rest of the pass.
        first_word = begin + latency
        end = max(self._loader, first_word + pass_.iterations * (1 - 1 / pass_.loads))
        # So does a line buffer that fills anew, once the words before it have run out.
        restarts = sum(bool(load.strip and not load.strip.continues) for load in traffic.loads_begun)
        covered = LOAD_WORDS * pass_.iterations / pass_.loads + self._lead + self._idle
        self._idle = 0
        return max(end, start + pass_.iterations + restarts * (frame.restart_cycles - covered)) + _HOP_CYCLES

    def _store(self, pass_: Pass, traffic: Traffic, store: Transfer, start: float, end: float) -> float:
        """When the pass ends, if it must wait for the writer."""
        assert pass_.work
        words = store.region.words
        # A position's mean: a stride or a shuffle leaves pixel lanes idle, and so does the end of a row.
        _, rows, columns = map(len, pass_.work.region)
        pixels: float = rows * columns / self._hardware.array.positions(pass_.work.operation, rows, columns)
        first_result = start + (end - start) * min(1, pixels / words)
        begin = max(self._writer, self._dispatcher, first_result)
        self._stores.append(begin)
        bursts = math.prod(store.bursts)
        tail = BURST_OVERHEAD + min(
            words / bursts, MAX_BURST_WORDS
        )  # from a burst's last word to its response
        self._writer = max(begin + traffic.store_cycles, end + tail)
        # All but the last words must have left their FIFO, and the bursts that those end come later.
        held = STORE_POSITIONS * pixels
        word_cycles = (traffic.store_cycles - bursts * tail) / words
        return max(end, self._writer - held * word_cycles - math.ceil(held * bursts / words) * tail)

    def drain(self) -> int:
        """The cycles from the end of the last pass until every process has ended."""
        others = len(self._hardware.datapath.queues(self._hardware.weight_ports)) - 1
        drained = self._dispatch(self._instructions, self._passes) + self._hardware.pass_overhead
        end = max(drained, self._dispatch(others), self._compute, self._writer, self._memory) + _HOP_CYCLES
        return math.ceil(end) - self._compute
