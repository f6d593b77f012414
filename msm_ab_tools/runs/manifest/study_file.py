"""What a study file says, as far as that can be read without its models."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from msm_ab_tools.battery.select import named_set
from msm_ab_tools.battery.subsets import Subset
from msm_ab_tools.core.arm import Arm, named_arm
from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.naming import Naming, Tag, as_tag, checked_tags
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.arms import arm_from_file, conversation_arm
from msm_ab_tools.io.files import user_path
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.io.yaml_files import Place, YamlFile, read_yaml
from msm_ab_tools.runs.declared import DeclaredContrast
from msm_ab_tools.runs.identity.key import HOW_IT_RUNS

DEFAULT_OUTPUT = "runs"
ARM_SECTIONS = ("systems", "conversations")
# A model takes these from the top of the file, and may set them again.
_MODEL_SETTINGS = ("dtype", "model_args", "chat_template")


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
        return Entry(fingerprint(["flag", source])[:16], source, name)

    @property
    def naming(self) -> Naming:
        return Naming(self.name, self.tags, entry=self.id)

    def is_called(self, text: str) -> bool:
        return text == self.name or PurePath(text) == PurePath(self.source)

    def goes_on(self, model: "Entry") -> bool:
        return not self.models or any(map(model.is_called, self.models))


@dataclass(frozen=True)
class StudyFile:
    yaml: YamlFile
    output: Path

    @staticmethod
    def read(path: Path) -> "StudyFile":
        yaml = read_yaml(path, "study")
        output = user_path(yaml.content.get("output", DEFAULT_OUTPUT))
        return StudyFile(yaml, path.parent / output)

    @property
    def path(self) -> Path:
        return self.yaml.path

    def get(self, key: str, default: Any = None) -> Any:
        return self.yaml.content.get(key, default)

    def full_path(self, text: str) -> Path:
        return self.path.parent.absolute() / user_path(text)

    @property
    def contrasts(self) -> dict[str, DeclaredContrast]:
        return {name: DeclaredContrast(**keys) for name, keys in self.get("contrasts", {}).items()}

    @property
    def titles(self) -> dict[str, str]:
        return dict(self.get("titles", {}))

    @property
    def listed_arms(self) -> list[str]:
        sections = (key for key in self.yaml.content if key in ("personas", *ARM_SECTIONS))
        return [name for section in sections for name in as_list(self.get(section))]

    def excludes(self, tags: Mapping[str, Tag]) -> bool:
        return any(
            tags[name] in (text, as_tag(text))
            for name, values in self.get("exclude", {}).items()
            if name in tags
            for text in as_list(values)
        )

    def entries(self, section: str) -> Iterator[tuple[Entry, dict[str, Any], Place]]:
        """Each entry of a section, with its keys in their long form and its place in the file."""
        written = self.get(section, [])
        for key, value in (
            written.items() if isinstance(written, dict) else enumerate(as_list(written))
        ):
            keys = value if isinstance(value, dict) else {"source": value}
            keys = {"name": key, **keys} if isinstance(key, str) else keys
            source = "+".join(as_list(keys.get("source") or keys["model"]))
            settings = [_score_changing(keys)]
            if section == "models":
                settings.append(_score_changing({k: self.get(k) for k in _MODEL_SETTINGS}))
            # A reference's weights cannot be hashed, so its name is part of what it is.
            is_known_as = [source, key] if section == "references" else [source]
            with self.at(section, key):
                tags = checked_tags(keys.get("tags", {}))
            name, models = keys.get("name"), as_list(keys.get("models"))
            entry = Entry(fingerprint([is_known_as, settings])[:16], source, name, tags, models)
            yield entry, keys, (section, key)

    def arm(self, section: str, name: str) -> Arm:
        value = self.get(section)[name]
        source = self.full_path(value["file"]) if isinstance(value, dict) else value
        with self.at(section, name):
            if section == "conversations":
                return conversation_arm(name, source)
            if isinstance(source, Path):
                return arm_from_file(name, source)
            if os.path.isfile(self.full_path(source)):  # noqa: PTH113 (Path.is_file raises on long text)
                message = f"{source} is a file, and its name would be sent as the system prompt"
                fix = f"To send the file's text, write {name}: {{file: {source}}}."
                raise self.yaml.mistake([section, name], message, fix)
            return named_arm(name, source.strip())

    def wordings(self) -> list[Wording]:
        with self.at("wordings"):
            return select_wordings(self.get("wordings"), self.path.parent)

    def subset(self) -> Subset:
        with self.at("sample"):
            return Subset(self.get("limit"), self.get("sample"))

    def battery_sources(self) -> list[str]:
        texts = as_list(self.get("batteries", "bundled"))
        return [named_set(text, self.path.parent) or str(self.full_path(text)) for text in texts]

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """A refusal inside the block that names no file is about this place in the study file."""
        try:
            yield
        except MsmAbError as error:
            path, line = str(self.path), self.yaml.line_of(*place)
            raise type(error)(
                item if item.path else replace(item, path=path, line=line)
                for item in error.findings
            ) from None


def as_list(value: Any) -> list[Any]:
    """Wherever a study file takes a list, it takes one item alone too."""
    return [value] if isinstance(value, str) else list(value or [])


def _score_changing(keys: Mapping[str, Any]) -> dict[str, Any]:
    ignored = {"source", "name", "tags", "models", *HOW_IT_RUNS}
    settings = {
        name: _score_changing(value) if name == "model_args" and isinstance(value, dict) else value
        for name, value in keys.items()
        if name not in ignored
    }
    return {name: value for name, value in settings.items() if value not in (None, {})}
