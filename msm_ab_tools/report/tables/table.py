"""A table is declared as a list of columns, and written for a terminal or in Markdown."""

import html
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.core.grouping import group_by

T = TypeVar("T")
CellText = str | tuple[str, ...]
"""The text of one cell as a column's function returns it: one line, or several."""
Cell = list[str]
"""The lines of a cell in a finished table. No line is empty or holds a control character."""

UNDEFINED = "undefined"
WIDTH = 100
_COLUMN_GAP = 2
_UNLIMITED_WIDTH = 100_000
# Matches both spaces of "+0.18 [0.13, 0.23]", where no line should end.
_SPACE_IN_INTERVAL = re.compile(r"(?<=\d) (?=\[)|(?<=\d,) (?=[-+.\d]+\])")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_|~$#!\[\]]")


class Column(NamedTuple, Generic[T]):
    header: CellText
    cell: Callable[[T], CellText]
    numeric: bool = False
    max_width: int = WIDTH
    is_key: bool = False
    """A key column identifies the row.

    If a table with key columns is too wide, it is split into narrower tables that each repeat them.
    """


class Table(NamedTuple):
    title: str
    columns: list[Column[Any]]
    headers: list[Cell]
    groups: dict[str, list[list[Cell]]]
    """The rows under each heading. Rows without a heading are under ""."""
    notes: list[str]


def make_table(
    title: str,
    columns: Sequence[Column[T]],
    items: Iterable[T],
    notes: Iterable[str] = (),
    heading: Callable[[T], str] = lambda _: "",
) -> Table:
    """Fill in a row for each item. A column that is empty in every row is left out."""
    items = list(items)
    used = [column for column in columns if any(map(column.cell, items))]
    groups = {
        make_printable(text): [
            [_make_printable_lines(column.cell(item)) for column in used] for item in group
        ]
        for text, group in group_by(items, heading).items()
    }
    headers = [_make_printable_lines(column.header) for column in used]
    return Table(make_printable(title), used, headers, groups, _make_printable_lines(notes))


def _make_printable_lines(text: Iterable[str]) -> Cell:
    return [make_printable(line) for line in ([text] if isinstance(text, str) else text) if line]


def format_number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return UNDEFINED if value is None else f"{value:{sign}.{digits}f}"


def format_interval(low: float | None, high: float | None, sign: str = "") -> str:
    return f"[{UNDEFINED}]" if low is None else f"[{low:{sign}.3f}, {high:{sign}.3f}]"


def make_text_column(
    header: CellText, field: str, max_width: int = WIDTH, **layout: Any
) -> Column[Any]:
    """A column that shows a field of the row as it is. The field's name may have dots."""
    return Column(header, lambda row: attrgetter(field)(row) or "", max_width=max_width, **layout)


def make_number_column(
    header: CellText, field: str, spec: str = ".3f", missing: str = UNDEFINED
) -> Column[Any]:
    """A column that shows a field of the row in the format `spec`, or `missing` for None."""

    def format_number_cell(row: Any) -> str:
        value = getattr(row, field)
        return missing if value is None else format(value, spec)

    return Column(header, format_number_cell, numeric=True)


def split_columns_to_fit_width(table: Table) -> list[list[int]]:
    """Splits a wide table into narrower ones, and returns the column indices of each.

    All of them repeat the columns that identify a row.
    """
    from rich.cells import cell_len

    widths = [
        min(max(map(cell_len, chain(*cells))), column.max_width) + _COLUMN_GAP
        for column, *cells in zip(
            table.columns, table.headers, *chain(*table.groups.values()), strict=True
        )
    ]
    keys = [place for place, column in enumerate(table.columns) if column.is_key]
    parts = [keys]
    for place in sorted(set(range(len(widths))) - set(keys)):
        is_full = sum(widths[index] for index in (*parts[-1], place)) > WIDTH + _COLUMN_GAP
        if keys and is_full and parts[-1] != keys:
            parts.append(keys)
        parts[-1] = sorted([*parts[-1], place])
    return parts


def wrap_sentences(sentences: Iterable[str]) -> str:
    """Wrap sentences for a terminal. Each sentence starts a new line."""
    unbroken = (_SPACE_IN_INTERVAL.sub(_NO_BREAK, make_printable(text)) for text in sentences)
    lines = (textwrap.fill(text, WIDTH, break_on_hyphens=False) for text in unbroken)
    return "\n".join(lines).replace(_NO_BREAK, " ")


def format_for_terminal(table: Table) -> str:
    parts = "\n\n".join(
        _format_columns_for_terminal(table, places) for places in split_columns_to_fit_width(table)
    )
    return f"{wrap_sentences([table.title])}\n{parts}\n{wrap_sentences(table.notes)}".rstrip()


def _format_columns_for_terminal(table: Table, column_indices: Sequence[int]) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place in column_indices:
        column = table.columns[place]
        grid.add_column(
            Text("\n".join(table.headers[place])),
            justify="right" if column.numeric else "left",
            max_width=column.max_width,
            overflow="fold",
        )
    for heading, rows in table.groups.items():
        if heading:
            grid.add_row()  # rich has no cell that spans columns, so the heading fills this later
        for row in rows:
            grid.add_row(*(Text("\n".join(row[place])) for place in column_indices))
    buffer = io.StringIO()
    Console(file=buffer, width=_UNLIMITED_WIDTH, color_system=None).print(grid)
    headings = (wrap_sentences([f"{heading}:"]) for heading in table.groups if heading)
    return "\n".join(line.rstrip() or next(headings, "") for line in buffer.getvalue().splitlines())


def _escape_markdown(text: str) -> str:
    return html.escape(_MARKDOWN_SPECIAL.sub(r"\\\g<0>", text), quote=False)


def format_as_markdown(table: Table) -> str:
    def format_markdown_row(cells: Iterable[Cell]) -> str:
        return f"| {' | '.join(_escape_markdown(' '.join(cell)) for cell in cells)} |"

    rule = "|".join("--:" if column.numeric else "---" for column in table.columns)
    lines = [format_markdown_row(table.headers), f"|{rule}|"]
    for heading, rows in table.groups.items():
        if heading:
            lines.append(f"| **{_escape_markdown(heading)}** |")
        lines += map(format_markdown_row, rows)
    title = f"**{_escape_markdown(table.title)}**"
    return "\n\n".join([title, "\n".join(lines), *map(_escape_markdown, table.notes)])
