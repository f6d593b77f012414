"""`msmab compare`, `msmab leaderboard` and `msmab report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    expected_failures,
    finish,
)
from msm_ab_tools.cli.terminal import say
from msm_ab_tools.findings import printable
from msm_ab_tools.protocol import RESAMPLES, SEED

if TYPE_CHECKING:
    from msm_ab_tools.analysis.ranking import Leaderboard


def compare(
    results: options.Results,
    baseline: options.Baseline = None,
    within: options.Within = None,
    weight: options.Weights = None,
    group: options.Groups = None,
    by: Annotated[Literal["category"] | None, typer.Option(help="Break each battery down.")] = None,
    overlap: options.Overlap = False,
    resample: options.Alternative = None,
    resamples: options.Resamples = RESAMPLES,
    seed: options.Seed = SEED,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
) -> None:
    """Paired differences between runs, with intervals and corrected p-values."""
    from msm_ab_tools.analysis import contrasts
    from msm_ab_tools.report.comparison_tables import contrast_tables

    with expected_failures(output_format, "contrasts"):
        comparison = contrasts.compare(
            results,
            baseline=baseline,
            within=within,
            weights=options.parse_weights(weight),
            groups=options.parse_groups(group),
            by=by,
            overlap=overlap,
            resample=resample,
            resamples=resamples,
            seed=seed,
        )
    finish(
        comparison.findings,
        output_format,
        strict,
        lists={"contrasts": comparison.contrasts},
        csv_rows=comparison.contrasts,
        tables=lambda: contrast_tables(comparison.contrasts),
    )


def leaderboard(
    results: options.Results,
    sort: Annotated[
        str | None, typer.Option(metavar="BATTERY", help="Order the runs by this battery.")
    ] = None,
    group: options.Groups = None,
    overlap: options.Overlap = False,
    resamples: options.Resamples = RESAMPLES,
    seed: options.Seed = SEED,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
) -> None:
    """Runs by batteries, with intervals and ranks that show near ties as ties."""
    from msm_ab_tools.analysis import ranking

    with expected_failures(output_format, "entries"):
        groups = options.parse_groups(group)
        board = ranking.leaderboard(
            results, groups=groups, sort=sort, overlap=overlap, resamples=resamples, seed=seed
        )
    show_leaderboard(board, output_format, strict)


def show_leaderboard(board: "Leaderboard", output_format: Format, strict: bool) -> NoReturn:
    from msm_ab_tools.report.comparison_tables import leaderboard_tables

    finish(
        board.findings,
        output_format,
        strict,
        lists={"entries": board.entries},
        csv_rows=board.entries,
        tables=lambda: leaderboard_tables(board.entries, narrow=output_format == Format.TABLE),
    )


def report(
    results: options.Results,
    output: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each plot as PDF, SVG and PNG.")
    ] = None,
    baseline: options.Baseline = None,
    within: options.Within = None,
    weight: options.Weights = None,
    group: options.Groups = None,
    overlap: options.Overlap = False,
    resample: options.Alternative = None,
    resamples: options.Resamples = RESAMPLES,
    seed: options.Seed = SEED,
    strict: StrictOption = False,
) -> None:
    """One HTML page, which opens offline, with the tables, plots and methods of a study."""
    from msm_ab_tools.report.page import write_report

    with expected_failures():
        findings = write_report(
            results,
            output,
            figures=figures,
            baseline=baseline,
            within=within,
            weights=options.parse_weights(weight),
            groups=options.parse_groups(group),
            overlap=overlap,
            resample=resample,
            resamples=resamples,
            seed=seed,
        )
    say(printable(f"wrote {output}" + (f", and the plots in {figures}" if figures else "")))
    finish(findings, strict=strict)
