"""When no stream design fits: what does not, and which change would. Every suggestion has been planned."""

from collections.abc import Callable, Iterator, Mapping

from convloom.config.settings import LanePins, Settings
from convloom.errors import FitError, ProjectError
from convloom.planner.knapsack import Prices
from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.search.options import UNLIMITED
from convloom.planner.stream.search.solver import StreamSearch
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import MAX_WORD_BITS
from convloom.planner.target.resources import RESOURCE_LABELS, Resources, total
from convloom.planner.words.diagnosis import exceeded, larger_board, raised_budget, shortfall

Pins = Mapping[str, LanePins]
Searches = Callable[[Board, Resources, Pins], Iterator[StreamSearch]]
"""The searches that planning tries in turn."""

_RAISABLE = "dsp", "bram18", "lut"


def diagnose(
    searches: Searches, settings: Settings, board: Board, pins: Pins, engine_fits: bool
) -> tuple[Pipeline, FitError]:
    """The smallest stream design, and the error for a budget that not even it meets."""
    budget = board.allowance(settings.budget)

    def fits(board: Board, budget: Resources, pins: Pins) -> bool:
        return any(search.smallest(budget) for search in searches(board, budget, pins))

    *_, search = searches(board, budget, pins)
    # For each resource, how much of it is needed while the others stay as they are.
    needs = {key: search.smallest(budget._replace(**{key: UNLIMITED.dsp}), _only(key)) for key in _RAISABLE}
    pipeline = next((found for found in needs.values() if found), None) or search.smallest(UNLIMITED)
    if pipeline is None:
        raise _unbuildable(search, pins)

    remedies = []
    for found in needs.values():
        if found and (
            raised := raised_budget(budget, found.resources, board, lambda wider: fits(board, wider, pins))
        ):
            remedies.append(raised)
            pipeline = found if len(remedies) == 1 else pipeline
    if not remedies and (
        raised := raised_budget(budget, pipeline.resources, board, lambda wider: fits(board, wider, pins))
    ):
        remedies.append(raised)
    if any(lanes != LanePins() for lanes in pins.values()) and fits(board, budget, {}):
        remedies.append("remove the `lanes` pins under `layers`")
    if engine_fits:
        remedies.append("set architecture to tiled")
    if not remedies:
        remedies += larger_board(settings, board, lambda other, allowance: fits(other, allowance, pins))

    over = exceeded(pipeline.resources, budget)
    return pipeline, FitError(
        shortfall(settings, board, pipeline.resources),
        cause="\n".join(_largest(pipeline, key) for key in over),
        remedy=",\nor ".join(remedies)
        or "use a smaller model: no built-in board holds this one's weights on chip",
    )


def _only(key: str) -> Prices:
    dsp, bram18, uram, lut = (1.0 if name == key else 1e-7 for name in Resources._fields)
    return dsp, bram18, uram, lut


def _largest(pipeline: Pipeline, key: str) -> str:
    shares = {
        layer: getattr(total(part.resources for part in pipeline.parts(layer)), key)
        for layer in pipeline.by_layer
    }
    layer = max(shares, key=shares.__getitem__)
    return f"layer {layer!r} takes the most {RESOURCE_LABELS[key]}: {shares[layer]:,}"


def _unbuildable(search: StreamSearch, pins: Pins) -> ProjectError | FitError:
    name = search.unbuildable_layer()
    message = f"layer {name!r} would need a word of more than {MAX_WORD_BITS:,} bits, which Vitis HLS refuses"
    if pins.get(name, LanePins()) != LanePins():
        return ProjectError(
            message,
            cause="one word holds a window of its input lanes, and one the sums of its output and pixel lanes",
            remedy=f"lower layers.{name}.lanes; a grouped layer's `out` above one group brings all of their inputs",
        )
    return FitError(
        message, cause="its window is too large, even with one lane", remedy="use a smaller kernel there"
    )
