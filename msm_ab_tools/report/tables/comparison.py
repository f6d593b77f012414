"""The table of `msmab compare` has a line for each difference or, if there are many, is a grid
of contrasts by batteries.
"""

from collections.abc import Sequence

from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast, format_scale_suffix
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.report.layout import (
    choose_headline_contrasts,
    find_shared_training_step,
    find_text_if_all_equal,
    format_battery_suffix,
    format_measure_name,
    group_by_battery,
    join_distinct,
    keep_last_checkpoints,
    label_contrasts,
    name_run_and_reference,
)
from msm_ab_tools.report.notes import (
    describe_omitted_checkpoints,
    describe_scenario_counts,
    explain_verdict_signs,
    format_caveat_signs,
    list_contrast_notes,
)
from msm_ab_tools.report.numbers import (
    format_contrast_interval,
    format_difference,
    format_difference_with_verdict_sign,
    format_p_value,
    format_seed_counts,
)
from msm_ab_tools.report.tables.levels import (
    SCENARIO_COUNT,
    make_across_wordings_columns,
    make_battery_column,
    make_breakdown_columns,
)
from msm_ab_tools.report.tables.table import (
    UNDEFINED,
    CellText,
    Column,
    Table,
    make_number_column,
    make_table,
    make_text_column,
)

_MOST_LINES = 12
_LABEL_WIDTH = 40
_LONGEST_HEADER = 20


def needs_contrast_by_battery_grid(rows: Sequence[Contrast]) -> bool:
    """Whether there are so many rows that a grid of contrasts by batteries reads better than a
    line for each.
    """
    is_split = any(row.by for row in rows)
    return len(rows) > _MOST_LINES and len(group_by_battery(rows)) > 1 and not is_split


def make_comparison_tables(
    rows: Sequence[Contrast], details: bool, in_terminal: bool
) -> list[Table]:
    """Returns the one table that `msmab compare` prints, or no table if there is no contrast."""
    if not rows:
        return []
    if details:
        return [make_contrast_table(rows, details=True)]
    main, shown = choose_headline_contrasts(rows), keep_last_checkpoints(rows)
    notes = list(describe_omitted_checkpoints(rows))
    if needs_contrast_by_battery_grid(main):
        table = _make_contrast_by_battery_table(shown, in_terminal)
    else:
        table = make_contrast_table(main)
        if in_terminal and len(main) < len(shown):
            notes.append("--details adds the checks and the probes.")
    return [table._replace(notes=table.notes + notes)]


def make_contrast_table(rows: Sequence[Contrast], details: bool = False) -> Table:
    """A line for each row: both levels, the difference with its interval, p and the verdict."""
    lines, step = label_contrasts(rows), find_shared_training_step(rows)
    sides = [name_run_and_reference(row, step) for row in rows if row.run]

    def format_heading(row: Contrast) -> str:
        """If `--by` split a battery, the heading also names the measure, as in "on P(privacy)"."""
        parts = (
            lines[row.name].heading + format_scale_suffix(row.scale, ","),
            row.by and format_measure_name(row),
        )
        return join_distinct(parts, ", on ")

    def make_level_column(side: str) -> Column[Contrast]:
        name = find_text_if_all_equal(getattr(one, side) for one in sides).removeprefix("the ")
        header = name if 0 < len(name) <= _LONGEST_HEADER else side
        return make_number_column(header, f"{side}_level", ".2f", missing="")

    levels = [make_level_column("reference"), make_level_column("run")]
    only_measure = find_text_if_all_equal(map(format_measure_name, rows))
    # The default columns always stay together. Only a table with extra columns may be split to fit
    # the width.
    may_split = details or any(row.wordings or row.ceiling for row in rows)
    columns: list[Column[Contrast]] = [
        Column("", lambda row: lines[row.name].label, max_width=_LABEL_WIDTH, is_key=may_split),
        Column(
            "measure",
            lambda row: "" if only_measure or row.by else format_measure_name(row),
            is_key=may_split,
        ),
        *make_breakdown_columns(rows, may_split),
        # In a table that may be split, the difference, p and verdict come first, so that they stay
        # together.
        *(_RESULT_COLUMNS + levels if may_split else levels + _RESULT_COLUMNS),
        SCENARIO_COUNT,
        Column("seeds", format_seed_counts),
        Column("gap closed", _format_share_of_gap_to_ceiling),
        *make_across_wordings_columns(_format_across_wordings),
        *(_DETAIL_COLUMNS if details else ()),
    ]
    places = {name: place for place, name in enumerate(lines)}
    return make_table(
        f"Differences in {only_measure or 'how likely each pole is to be chosen'}",
        columns,
        sorted(rows, key=lambda row: places[row.name]),
        _list_table_notes(rows),
        format_heading,
    )


def _format_share_of_gap_to_ceiling(row: Contrast) -> str:
    if row.gap_closed is None:
        return UNDEFINED if row.ceiling else ""
    return f"{row.gap_closed:.2f} {format_contrast_interval(row, row.gap_ci_low, row.gap_ci_high)}"


def _format_across_wordings(row: Contrast) -> str:
    ends = format_contrast_interval(row, row.across_ci_low, row.across_ci_high)
    return f"{row.across_difference:+.2f} {ends} {row.across_verdict}"


def _format_unparsed_bounds(row: Contrast) -> str:
    return f"{row.bound_low:+.2f} to {row.bound_high:+.2f}" if row.scale == ANSWERS else ""


_RESULT_COLUMNS: list[Column[Contrast]] = [
    Column("difference [95%]", format_difference),
    Column("adj. p", lambda row: format_p_value(row.p_adjusted), numeric=True),
    Column("verdict", lambda row: row.verdict + format_caveat_signs(row)),
]
_DETAIL_COLUMNS: list[Column[Contrast]] = [
    make_text_column("interval", "interval", 45),
    Column(
        "bootstrap",
        lambda row: format_contrast_interval(row, row.bootstrap_low, row.bootstrap_high),
    ),
    Column(("p of the", "interval"), lambda row: format_p_value(row.p_value), numeric=True),
    make_number_column(("detectable", "effect"), "detectable_effect", ".2f"),
    make_number_column("log-odds", "log_odds_difference", "+.2f", missing=""),
    Column("bounds", _format_unparsed_bounds),
    make_text_column("reason", "verdict_reason", 50),
]


def _make_contrast_by_battery_table(rows: Sequence[Contrast], is_compact: bool) -> Table:
    """A line for each contrast, and a column for each battery. A compact one has no intervals."""
    lines = label_contrasts(rows)

    def format_difference_cell(row: Contrast) -> CellText:
        return (
            format_difference_with_verdict_sign(row),
            "" if is_compact else format_contrast_interval(row, row.ci_low, row.ci_high),
            f"gap {_format_share_of_gap_to_ceiling(row)}" if row.ceiling else "",
        )

    def format_heading(row: Contrast) -> str:
        seeds = format_seed_counts(row)
        return (
            lines[row.name].heading
            + format_scale_suffix(row.scale, ",")
            + (seeds and f" ({seeds} seeds)")
        )

    by_name = group_by(rows, lambda row: row.name)
    columns: list[Column[list[Contrast]]] = [
        Column(
            "+ is toward",
            lambda line: lines[line[0].name].label,
            max_width=_LABEL_WIDTH,
            is_key=True,
        ),
        *(
            make_battery_column(
                row, (format_battery_suffix(row), row.keyed_pole), format_difference_cell
            )
            for row, *_ in group_by_battery(rows)
        ),
    ]
    return make_table(
        "Differences in how likely each pole is to be chosen",
        columns,
        [by_name[name] for name in lines],
        [
            f"{explain_verdict_signs(rows)}. {describe_scenario_counts(rows)}",
            *_list_table_notes(rows),
        ],
        lambda line: format_heading(line[0]),
    )


def _list_table_notes(rows: Sequence[Contrast]) -> list[str]:
    ceilings = join_distinct((row.ceiling for row in rows), " or ")
    return [
        ceilings and f"The gap is from the reference to {ceilings}.",
        *list_contrast_notes(rows),
    ]
