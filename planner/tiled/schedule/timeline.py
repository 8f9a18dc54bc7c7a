"""What each pass prefetches for later ones: words of maps, and weights."""

import itertools
import math

from convloom.planner.tiled.hardware.datapath import STORE_POSITIONS
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.schedule.clock import GroupClock, Traffic
from convloom.planner.tiled.schedule.records import Pass, PassSchedule, TileLoad, Transfer

# Of a pass's time, for transfers that could also wait. The rest is for the unevenness of bursts.
_PREFETCH_SHARE = 0.9


def store_bytes(hardware: Hardware, store: Transfer) -> int:
    return store.region.words * hardware.word_bytes(store.map)


def _store_cycles(hardware: Hardware, store: Transfer) -> float:
    return float(hardware.store_cycles(store.map, store.region.words, math.prod(store.bursts)))


class _Loads:
    """The loads that have not arrived yet. They arrive in order."""

    def __init__(self, schedule: PassSchedule) -> None:
        self._loads = schedule.loads
        self._next = self._done = 0  # a load, and its words that have arrived

    def take(
        self, index: int, max_cycles: float, max_words: float, max_bytes: float
    ) -> tuple[int, float, float, list[TileLoad]]:
        """During a pass: all that the next one needs, and more within these limits.

        Returns their words, cycles and bytes, and the loads that begin.
        """
        words, cycles, size, begun = 0, 0.0, 0.0, []
        while self._next < len(self._loads) and (load := self._loads[self._next]).earliest <= index:
            whole = load.beats
            count = whole - self._done
            if load.needed > index + 1:
                share = min((max_cycles - cycles) / load.cycles, (max_bytes - size) / max(load.size_bytes, 1))
                count = max(0, int(min(count, share * whole, max_words - words)))
            words += count
            cycles += load.cycles * count / whole
            size += load.size_bytes * count / whole
            if count > 0 == self._done:
                begun.append(load)
            self._done += count
            if self._done < whole:
                break
            self._next, self._done = self._next + 1, 0
        return words, cycles, size, begun


def fill_timeline(hardware: Hardware, schedule: PassSchedule) -> None:
    """Greedy: loads first, then weights, as early as there is room and time to spare."""
    passes = schedule.passes
    end = max(pass_.weights.stop for pass_ in passes)
    starts = (pass_.weights.start if pass_.weights else end for pass_ in reversed(passes))
    # The first word that a pass or a later one needs.
    oldest = list(itertools.accumulate(starts, min))[::-1]
    # The ring fills in order, so memory brings nothing beyond the next words that a pass stages.
    staged = (pass_.weights.start if pass_.staged else end for pass_ in reversed(passes))
    limits = list(itertools.accumulate(staged, min))[::-1]
    loads, fetched = _Loads(schedule), 0
    for group in schedule.groups:
        clock = GroupClock(hardware)
        for index in group:
            pass_ = passes[index]
            needed = max(fetched, passes[index + 1].weights.stop if index + 1 < len(passes) else 0)
            needed = min(needed, limits[index])
            max_end = min(limits[index], oldest[index] + hardware.ring.depth)
            assert needed <= max_end
            traffic = _fill_pass(hardware, passes, index, loads, range(fetched, needed), max_end)
            pass_.cycles = clock.run(pass_, traffic)
            fetched = pass_.weights.stop if pass_.staged else pass_.prefetched.stop
        passes[group.stop - 1].cycles += clock.drain()


def _fill_pass(
    hardware: Hardware, passes: list[Pass], index: int, loads: _Loads, needed: range, max_end: int
) -> Traffic:
    beats, word_bytes, rate = hardware.slice_beats, hardware.weight_word_bytes, hardware.bytes_per_cycle
    pass_ = passes[index]
    store = pass_.work.store if pass_.work else None
    held_up = storing = _store_cycles(hardware, store) if store else 0
    if store and not any(later.work and later.work.store for later in passes[index + 1 : index + 2]):
        # What the FIFO holds is written during the next pass.
        held_up *= max(0, 1 - STORE_POSITIONS * hardware.array.pixels / store.region.words)
    size: float = len(needed) * word_bytes + (store_bytes(hardware, store) if store else 0)
    spare = _PREFETCH_SHARE * max(pass_.busy, held_up, len(needed) * beats, size / rate)
    pass_.loads, loading, loaded, begun = loads.take(index, spare, spare - pass_.writes, spare * rate - size)
    size += loaded
    spare = max(spare, _PREFETCH_SHARE * loading)
    more = int(
        max(0, min(max_end - needed.stop, spare / beats - len(needed), (spare * rate - size) / word_bytes))
    )
    pass_.prefetched = range(needed.start, needed.stop + more)
    pass_.iterations = max(
        hardware.datapath.pass_instructions,
        pass_.busy,
        pass_.loads + pass_.writes,
        len(pass_.prefetched) * beats,
    )
    return Traffic(begun, loading, storing, size + more * word_bytes)
