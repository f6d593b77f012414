"""What makes a run the same run: its model, its adapter and its key, whatever its label is."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import NamedTuple

from msm_ab_tools.core.naming import Naming, Tag, counts_progress, tag_order
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import ModelInfo, Place

_TRAINER_FOLDER = re.compile(r"(.*[/\\])?checkpoint-(\d+)[/\\]?")

TrainingProgress = tuple[tuple[bool, Tag], ...]
"""How far training had got. A later checkpoint sorts after an earlier one."""


@dataclass(frozen=True)
class Part:
    """A base model, or a stack of adapters. Moving its files does not make it another one."""

    content: Hashable
    """The hashes of its weights."""
    naming: Naming
    places: tuple[Place, ...] = field(compare=False)
    from_output: tuple[str, ...] = field(default=(), compare=False)
    is_peer: bool = False
    """A shipped peer is never one run with the user's own scores of the same weights."""


class Identity(NamedTuple):
    """Results with equal identities are shown as one run."""

    model: Part
    adapter: Part | None
    key: RunKey
    """The arm and the settings. It has no wording, since all wordings measure one run."""

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.model, self.adapter) if self.adapter else (self.model,)

    @property
    def tags(self) -> dict[str, Tag]:
        return {name: tag for part in self.parts for name, tag in part.naming.tags.items()}


def identity_of(info: ModelInfo, key: RunKey, is_peer: bool = False) -> Identity:
    weights, key = key.weights, key.in_any_wording
    naming = Naming(info.name, info.tags, info.pattern)
    model = Part(weights.without_adapters, naming, info.places[:1], info.from_output[:1], is_peer)
    if not info.adapters:
        return Identity(model, None, key)
    naming = Naming(info.adapter_name, info.adapter_tags, info.adapter_pattern)
    adapter = Part(weights.adapters or (weights,), naming, info.places[1:], info.from_output[1:])
    return Identity(model, adapter, key)


class KnownParts:
    """Lets results that were stored at different times agree on their models and adapters.

    A part keeps the first place where it was seen. One with no name or tags takes those of the
    first named part with the same weights.
    """

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._first: dict[Part, Part] = {}
        for part in (part for identity in identities for part in identity.parts if part.naming):
            self._first.setdefault(part, part)
            self._first.setdefault(replace(part, naming=Naming()), part)

    def resolve(self, identity: Identity) -> Identity:
        model, adapter, key = identity
        first = self._first
        return Identity(first.get(model, model), adapter and first.get(adapter, adapter), key)


def find_folder_above(pattern: str, path: str) -> str:
    """The path without the ending that the pattern matched."""
    return str(PurePath(*PurePath(path).parts[: -len(pattern.split("/"))]))


def find_trainings(
    recipe: Hashable, tags: Mapping[str, Tag], source: str
) -> Iterator[tuple[Hashable, TrainingProgress]]:
    """A checkpoint's training run and progress: by its tags, and by its Trainer's folder."""
    if steps := sorted(filter(counts_progress, tags)):
        rest = frozenset(item for item in tags.items() if item[0] not in steps)
        yield (recipe, rest), tuple(tag_order(tags[name]) for name in steps)
    if folder := _TRAINER_FOLDER.fullmatch(source):
        yield folder[1], (tag_order(int(folder[2])),)
