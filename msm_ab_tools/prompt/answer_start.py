"""Where an answer starts, told from the text that a template writes after the question."""

import re

_FLAGS = re.DOTALL | re.IGNORECASE
_REASONING_BLOCKS = (
    (r"<((?:\w+:)?(?:think|thinking|thought|reasoning))>", r"</\1>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final"),
    (r" to=self<\|message\|>", r" to=user"),
)
_OPEN = [re.compile(f"{start}(?!.*{end})", _FLAGS) for start, end in _REASONING_BLOCKS]
_EMPTY = [re.compile(rf"\s*{start}\s*{end}\s*", _FLAGS) for start, end in _REASONING_BLOCKS]


def open_reasoning_block(text: str) -> str | None:
    return next((match.group() for block in _OPEN if (match := block.search(text))), None)


def lead_in(generating: str, finished: str) -> str | None:
    """What a model writes between its generation prompt and its answer; None if unknown.

    Args:
        generating: the text after the question in the generation prompt.
        finished: the text between the question and the answer in a finished turn.
    """
    if open_reasoning_block(generating):
        return None
    if finished.startswith(generating):
        # A space, or the rest of a header, such as gpt-oss's channel. An empty reasoning block
        # is only how the template files a turn that had none.
        rest = finished.removeprefix(generating)
        return rest if _without_empty_blocks(rest) else ""
    reaches_the_answer = _words(_without_empty_blocks(finished)) <= _words(generating)
    return "" if reaches_the_answer else None


def _without_empty_blocks(text: str) -> str:
    for block in _EMPTY:
        text = block.sub("", text)
    return text


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
