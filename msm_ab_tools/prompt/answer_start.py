"""Finds where the answer starts, from the text that a chat template writes after the question."""

import re

from msm_ab_tools.core.reasoning import drop_empty_reasoning_blocks, find_unclosed_reasoning_tag


def find_text_before_answer(generation_prompt_tail: str, finished_turn_tail: str) -> str | None:
    """Return the text that a model writes before its answer starts, or None if that is unknown.

    Args:
        generation_prompt_tail: the text after the question in the generation prompt.
        finished_turn_tail: the text between the question and the answer in a finished turn.
    """
    if find_unclosed_reasoning_tag(generation_prompt_tail):
        return None
    if finished_turn_tail.startswith(generation_prompt_tail):
        # A finished turn may have more text before its answer, such as a space or gpt-oss's channel
        # header, which the model would write. It would not write an empty reasoning block.
        rest = finished_turn_tail.removeprefix(generation_prompt_tail)
        return rest if drop_empty_reasoning_blocks(rest) else ""
    reaches_the_answer = _find_words(
        drop_empty_reasoning_blocks(finished_turn_tail)
    ) <= _find_words(generation_prompt_tail)
    return "" if reaches_the_answer else None


def _find_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
