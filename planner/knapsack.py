"""One choice from each group, within all four budgets at once, at the least cost."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from convloom.planner.resources import Resources, total

T = TypeVar("T")
Prices = tuple[float, float, float, float]

# Work is bounded in nodes, not seconds, so that the same inputs always give the same plan.
_MOST_NODES = 20_000
_COST_GAP = 0.003


def pareto(choices: Iterable[tuple[Resources, T]]) -> list[tuple[Resources, T]]:
    """Those choices that no other matches or beats in every resource."""
    front: list[tuple[Resources, T]] = []
    for cost, item in sorted(choices, key=lambda choice: choice[0]):
        if not any(kept.within(cost) for kept, _ in front):
            front.append((cost, item))
    return front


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
