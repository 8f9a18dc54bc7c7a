"""From the values to sweep to the settings and the board of every point."""

import itertools
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from convloom.config.documents import YAML_SUFFIXES, parse_yaml
from convloom.config.overrides import with_overrides
from convloom.config.settings import Settings
from convloom.errors import ConvloomWarning, ProjectError
from convloom.planner.target.boards import Board, built_in_boards, find_board

SweepValues = Mapping[str, Sequence[Any]]
"""The values of each dotted key. `bits` is short for both widths, and the board "all" for the built-in ones."""

MAX_POINTS = 10_000
_SWEPT_SECTIONS = (
    *("board", "bits", "clock_mhz", "budget", "quantization"),
    *("architecture", "interface", "unroll", "layers", "optimize", "min_fps"),
)
_DSP_DIVISORS = 4, 2, 1  # of the project's budget, where nothing but the board is swept


class Trial(NamedTuple):
    board_name: str
    board: Board
    settings: Settings  # with its budget in counts, and its clock
    others: str  # the swept values that have no column of their own


def parse_sweep(options: Sequence[str]) -> dict[str, list[Any]]:
    """From "key=a,b" strings. A key may come again, with more values."""
    sweep: dict[str, list[Any]] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        values = (
            [text] if key == "board" and Path(text).is_file() else [each.strip() for each in text.split(",")]
        )
        if not key or not all(values):
            raise ProjectError(
                f"cannot sweep {option!r}",
                cause="it needs a key, `=` and values with commas between them",
                remedy="write it as in --sweep budget.dsp=100,200",
            )
        parsed = (each if key == "board" else parse_yaml(each, f"a value in {option!r}") for each in values)
        sweep.setdefault(key, []).extend(parsed)
    return sweep


def trials(settings: Settings, sweep: SweepValues) -> list[Trial]:
    """Every combination. Values that come to the same settings on a board give one trial."""
    _check(sweep)
    axes = {key: values for key, values in sweep.items() if key != "board"}
    boards = _boards(sweep.get("board", [settings.board] if sweep else ["all", settings.board]))
    if (count := len(boards) * math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise ProjectError(
            f"the sweep has {count:,} points",
            cause=f"the limit is {MAX_POINTS:,}",
            remedy="sweep fewer values",
        )
    if "clock_mhz" not in axes:
        _warn_of_clock(settings, boards)
    found: dict[tuple[str, str], Trial] = {}
    divisors = [1] if axes or settings.optimize == "area" else _DSP_DIVISORS
    for changed, others in _combinations(settings, axes):
        for (name, board), divisor in itertools.product(boards.items(), divisors):
            resolved = _on_board(changed, board, divisor)
            found.setdefault((name, resolved.model_dump_json()), Trial(name, board, resolved, others))
    return sorted(found.values(), key=lambda trial: list(boards).index(trial.board_name))


def _check(sweep: SweepValues) -> None:
    for key, values in sweep.items():
        if key.split(".")[0] not in _SWEPT_SECTIONS or key.startswith(("board.", "bits.")):
            raise ProjectError(f"cannot sweep {key!r}", remedy=f"sweep keys in {', '.join(_SWEPT_SECTIONS)}")
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ProjectError(f"{key} needs a list of values to sweep", remedy="give one or more")


def _boards(names: Sequence[Any]) -> dict[str, Board]:
    """Smallest first."""
    boards: dict[str, Board] = {}
    for name in map(str, names):
        if name == "all":
            boards |= built_in_boards()
        elif (board := find_board(name)) not in boards.values():
            is_file = name.lower().endswith(YAML_SUFFIXES)
            boards[os.path.relpath(name) if is_file else name.lower()] = board
    return dict(sorted(boards.items(), key=lambda item: (item[1].lut, item[1].dsp)))


def _warn_of_clock(settings: Settings, boards: Mapping[str, Board]) -> None:
    own, clock = find_board(settings.board), settings.clock_mhz or 0
    if slower := [name for name, board in boards.items() if board != own and board.clock_mhz < clock]:
        warnings.warn(
            f"the project's {clock:g} MHz is above the usual clock of {', '.join(slower)}. "
            "To give each board its own, add --set clock_mhz=null",
            ConvloomWarning,
            stacklevel=2,
        )


def _combinations(settings: Settings, axes: SweepValues) -> Iterator[tuple[Settings, str]]:
    columns = "bits", "clock_mhz", "budget.dsp", "quantization.weight_bits", "quantization.activation_bits"
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        texts = {key: f"{key}={value}" for key, value in chosen.items()}
        overrides = [_override(key, value) for key, value in chosen.items()]
        changed = with_overrides(settings, overrides, f"the sweep's point {' '.join(texts.values())}")
        yield changed, " ".join(text for key, text in texts.items() if key not in columns)


def _override(key: str, value: Any) -> dict[str, Any]:
    if key != "bits":
        return {key: value}
    weights, slash, activations = str(value).partition("/")
    return {"quantization": {"weight_bits": weights, "activation_bits": activations if slash else weights}}


def _on_board(settings: Settings, board: Board, dsp_divisor: int) -> Settings:
    """A budget is a ceiling, so a count beyond the board is all of the board."""
    capped = {
        key: min(wanted, getattr(board, key)) for key, wanted in settings.budget if isinstance(wanted, int)
    }
    counts = board.allowance(settings.budget.model_copy(update=capped))
    counts = counts._replace(dsp=counts.dsp // dsp_divisor or min(counts.dsp, 1))
    budget = settings.budget.model_copy(update=counts._asdict())
    return settings.model_copy(update={"budget": budget, "clock_mhz": settings.clock_mhz or board.clock_mhz})
