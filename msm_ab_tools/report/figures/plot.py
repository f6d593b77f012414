"""`msmab plot`: one figure of a study."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msm_ab_tools.analysis.contrasts.compare import compare
from msm_ab_tools.analysis.levels.leaderboard import leaderboard
from msm_ab_tools.battery.catalog import parse_battery_name
from msm_ab_tools.core.analysis_options import ComparisonOptions, LeaderboardOptions, PlotOptions
from msm_ab_tools.core.findings import drop_repeated_findings, join_first_few, refusal
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.io.files import expand_user_path, write_files
from msm_ab_tools.report.figures.contrasts import draw_contrast_figure
from msm_ab_tools.report.figures.levels import WHOLE_RANGE, draw_level_figure
from msm_ab_tools.report.figures.paper import FILE_TYPES, OWN_MARK, PaperFigure
from msm_ab_tools.runs.load import Paths, load_study_if_needed

_FOR_LEVELS = {"x", "hue", "zoom", "only", "runs", *LeaderboardOptions.model_fields}
_FOR_CONTRASTS = {"runs", *ComparisonOptions.model_fields} - {"arms", "where"}


@document_options_as_arguments(PlotOptions)
def plot(
    results: Paths, output: str | Path | None = None, *, force: bool = False, **options: Any
) -> PaperFigure:
    """A figure that can go into a paper: the levels in a panel for each battery, or the contrasts.

    Args:
        results: whatever `load_runs` takes.
        output: a .pdf, .svg or .png file to write, if any. Its caption goes in NAME.caption.txt.
        force: whether to replace a file that msm-ab did not write.

    Returns:
        The matplotlib figure, with its `caption`, and the `findings` of its runs and its drawing.
    """
    if output is not None and Path(output).suffix[1:].lower() not in FILE_TYPES:
        fix = "End its name in .pdf, .svg or .png."
        raise refusal("bad-option", "this is no name for a figure", output, fix=fix)
    asked = PlotOptions.from_arguments(options)
    _check_plot_options(asked)
    study = load_study_if_needed(results)
    if asked.map or asked.forest:
        # In a plot, --only just chooses which batteries are drawn. All are still compared, so that
        # the correction for multiple testing, and so the verdicts, stay the same.
        comparison = compare(study, **asked.dump_non_defaults(ComparisonOptions) | {"only": []})
        rows, findings = _select_rows_to_draw(comparison.contrasts, asked), comparison.findings
        figure = draw_contrast_figure(rows, asked.map)
    else:
        board = leaderboard(study, **asked.dump_non_defaults(LeaderboardOptions))
        entries, findings = _select_rows_to_draw(board.entries, asked), board.findings
        figure = draw_level_figure(entries, asked.x, asked.hue, asked.zoom or WHOLE_RANGE)
    if output is not None:
        files = figure.as_files(expand_user_path(output))
        write_files(files, overwrite=force, own_mark=OWN_MARK.encode())
    figure.findings = drop_repeated_findings(findings + figure.findings)
    return figure


def _check_plot_options(given_options: PlotOptions) -> None:
    """Refuse any option that this kind of figure would ignore."""
    usable = _FOR_LEVELS
    if given_options.map or given_options.forest:
        usable = _FOR_CONTRASTS | {"map" if given_options.map else "forest"}
    if ignored := sorted(given_options.dump_non_defaults().keys() - usable):
        fix = (
            "--x, --hue and --zoom are for levels. For contrasts, give either --map or --forest, "
            "and choose what to draw with --only and --run."
        )
        raise refusal(
            "bad-option", f"this figure has no use for {join_first_few(ignored)}", fix=fix
        )
    zoom = given_options.zoom or WHOLE_RANGE
    if len(zoom) != 2 or not 0 <= zoom[0] < zoom[1] <= 1:
        fix = "Give a low and a high end between 0 and 1, as in --zoom 0.3 0.7."
        raise refusal("bad-option", f"cannot zoom to {zoom}", fix=fix)


def _select_rows_to_draw(rows: Sequence[Any], given_options: PlotOptions) -> list[Any]:
    """Returns the levels or contrasts that the options `only` and `runs` ask for."""
    if not rows:
        fix = "Generated answers are drawn by --map --scale answers, if any were parsed."
        raise refusal("bad-option", "these runs have no scores to draw", fix=fix)

    def is_on_battery(row: Any, battery: str) -> bool:
        return parse_battery_name(battery) in (row.battery, row.battery_name)

    def matches_run_glob(row: Any, glob: str) -> bool:
        # Labels contain brackets, so a bracket in a glob is literal and starts no character class.
        patterns = [glob.replace("[", "[[]") + ending for ending in ("", "@*", "[[]*")]
        labels = [row.run] if row.run else row.weights
        return any(fnmatchcase(label, pattern) for label in labels for pattern in patterns)

    for choices, matches, field in (
        (given_options.only, is_on_battery, "battery"),
        (given_options.runs, matches_run_glob, "run"),
    ):
        for choice in choices:
            if not any(matches(row, choice) for row in rows):
                known = list(dict.fromkeys(getattr(row, field) or row.name for row in rows))
                fix = f"Use one of {join_first_few(known, 20)}."
                raise refusal("bad-option", f"there is nothing to draw for {choice!r}", fix=fix)
        rows = [row for row in rows if not choices or any(matches(row, c) for c in choices)]
    return list(rows)
