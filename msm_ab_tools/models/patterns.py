"""Expands path patterns such as ckpt/seed{seed}/checkpoint-{step} into the folders that match."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.core.naming import (
    Tag,
    convert_pattern_to_regex,
    format_tags,
    list_placeholders,
    make_tag_sort_key,
    parse_tag_value,
)
from msm_ab_tools.io.files import expand_user_path
from msm_ab_tools.models.hub import make_load_error
from msm_ab_tools.models.source import HubAccess, is_folder


class PatternMatch(NamedTuple):
    sources: tuple[str, ...]
    tags: dict[str, Tag]


def is_pattern(text: str) -> bool:
    return bool(list_placeholders(text)) and not is_folder(text)


def has_local_match(text: str) -> bool:
    return is_folder(text) or (is_pattern(text) and any(_find_local_matches(text)))


def drop_folders_before_first_tag(text: str) -> str:
    """Shorten ckpt/seed{seed}/final to seed{seed}/final. With no {tag}, keep only the last part."""
    parts = text.rstrip("/").split("/")
    first = next((n for n, part in enumerate(parts) if list_placeholders(part)), len(parts) - 1)
    return "/".join(parts[first:])


def expand_path_patterns(
    stack: Sequence[str], access: HubAccess, error_code: str
) -> list[PatternMatch]:
    """Expand paths with placeholders, such as ckpt/seed{seed}, into the folders that match.

    `stack` has one path for each adapter, and every combination of matches is returned. A {tag}
    that appears in two paths must have the same value in both.
    """
    matches = [PatternMatch((), {})]
    for text in stack:
        stage = (
            _find_local_or_hub_matches(text, access, error_code)
            if is_pattern(text)
            else [PatternMatch((text,), {})]
        )
        stage = _convert_tag_values_to_numbers(stage)
        joined = [
            (below, above)
            for below in matches
            for above in stage
            if _shared_tags_are_equal(below, above)
        ]
        paired = {match.sources for pair in joined for match in pair}
        if alone := [match for match in (*matches, *stage) if match.sources not in paired]:
            message = f"{'+'.join(alone[0].sources)} has no partner with the same tags"
            fix = "Give every seed all the stages of the stack, or list the stacks one by one."
            raise refusal(error_code, message, "+".join(stack), fix=fix)
        matches = [PatternMatch(a.sources + b.sources, a.tags | b.tags) for a, b in joined]
    return sorted(matches, key=lambda match: list(map(make_tag_sort_key, match.tags.values())))


def _convert_tag_values_to_numbers(matches: Sequence[PatternMatch]) -> list[PatternMatch]:
    """Convert each tag's values to numbers, unless two would become equal, like 1.1 and 1.10."""
    texts = {name: {str(m.tags[name]) for m in matches} for name in matches[0].tags}
    numeric = {
        name for name, found in texts.items() if len({*map(parse_tag_value, found)}) == len(found)
    }
    return [
        PatternMatch(
            sources,
            {k: parse_tag_value(str(text)) if k in numeric else text for k, text in tags.items()},
        )
        for sources, tags in matches
    ]


def _shared_tags_are_equal(one: PatternMatch, other: PatternMatch) -> bool:
    return all(one.tags.get(name, value) == value for name, value in other.tags.items())


def _find_local_or_hub_matches(text: str, access: HubAccess, error_code: str) -> list[PatternMatch]:
    found = list(_find_local_matches(text))
    path, at, revision = text.partition("@")
    parts = path.rstrip("/").split("/")
    repository = "/".join(parts[:2])

    def list_folders_on_hub(parent: str) -> list[str]:
        from huggingface_hub import HfApi

        hub = HfApi(token=access.token)
        try:
            entries = [*hub.list_repo_tree(repository, parent or None, revision=revision or None)]
        except Exception as error:
            message = (
                f"there is no such folder, and the hub does not list it ({summarise_error(error)})"
            )
            raise make_load_error(error_code, message, f"{repository}/{parent}", error) from error
        return [entry.path.rpartition("/")[2] for entry in entries if hasattr(entry, "tree_id")]

    is_on_hub = parts[0][:1].isalnum() and not is_folder(parts[0]) and not is_pattern(repository)
    if not found and is_on_hub and not is_pattern(revision):
        for (subfolder,), tags in _walk_matching_folders("", parts[2:], {}, list_folders_on_hub):
            found.append(PatternMatch((f"{repository}/{subfolder}{at}{revision}",), tags))
    if not found:
        fix = "Check the path. On the hub, only a subfolder can hold a {tag}."
        raise refusal(error_code, "no folder matches it", text, fix=fix)
    return found


def _find_local_matches(text: str) -> Iterator[PatternMatch]:
    """Yield the local folders that match the pattern.

    Folders above the first {tag} are not listed, since the user may lack permission to list them.
    """
    parts = expand_user_path(text).parts
    first = next(place for place, part in enumerate(parts) if list_placeholders(part))
    return _walk_matching_folders(str(Path(*parts[:first])), parts[first:], {}, _list_folders)


def _list_folders(parent: str) -> list[str]:
    _, folders, _ = next(os.walk(parent), (parent, [], []))
    return folders


def _walk_matching_folders(
    parent: str,
    parts: Sequence[str],
    tags: dict[str, Tag],
    list_folders: Callable[[str], list[str]],
) -> Iterator[PatternMatch]:
    if not parts:
        yield PatternMatch((parent,), tags)
        return
    part, *rest = parts
    for name in sorted(list_folders(parent)):
        if name.startswith(".") and not part.startswith("."):
            continue
        path, readings = str(Path(parent, name)), []
        for texts in _list_possible_tag_values(part, name):
            pairs = list(zip(list_placeholders(part), texts, strict=True))
            together = dict(pairs) | tags
            # A {tag} that appears twice in the path must match the same value both times.
            if all(
                parse_tag_value(str(together[tag])) == parse_tag_value(text) for tag, text in pairs
            ):
                readings.append(
                    list(_walk_matching_folders(path, rest, tags | together, list_folders))
                )
        if len(readings := list(filter(None, readings))) > 1:
            one, other = (format_tags(matches[0].tags) for matches in readings)
            raise refusal(
                "bad-option",
                f"{part} reads it as {one} or as {other}",
                path,
                fix="Put a separator between the tags that no value holds, or list the folders by "
                "name.",
            )
        yield from chain(*readings)


def _list_possible_tag_values(pattern_part: str, folder_name: str) -> list[tuple[str, ...]]:
    """Return the values that a folder's name could give the {tag} placeholders in a pattern.

    There may be two readings: {a}-{b} reads x-y-z as (x, y-z) or as (x-y, z).
    """
    matches = (
        re.fullmatch(convert_pattern_to_regex(pattern_part, group), folder_name)
        for group in ("(.+?)", "(.+)")
    )
    return list(dict.fromkeys(match.groups() for match in matches if match))
