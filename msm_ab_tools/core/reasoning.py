"""Reasoning blocks, as chat templates and models write them."""

import re

_FLAGS = re.DOTALL | re.IGNORECASE
_TAG = r"(?:\w{1,30}:)?(?:think|thinking|thought|reasoning)"
_REASONING_BLOCKS = (
    (f"<({_TAG})>", r"</\1>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    ("◁think▷", "◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final"),
    (r" to=self<\|message\|>", r" to=user"),
)
_OPEN = [re.compile(f"{start}(?!.*{end})", _FLAGS) for start, end in _REASONING_BLOCKS]
_STARTS = re.compile("|".join(start for start, _ in _REASONING_BLOCKS), _FLAGS)
_ENDS = re.compile("|".join(end for _, end in _REASONING_BLOCKS).replace(r"\1", _TAG), _FLAGS)
_EMPTY = [re.compile(rf"\s*{start}\s*{end}\s*", _FLAGS) for start, end in _REASONING_BLOCKS]


def open_reasoning_block(text: str) -> str | None:
    return next((match.group() for block in _OPEN if (match := block.search(text))), None)


def after_reasoning(reply: str, lead: str = "") -> str | None:
    """The text after a reply's reasoning, or None if the reasoning never ends.

    `lead` is the prompt's text just before the reply, in which a template may already have opened a
    reasoning block.
    """
    *reasoning, answer = _ENDS.split(reply)
    is_open = _STARTS.search(answer) or (not reasoning and open_reasoning_block(lead))
    return None if is_open else answer


def without_empty_blocks(text: str) -> str:
    for block in _EMPTY:
        text = block.sub("", text)
    return text
