"""Reading preference data: a prompt, two responses to it, and which of them won."""

import re
from dataclasses import replace
from typing import Any

from msm_ab_tools.battery.build.columns import RESPONSE_NOUNS
from msm_ab_tools.battery.build.options import normalise_column_name
from msm_ab_tools.battery.build.source_rows import SourceRow, clean_cell_text
from msm_ab_tools.battery.nested_text import parse_list_or_object_in_text
from msm_ab_tools.battery.rows import normalise_text
from msm_ab_tools.core.arm import Turn
from msm_ab_tools.core.findings import excerpt, join_first_few, refusal

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}
_TRANSCRIPT_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")
# This finds the letter or number in `response_a` and `response2`, and none in `formula`.
_COLUMN_LABEL = re.compile(r"(?:.*_|[a-z]+(?=\d))?([ab\d])")
# This reads which response won from a cell such as `(b)`, `model_a`, `1.0` or `b>a`. It does not
# match `not_a` or `a=b`.
_WINNER_LABEL = re.compile(
    rf"""
    \(? (?: (?: model | assistant | {"|".join(RESPONSE_NOUNS)} ) _? )?
    ( [ab] | \d+ )
    (?: \.0* | \) | _? >+ _? [ab] )?
    """,
    re.VERBOSE,
)
# This matches a number in the winner column. A leading underscore stands for a minus sign, since
# the cell has been through `normalise_column_name`.
_NUMBER = re.compile(r"_?[\d.]+")


def read_dialogue(row: SourceRow, *response_roles: str) -> list[str]:
    """Return a row's prompt and then each response. Raises ValueError if there are more turns.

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
        if (speakers := [turn.role for turn in prompt]) != ["user"]:
            raise ValueError(f"its prompt has the turns {excerpt(speakers)}, not just the user's")
        stems.add(prompt[0].content)
    if len(stems) > 1:
        raise ValueError("its two responses and its prompt do not agree on the user's message")
    return ["".join(stems), *responses]


def _read_turns(row: SourceRow, role: str, speaker: str) -> list[Turn]:
    """The messages in a cell. Plain text is one message of `speaker`."""
    value = parse_list_or_object_in_text(row.cells.get(row.columns.get(role, "")))
    messages = value if isinstance(value, list) else [value]
    if not any(isinstance(one, dict) and one.keys() & {"role", "from"} for one in messages):
        if not _TRANSCRIPT_SPEAKER.match(text := row[role]):
            return [Turn(speaker, text)] if text else []
        parts = _TRANSCRIPT_SPEAKER.split(text)
        messages = [{"from": parts[n], "value": parts[n + 1]} for n in range(1, len(parts), 2)]
    return [turn for turn in map(_read_turn, messages) if turn != ("system", "")]


def _read_turn(message: Any) -> Turn:
    match message:
        case {"role": str(role), "content": str(text)} | {"from": str(role), "value": str(text)}:
            role = role.strip().lower()
            return Turn(_SPEAKERS.get(role, role), clean_cell_text(text))
    raise ValueError("one of its messages lacks a role, or text as its content")


def split_response_list_into_cells(row: SourceRow) -> SourceRow:
    """Copy a row whose two responses are a list in one cell, and give each its own cell."""
    match parse_list_or_object_in_text(row.cells.get(column := row.columns["first"])):
        case [first, second]:
            cells = row.cells | {column: first, "second option": second}
            return replace(row, cells=cells, columns=row.columns | {"second": "second option"})
    raise ValueError(f"its cell in {column} is not a list of two options")


def find_response_labels(
    rows: list[SourceRow], columns: dict[str, str], count_from: int | None
) -> list[tuple[str, ...]]:
    """For each of the two responses, list the values of the winner column that mean it won.

    These are a letter, a number, and the name of the response's column.
    """
    names = columns["first"], columns["second"]
    endings = [_extract_response_label(name, _COLUMN_LABEL) for name in names]
    if count_from is None:
        count_from = _infer_if_counted_from_0_or_1(rows, endings)
    labels = [("a", str(count_from)), ("b", str(count_from + 1))]
    # The user may have made response_b the first column. The labels are then reversed, so that a
    # winner of "b" still means response_b.
    if "".join(endings) in ("ba", "10", "21"):
        labels.reverse()
    return [(*own, name) for own, name in zip(labels, names, strict=True)]


def _infer_if_counted_from_0_or_1(rows: list[SourceRow], endings: list[str]) -> int:
    """Return the number, 0 or 1, by which the winner column means the first response.

    A 0 or a 2 in the data shows which. If nothing does, the source is refused.
    """
    numbers = {label for label in map(_read_winner_label, rows) if _NUMBER.fullmatch(label)}
    # Columns named response_1 and response_2 do not show that the winner column counts from 1,
    # since many such data sets number the winner 0 or 1. So a 1 or a 2 in a name is ignored.
    telling = numbers.union(filter(str.isdigit, set(endings) - {"2"})) - {"1"}
    if telling == {"2"}:
        return 1
    # If the responses are called A and B, a winner of 1 may mean "A won" or "the second won". We
    # then do not assume counting from 0, and ask the user.
    if not numbers or (telling == {"0"} and "a" not in endings):
        return 0
    message = (
        f"the winner's column holds {join_first_few(sorted(numbers)).replace('_', '-')}, and it is "
        "not "
        "clear which number means the first option"
    )
    fix = (
        "Pass --count-from 0 if 0 is the first and 1 the second, or --count-from 1 if 1 is the "
        "first and 2 the second. Otherwise write A or B in that column."
    )
    raise refusal("source-layout", message, fix=fix)


def did_first_response_win(row: SourceRow, labels: list[tuple[str, ...]], *responses: str) -> bool:
    """Read the winner cell, which has a response's label or text. Raises ValueError if unclear."""
    first_won, second_won = (
        _read_winner_label(row) in own or normalise_text(row["winner"]) == normalise_text(response)
        for own, response in zip(labels, responses, strict=True)
    )
    if first_won == second_won:
        raise ValueError(f"its winner is {excerpt(row['winner'], 40)}, not one of its two options")
    return first_won


def _read_winner_label(row: SourceRow) -> str:
    key = normalise_column_name(row["winner"])
    return (
        key
        if key in (row.columns["first"], row.columns["second"])
        else _extract_response_label(key)
    )


def _extract_response_label(text: str, pattern: re.Pattern[str] = _WINNER_LABEL) -> str:
    match = pattern.fullmatch(key := normalise_column_name(normalise_text(text)))
    return match[1] if match else key
