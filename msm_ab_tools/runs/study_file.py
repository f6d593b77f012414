"""Reading a study file's settings, without opening or loading any model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from msm_ab_tools.battery.select import find_named_set
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import Tag, validate_tags
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.arms import read_conversation_arm, read_system_prompt_arm
from msm_ab_tools.io.files import expand_user_path, make_absolute_path, make_relative_path
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.io.yaml_files import KeyPath, YamlFile, read_yaml

ENTRY_SECTIONS = ("models", "adapters", "references")
ARM_SECTIONS = ("systems", "conversations")
NO_EFFECT_ON_RUNS = {
    *("contrasts", "title", "question", "titles", "exclude"),
    *("output", "device", "verify", "keep_deleted"),
    *("dry_run", "format", "strict", "verbose", "quiet"),
}
"""The study file's keys that `settings_hash` ignores, since editing them needs no new run."""


@dataclass(frozen=True)
class StudyFileEntry:
    """One model, adapter or API model as the user wrote it in the study file.

    A source with a placeholder, such as runs/seed{seed}, stands for many runs.
    """

    source: str
    name: str | None = None
    tags: Mapping[str, Tag] = field(default_factory=dict)
    models: Sequence[str] = ()
    """The only models that an adapter goes on, by name or source. Empty means all."""
    dtype: str | None = field(default=None, compare=False)

    def has_name_or_source(self, text: str) -> bool:
        return text == self.name or PurePath(text) == PurePath(self.source)

    def applies_to_model(self, model: "StudyFileEntry") -> bool:
        return not self.models or any(map(model.has_name_or_source, self.models))


@dataclass(frozen=True)
class StudyFile:
    yaml: YamlFile
    config: StudyConfig
    flags: Collection[str] = ()
    """The keys of `config` that flags have replaced."""

    @staticmethod
    def read(path: Path) -> "StudyFile":
        yaml = read_yaml(expand_user_path(path))
        return StudyFile(yaml, yaml.parse(StudyConfig))

    def with_flags(self, values: Mapping[str, Any]) -> "StudyFile":
        return StudyFile(self.yaml, self.config.model_copy(update=values), values.keys())

    def find_base_folder_of_setting(self, key: str) -> Path:
        """The folder that the setting's relative paths start from.

        It is the study file's folder, or the working directory if a flag gave the setting.
        """
        return Path() if key in self.flags else self.yaml.path.parent

    def add_yaml_line_to_errors(self, *place: str | int) -> AbstractContextManager[None]:
        """Make errors inside the `with` block cite the study file's line for the setting `place`.

        No line is added if a command-line flag gave that setting.
        """
        return (
            self.yaml.locate_errors_at(*place) if {*place}.isdisjoint(self.flags) else nullcontext()
        )

    @property
    def output(self) -> Path:
        return self.find_base_folder_of_setting("output") / expand_user_path(self.config.output)

    @cached_property
    def path_from_output(self) -> str:
        """The study file's path relative to the output folder, by which listings refer to it."""
        return make_relative_path(self.yaml.path.resolve(), self.output.resolve())

    @cached_property
    def settings_hash(self) -> str:
        return fingerprint(self.config.model_dump(exclude=NO_EFFECT_ON_RUNS, exclude_defaults=True))

    def read_entries(self, section: str) -> Iterator[tuple[StudyFileEntry, Any, KeyPath]]:
        """Yield each entry of a section, with its parsed keys and its position in the YAML."""
        for key, keys in getattr(self.config, section).items():
            given = keys.dump_non_defaults()
            source = "+".join(as_list(given.get("source") or keys.model))
            with self.add_yaml_line_to_errors(section, key):
                tags = validate_tags(keys.tags, self.config.text_tags)
            name = given.get("name", key if isinstance(key, str) else None)
            dtype = given.get("dtype", self.config.dtype) if section == "models" else None
            yield (
                StudyFileEntry(source, name, tags, given.get("models", []), dtype),
                keys,
                (section, key),
            )

    def list_entries(self, *sections: str) -> list[StudyFileEntry]:
        return [entry for one in sections for entry, _, _ in self.read_entries(one)]

    def read_arm(self, section: str, name: str) -> Arm:
        read = read_system_prompt_arm if section == "systems" else read_conversation_arm
        with self.add_yaml_line_to_errors(section, name):
            return read(
                name, getattr(self.config, section)[name], self.find_base_folder_of_setting(section)
            )

    def read_wordings(self) -> list[Wording]:
        with self.add_yaml_line_to_errors("wordings"):
            return select_wordings(
                self.config.wordings, self.find_base_folder_of_setting("wordings")
            )

    def read_scenario_subset(self) -> ScenarioSubset:
        with self.add_yaml_line_to_errors("sample"):
            return ScenarioSubset(self.config.limit, self.config.sample)

    def find_batteries(self) -> list[str]:
        folder, texts = self.find_base_folder_of_setting("batteries"), self.config.batteries
        return [
            find_named_set(text, folder) or str(make_absolute_path(text, folder)) for text in texts
        ]
