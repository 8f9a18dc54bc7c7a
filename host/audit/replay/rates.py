"""How many iterations each process needs for a frame, and how fast it can take them."""

from dataclasses import replace
from typing import NamedTuple

from convloom.host.audit.record.memories import min_interval
from convloom.host.audit.record.run import RecordedRun
from convloom.host.audit.replay.clock import Clock, Entries
from convloom.planner.stream.series import Series, in_pieces


class ProcessRate(NamedTuple):
    iterations_per_frame: int
    extra_iterations: int
    interval: int  # the II that it can reach


def rates_of(run: RecordedRun) -> list[ProcessRate]:
    rates = []
    for number, process in enumerate(run.log.processes):
        ends, loops = run.ends_of(number), run.pipelines_of(number)
        memories = [memory for memory in run.log.memories if number in memory.readers + memory.writers]
        interval = max(
            [
                run.interval_of(number) if loops or not run.overlaps_frames else process.depth,
                *(min_interval(run, memory) for memory in memories),
                *(end.max_at_once for end in ends),
            ]
        )
        if run.overlaps_frames:
            clock = steady_clock(run, number)
            steps = int(clock.cycles(process.steps))
            periods = (frame_period(clock, end.steps, run.frames) for end in ends)
            period = next(filter(None, periods), steps // run.frames)
            rates.append(ProcessRate(period, max(0, steps - run.frames * period), interval))
        else:
            rates.append(ProcessRate(sum(loop.trips for loop in loops), 0, interval))
    return rates


def steady_clock(run: RecordedRun, process: int) -> Clock:
    """Without the waits that come only once in a call: for the first bursts, and for the last drain."""
    entries = Entries.of(run.pipelines_of(process))
    earlier = replace(entries, firsts=entries.firsts[:-1], ends=entries.ends[:-1], depths=entries.depths[:-1])
    return Clock(earlier, (end.bursts[1:] for end in run.ends_of(process)))


def frame_period(clock: Clock, steps: Series, frames: int) -> int | None:
    """The steps from each beat to the same beat of the next frame, if that is one number."""
    beats, rest = divmod(len(steps), frames)
    if rest:
        return None
    period = int(clock.cycles(steps[beats]) - clock.cycles(steps[0]))
    pairs = list(zip(in_pieces(range(len(steps) - beats)), in_pieces(range(beats, len(steps))), strict=True))
    if clock.never_waits:  # one pair then stands for all that look like it
        unlike = {
            (steps.form(one), steps.form(other), steps[other.start] - steps[one.start]): (one, other)
            for one, other in pairs
        }
        pairs = list(unlike.values())
    gaps = (clock.cycles(steps.part(later)) - clock.cycles(steps.part(earlier)) for earlier, later in pairs)
    return period if period > 0 and all((piece == period).all() for piece in gaps) else None
