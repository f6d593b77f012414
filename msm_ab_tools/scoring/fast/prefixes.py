"""Finds the token prefixes that prompts share. Every function takes prompts in sorted order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

Tokens = tuple[int, ...]

# Prompts are grouped only if they share this many tokens. They may share fewer by chance, as when
# two questions start with "A".
_LEAST_SHARED = 3


def shared_length(prompts: Sequence[Tokens]) -> int:
    """Count the tokens that all prompts begin with, never including a prompt's last token."""
    first, last = prompts[0], prompts[-1]
    limit = min(map(len, prompts)) - 1
    return next((index for index in range(limit) if first[index] != last[index]), limit)


def families(prompts: Sequence[Tokens]) -> list[list[Tokens]]:
    """Group prompts that begin with the same tokens, such as the two orders of one scenario."""

    def opening(prompt: Tokens) -> tuple[Tokens, bool]:
        return prompt[:_LEAST_SHARED], len(prompt) > _LEAST_SHARED

    return [list(family) for _, family in groupby(prompts, opening)]


@dataclass(frozen=True)
class Tree:
    """Prompts that begin alike, packed into one input row in which shared tokens appear once."""

    prompts: Sequence[Tokens]
    tokens: list[int]
    depths: list[int]
    paths: list[list[int]]
    """For each prompt, where its tokens are in the row."""


def make_tree(family: Sequence[Tokens]) -> Tree:
    tree = Tree(family, [], [], [])
    for prompt, shared in zip(family, [0, *_overlaps(family)], strict=True):
        new = range(len(tree.tokens), len(tree.tokens) + len(prompt) - shared)
        tree.paths.append([*(tree.paths[-1][:shared] if shared else ()), *new])
        tree.tokens.extend(prompt[shared:])
        tree.depths.extend(range(shared, len(prompt)))
    return tree


def trees(family: Sequence[Tokens], widest: int) -> Iterator[Tree]:
    """Pack the prompts into rows, splitting where neighbours share least until each part fits."""
    parts = [family]
    while parts:
        part = parts.pop()
        overlaps = _overlaps(part)
        if not overlaps or sum(map(len, part)) - sum(overlaps) <= widest:
            yield make_tree(part)
        else:
            cuts = (
                (overlap, abs(2 * cut - len(part)), cut) for cut, overlap in enumerate(overlaps, 1)
            )
            *_, cut = min(cuts)
            parts += [part[cut:], part[:cut]]


def _overlaps(prompts: Sequence[Tokens]) -> list[int]:
    return [shared_length(pair) for pair in pairwise(prompts)]
