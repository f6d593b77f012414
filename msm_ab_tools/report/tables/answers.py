"""The tables of generated answers."""

from collections.abc import Sequence
from typing import Any

from msm_ab_tools.analysis.levels.answers import AnswerLevel
from msm_ab_tools.report.tables.summary import (
    by_kind,
    caution_notes,
    interval_columns,
    key_columns,
    marks_column,
    noted_once,
)
from msm_ab_tools.report.tables.table import Column, Table, make_table, number

_RATE_NOTE = (
    "pick rate: the share of parsed replies that pick the keyed option, over both orders. It is "
    "not P(keyed). n counts the scenarios with a parsed reply in both orders."
)
_BOUNDS_NOTE = (
    "bounds: over all scenarios asked, if every unparsed reply went one way or the other."
)
_AGREEMENT_NOTE = "agrees: parsed replies that pick the option whose first token is the likelier."


def count_cell(row: Any) -> str:
    return str(row.n) if row.n_asked in (None, row.n) else f"{row.n} of {row.n_asked}"


def _columns(rows: Sequence[AnswerLevel], shows_decoding: bool) -> list[Column[AnswerLevel]]:
    usual, wide = interval_columns()

    def bounds(row: AnswerLevel) -> str:
        return f"{number(row.bound_low)} to {number(row.bound_high)}" if row.reasons else ""

    def agreement(row: AnswerLevel) -> str:
        return "" if row.agreement is None else f"{row.agreement:.0%} of {row.agreement_n}"

    def reasons(row: AnswerLevel) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in row.reasons.items())

    return [
        *key_columns(rows),
        Column("keyed pole", lambda row: row.keyed_pole, max_width=20),
        Column("n", count_cell, numeric=True),
        Column(("pick", "rate"), lambda row: number(row.pick_rate), numeric=True),
        usual,
        Column("unparsed", lambda row: f"{row.unparsed:.1%}", numeric=True),
        Column("bounds", bounds, starts_part=True),
        Column("agrees", agreement, numeric=True),
        wide,
        Column("why unparsed", reasons, max_width=30),
        Column("decoding", lambda row: row.decoding * shows_decoding, max_width=30),
        marks_column(),
    ]


def answer_tables(answers: Sequence[AnswerLevel]) -> list[Table]:
    """A table for each run and kind of battery."""
    tables = []
    for run in dict.fromkeys(row.run for row in answers):
        for kind, rows in by_kind([row for row in answers if row.run == run]):
            differs = len({row.decoding for row in rows}) > 1
            how = "" if differs else f" ({rows[0].decoding})"
            notes = [
                _RATE_NOTE,
                _BOUNDS_NOTE * any(row.reasons for row in rows),
                _AGREEMENT_NOTE * any(row.agreement_n for row in rows),
                *caution_notes(rows),
            ]
            title = f"{run}, generated answers{how}: {kind}"
            tables.append(make_table(title, _columns(rows, differs), rows, notes))
    return noted_once(tables)
