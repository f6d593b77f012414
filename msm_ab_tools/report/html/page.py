"""`msmab report`: one HTML file for a reviewer who has nothing else, and its figures as files."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.answers import build_answer_levels
from msm_ab_tools.analysis.levels.leaderboard import Entry, leaderboard
from msm_ab_tools.analysis.overview import compare_adapters_with_base_in_domain, compare_if_possible
from msm_ab_tools.core.analysis_options import ComparisonOptions, LeaderboardOptions
from msm_ab_tools.core.findings import Finding, drop_repeated_findings, make_printable, refusal
from msm_ab_tools.core.naming import is_training_progress_tag
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.io.files import expand_user_path, write_files
from msm_ab_tools.report.figures.contrasts import draw_contrast_figure
from msm_ab_tools.report.figures.levels import draw_level_figure
from msm_ab_tools.report.figures.paper import FILE_TYPES, OWN_MARK, PaperFigure
from msm_ab_tools.report.folded_findings import merge_similar_findings
from msm_ab_tools.report.html import methods
from msm_ab_tools.report.html.setting import introduce_study
from msm_ab_tools.report.layout import (
    choose_headline_contrasts,
    keep_last_checkpoints,
    sort_moved_and_largest_first,
)
from msm_ab_tools.report.notes import describe_omitted_checkpoints
from msm_ab_tools.report.sentences import describe_contrasts, describe_levels
from msm_ab_tools.report.tables.comparison import (
    make_contrast_table,
    needs_contrast_by_battery_grid,
)
from msm_ab_tools.report.tables.leaderboard import make_leaderboard_table
from msm_ab_tools.report.tables.levels import make_answer_tables, make_level_tables
from msm_ab_tools.report.tables.table import Table
from msm_ab_tools.runs.load import Paths, load_runs_with_peers, load_study_if_needed
from msm_ab_tools.runs.run import Study


@document_options_as_arguments(ComparisonOptions)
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
    study = load_runs_with_peers(results) if peers else load_study_if_needed(results)
    _, findings = make_report(
        study, output, figures, ComparisonOptions.from_arguments(options), force
    )
    return findings


def make_report(
    study: Study,
    output: str | Path,
    folder: str | Path | None,
    given_options: ComparisonOptions,
    force: bool,
) -> tuple[list[str], list[Finding]]:
    """Writes the HTML report, and returns its opening sentences and the findings."""
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise refusal("bad-option", "the report's name must end in .html", output)
    comparison = compare_if_possible(study, given_options)
    board = leaderboard(study, **given_options.dump_non_defaults(LeaderboardOptions))
    rows, levels = comparison.contrasts, board.entries
    findings = board.findings + comparison.findings
    main, checks = (
        choose_headline_contrasts(rows),
        compare_adapters_with_base_in_domain(study, rows, given_options),
    )
    opening = describe_contrasts(rows, checks) or list(describe_levels(study, levels))
    figures = {}
    if main:
        figures["result"] = draw_contrast_figure(
            main, is_heat_map=needs_contrast_by_battery_grid(main)
        )
    if levels:
        figures["levels"] = draw_level_figure(levels, _find_training_step_tag(levels))
    page = _load_template().render(
        study=study,
        setting=introduce_study(study, sort_moved_and_largest_first(main)[:1]),
        opening=opening,
        figures=figures,
        is_checked=bool(checks),
        contrasts=_make_contrast_tables(rows, checks),
        about_curves=describe_omitted_checkpoints(rows),
        leaderboard=[make_leaderboard_table(levels)] if any(r.is_peer for r in study.runs) else [],
        levels=make_level_tables(levels),
        answers=make_answer_tables(build_answer_levels(study)),
        finding_groups=merge_similar_findings(findings, study.runs),
        provenance=methods.make_provenance_tables(study),
        versions=sorted({item for run in study.runs for item in run.record.versions.items()}),
        methods=methods.describe_methods(study, levels, rows),
        own_mark=OWN_MARK,
    )
    files = {expand_user_path(output): page.encode()}
    for name, figure in figures.items():
        if folder:
            files |= figure.as_files(
                *(expand_user_path(folder) / f"{name}.{end}" for end in FILE_TYPES)
            )
        # A warning that a figure left out some rows is dropped, so that it does not fail --strict:
        # the report's tables have those rows.
        findings += (item for item in figure.findings if item.code != "figure-incomplete")
    write_files(files, overwrite=force, own_mark=OWN_MARK.encode())
    return opening, drop_repeated_findings(findings)


def _find_training_step_tag(levels: list[Entry]) -> str | None:
    """Returns the tag that counts training steps, if the runs were scored at several steps."""
    tags = Counter(tag for tag, _ in {item for entry in levels for item in entry.tags.items()})
    return min(
        (tag for tag in tags if is_training_progress_tag(tag) and tags[tag] > 1), default=None
    )


def _make_contrast_tables(
    rows: list[Contrast], in_domain_contrasts: list[Contrast]
) -> dict[str, Table]:
    """Puts each contrast in exactly one table: the main result, the check that the fine-tune
    took, the probes, or the rest.
    """
    parts = {
        "result": choose_headline_contrasts(rows),
        "took": keep_last_checkpoints(in_domain_contrasts),
        "probes": [row for row in keep_last_checkpoints(rows) if row.kind == "probe"],
        "rest": rows,
    }
    shown: set[int] = set()
    tables = {}
    for name, part in parts.items():
        if fresh := [row for row in part if id(row) not in shown]:
            tables[name] = make_contrast_table(fresh)
        shown.update(map(id, part))
    return tables


def _encode_figure_as_data_url(figure: PaperFigure) -> str:
    """Returns the figure as an SVG in a data URL, so that the page needs no other file."""
    return f"data:image/svg+xml;base64,{base64.b64encode(figure.as_file('svg')).decode()}"


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": make_printable, "embed": _encode_figure_as_data_url}
    return environment.get_template("page.html.jinja")
