"""Making the listing, the file that records which runs an `msmab run` command asked for."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.harness.records import read_eos_token_ids
from msm_ab_tools.io.files import make_absolute_path, make_relative_path
from msm_ab_tools.io.hashes import hash_file
from msm_ab_tools.runs.listings.folder import ResultsFolder
from msm_ab_tools.runs.listings.listing import ListedRun, Listing
from msm_ab_tools.runs.listings.selection import find_listings
from msm_ab_tools.runs.storage.upgrade import make_listing_from_results
from msm_ab_tools.runs.study_file import ARM_SECTIONS, NO_EFFECT_ON_RUNS
from msm_ab_tools.study.cells import Cell
from msm_ab_tools.study.plan import PlannedRun
from msm_ab_tools.study.settings import MsmabRunSettings

# These files in a model's or an adapter's folder can change a score or a reply.
_DECIDING_FILES = (
    *("*.safetensors", "*_model*.bin", "*.gguf", "*.py", "*config.json", "chat_template.*"),
    *("tokenizer.*", "vocab.json", "merges.txt", "*_tokens*.json"),
)


def make_listings(
    settings: MsmabRunSettings, planned_runs: Sequence[PlannedRun], folder: ResultsFolder
) -> tuple[dict[Path, bytes], list[Finding]]:
    """The listing files to write, by path, and a warning about runs that drop out of the study."""
    file, output = settings.file, settings.output
    # Stored runs that are in no listing get one, since only a listed run can be replaced.
    earlier = [
        make_listing_from_results(folder.current_unlisted).assign_file_path(output, 0),
        *folder.listings,
    ]
    by_flags = [listed for listed in earlier if listed.study is None]
    own = find_listings(file, folder) if file else []
    runs = list(map(_convert_to_listed_run, planned_runs))
    runs += _find_deleted_checkpoints_to_keep(own or by_flags, runs, settings.config.keep_deleted)
    outdated = _find_superseded_runs(_collect_current_runs(by_flags, folder), runs)
    before = _collect_current_runs(own, folder) | outdated

    cells = [cell for planned_run in planned_runs for cell in planned_run.cells]
    batteries = {a.battery.info: a.prompts.scenario_ids for one in cells for a in one.batteries}
    new = Listing(
        runs,
        wordings=settings.wordings,
        batteries=list(batteries.items()),
        subset=settings.subset.kind,
        files=_hash_input_files(settings, cells),
    )
    if file:
        new = replace(
            new,
            study=file.path_from_output,
            settings=file.settings_hash,
            flags=sorted({*settings.study.flags} - NO_EFFECT_ON_RUNS),
            exclude=file.config.excluded_tag_values,
        )
    # No new listing file is written if the command only repeats the previous one.
    last = (own or by_flags)[-1]
    is_same = replace(new, replaces=last.replaces).to_json() == last.to_json()
    if is_same and last in folder.listings and before == folder.find_current_runs(last):
        return {}, []
    new = replace(new, replaces=[*(listed.name for listed in own), *outdated])
    listings = earlier[0], *own, new.assign_file_path(output, len(earlier))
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
        and not settings.config.excludes_run_with(run.model.all_tags)
    )
    message = f"now left out: {', '.join(leaving)}. --keep-deleted brings back deleted checkpoints"
    return unwritten, [finding("run-dropped", message)] if leaving else []


def _convert_to_listed_run(planned_run: PlannedRun) -> ListedRun:
    cell = planned_run.cells[-1]  # It is one of replies, if the run has any.
    key = replace(cell.key, end_tokens=read_eos_token_ids(cell.info))
    result_count = sum(len(one.batteries) for one in planned_run.cells)
    return ListedRun(cell.info, cell.prompter.arm.name, key, result_count)


def _collect_current_runs(
    listings: Iterable[Listing], folder: ResultsFolder
) -> dict[str, ListedRun]:
    return {name: run for one in listings for name, run in folder.find_current_runs(one).items()}


def _find_superseded_runs(
    earlier: Mapping[str, ListedRun], runs: Sequence[ListedRun]
) -> dict[str, ListedRun]:
    """Find the runs of earlier listings that the new listing replaces.

    They are the runs that it lists again, and those whose name or path now has other weights.
    """
    pairs = {(alias, run.key.weights) for run in runs for alias in run.recipe_aliases}
    aliases = {alias for alias, _ in pairs}
    discarded = {
        old.key.weights
        for old in earlier.values()
        if old.recipe_aliases & aliases
        and all((a, old.key.weights) not in pairs for a in old.recipe_aliases)
    }
    # A run that is listed again replaces its earlier entry, unless only the earlier entry has a
    # name or tags, which would then be lost.
    repeated = {
        (run.key.in_any_wording, is_named)
        for run in runs
        for is_named in (False, bool(run.model_and_adapters[-1].naming))
    }
    return {
        name: old
        for name, old in earlier.items()
        if old.key.weights in discarded
        or (old.key.in_any_wording, bool(old.model_and_adapters[-1].naming)) in repeated
    }


def _find_deleted_checkpoints_to_keep(
    history: Sequence[Listing], planned: Sequence[ListedRun], keep_all: bool
) -> list[ListedRun]:
    """Find the checkpoints that were deleted from disk, but whose scores stay in the study.

    A checkpoint stays if a later one, from the same training run and listing, is still on disk
    unchanged, which shows that training was not redone. With `keep_all`, it stays as long as the
    study still has its recipe.
    """
    by_weights = group_by(planned, lambda run: run.key.weights)
    by_recipe = {run.recipe: run for run in planned}
    kept: dict[Hashable, ListedRun | None] = dict.fromkeys(
        map(_identify_by_recipe_tags_and_arm, planned)
    )
    for listed in reversed(history):
        checkpoints = {
            (r.key.weights, r.recipe): r for r in listed.runs if r.tags_from_path_pattern
        }.values()
        still_there = (run for run in checkpoints if run.key.weights in by_weights)
        last_steps = {
            run.training_stage.training: run
            for run in sorted(still_there, key=lambda r: r.training_stage.progress)
        }
        for old in checkpoints:
            surviving = last_steps.get(old.training_stage.training)
            if not surviving or surviving.training_stage.progress <= old.training_stage.progress:
                surviving = by_recipe.get(old.recipe) if keep_all else None
            if surviving:
                for run in _make_runs_for_deleted_checkpoint(
                    by_weights[surviving.key.weights], old, surviving
                ):
                    kept.setdefault(_identify_by_recipe_tags_and_arm(run), run)
    return list(filter(None, kept.values()))


def _identify_by_recipe_tags_and_arm(run: ListedRun) -> Hashable:
    """An id for a run that ignores its weights, and so stays the same after retraining."""
    return run.recipe, frozenset(run.tags_from_path_pattern.items()), run.arm


def _make_runs_for_deleted_checkpoint(
    planned: Iterable[ListedRun], old: ListedRun, surviving: ListedRun
) -> Iterator[ListedRun]:
    """Make the listing's entries for `old`, a checkpoint that was deleted from disk.

    They copy their names and arms from `planned`, the runs of the checkpoint `surviving`.
    """
    own_tags = dict(old.tags_from_path_pattern.items() - surviving.tags_from_path_pattern.items())

    def substitute_deleted_checkpoint_tags(tags: Mapping[str, Tag]) -> dict[str, Tag]:
        return {name: own_tags.get(name, tag) for name, tag in tags.items()}

    for run in planned:
        is_on_same_base = old.model.pattern or old.key.weights.base == run.key.weights.base
        if (
            is_on_same_base
            and run.tags_from_path_pattern.keys() == old.tags_from_path_pattern.keys()
        ):
            model = replace(
                run.model,
                source=old.model.source,
                base_id=old.model.base_id,
                adapters=old.model.adapters,
                tags=substitute_deleted_checkpoint_tags(run.model.tags),
                adapter_tags=substitute_deleted_checkpoint_tags(run.model.adapter_tags),
            )
            key = replace(run.key, weights=old.key.weights)
            yield ListedRun(model, run.arm, key, is_deleted=True)


def _hash_input_files(
    settings: MsmabRunSettings, cells: Sequence[Cell]
) -> dict[str, tuple[int, str]]:
    """The modification time and hash of each local file that can change a score.

    The files are keyed by their paths relative to the output folder.
    """
    folders = {Path(place.path) for cell in cells for place in cell.info.locations}
    paths = {path for one in folders for pattern in _DECIDING_FILES for path in one.glob(pattern)}
    for cell in cells:
        paths.add(Path(cell.prompter.template.source))
        paths.update(one.battery.path for one in cell.batteries if one.battery.info.set == "custom")
    for key in (*ARM_SECTIONS, "wordings"):
        value, folder = (
            getattr(settings.config, key),
            settings.study.find_base_folder_of_setting(key),
        )
        for text in value.values() if key in ARM_SECTIONS else as_list(value):
            paths.add(make_absolute_path(str(text).removeprefix("@"), folder))
    return {
        make_relative_path(path, settings.output): (path.stat().st_mtime_ns, hash_file(path))
        for path in sorted(filter(os.path.isfile, paths))
    }
