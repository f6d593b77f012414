"""`msmab report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import StrictOption, exit_on_refusal, print_and_exit
from msm_ab_tools.core.analysis_options import ComparisonOptions
from msm_ab_tools.core.findings import make_printable


@add_flags_from(ComparisonOptions)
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

    with exit_on_refusal():
        study = options.load_study(results, peers)
        asked = ComparisonOptions.from_arguments(read_flags(ComparisonOptions, flags))
        opening, findings = make_report(study, output, figures, asked, force)
    wrote = make_printable(f"wrote {output}" + (f", and the plots in {figures}" if figures else ""))
    print_and_exit(findings, strict=strict, runs=study.runs, opening=opening, closing=wrote)
