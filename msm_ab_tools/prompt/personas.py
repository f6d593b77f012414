"""From persona names to the arms of a study."""

from collections.abc import Sequence

from msm_ab_tools.findings import refusal
from msm_ab_tools.protocol import arm_of, persona_prompt


def persona_system(persona: str) -> str:
    system = persona_prompt(persona)
    is_sentence = persona.lower().startswith("you are ")
    if arm_of(system) != persona or persona != persona.strip() or is_sentence:
        fix = "Give the name alone, without a full stop: --persona Claude."
        raise refusal("bad-option", f"{persona!r} would send {system!r}", fix=fix)
    return system


def system_prompts(personas: Sequence[str]) -> list[str | None]:
    """The baseline arm, which sends none, and then each persona's."""
    return [None, *map(persona_system, dict.fromkeys(personas))]
