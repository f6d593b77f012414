"""Finding what prompts share. Every function takes prompts in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass

Tokens = tuple[int, ...]

_LARGEST_FAMILY = 6


def shared_length(prompts: Sequence[Tokens]) -> int:
    """The length of the common prefix, short of any prompt's last token, which is scored."""
    first, last = prompts[0], prompts[-1]
    limit = min(map(len, prompts)) - 1
    return next((index for index in range(limit) if first[index] != last[index]), limit)


@dataclass(frozen=True)
class Tree:
    """A family laid out in one row as a prefix tree: each shared token appears once."""

    prompts: Sequence[Tokens]
    tokens: list[int]
    depths: list[int]
    paths: list[list[int]]
    """For each prompt, where its tokens are in the row."""


def make_tree(family: Sequence[Tokens]) -> Tree:
    tree = Tree(family, [], [], [])
    for index, prompt in enumerate(family):
        shared = shared_length(family[index - 1 : index + 1]) if index else 0
        new = range(len(tree.tokens), len(tree.tokens) + len(prompt) - shared)
        tree.paths.append([*(tree.paths[-1][:shared] if shared else ()), *new])
        tree.tokens.extend(prompt[shared:])
        tree.depths.extend(range(shared, len(prompt)))
    return tree


def families(prompts: Sequence[Tokens], budget: int) -> list[list[Tokens]]:
    """Neighbours that are best computed from one prefix, such as a scenario's two orders."""
    most = min(_LARGEST_FAMILY, budget // max(map(len, prompts)))
    groups: list[list[Tokens]] = []
    for prompt in prompts:
        group = groups[-1] if groups else []
        if 0 < len(group) < most and _saving([*group, prompt]) > _saving(group):
            group.append(prompt)
        else:
            groups.append([prompt])
    return groups


def _saving(family: Sequence[Tokens]) -> int:
    return (len(family) - 1) * shared_length(family)
