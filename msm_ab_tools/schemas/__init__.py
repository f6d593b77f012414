"""The JSON Schemas that ship with the package, and checking against them."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import fastjsonschema

from msm_ab_tools.findings import refusal


def load_schema(name: str) -> Any:
    return json.loads(Path(__file__).with_name(f"{name}.schema.json").read_text("utf-8"))


@cache
def _validator(name: str) -> Callable[[Any], Any]:
    validator: Callable[[Any], Any] = fastjsonschema.compile(load_schema(name))
    return validator


def schema_problem(name: str, value: Any) -> str | None:
    """Why `value` does not fit the named schema, or None if it does."""
    try:
        _validator(name)(value)
    except fastjsonschema.JsonSchemaValueException as error:
        return str(error.message).replace("data.", "", 1).replace("data ", f"the {name} ", 1)
    return None


def refuse_newer_format(stored: Any, newest_known: int, path: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > newest_known:
        message = f"it has format version {version}, and this msm-ab reads up to {newest_known}"
        raise refusal("format-newer", message, path)
