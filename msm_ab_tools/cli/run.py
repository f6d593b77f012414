"""`msmab run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from msm_ab_tools.cli.compare import print_study_result_and_exit
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import Format, exit_on_refusal, print_and_exit
from msm_ab_tools.cli.verbosity import choose_verbosity
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import format_tags
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.report.tables.table import Column, make_table

if TYPE_CHECKING:
    from msm_ab_tools.study.runner import PlannedCell

_CELL_COLUMNS: "list[Column[PlannedCell]]" = [
    Column("model", lambda cell: cell.model),
    Column("adapter", lambda cell: cell.adapter or ""),
    Column("tags", lambda cell: format_tags(cell.tags)),
    Column("arm", lambda cell: cell.arm),
    Column("wording", lambda cell: cell.wording),
    Column("answers", lambda cell: cell.decoding or ""),
    Column("state", lambda cell: "done" if cell.done else "to do"),
    Column("prompts", lambda cell: str(cell.prompts), numeric=True),
    Column("to score", lambda cell: str(cell.prompts_to_score), numeric=True),
]


# These study-file keys get no flag here. add_verbosity_flags adds --verbose and --quiet, and the
# others can be set only in a study file.
@add_flags_from(
    StudyConfig, without=("verbose", "quiet", "exclude", "title", "question", "titles", "contrasts")
)
def run(
    study: Annotated[
        Path | None,
        typer.Argument(metavar="[STUDY.yaml]", help="A study file. Flags override its keys."),
    ] = None,
    **flags: Any,
) -> None:
    """Score each model, and each adapter on it, in every arm. Run again, it resumes."""
    from msm_ab_tools.study.settings import read_study

    with exit_on_refusal(Format(flags["format"] or "table"), "entries"):
        if study is None and not flags["output"]:
            fix = "Give --output DIR, or a study file."
            raise refusal("bad-option", "there is no --output", fix=fix)
        settings = read_study(study, read_flags(StudyConfig, flags))
        if not settings.models and not settings.references:
            fix = "Give --model, or models in a study file."
            raise refusal("bad-option", "there is no model to score", study, fix=fix)
    from msm_ab_tools.runs.load import load_runs
    from msm_ab_tools.study.runner import list_dry_run_rows, run_study

    config, output_format = settings.config, Format(settings.config.format)
    choose_verbosity(config.verbose, config.quiet)
    if config.dry_run:
        with exit_on_refusal(output_format, "cells"):
            cells, findings = list_dry_run_rows(settings)
        title = f"{sum(not cell.done for cell in cells)} of {len(cells)} cells to score"
        print_and_exit(
            findings,
            output_format,
            config.strict,
            lists={"cells": cells},
            csv_rows=cells,
            tables=lambda: [make_table(title, _CELL_COLUMNS, cells)],
        )
        return
    with exit_on_refusal(output_format, "entries"):
        if (found := run_study(settings)) is None:
            return
        scored = load_runs(settings.file or settings.output)
    print_study_result_and_exit(scored, found, output_format, config.strict)
