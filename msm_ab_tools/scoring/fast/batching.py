"""Decides which inputs go into one forward pass."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

TOKENS_PER_PASS_ON_CPU = 1024
TOKENS_PER_PASS_ON_GPU = 8192

_MOST_ROWS_WITH_A_CACHE = 128
_CACHED_TOKENS_PER_NEW_ONE = 16


def estimate_pass_overhead_in_tokens(token_budget: int) -> int:
    """Estimate the fixed overhead of one forward pass, as an equivalent number of tokens.

    Even a one-token pass reads every weight. On a GPU it also launches thousands of kernels, which
    we take to cost as much as a thousand tokens.
    """
    return token_budget // (8 if token_budget > TOKENS_PER_PASS_ON_CPU else 32)


def choose_max_batch_rows(cached_tokens: int, token_budget: int) -> int:
    """Return how many rows a batch may have when each row continues from a key-value cache.

    Rows are limited, because even a short one attends to the whole cache, and may have a recurrent
    state of its own.
    """
    by_attention = _CACHED_TOKENS_PER_NEW_ONE * token_budget // max(cached_tokens, 1)
    return max(
        1,
        min(_MOST_ROWS_WITH_A_CACHE, estimate_pass_overhead_in_tokens(token_budget), by_attention),
    )


def batch_by_length(
    items: Iterable[T],
    count_tokens: Callable[[T], int],
    token_budget: int,
    max_rows: int | None = None,
    max_padding_in_passes: float = 0.5,
) -> Iterator[list[T]]:
    """Group items into batches, longest first.

    A batch ends when it is full, or when its padding would cost more than the overhead of
    `max_padding_in_passes` forward passes.
    """
    batch: list[T] = []
    padding = 0
    for item in sorted(items, key=count_tokens, reverse=True):
        if batch:
            width = count_tokens(batch[0])
            padding += width - count_tokens(item)
            is_full = len(batch) == max_rows or (len(batch) + 1) * width > token_budget
            if is_full or padding > max_padding_in_passes * estimate_pass_overhead_in_tokens(
                token_budget
            ):
                yield batch
                batch, padding = [], 0
        batch.append(item)
    if batch:
        yield batch
