"""Selecting the results that belong to a study file from all those in its output folder."""

from collections.abc import Iterator, Sequence

from msm_ab_tools.core.findings import Finding, finding, join_first_few
from msm_ab_tools.core.naming import list_placeholders
from msm_ab_tools.runs.listings.folder import ResultsFolder
from msm_ab_tools.runs.listings.listing import ListedRun, Listing
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.storage.upgrade import reconstruct_study_listing
from msm_ab_tools.runs.study_file import ENTRY_SECTIONS, StudyFile


def find_listings(file: StudyFile, folder: ResultsFolder) -> list[Listing]:
    """The study file's listings, including those written before the file was renamed.

    If it has none, one is reconstructed from what an older release stored.
    """
    own = [
        listed
        for listed in folder.listings
        if listed.study == file.path_from_output
        or (
            listed.settings == file.settings_hash and not (file.output / str(listed.study)).exists()
        )
    ]
    return own or [
        reconstruct_study_listing(file, folder.unlisted, folder.select_current_results())
    ]


def select_study_file_results(
    file: StudyFile, folder: ResultsFolder, findings: list[Finding]
) -> list[StoredResult]:
    current = list(filter(folder.find_current_runs, find_listings(file, folder)))
    excludes = file.config.excludes_run_with
    if not current:
        # With no listing, the whole folder is used. That is normal for a study file that only
        # declares contrasts on the output of a Trainer callback.
        if file.list_entries(*ENTRY_SECTIONS):
            message = "no stored result matches it, so it stands for its whole folder"
            findings.append(finding("study-unscored", message, file.yaml.path))
        return [
            one
            for one in folder.select_current_results()
            if not excludes(one.record.model.all_tags)
        ]
    # The results are grouped by run again, since a listing that was just rebuilt from an older
    # release's files may supply run key fields, such as the tokenizer, that old results lack.
    folder = ResultsFolder(folder.results, current)
    chosen, deleted, unscored = list[StoredResult](), set[str](), list[str]()
    for listed in current:
        for run in (run for run in listed.runs if not excludes(run.model.all_tags)):
            results = list(_select_requested_results(run, listed, folder))
            chosen += results
            if run.is_deleted and results:
                deleted.add(run.model.title)
            elif not run.is_deleted and _count_complete_results(results, listed) < run.result_count:
                unscored.append(f"{run.model.title}@{run.arm}")
    for code, what, names in (
        ("study-unscored", "not scored yet", unscored),
        ("checkpoint-deleted", "no longer on disk, and kept", sorted(deleted)),
    ):
        if names:
            findings.append(finding(code, f"{what}: {join_first_few(names, 12)}", file.yaml.path))
    findings += _report_changes_since_last_run(file, current)
    folder.warn_of_changed_input_files(current, findings)
    return chosen


def _select_requested_results(
    run: ListedRun, listed: Listing, folder: ResultsFolder
) -> Iterator[StoredResult]:
    """Yield the run's results for the listing's batteries, wordings and scenarios only."""
    results = [
        result
        for result in folder.find_results(run, listed)
        if result.key.decoding in (None, run.key.decoding)
        and (listed.wordings is None or result.key.wording in listed.wordings)
    ]
    if listed.batteries is None:
        yield from results
    for battery, ids in listed.batteries or ():
        editions = [
            one.record.battery for one in results if one.record.battery.name == battery.name
        ]
        # A deleted checkpoint keeps its result on the battery's old edition, since it cannot be
        # scored on the new one.
        if run.is_deleted and editions and battery not in editions:
            yield from (result for result in results if result.record.battery == editions[-1])
        for result in (result for result in results if result.record.battery == battery):
            if result.scenario_ids > set(ids):
                yield result.restrict_to_scenarios(set(ids), listed.subset)
            elif result.scenario_ids <= set(ids) or run.is_deleted:
                yield result


def _count_complete_results(results: Sequence[StoredResult], listed: Listing) -> int:
    sizes = {battery: len(ids) for battery, ids in listed.batteries or ()}
    whole = (one for one in results if len(one.scenario_ids) >= sizes.get(one.record.battery, 0))
    return len({(result.key, result.record.battery) for result in whole})


def _report_changes_since_last_run(
    file: StudyFile, current: Sequence[Listing]
) -> Iterator[Finding]:
    if not any(
        listed.settings == file.settings_hash
        and {*listed.exclude} <= {*file.config.excluded_tag_values}
        for listed in current
    ):
        message = "it has changed since it was run, and still stands for what it was then"
        yield finding("run-stale", message, file.yaml.path)
    if flags := sorted({flag for listed in current for flag in listed.flags}):
        message = f"it was last run with flags that changed its {join_first_few(flags, 12)}"
        yield finding("study-flags", message, file.yaml.path)
    known = {tag for listed in current for run in listed.runs for tag in run.model.all_tags}
    for entry in file.list_entries(*ENTRY_SECTIONS):
        known.update(entry.tags, list_placeholders(entry.source))
    if unknown := sorted(file.config.exclude.keys() - known):
        tags = join_first_few(sorted(known)) or "none"
        message = f"no run has the tag {join_first_few(unknown)}; the tags are {tags}"
        yield finding("exclude-unused", message, file.yaml.path)
