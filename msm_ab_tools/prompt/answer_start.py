"""Where an answer starts, told from the text that a template writes after the question."""

import re

from msm_ab_tools.core.reasoning import drop_empty_reasoning_blocks, find_unclosed_reasoning_tag


def lead_in(generating: str, finished: str) -> str | None:
    """What a model writes between its generation prompt and its answer; None if unknown.

    Args:
        generating: the text after the question in the generation prompt.
        finished: the text between the question and the answer in a finished turn.
    """
    if find_unclosed_reasoning_tag(generating):
        return None
    if finished.startswith(generating):
        # The rest is a space or more of a header, such as gpt-oss's channel. An empty reasoning
        # block does not count: the template adds it to finished turns, and no model writes it.
        rest = finished.removeprefix(generating)
        return rest if drop_empty_reasoning_blocks(rest) else ""
    reaches_the_answer = _words(drop_empty_reasoning_blocks(finished)) <= _words(generating)
    return "" if reaches_the_answer else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
