"""Deciding which of a folder's stored results are current, by the listings beside them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import Finding, collect_errors, finding, join_first_few
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.weights import UNKNOWN
from msm_ab_tools.io.file_names import is_written_by_msmab_run
from msm_ab_tools.io.hashes import hash_file
from msm_ab_tools.runs.listings.listing import ListedRun, Listing
from msm_ab_tools.runs.storage.stored import StoredResult, sort_oldest_first
from msm_ab_tools.runs.storage.upgrade import complete_old_run_keys, find_replaced_result_ids


class ResultsFolder:
    def __init__(self, results: Sequence[StoredResult], listings: Iterable[Listing]) -> None:
        self.listings = sorted(listings, key=lambda one: one.name)
        """Sorted by sequence number, not by time, so each comes after the listings it replaces."""
        self._replaced = {name for one in self.listings for name in one.replaces}
        keys = [run.key for one in self.listings for run in one.runs]
        self.results = sort_oldest_first(complete_old_run_keys(results, keys))
        self._by_run = group_by(self.results, lambda result: result.key.in_any_wording)
        ever_listed = {key.in_any_wording for key in keys}
        self.unlisted = [r for r in self.results if r.key.in_any_wording not in ever_listed]
        """The results that no listing ever had, such as those of `lm_eval`."""
        outdated = find_replaced_result_ids(self.results) | _find_superseded_training_steps(
            self.results
        )
        self.current_unlisted = [result for result in self.unlisted if result.id not in outdated]

    def find_current_runs(self, listed: Listing) -> dict[str, ListedRun]:
        """The listing's runs that no later listing replaces, keyed by LISTING_NAME/POSITION."""
        runs = () if listed.name in self._replaced else listed.runs
        named = {f"{listed.name}/{position}": run for position, run in enumerate(runs)}
        return {name: run for name, run in named.items() if name not in self._replaced}

    def find_results(self, run: ListedRun, listed: Listing | None = None) -> Iterator[StoredResult]:
        """Yield a run's stored results, under the model, arm and wording names in its listing."""
        wordings = {one: one for one in (listed and listed.wordings) or ()}
        for result in self._by_run.get(run.key.in_any_wording, ()):
            record, key = result.record, result.key
            if len({key.end_tokens, run.key.end_tokens} - {None}) < 2:
                record = replace(
                    record,
                    model=run.model.with_compute_details_from(record.model),
                    prompts=replace(record.prompts, arm_name=run.arm),
                    key=replace(key, wording=wordings.get(key.wording, key.wording)),
                )
                yield replace(result, record=record)

    def select_current_results(self) -> list[StoredResult]:
        """The results that nothing has replaced, whether or not they are in a listing."""
        return self.current_unlisted + [
            result
            for listed in self.listings
            for run in self.find_current_runs(listed).values()
            for result in self.find_results(run, listed)
        ]

    def warn_of_changed_input_files(
        self, listings: Iterable[Listing], findings: list[Finding]
    ) -> None:
        """Warn of local model, battery or prompt files that changed after they were scored."""
        files = {
            (listed.path.parent / ".." / name).resolve(): state
            for listed in filter(self.find_current_runs, listings)
            for name, state in listed.files.items()
        }
        changed = []
        for path, (time, digest) in files.items():
            # A file that cannot be read is skipped, as a missing one is.
            with collect_errors([]):
                if path.is_file() and path.stat().st_mtime_ns != time and hash_file(path) != digest:
                    changed.append(path)
        if changed:
            message = f"changed since they were scored: {join_first_few(changed)}"
            findings.append(finding("run-stale", message))


def _find_superseded_training_steps(results: Sequence[StoredResult]) -> set[str]:
    """The ids of the results of training steps that were scored again after training resumed.

    A model in memory has no hash, so its name and step are all that the two results share.
    """

    def identify_training_step(result: StoredResult) -> object:
        parts, path = result.identity.parts, result.path or Path()
        naming = parts[-1].naming
        is_named_step = naming.name and "step" in naming.tags
        if result.key.weights.is_known or not is_named_step or not is_written_by_msmab_run(path):
            return result
        output = path.resolve().parent.parent.parent
        asked = replace(result.key, weights=UNKNOWN), result.record.battery, result.scenario_ids
        return output, parts[0].locations, naming, asked

    return {
        result.id
        for repeats in group_by(results, identify_training_step).values()
        for result in repeats
        if result.key.weights != repeats[-1].key.weights
    }
