"""When nothing fits: what does not, and which change would. Every suggestion has been planned."""

from collections.abc import Callable, Iterator, Mapping

from convloom.errors import FitError, ProjectError
from convloom.planner.boards import Board, built_in_boards
from convloom.planner.knapsack import Prices
from convloom.planner.memories import WIDEST_WORD_BITS
from convloom.planner.resources import RESOURCE_LABELS, Resources, total
from convloom.planner.stream.options import UNLIMITED
from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.search import Search
from convloom.settings import LanePins, Settings

Pins = Mapping[str, LanePins]
Searches = Callable[[Board, Resources, Pins], Iterator[Search]]
"""The searches that planning tries in turn."""

_RAISABLE = "dsp", "bram18", "lut"


def diagnose(searches: Searches, settings: Settings, board: Board, pins: Pins) -> tuple[Pipeline, FitError]:
    """The smallest design, and the error for a budget that not even it meets."""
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
            raised := _raised(budget, found.resources, board, lambda wider: fits(board, wider, pins))
        ):
            remedies.append(raised)
            pipeline = found if len(remedies) == 1 else pipeline
    if not remedies and (
        raised := _raised(budget, pipeline.resources, board, lambda wider: fits(board, wider, pins))
    ):
        remedies.append(raised)
    if any(lanes != LanePins() for lanes in pins.values()) and fits(board, budget, {}):
        remedies.append("remove the `lanes` pins under `layers`")
    if not remedies:
        remedies += _larger_board(settings, board, lambda other, allowance: fits(other, allowance, pins))

    over = [key for key in Resources._fields if getattr(pipeline.resources, key) > getattr(budget, key)]
    over = over or ["lut"]
    shortfalls = (
        f"{getattr(pipeline.resources, key):,} {RESOURCE_LABELS[key]} and {getattr(budget, key):,} are allowed"
        for key in over
    )
    return pipeline, FitError(
        f"{settings.model.name} does not fit its budget on the {board.name}: the smallest design needs "
        + ", and ".join(shortfalls),
        cause="\n".join(_largest(pipeline, key) for key in over),
        remedy=",\nor ".join(remedies)
        or "use a smaller model: no built-in board holds this one's weights on chip",
    )


def _only(key: str) -> Prices:
    dsp, bram18, uram, lut = (1.0 if name == key else 1e-7 for name in Resources._fields)
    return dsp, bram18, uram, lut


def _raised(
    budget: Resources, needed: Resources, board: Board, fits: Callable[[Resources], bool]
) -> str | None:
    wider = Resources(*map(max, budget, needed))
    if wider == budget or not wider.within(board.resources) or not fits(wider):
        return None
    changed = [key for key in Resources._fields if getattr(wider, key) > getattr(budget, key)]
    return " and ".join(
        f"raise budget.{key} to {getattr(wider, key)} (the board has {getattr(board, key):,})"
        for key in changed
    )


def _larger_board(settings: Settings, board: Board, fits: Callable[[Board, Resources], bool]) -> list[str]:
    """The smallest built-in board that will do, with the default budget where the user's is a count."""
    counts = [key for key, value in settings.budget if isinstance(value, int)]
    shares = type(settings.budget)(**settings.budget.model_dump(exclude=set(counts)))
    for name, other in built_in_boards().items():
        if not other.resources.within(board.resources) and fits(other, other.allowance(shares)):
            return [f"set board to {name}" + "".join(f" and remove budget.{key}" for key in counts)]
    return []


def _largest(pipeline: Pipeline, key: str) -> str:
    shares = {
        layer: getattr(total(part.resources for part in pipeline.parts(layer)), key)
        for layer in pipeline.by_layer
    }
    layer = max(shares, key=shares.__getitem__)
    return f"layer {layer!r} takes the most {RESOURCE_LABELS[key]}: {shares[layer]:,}"


def _unbuildable(search: Search, pins: Pins) -> ProjectError | FitError:
    name = search.unbuildable_layer()
    message = (
        f"layer {name!r} would need a word of more than {WIDEST_WORD_BITS:,} bits, which Vitis HLS refuses"
    )
    if pins.get(name, LanePins()) != LanePins():
        return ProjectError(
            message,
            cause="one word holds a window of its input lanes, and one the sums of its output and pixel lanes",
            remedy=f"lower layers.{name}.lanes; a grouped layer's `out` above one group brings all of their inputs",
        )
    return FitError(
        message, cause="its window is too large, even with one lane", remedy="use a smaller kernel there"
    )
