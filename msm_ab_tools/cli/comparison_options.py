"""The options of every command that compares runs, listed once."""

from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, TypeVar

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import parse_pairs
from msm_ab_tools.core.protocol import MARGIN, RESAMPLES, SEED

Command = TypeVar("Command", bound=Callable[..., None])


def _option(kind: Any, text: str, *flag: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, typer.Option(*flag, metavar=metavar, help=text)], None


def _one(metavar: str, text: str) -> Any:
    return _option(str, text, metavar=metavar)


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return _option(list[str], text, flag, metavar=metavar)


_NARROWS = "It narrows the family that is corrected for. Repeatable."
# This maps each keyword argument of the analysis to its option's annotation and default.
_OPTIONS: dict[str, Any] = {
    "baseline": _one("LABEL", "Compare every other run with this one."),
    "within": _option(
        Literal["arm", "model"],
        "arm: each adapter with its base. model: each arm with the baseline arm.",
    ),
    "control": _one("NAME", "Each other adapter minus this one, arm by arm."),
    "name_swap": _repeated(
        "--name-swap",
        "PERSONA=ADAPTER",
        "Give it twice, each persona with the adapter that ties the value to it, for the value's "
        "effect and the name's.",
    ),
    "weights": _repeated("--weight", "LABEL=W", "One term of a linear contrast. Repeatable."),
    "ceiling": _one("LABEL", "Add the share of the gap to this run that each contrast closes."),
    "groups": _repeated(
        "--group",
        "NAME=GLOB",
        "Treat the adapters whose names match as training seeds of one recipe. Repeatable.",
    ),
    "pool": _one("TAG", "Treat runs that differ only in this tag as training seeds."),
    "scale": _option(
        Literal["probability", "log-odds", "answers"],
        "What to take differences in. By default, probability.",
    ),
    "margin": _option(
        float, f"The largest negligible difference in P(keyed); {MARGIN} unless set."
    ),
    "only": _repeated("--only", "BATTERY", f"Compare on just this battery. {_NARROWS}"),
    "arms": _repeated("--arm", "ARM", f"Compare just the runs in this arm. {_NARROWS}"),
    "where": _repeated("--where", "TAG=VALUE", f"Compare just the runs with this tag. {_NARROWS}"),
    "overlap": (
        Annotated[bool, typer.Option("--overlap", help="Use only the scenarios that runs share.")],
        False,
    ),
    "resample": (options.Alternative, None),
    "resamples": (options.Resamples, RESAMPLES),
    "seed": (options.Seed, SEED),
}


def with_comparison_options(
    *only: str, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """A decorator that declares the named options, or all, in place of a command's `**flags`."""

    def add_options(command: Command) -> Command:
        declared = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in _OPTIONS.items()
            if name in (only or _OPTIONS) and name not in without
        ]
        command.__annotations__ = {p.name: p.annotation for p in declared + shared}
        command.__signature__ = signature(command).replace(parameters=declared + shared)  # type: ignore[attr-defined]
        return command

    return add_options


def comparison_arguments(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the flags into keyword arguments of the analysis. A malformed flag is refused."""
    parsers: dict[str, Callable[[Any], object]] = {
        "name_swap": lambda values: parse_pairs(values, "PERSONA=ADAPTER"),
        "groups": lambda values: parse_pairs(values, "NAME=GLOB"),
        "weights": _weights,
        "where": _where,
    }
    return {name: parsers[name](flag) if name in parsers else flag for name, flag in flags.items()}


def _where(values: list[str] | None) -> dict[str, list[str]]:
    """A tag that is given twice may have either value."""
    where: dict[str, list[str]] = {}
    for text in values or []:
        for tag, value in parse_pairs([text], "TAG=VALUE").items():
            where.setdefault(tag, []).append(value)
    return where


def _weights(values: list[str] | None) -> dict[str, float]:
    weights = {}
    for label, text in parse_pairs(values, "LABEL=W", str.rpartition).items():
        try:
            weights[label] = float(Fraction(text))
        except (ValueError, ArithmeticError):
            fix = "Write a number, such as -1, 0.5 or 1/3."
            raise refusal("bad-option", f"{text!r} is not a weight", fix=fix) from None
    return weights
