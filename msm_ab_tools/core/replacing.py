"""Temporarily replacing an attribute of another library's object."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def temporarily_replace(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute another value inside the block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
