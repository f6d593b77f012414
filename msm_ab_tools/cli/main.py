"""The `msmab` command."""

from typing import Annotated

import typer

from msm_ab_tools import __version__
from msm_ab_tools.cli.build import build, fetch
from msm_ab_tools.cli.calibrate import calibrate
from msm_ab_tools.cli.compare import compare, leaderboard
from msm_ab_tools.cli.export import export
from msm_ab_tools.cli.plan import plan
from msm_ab_tools.cli.plot import plot
from msm_ab_tools.cli.report import report
from msm_ab_tools.cli.run import run
from msm_ab_tools.cli.show import show
from msm_ab_tools.cli.summarize import summarize
from msm_ab_tools.cli.terminal import say
from msm_ab_tools.cli.validate import COMMAND_SETTINGS, new_app, validate
from msm_ab_tools.cli.verbosity import with_verbosity
from msm_ab_tools.io.threads import share_the_processor

app = new_app("Score forced (A)/(B) value batteries, and turn runs into results.")

for command in (run, calibrate, summarize, compare, plan, leaderboard, report, plot, export):
    app.command()(with_verbosity(command))
app.command()(show)
app.command()(build)
app.command()(fetch)
app.command(context_settings=COMMAND_SETTINGS)(validate)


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
    share_the_processor()
