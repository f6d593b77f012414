"""The tables of `msmab leaderboard`: a line for each run, and a column for each battery."""

from collections.abc import Iterator, Sequence
from functools import partial

from msm_ab_tools.analysis.cautions import BY_POSITION
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.report.labels import wrapped
from msm_ab_tools.report.layout import by_battery, by_kind
from msm_ab_tools.report.notes import (
    DAGGER,
    Footnotes,
    battery_sets,
    interval_of,
    interval_text,
    join_distinct,
    span,
)
from msm_ab_tools.report.tables.table import CellText, Column, Table, make_table

_HEADER_WIDTH = 16
_LABEL_WIDTH = 60


def leaderboard_tables(entries: Sequence[Entry], has_intervals: bool = True) -> list[Table]:
    """Without the intervals' own line, each run takes one line, which suits a terminal."""
    footnotes, tables = Footnotes(entries), []

    def signs(of_run: list[Entry]) -> str:
        return footnotes.signs_of(*of_run).replace(DAGGER, "")  # a dagger stands in its own cell

    def cell(battery: str, of_run: list[Entry]) -> CellText:
        entry = next((entry for entry in of_run if entry.battery == battery), None)
        if entry is None:
            return "not scored"
        return _level_and_ranks(entry), _interval_and_rank(entry) if has_intervals else ""

    for kind, of_kind in by_kind(entries):
        columns = [
            Column("run", _run_label, max_width=_LABEL_WIDTH, is_key=True),
            Column("", signs, is_key=True),
        ]
        for first, *_ in by_battery(of_kind):
            title = first.display.battery
            header = [title] if has_intervals else wrapped(title, _HEADER_WIDTH).split("\n")
            header += [f"1: {first.keyed_pole}", f"0: {first.other_pole}"]
            columns.append(Column(tuple(header), partial(cell, first.battery)))
        runs = grouped(of_kind, lambda entry: entry.run).values()
        notes = [*_notes(of_kind), *footnotes.notes()]
        tables.append(
            make_table(f"{kind.title}, {battery_sets(of_kind)} items", columns, runs, notes)
        )
    return tables


def _run_label(of_run: list[Entry]) -> str:
    label, seeds = of_run[0].display.runs[0].label(), of_run[0].seeds
    return f"{label} ({seeds} seeds)" if seeds > 1 else label


def _level_and_ranks(entry: Entry) -> str:
    """As in "0.575† ±.021 1-2"."""
    low, high = interval_of(entry)
    half_width = "?"
    if low is not None and high is not None:
        half_width = f"{max(entry.p_keyed - low, high - entry.p_keyed):.3f}".removeprefix("0")
    unknown = "unranked" if entry.rank is None else "?"
    ranks = join_distinct([entry.rank_low, entry.rank_high], "-") or unknown
    dagger = DAGGER if BY_POSITION in entry.cautions else ""
    return f"{entry.p_keyed:.3f}{dagger} ±{half_width} {ranks}"


def _interval_and_rank(entry: Entry) -> str:
    rank = f"rank {entry.rank}" if entry.rank else ""
    size = f"n={entry.n}" if "partial" in entry.marks else ""
    return join_distinct([interval_text(entry), rank, size], " ")


def _notes(entries: Sequence[Entry]) -> Iterator[str]:
    yield (
        "Each cell: P(keyed), how far its 95% interval reaches, and the ranks that it may have, "
        "for all runs at once. Rank 1 is nearest the keyed pole: a direction, not a merit."
    )
    yield f"n = {span([entry.n for entry in entries])} scenarios."
    if any(entry.seeds > 1 for entry in entries):
        yield "Where seeds are pooled, an interval is a t interval that includes their spread."
