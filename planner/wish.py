"""What the user wants of a design, as `optimize` and `min_fps` say it, and the order that this gives to plans."""

import math
from dataclasses import replace
from typing import NamedTuple

from convloom.config.settings import Goal, Settings
from convloom.errors import FitError
from convloom.planner.plan import Plan
from convloom.planner.words.limits import LIMITS

ANY_RATE = 1 << 40  # cycles per frame


class Wish(NamedTuple):
    goal: Goal
    max_cycles: int  # per frame

    @classmethod
    def of(cls, settings: Settings, clock_mhz: float) -> "Wish":
        cycles = clock_mhz * 1e6 / settings.min_fps if settings.min_fps else ANY_RATE
        return cls(settings.optimize, math.floor(min(cycles, ANY_RATE)))

    def rank(self, plan: Plan) -> tuple[int, float]:
        """Lower is better. Of plans that are too slow, the fastest is best."""
        if not plan.fits:
            return 2, 0
        if plan.cycles_per_frame > self.max_cycles:
            return 1, plan.cycles_per_frame
        if self.goal == "speed":
            return 0, plan.cycles_per_frame
        return 0, plan.area if self.goal == "area" else plan.latency_cycles

    def shortcoming(self, plan: Plan) -> str:
        """Of a plan that another has beaten."""
        if self.goal == "speed" or plan.cycles_per_frame > self.max_cycles:
            return f"takes {plan.cycles_per_frame:,} cycles per frame"
        if self.goal == "area":
            return f"has an area of {plan.area:.1%}"
        return f"has a latency of {plan.latency_cycles:,} cycles"


def held_to_rate(plan: Plan, settings: Settings) -> Plan:
    """Where no design reaches `min_fps`, the planners give their fastest. This gives it the problem."""
    if not plan.fits or plan.cycles_per_frame <= Wish.of(settings, plan.clock_mhz).max_cycles:
        return plan
    places = max(0, 2 - math.floor(math.log10(plan.frames_per_second)))
    reached = math.floor(plan.frames_per_second * 10**places) / 10**places
    problem = FitError(
        f"no design of {settings.model.name} reaches {settings.min_fps:,.12g} frames/s on the {plan.board.name}",
        cause=f"the fastest reaches {reached:,.{places}f} at {plan.clock_mhz:g} MHz, "
        f"limited by {LIMITS[plan.limited_by]}",
        remedy=f"set min_fps or --fps to at most {reached:.{places}f}, "
        "or run `convloom explore --fps` to find a board that is fast enough",
    )
    return replace(plan, problem=problem)
