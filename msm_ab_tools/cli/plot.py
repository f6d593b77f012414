"""`msmab plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import StrictOption, exit_on_refusal, print_and_exit
from msm_ab_tools.core.analysis_options import PlotOptions
from msm_ab_tools.core.findings import make_printable


@add_flags_from(PlotOptions, without=("arms", "where"))
def plot(
    results: options.Results,
    output: Annotated[Path, typer.Option(metavar="FILE.pdf|svg|png", help="The figure to write.")],
    force: options.Force = False,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """A figure for a paper: levels by adapter and arm, curves over a tag, or the contrasts."""
    from msm_ab_tools.report.figures import plot as figures
    from msm_ab_tools.runs.load import load_runs

    with exit_on_refusal():
        study = load_runs(results)
        figure = figures.plot(study, output, force=force, **read_flags(PlotOptions, flags))
    wrote = make_printable(f"wrote {output}, and its caption beside it")
    print_and_exit(
        figure.findings, strict=strict, runs=study.runs, opening=[figure.caption], closing=wrote
    )
