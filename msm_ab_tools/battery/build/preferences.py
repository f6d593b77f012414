"""Reading preference data: a prompt, two responses to it, and which of them won."""

import re
from typing import Any

from msm_ab_tools.battery.build.columns import RESPONSE_NOUNS, column_key
from msm_ab_tools.battery.build.source_rows import SourceRow, plain_text
from msm_ab_tools.battery.rows import comparable
from msm_ab_tools.core.arm import Turn
from msm_ab_tools.core.findings import excerpt, listing, refusal

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}
_TRANSCRIPT_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")
# This finds the letter or number in `response_a` and `response2`, and none in `formula`.
_COLUMN_LABEL = re.compile(r"(?:.*_|[a-z]+(?=\d))?([ab\d])")
# This finds the letter or number in `(b)`, `model_a`, `response_2` and `1.0`, and none in `not_a`.
_WINNER_LABEL = re.compile(
    rf"""
    \(? (?: (?: model | assistant | {"|".join(RESPONSE_NOUNS)} ) _? )?
    ( [ab] | \d+ )
    (?: \.0* | \) )?
    """,
    re.VERBOSE,
)


def read_dialogue(row: SourceRow, *response_roles: str) -> list[str]:
    """The prompt's text and each response's. Raises ValueError(reason) for other dialogues.

    A cell holds text or messages. A response's messages may repeat the prompt, or replace it.
    """
    prompts, responses = [_read_turns(row, "stem", "user")], []
    for role in response_roles:
        *prompt, response = _read_turns(row, role, "assistant") or [Turn("assistant", "")]
        if response.role != "assistant":
            raise ValueError("a response does not end with the assistant's message")
        prompts.append(prompt)
        responses.append(response.content)
    stems = set()
    for prompt in filter(None, prompts):
        speakers = [turn.role for turn in prompt]
        if "system" in speakers:
            raise ValueError("it has a system message, which a battery cannot hold")
        if speakers != ["user"]:
            raise ValueError("its prompt is a dialogue, and not one message of the user's")
        stems.add(prompt[0].content)
    if len(stems) > 1:
        raise ValueError("its two responses and its prompt do not agree on the user's message")
    return ["".join(stems), *responses]


def _read_turns(row: SourceRow, role: str, speaker: str) -> list[Turn]:
    """The messages in a cell. Plain text is one message of `speaker`."""
    value = row.cells.get(row.columns.get(role, ""))
    messages = value if isinstance(value, list) else [value]
    if not any(isinstance(message, dict) for message in messages):
        if not _TRANSCRIPT_SPEAKER.match(text := row[role]):
            return [Turn(speaker, text)] if text else []
        parts = _TRANSCRIPT_SPEAKER.split(text)
        messages = [{"from": parts[n], "value": parts[n + 1]} for n in range(1, len(parts), 2)]
    return [turn for turn in map(_read_turn, messages) if turn != ("system", "")]


def _read_turn(message: Any) -> Turn:
    match message:
        case {"role": str(role), "content": str(text)} | {"from": str(role), "value": str(text)}:
            role = role.strip().lower()
            return Turn(_SPEAKERS.get(role, role), plain_text(text))
    raise ValueError("one of its messages lacks a role, or text as its content")


def find_response_labels(rows: list[SourceRow], columns: dict[str, str]) -> list[str]:
    """What the winner's column calls each response: the ending of its column's name, or all of it.

    Data sets count from 0 or from 1, so a source whose numbers and columns disagree is refused.
    """
    names = [columns["first"], columns["second"]]
    first, second = labels = [_label_in(name, _COLUMN_LABEL) for name in names]
    if first == second:
        return names
    winners = {row["winner"] for row in rows}
    numbers = {
        text if text[0] == "-" else _label_in(text)
        for text in winners
        if re.fullmatch(r"-?[\d.]+", text)
    }
    if unknown := sorted(numbers.difference(labels)):
        message = (
            f"{columns['winner']} holds {listing(unknown)}, and it is not clear whether that "
            f"means {' or '.join(names)}"
        )
        fix = f"Write {first} or {second} in that column, and `tie` where neither won."
        raise refusal("source-layout", message, fix=fix)
    return labels


def first_response_won(row: SourceRow, labels: list[str], *responses: str) -> bool:
    """The cell holds the winner's label, its column's name or its text. Raises ValueError."""
    winner = row["winner"]
    if (column := column_key(winner)) in (row.columns["first"], row.columns["second"]):
        return column == row.columns["first"]
    said = _label_in(winner)
    if said in ("a", "b") and {"a", "b"}.isdisjoint(labels):
        labels = ["a", "b"]  # Unlike numbers, letters always start at the first response.
    first_won, second_won = (
        said == label or comparable(winner) == comparable(response)
        for label, response in zip(labels, responses, strict=True)
    )
    if first_won == second_won:
        raise ValueError(f"its winner is {excerpt(winner, 40)}, not {' or '.join(labels)}")
    return first_won


def _label_in(text: str, pattern: re.Pattern[str] = _WINNER_LABEL) -> str:
    match = pattern.fullmatch(key := column_key(comparable(text)))
    return match[1] if match else key
