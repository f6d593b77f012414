"""How a setting is declared once, as a field of a pydantic model.

Its flag, its key in a YAML file, its Python argument and its JSON Schema all come from that field,
and the docstring under the field is its help.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import Parameter, cleandoc, signature
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticUseDefault

from msm_ab_tools.core.findings import excerpt, refusal
from msm_ab_tools.core.lists import as_list

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")

OneOrMany = Annotated[list[Item], BeforeValidator(as_list)]

# These replace pydantic's error messages, which are written for programmers.
_PLAIN_DEMANDS = {
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "string_type": "should be text",
    "dict_type": "should be keys with values",
    "model_type": "should be keys with values",
    "too_short": "has too few items",
    "too_long": "has too many items",
    "string_pattern_mismatch": "is not of the right form",
}


class UnquotedYamlText(str):
    """A value that a YAML file has without quotes, so that it may mean a number or a boolean."""


@dataclass(frozen=True)
class Flag:
    """How a setting appears as a command-line flag, if its field's name and type are not enough."""

    metavar: str | None = None
    name: str | None = None
    parse: Callable[[Any, str], Any] | None = None
    """Turns what the user typed into the setting. It is given the metavar too, for its errors."""
    type: Any = None


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        str_min_length=1,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Validate a Python caller's arguments. Unlike in YAML, "0.1" is not a number here."""
        # A numpy or torch scalar counts as the number that it holds.
        plain = {k: v.item() if getattr(v, "ndim", 1) == 0 else v for k, v in arguments.items()}
        try:
            return cls.model_validate(plain, strict=True)
        except ValidationError as error:
            mistake = error.errors()[0]
            problem, fix = explain_validation_error(mistake, cls)
            raise refusal("bad-option", f"{mistake['loc'][0]} {problem}", fix=fix) from None

    def dump_non_defaults(self, among: "type[Options] | None" = None) -> dict[str, Any]:
        """The settings that differ from their defaults. `among` keeps only that model's fields."""
        return self.model_dump(
            include=set((among or type(self)).model_fields), exclude_defaults=True
        )

    @field_validator("*", mode="wrap")
    @classmethod
    def _use_default_for_null(
        cls, value: Any, check: Callable[[Any], Any], info: ValidationInfo
    ) -> Any:
        """Give a setting its default if it is null. A text setting keeps the word "null"."""
        try:
            return check(value)
        except ValidationError:
            field = cls.model_fields[str(info.field_name)]
            is_null = value in (None, "null", "Null", "NULL", field.default)
            if is_null and not field.is_required():
                raise PydanticUseDefault from None
            raise


def explain_validation_error(mistake: ErrorDetails, kind: Any) -> tuple[str, str | None]:
    """Put a pydantic error about a value of the type `kind` into plain words, with a fix."""
    fields, description = _find_model_fields(kind), None
    for key in mistake["loc"]:
        if field := fields.get(key):
            description, fields = (
                get_help_text(field),
                _find_model_fields(field.annotation) or fields,
            )
    if mistake["type"] == "extra_forbidden":
        (nearest,) = get_close_matches(str(mistake["loc"][-1]).lower(), fields, 1, 0)
        return "is unknown", f"The nearest valid key is {nearest}. All are: {', '.join(fields)}."
    if mistake["type"] == "missing":
        return f"needs {mistake['loc'][-1]}", description
    demand = _PLAIN_DEMANDS.get(mistake["type"]) or mistake["msg"].partition(" ")[2]
    found = "empty" if mistake["input"] is None else excerpt(mistake["input"])
    return f"is {found}, and {demand}", description


def get_help_text(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


def _find_model_fields(kind: Any) -> dict[Any, Any]:
    """Return the fields of the pydantic model inside a type such as `dict[str, ContrastSpec]`."""
    return getattr(kind, "model_fields", {}) or next(
        filter(None, map(_find_model_fields, get_args(kind))), {}
    )


def document_options_as_arguments(model: type[Options]) -> Callable[[Function], Function]:
    """Show the model's settings in `help()` of a function that takes them as `**options`."""

    def add_options_to_help(function: Function) -> Function:
        fields = model.model_fields.items()
        lines = "".join(f"\n    {name}: {get_help_text(field)}" for name, field in fields)
        function.__doc__ = f"{cleandoc(function.__doc__ or '')}\n\nOptions:{lines}"
        keywords = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=f.default) for name, f in fields
        )
        return add_keywords_to_signature(function, keywords)

    return add_options_to_help


def add_keywords_to_signature(function: Function, keywords: Iterable[Parameter]) -> Function:
    """Put `keywords` into the function's signature, in place of its last parameter, `**options`."""
    own = signature(function)
    parameters = [*list(own.parameters.values())[:-1], *keywords]
    function.__annotations__ = {one.name: one.annotation for one in parameters}
    function.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
