"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from msm_ab_tools.core.findings import refusal

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Study

_RESULTS = "Results files, folders to search, a study file or an export."
Results = Annotated[
    list[Path],
    typer.Argument(help=_RESULTS, readable=False),
]
ResultsOrPeers = Annotated[
    list[Path] | None,
    typer.Argument(help=f"{_RESULTS} With --peers they may be left out.", readable=False),
]
Peers = Annotated[
    bool,
    typer.Option("--peers", help="Add the open models whose scores ship with msm-ab."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace existing files.")]


def load_study(results: list[Path] | None, peers: bool) -> "Study":
    from msm_ab_tools.runs.load import load_runs, load_runs_with_peers

    if not results and not peers:
        raise refusal("bad-option", "no results were given", fix="Give their path, or --peers.")
    return (load_runs_with_peers if peers else load_runs)(results or [])
