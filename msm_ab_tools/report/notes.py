"""The signs that stand beside a number, and the notes that go under a table or a figure."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, count
from typing import Any

from msm_ab_tools.analysis.cautions import BY_POSITION, LOW_MASS
from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.estimates import Estimate
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.tabular import counted
from msm_ab_tools.report.layout import KINDS, at_last_steps, by_kind
from msm_ab_tools.report.tables.table import RAISED_LETTERS, interval
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

VERDICT_SIGNS = {MOVED: "●", DIFFERS: "◐", INCONCLUSIVE: "?", NEGLIGIBLE: "≈"}
DAGGER = "†"
ONE_WORDING = "one-wording"


def join_distinct(values: Iterable[object], between: str) -> str:
    """Join the values in their order, without repeats and without those that are empty."""
    return between.join(map(str, dict.fromkeys(filter(None, values))))


def span(counts: Collection[int]) -> str:
    """The least and the greatest count, as in "36 to 100", or one number if they are equal."""
    return join_distinct([str(min(counts)), str(max(counts))], " to ")


def battery_sets(rows: Iterable[Row]) -> str:
    return join_distinct(sorted(row.battery_set for row in rows), " and ")


def margins(rows: Iterable[Contrast]) -> str:
    return join_distinct((f"{row.margin:g}" for row in rows), " or ")


def interval_of(row: Estimate) -> tuple[float | None, float | None]:
    return row.ci_low, row.ci_high


def interval_text(row: Estimate, sign: str = "") -> str:
    return interval(*interval_of(row), sign)


def cautions_on(row: Row) -> list[str]:
    """The reasons to doubt a row."""
    cautions = list(getattr(row, "cautions", ()))
    if getattr(row, "holds_across_wordings", None) is False:
        cautions.append(ONE_WORDING)
    return cautions


def explained(code: str) -> str:
    """A caution or a mark, with what it means."""
    return f"{code}: {CODES[code].meaning}"


class Footnotes:
    """A sign for each caution and mark of some rows. A mark that all rows have needs no sign."""

    def __init__(self, rows: Sequence[Row]) -> None:
        cautions = sorted({caution for row in rows for caution in cautions_on(row)})
        marks = sorted({mark for row in rows for mark in row.marks})
        if LOW_MASS in cautions:
            marks = [mark for mark in marks if mark != "low-mass"]  # The caution says the same.
        self._shared = [mark for mark in marks if all(mark in row.marks for row in rows)]
        letters = chain(RAISED_LETTERS, map("({})".format, count(1)))
        self._signs = {
            code: DAGGER if code == BY_POSITION else next(letters)
            for code in cautions + marks
            if code not in self._shared
        }

    def signs_of(self, *rows: Row) -> str:
        codes = {code for row in rows for code in cautions_on(row) + row.marks}
        return "".join(sign for code, sign in self._signs.items() if code in codes)

    def notes(self, explain: Callable[[str], str] = explained) -> list[str]:
        shared = " ".join(f"All are marked {explain(mark)}" for mark in self._shared)
        return [*(f"{sign} {explain(code)}" for code, sign in self._signs.items()), shared]


def about_verdict_signs(rows: Sequence[Contrast]) -> str:
    signs = ", ".join(f"{sign} {verdict}" for verdict, sign in VERDICT_SIGNS.items())
    return f"{signs} (within {margins(rows)})."


def about_scenarios(rows: Sequence[Any]) -> str:
    """How many scenarios the rows rest on, and what it means if a battery is no axis."""
    size = f"n = {span([row.n for row in rows])} {battery_sets(rows)} scenarios."
    return join_distinct([size, *(KINDS[row.kind].meaning for row in rows)], " ")


def about_curves(rows: Sequence[Contrast]) -> list[str]:
    """What a reader misses if only the last steps of these contrasts are shown."""
    shown = set(map(id, at_last_steps(rows)))
    if not (earlier := [row for row in rows if id(row) not in shown]):
        return []
    moved = sum(row.verdict == MOVED for row in earlier)
    return [
        f"Each curve is shown at its last step; of {counted(earlier, 'earlier difference')}, "
        f"{moved} moved."
    ]


def about_families(rows: Sequence[Contrast]) -> str:
    """Which rows were corrected together."""
    families = []
    for family in grouped(rows, lambda row: bool(row.declared)).values():
        sizes = [f"{of_kind[0].family_size} on {kind.plural}" for kind, of_kind in by_kind(family)]
        text = (
            f"a {'declared ' if family[0].declared else ''}family of {' and one of '.join(sizes)}"
        )
        if narrowed := join_distinct((row.display.narrowed_to for row in family), ", and to "):
            text += f" (narrowed to {narrowed})"
        families.append(text)
    return f"Verdicts are corrected over {'; '.join(families)}."
