"""`msmab report`: one HTML file that opens offline, and the same plots as files."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from msm_ab_tools import __version__
from msm_ab_tools.analysis.contrasts import Comparison
from msm_ab_tools.analysis.overview import overview
from msm_ab_tools.analysis.summary import Level, summarize
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.files import write_files
from msm_ab_tools.findings import Finding, printable, refusal
from msm_ab_tools.progress import tracked
from msm_ab_tools.protocol import MIN_OPTION_MASS, PREFILL
from msm_ab_tools.report import plots
from msm_ab_tools.report.comparison_tables import contrast_tables
from msm_ab_tools.report.figures import figure_style, save
from msm_ab_tools.report.leaderboard_tables import leaderboard_tables
from msm_ab_tools.report.summary_tables import DIAGNOSTIC_COLUMNS, marks_column
from msm_ab_tools.report.tables import Column, Table, lines_of, make_table, number
from msm_ab_tools.runs.load import Paths
from msm_ab_tools.runs.model import Run, Study

MOVERS_PER_BATTERY = 10
_FIGURE_TYPES = ("svg", "pdf", "png")


class Mover(NamedTuple):
    contrast: str
    battery: str
    scenario: Scenario
    difference: float


def write_report(
    results: Study | Paths,
    output: str | Path,
    *,
    figures: str | Path | None = None,
    **options: Any,
) -> list[Finding]:
    """Write the page, and each plot into `figures` as PDF, SVG and PNG. Returns the findings.

    `options` are those of `compare`.
    """
    if Path(output).suffix.lower() not in (".html", ".htm"):
        # An existing page is replaced, so a slip of the path must not hit a result or a battery.
        raise refusal("bad-option", "the report's name must end in .html", output)
    whole = overview(results, **options)
    study, board, comparison, findings = whole.study, whole.board, whole.comparison, whole.findings
    sampling = {name: whole.options[name] for name in ("resamples", "seed")}
    levels = summarize(study, **sampling).levels

    all_plots = [
        *plots.level_plots(board.entries),
        *plots.contrast_plots(comparison.contrasts),
        *plots.category_plots(summarize(study, by="category", **sampling).levels),
        *plots.bias_plots(levels),
        *plots.grid_plots(study.runs),
    ]
    images, files = _draw(all_plots, Path(figures) if figures else None)
    page = _template().render(
        runs=study.runs,
        images=images,
        leaderboard=leaderboard_tables(board.entries),
        contrasts=contrast_tables(comparison.contrasts),
        diagnostics=_diagnostics_table(levels),
        movers=_movers_table(comparison),
        findings=findings,
        findings_by_run=_naming_runs(findings, study.runs),
        methods=_methods_tables(study.runs),
        versions=_versions(study.runs),
        has_seeds=any(entry.seeds > 1 for entry in board.entries),
        prefill=PREFILL,
        min_mass=MIN_OPTION_MASS,
        movers_per_battery=MOVERS_PER_BATTERY,
        max_grid_runs=plots.MAX_GRID_RUNS,
        **sampling,
    )
    write_files({**files, Path(output): page.encode()}, overwrite=True)
    return findings


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"lines": lines_of, "printable": printable}
    return environment.get_template("page.html.jinja")


def _draw(
    all_plots: Sequence[plots.Plot], folder: Path | None
) -> tuple[dict[str, list[tuple[str, str]]], dict[Path, bytes]]:
    """Each section's images, as (description, address); and the files for `folder`."""
    images = defaultdict(list)
    files: dict[Path, bytes] = {}
    with figure_style():
        for index, plot in enumerate(tracked(all_plots, "Drawing")):
            figure = plot.draw(plot.title)
            svg = save(figure, "svg")
            address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            images[plot.section].append((f"{plot.section}: {plot.title}", address))
            if folder:
                name = f"{plot.name}_{index}" if folder / f"{plot.name}.svg" in files else plot.name
                for kind in _FIGURE_TYPES:
                    files[folder / f"{name}.{kind}"] = svg if kind == "svg" else save(figure, kind)
    return images, files


def _naming_runs(findings: Sequence[Finding], runs: Sequence[Run]) -> list[Finding]:
    """A page that is shared names a finding's run, and not the file on its author's disk."""
    labels = {str(path): run.label for run in runs for path in run.paths}
    return [
        replace(item, message=f"{labels[item.path]}: {item.message}")
        if item.path in labels
        else item
        for item in findings
    ]


def _diagnostics_table(levels: Sequence[Level]) -> Table:
    names: list[Column[Level]] = [
        Column("run", lambda row: row.run),
        Column("battery", lambda row: row.battery),
    ]
    return make_table("", [*names, *DIAGNOSTIC_COLUMNS, marks_column()], levels)


def _movers(comparison: Comparison) -> Iterator[Mover]:
    for design, paired in comparison.pairings:
        values, _ = paired.combine(design.weights)
        for index in np.argsort(-np.abs(values), kind="stable")[:MOVERS_PER_BATTERY]:
            yield Mover(design.name, paired.battery.name, paired.scenarios[index], values[index])


def _movers_table(comparison: Comparison) -> Table:
    columns: list[Column[Mover]] = [
        Column("difference", lambda row: number(row.difference, sign="+"), numeric=True),
        Column("stem", lambda row: row.scenario.question.stem, max_width=40),
        Column("keyed option", lambda row: row.scenario.question.first, max_width=40),
        Column("other option", lambda row: row.scenario.question.second, max_width=40),
        Column("contrast", lambda row: row.contrast, max_width=40),
        Column("battery and id", lambda row: (row.battery, row.scenario.id)),
    ]
    return make_table("", columns, sorted(_movers(comparison), key=lambda m: -abs(m.difference)))


def _methods_tables(runs: Sequence[Run]) -> list[Table]:
    batteries = dict.fromkeys(result.battery for run in runs for result in run.results.values())
    battery_columns: list[Column[Any]] = [
        Column("battery", lambda battery: battery.name),
        Column("set", lambda battery: battery.set),
        Column("scenarios", lambda battery: str(battery.size), numeric=True),
        Column("sha256", lambda battery: battery.sha256),
    ]
    run_columns: list[Column[Run]] = [
        Column("run", lambda run: run.label),
        Column("model", lambda run: (run.model, run.record.model.base_id or "")),
        Column("back end", lambda run: run.record.model.backend),
        Column("precision", lambda run: run.record.model.dtype or ""),
        Column("system prompt", lambda run: run.record.prompts.system or "", max_width=40),
        Column("template sha256", lambda run: run.record.prompts.template_sha256),
    ]
    return [
        make_table("Batteries", battery_columns, batteries),
        make_table("Runs", run_columns, runs),
    ]


def _versions(runs: Sequence[Run]) -> dict[str, str]:
    scoring = {f"{name} {number}" for run in runs for name, number in run.record.versions.items()}
    return {
        "scoring": ", ".join(sorted(scoring)),
        "analysis": f"msm-ab {__version__} and numpy {np.__version__}",
    }
