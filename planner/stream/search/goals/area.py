"""The search for the stream design with the least area at a given rate."""

from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.search.fabric import with_least_area
from convloom.planner.stream.search.solver import StreamSearch
from convloom.planner.target.boards import Board
from convloom.planner.target.resources import Resources

_MAX_PROBES = 10
_SPEED_UP = 1.3  # from one probe to the next, at least
_HOPELESS = 1.15  # times the least area so far


def least_area(search: StreamSearch, board: Board, budget: Resources, max_cycles: int) -> Pipeline | None:
    """The slowest links are not always the smallest: wider ones may save converters, and other lanes deep FIFOs.
    So it tries faster rates too, until their designs only grow."""
    best: Pipeline | None = None
    for _ in range(_MAX_PROBES):
        pipeline = search.smallest(budget, board.area_prices, max_cycles) if max_cycles else None
        if pipeline is None:
            break
        pipeline = with_least_area(pipeline, board, budget)
        if best is None or board.area(pipeline.resources) < board.area(best.resources):
            best = pipeline
        elif board.area(pipeline.resources) > _HOPELESS * board.area(best.resources):
            break
        max_cycles = min(pipeline.cycles - 1, int(max_cycles / _SPEED_UP))
    return best
