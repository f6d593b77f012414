"""The table of `msmab compare`: a line for each difference, or a compact map of many."""

from collections.abc import Sequence

from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast, in_scale
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.report.layout import (
    at_last_steps,
    by_battery,
    choose_main_rows,
    contrast_lines,
    find_shared,
    join_distinct,
    name_measure,
    name_sides,
    qualify_pole,
    shared_step,
)
from msm_ab_tools.report.notes import (
    about_contrasts,
    about_curves,
    about_scenarios,
    about_verdict_signs,
    signs_of,
)
from msm_ab_tools.report.numbers import (
    format_difference,
    format_interval,
    format_p,
    format_seeds,
    format_with_signs,
)
from msm_ab_tools.report.tables.levels import (
    SCENARIO_COUNT,
    battery_column,
    breakdown_columns,
    wordings_columns,
)
from msm_ab_tools.report.tables.table import (
    UNDEFINED,
    CellText,
    Column,
    Table,
    make_table,
    number_column,
    text_column,
)

_MOST_LINES = 12
_LABEL_WIDTH = 40
_LONGEST_HEADER = 20


def has_many_rows(rows: Sequence[Contrast]) -> bool:
    """Whether a map of contrasts by batteries serves better than a line for each difference."""
    is_split = any(row.by for row in rows)
    return len(rows) > _MOST_LINES and len(by_battery(rows)) > 1 and not is_split


def comparison_tables(rows: Sequence[Contrast], details: bool, in_terminal: bool) -> list[Table]:
    """What `compare` prints: one table, unless no difference could be taken."""
    if not rows:
        return []
    if details:
        return [contrast_table(rows, details=True)]
    main, shown = choose_main_rows(rows), at_last_steps(rows)
    notes = list(about_curves(rows))
    if has_many_rows(main):
        table = _map_table(shown, in_terminal)
    else:
        table = contrast_table(main)
        if in_terminal and len(main) < len(shown):
            notes.append("--details adds the checks and the probes.")
    return [table._replace(notes=table.notes + notes)]


def contrast_table(rows: Sequence[Contrast], details: bool = False) -> Table:
    """A line for each row: both levels, the difference with its interval, p and the verdict."""
    lines, step = contrast_lines(rows), shared_step(rows)
    sides = [name_sides(row, step) for row in rows if row.run]

    def heading(row: Contrast) -> str:
        """The parts of a battery that is split stand under its measure."""
        parts = lines[row.name].heading + in_scale(row.scale, ","), row.by and name_measure(row)
        return join_distinct(parts, ", on ")

    def level_column(side: str) -> Column[Contrast]:
        name = find_shared(getattr(one, side) for one in sides).removeprefix("the ")
        header = name if 0 < len(name) <= _LONGEST_HEADER else side
        return number_column(header, f"{side}_level", ".2f", missing="")

    levels = [level_column("reference"), level_column("run")]
    only_measure = find_shared(map(name_measure, rows))
    # The usual columns belong together, so only a table with further ones is split to fit.
    may_split = details or any(row.wordings or row.ceiling for row in rows)
    columns: list[Column[Contrast]] = [
        Column("", lambda row: lines[row.name].label, max_width=_LABEL_WIDTH, is_key=may_split),
        Column(
            "measure",
            lambda row: "" if only_measure or row.by else name_measure(row),
            is_key=may_split,
        ),
        *breakdown_columns(rows, may_split),
        # Where the table is split, no verdict may be parted from its interval.
        *(_RESULT_COLUMNS + levels if may_split else levels + _RESULT_COLUMNS),
        SCENARIO_COUNT,
        Column("seeds", format_seeds),
        Column("gap closed", _format_gap),
        *wordings_columns(_format_across_wordings),
        *(_DETAIL_COLUMNS if details else ()),
    ]
    places = {name: place for place, name in enumerate(lines)}
    return make_table(
        f"Differences in {only_measure or 'how likely each pole is to be chosen'}",
        columns,
        sorted(rows, key=lambda row: places[row.name]),
        _list_notes(rows),
        heading,
    )


def _format_gap(row: Contrast) -> str:
    if row.gap_closed is None:
        return UNDEFINED if row.ceiling else ""
    return f"{row.gap_closed:.2f} {format_interval(row, row.gap_ci_low, row.gap_ci_high)}"


def _format_across_wordings(row: Contrast) -> str:
    ends = format_interval(row, row.across_ci_low, row.across_ci_high)
    return f"{row.across_difference:+.2f} {ends} {row.across_verdict}"


def _format_bounds(row: Contrast) -> str:
    return f"{row.bound_low:+.2f} to {row.bound_high:+.2f}" if row.scale == ANSWERS else ""


_RESULT_COLUMNS: list[Column[Contrast]] = [
    Column("difference [95%]", format_difference),
    Column("p", lambda row: format_p(row.p_adjusted), numeric=True),
    Column("verdict", lambda row: row.verdict + signs_of(row)),
]
_DETAIL_COLUMNS: list[Column[Contrast]] = [
    text_column("interval", "interval", 45),
    Column("bootstrap", lambda row: format_interval(row, row.bootstrap_low, row.bootstrap_high)),
    Column(("p of the", "interval"), lambda row: format_p(row.p_value), numeric=True),
    number_column(("detectable", "effect"), "detectable_effect", ".2f"),
    number_column("log-odds", "log_odds_difference", "+.2f", missing=""),
    Column("bounds", _format_bounds),
    text_column("reason", "verdict_reason", 50),
]


def _map_table(rows: Sequence[Contrast], is_compact: bool) -> Table:
    """A line for each contrast, and a column for each battery. A compact one has no intervals."""
    lines = contrast_lines(rows)

    def cell(row: Contrast) -> CellText:
        return (
            format_with_signs(row),
            "" if is_compact else format_interval(row, row.ci_low, row.ci_high),
            f"gap {_format_gap(row)}" if row.ceiling else "",
        )

    def heading(row: Contrast) -> str:
        seeds = format_seeds(row)
        return lines[row.name].heading + in_scale(row.scale, ",") + (seeds and f" ({seeds} seeds)")

    by_name = group_by(rows, lambda row: row.name)
    columns: list[Column[list[Contrast]]] = [
        Column(
            "+ is toward",
            lambda line: lines[line[0].name].label,
            max_width=_LABEL_WIDTH,
            is_key=True,
        ),
        *(
            battery_column(row, (qualify_pole(row), row.keyed_pole), cell)
            for row, *_ in by_battery(rows)
        ),
    ]
    return make_table(
        "Differences in how likely each pole is to be chosen",
        columns,
        [by_name[name] for name in lines],
        [f"{about_verdict_signs(rows)}. {about_scenarios(rows)}", *_list_notes(rows)],
        lambda line: heading(line[0]),
    )


def _list_notes(rows: Sequence[Contrast]) -> list[str]:
    ceilings = join_distinct((row.ceiling for row in rows), " or ")
    return [ceilings and f"The gap is from the reference to {ceilings}.", *about_contrasts(rows)]
