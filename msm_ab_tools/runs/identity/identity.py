"""What makes a run the same run: its model, its adapter and its key, whatever its label is."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from msm_ab_tools.core.naming import NameAndTags, Tag, is_training_progress_tag, make_tag_sort_key
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import ModelInfo, ModelLocation

_TRAINER_FOLDER = re.compile(r"(.*[/\\])?checkpoint-(\d+)[/\\]?")

TrainingProgress = tuple[tuple[bool, Tag], ...]
"""How far training had got. A later checkpoint sorts after an earlier one."""


@dataclass(frozen=True)
class ModelComponent:
    """A run's base model, or its stack of adapters. Equality ignores where the files are."""

    content: Hashable
    """The hashes of its weights."""
    naming: NameAndTags
    locations: tuple[ModelLocation, ...] = field(compare=False)
    from_output: tuple[str, ...] = field(default=(), compare=False)
    is_peer: bool = False
    """True for scores that ship with msm-ab, which are never merged with the user's own runs."""


class RunIdentity(NamedTuple):
    """Results with equal identities are shown as one run."""

    parts: tuple[ModelComponent, ...]
    """The model, and then its adapters if it has any."""
    key: RunKey
    """The run key without its wording, since one run may be scored in several wordings."""


def split_into_model_and_adapters(
    info: ModelInfo, weights: Weights, is_peer: bool = False
) -> tuple[ModelComponent, ...]:
    naming = NameAndTags(info.name, info.tags, info.pattern)
    model = ModelComponent(
        weights.without_adapters, naming, info.locations[:1], info.from_output[:1], is_peer
    )
    naming = NameAndTags(info.adapter_name, info.adapter_tags, info.adapter_pattern)
    # An adapter in memory has no hash of its own. The tuple keeps it from equalling its base.
    hashes = weights.adapters or (weights,)
    adapter = ModelComponent(hashes, naming, info.locations[1:], info.from_output[1:])
    return (model, adapter) if info.adapters else (model,)


def strip_matched_ending_from_path(pattern: str, path: str) -> str:
    """Remove the end of a path that matched a pattern: runs/seed1 and seed{seed} give runs."""
    return str(PurePath(*PurePath(path).parts[: -len(pattern.split("/"))]))


def infer_training_run_and_step(
    recipe: Hashable, tags: Mapping[str, Tag], source: str
) -> Iterator[tuple[Hashable, TrainingProgress]]:
    """Yield which training run a checkpoint belongs to, and how far training had got.

    One answer comes from tags such as `step`, and one from a folder name such as checkpoint-20.
    """
    if steps := sorted(filter(is_training_progress_tag, tags)):
        rest = frozenset(item for item in tags.items() if item[0] not in steps)
        yield (recipe, rest), tuple(make_tag_sort_key(tags[name]) for name in steps)
    if folder := _TRAINER_FOLDER.fullmatch(source):
        yield folder[1], (make_tag_sort_key(int(folder[2])),)
