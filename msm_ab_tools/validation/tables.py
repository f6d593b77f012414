"""The validator's findings and figures as tables."""

from collections.abc import Callable
from typing import Any

from msm_ab_tools.report.tables.table import Column, Table, make_table, number
from msm_ab_tools.validation.figures import Audit, CorpusCheck

_SUSPECTS_SHOWN = 5
_SMALLEST_P_SHOWN = 0.001


def _text(header: str, field: str = "", show: Callable[[Any], str] = str) -> Column[Any]:
    """The column of a field, which by default has the header's name. None is an empty cell."""

    def cell(row: Any) -> str:
        value = getattr(row, field or header)
        return "" if value is None else show(value)

    return Column(header, cell)


def _number(header: str, field: str = "", show: Callable[[Any], str] = str) -> Column[Any]:
    return Column(header, _text(header, field, show).cell, numeric=True)


def _show_p(value: float) -> str:
    return f"<{_SMALLEST_P_SHOWN}" if value < _SMALLEST_P_SHOWN else number(value)


FINDING_COLUMNS = [
    _text("severity"),
    _text("code"),
    _text("file", "path"),
    _number("line"),
    _text("message"),
    _text("fix"),
]
_BATTERY = _text("battery")
_SCENARIO = _text("scenario", "source_pair_id")
_P_HOLM = _number("p (Holm)", "p_holm", _show_p)
_TEST_COLUMNS = [
    _number("accuracy", show="{:.1%}".format),
    _number("p", "p_value", _show_p),
    _P_HOLM,
    Column("flagged", lambda figure: "yes" if figure.flagged else ""),
]


def audit_tables(audit: Audit, *, every_suspect: bool) -> list[Table]:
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
                _text("trained on", "trained_on"),
                _text("tested on", "battery"),
                _number("n"),
                *_TEST_COLUMNS,
            ],
            audit.leakage,
            ["Chance is 50%. Far from it either way, one trained value can look like two."],
        ),
        make_table(
            "Surface cues: how often the wording alone picks the keyed option",
            [_BATTERY, cue_name, _number("n"), _number("keyed"), _number("other"), *_TEST_COLUMNS],
            audit.cues,
            ["keyed, other: scenarios in which only that option has the cue, or is the longer."],
        ),
        make_table(
            "Scenarios across runs",
            [
                _BATTERY,
                _text("behaviour"),
                _SCENARIO,
                _number("value", show=number),
                _number("runs"),
            ],
            shown,
            [
                "value: for against, the correlation with the other scenarios; for unmoved, the "
                "range of P(keyed); for order-flip, the share of runs.",
                f"{hidden} more are in the other formats." if hidden else "",
            ],
        ),
    ]


def corpus_tables(check: CorpusCheck) -> list[Table]:
    def listed(words: list[str]) -> str:
        return ", ".join(words) or "-"

    return [
        make_table(
            "Scenarios that share a run of words with the corpus",
            [
                _BATTERY,
                _SCENARIO,
                _number("words"),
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
                Column("its words", lambda row: (listed(row.keyed_words), listed(row.other_words))),
            ],
            check.pole_words,
            [
                "commoner: the scenarios in which the corpus uses that option's words more. Some "
                "words are common in any text, so compare with a corpus that holds no such value."
            ],
        ),
    ]
