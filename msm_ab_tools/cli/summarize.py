"""`msmab summarize`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    exit_on_refusal,
    print_and_exit,
)
from msm_ab_tools.core.analysis_options import SummaryOptions
from msm_ab_tools.core.findings import refusal


@add_flags_from(SummaryOptions)
def summarize(
    results: options.Results,
    answers: Annotated[
        bool, typer.Option("--answers", help="Only the generated answers, as one CSV file needs.")
    ] = False,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Each run's level on each battery, with its interval, position bias and option mass."""
    from msm_ab_tools.analysis.levels import summary as analysis
    from msm_ab_tools.report.tables.levels import make_answer_tables, make_summary_tables

    with exit_on_refusal(output_format, "levels", "answers"):
        summary = analysis.summarize(results, **read_flags(SummaryOptions, flags))
        if answers and not summary.answers:
            fix = "Add --generate N to `msmab run`."
            raise refusal("nothing-to-check", "no run has generated answers", fix=fix)
    if answers:
        summary = replace(summary, levels=[], scenarios=[], options=[])
    rows, by = summary.rows, flags["by"]
    details = {f"{by}s": rows} if by in ("scenario", "option") and summary.levels else {}
    print_and_exit(
        summary.findings,
        output_format,
        strict,
        lists={"levels": summary.levels, "answers": summary.answers, **details},
        csv_rows=rows,
        tables=lambda: make_summary_tables(summary) + make_answer_tables(summary.answers),
        runs=summary.study.runs if summary.study else (),
    )
