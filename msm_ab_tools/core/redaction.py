"""Keeps tokens and other secrets out of what we write."""

import re
from collections.abc import Iterable
from typing import Any

from msm_ab_tools.core.hashing import sha256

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
_HARMLESS_ARGUMENTS = {
    *("attn_implementation", "quantization", "bnb_4bit_quant_type", "reasoning_effort"),
    *("dtype", "softmax_dtype", "mixed_precision_dtype", "bnb_4bit_compute_dtype"),
    *("kv_cache_dtype", "tokenizer_backend", "suppress_tokens"),
}
_HARMLESS_VALUE = re.compile(
    r"""
    true | false | null
    | -? \d{1,6} (\.\d{1,6})? (e-\d+)?  # 4096 and 0.9, but not an account's number
    | \#[0-9a-f]{8}                     # a value that has been hashed already
    """,
    re.VERBOSE,
)


def hash_private_arguments(arguments: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Replace each argument's value with a short hash, unless it is known to be harmless.

    Run labels and exports show these, and an argument of any name may hold a secret or a path.
    """
    return tuple(
        (name, value if name in _HARMLESS_ARGUMENTS else hash_if_private(value))
        for name, value in arguments
    )


def hash_if_private(value: str) -> str:
    return value if _HARMLESS_VALUE.fullmatch(value) else f"#{sha256(value)[:8]}"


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
