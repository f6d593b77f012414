"""Writes results as JSON or CSV, with every field at full precision."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from msm_ab_tools.core.findings import Finding, make_printable
from msm_ab_tools.core.tabular import (
    add_tag_columns,
    convert_dataclass_to_row,
    flatten_for_table_cell,
)

FORMAT_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@")


def format_as_json(findings: Sequence[Finding], lists: Mapping[str, Sequence[Any]]) -> str:
    entries = {name: list(map(convert_dataclass_to_row, items)) for name, items in lists.items()}
    document = {
        "format_version": FORMAT_VERSION,
        "findings": list(map(asdict, findings)),
        **entries,
    }
    # JSON has no infinity, which a log-probability can be, so that becomes null.
    finite = json.loads(json.dumps(document, default=asdict), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2)


def format_as_csv(items: Sequence[Any]) -> str:
    rows = add_tag_columns(list(map(convert_dataclass_to_row, items)))
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(_escape_csv_cell, row) for row in rows[:1])
    writer.writerows(map(_escape_csv_cell, row.values()) for row in rows)
    return buffer.getvalue().removesuffix("\n")


def _escape_csv_cell(value: object) -> object:
    value = flatten_for_table_cell(value)
    if not isinstance(value, str):
        return value
    text = "\n".join(map(make_printable, value.split("\n")))
    # A spreadsheet would run a cell that starts with =, +, - or @ as a formula, unless an
    # apostrophe comes first.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
