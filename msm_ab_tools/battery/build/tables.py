"""Reading a source file, as people really save it, into records with named cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools import files
from msm_ab_tools.battery.build.columns import column_key
from msm_ab_tools.findings import Finding, cause, finding, refusal

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 30


class Record(NamedTuple):
    line: int
    """The line in a text file; the row's number in a JSON array or Parquet file."""
    cells: dict[str, Any]
    problem: str | None = None


def read_records(
    data: bytes, path: Path, is_header: Callable[[list[str]], bool], findings: list[Finding]
) -> list[Record]:
    if data.startswith(b"PAR1"):
        records = _from_objects(_parquet_rows(data, path))
    else:
        text = _decode(data, path, findings)
        looks_like_json = re.match(r"\s*(\{|\[\s*[{\]])", text)
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or looks_like_json:
            records = _json_records(text, path)
        else:
            records = list(_delimited_records(text, path, is_header))
    if not records:
        raise refusal("file-empty", "the source has no rows", path)
    return records


def _decode(data: bytes, path: Path, findings: list[Finding]) -> str:
    if data.startswith(b"PK\x03\x04"):
        fix = "Save the sheet as CSV."
        raise refusal("file-binary", "this is a workbook or an archive, not text", path, fix=fix)
    encoding = "utf-16" if data.startswith(files.UTF16_BOMS) else "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        # Mostly UTF-8 with a stray byte is damage, and Windows-1252 would garble the rest.
        if not data.decode("utf-8", "ignore").isascii():
            return files.decode(data, path)
        try:
            encoding, text = "Windows-1252", data.decode("cp1252")
        except UnicodeDecodeError:
            return files.decode(data, path)
    result = files.decode(text.encode(), path)
    if encoding != "utf-8":
        findings.append(finding("source-encoding", f"the source was read as {encoding}", path))
    return result


def _parquet_rows(data: bytes, path: Path) -> list[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > files.MAX_FILE_BYTES:
            raise refusal("file-too-large", "unpacked, the table is past the size limit", path)
        return list(file.read().to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise refusal(
            "file-binary", f"the Parquet file is damaged ({cause(error)})", path
        ) from None


def _json_records(text: str, path: Path) -> list[Record]:
    is_one_document = text.lstrip().startswith("[") or (
        path.suffix.lower() not in (".jsonl", ".ndjson") and not re.search(r"\}\s*\n\s*\{", text)
    )
    if not is_one_document:
        broken: list[Finding] = []
        records = [_record(line, row) for line, row in files.json_lines(text, path, broken)]
        records += [Record(item.line or 0, {}, item.message) for item in broken]
        return sorted(records, key=lambda record: record.line)
    document = files.parse_json(text, path)
    if not isinstance(document, dict):
        return _from_objects(document if isinstance(document, list) else [document])
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    wrapped = [value for value in lists.values() if isinstance(value[0], dict)]
    if len(wrapped) == 1:
        return _from_objects(wrapped[0])
    if not lists:
        return _from_objects([document])
    # An object of lists is a table by columns; a single value holds for every row.
    rows = (dict(zip(lists, cells, strict=True)) for cells in zip_longest(*lists.values()))
    return _from_objects([document | row for row in rows])


def _from_objects(rows: list[Any]) -> list[Record]:
    return [_record(number, row) for number, row in enumerate(rows, start=1)]


def _record(line: int, row: Any) -> Record:
    if not isinstance(row, dict):
        return Record(line, {}, "the row is not a JSON object")
    cells = {column_key(name): value for name, value in row.items()}
    clash = len(cells) < len(row)
    return Record(line, cells, "two of its keys differ only in case or spacing" if clash else None)


def _delimited_records(
    text: str, path: Path, is_header: Callable[[list[str]], bool]
) -> Iterator[Record]:
    delimiter, header_line, header = _find_header(text, path, is_header)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        fix = "Give each column a name of its own."
        raise refusal("source-layout", "two columns share a name", path, header_line, fix=fix)
    width = header.index(named[-1]) + 1 if named else 0
    for line, cells in _rows(text, delimiter, path):
        if line <= header_line or [column_key(cell) for cell in cells] == header:
            continue
        problem = None
        if any(cell.strip() for cell in cells[width:]):
            problem = f"it has more cells than the header: is a {delimiter!r} not in quotes?"
        yield Record(line, {k: v for k, v in zip(header, cells, strict=False) if k}, problem)


def _find_header(
    text: str, path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[str, int, list[str]]:
    """The first row that names usable columns, or else the widest first row."""
    first_lines = list(islice(io.StringIO(text), _HEADER_SEARCH_ROWS))
    candidates = [
        (delimiter, number, [column_key(cell) for cell in cells])
        for number, line in enumerate(first_lines, start=1)
        for delimiter in _DELIMITERS
        for _, cells in _rows(line, delimiter, path, strict=False)
    ]
    if not candidates:
        raise refusal("source-layout", "there is no header in the first rows", path)
    usable = (candidate for candidate in candidates if is_header(candidate[2]))
    return next(usable, max(candidates[: len(_DELIMITERS)], key=lambda item: len(item[2])))


def _rows(
    text: str, delimiter: str, path: Path, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    if strict:
        # Spaces after a closing quote are harmless, but the strict reader would stop at them.
        quoted_cell = rf'((?:^|[{delimiter}]) *"(?:[^"]++|"")*+") *'
        text = re.sub(quoted_cell, r"\1", text, flags=re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close every quoted cell, and write a quotation mark inside one as "".'
        raise refusal("source-layout", f"not valid CSV: {error}", path, line, fix=fix) from None
