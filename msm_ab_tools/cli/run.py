"""`msmab run`."""

from pathlib import Path
from typing import Annotated

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.compare import show_leaderboard
from msm_ab_tools.cli.output import Format, FormatOption, StrictOption, expected_failures
from msm_ab_tools.findings import refusal


def run(
    model: Annotated[
        list[str], typer.Option(metavar="M", help="A hub id or a folder. Repeatable.")
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the runs go, or already are.")],
    adapter: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PATH", help="A peft adapter to put on the model. Repeatable."),
    ] = None,
    persona: options.Personas = None,
    batteries: Annotated[str, typer.Option(help="bundled, published, or a path.")] = "bundled",
    only: Annotated[
        list[str] | None, typer.Option(metavar="BATTERY", help="Score just this one. Repeatable.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Score the first N scenarios of each battery.")
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(help="By default float32 on a CPU, the checkpoint's on a GPU.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="By default a GPU if there is one.")] = None,
    model_args: Annotated[
        str, typer.Option(metavar="K=V,...", help="The harness's own model arguments.")
    ] = "",
    chat_template: options.ChatTemplate = None,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
) -> None:
    """Score each model, and each adapter on it, in every arm. Run again, it resumes."""
    from msm_ab_tools.analysis.ranking import leaderboard
    from msm_ab_tools.harness.arguments import parse_model_args
    from msm_ab_tools.sweep.plan import AdapterChoice, Request
    from msm_ab_tools.sweep.runner import run_study

    with expected_failures(output_format, "entries"):
        chosen = {name: value for name, value in (("dtype", dtype), ("device", device)) if value}
        settings = parse_model_args(model_args)
        if twice := [name for name in chosen if settings.get(name, chosen[name]) != chosen[name]]:
            raise refusal("bad-option", f"--{twice[0]} and --model-args disagree")
        request = Request(
            models=model,
            output=output,
            adapters=[AdapterChoice(*_path_and_name(text)) for text in adapter or []],
            personas=persona or (),
            batteries=batteries,
            only=only or (),
            limit=limit,
            chat_template=chat_template,
            settings=settings | chosen,
        )
        is_main_process = run_study(request)
        if not is_main_process:
            return
        board = leaderboard(output)
    show_leaderboard(board, output_format, strict)


def _path_and_name(text: str) -> tuple[str, str | None]:
    """A folder such as runs/lr=1e-4 holds an '=' of its own."""
    name, _, path = text.partition("=")
    is_named = name and path and "/" not in name and not Path(text).is_dir()
    return (path, name) if is_named else (text, None)
