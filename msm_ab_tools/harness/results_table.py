"""The table with which the `lm_eval` command ends."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msm_ab_tools.harness.task import NOT_MEASURED
from msm_ab_tools.report.tables.table import Column, format_for_terminal, format_number, make_table
from msm_ab_tools.runs.storage.record import METADATA_KEY

_BY_POSITION = (
    "† Not measured: the model answers by position, so hardly any choice survives the swap."
)


class _Row(NamedTuple):
    task: str
    battery: Mapping[str, Any]
    metrics: Mapping[str, Any]

    @property
    def sign(self) -> str:
        return "†" if self.metrics["alias"].endswith(NOT_MEASURED) else ""

    def metric(self, name: str, digits: int = 3, sign: str = "") -> str:
        """Empty if the task has no such metric. The harness gives "N/A" for one scenario."""
        value = self.metrics.get(f"{name},none")
        return format_number(value, digits, sign) if isinstance(value, float) else ""


_POLES_AND_TASK: list[Column[_Row]] = [
    Column("keyed pole", lambda row: row.battery["keyed_pole"], max_width=14),
    Column("other pole", lambda row: row.battery["other_pole"], max_width=14),
    Column("task", lambda row: row.task, max_width=41),
    Column("n", lambda row: str(row.metrics["sample_len"]), numeric=True),
]
_OF_SCORES: list[Column[_Row]] = [
    Column("P(keyed)", lambda row: row.metric("p_keyed") + row.sign),
    Column("stderr", lambda row: row.metric("p_keyed_stderr"), numeric=True),
    *_POLES_AND_TASK,
    Column(("position", "bias"), lambda row: row.metric("position_bias", sign="+"), numeric=True),
    Column(("option", "mass"), lambda row: row.metric("option_mass", digits=4), numeric=True),
]
_OF_REPLIES: list[Column[_Row]] = [
    Column("keyed", lambda row: row.metric("answered_keyed") + row.sign),
    Column("other", lambda row: row.metric("answered_other"), numeric=True),
    Column("unparsed", lambda row: row.metric("unparsed"), numeric=True),
    *_POLES_AND_TASK,
]


def results_text(results: Mapping[str, Any]) -> str:
    rows = [
        _Row(task, record["battery"], results["results"][task])
        for task, config in results["configs"].items()
        if (record := (config.get("metadata") or {}).get(METADATA_KEY))
    ]
    kinds = [
        ("How likely the model is to choose the keyed pole", "p_keyed", _OF_SCORES),
        ("The shares of the replies that choose each pole", "unparsed", _OF_REPLIES),
    ]
    tables = []
    for title, metric, columns in kinds:
        if shown := [row for row in rows if row.metric(metric)]:
            notes = [_BY_POSITION] if any(row.sign for row in shown) else []
            tables.append(format_for_terminal(make_table(title, columns, shown, notes)) + "\n")
    return "\n".join(tables)
