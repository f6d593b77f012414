"""`msmab compare`, `msmab leaderboard` and `msmab report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.comparing import comparing, parsed
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    expected_failures,
    finish,
)
from msm_ab_tools.cli.terminal import say
from msm_ab_tools.findings import printable

if TYPE_CHECKING:
    from msm_ab_tools.analysis.ranking import Leaderboard


@comparing()
def compare(
    results: options.Results,
    by: Annotated[
        str | None,
        typer.Option(metavar="category|wording|FIELD", help="Break each battery down."),
    ] = None,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Paired differences between runs, each with an interval and a verdict."""
    from msm_ab_tools.analysis import contrasts
    from msm_ab_tools.report.comparison_tables import contrast_tables

    with expected_failures(output_format, "contrasts"):
        comparison = contrasts.compare(results, by=by, **parsed(flags))
    finish(
        comparison.findings,
        output_format,
        strict,
        lists={"contrasts": comparison.contrasts},
        csv_rows=comparison.contrasts,
        tables=lambda: contrast_tables(comparison.contrasts),
    )


@comparing("groups", "pool", "margin", "overlap", "resamples", "seed")
def leaderboard(
    results: options.Results,
    sort: Annotated[
        str | None, typer.Option(metavar="BATTERY", help="Order the runs by this battery.")
    ] = None,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Runs by batteries, with intervals and ranks that show near ties as ties."""
    from msm_ab_tools.analysis import ranking

    with expected_failures(output_format, "entries"):
        board = ranking.leaderboard(results, sort=sort, **parsed(flags))
    show_leaderboard(board, output_format, strict)


def show_leaderboard(board: "Leaderboard", output_format: Format, strict: bool) -> NoReturn:
    from msm_ab_tools.report.leaderboard_tables import leaderboard_tables

    finish(
        board.findings,
        output_format,
        strict,
        lists={"entries": board.entries},
        csv_rows=board.entries,
        tables=lambda: leaderboard_tables(board.entries, narrow=output_format == Format.TABLE),
    )


@comparing()
def report(
    results: options.Results,
    output: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each plot as PDF, SVG and PNG.")
    ] = None,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """One HTML page, which opens offline, with the tables, plots and methods of a study."""
    from msm_ab_tools.report.page import write_report

    with expected_failures():
        findings = write_report(results, output, figures=figures, **parsed(flags))
    say(printable(f"wrote {output}" + (f", and the plots in {figures}" if figures else "")))
    finish(findings, strict=strict)
