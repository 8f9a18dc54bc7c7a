"""How every command prints: tables for people, JSON for programs."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from convloom.util.tables import cell

_PIPE_COLUMNS = 200  # wide enough that a log holds whole names


def make_console() -> Console:
    # Names come from users' files, so nothing is read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_COLUMNS
    return console


def make_table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        is_text = index < text_columns
        table.add_column(
            heading, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*map(cell, row))
    return table


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))
