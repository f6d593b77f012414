"""Reading a list or an object that a table holds as text, as CSV and some data sets do."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.io.files import parse_json

# It matches the start of `[{"role": "user"}]` and `['tea', 'milk']`, and not of `[laughs] No`.
_OPENS_NESTED_VALUE = re.compile(r"""\s* [\[{] \s* [\[{"']""", re.VERBOSE)


def parse_list_or_object_in_text(value: Any) -> Any:
    """The list or object that a text spells as JSON or as pandas writes it, or else the value."""
    if isinstance(value, str) and _OPENS_NESTED_VALUE.match(value):
        for parse in (json.loads, ast.literal_eval):
            with suppress(
                MsmAbError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                # Reading it again applies the limits that hold for any JSON of a user's.
                return parse_json(json.dumps(parse(value)), Path())
    return value
