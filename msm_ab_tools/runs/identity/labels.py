"""Short, unique labels for runs: `model@arm`, and in brackets whatever else tells two apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.runs.identity.identity import KnownParts, Part, find_folder_above
from msm_ab_tools.runs.identity.key import abbreviate_hash, find_differences
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.storage.record import Record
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
    def record(self) -> Record:
        return self.results[0].record

    def is_called(self, text: str, *, with_arm: bool = False) -> bool:
        """Whether a user who typed this may mean the run. `with_arm` demands its arm too."""
        names = {str(self.name), *self.name.short_forms, self.adapter}
        labels = {self.label, *(f"{name}@{self.arm}" for name in names)}
        return text in labels or (text in names and not with_arm)


def label_runs(results: Sequence[Stored]) -> list[LabelledRun]:
    """Group results, which are given oldest first, into runs that each have a label."""
    known = KnownParts(result.identity for result in results)
    runs = grouped(results, lambda result: known.resolve(result.identity))
    arms = _name_arms(results)
    parts = list(dict.fromkeys(part for run in runs for part in run.parts))
    names = _name_parts(parts)
    families = {part: name.text for part, name in names.items()} | _name_patterns(parts)
    # An adapter's name includes its model's only if it was put on more than one.
    models_under, families_under = defaultdict(set), defaultdict(set)
    for model, adapter, _ in runs:
        if adapter:
            models_under[str(names[adapter])].add(str(names[model]))
            families_under[families[adapter]].add(families[model])
    labelled = []
    for run, own_results in runs.items():
        top = run.parts[-1]
        in_name = run.parts if len(models_under[str(names[top])]) > 1 else [top]
        in_family = run.parts if len(families_under[families[top]]) > 1 else [top]
        family = "+".join(families[part] for part in in_family)
        labelled.append(
            LabelledRun(
                own_results,
                Name(tuple(names[part] for part in in_name), family, run.tags),
                str(names[run.model]),
                str(names[top]) if run.adapter else None,
                arms[run.key.system],
            )
        )
    for namesakes in grouped(labelled, lambda run: str(run.name)).values():
        _add_settings_to_names(namesakes)
    for namesakes in grouped(labelled, lambda run: run.label).values():
        if len(namesakes) > 1:
            for number, namesake in enumerate(namesakes, start=1):
                namesake.suffix = f"#{number}"
    return labelled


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
    for text, namesakes in grouped(parts, name_of).items():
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
    by_arm = grouped(namesakes, lambda run: run.arm).values()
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
    found = find_differences([run.record for run in runs])
    keys = [run.record.key for run in runs]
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
