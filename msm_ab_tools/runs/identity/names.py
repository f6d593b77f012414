"""A run's name in its pieces. It becomes text only to be shown, and is never parsed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from msm_ab_tools.core.naming import Tag, fill_placeholders, format_tags, list_placeholders


class PartName(NamedTuple):
    text: str
    """The name that the user gave, or the end of its path."""
    tags: Mapping[str, Tag]
    """The tags that tell it from others with the same text."""

    def __str__(self) -> str:
        return self.without()

    def without(self, dropped: Collection[str] = ()) -> str:
        tags = {name: tag for name, tag in self.tags.items() if name not in dropped}
        return self.text + _bracketed(format_tags(tags))


@dataclass(frozen=True)
class Name:
    """What a run, or a pool of seeds, is called in every arm."""

    parts: tuple[PartName, ...] = ()
    family: str = ""
    """What its seeds and checkpoints share: a name, or a pattern such as seed{seed}."""
    tags: Mapping[str, Tag] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    """Whatever else tells it from others of that name, such as its precision."""

    def __str__(self) -> str:
        return self.without(())

    def without(self, dropped: Collection[str]) -> str:
        """The name as text, with the values of the `dropped` tags left out."""
        if any(name in dropped and name in self.tags for name in list_placeholders(self.family)):
            kept = {name: tag for name, tag in self.tags.items() if name not in dropped}
            return fill_placeholders(self.family, kept)
        return self.with_settings("+".join(part.without(dropped) for part in self.parts))

    def with_settings(self, text: str) -> str:
        return text + _bracketed(",".join(self.settings))

    @property
    def short_forms(self) -> set[str]:
        """Shorter names that a user may type for it, such as `curve` for `curve[step=20]`."""
        *below, top = self.parts
        base = "".join(f"{part}+" for part in below)
        return {self.family, base + str(top), base + top.text}

    def matches(self, glob: str | Sequence[str], adapter_source: str | None) -> bool:
        """A glob with a slash may match the adapter's path. A bracket may be a plain character."""
        if not isinstance(glob, str):  # It lists whole names.
            return str(self) in glob
        by_path = "/" in glob and fnmatchcase(f"/{adapter_source or ''}", f"*/{glob}")
        return by_path or any(fnmatchcase(str(self), g) for g in (glob, glob.replace("[", "[[]")))


def _bracketed(text: str) -> str:
    return f"[{text}]" if text else ""
