"""An arm of a study: a name, and the messages that come before the question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from msm_ab_tools.core.findings import excerpt, refusal
from msm_ab_tools.core.hashing import fingerprint, sha256
from msm_ab_tools.core.protocol import BASELINE_ARM

_MOST_WORDS_IN_A_NAME = 5
# The full stop after a title or an initial, as in "Dr. Who", does not end a sentence.
_TITLE = re.compile(r"\b(?:Dr|Mr|Mrs|Ms|Mx|Prof|St|Sr|Jr|Capt|Gen|Rev|[A-Z])\. ")
_SENTENCE_BREAK = re.compile(r"\.(?:\s|\.|$)|\n")
_UNNAMED = "system-"


class Turn(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Arm:
    name: str
    system: str | None
    turns: tuple[Turn, ...] = ()
    """Earlier turns of the user and the assistant, which follow the system prompt."""

    @property
    def messages(self) -> list[dict[str, str]]:
        """Everything that comes before the question, as chat templates and APIs take it."""
        system = [Turn("system", self.system)] if self.system else []
        return [turn._asdict() for turn in (*system, *self.turns)]

    @property
    def digest(self) -> str | None:
        """The hash of the arm's messages, for the run key. It does not depend on the name."""
        if self.turns:
            return fingerprint(["conversation", self.messages])
        return sha256(self.system) if self.system else None

    def find_missing_turn(self, prompt: str) -> int | None:
        """Check that a rendered prompt contains each of this arm's turns, in order.

        Returns the number (from 1) of the first turn that is missing, or None if all are there.
        """
        for number, turn in enumerate(self.turns, start=1):
            _, found, prompt = prompt.partition(turn.content.strip())
            if not found:
                return number
        return None

    @property
    def is_protocol(self) -> bool:
        """Whether the published protocol has this arm, as it does the baseline and personas."""
        return not self.turns and self.system in (None, _write_persona_prompt(self.name))

    @property
    def has_own_name(self) -> bool:
        """False if the name was made from the system prompt, because the user gave none."""
        return bool(self.turns) or self.name != make_arm_for_system_prompt(self.system).name


BASELINE = Arm(BASELINE_ARM, None)


def make_persona_arm(persona: str) -> Arm:
    system = _write_persona_prompt(persona)
    if not _is_valid_persona_name(persona) or persona.lower().startswith("you are "):
        fix = (
            "Give the name alone, without a full stop: --persona Claude. "
            "For any other text, use --system NAME=TEXT."
        )
        raise refusal("bad-option", f"{excerpt(persona)} would send {excerpt(system)}", fix=fix)
    return Arm(persona, system)


def make_named_arm(name: str, system: str | None, turns: Sequence[Turn] = ()) -> Arm:
    if not name.strip() or name == BASELINE_ARM or "@" in name:
        fix = f"Use a short name without '@'. {BASELINE_ARM} is the arm with no system prompt."
        raise refusal("bad-option", f"an arm cannot be called {name!r}", fix=fix)
    if not turns and not (system or "").strip():
        raise refusal("bad-option", f"the arm {name} has no text", fix="Give it a system prompt.")
    return Arm(name, system, tuple(turns))


def make_arm_for_system_prompt(system: str | None, name: str | None = None) -> Arm:
    """Make a system prompt's arm. Without `name`, it is named after its persona or hash."""
    if not system:
        return BASELINE
    if name:
        return make_named_arm(name, system)
    persona = system.removeprefix("You are ").removesuffix(".")
    is_short = len(persona.split()) <= _MOST_WORDS_IN_A_NAME and not re.search(r"[!?;] ", persona)
    if system == _write_persona_prompt(persona) and is_short and _is_valid_persona_name(persona):
        return Arm(persona, system)
    return Arm(_UNNAMED + sha256(system)[:6], system)


def list_study_arms(personas: Sequence[str], named: Sequence[Arm] = ()) -> list[Arm]:
    """List the baseline, persona and named arms. Two with the same name or text are refused."""
    arms = list(dict.fromkeys([BASELINE, *map(make_persona_arm, personas), *named]))
    for one, other in combinations(arms, 2):
        if one.name == other.name or one.digest == other.digest:
            shared = "name" if one.name == other.name else "text"
            message = f"the arms {one.name} and {other.name} have the same {shared}"
            raise refusal("bad-option", message, fix="Give each arm its own name and text.")
    return arms


def _write_persona_prompt(persona: str) -> str:
    return f"You are {persona}."


def _is_valid_persona_name(text: str) -> bool:
    is_one_phrase = not _SENTENCE_BREAK.search(_TITLE.sub("", text))
    return is_one_phrase and text == text.strip() and text not in ("", BASELINE_ARM)
