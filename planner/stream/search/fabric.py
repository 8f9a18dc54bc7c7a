"""Where DSPs are short and LUTs are not, narrow products are built from LUTs.

The search for lanes knows only DSPs. So it runs again on a budget in which spare LUTs have been exchanged for
DSPs, and then just enough of its design's multipliers move to LUTs to meet the real budget.
"""

from dataclasses import replace

from convloom.network.nodes import Node
from convloom.network.quantized import QuantizedConv
from convloom.planner.knapsack import Prices, choose
from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.search.solver import Outcome, StreamSearch
from convloom.planner.stream.stages.convolution.convolve import ConvStage
from convloom.planner.stream.stages.convolution.folding import is_ternary
from convloom.planner.target.boards import Board
from convloom.planner.target.resources import Resources

# Weight bits times input bits. A wider multiplier in LUTs is slow, and dearer than the DSP that it saves.
_MAX_BIT_PRODUCTS = 32
_ROUNDS = 4
_ONLY_LUTS = 0.0, 0.0, 0.0, 1.0


def is_narrow(node: Node) -> bool:
    if not isinstance(node, QuantizedConv):
        return False
    return node.weight_bits * node.input_bits <= _MAX_BIT_PRODUCTS or is_ternary(node)


def with_lut_multipliers(
    search: StreamSearch, outcome: Outcome, budget: Resources, floor_cycles: int
) -> Outcome:
    """A faster design than `outcome`, which has none, or else that one."""
    in_dsps = outcome.pipeline
    share = 1.0
    for _ in range(_ROUNDS):
        exchange = _exchange(in_dsps, budget, share)
        if exchange is None:
            break
        faster = search.fastest(budget.minus(exchange), floor_cycles, outcome.pipeline.cycles - 1)
        if faster is None or faster.pipeline.cycles >= outcome.pipeline.cycles:
            break
        if moved := _moved(faster.pipeline, budget, _ONLY_LUTS):
            in_dsps, outcome = faster.pipeline, Outcome(moved, faster.bound_cycles)
        else:
            share /= 2
    return outcome


def _narrow_arrays(pipeline: Pipeline) -> dict[int, ConvStage]:
    """Those with all their products in DSPs, by process number."""
    return {
        number: stage
        for number, process in enumerate(pipeline.processes)
        if isinstance(stage := process.stage, ConvStage)
        and is_narrow(stage.folding.node)
        and not stage.folding.lut_length
    }


def _with_lut_length(stage: ConvStage, length: int) -> ConvStage:
    return replace(stage, folding=replace(stage.folding, lut_length=length))


def _change(stage: ConvStage, length: int) -> Resources:
    family = stage.folding.family
    return _with_lut_length(stage, length).logic(family).minus(stage.logic(family))


def _exchange(pipeline: Pipeline, budget: Resources, share: float) -> Resources | None:
    """The DSPs to save and the LUTs to spend if the design grew in proportion until one budget ran out.

    Only `share` of that growth is taken.
    """
    changes = [_change(stage, stage.folding.length) for stage in _narrow_arrays(pipeline).values()]
    if not changes:
        return None
    movable = -sum(change.dsp for change in changes)
    rate = max(1.0, sum(change.lut for change in changes) / movable)
    used = pipeline.resources
    growth = (budget.lut + rate * budget.dsp) / (used.lut + rate * used.dsp)
    if used.dsp > movable:  # thresholds take none, so all may be movable
        growth = min(growth, budget.dsp / (used.dsp - movable))
    saved = int((1 + (growth - 1) * share) * used.dsp) - budget.dsp
    return Resources(dsp=-saved, lut=int(saved * rate)) if saved > 0 else None


def with_least_area(pipeline: Pipeline, board: Board, budget: Resources) -> Pipeline:
    """With those narrow products in LUTs that take less of the chip there."""
    return _moved(pipeline, budget, board.area_prices) or pipeline


def _moved(pipeline: Pipeline, budget: Resources, prices: Prices) -> Pipeline | None:
    """The cheapest such design within the budget. Its timing stays as it is."""
    arrays = _narrow_arrays(pipeline)
    groups = [[_change(stage, n) for n in range(stage.folding.length + 1)] for stage in arrays.values()]
    lengths = choose(groups, budget.minus(pipeline.resources), prices)
    if lengths is None:
        return None
    processes = list(pipeline.processes)
    for (number, stage), length in zip(arrays.items(), lengths, strict=True):
        processes[number] = replace(processes[number], stage=_with_lut_length(stage, length))
    return replace(pipeline, processes=tuple(processes))
