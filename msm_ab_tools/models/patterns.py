"""Sources such as ckpt/seed{seed}/checkpoint-{step}, which stand for every match."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msm_ab_tools.core.findings import cause, refusal
from msm_ab_tools.core.naming import Tag, as_tag, pattern_regex, tag_order, tag_text, tags_in
from msm_ab_tools.io.files import user_path
from msm_ab_tools.models.hub import unavailable
from msm_ab_tools.models.source import HubAccess, is_folder


class Match(NamedTuple):
    sources: tuple[str, ...]
    tags: dict[str, Tag]


def is_pattern(text: str) -> bool:
    return bool(tags_in(text)) and not is_folder(text)


def has_local_match(text: str) -> bool:
    return is_folder(text) or (is_pattern(text) and any(_local_matches(text)))


def pattern_name(text: str) -> str:
    """The part of a source that names its matches."""
    parts = text.rstrip("/").split("/")
    first = next((n for n, part in enumerate(parts) if tags_in(part)), len(parts) - 1)
    return "/".join(parts[first:])


def expand(stack: Sequence[str], access: HubAccess, code: str) -> list[Match]:
    """Every stack that the patterns match. A tag that two of them share has one value in both."""
    matches = [Match((), {})]
    for text in stack:
        stage = _matches(text, access, code) if is_pattern(text) else [Match((text,), {})]
        stage = _with_numbers(stage)
        joined = [(below, above) for below in matches for above in stage if _agree(below, above)]
        paired = {match.sources for pair in joined for match in pair}
        if alone := [match for match in (*matches, *stage) if match.sources not in paired]:
            message = f"{'+'.join(alone[0].sources)} has no partner with the same tags"
            fix = "Give every seed all the stages of the stack, or list the stacks one by one."
            raise refusal(code, message, "+".join(stack), fix=fix)
        matches = [Match(a.sources + b.sources, a.tags | b.tags) for a, b in joined]
    return sorted(matches, key=lambda match: list(map(tag_order, match.tags.values())))


def _with_numbers(matches: Sequence[Match]) -> list[Match]:
    """A tag's values become numbers, unless that would make two equal, as 1.1 and 1.10 would."""
    texts = {name: {str(m.tags[name]) for m in matches} for name in matches[0].tags}
    numeric = {name for name, found in texts.items() if len({*map(as_tag, found)}) == len(found)}
    return [
        Match(sources, {k: as_tag(str(text)) if k in numeric else text for k, text in tags.items()})
        for sources, tags in matches
    ]


def _agree(one: Match, other: Match) -> bool:
    return all(one.tags.get(name, value) == value for name, value in other.tags.items())


def _matches(text: str, access: HubAccess, code: str) -> list[Match]:
    found = list(_local_matches(text))
    path, at, revision = text.partition("@")
    parts = path.rstrip("/").split("/")
    repository = "/".join(parts[:2])
    is_on_hub = parts[0][:1].isalnum() and not is_folder(parts[0]) and not is_pattern(repository)
    if not found and is_on_hub and not is_pattern(revision):
        lister = _HubLister(repository, revision or None, access, code)
        for subfolder, tags in _walk("", parts[2:], {}, lister):
            found.append(Match((f"{repository}/{subfolder}{at}{revision}",), tags))
    if not found:
        fix = "Check the path. On the hub, only a subfolder can hold a {tag}."
        raise refusal(code, "no folder matches it", text, fix=fix)
    return found


def _local_matches(text: str) -> Iterator[Match]:
    parts = user_path(text).parts
    return (Match((path,), tags) for path, tags in _walk("", parts, {}, _Lister()))


class _Lister:
    def folders_in(self, parent: str) -> list[str]:
        try:
            return [path.name for path in Path(parent).iterdir() if path.is_dir()]
        except OSError:
            return []

    def has(self, parent: str, name: str) -> bool:
        return is_folder(os.path.join(parent, name))  # noqa: PTH118


class _HubLister(_Lister):
    """Lists one level at a time."""

    def __init__(self, repository: str, revision: str | None, access: HubAccess, code: str) -> None:
        self._repository, self._revision = repository, revision
        self._access, self._code = access, code

    def folders_in(self, parent: str) -> list[str]:
        from huggingface_hub import HfApi

        hub = HfApi(token=self._access.token)
        try:
            entries = list(
                hub.list_repo_tree(self._repository, parent or None, revision=self._revision)
            )
        except Exception as error:
            message = f"there is no such folder, and the hub does not list it ({cause(error)})"
            raise unavailable(self._code, message, f"{self._repository}/{parent}", error) from error
        return [entry.path.rpartition("/")[2] for entry in entries if hasattr(entry, "tree_id")]

    def has(self, parent: str, name: str) -> bool:
        return name in self.folders_in(parent)


def _walk(
    parent: str, parts: Sequence[str], tags: dict[str, Tag], lister: _Lister
) -> Iterator[tuple[str, dict[str, Tag]]]:
    if not parts:
        yield parent, tags
        return
    part, *rest = parts
    if tag_names := tags_in(part):
        names = [name for name in lister.folders_in(parent) if not name.startswith(".")]
    else:
        names = [part] if lister.has(parent, part) else []
    for name in sorted(names):
        path, readings = str(Path(parent, name)), []
        for texts in _splits(part, name):
            together = dict(zip(tag_names, texts, strict=True)) | tags
            pairs = zip(tag_names, texts, strict=True)
            if all(as_tag(str(together[tag])) == as_tag(text) for tag, text in pairs):
                readings += [[*_walk(path, rest, tags | together, lister)]]
        if len(readings := list(filter(None, readings))) > 1:
            one, other = (tag_text(matches[0][1]) for matches in readings)
            raise refusal(
                "bad-option",
                f"{part} reads it as {one} or as {other}",
                path,
                fix="Put a separator between the tags that no value holds, or list the folders by "
                "name.",
            )
        yield from readings[0] if readings else ()


def _splits(part: str, name: str) -> list[tuple[str, ...]]:
    """The values of the placeholders if each takes as little as it can, and as much."""
    matches = (re.fullmatch(pattern_regex(part, group), name) for group in ("(.+?)", "(.+)"))
    return list(dict.fromkeys(match.groups() for match in matches if match))
