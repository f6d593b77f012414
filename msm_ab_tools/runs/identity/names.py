"""A run's name as structured data: model, adapter, tags and settings. It is never parsed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from msm_ab_tools.core.naming import Tag, fill_placeholders, format_tags, list_placeholders


class ModelOrAdapterName(NamedTuple):
    text: str
    """The name that the user gave, or the end of its path."""
    tags: Mapping[str, Tag]
    """The tags that tell it from others with the same text."""

    def __str__(self) -> str:
        return self.format_without_tags()

    def format_without_tags(self, dropped: Collection[str] = ()) -> str:
        tags = {name: tag for name, tag in self.tags.items() if name not in dropped}
        return self.text + _wrap_in_brackets(format_tags(tags))


@dataclass(frozen=True)
class RunName:
    """The name of a run, or of several runs pooled as training seeds, without the @arm part."""

    parts: tuple[ModelOrAdapterName, ...] = ()
    family: str = ""
    """What its seeds and checkpoints share: a name, or a pattern such as seed{seed}."""
    tags: Mapping[str, Tag] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    """Settings, such as the precision, that tell this run from others of the same name."""

    def __str__(self) -> str:
        return self.format_without_tags(())

    def format_without_tags(self, dropped: Collection[str]) -> str:
        """The name as text, with the values of the `dropped` tags left out."""
        if any(name in dropped and name in self.tags for name in list_placeholders(self.family)):
            kept = {name: tag for name, tag in self.tags.items() if name not in dropped}
            return fill_placeholders(self.family, kept)
        return self.append_settings_in_brackets(
            "+".join(part.format_without_tags(dropped) for part in self.parts)
        )

    def append_settings_in_brackets(self, text: str) -> str:
        return text + _wrap_in_brackets(",".join(self.settings))

    @property
    def abbreviated_names(self) -> set[str]:
        """Shorter names that a user may type for it, such as `curve` for `curve[step=20]`."""
        *below, top = self.parts
        base = "".join(f"{part}+" for part in below)
        return {self.family, base + str(top), base + top.text}

    def matches(self, glob: str | Sequence[str], adapter_source: str | None) -> bool:
        """Whether the glob matches this name or, if the glob has a slash, the adapter's path.

        A bracket in the glob is tried both as a character class and as a plain character.
        """
        if not isinstance(glob, str):  # It lists whole names.
            return str(self) in glob
        by_path = "/" in glob and fnmatchcase(f"/{adapter_source or ''}", f"*/{glob}")
        return by_path or any(fnmatchcase(str(self), g) for g in (glob, glob.replace("[", "[[]")))


def _wrap_in_brackets(text: str) -> str:
    return f"[{text}]" if text else ""
