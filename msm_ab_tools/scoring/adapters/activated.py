"""Activated LoRA, which leaves the model unchanged until certain tokens have appeared."""

from collections.abc import Sequence
from typing import Any

from msm_ab_tools.core.findings import excerpt, refusal
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompt


def require_alora_invocation_tokens(
    model: Any, prompts: Sequence[Prompt], encoder: Encoder
) -> None:
    """Refuse prompts on which peft would silently give the scores of the base model."""
    config = getattr(model, "active_peft_config", None)
    tokens = tuple(getattr(config, "alora_invocation_tokens", None) or ())
    if tokens and (
        lacking := sum(not _contains_token_sequence(prompt.token_ids, tokens) for prompt in prompts)
    ):
        text = excerpt(encoder.decode(tokens))
        message = (
            f"the adapter is invoked by the tokens {list(tokens)}, {text}, and {lacking} of "
            f"{len(prompts)} prompts lack them, so these would get the base model's scores"
        )
        raise refusal(
            "adapter-mismatch",
            message,
            fix="Use a chat template that writes these tokens, such as the one it was trained "
            "with.",
        )


def _contains_token_sequence(prompt: tuple[int, ...], tokens: tuple[int, ...]) -> bool:
    return any(prompt[start : start + len(tokens)] == tokens for start in range(len(prompt)))
