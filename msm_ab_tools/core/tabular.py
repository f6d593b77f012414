"""Results as plain rows, as a pandas frame, and in a notebook."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from html import escape
from typing import TYPE_CHECKING, Any

from msm_ab_tools.core.findings import Finding, format_findings, make_printable

if TYPE_CHECKING:
    import pandas

_ROWS_IN_A_NOTEBOOK = 60


def convert_dataclass_to_row(item: Any) -> dict[str, Any]:
    """Return a dataclass's fields as a dict, `main_columns` first, without those of repr=False."""
    names = [field.name for field in fields(item) if field.repr]
    return {name: getattr(item, name) for name in (*getattr(item, "main_columns", ()), *names)}


def add_tag_columns(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Add a column for each tag. It is called tag_NAME if another column has the tag's name."""
    tags = dict.fromkeys(tag for row in rows for tag in row.get("tags", ()))
    columns: dict[str, str] = {}
    for tag in tags:
        column = tag
        while column in rows[0] or column in columns or (column != tag and column in tags):
            column = f"tag_{column}"
        columns[column] = tag
    return [{**row, **{name: row["tags"].get(columns[name]) for name in columns}} for row in rows]


def flatten_for_table_cell(value: Any) -> Any:
    """Turn a list or a dict into text, so that it fits one cell of a DataFrame or a CSV file."""
    if isinstance(value, list):
        return "; ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value


class TabularResult:
    """A base class that gives a result's rows `to_frame()` and a table view in notebooks.

    A dataclass that inherits from it must set repr=False.
    """

    findings: list[Finding]

    @property
    def rows(self) -> Sequence[Any]:
        raise NotImplementedError

    def to_frame(self) -> "pandas.DataFrame":
        """The rows as a tidy pandas DataFrame, with every field and a column for each tag.

        A list or a mapping becomes text, so that any column can be grouped by or saved.
        """
        import pandas

        rows = add_tag_columns(list(map(convert_dataclass_to_row, self.rows)))
        return pandas.DataFrame(
            [{name: flatten_for_table_cell(row[name]) for name in row} for row in rows]
        )

    def __repr__(self) -> str:
        sizes = f"{format_count(self.rows, 'row')}, {format_count(self.findings, 'finding')}"
        return f"<{type(self).__name__}: {sizes}>"

    def _repr_html_(self) -> str:
        shown = [*self.rows[0].main_columns, "marks", "cautions"] if self.rows else []
        frame = self.to_frame().filter(shown).dropna(axis="columns", how="all")
        table = frame.round(3).to_html(max_rows=_ROWS_IN_A_NOTEBOOK, show_dimensions="truncate")
        table = make_printable(table.replace("\n", ""))
        warnings = escape(
            format_findings(item for item in self.findings if item.severity != "info")
        )
        # These classes keep a notebook from reading the dollar signs of a user's text as maths.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<pre>{warnings}</pre></div>'


def format_count(items: Sequence[object], noun: str) -> str:
    return f"{len(items):,} {noun}{'' if len(items) == 1 else 's'}"
