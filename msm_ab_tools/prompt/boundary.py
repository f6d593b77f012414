"""Checking a tokenizer against batteries, with the code that the tasks use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.findings import Finding, gathering
from msm_ab_tools.progress import tracked
from msm_ab_tools.prompt.prompts import TOKENS_SHOWN, Prompt, Prompter
from msm_ab_tools.prompt.template import choose_template
from msm_ab_tools.prompt.tokenizer import load_encoder
from msm_ab_tools.protocol import arm_of


@dataclass(frozen=True)
class Boundary:
    """One tokenizer in one arm: the prompts that passed, and how the first one ends."""

    tokenizer: str
    arm: str
    prompts: int
    longest: int
    last_tokens: str
    last_token_ids: list[int]
    letter_ids: list[int]
    example: str


def check_boundaries(
    source: str,
    settings: Mapping[str, Any],
    systems: Sequence[str | None],
    batteries: Sequence[Battery],
    findings: list[Finding],
) -> list[Boundary]:
    encoder = load_encoder(source, settings)
    template = choose_template(encoder.tokenizer, settings)
    boundaries = []
    for system in systems:
        prompts: list[Prompt] = []
        with gathering(findings):
            prompter = Prompter(encoder, template, system)
            findings += prompter.findings
            for battery in tracked(batteries, f"Checking {source}"):
                with gathering(findings):
                    prompts += prompter.prompts(battery).prompts
        if prompts:
            ending = prompts[0].token_ids[-TOKENS_SHOWN:]
            boundaries.append(
                Boundary(
                    tokenizer=source,
                    arm=str(arm_of(system)),
                    prompts=len(prompts),
                    longest=max(len(prompt.token_ids) for prompt in prompts),
                    last_tokens=encoder.show(ending),
                    last_token_ids=ending,
                    letter_ids=list(prompts[0].letter_ids),
                    example=prompts[0].context,
                )
            )
    return boundaries
