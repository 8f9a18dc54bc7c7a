"""Tables as plain data, which a terminal or a notebook can show."""

import html
from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1  # the first so many are aligned left, and the others right


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value) if str(value).isprintable() else repr(value)


def as_html(*parts: str | Table) -> str:
    """Paragraphs and tables. Names come from users' files, so nothing is read as markup."""
    shown = (_table(part) if isinstance(part, Table) else _paragraph(part) for part in parts)
    # These classes keep Jupyter's MathJax from reading the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(shown)}</div>'


def _paragraph(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>'


def _table(table: Table) -> str:
    def line(tag: str, values: Sequence[object]) -> str:
        sides = ("left" if index < table.text_columns else "right" for index in range(len(values)))
        cells = (
            f'<{tag} style="text-align: {side}">{html.escape(cell(value))}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in table.rows)
    return f"<table><thead>{line('th', table.headings)}</thead><tbody>{body}</tbody></table>"
