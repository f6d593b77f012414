"""The JSON Schemas that ship with the package, and checking against them."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import refusal

# We word these errors ourselves, since jsonschema's messages quote the whole value, which may be
# long or secret.
_DEMANDS = {
    "const": "must be same as const definition: {}",
    "enum": "must be one of {}",
    "minLength": "must be longer than or equal to {} characters",
    "pattern": "must match pattern {}",
}


def load_schema(name: str) -> Any:
    return json.loads(Path(__file__).with_name(f"{name}.schema.json").read_text("utf-8"))


def find_schema_violation(name: str, value: Any) -> str | None:
    """Why `value` does not fit the named schema, or None if it does."""
    error = next(_build_validator(name).iter_errors(value), None)
    if error is None:
        return None
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    return f"{''.join(steps).removeprefix('.') or f'the {name}'} {_describe_broken_rule(error)}"


def _describe_broken_rule(error: Any) -> str:
    wanted = error.validator_value
    if error.validator == "type":
        return f"must be {wanted if isinstance(wanted, str) else ' or '.join(wanted)}"
    if error.validator == "required":
        return f"must contain {sorted(set(wanted) - set(error.instance))} properties"
    return _DEMANDS.get(error.validator, "does not fit the rule {}").format(wanted)


@cache
def _build_validator(name: str) -> Any:
    from jsonschema import Draft7Validator, validators

    def check_properties(validator: Any, rules: Any, value: Any, schema: Any) -> Any:
        """Check an object's fields, skipping valid plain strings to save time.

        jsonschema would build a new validator for each field.
        """
        if isinstance(value, dict):
            rules = {
                key: rule
                for key, rule in rules.items()
                if rule != {"type": "string"} or not isinstance(value.get(key), str)
            }
        return Draft7Validator.VALIDATORS["properties"](validator, rules, value, schema)

    return validators.extend(Draft7Validator, {"properties": check_properties})(load_schema(name))


def refuse_newer_format(stored: Any, newest_known: int, path: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > newest_known:
        message = f"it has format version {version}, and this msm-ab reads up to {newest_known}"
        raise refusal("format-newer", message, path)
