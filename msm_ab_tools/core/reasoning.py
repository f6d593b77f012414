"""Finding and removing reasoning blocks, such as <think>...</think>, in prompts and replies."""

import re

_TAG = r"(?:\w{1,30}:)?(?:think|thinking|thought|reasoning)"
_END_BY_START = {
    f"<{_TAG}>": f"</{_TAG}>",
    r"\[THINK\]": r"\[/THINK\]",
    "◁think▷": "◁/think▷",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|START_THINKING\|>": r"<\|END_THINKING\|>",
    r"<\|channel>thought": r"<channel\|>",
    r"<\|channel\|>(?:analysis|commentary)": r"<\|channel\|>final",
    r" to=self<\|message\|>": " to=user",
}
_START, _END = "|".join(_END_BY_START), "|".join(_END_BY_START.values())


def strip_reasoning(text: str) -> str:
    """Return the text after the last closing tag, such as </think>, even with no opening tag."""
    return re.split(_END, text, flags=re.IGNORECASE)[-1]


def find_unclosed_reasoning_tag(text: str) -> str | None:
    """Return an opening tag, such as <think>, that is never closed, or None."""
    start = re.search(_START, strip_reasoning(text), re.IGNORECASE)
    return start[0] if start else None


def holds_reasoning(text: str) -> bool:
    return bool(re.search(f"{_START}|{_END}", text, re.IGNORECASE))


def drop_empty_reasoning_blocks(text: str) -> str:
    return re.sub(rf"\s*({_START})\s*({_END})\s*", "", text, flags=re.IGNORECASE)
