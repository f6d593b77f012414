"""How much a command says about its findings: `--quiet`, `--verbose`, or a line for each kind."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import replace
from enum import Enum, auto
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from msm_ab_tools.core.findings import Finding, format_findings
from msm_ab_tools.report.folded_findings import map_paths_to_run_labels, merge_similar_findings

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
"""The chosen verbosity. It is None in commands without --verbose and --quiet, such as `build`."""


def choose_verbosity(verbose: bool, quiet: bool) -> None:
    """Set the verbosity. A flag on the command line is set first, and wins over a study file."""
    if verbose and quiet:
        raise typer.BadParameter("--verbose and --quiet exclude each other")
    if VERBOSITY.get() in (None, Verbosity.BRIEF):
        otherwise = Verbosity.QUIET if quiet else Verbosity.BRIEF
        VERBOSITY.set(Verbosity.VERBOSE if verbose else otherwise)


def add_verbosity_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it takes --verbose and --quiet."""

    @wraps(command)
    def run_with_verbosity(verbose: bool, quiet: bool, **arguments: Any) -> None:
        context = copy_context()  # so that the choice ends with the command
        context.run(choose_verbosity, verbose, quiet)
        context.run(command, **arguments)

    own = signature(command)
    parameters = list(own.parameters.values())
    for name, text in _HELP.items():
        flag = Annotated[bool, typer.Option(f"--{name}", help=text)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, annotation=flag, default=False))
    run_with_verbosity.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return run_with_verbosity


def _format_verbose_findings(findings: Sequence[Finding], runs: Sequence["Run"]) -> Iterator[str]:
    """Yield the text for --verbose: each run's scoring strategy, and every finding in full."""
    for run in runs:
        if names := set(filter(None, (one.record.model.strategy for one in run.every_result))):
            yield f"{run.label}: computed by {', '.join(sorted(names))}"
    labels = map_paths_to_run_labels(runs)
    named = (
        replace(item, message=f"{labels[item.path]}: {item.message}")
        if item.path in labels
        else item
        for item in findings
    )
    yield format_findings(named, fold=False)


def format_findings_for_verbosity(
    findings: Sequence[Finding], runs: Sequence["Run"], strict: bool
) -> str:
    """The findings at the chosen verbosity. Errors always keep their file, line and fix."""
    verbosity = VERBOSITY.get()
    if verbosity is None:
        return format_findings(findings)
    if verbosity == Verbosity.VERBOSE:
        return "\n".join(_format_verbose_findings(findings, runs)).strip()
    shown = ["warning", "info"]
    if verbosity == Verbosity.QUIET:
        # With --strict, a warning fails the command, so warnings are shown even with --quiet.
        shown = ["warning"] if strict else []
    notable = (item for item in findings if item.severity in shown and not item.is_routine)
    folded = merge_similar_findings(notable, runs)
    errors = format_findings(item for item in findings if item.severity == "error")
    return "\n".join([errors, *map(str, folded), _HINT if folded else ""]).strip()
