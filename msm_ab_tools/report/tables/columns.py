"""The columns that tables of levels and of contrasts share, and their table of variances."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.estimates import AcrossWordings
from msm_ab_tools.core.codes import CAUTIONS
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.report.notes import cautions_on, join_distinct
from msm_ab_tools.report.tables.table import (
    CellText,
    Column,
    Table,
    interval,
    make_table,
    number,
    number_column,
    text_column,
)


def _count_scenarios(row: Any) -> str:
    asked = getattr(row, "n_asked", None) or row.n
    return str(row.n) if asked == row.n else f"{row.n} of {asked}"


SCENARIO_COUNT = Column("n", _count_scenarios, numeric=True)
MARKS: Column[Any] = Column(
    "marks", lambda row: ", ".join(row.marks + cautions_on(row)), max_width=40
)


def key_columns(rows: Sequence[Row]) -> list[Column[Any]]:
    """The battery, and whatever it was split by."""
    columns = [text_column("battery", "battery", 32, is_key=True)]
    if split_by := join_distinct((row.by for row in rows), ", "):
        columns.append(text_column(split_by, "by_value", 20, is_key=True))
    if any(row.wording != PROTOCOL.name for row in rows):
        columns.append(text_column("wording", "wording", 20, is_key=True))
    return columns


def usual_interval(sign: str = "") -> Column[Any]:
    return Column("95% CI", lambda row: interval(row.ci_low, row.ci_high, sign))


def further_interval(header: CellText, prefix: str, sign: str = "") -> Column[Any]:
    """The fields PREFIX_low and PREFIX_high, in the rows that have them."""

    def cell(row: Any) -> str:
        low = getattr(row, f"{prefix}_low")
        return "" if low is None else interval(low, getattr(row, f"{prefix}_high"), sign)

    return Column(header, cell)


def explain_cautions(rows: Iterable[Any]) -> list[str]:
    found = {caution for row in rows for caution in getattr(row, "cautions", ())}
    return [f"{caution}: {code.meaning}" for caution, code in CAUTIONS.items() if caution in found]


def variance_tables(
    rows: Sequence[Any], what: str, name: str, mean: Sequence[Column[Any]], sign: str = ""
) -> list[Table]:
    """One table if any row has several wordings or pooled seeds, and otherwise none.

    `name` is the field that heads a group of rows, and `mean` shows the mean across wordings.
    """
    rows = [row for row in rows if row.wordings or row.wordings_apart]
    if not rows:
        return []

    def wordings_apart(row: AcrossWordings) -> tuple[str, ...]:
        return tuple(f"{k} {number(value, 3, sign)}" for k, value in row.wordings_apart.items())

    columns = [
        *key_columns(rows),
        Column("wordings", lambda row: str(len(row.wordings) or ""), numeric=True),
        number_column("n", "across_n", "d", missing=""),
        *mean,
        text_column("add", "narrow_with"),
        Column("apart", wordings_apart, max_width=30),
    ]
    notes = ["'Add' names what would narrow its interval most."]
    if any(row.wordings_apart for row in rows):
        notes.append(
            "A reversed wording is shown apart, and left out, where a model does not follow it."
        )
    topic = "across wordings" if any(row.wordings for row in rows) else "sources of variance"
    return [make_table(f"{what}: {topic}", columns, rows, notes, heading=attrgetter(name))]
