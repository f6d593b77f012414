"""Short, unique labels for runs: `model@arm`, and in brackets whatever else tells two apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import NameAndTags
from msm_ab_tools.runs.identity.identity import Identity, Part, find_folder_above
from msm_ab_tools.runs.identity.key import abbreviate_hash, find_differences
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.storage.stored import Stored


@dataclass(eq=False)
class LabelledRun:
    """One run's stored results, and what the run is called among the others."""

    results: list[Stored]
    name: Name
    model: str
    adapter: str | None
    arm: str
    suffix: str = ""
    """A number such as #2, only where nothing else tells two runs apart."""

    @property
    def label(self) -> str:
        return f"{self.name}@{self.arm}{self.suffix}"

    @property
    def typed_names(self) -> set[str]:
        """What a user may call it, without its arm."""
        return {str(self.name), *self.name.short_forms, self.adapter or self.model}


def label_runs(results: Sequence[Stored]) -> list[LabelledRun]:
    """Group results, which are given oldest first, into runs that each have a label."""
    runs, arms = _group_into_runs(results), _name_arms(results)
    parts = list(dict.fromkeys(part for run in runs for part in run.parts))
    names = _name_parts(parts)
    families = {part: name.text for part, name in names.items()} | _name_patterns(parts)
    in_name, in_family = (_find_telling_parts(runs, texts) for texts in (names, families))
    labelled = []
    for run, own_results in runs.items():
        model, *adapter = (str(names[part]) for part in run.parts)
        name = Name(
            tuple(names[part] for part in in_name[run]),
            "+".join(families[part] for part in in_family[run]),
            {name: tag for part in run.parts for name, tag in part.naming.tags.items()},
        )
        arm = arms[run.key.system]
        labelled.append(LabelledRun(own_results, name, model, next(iter(adapter), None), arm))
    for namesakes in group_by(labelled, lambda run: str(run.name)).values():
        _add_settings_to_names(namesakes)
    for namesakes in group_by(labelled, lambda run: run.label).values():
        if len(namesakes) > 1:
            for number, namesake in enumerate(namesakes, start=1):
                namesake.suffix = f"#{number}"
    return labelled


def _group_into_runs(results: Sequence[Stored]) -> dict[Identity, list[Stored]]:
    """Results that were stored at different times agree on their models and adapters.

    A part keeps the first place where it was seen. One with no name or tags takes those of the
    first named part with the same weights.
    """
    first: dict[Part, Part] = {}
    for part in (part for result in results for part in result.identity.parts if part.naming):
        first.setdefault(part, part)
        first.setdefault(replace(part, naming=NameAndTags()), part)

    def identify(result: Stored) -> Identity:
        parts, key = result.identity
        return Identity(tuple(first.get(part, part) for part in parts), key)

    return group_by(results, identify)


def _find_telling_parts(
    runs: Iterable[Identity], texts: Mapping[Part, object]
) -> dict[Identity, Sequence[Part]]:
    """An adapter's name includes its model's only if it was put on more than one."""
    telling: dict[Identity, Sequence[Part]] = {}
    for alike in group_by(runs, lambda run: (len(run.parts), str(texts[run.parts[-1]]))).values():
        has_one_model = len({str(texts[run.parts[0]]) for run in alike}) == 1
        telling |= {run: run.parts[-1:] if has_one_model else run.parts for run in alike}
    return telling


def _name_arms(results: Iterable[Stored]) -> dict[str | None, str]:
    """Each arm's latest name, by the hash of its text."""
    names: dict[str | None, str] = {}
    for result in results:
        if (arm := result.record.prompts.arm).has_own_name or result.key.system not in names:
            names[result.key.system] = arm.name
    uses = Counter(names.values())
    return {
        digest: f"{name}[{digest[:6]}]" if digest and uses[name] > 1 else name
        for digest, name in names.items()
    }


def _name_parts(parts: Sequence[Part]) -> dict[Part, PartName]:
    """The user's name or the end of the path, with the tags that tell it from its namesakes."""
    places = {place for part in parts if not part.naming.name for place in part.places}
    revision_counts = Counter(place.path for place in places)
    endings = shortest_endings(revision_counts)

    def name_of(part: Part) -> str:
        return part.naming.name or "+".join(
            f"{endings[path]}:{revision}"
            if revision and revision_counts[path] > 1
            else endings[path]
            for path, revision in part.places
        )

    names = {}
    for text, namesakes in group_by(parts, name_of).items():
        shared = set.intersection(*(set(part.naming.tags.items()) for part in namesakes))
        for part in namesakes:
            tags = part.naming.tags.items()
            names[part] = PartName(text, dict(tag for tag in tags if tag not in shared))
    return names


def _name_patterns(parts: Sequence[Part]) -> dict[Part, str]:
    """Each unnamed part's pattern, with its folder where needed, as in control/seed{seed}."""
    stacks = {
        part: part.naming.pattern.split("+")
        for part in parts
        if part.naming.pattern and not part.naming.name
    }
    # For each adapter of a stacked pattern, the folder in which it matched each part.
    folders: dict[tuple[object, int], dict[Part, str]] = defaultdict(dict)
    first_seen: dict[object, str] = {}
    for part, patterns in stacks.items():
        paths = [place.path for place in part.places]
        stack = zip(patterns, paths, part.from_output or paths, strict=False)
        for index, (pattern, path, relative) in enumerate(stack):
            group = part.naming.pattern, index
            # After a project has moved, only the path relative to its output folder is the same.
            folders[group][part] = first_seen.setdefault(
                (group, find_folder_above(pattern, relative)), find_folder_above(pattern, path)
            )
    for (_, index), folder_of in folders.items():
        if len(endings := shortest_endings(folder_of.values())) > 1:
            for part, folder in folder_of.items():
                stacks[part][index] = f"{endings[folder]}/{stacks[part][index]}"
    return {part: "+".join(patterns) for part, patterns in stacks.items()}


def _add_settings_to_names(namesakes: Sequence[LabelledRun]) -> None:
    """Where runs would share a label, all runs of that name say in which settings they differ."""
    by_arm = group_by(namesakes, lambda run: run.arm).values()
    needed = {setting for rivals in by_arm for setting in _compare_settings(rivals)}
    shown: dict[LabelledRun, dict[str, str | None]] = defaultdict(dict)
    # Each arm is also taken alone, since the text around a question depends on the arm.
    for group in (namesakes, *by_arm) if needed else ():
        for setting, values in _compare_settings(group).items():
            if setting in needed:
                for run, value in zip(group, values, strict=True):
                    shown[run][setting] = value
    for run, settings in shown.items():
        run.name = replace(run.name, settings=tuple(filter(None, settings.values())))


def _compare_settings(runs: Sequence[LabelledRun]) -> dict[str, list[str | None]]:
    """The settings in which the runs differ, their weights included, with each run's value."""
    records = [run.results[0].record for run in runs]
    found, keys = find_differences(records), [record.key for record in records]
    digests = [key.weights.digest if key.weights.is_known else None for key in keys]
    are_comparable = not found or all(key.is_complete for key in keys)
    if are_comparable and len(set(digests) - {None}) > 1:
        found["weights"] = [abbreviate_hash("weights", digest) for digest in digests]
    return found


def shortest_endings(paths: Iterable[str]) -> dict[str, str]:
    """For each path or hub id, its shortest ending that no other one has."""
    split = {path: tuple(re.findall(r"[^/\\]+", path)) for path in paths}
    uses = Counter(parts[start:] for parts in set(split.values()) for start in range(len(parts)))
    shortest = {}
    for path, parts in split.items():
        endings = (parts[start:] for start in reversed(range(len(parts))))
        unique = next((ending for ending in endings if uses[ending] == 1), parts)
        shortest[path] = "/".join(unique) or path
    return shortest
