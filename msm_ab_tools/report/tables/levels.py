"""The tables of `msmab summarize`, which have a heading for each run."""

from collections.abc import Callable, Sequence
from typing import Any

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.estimates import AcrossWordings
from msm_ab_tools.analysis.levels.answers import AnswerLevel
from msm_ab_tools.analysis.levels.rows import Level
from msm_ab_tools.analysis.levels.summary import Summary
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.report.layout import (
    by_kind,
    in_order_of_arms,
    name_measure,
    name_poles,
)
from msm_ab_tools.report.notes import about_batteries, explain_signs, signs_of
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


def breakdown_columns(rows: Sequence[Row], is_key: bool = True) -> list[Column[Any]]:
    """Whatever the batteries were split by, and the wording unless it is the protocol's."""
    columns = [text_column(rows[0].by or "", "by_value", 20, is_key=is_key)]
    if any(row.wording != PROTOCOL.name for row in rows):
        columns.append(text_column("wording", "wording", 20, is_key=is_key))
    return columns


def battery_column(example: Row, header: CellText, cell: Callable[[Any], CellText]) -> Column[Any]:
    """The column of the example's battery, where a table's line is a list of rows."""
    return Column(
        header,
        lambda line: next((cell(row) for row in line if row.battery == example.battery), "n/a"),
    )


def wordings_columns(format_mean: Callable[[Any], str]) -> list[Column[Any]]:
    """They are empty, and so left out, unless a row was scored in several wordings."""

    def across(row: AcrossWordings) -> str:
        return f"{format_mean(row)} ({len(row.wordings)})" if row.wordings else ""

    def apart(row: AcrossWordings) -> tuple[str, ...]:
        return tuple(f"{name} {number(value)}" for name, value in row.wordings_apart.items())

    return [Column("across wordings (how many)", across), Column("not followed", apart)]


def _estimate_column(header: str) -> Column[Any]:
    def cell(row: Any) -> str:
        return f"{number(row.value)} {interval(row.ci_low, row.ci_high)}{signs_of(row)}"

    return Column(f"{header} [95%]", cell)


def _format_across_wordings(row: Level) -> str:
    return f"{number(row.across_p_keyed)} {interval(row.across_ci_low, row.across_ci_high)}"


_LEVEL_COLUMNS = [
    _estimate_column("level"),
    SCENARIO_COUNT,
    Column("seeds", lambda row: str(row.seeds) if row.seeds > 1 else "", numeric=True),
    number_column(("position", "bias"), "position_bias", "+.3f"),
    number_column(("option", "mass"), "option_mass", ".4f"),
    number_column(("lowest", "mass"), "option_mass_min", ".4f"),
    *wordings_columns(_format_across_wordings),
]
_SCENARIO_COLUMNS = [
    text_column("id", "source_pair_id"),
    Column("score", lambda row: number(row.p_keyed) + signs_of(row)),
    number_column(("shown", "first"), "p_keyed_first"),
    number_column(("shown", "second"), "p_keyed_second"),
    text_column("stem", "stem", 30),
    text_column("keyed option", "keyed_option", 40),
    text_column("other option", "other_option", 40),
]
_OPTION_COLUMNS = [
    text_column("option", "option", is_key=True),
    text_column("pole", "pole"),
    _estimate_column("P(chosen)"),
    SCENARIO_COUNT,
]


def _format_bounds(row: AnswerLevel) -> str:
    return f"{row.bound_low:.3f} to {row.bound_high:.3f}" if row.reasons else ""


def _format_agreement(row: AnswerLevel) -> str:
    return "" if row.agreement is None else f"{row.agreement:.0%} of {row.agreement_n}"


def _list_reasons(row: AnswerLevel) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in row.reasons.items())


_ANSWER_COLUMNS = [
    _estimate_column("pick rate"),
    SCENARIO_COUNT,
    number_column("unparsed", "unparsed", ".1%"),
    Column("bounds", _format_bounds),
    Column("agrees", _format_agreement, numeric=True),
    Column("why unparsed", _list_reasons, max_width=30),
]
_ANSWER_NOTE = (
    "The pick rate is the share of parsed replies that pick the pole. Its bounds hold whichever "
    "way the unparsed ones went. A reply agrees if it picks the option whose letter is likelier."
)


def summary_tables(summary: Summary) -> list[Table]:
    if summary.scenarios:
        return _make_tables("Scores", summary.scenarios, _SCENARIO_COLUMNS, name_measure)
    if summary.options:
        return _make_tables("Options", summary.options, _OPTION_COLUMNS, name_poles)
    return level_tables(summary.levels)


def level_tables(levels: Sequence[Level]) -> list[Table]:
    title = "How likely each pole is to be chosen"
    return _make_tables(title, levels, _LEVEL_COLUMNS, name_measure)


def answer_tables(answers: Sequence[AnswerLevel]) -> list[Table]:
    """A table for each way in which the replies were generated."""
    return [
        table._replace(notes=[_ANSWER_NOTE, *table.notes])
        for decoding, rows in group_by(answers, lambda row: row.decoding).items()
        for table in _make_tables(
            f"Generated answers ({decoding})", rows, _ANSWER_COLUMNS, name_poles
        )
    ]


def _make_tables(
    title: str,
    rows: Sequence[Row],
    columns: Sequence[Column[Any]],
    name: Callable[[Row], str],
) -> list[Table]:
    """One table, or none if there is no row. Each run's axes come before its other batteries."""
    if not rows:
        return []
    measure = Column("measure", name, is_key=True)
    runs = group_by(in_order_of_arms(rows), lambda row: row.run).values()
    return [
        make_table(
            title,
            [measure, *breakdown_columns(rows), *columns],
            (row for of_run in runs for of_kind in by_kind(of_run) for row in of_kind),
            [*explain_signs(rows), about_batteries(rows)],
            heading=lambda row: row.display.runs[0].label(),
        )
    ]
