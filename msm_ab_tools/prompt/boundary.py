"""Checks that a tokenizer encodes each answer letter as exactly one token after the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.findings import Finding, collect_errors
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.prompt.prompts import TOKENS_SHOWN, Prompt, Prompter, wording_fits_battery


@dataclass(frozen=True)
class TokenBoundaryReport:
    """The result of checking that each answer letter is exactly one token after the prompt.

    It counts the prompts that passed in one arm and wording, and shows the first one's last tokens.
    """

    tokenizer: str
    arm: str
    prompts: int
    longest: int
    last_tokens: str
    last_token_ids: list[int]
    letter_ids: list[int]
    example: str
    wording: str = PROTOCOL.name


def check_token_boundary(
    source: str, prompter: Prompter, batteries: Sequence[Battery], findings: list[Finding]
) -> list[TokenBoundaryReport]:
    """Check that each answer letter is exactly one token after every prompt of the batteries.

    Return one report, or none if no prompt passes. Problems are added to `findings`.
    """
    findings += prompter.findings
    prompts: list[Prompt] = []
    askable = [battery for battery in batteries if wording_fits_battery(prompter.wording, battery)]
    for battery in show_progress(askable, f"Checking {source}"):
        with collect_errors(findings):
            prompts += prompter.make_prompts(battery).prompts
    if not prompts:
        return []
    ending = prompts[0].token_ids[-TOKENS_SHOWN:]
    boundary = TokenBoundaryReport(
        tokenizer=source,
        arm=prompter.arm.name,
        prompts=len(prompts),
        longest=max(len(prompt.token_ids) for prompt in prompts),
        last_tokens=prompter.encoder.format_tokens_with_ids(ending),
        last_token_ids=list(ending),
        letter_ids=list(prompts[0].letter_ids),
        example=prompts[0].context,
        wording=prompter.wording.name,
    )
    return [boundary]
