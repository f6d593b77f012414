"""The `msmab` command."""

from typing import Annotated

import typer

from msm_ab_tools import __version__
from msm_ab_tools.cli import validate as validator
from msm_ab_tools.cli.build import build, fetch
from msm_ab_tools.cli.compare import compare, leaderboard, report
from msm_ab_tools.cli.run import run
from msm_ab_tools.cli.summarize import summarize
from msm_ab_tools.cli.terminal import say

app = typer.Typer(
    help="Score forced (A)/(B) value batteries, and turn runs into results.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they can print local variables, such as a token
    rich_markup_mode=None,
)

for command in (run, summarize, compare, leaderboard, report, build, fetch):
    app.command()(command)


@app.command(
    help=validator.DESCRIPTION,
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def validate(context: typer.Context) -> None:
    raise typer.Exit(validator.main(context.args))


def _show_version(asked: bool) -> None:
    if asked:
        say(f"msm-ab {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass
