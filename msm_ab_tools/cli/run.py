"""`msmab run`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.compare import show_leaderboard
from msm_ab_tools.cli.output import Format, StrictOption, expected_failures, finish
from msm_ab_tools.cli.verbosity import choose_verbosity
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import tag_text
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


def run(
    study: Annotated[
        Path | None,
        typer.Argument(metavar="[STUDY.yaml]", help="A study file. Flags override its keys."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="A folder, or owner/repo[/subfolder][@revision]. {tag} matches within one part "
            "of the path. Repeatable.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the runs go, or already are.")
    ] = None,
    adapter: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SOURCE[+SOURCE...]",
            help="An adapter to put on the model; A+B applies A, then B. Repeatable.",
        ),
    ] = None,
    persona: options.Personas = None,
    system: options.Systems = None,
    conversation: options.Conversations = None,
    batteries: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SET_OR_PATH",
            help="bundled (the default), balanced, published, or a path. Repeatable.",
        ),
    ] = None,
    only: options.Only = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Score the first N scenarios of each battery.")
    ] = None,
    sample: options.Sample = None,
    wordings: options.Wordings = None,
    verify: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="Score N prompts of each cell again, the plain way."),
    ] = None,
    generate: Annotated[
        int | None, typer.Option(metavar="N", help="Add N written answers to each prompt.")
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(metavar="T", help="Of the answers. By default 0 (greedy) for one, else 1."),
    ] = None,
    reply_tokens: Annotated[
        int | None,
        typer.Option(metavar="N", help="The longest reply: 128 tokens, or 2048 with reasoning."),
    ] = None,
    reasoning: Annotated[
        bool | None, typer.Option(help="Let the model reason before it answers. Off by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of sampled answers.")] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]MODEL@URL", help="A chat API's model that answers too. Repeatable."
        ),
    ] = None,
    dtype: options.Dtype = None,
    device: options.Device = None,
    model_args: options.ModelArgs = "",
    chat_template: options.ChatTemplate = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells and which are done; load no weights.")
    ] = False,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="How to print the result.")
    ] = None,
    strict: StrictOption = False,
) -> None:
    """Score each model, and each adapter on it, in every arm. Run again, it resumes."""
    from msm_ab_tools.battery.subsets import Subset
    from msm_ab_tools.core.decoding import GENERATION_KEYS
    from msm_ab_tools.io.wordings import select_wordings
    from msm_ab_tools.runs.manifest.study_file import Entry
    from msm_ab_tools.study.references import parse_reference
    from msm_ab_tools.study.settings import (
        ModelChoice,
        model_arguments,
        parse_adapter,
        parse_verify,
    )

    with expected_failures(output_format or Format.TABLE, "entries"):
        generation = zip(
            GENERATION_KEYS, (generate, temperature, reply_tokens, reasoning, seed), strict=True
        )
        flags = {
            "output": output,
            "models": [ModelChoice(source, Entry.of_flag(source)) for source in model or ()],
            "adapters": [parse_adapter(text) for text in adapter or ()],
            "personas": persona,
            "systems": options.parse_systems(system),
            "conversations": options.parse_conversations(conversation),
            "batteries": batteries,
            "only": only,
            "subset": (limit or sample) and Subset(limit, sample),
            "wordings": wordings and select_wordings(wordings),
            "verify": verify and parse_verify(verify),
            "chat_template": chat_template,
            "arguments": model_arguments(model_args, dtype, device),
            "dry_run": dry_run,
            "output_format": output_format,
            "strict": strict,
            "references": [parse_reference(text) for text in reference or ()],
            "generation": {name: value for name, value in generation if value is not None},
        }
        settings = _settings(study, {name: value for name, value in flags.items() if value})
    choose_verbosity(settings.verbose, settings.quiet)
    if settings.dry_run:
        _list_cells(settings)
    _score(settings)


def _settings(study: Path | None, flags: dict[str, Any]) -> "Settings":
    from msm_ab_tools.study.file import read_study
    from msm_ab_tools.study.settings import Settings

    if study is None and "output" not in flags:
        raise refusal(
            "bad-option", "there is no --output", fix="Give --output DIR, or a study file."
        )
    base = read_study(study) if study else Settings(flags["output"])
    arguments = flags.get("arguments", {})
    merged: dict[str, Any] = {
        name: {**getattr(base, name), **flags.get(name, {})} for name in ("arguments", "generation")
    }
    settings = replace(base, **flags | merged)
    if not settings.models and not settings.references:
        fix = "Give --model, or models in a study file."
        raise refusal("bad-option", "there is no model to score", study, fix=fix)
    settings = replace(settings, file=base.file and replace(base.file, output=settings.output))
    return settings.overriding_models(arguments, flags.get("chat_template"))


def _list_cells(settings: "Settings") -> NoReturn:
    from msm_ab_tools.study.runner import list_cells

    output_format = Format(settings.output_format)
    with expected_failures(output_format, "cells"):
        cells, findings = list_cells(settings)
    title = f"{sum(not cell.done for cell in cells)} of {len(cells)} cells to score"
    finish(
        findings,
        output_format,
        settings.strict,
        lists={"cells": cells},
        csv_rows=cells,
        tables=lambda: [make_table(title, _CELL_COLUMNS, cells)],
    )


def _score(settings: "Settings") -> None:
    from msm_ab_tools.study.runner import run_study

    output_format = Format(settings.output_format)
    with expected_failures(output_format, "entries"):
        findings = run_study(settings)
        if findings is None:
            return
        from msm_ab_tools.analysis.levels.answers import answer_levels
        from msm_ab_tools.analysis.levels.leaderboard import leaderboard
        from msm_ab_tools.runs.load import load_runs
        from msm_ab_tools.stats.bootstrap import Bootstrap

        study = load_runs(settings.file or settings.output)
        board, answers = leaderboard(study), answer_levels(study.runs, None, Bootstrap())
    board.findings.extend(findings)
    show_leaderboard(board, output_format, settings.strict, study.runs, answers)
