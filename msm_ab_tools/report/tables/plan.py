"""The table of `msmab plan`."""

from collections.abc import Sequence

from msm_ab_tools.analysis.planning import StudySize
from msm_ab_tools.report.tables.table import Column, Table, make_table
from msm_ab_tools.stats.t_tests import POWER

_CAVEAT = (
    "Each chance is a mean over what the pilot leaves unknown. A larger pilot narrows its range, "
    "and often needs a smaller study. A plan allows for Holm's correction over the pilot's family, "
    "which --only, --arm and --where narrow."
)


def _pilot(size: StudySize) -> str:
    return f"{size.pilot_scenarios}" + f" x {size.pilot_seeds} seeds" * (size.pilot_seeds > 1)


def _needed(size: StudySize) -> tuple[str, ...]:
    found = [(seeds, n) for seeds, n in size.scenarios_by_seeds.items() if n]
    lines = (f"{n:,}" + f" x {seeds} seeds" * (seeds > 1) for seeds, n in found)
    return tuple(lines) or ("none found",)


def _chance(size: StudySize) -> str:
    return "" if size.pilot_power is None else f"{size.pilot_power:.0%}"


_COLUMNS: list[Column[StudySize]] = [
    Column("battery", lambda size: size.battery),
    Column(("scenarios in", "the pilot"), _pilot, numeric=True),
    Column(("chance at", "that size"), _chance, numeric=True),
    Column(("scenarios", "needed"), _needed, numeric=True),
    Column("limited by", lambda size: size.limited_by or ""),
]


def plan_tables(sizes: Sequence[StudySize]) -> list[Table]:
    """One table for each contrast, with the advice for each battery under it."""
    tables = []
    for name in dict.fromkeys(size.name for size in sizes):
        rows = [size for size in sizes if size.name == name]
        title = (
            f"{name}: an {POWER:.0%} chance of moved, if P(keyed) differs by {rows[0].effect:+g}"
        )
        notes = [f"{size.battery}: {size.advice}" for size in rows]
        tables.append(make_table(title, _COLUMNS, rows, notes))
    for last in tables[-1:]:
        last.notes.append(_CAVEAT)
    return tables
