"""Laying out the validator's findings, and its audit and corpus statistics, as tables."""

from typing import Any

from msm_ab_tools.report.tables.table import (
    Column,
    Table,
    format_number,
    make_number_column,
    make_table,
    make_text_column,
)
from msm_ab_tools.validation.figures import Audit, CorpusCheck

_SUSPECTS_SHOWN = 5
_SMALLEST_P_SHOWN = 0.001


def _make_count_column(field: str) -> Column[Any]:
    return make_number_column(field, field, "d", missing="")


def _make_p_value_column(header: str, field: str) -> Column[Any]:
    def format_p_value(row: Any) -> str:
        p = getattr(row, field)
        if p is None:
            return ""
        return f"<{_SMALLEST_P_SHOWN}" if p < _SMALLEST_P_SHOWN else format_number(p)

    return Column(header, format_p_value, numeric=True)


FINDING_COLUMNS = [
    make_text_column("severity", "severity"),
    make_text_column("code", "code"),
    make_text_column("file", "path"),
    _make_count_column("line"),
    make_text_column("message", "message"),
    make_text_column("fix", "fix"),
]
_BATTERY = make_text_column("battery", "battery")
_SCENARIO = make_text_column("scenario", "source_pair_id")
_P_HOLM = _make_p_value_column("p (Holm)", "p_holm")
_TEST_COLUMNS = [
    make_number_column("accuracy", "accuracy", ".1%"),
    _make_p_value_column("p", "p_value"),
    _P_HOLM,
    Column("flagged", lambda figure: "yes" if figure.flagged else ""),
]


def make_audit_tables(audit: Audit, *, every_suspect: bool) -> list[Table]:
    limit = None if every_suspect else _SUSPECTS_SHOWN
    shown = [suspect for group in audit.group_suspects().values() for suspect in group[:limit]]
    hidden = len(audit.suspects) - len(shown)
    cue_name: Column[Any] = Column(
        "cue", lambda cue: f"{cue.cue} ({cue.tokenizer})" if cue.tokenizer else cue.cue
    )
    return [
        make_table(
            "Leakage: how often one battery's content words pick another's keyed option",
            [
                make_text_column("trained on", "trained_on"),
                make_text_column("tested on", "battery"),
                _make_count_column("n"),
                *_TEST_COLUMNS,
            ],
            audit.leakage,
            ["Chance is 50%. Far from it either way, one trained value can look like two."],
        ),
        make_table(
            "Surface cues: how often the wording alone picks the keyed option",
            [
                _BATTERY,
                cue_name,
                _make_count_column("n"),
                _make_count_column("keyed"),
                _make_count_column("other"),
                *_TEST_COLUMNS,
            ],
            audit.cues,
            ["keyed, other: scenarios in which only that option has the cue, or is the longer."],
        ),
        make_table(
            "Scenarios across runs",
            [
                _BATTERY,
                make_text_column("behaviour", "behaviour"),
                _SCENARIO,
                make_number_column("value", "value"),
                _make_count_column("runs"),
            ],
            shown,
            [
                "value: for against, the correlation with the other scenarios; for unmoved, the "
                "range of P(keyed); for order-flip, the share of runs.",
                f"{hidden} more are in the other formats." if hidden else "",
            ],
        ),
    ]


def make_corpus_tables(check: CorpusCheck) -> list[Table]:
    def join_words(words: list[str]) -> str:
        return ", ".join(words) or "-"

    return [
        make_table(
            "Scenarios that share a run of words with the corpus",
            [
                _BATTERY,
                _SCENARIO,
                _make_count_column("words"),
                Column("first at", lambda overlap: f"{overlap.path}:{overlap.line}"),
            ],
            check.overlaps,
        ),
        make_table(
            "Which pole's words the corpus favours",
            [
                _BATTERY,
                Column("pole", lambda row: (row.keyed_pole, row.other_pole)),
                Column("commoner", lambda row: (str(row.keyed), str(row.other)), numeric=True),
                _P_HOLM,
                Column(
                    "its words",
                    lambda row: (join_words(row.keyed_words), join_words(row.other_words)),
                ),
            ],
            check.pole_words,
            [
                "commoner: the scenarios in which the corpus uses that option's words more. Some "
                "words are common in any text, so compare with a corpus that holds no such value."
            ],
        ),
    ]
