"""`msmab plan`."""

from typing import Any

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import read_flags, with_flags
from msm_ab_tools.cli.output import Format, FormatOption, StrictOption, expected_failures, finish
from msm_ab_tools.core.analysis_options import PlanOptions


@with_flags(PlanOptions, without=("ceiling", "scale", "resamples", "seed"))
def plan(
    results: options.Results,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """From a pilot, roughly the scenarios and seeds that give an 80% chance of `moved`."""
    from msm_ab_tools.analysis import planning
    from msm_ab_tools.report.tables.plan import plan_tables
    from msm_ab_tools.runs.load import load_runs

    with expected_failures(output_format, "sizes"):
        study = load_runs(results)
        planned = planning.plan(study, **read_flags(PlanOptions, flags))
    finish(
        planned.findings,
        output_format,
        strict,
        lists={"sizes": planned.sizes},
        csv_rows=planned.sizes,
        tables=lambda: plan_tables(planned.sizes),
        runs=study.runs,
    )
