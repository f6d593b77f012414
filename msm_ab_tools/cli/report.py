"""`msmab report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import read_flags, with_flags
from msm_ab_tools.cli.output import StrictOption, expected_failures, finish
from msm_ab_tools.core.analysis_options import ComparisonOptions
from msm_ab_tools.core.findings import printable


@with_flags(ComparisonOptions)
def report(
    output: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    results: options.ResultsOrPeers = None,
    peers: options.Peers = False,
    figures: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also write each figure as PDF, SVG and PNG, with its caption."
        ),
    ] = None,
    force: options.Force = False,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """One offline HTML page for a reviewer: the result, what was asked, checks and methods."""
    from msm_ab_tools.report.html.page import make_report

    with expected_failures():
        study = options.load_study(results, peers)
        asked = ComparisonOptions.of(read_flags(ComparisonOptions, flags))
        opening, findings = make_report(study, output, figures, asked, force)
    wrote = printable(f"wrote {output}" + (f", and the plots in {figures}" if figures else ""))
    finish(findings, strict=strict, runs=study.runs, opening=opening, closing=wrote)
