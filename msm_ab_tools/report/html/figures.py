"""Which figures the report has."""

import base64
from collections.abc import Sequence
from operator import itemgetter

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import counts_progress
from msm_ab_tools.report.figures.contrasts import contrast_figure
from msm_ab_tools.report.figures.levels import level_figure
from msm_ab_tools.report.figures.paper import PaperFigure
from msm_ab_tools.report.tables.comparison import has_many_rows


def draw_figures(main: Sequence[Contrast], entries: Sequence[Entry]) -> dict[str, PaperFigure]:
    """One figure of the main contrasts, and one of the levels."""
    figures = {}
    if main:
        figures["result"] = contrast_figure(main, is_map=has_many_rows(main))
    if entries:
        figures["levels"] = level_figure(entries, _find_curve_tag(entries))
    return figures


def _find_curve_tag(entries: Sequence[Entry]) -> str | None:
    """A tag that counts the steps of training, if the runs were scored at several."""
    steps = grouped({tag for entry in entries for tag in entry.tags.items()}, itemgetter(0))
    curves = (tag for tag in sorted(steps) if counts_progress(tag) and len(steps[tag]) > 1)
    return next(curves, None)


def embed(figure: PaperFigure) -> str:
    """An address that holds the figure itself."""
    return f"data:image/svg+xml;base64,{base64.b64encode(figure.as_file('svg')).decode()}"
