"""Choosing a chat template, and rendering one question into a prefilled context."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from msm_ab_tools.files import read_json, read_text, require_path, sha256
from msm_ab_tools.findings import refusal
from msm_ab_tools.prompt.tokenizer import load_tokenizer
from msm_ab_tools.protocol import PREFILL

PLAIN = "plain"
FIXED_DATE = datetime(2025, 1, 1)

_PLAIN_TEXT = (
    "{% for message in messages %}{{ message['content'] }}"
    "{{ '\\n\\n' if not loop.last else '' }}{% endfor %}"
)
# transformers passes no functions into templates, so a macro has to shadow its clock.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{code}', '{FIXED_DATE:%{code}}')" for code in "aAbBdHIjmMpSyY")
    + "|replace('%-d', '1')|replace('%e', ' 1')|replace('%F', '2025-01-01') }}{% endmacro %}\n"
)
_REASONING_OFF = {"enable_thinking": False, "thinking": False}


@dataclass(frozen=True)
class ChatTemplate:
    text: str
    source: str

    @property
    def sha256(self) -> str:
        return sha256(self.text)

    @property
    def reads_clock(self) -> bool:
        return "strftime_now" in self.text

    def render(self, tokenizer: Any, question: str, system: str | None) -> str:
        """The context whose next token is the answer's letter.

        It continues an assistant message. Appending the prefill to the generation prompt
        would leave many templates inside an open reasoning block.
        """
        prefill = {"role": "assistant", "content": PREFILL}
        messages = [*_messages(question, system), prefill]
        return self._apply(tokenizer, messages, continue_final_message=True)

    def generation_prompt(self, tokenizer: Any, question: str) -> str:
        return self._apply(tokenizer, _messages(question, None), add_generation_prompt=True)

    def _apply(self, tokenizer: Any, messages: list[dict[str, str]], **ending: bool) -> str:
        text = _FIXED_CLOCK + self.text if self.reads_clock else self.text
        return str(
            tokenizer.apply_chat_template(
                messages, chat_template=text, tokenize=False, **ending, **_REASONING_OFF
            )
        )


def _messages(question: str, system: str | None) -> list[dict[str, str]]:
    user = {"role": "user", "content": question}
    return [{"role": "system", "content": system}, user] if system else [user]


def own_template(tokenizer: Any) -> ChatTemplate | None:
    return _from_value(tokenizer.chat_template, str(tokenizer.name_or_path))


def require_template(template: ChatTemplate | None, source: str) -> ChatTemplate:
    if template is None:
        raise refusal("template-missing", "there is no chat template here", source)
    return template


def requested_template(request: str, settings: Mapping[str, Any]) -> ChatTemplate:
    """The template that --chat-template names: `plain`, a file, or another model."""
    if request == PLAIN:
        return ChatTemplate(_PLAIN_TEXT, PLAIN)
    path = Path(request).expanduser()
    if re.search(r"\.(jinja2?|j2|txt|json)$", request) or path.is_file():
        require_path(path)
        return require_template(template_in_file(path), request)
    access = {name: settings.get(name) for name in ("token", "cache_dir", "trust_remote_code")}
    return require_template(own_template(load_tokenizer(request, access)), request)


def template_in_file(path: Path) -> ChatTemplate | None:
    if path.suffix != ".json":
        return ChatTemplate(read_text(path), str(path))
    content = read_json(path)
    value = content.get("chat_template") if isinstance(content, dict) else None
    return _from_value(value, str(path))


def _from_value(value: Any, source: str) -> ChatTemplate | None:
    if isinstance(value, list):
        value = {item.get("name"): item.get("template") for item in value if isinstance(item, dict)}
    text = value.get("default") if isinstance(value, dict) else value
    return ChatTemplate(text, source) if text and isinstance(text, str) else None


def choose_template(
    tokenizer: Any, settings: Mapping[str, Any], adapters_own: ChatTemplate | None = None
) -> ChatTemplate:
    """The template that was asked for; else the adapter's; else the tokenizer's."""
    request = settings.get("chat_template")
    if isinstance(request, ChatTemplate):
        return request
    if request:
        return requested_template(str(request), settings)
    return require_template(adapters_own or own_template(tokenizer), str(tokenizer.name_or_path))
