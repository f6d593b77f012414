"""Making a command's flags from a model of its settings."""

from collections.abc import Callable, Collection, Mapping
from inspect import Parameter
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from msm_ab_tools.core.options import Flag, Function, Options, declare_keywords, help_of


def with_flags(
    model: type[Options], without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Give a command a flag for each of the model's settings, in place of its `**flags`."""
    flags = [_parameter(*item) for item in model.model_fields.items() if item[0] not in without]
    return lambda command: declare_keywords(command, flags)


def read_flags(model: type[Options], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as Python arguments. A malformed one is refused."""
    arguments = {}
    for name, value in flags.items():
        flag = _flag_of(model.model_fields[name])
        if value not in (None, "", []):
            arguments[name] = flag.parse(value, str(flag.metavar)) if flag.parse else value
    return arguments


def _flag_of(field: FieldInfo) -> Flag:
    return next((note for note in field.metadata if isinstance(note, Flag)), Flag())


def _parameter(name: str, field: FieldInfo) -> Parameter:
    flag = _flag_of(field)
    kind, text, default = flag.type or field.annotation, help_of(field), field.default
    if isinstance(default, list | dict) and not flag.type:
        kind, text = list[str], f"{text} Repeatable."
    option = typer.Option(
        flag.name or f"--{name.replace('_', '-')}", metavar=flag.metavar, help=text
    )
    # Only a number's default is shown. Any other flag is None unless the user gives it.
    shown = default if kind in (int, float) else None
    return Parameter(
        name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, option], default=shown
    )
