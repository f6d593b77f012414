"""Checks what a chat template adds, drops or rejects, by rendering a placeholder question."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msm_ab_tools.core.arm import BASELINE, Arm, Turn
from msm_ab_tools.core.findings import (
    Finding,
    MsmAbError,
    excerpt,
    finding,
    refusal,
    summarise_error,
)
from msm_ab_tools.core.protocol import PREFILL
from msm_ab_tools.core.reasoning import find_unclosed_reasoning_tag
from msm_ab_tools.prompt.template import FIXED_DATE, PLAIN, ChatTemplate

PROBE_QUESTION = "MSMAB-PROBE-QUESTION"
_PROBE_SYSTEM = "MSMAB-PROBE-SYSTEM"

_REPAIR_THE_TURNS = (
    "Take any reasoning out of the turns, or give another template with --chat-template."
)
MARKER = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Za-z_]+\]|〈\|\w+\|〉")
_ROLE = re.compile(r"^\s*(?:system|developer|user)\b:?", re.IGNORECASE)


def render_and_check_context(
    template: ChatTemplate, tokenizer: Any, question: str, arm: Arm, prefill: str = PREFILL
) -> str:
    context = template.render(tokenizer, question, arm, prefill)
    if context.count(question) != 1 or not context.endswith(prefill):
        message = f"the context does not hold {excerpt(question)} once and then end in the prefill"
        raise refusal("template-error", message, template.source)
    return context


def check_template(
    template: ChatTemplate, tokenizer: Any, arm: Arm, prefill: str = PREFILL
) -> list[Finding]:
    """Refuse a template that cannot render the arm's messages. Return findings on what it adds."""
    system = arm.system
    context = render_and_check_context(template, tokenizer, PROBE_QUESTION, BASELINE, prefill)
    if arm.messages:
        # Placeholder messages are tried first, because the template's own text might contain a real
        # message by chance and so hide that it was dropped.
        turns = tuple(Turn(turn.role, f"<MSMAB-TURN-{n}>") for n, turn in enumerate(arm.turns))
        for probe in (Arm(arm.name, system and _PROBE_SYSTEM, turns), arm):
            _render_placeholder_question_in_arm(template, tokenizer, probe, prefill)
        context = _render_placeholder_question_in_arm(
            template, tokenizer, replace(arm, turns=turns), prefill
        )
    before, _, after = context.partition(PROBE_QUESTION)
    if block := find_unclosed_reasoning_tag(after):
        message = f"with reasoning off, the prefill still follows an open {block!r}: {after!r}"
        raise refusal("template-error", message, template.source)

    notes = []
    if template.source == PLAIN:
        message = "the prompts use a plain layout and no chat template"
        fix = "Use a chat template where there is one."
        notes.append(finding("off-protocol", message, fix=fix))
    if own_text := _extract_prose_added_by_template(
        before.replace(system, "") if system else before
    ):
        alone = "beside the conversation" if arm.turns else "so this baseline has a persona"
        where = "beside the system prompt" if system else alone
        message = f"the template adds {excerpt(own_text, 400)}, {where}"
        notes.append(finding("template-own-text", message))
    if template.uses_current_date:
        message = f"the template's date is fixed at {FIXED_DATE:%Y-%m-%d}"
        notes.append(finding("template-date", message))
    with suppress(MsmAbError):  # A template may have no generation prompt.
        generating = template.render_generation_prompt(tokenizer, PROBE_QUESTION)
        if find_unclosed_reasoning_tag(generating.partition(PROBE_QUESTION)[2]):
            message = "this model reasons before every answer in normal use"
            notes.append(finding("template-always-reasons", message))
    return [replace(item, path=template.source) for item in notes]


def require_arm_messages_in_context(context: str, arm: Arm, template: ChatTemplate) -> None:
    """Refuse a rendered prompt that lacks the arm's system prompt, or any of its turns in order."""
    if arm.system and arm.system.strip() not in context:
        message = f"the template leaves the system message of the arm {arm.name} out of the prompt"
        raise refusal("persona-unsupported", message, template.source)
    if number := arm.find_missing_turn(context.partition(PROBE_QUESTION)[0]):
        message = f"the template drops, alters or moves turn {number} of the arm {arm.name}"
        raise refusal("persona-unsupported", message, template.source, fix=_REPAIR_THE_TURNS)


def _render_placeholder_question_in_arm(
    template: ChatTemplate, tokenizer: Any, arm: Arm, prefill: str
) -> str:
    try:
        context = template.render(tokenizer, PROBE_QUESTION, arm, prefill)
    except MsmAbError as error:
        what = f"the messages of the arm {arm.name}" if arm.turns else "a system message"
        message = f"the template rejects {what} ({summarise_error(error.__cause__ or error)})"
        fix = _REPAIR_THE_TURNS if arm.turns else None
        raise refusal("persona-unsupported", message, template.source, fix=fix) from error
    require_arm_messages_in_context(context, arm, template)
    return context


def _extract_prose_added_by_template(preamble: str) -> str:
    """Return the words that a template adds before the question, as in a default system prompt.

    Control tokens and role names are left out.
    """
    pieces = (_ROLE.sub("", piece).split() for piece in MARKER.split(preamble))
    prose = (piece for piece in pieces if sum(any(map(str.isalnum, word)) for word in piece) > 1)
    return " ".join(word for piece in prose for word in piece)
