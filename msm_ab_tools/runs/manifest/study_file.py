"""What a study file says, as far as that can be read without its models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from msm_ab_tools.battery.select import named_set
from msm_ab_tools.battery.subsets import Subset
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import Naming, Tag, as_tag, checked_tags
from msm_ab_tools.core.study_config import LoadOptions, StudyConfig
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.arms import conversation_arm, system_arm
from msm_ab_tools.io.files import full_path, user_path
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.io.yaml_files import Place, YamlFile, read_yaml
from msm_ab_tools.runs.identity.key import HOW_IT_RUNS

ARM_SECTIONS = ("systems", "conversations")
_NOT_IN_AN_ID = {"source", "name", "tags", "models", *HOW_IT_RUNS}


@dataclass(frozen=True)
class Entry:
    """One model, adapter or reference as the user wrote it. A pattern stands for many runs."""

    id: str
    """A hash of its source and settings. A new name or new tags leave it as it is."""
    source: str = field(compare=False)
    name: str | None = None
    tags: Mapping[str, Tag] = field(default_factory=dict)
    models: Sequence[str] = field(default_factory=list)
    """The only models that an adapter goes on, by name or source. Empty means all."""

    @staticmethod
    def of_flag(source: str, name: str | None = None) -> "Entry":
        return Entry(make_entry_id("flag", source), source, name)

    @property
    def naming(self) -> Naming:
        return Naming(self.name, self.tags, entry=self.id)

    def is_called(self, text: str) -> bool:
        return text == self.name or PurePath(text) == PurePath(self.source)

    def goes_on(self, model: "Entry") -> bool:
        return not self.models or any(map(model.is_called, self.models))


def make_entry_id(*parts: object) -> str:
    return fingerprint(parts)[:16]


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
            settings = [_score_changing(given)]
            if section == "models":
                settings.append(_score_changing(self.config.given(LoadOptions)))
            # A reference's weights cannot be hashed, so its name is part of what it is.
            identity = [source, key] if section == "references" else [source]
            with self.yaml.at(section, key):
                tags = checked_tags(keys.tags, self.config.text_tags)
            name = given.get("name", key if isinstance(key, str) else None)
            entry_id = make_entry_id(identity, settings)
            yield Entry(entry_id, source, name, tags, given.get("models", [])), keys, (section, key)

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


def _score_changing(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that an entry's id is a hash of. Stored manifests hold such ids."""
    settings = {
        name: _score_changing(value) if name == "model_args" and isinstance(value, dict) else value
        for name, value in keys.items()
        if name not in _NOT_IN_AN_ID
    }
    return {name: value for name, value in settings.items() if value not in (None, {})}
