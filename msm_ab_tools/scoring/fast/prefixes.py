"""Finds the token prefixes that prompts share. Every function takes prompts in sorted order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

Tokens = tuple[int, ...]

# Prompts are grouped only if they share this many tokens. They may share fewer by chance, as when
# two questions start with "A".
_LEAST_SHARED = 3


def count_shared_prefix_tokens(prompts: Sequence[Tokens]) -> int:
    """Count the tokens that all prompts begin with, never including a prompt's last token."""
    first, last = prompts[0], prompts[-1]
    limit = min(map(len, prompts)) - 1
    return next((index for index in range(limit) if first[index] != last[index]), limit)


def group_by_first_tokens(prompts: Sequence[Tokens]) -> list[list[Tokens]]:
    """Group prompts that begin with the same tokens, such as the two orders of one scenario."""

    def make_grouping_key(prompt: Tokens) -> tuple[Tokens, bool]:
        return prompt[:_LEAST_SHARED], len(prompt) > _LEAST_SHARED

    return [list(group) for _, group in groupby(prompts, make_grouping_key)]


@dataclass(frozen=True)
class PackedPrefixTree:
    """Prompts that begin alike, packed into one input row in which shared tokens appear once."""

    prompts: Sequence[Tokens]
    tokens: list[int]
    depths: list[int]
    paths: list[list[int]]
    """For each prompt, where its tokens are in the row."""


def pack_prefix_tree(group: Sequence[Tokens]) -> PackedPrefixTree:
    tree = PackedPrefixTree(group, [], [], [])
    for prompt, shared in zip(group, [0, *_count_tokens_shared_by_neighbours(group)], strict=True):
        new = range(len(tree.tokens), len(tree.tokens) + len(prompt) - shared)
        tree.paths.append([*(tree.paths[-1][:shared] if shared else ()), *new])
        tree.tokens.extend(prompt[shared:])
        tree.depths.extend(range(shared, len(prompt)))
    return tree


def split_into_prefix_trees(
    group: Sequence[Tokens], max_row_tokens: int
) -> Iterator[PackedPrefixTree]:
    """Pack sorted prompts into input rows, in each of which shared tokens appear once.

    A group that exceeds `max_row_tokens` is split between the two adjacent prompts that share the
    fewest tokens, until every part fits or is a single prompt.
    """
    parts = [group]
    while parts:
        part = parts.pop()
        overlaps = _count_tokens_shared_by_neighbours(part)
        if not overlaps or sum(map(len, part)) - sum(overlaps) <= max_row_tokens:
            yield pack_prefix_tree(part)
        else:
            cuts = (
                (overlap, abs(2 * cut - len(part)), cut) for cut, overlap in enumerate(overlaps, 1)
            )
            *_, cut = min(cuts)
            parts += [part[cut:], part[:cut]]


def _count_tokens_shared_by_neighbours(prompts: Sequence[Tokens]) -> list[int]:
    return [count_shared_prefix_tokens(pair) for pair in pairwise(prompts)]
