"""Reading one sheet of an Excel workbook, with each cell as the sheet shows it."""

import io
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import Any
from zipfile import ZipFile

from msm_ab_tools.battery.build.number_formats import format_cell_as_displayed
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.build.source_rows import (
    HEADER_SEARCH_ROWS,
    SourceTable,
    UnreadableCell,
    has_text,
    is_header,
    read_rows_under_header,
)
from msm_ab_tools.core.findings import MsmAbError, join_first_few, refusal, summarise_error
from msm_ab_tools.io.files import MIB

MAX_UNPACKED_BYTES = 64 * MIB
MAX_CELLS = 5_000_000

# This finds D2:D9 in `<mergeCell ref="D2:D9"/>`.
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
# This finds 5 in `<row r="5" hidden="1">`. A filter hides rows in the same way.
_HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row(?=[^<>]*\shidden=["'][1t])[^<>]*\sr=["'](\d{1,9})""")


def read_sheet(data: bytes, options: BuildOptions) -> SourceTable:
    """Read the rows of the sheet that --sheet names, or else of the only sheet that has a table."""
    try:
        # openpyxl warns about styles, which we do not read.
        with warnings.catch_warnings(action="ignore"):
            book = _Workbook(data)
            name = book.choose_sheet(options)
            table, hidden = book.read_cells_and_hidden_rows(name)
    except MsmAbError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        message = f"this is no .xlsx workbook, or a damaged one ({summarise_error(error)})"
        fix = "Save the sheet as .xlsx, with no password, or as CSV."
        raise refusal("file-unparsable", message, fix=fix) from None
    rows = list(read_rows_under_header(table, options))
    shown = [row for row in rows if row.line not in hidden]
    return SourceTable(shown, name, [row.line for row in rows if row.line in hidden])


class _Workbook:
    def __init__(self, data: bytes) -> None:
        from openpyxl import load_workbook

        archive = ZipFile(io.BytesIO(data))
        # zipfile never unpacks more than the size that an entry declares.
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            message = f"unpacked, the workbook is past {MAX_UNPACKED_BYTES // MIB} MiB"
            raise refusal("file-too-large", message, fix="Save the sheet as CSV.")
        # A library that writes a workbook without calculating it stores 0 as each formula's value,
        # and sets fullCalcOnLoad. In such a workbook, a formula's 0 cannot be trusted.
        self._is_uncalculated = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        self._values, self._formulas = (
            load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False)
            for values in (True, False)
        )
        self._cells_read = 0

    def choose_sheet(self, options: BuildOptions) -> str:
        """The sheet that the user named, or else the only visible one that has a table."""
        names: list[str] = [sheet.title for sheet in self._values.worksheets]
        if options.sheet in names:
            return options.sheet
        tables = [name for name in names if self._is_visible_with_header(name, options)]
        if options.sheet or len(tables) > 1:
            message = (
                "the pairs may be in any of the sheets "
                f"{join_first_few(list(map(repr, names)), 20)}"
            )
            raise refusal("bad-option", message, fix="Name one of these with --sheet.")
        # If no sheet has a table, we take the active sheet, so that the error is about the one that
        # the user last saw.
        return tables[0] if tables else str(self._values.active.title)

    def _is_visible_with_header(self, name: str, options: BuildOptions) -> bool:
        top = islice(self._read_rows(name), HEADER_SEARCH_ROWS)
        is_visible = self._values[name].sheet_state == "visible"
        return is_visible and any(is_header(cells, options) for _, cells in top)

    def read_cells_and_hidden_rows(self, name: str) -> tuple[dict[int, list[str]], set[int]]:
        """Return a sheet's cells by row number, and the numbers of its hidden rows.

        The text of a merged cell is copied into each row that it spans.
        """
        from openpyxl.utils import range_boundaries

        table = dict(self._read_rows(name))
        lines = list(table)
        # The streaming reader has no public list of merged cells or of hidden rows.
        with self._values[name]._get_source() as source:
            xml = source.read()
        for merged in _MERGED_RANGE.findall(xml):
            column, top, _, bottom = range_boundaries(merged.decode())
            if len(table.get(top, [])) >= column:
                for line in lines[bisect_right(lines, top) : bisect_right(lines, bottom)]:
                    self._count_cells_toward_limit(column)
                    cells = table[line]
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = table[top][column - 1]
        return table, set(map(int, _HIDDEN_ROW.findall(xml)))

    def _read_rows(self, name: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its number."""
        values, formulas = self._values[name], self._formulas[name]
        # Some programs declare too few rows in a sheet, so the declared size is ignored.
        values.reset_dimensions()
        formulas.reset_dimensions()
        for line, (stored, written) in enumerate(zip(values, formulas, strict=True), 1):
            self._count_cells_toward_limit(len(stored) + 1)
            if has_text(cells := list(map(self._read_cell, stored, written))):
                yield line, cells

    def _read_cell(self, value_cell: Any, formula_cell: Any) -> str:
        """Return the text that Excel displays in a cell.

        openpyxl loads either values or formulas, so the cell is passed once in each form.
        """
        from openpyxl.utils.escape import unescape

        value = value_cell.value
        never_stored = value is None and value_cell.data_type != "str"
        try:
            if formula_cell.data_type == "f" and (
                never_stored or (self._is_uncalculated and value == 0)
            ):
                raise ValueError("is a formula with no stored value: open the workbook and save it")
            if value_cell.data_type == "e":
                raise ValueError(f"holds the error {value!r}")
            return (
                ""
                if value is None
                else unescape(format_cell_as_displayed(value, value_cell.number_format))
            )
        except ValueError as error:
            cell = UnreadableCell(value if value_cell.data_type == "e" else "?")
            cell.problem = f"its cell {formula_cell.coordinate!r} {error}"
            return cell

    def _count_cells_toward_limit(self, cells: int) -> None:
        self._cells_read += cells
        if self._cells_read > MAX_CELLS:
            message = f"the sheet spans more than {MAX_CELLS:,} cells"
            raise refusal("file-too-large", message, fix="Save the sheet as CSV.")
