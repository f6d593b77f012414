"""A chat template, and rendering one question into a prefilled context."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from msm_ab_tools.core.arm import BASELINE, Arm
from msm_ab_tools.core.findings import MsmAbError, refusal, summarise_error
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.protocol import PREFILL
from msm_ab_tools.io.files import read_json, read_text
from msm_ab_tools.prompt.answer_start import find_text_before_answer

PLAIN = "plain"
FIXED_DATE = datetime(2025, 1, 1)
GIVE_A_TEMPLATE = (
    "Give a file, another model or `plain` (off-protocol) with --chat-template, or as "
    "chat_template in --metadata."
)


_PLAIN_TEXT = (
    "{% for message in messages %}{{ message['content'] }}"
    "{{ '\\n\\n' if not loop.last else '' }}{% endfor %}"
)
# This macro replaces transformers' strftime_now, so that a template which prints today's date gives
# the same prompt on every day.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{code}', '{FIXED_DATE:%{code}}')" for code in "aAbBdHIjmMpSyY")
    + "|replace('%-d', '1')|replace('%e', ' 1')|replace('%F', '2025-01-01') }}{% endmacro %}\n"
)
_REASONING_SWITCHES = ("enable_thinking", "thinking")


@dataclass(frozen=True)
class ChatTemplate:
    text: str
    source: str

    @property
    def sha256(self) -> str:
        return sha256(self.text)

    @property
    def uses_current_date(self) -> bool:
        return "strftime_now" in self.text

    def render(
        self, tokenizer: Any, question: str, arm: Arm = BASELINE, prefill: str = PREFILL
    ) -> str:
        """Render the prompt whose next token is the answer's label, such as A or B.

        Normally this is the template's generation prompt plus the prefill. If an answer cannot
        follow that prompt, as when it opens a reasoning block, the prefill is rendered as an
        unfinished assistant message.
        """
        lead = _find_template_text_before_answer(self, tokenizer)
        if lead is None:
            return self.render_unfinished_answer(tokenizer, question, arm, prefill)
        return self.render_generation_prompt(tokenizer, question, arm) + lead + prefill

    def render_generation_prompt(
        self, tokenizer: Any, question: str, arm: Arm = BASELINE, reasoning: bool = False
    ) -> str:
        """Render the prompt for generating, with reasoning on or off if the template allows."""
        messages = make_chat_messages(question, arm)
        return self._apply_chat_template(tokenizer, messages, reasoning, add_generation_prompt=True)

    def render_unfinished_answer(self, tokenizer: Any, question: str, arm: Arm, answer: str) -> str:
        """Render the conversation up to the end of `answer`, with no end-of-turn token."""
        messages = [*make_chat_messages(question, arm), {"role": "assistant", "content": answer}]
        return self._apply_chat_template(
            tokenizer, messages, reasoning=False, continue_final_message=True
        )

    def _apply_chat_template(
        self, tokenizer: Any, messages: list[dict[str, str]], reasoning: bool, **ending: bool
    ) -> str:
        text = _FIXED_CLOCK + self.text if self.uses_current_date else self.text
        switches = dict.fromkeys(_REASONING_SWITCHES, reasoning)
        try:
            rendered = tokenizer.apply_chat_template(
                messages, chat_template=text, tokenize=False, **ending, **switches
            )
        except Exception as error:  # A template can raise anything.
            message = (
                f"the template cannot render a conversation of text ({summarise_error(error)})"
            )
            raise refusal("template-error", message, self.source) from error
        return str(rendered)


PLAIN_TEMPLATE = ChatTemplate(_PLAIN_TEXT, PLAIN)


@lru_cache(maxsize=4)
def _find_template_text_before_answer(template: ChatTemplate, tokenizer: Any) -> str | None:
    """Find the text that the template puts between the generation prompt and the answer.

    It is found once, with a placeholder question, so that all questions and arms are rendered
    alike.
    """
    question, answer = "MSMAB-QUESTION", "MSMAB-ANSWER"
    finished = template.render_unfinished_answer(
        tokenizer, question, BASELINE, answer
    ).removesuffix(answer)
    try:
        generating = template.render_generation_prompt(tokenizer, question)
    except MsmAbError:  # Without a generation prompt, `render` continues an answer instead.
        return None
    if question not in generating or question not in finished:
        return None
    return find_text_before_answer(
        generating.partition(question)[2], finished.partition(question)[2]
    )


def make_chat_messages(question: str, arm: Arm) -> list[dict[str, str]]:
    return [*arm.messages, {"role": "user", "content": question}]


def get_tokenizer_template(tokenizer: Any) -> ChatTemplate | None:
    return _parse_chat_template_field(tokenizer.chat_template, str(tokenizer.name_or_path))


def require_template(template: ChatTemplate | None, source: str) -> ChatTemplate:
    if template is None:
        raise refusal(
            "template-error", "there is no chat template here", source, fix=GIVE_A_TEMPLATE
        )
    return template


def read_template_file(path: Path) -> ChatTemplate | None:
    if path.suffix != ".json":
        return ChatTemplate(read_text(path), str(path))
    content = read_json(path)
    value = content.get("chat_template") if isinstance(content, dict) else None
    return _parse_chat_template_field(value, str(path))


def _parse_chat_template_field(value: Any, source: str) -> ChatTemplate | None:
    if isinstance(value, list):
        value = {item.get("name"): item.get("template") for item in value if isinstance(item, dict)}
    text = value.get("default") if isinstance(value, dict) else value
    return ChatTemplate(text, source) if text and isinstance(text, str) else None
