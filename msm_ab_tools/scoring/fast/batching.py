"""Decides which inputs go into one forward pass."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

TOKENS_PER_PASS_ON_CPU = 1024
TOKENS_PER_PASS_ON_GPU = 8192

_MOST_ROWS_WITH_A_CACHE = 128
_CACHED_TOKENS_PER_NEW_ONE = 16


def cost_of_a_pass(budget: int) -> int:
    """Estimate the fixed cost of a forward pass, as the number of tokens that cost as much.

    Even a one-token pass reads every weight. On a GPU it also launches thousands of kernels, which
    we take to cost as much as a thousand tokens.
    """
    return budget // (8 if budget > TOKENS_PER_PASS_ON_CPU else 32)


def most_rows(cached: int, budget: int) -> int:
    """Return the most rows for a batch that continues from a cache.

    Even a short row attends to the whole cache, and may have a recurrent state of its own.
    """
    by_attention = _CACHED_TOKENS_PER_NEW_ONE * budget // max(cached, 1)
    return max(1, min(_MOST_ROWS_WITH_A_CACHE, cost_of_a_pass(budget), by_attention))


def batches(
    items: Iterable[T],
    size: Callable[[T], int],
    budget: int,
    rows: int | None = None,
    passes: float = 0.5,
) -> Iterator[list[T]]:
    """Group items into batches, longest first.

    A batch ends when it is full, or when its padding would cost more than the overhead of
    `max_padding_in_passes` forward passes.
    """
    batch: list[T] = []
    padding = 0
    for item in sorted(items, key=size, reverse=True):
        if batch:
            width = size(batch[0])
            padding += width - size(item)
            is_full = len(batch) == rows or (len(batch) + 1) * width > budget
            if is_full or padding > passes * cost_of_a_pass(budget):
                yield batch
                batch, padding = [], 0
        batch.append(item)
    if batch:
        yield batch
