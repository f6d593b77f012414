"""Writing many replies in one batch, which is padded on the left."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import DynamicCache

from msm_ab_tools.scoring.fast.caches import with_cache
from msm_ab_tools.scoring.fast.prefixes import Tokens
from msm_ab_tools.scoring.fast.strategies import Batches
from msm_ab_tools.scoring.output_layer import as_input, logprobs_at

Writer = Callable[[torch.Tensor], int | None]
"""Takes the log-probabilities of a reply's next token. Returns its choice, or None to stop."""

_MOST_TOKENS_REPLAYED = 8


def write_in_one_batch(model: Any, replies: Sequence[tuple[Tokens, Writer]]) -> None:
    """Run each prompt once, copy its cache for its replies, and drop rows as they finish."""
    prompts = list(dict.fromkeys(prompt for prompt, _ in replies))
    width = max(map(len, prompts))
    ids = as_input(model, [[*[prompt[0]] * (width - len(prompt)), *prompt] for prompt in prompts])
    mask = as_input(model, [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    cache = DynamicCache(config=model.config)
    growing = [(prompts.index(prompt), writer) for prompt, writer in replies]
    while True:
        scores = logprobs_at(
            model,
            range(len(ids)),
            [-1] * len(ids),
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            **with_cache(model, cache),
        )
        chosen = [(row, writer, writer(scores[row])) for row, writer in growing]
        chosen = [(row, writer, token) for row, writer, token in chosen if token is not None]
        if not chosen:
            return
        rows = [row for row, _, _ in chosen]
        if rows != list(range(len(ids))):
            cache.reorder_cache(as_input(model, rows))
        growing = list(enumerate(writer for _, writer, _ in chosen))
        ids = as_input(model, [[token] for _, _, token in chosen])
        mask = torch.cat([mask[rows], torch.ones_like(ids)], dim=1)


def batched_replies(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """Score prompts by writing their last tokens as replies, so that the proof can try that too.

    Every other prompt has a second, shorter reply, so that rows are both copied and dropped.
    """
    last_scores: dict[Tokens, torch.Tensor] = {}

    def replay(prompt: Tokens, start: int) -> Writer:
        rest = iter(prompt[start:])

        def write(scores: torch.Tensor) -> int | None:
            last_scores[prompt] = scores
            return next(rest, None)

        return write

    replies = []
    for number, prompt in enumerate(prompts):
        start = max(1, len(prompt) - _MOST_TOKENS_REPLAYED + number % 4)
        if number % 2:
            replies.append((prompt[:start], replay(prompt[: start + 1], start)))
        replies.append((prompt[:start], replay(prompt, start)))
    write_in_one_batch(model, replies)
    yield prompts, torch.stack([last_scores[prompt] for prompt in prompts])
