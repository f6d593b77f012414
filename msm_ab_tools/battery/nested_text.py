"""Reading a list or an object that a table holds as text, as CSV and some data sets do."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.io.files import parse_json

# This recognises text that starts like a list or an object, such as `[{"role": "user"}]` or
# `['tea', 'milk']`, but not `[laughs] No`.
_OPENS_NESTED_VALUE = re.compile(r"""\s* [\[{] \s* [\[{"']""", re.VERBOSE)


def parse_list_or_object_in_text(value: Any) -> Any:
    """Parse text that spells a list or an object, in JSON or Python. Return other values as is."""
    if isinstance(value, str) and _OPENS_NESTED_VALUE.match(value):
        for parse in (json.loads, ast.literal_eval):
            with suppress(
                MsmAbError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                # Parsing it again with parse_json applies our limits on users' JSON, such as its
                # depth.
                return parse_json(json.dumps(parse(value)), Path())
    return value
