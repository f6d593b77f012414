"""How much a command says about its findings: `--quiet`, `--verbose`, or a line for each kind."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import replace
from enum import Enum, auto
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from msm_ab_tools.core.findings import Finding, describe
from msm_ab_tools.report.folded_findings import group_findings, labels_by_path

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Run

_HELP = {
    "verbose": "Print every finding, with its file and its fix.",
    "quiet": "Print no findings but errors, and no progress.",
}
_HINT = "--verbose lists every finding, with its fix."


class Verbosity(Enum):
    QUIET = auto()
    BRIEF = auto()
    VERBOSE = auto()


VERBOSITY: ContextVar[Verbosity | None] = ContextVar("verbosity", default=None)
"""This is None in a command without the two flags, such as `build`, whose result is findings."""


def choose_verbosity(verbose: bool, quiet: bool) -> None:
    """Set the verbosity. A flag on the command line is set first, and wins over a study file."""
    if verbose and quiet:
        raise typer.BadParameter("--verbose and --quiet exclude each other")
    if VERBOSITY.get() in (None, Verbosity.BRIEF):
        otherwise = Verbosity.QUIET if quiet else Verbosity.BRIEF
        VERBOSITY.set(Verbosity.VERBOSE if verbose else otherwise)


def with_verbosity(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the two flags added."""

    def run(verbose: bool, quiet: bool, **arguments: Any) -> None:
        choose_verbosity(verbose, quiet)
        command(**arguments)

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        copy_context().run(run, **arguments)

    parameters = list(signature(command).parameters.values())
    for name, text in _HELP.items():
        flag = Annotated[bool, typer.Option(f"--{name}", help=text)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, annotation=flag, default=False))
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    with_flags.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    return with_flags


def _describe_computation(run: "Run") -> str:
    """Say how a run was computed, if it was by our own back end."""
    names = sorted(
        {result.stored.record.model.strategy or "" for result in run.every_result} - {""}
    )
    return f"{run.label}: computed by {', '.join(names)}" if names else ""


def findings_text(findings: Sequence[Finding], runs: Sequence["Run"], strict: bool) -> str:
    """The findings at the chosen verbosity. Errors always keep their file, line and fix."""
    verbosity = VERBOSITY.get()
    if verbosity is None:
        return describe(findings)
    if verbosity == Verbosity.VERBOSE:
        labels = labels_by_path(runs)
        named = [
            replace(item, message=f"{labels[item.path]}: {item.message}")
            if item.path in labels
            else item
            for item in findings
        ]
        return "\n".join(
            filter(None, [*map(_describe_computation, runs), describe(named, fold=False)])
        )
    shown = ["warning", "info"]
    if verbosity == Verbosity.QUIET:
        # Under --strict a warning fails the command, so even --quiet must say why.
        shown = ["warning"] if strict else []
    notable = (item for item in findings if item.severity in shown and not item.is_routine)
    groups = group_findings(notable, runs)
    lines = [describe(item for item in findings if item.severity == "error"), *map(str, groups)]
    return "\n".join(filter(None, [*lines, _HINT if groups else ""]))
