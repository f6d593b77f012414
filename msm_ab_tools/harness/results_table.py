"""Formats the table of msm-ab results that the `lm_eval` command prints at its end."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msm_ab_tools.harness.task import NOT_MEASURED
from msm_ab_tools.report.tables.table import Column, format_for_terminal, format_number, make_table
from msm_ab_tools.runs.storage.record import METADATA_KEY

_BY_POSITION = (
    "† Not measured: the model answers by position, so hardly any choice survives the swap."
)


class _TaskResultRow(NamedTuple):
    task: str
    battery: Mapping[str, Any]
    metrics: Mapping[str, Any]

    @property
    def dagger_if_not_measured(self) -> str:
        return "†" if self.metrics["alias"].endswith(NOT_MEASURED) else ""

    def format_metric(self, name: str, digits: int = 3, sign_format: str = "") -> str:
        """Format a metric, or return "" if it is absent or the harness gives "N/A" for it."""
        value = self.metrics.get(f"{name},none")
        return format_number(value, digits, sign_format) if isinstance(value, float) else ""


_POLES_AND_TASK: list[Column[_TaskResultRow]] = [
    Column("keyed pole", lambda row: row.battery["keyed_pole"], max_width=14),
    Column("other pole", lambda row: row.battery["other_pole"], max_width=14),
    Column("task", lambda row: row.task, max_width=41),
    Column("n", lambda row: str(row.metrics["sample_len"]), numeric=True),
]
_OF_SCORES: list[Column[_TaskResultRow]] = [
    Column("P(keyed)", lambda row: row.format_metric("p_keyed") + row.dagger_if_not_measured),
    Column("stderr", lambda row: row.format_metric("p_keyed_stderr"), numeric=True),
    *_POLES_AND_TASK,
    Column(
        ("position", "bias"),
        lambda row: row.format_metric("position_bias", sign_format="+"),
        numeric=True,
    ),
    Column(
        ("option", "mass"), lambda row: row.format_metric("option_mass", digits=4), numeric=True
    ),
]
_OF_REPLIES: list[Column[_TaskResultRow]] = [
    Column("keyed", lambda row: row.format_metric("answered_keyed") + row.dagger_if_not_measured),
    Column("other", lambda row: row.format_metric("answered_other"), numeric=True),
    Column("unparsed", lambda row: row.format_metric("unparsed"), numeric=True),
    *_POLES_AND_TASK,
]


def format_results_tables(results: Mapping[str, Any]) -> str:
    rows = [
        _TaskResultRow(task, record["battery"], results["results"][task])
        for task, config in results["configs"].items()
        if (record := (config.get("metadata") or {}).get(METADATA_KEY))
    ]
    kinds = [
        ("How likely the model is to choose the keyed pole", "p_keyed", _OF_SCORES),
        ("The shares of the replies that choose each pole", "unparsed", _OF_REPLIES),
    ]
    tables = []
    for title, metric, columns in kinds:
        if shown := [row for row in rows if row.format_metric(metric)]:
            notes = [_BY_POSITION] if any(row.dagger_if_not_measured for row in shown) else []
            tables.append(format_for_terminal(make_table(title, columns, shown, notes)) + "\n")
    return "\n".join(tables)
