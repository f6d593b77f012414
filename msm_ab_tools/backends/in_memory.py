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
    require_unchanged_model_files: Callable[[], None] = lambda: None
    """A function that raises if the model's files have changed since it was loaded."""

    def score(
        self, prompts: Sequence[Prompt], report_progress: Advance, without_speedups: bool = False
    ) -> dict[Prompt, PromptScore]:
        require_alora_invocation_tokens(self.model, prompts, self.encoder)
        wanted: dict[tuple[int, ...], set[int]] = {}
        for prompt in prompts:
            wanted.setdefault(prompt.token_ids, set()).update(prompt.letter_ids)
        scores = (self.scorer.score_with_plain_passes if without_speedups else self.scorer.score)(
            wanted, report_progress
        )
        return {
            prompt: PromptScore(
                [score.logprobs[label] for label in prompt.letter_ids],
                [score.likeliest == label for label in prompt.letter_ids],
                self.encoder.decode_scored_tokens(score.top),
            )
            for prompt, score in ((prompt, scores[prompt.token_ids]) for prompt in prompts)
        }

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, report_progress: Advance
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
            advance=report_progress,
            end_of_turn=prompts[0].end_of_turn,
        )
        replies = generate_unless_replies_are_cut_off(every, write)
        return {prompt: [replies[one] for one in group] for prompt, group in seeded.items()}

    def clear_disk_cache(self) -> None:
        """Do nothing, because this back end caches no scores or replies on disk."""

    def complete_model_info(
        self, info: ModelInfo, generated_text: bool
    ) -> tuple[ModelInfo, list[Finding]]:
        # Check that the weight files did not change during scoring. On a CPU they may stay
        # memory-mapped, so overwriting one would change the loaded model.
        self.require_unchanged_model_files()
        info = add_loaded_model_details(info, self.model, self.autocast, torch.float32)
        return replace(
            info, strategy=self.scorer.name_last_used_strategies(generated_text)
        ), self.scorer.findings


def add_loaded_model_details(
    info: ModelInfo, model: Any, autocast_dtype: object, softmax_dtype: object
) -> ModelInfo:
    """Return `info` with the loaded model's precision, quantisation, kernels and any adapter."""
    if getattr(model, "peft_config", None) and not info.adapters:
        info = replace(info, adapters=(AdapterInfo("adapter"),))
    return replace(
        info,
        dtype=format_dtype(autocast_dtype or model.dtype),
        softmax_dtype=format_dtype(softmax_dtype),
        quantization=describe_quantization(model.config),
        kernels=describe_loaded_hub_kernels(),
        coarse_products=find_working_precision(model) != model.dtype,
    )
