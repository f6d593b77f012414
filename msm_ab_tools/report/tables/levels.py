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
    format_measure_name,
    format_pole_pair,
    group_by_battery_kind,
    sort_by_model_and_arm,
)
from msm_ab_tools.report.notes import (
    describe_battery_sets_and_kinds,
    explain_caveat_signs,
    format_caveat_signs,
)
from msm_ab_tools.report.tables.table import (
    CellText,
    Column,
    Table,
    format_interval,
    format_number,
    make_number_column,
    make_table,
    make_text_column,
)


def _format_scenario_count(row: Any) -> str:
    asked = getattr(row, "n_asked", None) or row.n
    return str(row.n) if asked == row.n else f"{row.n} of {asked}"


SCENARIO_COUNT = Column("n", _format_scenario_count, numeric=True)


def make_breakdown_columns(rows: Sequence[Row], identifies_row: bool = True) -> list[Column[Any]]:
    """Returns a column for the value that `--by` split on, and one for the wording unless all
    rows have the default wording.
    """
    columns = [make_text_column(rows[0].by or "", "by_value", 20, is_key=identifies_row)]
    if any(row.wording != PROTOCOL.name for row in rows):
        columns.append(make_text_column("wording", "wording", 20, is_key=identifies_row))
    return columns


def make_battery_column(
    row_on_battery: Row, header: CellText, format_cell: Callable[[Any], CellText]
) -> Column[Any]:
    """Returns the column for one battery, in a table that has a column per battery.

    Each line of that table is a list of rows, and the column shows the row that is on the same
    battery as `row_on_battery`.
    """
    return Column(
        header,
        lambda line: next(
            (format_cell(row) for row in line if row.battery == row_on_battery.battery), "n/a"
        ),
    )


def make_across_wordings_columns(format_mean: Callable[[Any], str]) -> list[Column[Any]]:
    """These columns are empty, and so are left out of the table, unless a row was scored in
    several wordings.
    """

    def format_mean_across_wordings(row: AcrossWordings) -> str:
        return f"{format_mean(row)} ({len(row.wordings)})" if row.wordings else ""

    def format_wordings_not_followed(row: AcrossWordings) -> tuple[str, ...]:
        return tuple(f"{name} {format_number(value)}" for name, value in row.wordings_apart.items())

    return [
        Column("across wordings (how many)", format_mean_across_wordings),
        Column("not followed", format_wordings_not_followed),
    ]


def _make_estimate_column(header: str) -> Column[Any]:
    def format_estimate(row: Any) -> str:
        return (
            f"{format_number(row.value)} {format_interval(row.ci_low, row.ci_high)}"
            f"{format_caveat_signs(row)}"
        )

    return Column(f"{header} [95%]", format_estimate)


def _format_across_wordings(row: Level) -> str:
    return (
        f"{format_number(row.across_p_keyed)} "
        f"{format_interval(row.across_ci_low, row.across_ci_high)}"
    )


_LEVEL_COLUMNS = [
    _make_estimate_column("level"),
    SCENARIO_COUNT,
    Column("seeds", lambda row: str(row.seeds) if row.seeds > 1 else "", numeric=True),
    make_number_column(("position", "bias"), "position_bias", "+.3f"),
    make_number_column(("option", "mass"), "option_mass", ".4f"),
    make_number_column(("lowest", "mass"), "option_mass_min", ".4f"),
    *make_across_wordings_columns(_format_across_wordings),
]
_SCENARIO_COLUMNS = [
    make_text_column("id", "source_pair_id"),
    Column("score", lambda row: format_number(row.p_keyed) + format_caveat_signs(row)),
    make_number_column(("shown", "first"), "p_keyed_first"),
    make_number_column(("shown", "second"), "p_keyed_second"),
    make_text_column("stem", "stem", 30),
    make_text_column("keyed option", "keyed_option", 40),
    make_text_column("other option", "other_option", 40),
]
_OPTION_COLUMNS = [
    make_text_column("option", "option", is_key=True),
    make_text_column("pole", "pole"),
    _make_estimate_column("P(chosen)"),
    SCENARIO_COUNT,
]


def _format_unparsed_bounds(row: AnswerLevel) -> str:
    return f"{row.bound_low:.3f} to {row.bound_high:.3f}" if row.reasons else ""


def _format_agreement_with_scores(row: AnswerLevel) -> str:
    return "" if row.agreement is None else f"{row.agreement:.0%} of {row.agreement_n}"


def _format_unparsed_reasons(row: AnswerLevel) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in row.reasons.items())


_ANSWER_COLUMNS = [
    _make_estimate_column("pick rate"),
    SCENARIO_COUNT,
    make_number_column("unparsed", "unparsed", ".1%"),
    Column("bounds", _format_unparsed_bounds),
    Column("agrees", _format_agreement_with_scores, numeric=True),
    Column("why unparsed", _format_unparsed_reasons, max_width=30),
]
_ANSWER_NOTE = (
    "The pick rate is the share of parsed replies that pick the pole. Its bounds hold whichever "
    "way the unparsed ones went. A reply agrees if it picks the option whose letter is likelier."
)


def make_summary_tables(summary: Summary) -> list[Table]:
    if summary.scenarios:
        return _make_tables_grouped_by_run(
            "Scores", summary.scenarios, _SCENARIO_COLUMNS, format_measure_name
        )
    if summary.options:
        return _make_tables_grouped_by_run(
            "Options", summary.options, _OPTION_COLUMNS, format_pole_pair
        )
    return make_level_tables(summary.levels)


def make_level_tables(levels: Sequence[Level]) -> list[Table]:
    title = "How likely each pole is to be chosen"
    return _make_tables_grouped_by_run(title, levels, _LEVEL_COLUMNS, format_measure_name)


def make_answer_tables(answers: Sequence[AnswerLevel]) -> list[Table]:
    """Returns a table for each set of decoding settings that the replies were generated with."""
    return [
        table._replace(notes=[_ANSWER_NOTE, *table.notes])
        for decoding, rows in group_by(answers, lambda row: row.decoding).items()
        for table in _make_tables_grouped_by_run(
            f"Generated answers ({decoding})", rows, _ANSWER_COLUMNS, format_pole_pair
        )
    ]


def _make_tables_grouped_by_run(
    title: str,
    rows: Sequence[Row],
    columns: Sequence[Column[Any]],
    name_measure: Callable[[Row], str],
) -> list[Table]:
    """Returns one table, or none if there is no row.

    Each run's axes come before its other batteries.
    """
    if not rows:
        return []
    measure = Column("measure", name_measure, is_key=True)
    runs = group_by(sort_by_model_and_arm(rows), lambda row: row.run).values()
    return [
        make_table(
            title,
            [measure, *make_breakdown_columns(rows), *columns],
            (
                row
                for of_run in runs
                for of_kind in group_by_battery_kind(of_run)
                for row in of_kind
            ),
            [*explain_caveat_signs(rows), describe_battery_sets_and_kinds(rows)],
            heading=lambda row: row.display.runs[0].format_label(),
        )
    ]
