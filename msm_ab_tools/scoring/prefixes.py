"""Finding what prompts share. Every function takes prompts in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

Tokens = tuple[int, ...]


def shared_length(prompts: Sequence[Tokens]) -> int:
    """The length of the common prefix, short of any prompt's last token, which is scored."""
    first, last = prompts[0], prompts[-1]
    limit = min(map(len, prompts)) - 1
    return next((index for index in range(limit) if first[index] != last[index]), limit)


@dataclass
class Pack:
    """Prompts laid out in one row as a prefix tree: each shared token appears once."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each prompt, where its tokens are in the row."""


def pack_trees(prompts: Sequence[Tokens], budget: int) -> list[Pack]:
    """Packs of about `budget` tokens, which end between families and so split no shared stem."""
    packs = [Pack()]
    previous: Tokens = ()
    for family in families(prompts):
        if packs[-1].tokens and len(packs[-1].tokens) + _size(family) > budget:
            packs.append(Pack())
        for prompt in family:
            if len(packs[-1].tokens) >= budget:
                packs.append(Pack())
            pack = packs[-1]
            shared = shared_length([previous, prompt]) if pack.paths else 0
            new = range(len(pack.tokens), len(pack.tokens) + len(prompt) - shared)
            pack.paths.append([*(pack.paths[-1][:shared] if shared else ()), *new])
            pack.tokens += prompt[shared:]
            pack.depths += range(shared, len(prompt))
            previous = prompt
    return packs


def families(prompts: Sequence[Tokens], most: int = 8) -> list[list[Tokens]]:
    """Neighbours that are best computed from one prefix, such as a scenario's two orders."""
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


def _size(family: Sequence[Tokens]) -> int:
    return sum(map(len, family)) - _saving(family)
