"""The one table that answers a comparison: contrasts by batteries, with their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.estimates import SEED_INTERVAL
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.analysis.scales import SCALES, in_scale
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import counts_progress, tag_text
from msm_ab_tools.core.tabular import counted
from msm_ab_tools.report.figures.labels import wrapped
from msm_ab_tools.report.grid import Battery, Grid, Line
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.report.tables.signs import (
    VERDICT_SIGNS,
    CautionSigns,
    interval_of,
    verdict_key,
    wide_note,
    wide_sign,
)
from msm_ab_tools.report.tables.table import (
    WIDTH,
    CellText,
    Column,
    Table,
    interval,
    make_table,
    number,
    terminal_width,
    width_of,
)
from msm_ab_tools.stats.verdicts import MOVED

_HEADER_WIDTH = 10
_LEAST_LABEL_WIDTH = 20
_WIDEST_LABEL = 40
_MOST_BROKEN_LABELS = 10
_MOST_ROOMY_COLUMNS = 4


class Style(Enum):
    WORD_AND_INTERVAL = auto()
    WORD = auto()
    SIGN = auto()
    SIGN_OVER_INTERVAL = auto()
    SIGN_OVER_SHORT_INTERVAL = auto()


def terminal_table(grid: Grid) -> Table:
    """The fullest table that fits."""
    for style in (Style.WORD_AND_INTERVAL, Style.WORD, Style.SIGN):
        table = _table(grid, style, _WIDEST_LABEL)
        if (excess := terminal_width(table) - WIDTH) <= 0:
            return table
    labels, *others = table.columns
    room = width_of(row[0] for row in table.rows) - excess
    if room < _LEAST_LABEL_WIDTH:  # The batteries go on in a second part.
        return replace(table, columns=[labels._replace(is_key=True), *others])
    # A long table is better a little wide than twice as long.
    return table if len(table.rows) > _MOST_BROKEN_LABELS else _table(grid, Style.SIGN, room)


def paper_table(grid: Grid) -> Table:
    """With many batteries, the numbers have two decimals, so that the table fits a page."""
    is_roomy = len(grid.batteries) <= _MOST_ROOMY_COLUMNS
    return _table(grid, Style.SIGN_OVER_INTERVAL if is_roomy else Style.SIGN_OVER_SHORT_INTERVAL)


def page_table(grid: Grid) -> Table:
    """For HTML and Markdown, where the reader's program breaks the lines."""
    table = _table(grid, Style.SIGN_OVER_INTERVAL)
    headers: list[CellText] = ["contrast"]
    for one in grid.batteries:
        poles = f"+: {one.keyed_pole}", f"-: {one.other_pole}"
        headers.append((one.title, KINDS[one.kind].tag, *poles))
    columns = [c._replace(header=text) for c, text in zip(table.columns, headers, strict=True)]
    return replace(table, columns=[columns[0]._replace(max_width=_WIDEST_LABEL), *columns[1:]])


def _table(grid: Grid, style: Style, label_width: int | None = None) -> Table:
    signs = CautionSigns(grid.rows)

    def label(line: Line) -> CellText:
        return tuple(line.label(label_width).split("\n"))

    def cell(battery: str, line: Line) -> CellText:
        return _cell(line.cells[battery], style, signs.of) if battery in line.cells else "n/a"

    width = 2 * _HEADER_WIDTH + 6 if style == Style.WORD_AND_INTERVAL else _HEADER_WIDTH
    columns = [Column("+ is toward", label)]
    columns += (Column(_header(one, width), partial(cell, one.label)) for one in grid.batteries)
    scales = list(dict.fromkeys(row.scale for row in grid.rows))
    sets = " and ".join(sorted({row.battery_set for row in grid.rows}))
    title = f"Differences in {' or '.join(SCALES[scale] for scale in scales)}, on {sets} items"

    def heading(line: Line) -> str:
        return line.heading + in_scale(next(iter(line.cells.values())).scale, ",") * bool(
            scales[1:]
        )

    has_intervals = style not in (Style.WORD, Style.SIGN)
    notes = [_key(grid, style, has_intervals), *signs.notes()]
    notes.append(wide_note(grid.rows) * has_intervals)
    notes.append(f"{about_curves(grid)} {about_families(grid)}".lstrip())
    return make_table(title, columns, grid.lines.values(), notes, heading)


def _header(battery: Battery, width: int) -> tuple[str, ...]:
    """Its last line is the pole, which stands beside the words "+ is toward"."""
    name = wrapped(battery.title, width).split("\n")
    return *name, KINDS[battery.kind].tag, battery.keyed_pole


def _cell(row: Contrast, style: Style, signs_of: Callable[[Contrast], str]) -> CellText:
    change, signs = number(row.difference, sign="+"), signs_of(row)
    ends = interval(*interval_of(row), "+") + wide_sign(row)
    if style == Style.SIGN_OVER_SHORT_INTERVAL:
        change = number(row.difference, 2, "+")
        ends = interval(*interval_of(row), digits=2).replace("0.", ".") + wide_sign(row)
    if style == Style.WORD_AND_INTERVAL:
        lines = [f"{change} {ends} {row.verdict}{signs}"]
    elif style == Style.WORD:
        lines = [f"{change} {row.verdict}{signs}"]
    else:
        lines = [f"{change} {VERDICT_SIGNS[row.verdict]}{signs}", ends * (style != Style.SIGN)]
    # The rest is there only where a flag asked for it.
    if row.gap_closed is not None:
        gap = number(row.gap_closed, 2 if style == Style.SIGN_OVER_SHORT_INTERVAL else 3)
        has_room = style == Style.WORD_AND_INTERVAL
        lines.append(f"gap {gap}" + f" {interval(row.gap_ci_low, row.gap_ci_high)}" * has_room)
    if row.alt_ci_low is not None:
        lines.append(f"alt {interval(row.alt_ci_low, row.alt_ci_high, '+')}")
    return tuple(lines)


def _key(grid: Grid, style: Style, has_intervals: bool) -> str:
    rows, is_in_words = grid.rows, style in (Style.WORD_AND_INTERVAL, Style.WORD)
    over = " over scenarios and seeds" * all(row.interval == SEED_INTERVAL for row in rows)
    ceilings = " or ".join(dict.fromkeys(row.ceiling for row in rows if row.ceiling))
    resampled = " or ".join(dict.fromkeys(row.alt_resampled for row in rows if row.alt_resampled))
    parts = (
        "" if is_in_words else verdict_key(rows),
        sample_size(rows),
        f"In brackets: 95% intervals{over}." * has_intervals,
        *dict.fromkeys(KINDS[battery.kind].meaning for battery in grid.batteries),
        f"gap: the share closed of the gap to {ceilings}, where that is defined." * bool(ceilings),
        f"alt: the interval from resampling {resampled}, where there are enough." * bool(resampled),
    )
    return " ".join(filter(None, parts))


def sample_size(rows: Sequence[Contrast] | Sequence[Entry], which: str = "") -> str:
    least, most = min(row.n for row in rows), max(row.n for row in rows)
    return f"n = {least}{f' to {most}' * (most > least)} {which}scenario{'s' * (most > 1)}."


def about_curves(grid: Grid) -> str:
    if not grid.earlier:
        return ""
    tags = {tag for row in grid.earlier for tag in row.tags if counts_progress(tag)}
    ends = {tag_text({t: row.tags[t] for t in sorted(tags & row.tags.keys())}) for row in grid.rows}
    end = f" ({min(ends - {''})})" if len(ends - {""}) == 1 else ""
    moved = sum(row.verdict == MOVED for row in grid.earlier)
    return (
        f"Each curve is shown at its last step{end}; "
        f"of {counted(grid.earlier, 'earlier difference')}, {moved} moved."
    )


def about_families(grid: Grid) -> str:
    return f"Verdicts are Holm-corrected over {'; '.join(_families(grid))}."


def _families(grid: Grid) -> Iterator[str]:
    for family, rows in grouped(grid.rows, lambda r: grid.comparison.families[r.declared]).items():
        sizes = {row.kind: row.family_size for row in rows}
        counts = [f"{size} on {KINDS[kind].plural}" for kind, size in sizes.items()]
        focus = dict.fromkeys(str(grid.comparison.focus[row.declared]) for row in rows)
        narrowed = f" (narrowed to {', and to '.join(focus)})" if all(focus) else ""
        declared = "" if family is None else "declared "
        yield f"a {declared}family of {' and one of '.join(counts)}{narrowed}"
