"""Results as plain rows, as a pandas frame, and in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

from msm_ab_tools.core.findings import Finding, describe, printable

if TYPE_CHECKING:
    import pandas

_ROWS_IN_A_NOTEBOOK = 60


def as_row(item: Any) -> dict[str, Any]:
    """A dataclass's fields in the order of its arguments, so that new columns come last."""
    ordered = sorted(fields(item), key=lambda field: field.kw_only is True)
    return {field.name: getattr(item, field.name) for field in ordered if field.name != "display"}


def with_tag_columns(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Add a column for each tag. It is called tag_NAME if another column has the tag's name."""
    tags = dict.fromkeys(tag for row in rows for tag in row.get("tags", ()))
    columns: dict[str, str] = {}
    for tag in tags:
        column = tag
        while column in rows[0] or column in columns or (column != tag and column in tags):
            column = f"tag_{column}"
        columns[column] = tag
    return [{**row, **{name: row["tags"].get(columns[name]) for name in columns}} for row in rows]


class Tabular:
    """A result that is mostly a table. A dataclass that inherits this sets repr=False."""

    findings: list[Finding]
    _shown: ClassVar[Sequence[str]]
    """A notebook shows these columns, apart from any that are empty in every row."""

    def _rows(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _size(self) -> str:
        raise NotImplementedError

    def to_frame(self) -> "pandas.DataFrame":
        """The rows as a pandas DataFrame, with every field and a column for each tag."""
        import pandas

        return pandas.DataFrame(with_tag_columns(self._rows()))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._size()}, {counted(self.findings, 'finding')}>"

    def _repr_html_(self) -> str:
        rows = self._rows()
        shown = rows[:_ROWS_IN_A_NOTEBOOK]
        columns = [name for name in self._shown if any(_text(row.get(name)) for row in shown)]
        caption = self._size()
        if len(shown) < len(rows):
            caption += f"; the first {len(shown)} rows are shown, and to_frame() has all"
        lines = [_html_row("th", columns), *(_html_row("td", map(r.get, columns)) for r in shown)]
        warnings = describe(item for item in self.findings if item.severity != "info")
        table = f"<table><caption>{escape(caption)}</caption>{''.join(lines)}</table>"
        # These classes keep a notebook from reading the dollar signs of a user's text as maths.
        text = f"{table}<pre>{escape(warnings)}</pre>" if warnings else table
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'


def counted(items: Sequence[object], noun: str) -> str:
    return f"{len(items):,} {noun}{'' if len(items) == 1 else 's'}"


def _html_row(tag: str, values: Any) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(_text(value))}</{tag}>' for value in values)}</tr>"


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else printable(str(value))
