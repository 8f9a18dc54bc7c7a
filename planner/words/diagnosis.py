"""The words for a design that does not fit, and the changes that either architecture may offer."""

from collections.abc import Callable

from convloom.config.settings import Settings
from convloom.planner.target.boards import Board, built_in_boards
from convloom.planner.target.resources import RESOURCE_LABELS, Resources

_LUT_SHARES = 1, 1.02, 1.05, 1.1, 1.25


def exceeded(needed: Resources, budget: Resources) -> list[str]:
    return [key for key in Resources._fields if getattr(needed, key) > getattr(budget, key)] or ["lut"]


def shortfall(settings: Settings, board: Board, needed: Resources) -> str:
    budget = board.allowance(settings.budget)
    parts = (
        f"{getattr(needed, key):,} {RESOURCE_LABELS[key]} and {getattr(budget, key):,} are allowed"
        for key in exceeded(needed, budget)
    )
    opening = f"{settings.model.name} does not fit its budget on the {board.name}: the smallest design needs "
    return opening + ", and ".join(parts)


def raised_budget(
    budget: Resources, needed: Resources, board: Board, fits: Callable[[Resources], bool]
) -> str | None:
    least = Resources(*map(max, budget, needed))
    # The search sets LUTs aside for each FIFO before it knows the depth, so it may need more than a design takes.
    tries = (
        least._replace(lut=round(least.lut * share))
        for share in (_LUT_SHARES if least.lut > budget.lut else [1])
    )
    wider = next(
        (each for each in tries if each != budget and each.within(board.resources) and fits(each)), None
    )
    if wider is None:
        return None
    changed = [key for key in Resources._fields if getattr(wider, key) > getattr(budget, key)]
    return " and ".join(
        f"raise budget.{key} to {getattr(wider, key)} (the board has {getattr(board, key):,})"
        for key in changed
    )


def larger_board(settings: Settings, board: Board, fits: Callable[[Board, Resources], bool]) -> list[str]:
    """The smallest built-in board with a memory that will do, with the default budget where the user's is a count."""
    counts = [key for key, value in settings.budget if isinstance(value, int)]
    shares = type(settings.budget)(**settings.budget.model_dump(exclude=set(counts)))
    for name, other in built_in_boards().items():
        is_larger = other.memory_gb_per_s and not other.resources.within(board.resources)
        if is_larger and fits(other, other.allowance(shares)):
            return [f"set board to {name}" + "".join(f" and remove budget.{key}" for key in counts)]
    return []
