"""One choice from each group, within all four budgets at once, at the least cost."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from convloom.planner.resources import Resources, total

Prices = tuple[float, float, float, float]

# Work is bounded in nodes, not seconds, so that the same inputs always give the same plan.
_MOST_NODES = 20_000
_COST_GAP = 0.003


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
    groups: Sequence[Sequence[Resources]], budget: Resources, prices: Prices, *, cheapest: bool = True
) -> list[int] | None:
    """The index chosen in each group, or None if nothing fits. Without `cheapest`, any fit will do."""
    if not groups:
        return [] if Resources().within(budget) else None
    if not all(groups):
        return None
    tables = [np.array(group) for group in groups]
    if (sum(table.min(axis=0) for table in tables) > np.array(budget)).any():
        return None
    picks = [int((table @ prices).argmin()) for table in tables]
    if _fits(groups, picks, budget):
        return picks

    costs = np.concatenate(tables)
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    one_each = csr_array((np.ones(len(costs)), (owners, np.arange(len(costs)))))
    result = milp(
        costs @ prices / max(prices),
        integrality=np.ones(len(costs), np.int64),
        bounds=Bounds(0, 1),
        constraints=[LinearConstraint(one_each, 1, 1), LinearConstraint(costs.T, ub=np.array(budget))],
        options={"mip_rel_gap": _COST_GAP if cheapest else 1.0, "node_limit": _MOST_NODES},
    )
    if result.x is None:
        return None
    picks = [int(result.x[owners == group].argmax()) for group in range(len(groups))]
    return picks if _fits(groups, picks, budget) else None


def _fits(groups: Sequence[Sequence[Resources]], picks: Sequence[int], budget: Resources) -> bool:
    return total(group[pick] for group, pick in zip(groups, picks, strict=True)).within(budget)
