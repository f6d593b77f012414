"""Making the listing of a planned sweep, from the plan and from the listings that came before."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.harness.records import read_end_tokens
from msm_ab_tools.io.files import make_absolute_path, make_relative_path
from msm_ab_tools.io.hashes import hash_file
from msm_ab_tools.runs.listings.folder import Folder
from msm_ab_tools.runs.listings.listing import ListedRun, Listing
from msm_ab_tools.runs.listings.selection import find_listings
from msm_ab_tools.runs.storage.upgrade import list_results
from msm_ab_tools.runs.study_file import ARM_SECTIONS, NO_EFFECT_ON_RUNS
from msm_ab_tools.study.cells import Cell
from msm_ab_tools.study.plan import Job
from msm_ab_tools.study.settings import Settings

# Of a model's or an adapter's folder, these files decide a score or a reply.
_DECIDING_FILES = (
    *("*.safetensors", "*_model*.bin", "*.gguf", "*.py", "*config.json", "chat_template.*"),
    *("tokenizer.*", "vocab.json", "merges.txt", "*_tokens*.json"),
)


def make_listings(
    settings: Settings, jobs: Sequence[Job], folder: Folder
) -> tuple[dict[Path, bytes], list[Finding]]:
    """The listings that the folder lacks, and a warning that names the runs that then leave."""
    file, output = settings.file, settings.output
    # Runs that have no listing yet get one, since only what is listed can be replaced.
    earlier = [list_results(folder.current_unlisted).placed(output, 0), *folder.listings]
    by_flags = [listed for listed in earlier if listed.study is None]
    own = find_listings(file, folder) if file else []
    runs = list(map(_list_run, jobs))
    runs += _keep_deleted(own or by_flags, runs, settings.config.keep_deleted)
    outdated = _find_outdated(_join_current_runs(by_flags, folder), runs)
    before = _join_current_runs(own, folder) | outdated

    cells = [cell for job in jobs for cell in job.cells]
    batteries = {a.battery.info: a.prompts.scenario_ids for one in cells for a in one.batteries}
    new = Listing(
        runs,
        wordings=settings.wordings,
        batteries=list(batteries.items()),
        subset=settings.subset.kind,
        files=_describe_files(settings, cells),
    )
    if file:
        new = replace(
            new,
            study=file.path_from_output,
            settings=file.settings_hash,
            flags=sorted({*settings.study.flags} - NO_EFFECT_ON_RUNS),
            exclude=file.config.excluded,
        )
    # A command that is merely repeated leaves no further file.
    last = (own or by_flags)[-1]
    is_same = replace(new, replaces=last.replaces).to_json() == last.to_json()
    if is_same and last in folder.listings and before == folder.find_current_runs(last):
        return {}, []
    new = replace(new, replaces=[*(listed.name for listed in own), *outdated])
    listings = earlier[0], *own, new.placed(output, len(earlier))
    unwritten = {
        one.path: one.to_json().encode()
        for one in listings
        if one.runs and one not in folder.listings
    }

    keys = {run.key.in_any_wording for run in runs}
    leaving = dict.fromkeys(
        f"{run.model.title}@{run.arm}"
        for run in before.values()
        if run.key.in_any_wording not in keys
        and any(folder.find_results(run))
        and not settings.config.excludes(run.model.all_tags)
    )
    message = f"now left out: {', '.join(leaving)}. --keep-deleted brings back deleted checkpoints"
    return unwritten, [finding("run-dropped", message)] if leaving else []


def _list_run(job: Job) -> ListedRun:
    cell = job.cells[-1]  # It is one of replies, if the run has any.
    key = replace(cell.key, end_tokens=read_end_tokens(cell.info))
    result_count = sum(len(one.batteries) for one in job.cells)
    return ListedRun(cell.info, cell.prompter.arm.name, key, result_count)


def _join_current_runs(listings: Iterable[Listing], folder: Folder) -> dict[str, ListedRun]:
    return {name: run for one in listings for name, run in folder.find_current_runs(one).items()}


def _find_outdated(
    earlier: Mapping[str, ListedRun], runs: Sequence[ListedRun]
) -> dict[str, ListedRun]:
    """The earlier runs that are listed again, and those whose names now mean other weights."""
    pairs = {(alias, run.key.weights) for run in runs for alias in run.aliases}
    aliases = {alias for alias, _ in pairs}
    discarded = {
        old.key.weights
        for old in earlier.values()
        if old.aliases & aliases and all((a, old.key.weights) not in pairs for a in old.aliases)
    }
    # A run that is given again without a name keeps the name that it has.
    repeated = {
        (run.key.in_any_wording, is_named)
        for run in runs
        for is_named in (False, bool(run.parts[-1].naming))
    }
    return {
        name: old
        for name, old in earlier.items()
        if old.key.weights in discarded
        or (old.key.in_any_wording, bool(old.parts[-1].naming)) in repeated
    }


def _keep_deleted(
    history: Sequence[Listing], planned: Sequence[ListedRun], keep_all: bool
) -> list[ListedRun]:
    """The checkpoints that no pattern matches any more, but that belong to a planned training.

    The evidence is a later step of the same listing that still has the weights that it had.
    """
    by_weights = group_by(planned, lambda run: run.key.weights)
    by_recipe = {run.recipe: run for run in planned}
    kept: dict[Hashable, ListedRun | None] = dict.fromkeys(map(_describe_place, planned))
    for listed in reversed(history):
        checkpoints = {(r.key.weights, r.recipe): r for r in listed.runs if r.matched_tags}.values()
        still_there = (run for run in checkpoints if run.key.weights in by_weights)
        last_steps = {
            run.stage.training: run for run in sorted(still_there, key=lambda r: r.stage.progress)
        }
        for old in checkpoints:
            relative = last_steps.get(old.stage.training)
            if not relative or relative.stage.progress <= old.stage.progress:
                relative = by_recipe.get(old.recipe) if keep_all else None
            if relative:
                for run in _list_like(by_weights[relative.key.weights], old, relative):
                    kept.setdefault(_describe_place(run), run)
    return list(filter(None, kept.values()))


def _describe_place(run: ListedRun) -> Hashable:
    """A run's place in a study, which stays the same when it is trained again."""
    return run.recipe, frozenset(run.matched_tags.items()), run.arm


def _list_like(
    planned: Iterable[ListedRun], old: ListedRun, relative: ListedRun
) -> Iterator[ListedRun]:
    """The old checkpoint under the names, and in the arms, that its relative has in the plan."""
    own_tags = dict(old.matched_tags.items() - relative.matched_tags.items())

    def retag(tags: Mapping[str, Tag]) -> dict[str, Tag]:
        return {name: own_tags.get(name, tag) for name, tag in tags.items()}

    for run in planned:
        is_on_same_base = old.model.pattern or old.key.weights.base == run.key.weights.base
        if is_on_same_base and run.matched_tags.keys() == old.matched_tags.keys():
            model = replace(
                run.model,
                source=old.model.source,
                base_id=old.model.base_id,
                adapters=old.model.adapters,
                tags=retag(run.model.tags),
                adapter_tags=retag(run.model.adapter_tags),
            )
            key = replace(run.key, weights=old.key.weights)
            yield ListedRun(model, run.arm, key, is_deleted=True)


def _describe_files(settings: Settings, cells: Sequence[Cell]) -> dict[str, tuple[int, str]]:
    """The local files that decide the sweep's scores, each by the way from the output folder."""
    folders = {Path(place.path) for cell in cells for place in cell.info.places}
    paths = {path for one in folders for pattern in _DECIDING_FILES for path in one.glob(pattern)}
    for cell in cells:
        paths.add(Path(cell.prompter.template.source))
        paths.update(one.battery.path for one in cell.batteries if one.battery.info.set == "custom")
    for key in (*ARM_SECTIONS, "wordings"):
        value, folder = getattr(settings.config, key), settings.study.find_folder(key)
        for text in value.values() if key in ARM_SECTIONS else as_list(value):
            paths.add(make_absolute_path(str(text).removeprefix("@"), folder))
    return {
        make_relative_path(path, settings.output): (path.stat().st_mtime_ns, hash_file(path))
        for path in sorted(filter(os.path.isfile, paths))
    }
