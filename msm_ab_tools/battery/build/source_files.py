"""Reading a CSV, Excel, JSON or Parquet source file into rows with named cells."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import webencodings

from msm_ab_tools.battery.build.options import BuildOptions, normalise_column_name
from msm_ab_tools.battery.build.source_rows import (
    HEADER_SEARCH_ROWS,
    SourceRow,
    SourceTable,
    has_text,
    is_header,
    read_header,
    read_rows_under_header,
)
from msm_ab_tools.battery.build.workbook import read_sheet
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.io.files import (
    MAX_FILE_BYTES,
    MAX_LINE_CHARACTERS,
    decode_utf8_text,
    open_parquet,
    parse_json,
    parse_json_lines,
)

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_DELIMITERS = ",;\t|"
_GIVE_ENCODING = (
    "Save it as UTF-8, or name its encoding, as in --encoding cp1252 (Excel's plain CSV in Western "
    "countries), cp1251, shift_jis or utf-16."
)
# Excel workbooks (.xlsx and .xls) and Parquet files are recognised by these first bytes.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"
_PARQUET_ROWS_AT_ONCE = 16


def read_source(data: bytes, path: Path, options: BuildOptions) -> SourceTable:
    if data.startswith(_WORKBOOKS):
        return read_sheet(data, options)
    if data.startswith(_PARQUET):
        return SourceTable(_read_parquet(path))

    text = _decode_source_text(data, path, options.encoding or "UTF-8")
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", text) or path.suffix.lower() in _JSON_SUFFIXES
    return SourceTable(_read_json(text, path) if is_json else _read_csv_or_tsv(text, options))


def _decode_source_text(data: bytes, path: Path, encoding: str) -> str:
    """The text in the encoding that its BOM names, or else in `encoding`. Nothing is guessed."""
    try:
        text, _ = webencodings.decode(data, encoding, "strict")
    except LookupError:
        message = f"there is no encoding {encoding!r}"
        raise refusal("bad-option", message, fix=_GIVE_ENCODING) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"the text is not {encoding}"
        raise refusal("file-unparsable", message, line=line, fix=_GIVE_ENCODING) from None
    if "\0" in text:
        raise refusal("file-unparsable", f"the file is not {encoding} text", fix=_GIVE_ENCODING)
    return decode_utf8_text(text.encode(), path)


def _read_parquet(path: Path) -> list[SourceRow]:
    too_large = refusal("file-too-large", "unpacked, the table is past the size limit")
    with open_parquet(path) as file:
        read_header(file.schema_arrow.names)  # This refuses two columns of one name.
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
            raise too_large
        # Parquet's dictionary encoding stores a repeated text once, so the table's real size shows
        # only as its rows are read.
        rows, size = [], 0
        for batch in file.iter_batches(_PARQUET_ROWS_AT_ONCE, use_threads=False):
            rows += (new_rows := batch.to_pylist())
            size += len(str(new_rows))
            if size > MAX_FILE_BYTES:
                raise too_large
    return _convert_objects_to_rows(enumerate(rows, 1))


def _read_json(text: str, path: Path) -> list[SourceRow]:
    has_lines = path.suffix.lower() in (".jsonl", ".ndjson") or re.search(r"\}\s*\n\s*\{", text)
    if not has_lines or text.lstrip().startswith("["):
        return _convert_objects_to_rows(enumerate(_find_rows_in_json(parse_json(text, path)), 1))
    broken: list[Finding] = []
    rows = _convert_objects_to_rows(parse_json_lines(text, path, broken))
    return rows + [SourceRow(item.line or 0, {}, item.message) for item in broken]


def _find_rows_in_json(document: Any) -> list[Any]:
    """The rows of a JSON document: an array, an object around one array of them, or one row."""
    values = document.values() if isinstance(document, dict) else []
    arrays = [one for one in values if isinstance(one, list) and one and isinstance(one[0], dict)]
    return as_list(arrays[0] if len(arrays) == 1 else document)


def _convert_objects_to_rows(numbered: Iterable[tuple[int, Any]]) -> list[SourceRow]:
    rows = []
    for line, value in numbered:
        if isinstance(value, dict):
            row = SourceRow(line, {normalise_column_name(name): value[name] for name in value})
            if len(row.cells) < len(value):
                row.problem = "two of its keys differ only in case or spacing"
        else:
            row = SourceRow(line, {}, "the row is not a JSON object")
        rows.append(row)
    return rows


def _read_csv_or_tsv(text: str, options: BuildOptions) -> list[SourceRow]:
    delimiter = _choose_delimiter(text, options)
    # Spaces after a closing quote are harmless, but the strict reader would stop at them.
    quoted_cell = rf'(?:^|[{delimiter}]) *"(?:[^"]++|"")*+"'
    text = re.sub(f"({quoted_cell}) *", r"\1", text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    table = {}
    line = 1
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    try:
        for cells in reader:
            if has_text(cells):
                table[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = (
            'Close every quoted cell, write a quotation mark inside one as "", and keep a cell '
            "within the limit."
        )
        raise refusal("source-layout", f"not valid CSV: {error}", line=line, fix=fix) from None
    too_wide = f"it has more cells than the header: is a {delimiter!r} not in quotes?"
    return list(read_rows_under_header(table, options, too_wide))


def _choose_delimiter(text: str, options: BuildOptions) -> str:
    """Pick the delimiter that splits a line into known column names, or else the commonest one."""
    lines = text.strip().replace('"', "").split("\n")[:HEADER_SEARCH_ROWS]
    for line in lines:
        for delimiter in _DELIMITERS:
            if is_header(line.split(delimiter), options):
                return delimiter
    return max(_DELIMITERS, key=lines[0].count)
