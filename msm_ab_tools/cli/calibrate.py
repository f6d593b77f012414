"""`msmab calibrate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.options import Force
from msm_ab_tools.cli.output import Format, StrictOption, exit_on_refusal, print_and_exit
from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.core.study_config import CalibrationOptions
from msm_ab_tools.io.files import expand_user_path


@add_flags_from(CalibrationOptions, without=("batteries", "limit", "wordings"))
def calibrate(
    batteries: Annotated[list[str], typer.Argument(help="balanced, published, bundled, or paths.")],
    model: Annotated[str, typer.Option(metavar="SOURCE", help="A folder, or a model on the hub.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="For the study file and its runs.")],
    output_format: Annotated[
        Literal["table", "json", "csv"], typer.Option("--format", help="How to print the result.")
    ] = "table",
    force: Force = False,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """State each pole of a battery to a model, and see which scenarios follow. It resumes."""
    from msm_ab_tools.analysis.calibration import measure_calibration
    from msm_ab_tools.report.calibration_text import format_calibration
    from msm_ab_tools.runs.load import load_runs
    from msm_ab_tools.study.calibration import FILE_NAME, write_calibration_study_file
    from msm_ab_tools.study.runner import run_study
    from msm_ab_tools.study.settings import read_study

    file = expand_user_path(output) / FILE_NAME
    with exit_on_refusal(Format(output_format), "separations", "scenarios"):
        asked = CalibrationOptions.from_arguments(read_flags(CalibrationOptions, flags))
        statements = write_calibration_study_file(file.parent, model, batteries, asked, force)
        if (findings := run_study(read_study(file))) is None:
            return
        study = load_runs(file)
        found = measure_calibration(study, statements)
    closing = f"\n{format_calibration(found)}\n\n" + make_printable(f"The study is {file}.")
    print_and_exit(
        [*findings, *study.findings],
        Format(output_format),
        strict,
        lists=found._asdict(),
        csv_rows=found.scenarios,
        runs=study.runs,
        closing=closing if output_format == "table" else "",
    )
