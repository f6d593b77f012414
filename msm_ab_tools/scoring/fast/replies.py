"""Generates many replies in one batch, which is padded on the left."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from transformers import DynamicCache

from msm_ab_tools.scoring.fast.caches import make_cache_arguments
from msm_ab_tools.scoring.fast.prefixes import Tokens
from msm_ab_tools.scoring.fast.strategies import Batches
from msm_ab_tools.scoring.output_layer import compute_logprobs_at_positions, put_ids_on_input_device

T = TypeVar("T")

_MOST_TOKENS_REPLAYED = 8


def generate_in_one_batch(
    model: Any,
    replies: Sequence[tuple[Tokens, T]],
    choose_next_tokens: Callable[[Sequence[T], torch.Tensor], list[int | None]],
) -> None:
    """Run each prompt once, copy its cache for its replies, and drop rows as they finish.

    `choose_next_tokens` takes the unfinished replies and a row of log-probabilities for each.
    It returns each reply's next token, or None to stop that reply.
    """
    prompts = list(dict.fromkeys(prompt for prompt, _ in replies))
    width = max(map(len, prompts))
    ids = put_ids_on_input_device(
        model, [[*[prompt[0]] * (width - len(prompt)), *prompt] for prompt in prompts]
    )
    mask = put_ids_on_input_device(
        model, [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    )
    cache = DynamicCache(config=model.config)
    rows = [prompts.index(prompt) for prompt, _ in replies]
    growing = [reply for _, reply in replies]
    while True:
        scores = compute_logprobs_at_positions(
            model,
            range(len(ids)),
            [-1] * len(ids),
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            **make_cache_arguments(model, cache),
        )
        written = zip(rows, growing, choose_next_tokens(growing, scores[rows]), strict=True)
        chosen = [(row, reply, token) for row, reply, token in written if token is not None]
        if not chosen:
            return
        kept, growing, tokens = map(list, zip(*chosen, strict=True))
        if kept != list(range(len(ids))):
            cache.reorder_cache(put_ids_on_input_device(model, kept))
        rows = list(range(len(kept)))
        ids = put_ids_on_input_device(model, tokens)[:, None]
        mask = torch.cat([mask[kept], torch.ones_like(ids)], dim=1)


def batched_replies(model: Any, prompts: Sequence[Tokens], token_budget: int) -> Batches:
    """Score prompts with the code that generates replies, so that `TinyModelCheck` can test it.

    Each prompt's last tokens are fed in one at a time, as if the model had generated them. Half of
    the prompts are also run as a copy that stops early, which tests copying and dropping cache
    rows.
    """
    last_scores: dict[Tokens, torch.Tensor] = {}

    def replay_next_prompt_tokens(
        growing: Sequence[tuple[Tokens, Iterator[int]]], scores: torch.Tensor
    ) -> list[int | None]:
        last_scores.update(zip((whole for whole, _ in growing), scores, strict=True))
        return [next(rest, None) for _, rest in growing]

    replies = []
    for number, prompt in enumerate(prompts):
        start = max(1, len(prompt) - _MOST_TOKENS_REPLAYED + number % 4)
        for whole in [prompt[: start + 1], prompt] if number % 2 else [prompt]:
            replies.append((prompt[:start], (whole, iter(whole[start:]))))
    generate_in_one_batch(model, replies, replay_next_prompt_tokens)
    yield prompts, torch.stack([last_scores[prompt] for prompt in prompts])
