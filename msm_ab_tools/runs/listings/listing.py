"""A listing says which runs one `msmab run` stood for. It is written once, and never changed."""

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
    Part,
    TrainingProgress,
    find_folder_above,
    find_parts,
    find_trainings,
)
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.schemas import refuse_newer_format

FORMAT_VERSION = 1
_RESTORE = "Restore it, or delete it and give the same `msmab run` again. Nothing is scored twice."


class Stage(NamedTuple):
    training: Hashable
    """What the steps of one training run share."""
    progress: TrainingProgress


@dataclass(frozen=True)
class ListedRun:
    model: ModelInfo
    """Its names and tags, and where it was found."""
    arm: str
    key: RunKey
    """It has the decoding and the end tokens of the run's replies. Its wording means nothing."""
    result_count: int = 1
    """How many results it has once it is scored in full, over all batteries and wordings."""
    is_deleted: bool = False

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return find_parts(self.model, self.key.weights)

    @cached_property
    def recipe(self) -> Hashable:
        """What the seeds and checkpoints of one entry share, in every arm."""
        return tuple(_find_aliases(part)[-1] for part in self.parts)

    @cached_property
    def aliases(self) -> set[Hashable]:
        """Every way in which a user means its recipe, whatever weights that holds today."""
        model, *adapter = map(_find_aliases, self.parts)
        # An adapter is also on the same model where that model has only been moved or renamed.
        return set(product([*model, self.parts[0].content], *adapter) if adapter else model)

    @cached_property
    def stage(self) -> Stage:
        source = self.model.adapter or self.model.source
        training, progress = next(find_trainings(None, self.matched_tags, source), (None, ()))
        return Stage((self.recipe, training), progress)

    @cached_property
    def matched_tags(self) -> dict[str, Tag]:
        """The tags that a pattern gave it."""
        matched = list_placeholders(f"{self.model.pattern}{self.model.adapter_pattern}")
        return {name: tag for name, tag in self.model.all_tags.items() if name in matched}


def _find_aliases(part: Part) -> list[Hashable]:
    """Its name. Failing that, its source as a full path and as the way from the output folder."""
    name, pattern = part.naming.name, part.naming.pattern or ""
    fixed_tags = frozenset(
        tag for tag in part.naming.tags.items() if tag[0] not in list_placeholders(pattern)
    )
    if name:
        return [(name, fixed_tags)]
    paths, revisions = zip(*part.places, strict=True)
    stages = pattern.split("+")
    return [
        (
            pattern,
            fixed_tags,
            revisions,
            *(map(find_folder_above, stages, stack) if pattern else stack),
        )
        for stack in (paths, part.from_output or paths)
    ]


@dataclass(frozen=True)
class Listing:
    runs: Sequence[ListedRun]
    study: str | None = None
    """The study file, as the way from the output folder. None if there were only flags."""
    settings: str | None = None
    """The study file's `settings_hash` at the time."""
    flags: Sequence[str] = ()
    """The study file's keys that flags replaced."""
    exclude: Sequence[str] = ()
    """What the study file excluded at the time, each as tag=value."""
    wordings: Sequence[Wording] | None = None
    batteries: Sequence[tuple[BatteryInfo, Sequence[str]]] | None = None
    """Each with the ids of the scenarios that were asked. None stands for whatever is stored."""
    subset: str | None = None
    files: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """For each local file that decides a score, its time of change and its hash."""
    replaces: Sequence[str] = ()
    """The names of whole listings, and of single runs as NAME/POSITION."""
    format_version: int = FORMAT_VERSION
    path: Path = Path()
    """Where it lies. The file does not hold this."""

    @property
    def name(self) -> str:
        return self.path.stem

    def placed(self, output: Path, number: int) -> "Listing":
        """Name it by its content, and by a number that puts it after all that its writer saw."""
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
