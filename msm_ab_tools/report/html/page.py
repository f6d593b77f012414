"""`msmab report`: one HTML file for a reviewer who has nothing else, and its figures as files."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.answers import answer_levels
from msm_ab_tools.analysis.overview import Overview, check_fine_tunes, make_overview
from msm_ab_tools.core.analysis_options import ComparisonOptions
from msm_ab_tools.core.findings import Finding, printable, refusal, unique
from msm_ab_tools.core.options import with_arguments
from msm_ab_tools.io.files import user_path, write_files
from msm_ab_tools.report import sentences
from msm_ab_tools.report.figures.paper import FILE_TYPES, OWN_MARK
from msm_ab_tools.report.folded_findings import group_findings
from msm_ab_tools.report.html import methods
from msm_ab_tools.report.html.figures import draw_figures, embed
from msm_ab_tools.report.html.setting import describe_setting
from msm_ab_tools.report.layout import (
    at_last_steps,
    choose_main_rows,
    sort_by_interest,
)
from msm_ab_tools.report.notes import about_curves
from msm_ab_tools.report.tables.comparison import contrast_table
from msm_ab_tools.report.tables.leaderboard import leaderboard_table
from msm_ab_tools.report.tables.levels import answer_tables, level_tables
from msm_ab_tools.runs.load import Paths, as_study, with_peers
from msm_ab_tools.runs.run import Study


class Report(NamedTuple):
    opening: list[str]
    """The sentences that give the result."""
    findings: list[Finding]


@with_arguments(ComparisonOptions)
def write_report(
    results: Paths,
    output: str | Path,
    *,
    figures: str | Path | None = None,
    peers: bool = False,
    force: bool = False,
    **options: Any,
) -> list[Finding]:
    """Write one page with what a study asked and found, its checks and its methods.

    Args:
        results: whatever `load_runs` takes.
        output: the .html file. An earlier report is replaced.
        figures: a folder that also gets each figure as PDF, SVG and PNG, with its caption.
        peers: as in `leaderboard`. They take part in no contrast.
        force: whether to replace a file that msm-ab did not write.

    Returns:
        The findings of the runs, the contrasts and the figures.
    """
    study = with_peers(results) if peers else as_study(results)
    return make_report(study, output, figures, ComparisonOptions.of(options), force).findings


def make_report(
    study: Study,
    output: str | Path,
    folder: str | Path | None,
    asked: ComparisonOptions,
    force: bool = False,
) -> Report:
    if Path(output).suffix.lower() not in (".html", ".htm"):
        # Results hold msm-ab's mark too, so a slip of the path could replace one.
        raise refusal("bad-option", "the report's name must end in .html", output)
    whole = make_overview(study, asked)
    rows = whole.comparison.contrasts
    main, checks = choose_main_rows(rows), check_fine_tunes(study, rows, asked)
    opening = sentences.describe_contrasts(rows, checks) or list(sentences.describe_levels(whole))
    figures = draw_figures(main, whole.board.entries)
    lead = sort_by_interest(main)[:1]
    page = _load_template().render(
        study=study,
        setting=describe_setting(study, lead),
        opening=opening,
        lead_arms=[run.arm for row in lead for run in row.display.runs],
        is_checked=bool(checks),
        versions=sorted({item for run in study.runs for item in run.record.versions.items()}),
        figures=figures,
        finding_groups=group_findings(whole.findings, study.runs),
        methods=methods.describe_methods(whole),
        **_make_tables(whole, main, checks),
    )
    files = {user_path(output): page.encode()}
    findings = whole.findings
    for name, figure in figures.items():
        if folder:
            files |= figure.as_files(*(user_path(folder) / f"{name}.{end}" for end in FILE_TYPES))
        # The tables have whatever a figure leaves out, so that must not fail --strict.
        findings += (item for item in figure.findings if item.code != "figure-incomplete")
    write_files(files, overwrite=force, own_mark=OWN_MARK.encode())
    return Report(opening, unique(findings))


def _make_tables(whole: Overview, main: list[Contrast], checks: list[Contrast]) -> dict[str, Any]:
    """Each contrast is in one table: that of the result, the fine-tune, the probes or the rest."""
    study, rows = whole.study, whole.comparison.contrasts
    parts = {
        "result": main,
        "took": at_last_steps(checks),
        "probes": [row for row in at_last_steps(rows) if row.kind == "probe"],
        "rest": rows,
    }
    shown: set[int] = set()
    tables = {}
    for name, part in parts.items():
        if fresh := [row for row in part if id(row) not in shown]:
            tables[name] = contrast_table(fresh)
        shown.update(map(id, part))
    return {
        "contrasts": tables,
        "about_curves": about_curves(rows),
        "leaderboard": [leaderboard_table(whole.board.entries)] if study.has_peers else [],
        "levels": level_tables(whole.board.entries),
        "answers": answer_tables(answer_levels(study)),
        "provenance": methods.provenance_tables(study),
    }


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "embed": embed}
    return environment.get_template("page.html.jinja")
