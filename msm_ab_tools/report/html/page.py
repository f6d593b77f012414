"""`msmab report`: one HTML file that opens offline, and its figures as files."""

from functools import partial
from heapq import nlargest
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from msm_ab_tools import __version__
from msm_ab_tools.analysis.contrasts.row import in_scale
from msm_ab_tools.analysis.levels.summary import Summary, summarize
from msm_ab_tools.analysis.overview import Overview, check_fine_tunes, make_overview
from msm_ab_tools.core import protocol
from msm_ab_tools.core.analysis_options import BootstrapOptions, ComparisonOptions
from msm_ab_tools.core.findings import Finding, printable, refusal, unique
from msm_ab_tools.core.options import with_arguments
from msm_ab_tools.io.files import write_files
from msm_ab_tools.report import sentences
from msm_ab_tools.report.figures import heat_maps
from msm_ab_tools.report.folded_findings import group_findings
from msm_ab_tools.report.html import methods
from msm_ab_tools.report.html.figures import PlannedFigure, draw_figures, plan_figures
from msm_ab_tools.report.layout import at_last_steps, in_order_of_arms
from msm_ab_tools.report.notes import about_curves
from msm_ab_tools.report.tables import comparison as contrast_tables
from msm_ab_tools.report.tables import summary as level_tables
from msm_ab_tools.report.tables.leaderboard import leaderboard_tables
from msm_ab_tools.report.tables.table import (
    Column,
    make_table,
    number_column,
    text_column,
    without_repeated_notes,
)
from msm_ab_tools.runs.load import Paths, as_study, with_peers
from msm_ab_tools.runs.run import Study

_MOVES_PER_CONTRAST = 10
_MOST_MOVES = 1000
_MOVE_COLUMNS = [
    number_column("difference", "difference", "+.3f"),
    text_column("stem", "scenario.question.stem", 40),
    text_column("keyed option", "scenario.question.first", 40),
    text_column("other option", "scenario.question.second", 40),
    Column(
        "contrast",
        lambda move: move.contrast.name + in_scale(move.contrast.scale, ","),
        max_width=40,
    ),
    Column("battery and id", lambda move: (move.contrast.battery, move.scenario.id)),
]


class Report(NamedTuple):
    opening: list[str]
    """The sentences with which the page starts."""
    findings: list[Finding]


@with_arguments(ComparisonOptions)
def write_report(
    results: Paths,
    output: str | Path,
    *,
    figures: str | Path | None = None,
    peers: bool = False,
    **options: Any,
) -> list[Finding]:
    """Write one page with what a study found, its figures, its tables and its methods.

    Args:
        results: whatever `load_runs` takes.
        output: the .html file, which is replaced.
        figures: a folder that also gets each figure as PDF, SVG and PNG.
        peers: as in `leaderboard`. They take part in no contrast.

    Returns:
        The findings of the runs, the contrasts and the figures.
    """
    study = with_peers(results) if peers else as_study(results)
    return make_report(study, output, figures, ComparisonOptions.of(options)).findings


def make_report(
    study: Study, output: str | Path, folder: str | Path | None, asked: ComparisonOptions
) -> Report:
    if Path(output).suffix.lower() not in (".html", ".htm"):
        # An existing page is replaced, so a slip of the path must not hit a result or a battery.
        raise refusal("bad-option", "the report's name must end in .html", output)
    whole, runs = make_overview(study, asked), study.runs
    contrasts = whole.comparison.contrasts
    checks = check_fine_tunes(study, contrasts, asked)
    summary = summarize(study, **asked.given(BootstrapOptions))
    took = sentences.describe_fine_tunes(checks) if any(run.adapter for run in runs) else []
    found = sentences.describe_contrasts(at_last_steps(contrasts)) or sentences.describe_levels(
        whole
    )
    found += about_curves(contrasts) + sentences.describe_answers(summary.answers)
    caveats = list(sentences.list_caveats(whole))
    categories = list(heat_maps.category_heat_maps(runs))
    grids = list(heat_maps.grid_heat_maps(runs))
    plans = list(plan_figures(whole.board.entries, contrasts))
    for heat in categories + grids if folder else ():
        plans.append(PlannedFigure(heat.file_name, "", partial(heat_maps.heat_map_figure, heat)))
    images, files, about_figures = draw_figures(plans, folder)
    findings = unique(whole.findings + about_figures)
    versions = {f"{name} {number}" for run in runs for name, number in run.record.versions.items()}
    page = _load_template().render(
        runs=runs,
        asked=asked,
        took=took,
        checks=checks and contrast_tables.overview_table(at_last_steps(checks)),
        found=found,
        caveats=caveats,
        images=images,
        categories=categories,
        grids=grids,
        finding_groups=group_findings(findings, runs),
        about_samples=methods.describe_samples(whole),
        about_verdicts=(contrasts or checks) and list(methods.describe_verdicts(contrasts, checks)),
        scored_with=", ".join(sorted(versions)) or "unrecorded versions",
        analysed_with=f"msm-ab {__version__} and numpy {np.__version__}",
        **_make_tables(whole, summary),
    )
    write_files({**files, Path(output): page.encode()}, overwrite=True)
    return Report(took + found + caveats, findings)


def _make_tables(whole: Overview, summary: Summary) -> dict[str, Any]:
    entries, contrasts = whole.board.entries, whole.comparison.contrasts
    moves = whole.comparison.largest_moves(_MOVES_PER_CONTRAST)
    largest = nlargest(_MOST_MOVES, moves, lambda move: abs(move.difference))
    return {
        "overview": contrasts and contrast_tables.overview_table(contrasts),
        "verdicts": contrast_tables.explain_verdicts(contrasts),
        "details": contrast_tables.detail_tables(contrasts),
        "leaderboard": leaderboard_tables(in_order_of_arms(entries)),
        "levels": level_tables.level_tables(summary.levels),
        "answers": level_tables.answer_tables(summary.answers),
        "variances": contrast_tables.contrast_variance_tables(contrasts)
        + level_tables.level_variance_tables(entries),
        "has_wordings": any(entry.wordings or entry.wordings_apart for entry in entries),
        "moves": make_table("", _MOVE_COLUMNS, largest),
        "provenance": methods.provenance_tables(whole.study),
    }


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "printable": printable,
        "shade": heat_maps.cell_style,
        "without_repeated_notes": without_repeated_notes,
    }
    constants = {
        "prefill": protocol.PREFILL,
        "min_mass": protocol.MIN_OPTION_MASS,
        "moves_per_contrast": _MOVES_PER_CONTRAST,
        "most_moves": _MOST_MOVES,
        "max_grid_runs": heat_maps.MAX_GRID_RUNS,
    }
    return environment.get_template("page.html.jinja", globals=constants)
