"""One option for each layer within a budget, by column generation: few of a layer's options are ever built.

Each layer is asked for its cheapest options at some prices. Where those exceed the budget, a linear program raises
the prices of what is short, and the layers are asked again. The integer program then chooses among all that they gave.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from convloom.planner.knapsack import COST_GAP, Prices, choose, pareto, priced, shadow_prices
from convloom.planner.stream.search.options import Bid, Demand, Layer, Option
from convloom.planner.target.resources import Resources, total

_MAX_ROUNDS = 12
_TOLERANCE = 1e-6  # of a price


class _Offer(NamedTuple):
    cost: Resources
    penalty: float
    option: Option


def _unbeaten(offers: Sequence[_Offer]) -> list[int]:
    """The indices of those that no other beats, or an earlier one matches, in every resource and in the penalty."""
    if not any(offer.penalty for offer in offers):
        return pareto([offer.cost for offer in offers])
    kept: list[int] = []
    for index in sorted(range(len(offers)), key=lambda index: offers[index][:2]):
        cost, penalty, _ = offers[index]
        if not any(
            offers[other].cost.within(cost) and offers[other].penalty <= penalty for other in reversed(kept)
        ):
            kept.append(index)
    return kept


class OptionPool:
    def __init__(
        self,
        layers: Sequence[tuple[Layer, Resources]],
        variants: Sequence[Demand],
        others: Sequence[Sequence[Resources]],
        budget: Resources,
        penalty: Callable[[Option], float] | None,
    ) -> None:
        """Each layer comes with its room, and offers its options for any of the `variants`. The budget must also
        hold one cost from each of the `others`. The `penalty` adds to an option's price."""
        self._layers, self._variants, self._others = layers, variants, others
        self._budget, self._penalty = budget, penalty
        self.shadow: Prices = ()  # the last prices at which the layers were asked
        self._offers: list[list[_Offer]] = [[] for _ in layers]

    @property
    def _groups(self) -> list[Sequence[Resources]]:
        return [*([offer.cost for offer in offers] for offers in self._offers), *self._others]

    @property
    def _penalties(self) -> list[list[float]]:
        return [[offer.penalty for offer in offers] for offers in self._offers] if self._penalty else []

    def _ask(self, prices: Prices, margin: float = 0) -> bool:
        """Whether the layers have anything new."""
        grew = False
        for (layer, room), offers in zip(self._layers, self._offers, strict=True):
            found = list(offers)
            for demand in self._variants:
                for option in layer.options(demand, Bid(room, prices, margin)):
                    penalty = self._penalty(option) if self._penalty else 0
                    costs = option.costs(demand.family)
                    found += [_Offer(cost, penalty, option) for cost in costs if cost.within(room)]
            kept = _unbeaten(found)
            grew |= any(index >= len(offers) for index in kept)
            offers[:] = [found[index] for index in kept]
        return grew

    def _cheapest(self, prices: Prices) -> list[int]:
        return [min(range(len(group)), key=lambda i: priced(group[i], prices)) for group in self._groups]

    def _cost(self, picks: Sequence[int]) -> Resources:
        return total(group[pick] for group, pick in zip(self._groups, picks, strict=True))

    def _options(self, picks: Sequence[int]) -> list[Option]:
        return [offers[pick].option for offers, pick in zip(self._offers, picks, strict=False)]

    def choose(self, prices: Prices, hint: Prices, *, cheapest: bool) -> list[Option] | None:
        """Without `cheapest`, any that fit will do. `hint` is the `shadow` of a pool that was like this one."""
        self.shadow, budget = hint, self._budget
        if not cheapest:  # where there is room, the first options that come will do
            self._ask(prices, -math.inf)
            if all(self._offers) and self._cost(picks := self._cheapest(prices)).within(budget):
                return self._options(picks)
        self._ask(hint)
        if not all(self._offers):
            return None
        for _ in range(_MAX_ROUNDS):
            least = self._cost(picks := self._cheapest(self.shadow))
            if least.within(budget) and not self._penalty and (not cheapest or self.shadow == prices):
                return self._options(picks)
            # No choice is cheaper than `least`, and none that fits is dearer than the budget.
            if priced(least, self.shadow) > priced(budget, self.shadow) * (1 + _TOLERANCE):
                return None
            self.shadow = shadow_prices(self._groups, budget, prices, self._penalties)
            if not self._ask(self.shadow):
                break
        return self._whole(prices, self.shadow, cheapest=cheapest)

    def _whole(self, prices: Prices, shadow: Prices, *, cheapest: bool) -> list[Option] | None:
        """A better choice than the pool's can have only options that are nearly the cheapest at the shadow prices."""

        def solve() -> list[int] | None:
            return choose(self._groups, self._budget, prices, cheapest=cheapest, penalties=self._penalties)

        picks = solve()
        options = None if picks is None else self._options(picks)
        if picks is None or (cheapest and not self._penalty):
            margin = priced(self._budget.minus(self._cost(self._cheapest(shadow))), shadow)
            if picks is not None:
                margin += priced(self._cost(picks), prices) * (1 - COST_GAP) - priced(self._budget, prices)
            if margin > 0 and self._ask(shadow, margin) and (better := solve()):
                return self._options(better)
        return options
