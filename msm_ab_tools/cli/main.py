"""The `msmab` command."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from msm_ab_tools import __version__
from msm_ab_tools.cli.terminal import print_text
from msm_ab_tools.cli.validate import COMMAND_SETTINGS, make_typer_app
from msm_ab_tools.cli.verbosity import add_verbosity_flags
from msm_ab_tools.io.threads import let_idle_threads_sleep

# This maps each command, in the order of --help, to the module that defines its function.
COMMAND_MODULES = {
    "run": "run",
    "calibrate": "calibrate",
    "summarize": "summarize",
    "compare": "compare",
    "plan": "plan",
    "leaderboard": "compare",
    "report": "report",
    "plot": "plot",
    "export": "export",
    "show": "show",
    "build": "build",
    "fetch": "build",
    "validate": "validate",
}
_WITHOUT_VERBOSITY = ("show", "build", "fetch", "validate")


def load_command(name: str) -> Any:
    function = getattr(import_module(f"msm_ab_tools.cli.{COMMAND_MODULES[name]}"), name)
    alone = make_typer_app()
    register = alone.command(context_settings=COMMAND_SETTINGS if name == "validate" else None)
    register(function if name in _WITHOUT_VERBOSITY else add_verbosity_flags(function))
    return typer.main.get_command(alone)


class _CommandsOnDemand(TyperGroup):
    """A group of commands that imports only the one that is run, so that start-up is quick."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For a misspelt command, typer suggests the nearest of these keys.
        self.commands = dict.fromkeys(COMMAND_MODULES, self)
        return load_command(cmd_name) if cmd_name in COMMAND_MODULES else None


def _show_version(asked: bool) -> None:
    if asked:
        print_text(f"msm-ab {__version__}")
        raise typer.Exit


app = make_typer_app("Score forced (A)/(B) value batteries, and turn runs into results.")


@app.callback(cls=_CommandsOnDemand)
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    let_idle_threads_sleep()
