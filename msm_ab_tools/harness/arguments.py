"""Parses a model's arguments (`--model-args`), and refuses those that may hold a secret."""

import re
from collections.abc import Mapping
from typing import Any

from lm_eval.utils import handle_arg_string

from msm_ab_tools.core.findings import excerpt, join_first_few, refusal
from msm_ab_tools.core.redaction import redact
from msm_ab_tools.core.study_config import NAMING_ARGUMENTS, choose_text_or_parsed_value

_SWITCHES = {
    *("trust_remote_code", "add_bos_token", "use_fast_tokenizer", "parallelize", "truncation"),
    *("load_in_4bit", "load_in_8bit"),
}
_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_KEY_IN_URL = re.compile(r"[?&][\w-]*(?:key|token|secret|sig)=", re.IGNORECASE)


def parse_model_args(text: str) -> dict[str, Any]:
    arguments = {}
    for part in filter(str.strip, text.split(",")):
        name, equals, value = map(str.strip, part.partition("="))
        if not equals:
            fix = "Write KEY=VALUE pairs with commas between them."
            raise refusal("bad-option", "a part of --model-args has no '='", fix=fix)
        guess = handle_arg_string(value)
        is_number = type(guess) in (int, float)
        arguments[name] = choose_text_or_parsed_value(name, value, guess) if is_number else guess
    return parse_boolean_arguments(arguments)


def parse_boolean_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert yes, no, on and off to booleans.

    The harness leaves these words as strings, so `no` and `off` would count as true.
    """
    read = dict(arguments)
    for name, value in arguments.items():
        if not isinstance(value, str) or name in NAMING_ARGUMENTS:
            continue
        read[name] = _WORDS.get(value.strip().lower(), value)
        if name in _SWITCHES and not isinstance(read[name], bool):
            raise refusal("bad-option", f"{name} is {excerpt(value)}", fix="Give true or false.")
    return read


def copy_revision_to_adapter(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Use `revision` for the adapter too, as `--model hf` does, unless it has its own revision."""
    if arguments.get("peft") and arguments.get("revision"):
        return {"adapter_revision": arguments["revision"], **arguments}
    return dict(arguments)


def refuse_secrets(arguments: Mapping[str, Any]) -> None:
    texts = {name: value for name, value in arguments.items() if value not in (None, False)}
    secret = [
        name
        for name, value in texts.items()
        if redact({name: value}) != {name: value} or _KEY_IN_URL.search(str(value))
    ]
    if secret:
        raise refusal(
            "bad-option",
            f"{join_first_few(secret)} may hold a secret",
            fix="Put the key in the back end's environment variable, such as OPENAI_API_KEY.",
        )
