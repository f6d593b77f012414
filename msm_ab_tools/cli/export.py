"""`msmab export`."""

from pathlib import Path
from typing import Annotated

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import StrictOption, exit_on_refusal, print_and_exit
from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.core.tabular import format_count


def export(
    results: options.Results,
    output: Annotated[Path, typer.Option(metavar="FILE.zip", help="The file to write.")],
    force: options.Force = False,
    strict: StrictOption = False,
) -> None:
    """A study as one small file with no local paths, which every command reads in place."""
    from msm_ab_tools.runs.export import write
    from msm_ab_tools.runs.load import load_runs

    with exit_on_refusal():
        study = load_runs(results)
        findings = write.export(study, output, force=force)
    closing = make_printable(f"wrote {output}, with {format_count(study.runs, 'run')}")
    print_and_exit(findings, strict=strict, runs=study.runs, closing=closing)
