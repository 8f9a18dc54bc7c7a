"""The search for the stream design with the fewest cycles from a frame's first input to its last result.

That is the slowest stage's time for a frame, and behind it each layer's lag: what the layer has still to do when its
last input arrives. So resources that the rate does not need go to the layers that lag most, and to wider links.
"""

import itertools
from collections.abc import Iterator, Sequence

from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.search.options import Option
from convloom.planner.stream.search.solver import Choice, StreamSearch
from convloom.planner.stream.stages.convolution.convolve import ConvStage
from convloom.planner.target.memories import Memory
from convloom.planner.target.resources import Resources

_PERIODS = 1, 1.15  # times the fastest design's cycles
_LINK_SPEEDS = 1, 2  # times what the period needs
_LAYER_SPEEDS = 1, 1.15, 1.35, 1.6, 2, 3, 4, 8, 16, 64, 256
_CHIP_PRICE = 0.01  # of the period, for the whole chip: enough that nothing is spent for no gain
_LUT_RESERVES = 0, 0.02, 0.1  # of the budget, for FIFOs that turn out deeper than in the attempt before


def _lag(option: Option) -> float:
    """What its stages read ahead takes the slowest one's time. Then come the last position and the pipelines."""
    stages = option.stages
    ahead = sum(stage.lead / stage.cycles for stage in stages) * option.cycles
    last = sum(stage.folding.position_steps for stage in stages if isinstance(stage, ConvStage))
    return ahead + last + sum(stage.counted_depth + stage.start_cycles for stage in stages)


def _choice(
    search: StreamSearch, period: int, link_cycles: int, budget: Resources, deep_fifos: Sequence[Memory]
) -> Choice | None:
    if (demand := search.demand(link_cycles)) is None:
        return None
    slowest = demand._replace(cycles=period)
    if not search.choose_among(slowest, budget, deep_fifos, None, [slowest]):
        return None  # which takes far longer to prove with all the variants
    rates = sorted({max(1, int(period / speed)) for speed in _LAYER_SPEEDS}, reverse=True)
    variants = [demand._replace(cycles=rate, by_pixel=flag) for flag in (False, True) for rate in rates]
    prices = [_CHIP_PRICE * period * price for price in search.prices]
    return search.choose_among(slowest, budget, deep_fifos, prices, variants, _lag)


def _designs(search: StreamSearch, budget: Resources, periods: set[int]) -> Iterator[Pipeline]:
    for period, speed in itertools.product(sorted(periods), _LINK_SPEEDS):
        deep: list[Memory] = []
        for reserve in _LUT_RESERVES:
            room = budget.minus(Resources(lut=int(reserve * budget.lut)))
            if (choice := _choice(search, period, max(1, period // speed), room, deep)) is None:
                break
            pipeline, deep = search.built(choice, budget, search.prices)
            if pipeline:
                yield pipeline
                break


def least_latency(search: StreamSearch, budget: Resources, fastest: Pipeline, max_cycles: int) -> Pipeline:
    periods = {min(int(fastest.cycles * share), max_cycles) for share in _PERIODS}
    return min([fastest, *_designs(search, budget, periods)], key=lambda pipeline: pipeline.latency_cycles)
