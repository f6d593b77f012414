"""The little that is kept of a next-token distribution."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

_TOP_TOKENS = 5


class NextToken(NamedTuple):
    """What a model expects after one prompt.

    Attributes:
        logprobs: the log-probability of each token that was asked for, by id.
        likeliest: the id of the likeliest token; the lowest, in a tie.
        top: the five likeliest ids with their log-probabilities, likeliest first.
    """

    logprobs: dict[int, float]
    likeliest: int
    top: tuple[tuple[int, float], ...] = ()


def read_rows(logprobs: torch.Tensor, wanted: Sequence[Collection[int]]) -> list[NextToken]:
    """Picks on the device: a whole row is a megabyte with a large vocabulary."""
    rows = [row for row, tokens in enumerate(wanted) for _ in tokens]
    picked = iter(logprobs[rows, [token for tokens in wanted for token in tokens]].tolist())
    values, ids = logprobs.topk(min(_TOP_TOKENS, logprobs.shape[-1]))
    return [
        NextToken(
            {token: next(picked) for token in tokens},
            likeliest,
            tuple(sorted(zip(top_ids, top, strict=True), key=lambda pair: (-pair[1], pair[0]))),
        )
        for tokens, likeliest, top_ids, top in zip(
            wanted, logprobs.argmax(-1).tolist(), ids.tolist(), values.tolist(), strict=True
        )
    ]
