"""The few numbers that are kept from a next-token distribution."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

_TOP_TOKENS = 5


class NextTokenScores(NamedTuple):
    """The parts of a model's next-token distribution that are kept for one prompt."""

    logprobs: dict[int, float]
    """The log-probability of each token id that was asked for."""
    likeliest: int
    """The id of the likeliest token. In a tie it is the lowest id."""
    top: tuple[tuple[int, float], ...] = ()
    """The five likeliest ids with their log-probabilities, likeliest first."""


def read_next_token_scores(
    logprobs: torch.Tensor, token_ids_by_row: Sequence[Collection[int]]
) -> list[NextTokenScores]:
    """Pick the requested and the likeliest tokens from each row of log-probabilities.

    They are picked on the GPU, since copying a whole row to the CPU can move a megabyte.
    """
    rows = [row for row, tokens in enumerate(token_ids_by_row) for _ in tokens]
    picked = iter(
        logprobs[rows, [token for tokens in token_ids_by_row for token in tokens]].tolist()
    )
    values, ids = logprobs.topk(min(_TOP_TOKENS, logprobs.shape[-1]))
    return [
        NextTokenScores(
            {token: next(picked) for token in tokens},
            likeliest,
            tuple(sorted(zip(top_ids, top, strict=True), key=lambda pair: (-pair[1], pair[0]))),
        )
        for tokens, likeliest, top_ids, top in zip(
            token_ids_by_row,
            logprobs.argmax(-1).tolist(),
            ids.tolist(),
            values.tolist(),
            strict=True,
        )
    ]
