"""A listing records which runs one `msmab run` asked for. It is written once, and never changed."""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.naming import Tag, list_placeholders
from msm_ab_tools.core.redaction import redact_text
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.files import read_bytes
from msm_ab_tools.runs.identity.identity import (
    ModelComponent,
    TrainingProgress,
    infer_training_run_and_step,
    split_into_model_and_adapters,
    strip_matched_ending_from_path,
)
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.schemas import refuse_newer_format

FORMAT_VERSION = 1
_RESTORE = "Restore it, or delete it and give the same `msmab run` again. Nothing is scored twice."


class TrainingStage(NamedTuple):
    training: Hashable
    """What the steps of one training run share."""
    progress: TrainingProgress


@dataclass(frozen=True)
class ListedRun:
    model: ModelInfo
    """Its names and tags, and where it was found."""
    arm: str
    key: RunKey
    """The run key, with the settings of the run's replies. Its wording is ignored."""
    result_count: int = 1
    """How many results it has once it is scored in full, over all batteries and wordings."""
    is_deleted: bool = False

    @cached_property
    def model_and_adapters(self) -> tuple[ModelComponent, ...]:
        return split_into_model_and_adapters(self.model, self.key.weights)

    @cached_property
    def recipe(self) -> Hashable:
        """An id that all seeds and checkpoints of one study file entry share, in every arm."""
        return tuple(_list_component_identifiers(part)[-1] for part in self.model_and_adapters)

    @cached_property
    def recipe_aliases(self) -> set[Hashable]:
        """The names and paths by which a later run is recognised as this run's recipe.

        They do not depend on the trained weights, so they still match after retraining.
        """
        model, *adapter = map(_list_component_identifiers, self.model_and_adapters)
        # An adapter's base model is also recognised by the hash of its weights, so that the recipe
        # still matches after the base is moved or renamed.
        return set(
            product([*model, self.model_and_adapters[0].content], *adapter) if adapter else model
        )

    @cached_property
    def training_stage(self) -> TrainingStage:
        source = self.model.adapter or self.model.source
        training, progress = next(
            infer_training_run_and_step(None, self.tags_from_path_pattern, source), (None, ())
        )
        return TrainingStage((self.recipe, training), progress)

    @cached_property
    def tags_from_path_pattern(self) -> dict[str, Tag]:
        """The tags read from placeholders in the path, such as seed=1 from runs/seed{seed}."""
        matched = list_placeholders(f"{self.model.pattern}{self.model.adapter_pattern}")
        return {name: tag for name, tag in self.model.all_tags.items() if name in matched}


def _list_component_identifiers(part: ModelComponent) -> list[Hashable]:
    """The ids of a model or an adapter: its name if it has one, and otherwise its paths.

    The paths are given in full, and relative to the output folder.
    """
    name, pattern = part.naming.name, part.naming.pattern or ""
    fixed_tags = frozenset(
        tag for tag in part.naming.tags.items() if tag[0] not in list_placeholders(pattern)
    )
    if name:
        return [(name, fixed_tags)]
    paths, revisions = zip(*part.locations, strict=True)
    stages = pattern.split("+")
    return [
        (
            pattern,
            fixed_tags,
            revisions,
            *(map(strip_matched_ending_from_path, stages, stack) if pattern else stack),
        )
        for stack in (paths, part.from_output or paths)
    ]


@dataclass(frozen=True)
class Listing:
    runs: Sequence[ListedRun]
    study: str | None = None
    """The study file's path relative to the output folder. None if there were only flags."""
    settings: str | None = None
    """The study file's `settings_hash` at the time."""
    flags: Sequence[str] = ()
    """The study file's keys that flags replaced."""
    exclude: Sequence[str] = ()
    """What the study file excluded at the time, each as tag=value."""
    wordings: Sequence[Wording] | None = None
    batteries: Sequence[tuple[BatteryInfo, Sequence[str]]] | None = None
    """Each battery with the ids of its requested scenarios. None means all that are stored."""
    subset: str | None = None
    files: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """For each local file that decides a score, its time of change and its hash."""
    replaces: Sequence[str] = ()
    """What this listing replaces: whole listings by name, and single runs as NAME/POSITION."""
    format_version: int = FORMAT_VERSION
    path: Path = Path()
    """The path of the listing's file, which is not stored in that file."""

    @property
    def name(self) -> str:
        return self.path.stem

    def assign_file_path(self, output: Path, number: int) -> "Listing":
        """Return a copy whose file name is made of a sequence number and a hash of its content."""
        digest = fingerprint(json.loads(self.to_json()))[:16]
        return replace(self, path=output / "listings" / f"listing-{number:05}-{digest}.json")

    def to_json(self) -> str:
        content = asdict(self)
        del content["path"]
        return redact_text(json.dumps(content))


LISTING_FORMAT = TypeAdapter(Listing)


def read_listing(path: Path) -> Listing:
    try:
        content = json.loads(read_bytes(path))
    except (ValueError, RecursionError):
        content = None
    refuse_newer_format(content, FORMAT_VERSION, path)
    if not path.stem.endswith(fingerprint(content)[:16]):
        raise refusal("run-invalid", "the listing is cut off or edited", path, fix=_RESTORE)
    return replace(LISTING_FORMAT.validate_python(content), path=path)
