"""`msmab export`."""

from pathlib import Path
from typing import Annotated

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import StrictOption, expected_failures, finish
from msm_ab_tools.core.findings import printable
from msm_ab_tools.core.tabular import counted


def export(
    results: options.Results,
    output: Annotated[Path, typer.Option(metavar="FILE.zip", help="The file to write.")],
    force: options.Force = False,
    strict: StrictOption = False,
) -> None:
    """A study as one small file with no local paths, which every command reads in place."""
    from msm_ab_tools.runs.export import write
    from msm_ab_tools.runs.load import load_runs

    with expected_failures():
        study = load_runs(results)
        findings = write.export(study, output, force=force)
    closing = printable(f"wrote {output}, with {counted(study.runs, 'run')}")
    finish(findings, strict=strict, runs=study.runs, closing=closing)
