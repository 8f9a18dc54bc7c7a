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
COST_GAP, _PENALTY_GAP = 0.003, 0.02  # penalties are rough, and closing their gap is slow
_OVERDRAFT = 1e4  # the price of taking a budget twice, in units of the cheapest choice's


def priced(cost: Resources, prices: Prices) -> float:
    return cost[0] * prices[0] + cost[1] * prices[1] + cost[2] * prices[2] + cost[3] * prices[3]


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
    totals = _totals(tables, prices, penalties)
    picks = [int(each.argmin()) for each in totals]
    if _fits(groups, picks, budget):
        return picks

    solver = _relaxation(tables, budget, np.concatenate(totals) / max(prices))
    for name, value in _SOLVER_OPTIONS.items():
        solver.setOptionValue(name, value)
    solver.setOptionValue("mip_rel_gap", (_PENALTY_GAP if penalties else COST_GAP) if cheapest else 1.0)
    count = solver.getNumCol()
    whole = np.full(count, highspy.HighsVarType.kInteger, np.uint8)
    solver.changeColsIntegrality(count, np.arange(count, dtype=np.int32), whole)
    solver.run()
    solution = solver.getSolution()
    if not solution.value_valid:
        return None
    shares = np.split(np.array(solution.col_value), np.cumsum([len(table) for table in tables])[:-1])
    picks = [int(each.argmax()) for each in shares]
    return picks if _fits(groups, picks, budget) else None


def shadow_prices(
    groups: Sequence[Sequence[Resources]],
    budget: Resources,
    prices: Prices,
    penalties: Sequence[Sequence[float]] = (),
) -> Prices:
    """The `prices` plus what one more of each resource would save, if a group's choices could be mixed.

    A resource that no mix has enough of becomes very dear.
    """
    tables = [np.array(group) for group in groups]
    totals = _totals(tables, prices, penalties)
    unit = sum(float(np.abs(each).min()) for each in totals) / len(groups)
    solver = _relaxation(tables, budget, np.concatenate(totals) / unit)
    for row, most in enumerate(budget):
        price = _OVERDRAFT * len(groups) / max(most, 1)
        solver.addCol(price, 0, highspy.kHighsInf, 1, np.array([row], np.int32), np.array([-1.0]))
    solver.setOptionValue("presolve", "off")
    solver.run()
    duals = solver.getSolution().row_dual
    return tuple(price + unit * max(-dual, 0) for price, dual in zip(prices, duals, strict=False))


def _totals(
    tables: Sequence[NDArray[np.int64]], prices: Prices, penalties: Sequence[Sequence[float]]
) -> list[NDArray[np.float64]]:
    totals = [table.astype(np.float64) @ np.array(prices, np.float64) for table in tables]
    for prices_of_group, penalty in zip(totals, penalties, strict=False):
        prices_of_group += penalty
    return totals


def _relaxation(
    tables: Sequence[NDArray[np.int64]], budget: Resources, objective: NDArray[np.float64]
) -> highspy.Highs:
    """A variable from 0 to 1 for each choice. The constraints are the four budgets, then one for each group."""
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    count = len(objective)
    every = np.arange(count, dtype=np.int32)
    solver.addVars(count, np.zeros(count), np.ones(count))
    solver.changeColsCost(count, every, objective)
    for column, most in zip(np.concatenate(tables).T, budget, strict=True):
        solver.addRow(-highspy.kHighsInf, most, count, every, column.astype(np.float64))
    starts, ones = np.cumsum([0, *map(len, tables[:-1])], dtype=np.int32), np.ones(len(tables))
    solver.addRows(len(tables), ones, ones, count, starts, every, np.ones(count))
    return solver


def _fits(groups: Sequence[Sequence[Resources]], picks: Sequence[int], budget: Resources) -> bool:
    return total(group[pick] for group, pick in zip(groups, picks, strict=True)).within(budget)
