"""The back end for a transformers model that is in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from msm_ab_tools.backends.protocol import Advance, PromptScore
from msm_ab_tools.core.decoding import Decoding, Reply, generate_unless_replies_are_cut_off
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import AdapterInfo, ModelInfo
from msm_ab_tools.scoring.adapters.activated import require_alora_invocation_tokens
from msm_ab_tools.scoring.device_and_dtype import (
    describe_loaded_hub_kernels,
    describe_quantization,
    format_dtype,
)
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.generation import generate_text_replies
from msm_ab_tools.scoring.precision import find_working_precision


@dataclass(frozen=True)
class InMemoryBackend:
    model: Any
    encoder: Encoder
    scorer: Scorer
    autocast: torch.dtype | None = None
    warn_of_changed_input_files: Callable[[], None] = lambda: None
    """Refuses if the files that the model was loaded from have changed."""

    def score(
        self, prompts: Sequence[Prompt], advance: Advance, plainly: bool = False
    ) -> dict[Prompt, PromptScore]:
        require_alora_invocation_tokens(self.model, prompts, self.encoder)
        wanted: dict[tuple[int, ...], set[int]] = {}
        for prompt in prompts:
            wanted.setdefault(prompt.token_ids, set()).update(prompt.letter_ids)
        scores = (self.scorer.score_plainly if plainly else self.scorer.score)(wanted, advance)
        return {
            prompt: PromptScore(
                [score.logprobs[label] for label in prompt.letter_ids],
                [score.likeliest == label for label in prompt.letter_ids],
                self.encoder.decode_scored_tokens(score.top),
            )
            for prompt, score in ((prompt, scores[prompt.token_ids]) for prompt in prompts)
        }

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, advance: Advance
    ) -> dict[Prompt, list[Reply]]:
        require_alora_invocation_tokens(self.model, prompts, self.encoder)
        seeded = {
            p: [(p.token_ids, seed) for seed in decoding.derive_reply_seeds(p.context)]
            for p in prompts
        }
        every = [one for group in seeded.values() for one in group]
        write = partial(
            generate_text_replies,
            self.model,
            self.encoder.tokenizer,
            self.scorer,
            temperature=decoding.temperature,
            tokens=decoding.reply_tokens,
            advance=advance,
            end_of_turn=prompts[0].end_of_turn,
        )
        replies = generate_unless_replies_are_cut_off(every, write)
        return {prompt: [replies[one] for one in group] for prompt, group in seeded.items()}

    def forget_kept(self) -> None:
        """A local model's replies cost no money, so none are kept."""

    def describe(self, info: ModelInfo, of_replies: bool) -> tuple[ModelInfo, list[Finding]]:
        # On a CPU the weights may stay mapped to their files, so a check at loading is too early.
        self.warn_of_changed_input_files()
        info = as_loaded(info, self.model, self.autocast, torch.float32)
        return replace(
            info, strategy=self.scorer.name_last_used_strategies(of_replies)
        ), self.scorer.findings


def as_loaded(info: ModelInfo, model: Any, autocast: object, softmax: object) -> ModelInfo:
    """Add the precision, quantisation, kernels and any adapter that the loaded model has."""
    if getattr(model, "peft_config", None) and not info.adapters:
        info = replace(info, adapters=(AdapterInfo("adapter"),))
    return replace(
        info,
        dtype=format_dtype(autocast or model.dtype),
        softmax_dtype=format_dtype(softmax),
        quantization=describe_quantization(model.config),
        kernels=describe_loaded_hub_kernels(),
        coarse_products=find_working_precision(model) != model.dtype,
    )
