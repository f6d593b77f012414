"""`msmab plan`."""

from typing import Any

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    exit_on_refusal,
    print_and_exit,
)
from msm_ab_tools.core.analysis_options import PlanOptions


@add_flags_from(PlanOptions, without=("ceiling", "scale", "resamples", "seed"))
def plan(
    results: options.Results,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """From a pilot, roughly the scenarios and seeds that give an 80% chance of `moved`."""
    from msm_ab_tools.analysis import planning
    from msm_ab_tools.report.tables.plan import make_plan_table
    from msm_ab_tools.runs.load import load_runs

    with exit_on_refusal(output_format, "sizes"):
        study = load_runs(results)
        planned = planning.plan(study, **read_flags(PlanOptions, flags))
    print_and_exit(
        planned.findings,
        output_format,
        strict,
        lists={"sizes": planned.sizes},
        csv_rows=planned.sizes,
        tables=lambda: [make_plan_table(planned.sizes)] if planned.sizes else [],
        runs=study.runs,
    )
