"""A manifest for a folder that has none, from the names and places in its stored results."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.naming import pattern_regex, tags_in
from msm_ab_tools.io.files import relative_path
from msm_ab_tools.runs.identity.identity import Identity, KnownParts, Part
from msm_ab_tools.runs.identity.replacement import split_replaced
from msm_ab_tools.runs.manifest.contents import NOT_AT_HAND, Contents
from msm_ab_tools.runs.manifest.manifest import (
    ListedModel,
    Manifest,
    battery_keys,
    path_from_output,
)
from msm_ab_tools.runs.manifest.study_file import Entry, StudyFile
from msm_ab_tools.runs.storage.stored import Stored


def infer_manifest(
    file: StudyFile, today: Contents, results: Sequence[Stored], *, by_name: bool
) -> Manifest:
    """With `by_name`, an entry that no result was found at may match results of its name."""
    current, replaced = split_replaced(results)
    known, current_results = KnownParts(result.identity for result in current), set(current)
    latest: dict[tuple[Identity, object], Stored] = {}
    for result in (*replaced, *current):
        if (key := result.key).weights.is_known:
            # The parts keep the place at which this result found them.
            named, stored = known.resolve(result.identity), result.identity
            model = replace(stored.model, naming=named.model.naming)
            adapter = stored.adapter and replace(stored.adapter, naming=named.parts[-1].naming)
            identity = Identity(model, adapter, key.without_arm)
            latest.pop((identity, result.record.model.places), None)
            latest[identity, result.record.model.places] = result
    dtypes = {e.id: keys.dtype or file.config.dtype for e, keys, _ in file.entries("models")}
    models = [
        ListedModel(tuple(entry.id for entry in stack), result.record.model, identity.key)
        for stack in today.stacks()
        for identity, result in _matches(
            file, stack, dtypes.get(stack[0].id), latest, current_results, by_name
        )
    ]
    digests = {r.record.prompts.arm.name: r.key.system for r in (*replaced, *current)}
    arms = {
        name: digests.get(name, digest) if digest == NOT_AT_HAND else digest
        for name, digest in today.arms.items()
    }
    written = replace(today, arms=arms)
    return Manifest(path_from_output(file), written, written, battery_keys(file), models)


def _matches(
    file: StudyFile,
    stack: Sequence[Entry],
    dtype: str | None,
    latest: dict[tuple[Identity, object], Stored],
    current: set[Stored],
    by_name: bool,
) -> Iterator[tuple[Identity, Stored]]:
    """The results that fit the entries best: by their place, and failing that by their name."""
    by_fit = defaultdict(list)
    places = [_place_regex(file, entry) for entry in stack]
    for (identity, _), result in latest.items():
        if len(identity.parts) == len(stack) and dtype in (None, "auto", identity.key.precision):
            fits = list(map(_fit, stack, places, identity.parts))
            if all(is_there or (by_name and is_named) for is_there, is_named in fits):
                by_fit[tuple(reversed(fits))].append((identity, result))
    by_tags = defaultdict(list)
    for identity, result in by_fit[max(by_fit)] if by_fit else ():
        by_tags[frozenset(identity.tags.items())].append((identity, result))
    for found in by_tags.values():
        # Another study in the folder may have replaced these weights under the same name.
        yield from [match for match in found if match[1] in current] or found[-1:]


def _fit(entry: Entry, place: re.Pattern[str], part: Part) -> tuple[bool, bool]:
    """Whether the part was found where the entry points, and whether it has the entry's name."""
    naming, matched = part.naming, set(tags_in(entry.source))
    if matched != set(tags_in(naming.pattern or "")):
        return False, False
    sources = [path + (f"@{revision}" if revision else "") for path, revision in part.places]
    ways = [
        way
        for way, (_, revision) in zip(part.from_output, part.places, strict=False)
        if not revision
    ]
    is_there = any(place.fullmatch("+".join(stack)) for stack in (sources, ways))
    fixed_tags = {name: tag for name, tag in naming.tags.items() if name not in matched}
    is_named_alike = (naming.name, fixed_tags) == (entry.name, entry.tags)
    return is_there, is_named_alike and bool(is_there or entry.name)


def _place_regex(file: StudyFile, entry: Entry) -> re.Pattern[str]:
    """Each source of the stack as a hub id, a full path, or the way from the output folder."""
    stages = []
    for text in entry.source.split("+"):
        full = os.path.normpath(file.full_path(text))
        spellings = text.removesuffix("@main"), full, str(Path(relative_path(full, file.output)))
        stages.append(f"(?:{'|'.join(map(pattern_regex, spellings))})")
    return re.compile(r"\+".join(stages))
