"""What a user calls a model or an adapter: its name and its tags."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from msm_ab_tools.core.findings import excerpt, refusal

Tag = str | int | float

_NUMBER = re.compile(
    r"""[-+]? (?: \d{1,18} \.? \d* | \. \d+ )   # 20, -0.5 and .5, but not 1_000 or nan
        (?: [eE] [-+]? \d{1,2} )?              # 1e-4""",
    re.ASCII | re.VERBOSE,
)
_TELLING_ZEROS = re.compile(r"0\d+|\d*\.\d+0")  # 007 and 1.10, but not 0, 10 or 1.0
TAG_NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
_PLACEHOLDER = re.compile(rf"\{{({TAG_NAME})\}}")
# Only these exact tag names say how far training had got. Similar ones, such as `warmup_steps` and
# `epochs`, are hyperparameters.
_PROGRESS = ("step", "epoch", "checkpoint")


@dataclass(frozen=True)
class NameAndTags:
    name: str | None = None
    tags: Mapping[str, Tag] = field(default_factory=dict)
    pattern: str | None = field(default=None, compare=False)
    """The end of the path pattern that this model matched, such as seed{seed}/checkpoint-{step}."""

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.tags.items())))

    def __bool__(self) -> bool:
        return bool(self.name or self.tags)


def parse_tag_value(text: str) -> Tag:
    """Text that reads as a number becomes that number."""
    if not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def would_lose_zeros_as_number(value: object) -> bool:
    """Whether the value is a text such as 007 or 1.10, whose zeros would be lost in a number."""
    return bool(_TELLING_ZEROS.fullmatch(str(value)))


def validate_tags(tags: object, text_tags: Collection[str] = ()) -> dict[str, Tag]:
    """Check a user's tags, and turn numeric text into numbers, except for those in `text_tags`."""
    fix = "Map short names to text or finite numbers, as in {'step': 100}."
    if not isinstance(tags, Mapping):
        raise refusal("bad-option", f"the tags are {excerpt(tags)}", fix=fix)
    checked: dict[str, Tag] = {}
    for name, value in tags.items():
        value = value.item() if getattr(value, "ndim", None) == 0 else value  # numpy and torch
        is_value = isinstance(value, str) or (isinstance(value, Real) and math.isfinite(value))
        if not is_value or not isinstance(name, str) or not re.fullmatch(TAG_NAME, name):
            raise refusal("bad-option", f"cannot use the tag {name!r}: {excerpt(value)}", fix=fix)
        if name in text_tags or would_lose_zeros_as_number(value):
            checked[name] = str(value)
        elif isinstance(value, str | bool):
            checked[name] = parse_tag_value(str(value))
        else:
            checked[name] = int(value) if isinstance(value, Integral) else float(value)
    return checked


def make_tag_sort_key(value: Tag) -> tuple[bool, Tag]:
    """Sorts numbers as numbers, before any text."""
    return isinstance(value, str), value


def format_tags(tags: Mapping[str, Tag]) -> str:
    return ",".join(f"{name}={value}" for name, value in tags.items())


def list_placeholders(pattern: str) -> list[str]:
    """The names of a pattern's placeholders, such as `seed` for ckpt/seed{seed}."""
    return _PLACEHOLDER.findall(pattern)


def convert_pattern_to_regex(pattern: str, placeholder: str = r"[^/\\]+") -> str:
    return placeholder.join(map(re.escape, _PLACEHOLDER.split(pattern)[::2]))


def fill_placeholders(pattern: str, tags: Mapping[str, Tag]) -> str:
    """Replace each {tag} in a path pattern with the tag's value, or with * if it has none."""
    return _PLACEHOLDER.sub(lambda found: str(tags.get(found[1], "*")), pattern)


def is_training_progress_tag(tag: str) -> bool:
    """Whether a tag's name says how far training had got, as `step` and `epoch` do."""
    return tag.lower() in _PROGRESS


def make_natural_sort_key(text: str) -> list[str | int]:
    """Sorts checkpoint-20 before checkpoint-100."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def parse_key_value_pairs(
    texts: Sequence[str] | None, form: str, split: Any = str.partition
) -> dict[str, str]:
    """Read the KEY=VALUE texts of a repeated flag. `form` shows how to write one."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        key, _, value = split(text, "=")
        if not key or not value or key in pairs:
            raise refusal("bad-option", f"cannot use {text!r}", fix=f"Write {form}, once for each.")
        pairs[key] = value
    return pairs
