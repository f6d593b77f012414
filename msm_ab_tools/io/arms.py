"""Reading arms: a system prompt in a file, or a conversation."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msm_ab_tools.core.arm import Arm, Turn, list_study_arms, make_named_arm
from msm_ab_tools.core.findings import excerpt, refusal
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.io.files import MIB, expand_user_path, parse_json, read_text

Conversation = str | Path | Sequence[Mapping[str, str]]
"""The path of a JSON file of messages, or the messages themselves."""

_FILE_NAME = re.compile(r"\S+\.(txt|md)")


def read_system_prompt_arm(name: str, source: str | Path, folder: Path = Path()) -> Arm:
    """Make an arm from a system prompt. `@FILE` or a Path is read, and other text is the prompt."""
    if isinstance(source, Path) or source.startswith("@"):
        # White space at the file's ends, such as its last line break, is not sent.
        return make_named_arm(name, read_text(_locate_arm_file(source, folder), MIB).strip())
    if _FILE_NAME.fullmatch(source) or os.path.isfile(folder / expand_user_path(source)):  # noqa: PTH113 (Path.is_file raises on long text)
        message = f"{source} names a file, and that name would be sent as the system prompt"
        fix = f'To send the text of the file, write "@{source}".'
        raise refusal("bad-option", message, fix=fix)
    return make_named_arm(name, source)


def _locate_arm_file(source: str | Path, folder: Path) -> Path:
    return folder / expand_user_path(
        source.removeprefix("@") if isinstance(source, str) else source
    )


def read_conversation_arm(name: str, source: Conversation, folder: Path = Path()) -> Arm:
    """Make an arm from a chat: an optional system message, then user and assistant by turns."""
    path = _locate_arm_file(source, folder) if isinstance(source, str | Path) else None
    content = parse_json(read_text(path, MIB), path) if path else source
    try:
        turns = _read_turns(content)
    except ValueError as error:
        raise refusal(
            "bad-option",
            f"in the arm {name}, {error}",
            path,
            fix='Write [{"role": ..., "content": ...}, ...]: a system message if you like, then '
            "user and assistant by turns, ending with the assistant.",
        ) from None
    if turns[0].role == "system":
        return make_named_arm(name, turns[0].content, turns[1:])
    return make_named_arm(name, None, turns)


def make_arms_from_arguments(
    personas: str | Sequence[str],
    systems: Mapping[str, str] | None,
    conversations: Mapping[str, Conversation] | None,
) -> list[Arm]:
    """Return the baseline arm, and an arm for each persona, system prompt and conversation."""
    if not all(isinstance(named, Mapping | None) for named in (systems, conversations)):
        fix = "Give each as a dict, with the arms' names as its keys."
        raise refusal("bad-option", "systems and conversations need names", fix=fix)
    arms = [read_system_prompt_arm(name, text or "") for name, text in (systems or {}).items()]
    arms += [read_conversation_arm(*item) for item in (conversations or {}).items()]
    return list_study_arms(as_list(personas), arms)


def name_conversation(source: Conversation) -> str:
    """Name a conversation that the user left unnamed, after its file if it has one."""
    return Path(source).stem if isinstance(source, str | Path) else "conversation"


def _read_turns(content: Any) -> list[Turn]:
    if isinstance(content, Mapping) and "messages" in content:
        # Some APIs take a system prompt or tools beside the messages. We refuse those, since
        # ignoring them would silently change the prompt.
        for key in filter(content.get, ("system", "tools")):
            raise ValueError(f"{key} stands beside the messages, and would not be sent")
        content = content["messages"]
    if not isinstance(content, list | tuple) or not content:
        raise ValueError(f"{excerpt(content)} is not a list of messages")
    turns, due = [], "user"
    for number, message in enumerate(content, start=1):
        turn = _read_turn(message, number)
        if turn.role != due and (turn.role, number) != ("system", 1):
            raise ValueError(
                f"message {number} has the role {excerpt(turn.role)}, where {due} is due"
            )
        turns.append(turn)
        due = "assistant" if turn.role == "user" else "user"
    if due == "assistant":
        raise ValueError("the last message is the user's, and the question would follow it")
    return turns


def _read_turn(message: Any, number: int) -> Turn:
    match message:
        case {"role": str(role), "content": str(text), **rest} if text.strip():
            for key in filter(rest.get, rest):
                raise ValueError(f"message {number} has {excerpt(key)}, which would not be sent")
            return Turn(role.strip().lower(), text)
    raise ValueError(f"message {number} needs a role, and text as its content")
