"""Wherever a user may give a list, one item alone will do."""

from collections.abc import Iterable, Mapping
from typing import Any


def as_list(value: Any) -> list[Any]:
    """Make a list of a value. None gives [], and a string, path or mapping is a single item."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return [] if value is None else [value]
