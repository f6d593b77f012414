"""Resuming a study: finding, by run key, which scores its output folder already holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.io.file_names import is_listing_file, is_results_file
from msm_ab_tools.io.files import walk_files
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.listings.folder import ResultsFolder
from msm_ab_tools.runs.listings.listing import read_listing
from msm_ab_tools.runs.storage.audit import audit_stored_result, load_samples
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.storage.upgrade import complete_old_run_keys
from msm_ab_tools.study.cells import BatteryPrompts, Cell


class OutputFolder:
    def __init__(self, path: Path, verify: int) -> None:
        self._path, self._verify = path, verify
        self._files_read: set[Path] = set()
        files = list(walk_files(path)) if path.is_dir() else []
        listings = map(read_listing, filter(is_listing_file, files))
        self.at_start = ResultsFolder(self._read_new_results(files), listings)

    def index_results_by_weights(self, planned: Sequence[RunKey]) -> None:
        """Index the stored results by their weights. This must be called before any look-up.

        The `planned` run keys fill in the fields that older releases' run keys lack.
        """
        stored = complete_old_run_keys(self.at_start.results, planned)
        self._by_weights = group_by(stored, lambda result: result.key.weights)

    def reload_results_of_weights(self, weights: Weights) -> list[StoredResult]:
        """Return all stored results for these weights, including any written since the start."""
        results = self._by_weights.setdefault(weights, [])
        for folder in self._path.glob(f"*-{weights.digest[:8]}"):
            results += self._read_new_results(walk_files(folder))
        return results

    def _read_new_results(self, files: Iterable[Path]) -> list[StoredResult]:
        results = []
        for path in files:
            if is_results_file(path) and path not in self._files_read:
                self._files_read.add(path)
                # An unreadable results file is ignored, so its prompts are scored again.
                with suppress(MsmAbError):
                    results += read_results(path)
        return results

    def find_unfinished_cells(self, cells: Iterable[Cell]) -> list[Cell]:
        """Return each cell (one run in one wording) that has batteries still to be written.

        Only those batteries are kept, each with the stored samples that it can reuse. If these
        cover all its prompts, the battery can be written without loading the model.
        """
        pending = []
        for cell in cells:
            stored = [r for r in self._by_weights.get(cell.key.weights, ()) if r.key == cell.key]
            batteries = [
                replace(one, reusable=_find_reusable_samples(stored, cell, one))
                for one in cell.batteries
            ]
            to_verify = 0 if cell.key.decoding else min(self._verify, len(cell.prompts))
            if undone := [
                asked for asked in batteries if not _is_battery_fully_scored(asked, to_verify)
            ]:
                # `--verify` stores one largest difference for all batteries of a run and wording,
                # so finished batteries are then rewritten too.
                pending.append(replace(cell, batteries=batteries if to_verify else undone))
        return pending


def _is_battery_fully_scored(asked: BatteryPrompts, to_verify: int) -> bool:
    """True if one stored result has every requested scenario, and enough verified prompts."""
    return any(
        result.record.battery == asked.battery.info
        and result.scenario_ids.issuperset(asked.prompts.scenario_ids)
        and getattr(result.record.verification, "prompts", 0) >= to_verify
        for result in asked.reusable
    )


def _find_reusable_samples(
    results: Sequence[StoredResult], cell: Cell, asked: BatteryPrompts
) -> dict[StoredResult, list[Sample]]:
    """The stored samples, from any edition of this battery, whose questions it still has.

    Damaged results, and those whose prompts would now have other tokens, are left out.

    Samples are matched by their questions, since a row that is inserted may shift every id.
    """
    questions = {scenario.question for scenario in asked.scenarios}
    # Scenarios of another edition are not in the current battery file, so they get line 0.
    battery = replace(asked.battery, lines=defaultdict(int))
    reusable = {}
    for result in results:
        record, ids = result.record, result.record.prompts.scenario_ids
        if record.battery.name == battery.info.name:
            with suppress(MsmAbError):
                samples = {sample.scenario.id: sample for sample in load_samples(result)}
                audit_stored_result(result, list(samples.values()))
                prompts = cell.prompter.make_prompts(
                    battery, [samples[name].scenario for name in ids]
                )
                same = [one for one in samples.values() if one.scenario.question in questions]
                if same and prompts.hash_token_ids() == record.prompts.token_ids_sha256:
                    reusable[result] = same
    return reusable
