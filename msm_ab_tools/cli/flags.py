"""Generating a command's typer flags from the pydantic model of its settings."""

from collections.abc import Callable, Collection, Mapping
from inspect import Parameter
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from msm_ab_tools.core.options import (
    Flag,
    Function,
    Options,
    add_keywords_to_signature,
    get_help_text,
)


def add_flags_from(
    model: type[Options], without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Give a command a flag for each of the model's settings, in place of its `**flags`."""
    flags = [
        _make_typer_parameter(*item)
        for item in model.model_fields.items()
        if item[0] not in without
    ]
    return lambda command: add_keywords_to_signature(command, flags)


def read_flags(model: type[Options], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as Python arguments. A malformed one is refused."""
    arguments = {}
    for name, value in flags.items():
        flag = _get_flag_annotation(model.model_fields[name])
        if value not in (None, "", []):
            arguments[name] = flag.parse(value, str(flag.metavar)) if flag.parse else value
    return arguments


def _get_flag_annotation(field: FieldInfo) -> Flag:
    return next((note for note in field.metadata if isinstance(note, Flag)), Flag())


def _make_typer_parameter(name: str, field: FieldInfo) -> Parameter:
    flag = _get_flag_annotation(field)
    kind, text, default = flag.type or field.annotation, get_help_text(field), field.default
    if isinstance(default, list | dict) and not flag.type:
        kind, text = list[str], f"{text} Repeatable."
    option = typer.Option(
        flag.name or f"--{name.replace('_', '-')}", metavar=flag.metavar, help=text
    )
    # Numeric flags get their real default, so that --help shows it. All others default to None,
    # which stands for "not given".
    shown = default if kind in (int, float) else None
    return Parameter(
        name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, option], default=shown
    )
