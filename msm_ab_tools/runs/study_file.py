"""What a study file says, as far as that can be read without its models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar

from msm_ab_tools.battery.select import named_set
from msm_ab_tools.battery.subsets import Subset
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import Naming, Tag, as_tag, checked_tags
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.arms import conversation_arm, system_arm
from msm_ab_tools.io.files import full_path, relative_path, user_path
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.io.yaml_files import Place, YamlFile, read_yaml

ARM_SECTIONS = ("systems", "conversations")
NO_EFFECT_ON_RUNS = {
    *("contrasts", "title", "question", "titles", "exclude"),
    *("output", "device", "verify", "keep_deleted"),
    *("dry_run", "format", "strict", "verbose", "quiet"),
}
"""The keys that are read anew each time, and those that only say how the command works."""


@dataclass(frozen=True)
class Entry:
    """One model, adapter or reference as the user wrote it. A pattern stands for many runs."""

    source: str
    name: str | None = None
    tags: Mapping[str, Tag] = field(default_factory=dict)
    models: Sequence[str] = ()
    """The only models that an adapter goes on, by name or source. Empty means all."""
    dtype: str | None = None

    @property
    def naming(self) -> Naming:
        return Naming(self.name, self.tags)

    def is_called(self, text: str) -> bool:
        return text == self.name or PurePath(text) == PurePath(self.source)

    def goes_on(self, model: "Entry") -> bool:
        return not self.models or any(map(model.is_called, self.models))


AnyEntry = TypeVar("AnyEntry", bound=Entry)


def list_stacks(
    models: Sequence[AnyEntry], adapters: Sequence[AnyEntry], references: Sequence[AnyEntry]
) -> list[tuple[AnyEntry, ...]]:
    """Each model alone and under each of its adapters, and each reference."""
    adapted = [(model, one) for model in models for one in adapters if one.goes_on(model)]
    return [*((entry,) for entry in (*models, *references)), *adapted]


@dataclass(frozen=True)
class StudyFile:
    path: Path
    yaml: YamlFile
    config: StudyConfig
    output: Path

    @staticmethod
    def read(path: Path) -> "StudyFile":
        yaml = read_yaml(path := user_path(path))
        config = yaml.parse(StudyConfig)
        return StudyFile(path, yaml, config, path.parent / user_path(config.output))

    def full_path(self, text: str | Path) -> Path:
        return full_path(text, self.path.parent)

    @property
    def contrasts(self) -> dict[str, ContrastSpec]:
        return self.config.contrasts

    @property
    def title(self) -> str | None:
        return self.config.title

    @property
    def question(self) -> str | None:
        return self.config.question

    @property
    def titles(self) -> dict[str, str]:
        return self.config.titles

    @property
    def listed_arms(self) -> list[str]:
        """The arms' names, in the order of the file."""
        sections = (key for key in self.yaml.content if key in ("personas", *ARM_SECTIONS))
        return [name for section in sections for name in getattr(self.config, section)]

    @cached_property
    def path_from_output(self) -> str:
        """What a listing knows the file by. It stays the same when the project moves."""
        return relative_path(self.path.resolve(), self.output.resolve())

    @cached_property
    def settings_hash(self) -> str:
        return fingerprint(self.config.model_dump(exclude=NO_EFFECT_ON_RUNS, exclude_defaults=True))

    @property
    def excluded(self) -> list[str]:
        return [f"{tag}={one}" for tag, values in self.config.exclude.items() for one in values]

    def excludes(self, tags: Mapping[str, Tag]) -> bool:
        return any(
            tags.get(name) in (text, as_tag(str(text)))
            for name, texts in self.config.exclude.items()
            for text in texts
        )

    def entries(self, section: str) -> Iterator[tuple[Entry, Any, Place]]:
        """Each entry of a section, with its keys and its place in the file."""
        for key, keys in getattr(self.config, section).items():
            given = keys.given()
            source = "+".join(as_list(given.get("source") or keys.model))
            with self.yaml.at(section, key):
                tags = checked_tags(keys.tags, self.config.text_tags)
            name = given.get("name", key if isinstance(key, str) else None)
            dtype = given.get("dtype", self.config.dtype) if section == "models" else None
            yield Entry(source, name, tags, given.get("models", []), dtype), keys, (section, key)

    def list_stacks(self) -> list[tuple[Entry, ...]]:
        sections = ("models", "adapters", "references")
        return list_stacks(*([entry for entry, _, _ in self.entries(one)] for one in sections))

    def list_text_files(self) -> list[Path]:
        """The files that its arms and wordings may be read from."""
        config = self.config
        named = (text for text in config.systems.values() if text.startswith("@"))
        texts = *named, *config.conversations.values(), *as_list(config.wordings)
        return [self.full_path(text.removeprefix("@")) for text in texts if isinstance(text, str)]

    def arm(self, section: str, name: str) -> Arm:
        read = system_arm if section == "systems" else conversation_arm
        with self.yaml.at(section, name):
            return read(name, getattr(self.config, section)[name], self.path.parent)

    def wordings(self) -> list[Wording]:
        with self.yaml.at("wordings"):
            return select_wordings(self.config.wordings, self.path.parent)

    def subset(self) -> Subset:
        with self.yaml.at("sample"):
            return Subset(self.config.limit, self.config.sample)

    def battery_sources(self) -> list[str]:
        texts = self.config.batteries
        return [named_set(text, self.path.parent) or str(self.full_path(text)) for text in texts]
