"""`msmab run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from msm_ab_tools.cli.compare import show_outcome
from msm_ab_tools.cli.flags import read_flags, with_flags
from msm_ab_tools.cli.output import Format, expected_failures, finish
from msm_ab_tools.cli.verbosity import choose_verbosity
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import tag_text
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.report.tables.table import Column, make_table

if TYPE_CHECKING:
    from msm_ab_tools.study.runner import PlannedCell
    from msm_ab_tools.study.settings import Settings

_CELL_COLUMNS: "list[Column[PlannedCell]]" = [
    Column("model", lambda cell: cell.model),
    Column("adapter", lambda cell: cell.adapter or ""),
    Column("tags", lambda cell: tag_text(cell.tags)),
    Column("arm", lambda cell: cell.arm),
    Column("wording", lambda cell: cell.wording),
    Column("answers", lambda cell: cell.decoding or ""),
    Column("state", lambda cell: "done" if cell.done else "to do"),
    Column("prompts", lambda cell: str(cell.prompts), numeric=True),
    Column("to score", lambda cell: str(cell.prompts_to_score), numeric=True),
]


# Every command gets --verbose and --quiet in one place. The other keys have no flag.
@with_flags(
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
    with expected_failures(Format(flags["format"] or "table"), "entries"):
        given = read_flags(StudyConfig, flags)
        settings = _read_settings(study, given)
    config = settings.config
    choose_verbosity(config.verbose, config.quiet)
    (_list_cells if config.dry_run else _score)(settings, list(given), Format(config.format))


def _read_settings(study: Path | None, flags: dict[str, Any]) -> "Settings":
    from msm_ab_tools.study.file import read_study
    from msm_ab_tools.study.settings import Settings, apply_flags

    if study is None and "output" not in flags:
        fix = "Give --output DIR, or a study file."
        raise refusal("bad-option", "there is no --output", fix=fix)
    settings = apply_flags(read_study(study) if study else Settings(StudyConfig(), Path()), flags)
    if not settings.models and not settings.references:
        fix = "Give --model, or models in a study file."
        raise refusal("bad-option", "there is no model to score", study, fix=fix)
    return settings


def _list_cells(settings: "Settings", flags: list[str], output_format: Format) -> None:
    from msm_ab_tools.study.runner import list_cells

    with expected_failures(output_format, "cells"):
        cells, findings = list_cells(settings, flags)
    title = f"{sum(not cell.done for cell in cells)} of {len(cells)} cells to score"
    finish(
        findings,
        output_format,
        settings.config.strict,
        lists={"cells": cells},
        csv_rows=cells,
        tables=lambda: [make_table(title, _CELL_COLUMNS, cells)],
    )


def _score(settings: "Settings", flags: list[str], output_format: Format) -> None:
    from msm_ab_tools.study.runner import run_study

    with expected_failures(output_format, "entries"):
        findings = run_study(settings, flags)
        if findings is None:
            return
        from msm_ab_tools.runs.load import load_runs

        study = load_runs(settings.file or settings.output)
    show_outcome(study, findings, output_format, settings.config.strict)
