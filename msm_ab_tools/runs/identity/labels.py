"""Short, unique labels for runs: `model@arm`, and in brackets whatever else tells two apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import NameAndTags
from msm_ab_tools.runs.identity.identity import (
    ModelComponent,
    RunIdentity,
    strip_matched_ending_from_path,
)
from msm_ab_tools.runs.identity.key import abbreviate_hash, find_differing_settings
from msm_ab_tools.runs.identity.names import ModelOrAdapterName, RunName
from msm_ab_tools.runs.storage.stored import StoredResult


@dataclass(eq=False)
class LabelledRun:
    """One run's stored results, and what the run is called among the others."""

    results: list[StoredResult]
    name: RunName
    model: str
    adapter: str | None
    arm: str
    suffix: str = ""
    """A number such as #2, only where nothing else tells two runs apart."""

    @property
    def label(self) -> str:
        return f"{self.name}@{self.arm}{self.suffix}"

    @property
    def names_a_user_may_type(self) -> set[str]:
        """The names, without an arm, by which a user may refer to this run."""
        return {str(self.name), *self.name.abbreviated_names, self.adapter or self.model}


def label_runs(results: Sequence[StoredResult]) -> list[LabelledRun]:
    """Group results, which are given oldest first, into runs that each have a label."""
    runs, arms = _group_into_runs(results), _name_arms(results)
    parts = list(dict.fromkeys(part for run in runs for part in run.parts))
    names = _name_models_and_adapters(parts)
    families = {part: name.text for part, name in names.items()} | _name_components_by_path_pattern(
        parts
    )
    in_name, in_family = (
        _choose_components_shown_in_names(runs, texts) for texts in (names, families)
    )
    labelled = []
    for run, own_results in runs.items():
        model, *adapter = (str(names[part]) for part in run.parts)
        name = RunName(
            tuple(names[part] for part in in_name[run]),
            "+".join(families[part] for part in in_family[run]),
            {name: tag for part in run.parts for name, tag in part.naming.tags.items()},
        )
        arm = arms[run.key.system]
        labelled.append(LabelledRun(own_results, name, model, next(iter(adapter), None), arm))
    for namesakes in group_by(labelled, lambda run: str(run.name)).values():
        _add_differing_settings_to_equal_names(namesakes)
    for namesakes in group_by(labelled, lambda run: run.label).values():
        if len(namesakes) > 1:
            for number, namesake in enumerate(namesakes, start=1):
                namesake.suffix = f"#{number}"
    return labelled


def _group_into_runs(results: Sequence[StoredResult]) -> dict[RunIdentity, list[StoredResult]]:
    """Group results that have the same model, adapters and run key.

    A model or adapter that was moved keeps the path of its oldest result. One that has no name or
    tags takes those of the oldest named one with the same weights.
    """
    first: dict[ModelComponent, ModelComponent] = {}
    for part in (part for result in results for part in result.identity.parts if part.naming):
        first.setdefault(part, part)
        first.setdefault(replace(part, naming=NameAndTags()), part)

    def find_run_identity(result: StoredResult) -> RunIdentity:
        parts, key = result.identity
        return RunIdentity(tuple(first.get(part, part) for part in parts), key)

    return group_by(results, find_run_identity)


def _choose_components_shown_in_names(
    runs: Iterable[RunIdentity], texts: Mapping[ModelComponent, object]
) -> dict[RunIdentity, Sequence[ModelComponent]]:
    """Choose whether each run's name shows its base model as well as its adapter.

    The base model is shown only if the same adapter was run on several base models.
    """
    telling: dict[RunIdentity, Sequence[ModelComponent]] = {}
    for alike in group_by(runs, lambda run: (len(run.parts), str(texts[run.parts[-1]]))).values():
        has_one_model = len({str(texts[run.parts[0]]) for run in alike}) == 1
        telling |= {run: run.parts[-1:] if has_one_model else run.parts for run in alike}
    return telling


def _name_arms(results: Iterable[StoredResult]) -> dict[str | None, str]:
    """Map the hash of each arm's messages to the name that the arm was last given."""
    names: dict[str | None, str] = {}
    for result in results:
        if (arm := result.record.prompts.arm).has_own_name or result.key.system not in names:
            names[result.key.system] = arm.name
    uses = Counter(names.values())
    return {
        digest: f"{name}[{digest[:6]}]" if digest and uses[name] > 1 else name
        for digest, name in names.items()
    }


def _name_models_and_adapters(
    parts: Sequence[ModelComponent],
) -> dict[ModelComponent, ModelOrAdapterName]:
    """Name each model or adapter as the user did, or else by the end of its path.

    Where several get the same name, the tags in which they differ are added.
    """
    places = {place for part in parts if not part.naming.name for place in part.locations}
    revision_counts = Counter(place.path for place in places)
    endings = find_shortest_unique_suffixes(revision_counts)

    def choose_component_name(part: ModelComponent) -> str:
        return part.naming.name or "+".join(
            f"{endings[path]}:{revision}"
            if revision and revision_counts[path] > 1
            else endings[path]
            for path, revision in part.locations
        )

    names = {}
    for text, namesakes in group_by(parts, choose_component_name).items():
        shared = set.intersection(*(set(part.naming.tags.items()) for part in namesakes))
        for part in namesakes:
            tags = part.naming.tags.items()
            names[part] = ModelOrAdapterName(text, dict(tag for tag in tags if tag not in shared))
    return names


def _name_components_by_path_pattern(parts: Sequence[ModelComponent]) -> dict[ModelComponent, str]:
    """Name each unnamed model or adapter by the pattern, such as seed{seed}, that found it.

    The parent folder is added where it is needed to tell them apart, as in control/seed{seed}.
    """
    stacks = {
        part: part.naming.pattern.split("+")
        for part in parts
        if part.naming.pattern and not part.naming.name
    }
    # For each pattern such as seed{seed}, this holds the parent folder of every model or adapter
    # that it matched. Each adapter of a stack has its own entry, by its index.
    folders: dict[tuple[object, int], dict[ModelComponent, str]] = defaultdict(dict)
    first_seen: dict[object, str] = {}
    for part, patterns in stacks.items():
        paths = [place.path for place in part.locations]
        stack = zip(patterns, paths, part.from_output or paths, strict=False)
        for index, (pattern, path, relative) in enumerate(stack):
            group = part.naming.pattern, index
            # Folders are matched by their path relative to the output folder, which stays the same
            # when a project is moved.
            folders[group][part] = first_seen.setdefault(
                (group, strip_matched_ending_from_path(pattern, relative)),
                strip_matched_ending_from_path(pattern, path),
            )
    for (_, index), folder_of in folders.items():
        if len(endings := find_shortest_unique_suffixes(folder_of.values())) > 1:
            for part, folder in folder_of.items():
                stacks[part][index] = f"{endings[folder]}/{stacks[part][index]}"
    return {part: "+".join(patterns) for part, patterns in stacks.items()}


def _add_differing_settings_to_equal_names(namesakes: Sequence[LabelledRun]) -> None:
    """If runs would get the same label, add the settings in which they differ to their names."""
    by_arm = group_by(namesakes, lambda run: run.arm).values()
    needed = {
        setting for rivals in by_arm for setting in _find_differing_settings_and_weights(rivals)
    }
    shown: dict[LabelledRun, dict[str, str | None]] = defaultdict(dict)
    # Differing settings are sought among all runs of this name, and then among those of each arm,
    # since the text around a question can be compared only within one arm.
    for group in (namesakes, *by_arm) if needed else ():
        for setting, values in _find_differing_settings_and_weights(group).items():
            if setting in needed:
                for run, value in zip(group, values, strict=True):
                    shown[run][setting] = value
    for run, settings in shown.items():
        run.name = replace(run.name, settings=tuple(filter(None, settings.values())))


def _find_differing_settings_and_weights(
    runs: Sequence[LabelledRun],
) -> dict[str, list[str | None]]:
    """The settings in which the runs differ, their weights included, with each run's value."""
    records = [run.results[0].record for run in runs]
    found, keys = find_differing_settings(records), [record.key for record in records]
    digests = [key.weights.digest if key.weights.is_known else None for key in keys]
    are_comparable = not found or all(key.has_tokenizer_hash for key in keys)
    if are_comparable and len(set(digests) - {None}) > 1:
        found["weights"] = [abbreviate_hash("weights", digest) for digest in digests]
    return found


def find_shortest_unique_suffixes(paths: Iterable[str]) -> dict[str, str]:
    """For each path or hub id, its shortest ending that no other one has."""
    split = {path: tuple(re.findall(r"[^/\\]+", path)) for path in paths}
    uses = Counter(parts[start:] for parts in set(split.values()) for start in range(len(parts)))
    shortest = {}
    for path, parts in split.items():
        endings = (parts[start:] for start in reversed(range(len(parts))))
        unique = next((ending for ending in endings if uses[ending] == 1), parts)
        shortest[path] = "/".join(unique) or path
    return shortest
