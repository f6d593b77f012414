"""A source's rows as named cells, whatever kind of file they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from string import digits
from typing import Any

from msm_ab_tools.battery.build.columns import column_key, match_layouts
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.core.findings import refusal

HEADER_SEARCH_ROWS = 30
# A spreadsheet exports these in place of a value. It matches "#REF!", and not "#WINNING!".
_SPREADSHEET_ERROR = re.compile(
    r"""
      \# (?: N/A | N/D | NV | \u041d/Д )    # a missing value
    | \#{4,}                                # a column that is too narrow
    | Err:5\d\d                             # LibreOffice
    | \# [¡¿]?                              # Excel, in five languages, and Google Sheets
      (?: REF | VALUE | DIV/0 | NAME | NUM | NULL | SPILL | CALC | ERROR
        | BEZUG | WERT | ZAHL | VALOR | NOMBRE | VALEUR | NOM | ССЫЛКА | ЗНАЧ | ДЕЛ/0 | ИМЯ )
      [ ]? [!?]
    """,
    re.VERBOSE,
)


@dataclass
class SourceRow:
    line: int
    """The line in a text file; the row's number in a sheet, a JSON array or a Parquet file."""
    cells: dict[str, Any]
    problem: str | None = None
    """Why the row cannot be used."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column of each role, once a layout is chosen."""

    def __getitem__(self, role: str) -> str:
        """The text in the role's column. Raises ValueError if that is a spreadsheet's error."""
        text = self.text(self.columns.get(role))
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise ValueError(f"its {self.columns[role]} holds the error {text!r}")
        return text

    def text(self, column: str | None) -> str:
        """A cell as text, or "" if it is missing. Raises ValueError if it holds several values."""
        value = self.cells.get(column or "")
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list | dict | bytes):
            raise ValueError(f"its {column} is not a single piece of text")
        # Data frames store an empty cell as NaN, and may store the id 7 as 7.0.
        if value is None or value != value:
            return ""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return plain_text(str(value))


def plain_text(text: str) -> str:
    """An accent that is stored apart from its letter, as on macOS, would give other tokens."""
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text)).strip()


def is_header(cells: Iterable[str], options: BuildOptions) -> bool:
    """Whether the cells name all the columns that some layout needs."""
    return bool(match_layouts(list(map(column_key, cells)), options))


def rows_under_header(
    table: dict[int, list[str]], options: BuildOptions, too_wide: str
) -> Iterator[SourceRow]:
    """Find the header among the first lines of `table`, and name the cells of the lines below.

    A row with more cells than the header gets `too_wide` as its problem. Two files that were joined
    have two headers, and the rows below the second follow that one.
    """
    # If no line fits a layout, the message should list the columns, and not a title above them.
    header_line = max(
        islice(table, HEADER_SEARCH_ROWS),
        key=lambda line: (is_header(table[line], options), sum(map(bool, table[line])) > 1),
        default=0,
    )
    header = _column_names(table.get(header_line, []), header_line)
    first_names = set(header) - {""}
    for line, cells in table.items():
        if line <= header_line or list(map(column_key, cells[: len(header)])) == header:
            continue
        # After a BOM, a CSV reader takes a cell's quotation marks for text.
        bare = [column_key(cell.strip('\ufeff"')) for cell in cells]
        if len(first_names.intersection(bare)) > max(1, len(first_names) / 2):
            header = _column_names(bare, line)
            yield SourceRow(line, {}, "it is a second header, as where two files were joined")
            continue
        by_name = dict.fromkeys(filter(None, header), "")
        for number, (name, cell) in enumerate(zip(header, cells, strict=False), start=1):
            # Digits in a column without a name are a data frame's index, which is dropped.
            if name or cell.strip().strip(digits):
                by_name[name or f"column_{number}"] = cell
        yield SourceRow(line, by_name, too_wide if has_text(cells[len(header) :]) else None)


def has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _column_names(cells: list[str], line: int) -> list[str]:
    """A header's names, up to the last that is not blank."""
    header = list(map(column_key, cells))
    if any(name and count > 1 for name, count in Counter(header).items()):
        fix = "Give each column a name of its own."
        raise refusal("source-layout", "two columns share a name", line=line, fix=fix)
    while header[-1:] == [""]:
        header.pop()
    return header
