"""One choice from each group, within all four budgets at once, at the least cost."""

from collections.abc import Sequence

import highspy
import numpy as np
from numpy.typing import NDArray

from convloom.planner.target.resources import Resources, total

Prices = Sequence[float]  # of one of each resource

_SOLVER_OPTIONS: dict[str, int] = {
    # Work is bounded in nodes, not seconds, so that the same inputs always give the same plan.
    "mip_max_nodes": 20_000,
    # On programs this small, these two take longer than the search that they shorten.
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
}
_COST_GAP, _PENALTY_GAP = 0.003, 0.02  # penalties are rough, and closing their gap is slow


def pareto(costs: Sequence[Resources]) -> list[int]:
    """The indices of those costs that no other matches or beats in every resource."""
    kept: dict[Resources, int] = {}
    for index in sorted(range(len(costs)), key=costs.__getitem__):
        _, bram18, uram, lut = costs[index]
        for _, other_bram18, other_uram, other_lut in reversed(kept):
            if other_lut <= lut and other_bram18 <= bram18 and other_uram <= uram:
                break
        else:
            kept[costs[index]] = index
    return list(kept.values())


def choose(
    groups: Sequence[Sequence[Resources]],
    budget: Resources,
    prices: Prices,
    *,
    cheapest: bool = True,
    penalties: Sequence[Sequence[float]] = (),
) -> list[int] | None:
    """The index chosen in each group, or None if nothing fits. Without `cheapest`, any fit will do.

    `penalties` add to the prices of the first groups' choices.
    """
    if not groups:
        return [] if Resources().within(budget) else None
    if not all(groups):
        return None
    tables = [np.array(group) for group in groups]
    if (sum(table.min(axis=0) for table in tables) > np.array(budget)).any():
        return None
    totals = [table @ prices for table in tables]
    for prices_of_group, penalty in zip(totals, penalties, strict=False):
        prices_of_group += penalty
    picks = [int(each.argmin()) for each in totals]
    if _fits(groups, picks, budget):
        return picks

    costs = np.concatenate(tables)
    gap = _PENALTY_GAP if penalties else _COST_GAP
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    chosen = _solve(costs, owners, budget, np.concatenate(totals) / max(prices), gap if cheapest else 1.0)
    if chosen is None:
        return None
    picks = [int(chosen[owners == group].argmax()) for group in range(len(groups))]
    return picks if _fits(groups, picks, budget) else None


def _solve(
    costs: NDArray[np.int64],
    owners: NDArray[np.int64],
    budget: Resources,
    objective: NDArray[np.float64],
    gap: float,
) -> NDArray[np.float64] | None:
    """One 0-or-1 variable for each row of `costs`. The constraints are the four budgets, then one per owner."""
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    for name, value in _SOLVER_OPTIONS.items():
        solver.setOptionValue(name, value)
    solver.setOptionValue("mip_rel_gap", gap)
    count = len(costs)
    every = np.arange(count, dtype=np.int32)
    solver.addVars(count, np.zeros(count), np.ones(count))
    solver.changeColsCost(count, every, objective)
    solver.changeColsIntegrality(count, every, np.full(count, highspy.HighsVarType.kInteger, np.uint8))
    for column, most in zip(costs.T, budget, strict=True):
        solver.addRow(-highspy.kHighsInf, most, count, every, column.astype(np.float64))
    for members in np.split(every, np.flatnonzero(np.diff(owners)) + 1):
        solver.addRow(1, 1, len(members), members, np.ones(len(members)))
    solver.run()
    solution = solver.getSolution()
    return np.array(solution.col_value) if solution.value_valid else None


def _fits(groups: Sequence[Sequence[Resources]], picks: Sequence[int], budget: Resources) -> bool:
    return total(group[pick] for group, pick in zip(groups, picks, strict=True)).within(budget)
