"""Keeps tokens and other secrets out of what we write."""

import re
from typing import Any

_HIDDEN = "<redacted>"
_SECRET_NAME = re.compile(
    r"""
    ^token$ | ^headers?$
    | (auth|access|api|hf|hub|bearer|session) [_-]? token  # hf_token, but not max_tokens
    | (api|access) [_-]? key
    | secret | password | credential | authorization
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SECRET_TEXT = re.compile(
    r"""
    \b hf_[A-Za-z0-9]{20,}     # a token of the hub
    | (?<=://) [^/\s@]+ (?=@)  # user:password in https://user:password@host
    """,
    re.VERBOSE,
)


def redact_text(text: str) -> str:
    """Hide hub tokens, and the credentials in URLs."""
    return _SECRET_TEXT.sub(_HIDDEN, text)


def redact(value: Any) -> Any:
    """A copy of nested settings without their secrets."""
    if isinstance(value, dict):
        return {
            name: _HIDDEN if _SECRET_NAME.search(str(name)) else redact(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    return redact_text(value) if isinstance(value, str) else value
