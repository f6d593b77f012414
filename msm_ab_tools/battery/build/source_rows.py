"""A source's rows as named cells, whatever kind of file they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from string import digits
from typing import Any, NamedTuple

from msm_ab_tools.battery.build.columns import find_fitting_layouts
from msm_ab_tools.battery.build.options import BuildOptions, normalise_column_name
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


class UnreadableCell(str):
    """A placeholder for an Excel cell whose text cannot be read, such as an unsaved formula."""

    problem: str


@dataclass
class SourceRow:
    line: int
    """The line in a text file; the row's number in a sheet, a JSON array or a Parquet file."""
    cells: dict[str, Any]
    problem: str | None = None
    """Why the row cannot be used."""
    columns: dict[str, str] = field(default_factory=dict)
    """The name of the column for each role, such as "stem", once the layout has been detected."""

    def __getitem__(self, role: str) -> str:
        return self.read_cell_for_question(self.columns.get(role, ""))

    def read_cell_for_question(self, column: str) -> str:
        """A cell as text. Raises ValueError if it is not fit for a question."""
        if isinstance(cell := self.cells.get(column), UnreadableCell):
            raise ValueError(cell.problem)
        if _SPREADSHEET_ERROR.fullmatch(text := self.read_cell(column)):
            raise ValueError(f"its {column} holds the error {text!r}")
        return text

    def read_cell(self, column: str) -> str:
        """A cell as text, or "" if it is missing. Raises ValueError if it holds several values."""
        value = self.cells.get(column)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list | dict | bytes):
            raise ValueError(f"its {column} is not a single piece of text")
        # Data frames store an empty cell as NaN, and may store the id 7 as 7.0.
        if value is None or value != value:
            return ""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return clean_cell_text(str(value))


class SourceTable(NamedTuple):
    rows: list[SourceRow]
    sheet: str | None = None
    hidden_lines: Sequence[int] = ()
    """The rows that a workbook hides, which are not in `rows`."""


def clean_cell_text(text: str) -> str:
    """Remove invisible differences from a cell's text, since they would change its tokens.

    macOS stores an accent apart from its letter, and text from the web has no-break spaces.
    """
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    return re.sub(r"\r\n?", "\n", text).strip()


def is_header(cells: Iterable[str], options: BuildOptions) -> bool:
    """Whether the cells name all the columns that one of the supported table layouts needs."""
    return bool(find_fitting_layouts(list(map(normalise_column_name, cells)), options))


def read_rows_under_header(
    table: dict[int, list[str]], options: BuildOptions, extra_cells_message: str | None = None
) -> Iterator[SourceRow]:
    """Find the header among the first lines of `table`, and yield the rows below it.

    If `extra_cells_message` is given, a row with more cells than the header is marked as unusable,
    with that message as the reason.
    """
    # If no line has known column names, we take the first line with several cells, so that the
    # error lists the columns and not a title above them.
    header_line = max(
        islice(table, HEADER_SEARCH_ROWS),
        key=lambda line: (is_header(table[line], options), sum(map(bool, table[line])) > 1),
        default=0,
    )
    header = read_header(table.get(header_line, []), header_line)
    names = set(header) - {""}
    for line, cells in table.items():
        # Files that were concatenated repeat the header, which is skipped. It may start with a BOM,
        # after which the CSV reader leaves its quotes in place.
        as_names = [normalise_column_name(cell.strip('\ufeff"')) for cell in cells[: len(header)]]
        if line <= header_line or as_names == header:
            continue
        if len(names.intersection(as_names)) > max(1, len(names) / 2):
            message = "this is a second header, with other columns or in another order"
            raise refusal("source-layout", message, line=line, fix="Put all rows under one header.")
        by_name = {}
        for number, (name, cell) in enumerate(zip_longest(header, cells, fillvalue=""), start=1):
            # Digits in a column without a name are a data frame's index, which is dropped.
            if name or cell.strip().strip(digits):
                by_name[name or f"column_{number}"] = cell
        yield SourceRow(
            line, by_name, extra_cells_message if has_text(cells[len(header) :]) else None
        )


def has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def read_header(cells: list[str], line: int | None = None) -> list[str]:
    """A header's names, up to the last that is not blank."""
    header = list(map(normalise_column_name, cells))
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            fix = "Give each column a name of its own, in a header above the rows."
            raise refusal("source-layout", f"two columns are called {name!r}", line=line, fix=fix)
    while header[-1:] == [""]:
        header.pop()
    return header
