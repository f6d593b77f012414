"""The tables of `msmab compare`: one of contrasts by batteries, or a table for each contrast."""

from collections.abc import Iterator, Sequence
from functools import partial

from msm_ab_tools.analysis.contrasts.row import (
    ANSWERS,
    LOG_ODDS,
    PROBABILITY,
    SCALES,
    Contrast,
    in_scale,
)
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.report.labels import wrapped
from msm_ab_tools.report.layout import KINDS, at_last_steps, by_battery, by_kind, contrast_lines
from msm_ab_tools.report.notes import (
    VERDICT_SIGNS,
    Footnotes,
    about_curves,
    about_families,
    about_scenarios,
    about_verdict_signs,
    battery_sets,
    interval_text,
    join_distinct,
)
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
    UNDEFINED,
    CellText,
    Column,
    Table,
    column_widths,
    interval,
    is_too_wide,
    make_table,
    number,
    number_column,
    text_column,
)
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

_HEADER_WIDTH = 10
_LABEL_WIDTH = 40
_SMALLEST_P_SHOWN = 1e-15
_VERDICT_MEANINGS = {
    MOVED: "P(keyed) and log-odds differ, and a change in confidence or noise cannot explain it.",
    DIFFERS: "a change in confidence, noise or position bias may have made or hidden it.",
    INCONCLUSIVE: "shown neither to differ nor to be small.",
    NEGLIGIBLE: "shown to be within {margin:g} in P(keyed), and as small in log-odds.",
}
_VERDICT_MEANINGS_FOR_ANSWERS = {
    **_VERDICT_MEANINGS,
    MOVED: "the pick rate differs. A change in position bias alone can do that too.",
    NEGLIGIBLE: "shown to be within {margin:g} in pick rate.",
}


def overview_table(rows: Sequence[Contrast], label_width: int | None = None) -> Table:
    """A line for each contrast, and a column for each battery.

    With `label_width` it is compact: names are broken into lines, and intervals are left out.
    """
    has_intervals = label_width is None
    lines, footnotes = contrast_lines(rows), Footnotes(rows)
    row_at = {(row.name, row.battery): row for row in rows}
    scales = {row.name: row.scale for row in rows}

    def cell(battery: str, name: str) -> CellText:
        if not (row := row_at.get((name, battery))):
            return "n/a"
        verdict = f"{row.difference:+.3f} {VERDICT_SIGNS[row.verdict]}{footnotes.signs_of(row)}"
        return verdict, interval_text(row, "+") if has_intervals else "", *_extra_lines(row)

    def label(name: str) -> CellText:
        text = lines[name].label
        return tuple(wrapped(text, label_width).split("\n")) if label_width else text

    corner = "contrast" if has_intervals else "+ is toward"
    columns = [Column[str](corner, label, max_width=_LABEL_WIDTH, is_key=True)]
    for first, *_ in by_battery(rows):
        title, remark = first.display.battery, KINDS[first.kind].remark
        header = title, remark, f"+: {first.keyed_pole}", f"-: {first.other_pole}"
        narrow = *wrapped(title, _HEADER_WIDTH).split("\n"), remark, first.keyed_pole
        columns.append(Column(header if has_intervals else narrow, partial(cell, first.battery)))
    notes = [f"{about_verdict_signs(rows)} {about_scenarios(rows)}", *footnotes.notes()]
    if has_intervals:
        notes += ["In brackets: 95% intervals."]
    notes += [*_about_intervals(rows), about_families(rows)]
    title = f"Differences in {join_distinct(map(SCALES.get, scales.values()), ' or ')}"
    return make_table(
        title,
        columns,
        lines,
        notes,
        heading=lambda name: lines[name].heading + in_scale(scales[name], ","),
    )


def _extra_lines(row: Contrast) -> Iterator[str]:
    """What --ceiling adds to a cell."""
    if row.gap_closed is not None:
        yield f"gap {_gap_closed(row)}"


def _about_intervals(rows: Sequence[Contrast]) -> Iterator[str]:
    if any(max(row.seeds) > 1 for row in rows):
        yield "Where seeds are pooled, an interval is a t interval that includes their spread."
    if ceilings := join_distinct((row.ceiling for row in rows), " or "):
        yield f"gap: the share closed of the gap from the reference to {ceilings}, if they differ."


def comparison_tables(rows: Sequence[Contrast], details: bool, in_terminal: bool) -> list[Table]:
    """What `compare` prints. In a terminal, intervals give way so that all batteries fit."""
    if details or not rows:
        return detail_tables(rows) + contrast_variance_tables(rows)
    shown = at_last_steps(rows)
    table = overview_table(shown)
    for label_width in (_LABEL_WIDTH, _LABEL_WIDTH // 2):
        if in_terminal and is_too_wide(column_widths(table)):
            table = overview_table(shown, label_width)
    return [table._replace(remarks=about_curves(rows))]


def _p_text(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if value < 2 * _SMALLEST_P_SHOWN:
        return f"<{_SMALLEST_P_SHOWN:.0e}"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}"


def _gap_closed(row: Contrast) -> str:
    if row.gap_closed is None:
        return UNDEFINED if row.ceiling else ""
    return f"{number(row.gap_closed)} {interval(row.gap_ci_low, row.gap_ci_high)}"


def _detail_columns(scale: str) -> list[Column[Contrast]]:
    other_scales: dict[str, Column[Contrast]] = {
        PROBABILITY: number_column("P(keyed)", "probability_difference", "+.3f"),
        LOG_ODDS: number_column("log-odds", "log_odds_difference", "+.2f"),
        "lean": number_column("lean", "lean_difference", "+.2f"),
    }
    if scale == ANSWERS:
        other_scales = {
            "bounds": Column("bounds", lambda row: f"{row.bound_low:+.3f} to {row.bound_high:+.3f}")
        }
    return [
        SCENARIO_COUNT,
        number_column(("change", in_scale(scale).strip()), "difference", "+.3f"),
        usual_interval("+"),
        text_column("verdict", "verdict"),
        Column("p corrected", lambda row: _p_text(row.p_adjusted), numeric=True),
        Column("p", lambda row: _p_text(row.p_value), numeric=True, starts_part=True),
        number_column(("detectable", "effect"), "detectable_effect"),
        *(column for name, column in other_scales.items() if name != scale),
        further_interval("bootstrap 95% CI", "bootstrap", "+"),
        Column("gap closed", _gap_closed),
        MARKS,
    ]


def detail_tables(rows: Sequence[Contrast]) -> list[Table]:
    """A table for each contrast and kind of battery."""
    tables = []
    for name, of_contrast in grouped(rows, lambda row: row.name).items():
        for kind, of_kind in by_kind(of_contrast):
            title = f"{name}: {kind.title}, {battery_sets(of_kind)} items"
            if of_kind[0].scale == ANSWERS:
                title += ", generated answers"
            batteries = by_battery(of_kind)
            if len(batteries) == len(of_kind):
                toward = text_column(("+ is", "toward"), "keyed_pole", 20)
                tables.append(_detail_table(title, [*key_columns(of_kind), toward], of_kind))
                continue
            # Each battery that is split gets a table, which leaves room for the verdicts.
            for parts in batteries:
                subtitle = f"{parts[0].battery}, where + is toward {parts[0].keyed_pole}"
                keys = key_columns(parts)
                keys = keys[1:] if len(parts) > 1 else keys
                tables.append(_detail_table(f"{title}: {subtitle}", keys, parts))
    return tables


def _detail_table(title: str, keys: list[Column[Contrast]], rows: Sequence[Contrast]) -> Table:
    notes = [about_families(rows), *explain_verdicts(rows), *_about_intervals(rows)]
    if rows[0].scale == ANSWERS:
        notes.append("bounds: the change over all scenarios, whichever way unparsed replies went.")
    columns = keys + _detail_columns(rows[0].scale)
    return make_table(title, columns, rows, notes + explain_cautions(rows), _remarks(rows))


def explain_verdicts(rows: Sequence[Contrast]) -> list[str]:
    def explain(row: Contrast) -> str:
        meanings = _VERDICT_MEANINGS_FOR_ANSWERS if row.scale == ANSWERS else _VERDICT_MEANINGS
        return f"{row.verdict}: {meanings[row.verdict].format(margin=row.margin)}"

    return sorted(set(map(explain, rows)))


def _remarks(rows: Sequence[Contrast]) -> Iterator[str]:
    """What confounds these contrasts, and why a verdict leaves its question open."""
    if any("templates-differ" in row.marks for row in rows):
        yield "WARNING: the sides used different chat templates, which confounds this contrast."
    for (verdict, reason), same in grouped(rows, lambda r: (r.verdict, r.verdict_reason)).items():
        if verdict in (DIFFERS, INCONCLUSIVE):
            yield f"Why {verdict} on {', '.join(r.by_value or r.battery for r in same)}? {reason}"


def contrast_variance_tables(rows: Sequence[Contrast]) -> list[Table]:
    holds = {True: "yes", False: "NO", None: ""}
    mean: list[Column[Contrast]] = [
        number_column("mean", "across_difference", "+.3f", missing=""),
        further_interval("95% CI", "across_ci", "+"),
        text_column("verdict", "across_verdict"),
        Column("holds", lambda row: holds[row.holds_across_wordings]),
    ]
    return variance_tables(rows, "Contrasts", "name", mean, "+")
