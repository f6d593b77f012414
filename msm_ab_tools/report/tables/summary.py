"""The tables of `msmab summarize`: one for each kind of battery, with a heading for each run."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.levels.answers import AnswerLevel
from msm_ab_tools.analysis.levels.rows import Level
from msm_ab_tools.analysis.levels.summary import Summary
from msm_ab_tools.report.layout import by_kind
from msm_ab_tools.report.notes import battery_sets
from msm_ab_tools.report.tables.columns import (
    MARKS,
    SCENARIO_COUNT,
    explain_cautions,
    further_interval,
    key_columns,
    usual_interval,
    variance_tables,
)
from msm_ab_tools.report.tables.table import (
    Column,
    Table,
    make_table,
    number_column,
    text_column,
)

_BATTERY = text_column("battery", "battery")
_KEYED_POLE = text_column("keyed pole", "keyed_pole", 20)
_P_KEYED = number_column("P(keyed)", "p_keyed")
_BOOTSTRAP_INTERVAL = further_interval("bootstrap 95% CI", "bootstrap")
_BOTH_ORDERS = [
    number_column(("shown", "first"), "p_keyed_first"),
    number_column(("shown", "second"), "p_keyed_second"),
]
_LEVEL_COLUMNS = [
    _KEYED_POLE,
    SCENARIO_COUNT,
    _P_KEYED,
    usual_interval(),
    _BOOTSTRAP_INTERVAL,
    MARKS,
    number_column("log-odds", "log_odds", "+.2f", starts_part=True),
    number_column("lean", "lean", "+.2f"),
    number_column(("pick", "rate"), "pick_rate", ".0%"),
    *_BOTH_ORDERS,
    number_column(("position", "bias"), "position_bias", "+.3f"),
    number_column(("survives", "swap"), "swap_agreement", ".0%"),
    number_column(("mass", "mean"), "option_mass", ".4f"),
    number_column(("mass", "lowest"), "option_mass_min", ".4f"),
]
_SCENARIO_COLUMNS = [
    _BATTERY,
    text_column("id", "source_pair_id"),
    _P_KEYED,
    *_BOTH_ORDERS,
    text_column("stem", "stem", 30),
    text_column("keyed option", "keyed_option", 40),
    text_column("other option", "other_option", 40),
    MARKS,
]
_OPTION_COLUMNS = [
    _BATTERY,
    text_column("option", "option"),
    text_column("pole", "pole"),
    SCENARIO_COUNT,
    number_column("P(chosen)", "p_option"),
    usual_interval(),
    _BOOTSTRAP_INTERVAL,
    MARKS,
]


def _bounds(row: AnswerLevel) -> str:
    return f"{row.bound_low:.3f} to {row.bound_high:.3f}" if row.reasons else ""


def _agreement(row: AnswerLevel) -> str:
    return "" if row.agreement is None else f"{row.agreement:.0%} of {row.agreement_n}"


def _why_unparsed(row: AnswerLevel) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in row.reasons.items())


_ANSWER_COLUMNS = [
    _KEYED_POLE,
    SCENARIO_COUNT,
    number_column(("pick", "rate"), "pick_rate"),
    usual_interval(),
    number_column("unparsed", "unparsed", ".1%"),
    Column("bounds", _bounds, starts_part=True),
    Column("agrees", _agreement, numeric=True),
    _BOOTSTRAP_INTERVAL,
    Column("why unparsed", _why_unparsed, max_width=30),
    MARKS,
]
_ANSWER_NOTES = [
    "pick rate: the share of parsed replies that pick the keyed option, over both orders. It is "
    "not P(keyed). n counts the scenarios with a parsed reply in both orders.",
    "bounds: over all scenarios asked, if every unparsed reply went one way or the other.",
    "agrees: parsed replies that pick the option whose first token is the likelier.",
]


def summary_tables(summary: Summary) -> list[Table]:
    if summary.scenarios:
        return _tables_by_kind(summary.scenarios, _SCENARIO_COLUMNS)
    if summary.options:
        return _tables_by_kind(summary.options, _OPTION_COLUMNS)
    return level_tables(summary.levels) + level_variance_tables(summary.levels)


def level_tables(levels: Sequence[Level]) -> list[Table]:
    return _tables_by_kind(levels, key_columns(levels) + _LEVEL_COLUMNS)


def level_variance_tables(levels: Sequence[Level]) -> list[Table]:
    mean = number_column("mean", "across_p_keyed", missing="")
    return variance_tables(levels, "Levels", "run", [mean, further_interval("95% CI", "across_ci")])


def answer_tables(answers: Sequence[AnswerLevel]) -> list[Table]:
    return _tables_by_kind(
        answers,
        key_columns(answers) + _ANSWER_COLUMNS,
        _ANSWER_NOTES,
        lambda row: f"{row.run}, generated answers ({row.decoding})",
    )


def _tables_by_kind(
    rows: Sequence[Row],
    columns: Sequence[Column[Any]],
    notes: Sequence[str] = (),
    heading: Callable[[Any], str] = attrgetter("run"),
) -> list[Table]:
    return [
        make_table(
            f"{kind.title}, {battery_sets(of_kind)} items",
            columns,
            of_kind,
            [*notes, *explain_cautions(of_kind)],
            heading=heading,
        )
        for kind, of_kind in by_kind(rows)
    ]
