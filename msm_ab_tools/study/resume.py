"""Resuming: what an output folder already holds of each cell, looked up by the run key."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.io.file_names import is_listing_file, is_results_file
from msm_ab_tools.io.files import walk_files
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.listings.folder import Folder
from msm_ab_tools.runs.listings.listing import read_listing
from msm_ab_tools.runs.storage.audit import audit, samples_of
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.runs.storage.upgrade import complete_keys
from msm_ab_tools.study.cells import BatteryPrompts, Cell


class OutputFolder:
    def __init__(self, path: Path, planned: Sequence[Cell], verify: int) -> None:
        self._path, self._verify = path, verify
        self._files_read: set[Path] = set()
        self._runs_written_since: set[RunKey] = set()
        files = list(walk_files(path)) if path.is_dir() else []
        listings = map(read_listing, filter(is_listing_file, files))
        self.at_start = Folder(self._read_new_results(files), listings)
        self.stored = complete_keys(self.at_start.results, [cell.key for cell in planned])
        self._by_key = grouped(self.stored, lambda result: result.key)

    def refresh(self, key: RunKey) -> bool:
        """Read new results of the key's weights. True if its run has got any since the start."""
        for folder in self._path.glob(f"*-{key.weights.digest[:8]}"):
            for result in self._read_new_results(walk_files(folder)):
                self.stored.append(result)
                self._by_key.setdefault(result.key, []).append(result)
                self._runs_written_since.add(result.key.in_any_wording)
        return key.in_any_wording in self._runs_written_since

    def _read_new_results(self, files: Iterable[Path]) -> list[Stored]:
        results = []
        for path in files:
            if is_results_file(path) and path not in self._files_read:
                self._files_read.add(path)
                # A file that cannot be read holds nothing, so its cell is scored again.
                with suppress(MsmAbError):
                    results += read_results(path)
        return results

    def find_pending(self, cell: Cell) -> Cell | None:
        """The cell with only the batteries that must be written, or None if it is done.

        Each battery has the stored samples that can be reused. With all, it needs no model.
        """
        stored = self._by_key.get(cell.key, ())
        batteries = [
            replace(asked, reusable=_find_reusable(stored, cell, asked)) for asked in cell.batteries
        ]
        to_verify = 0 if cell.key.decoding else min(self._verify, len(cell.prompts))
        if pending := [asked for asked in batteries if not _is_done(asked, to_verify)]:
            # A verification is one figure for the whole cell, so the whole cell is written again.
            return replace(cell, batteries=batteries if to_verify else pending)
        return None


def _is_done(asked: BatteryPrompts, to_verify: int) -> bool:
    """True if one stored result has all these scenarios or more."""
    return any(
        result.record.battery == asked.battery.info
        and result.scenario_ids.issuperset(asked.prompts.scenario_ids)
        and getattr(result.record.verification, "prompts", 0) >= to_verify
        for result in asked.reusable
    )


def _find_reusable(
    results: Sequence[Stored], cell: Cell, asked: BatteryPrompts
) -> dict[Stored, list[Sample]]:
    """The undamaged results of any edition of this battery, with the samples that it still asks.

    Samples are matched by their questions, since a row that is inserted may shift every id.
    """
    questions = {scenario.question for scenario in asked.scenarios}
    # The rows of another edition have no lines in today's file.
    battery = replace(asked.battery, lines=defaultdict(int))
    reusable = {}
    for result in results:
        record, ids = result.record, result.record.prompts.scenario_ids
        if record.battery.name == battery.info.name:
            with suppress(MsmAbError):
                samples = {sample.scenario.id: sample for sample in samples_of(result)}
                audit(result, list(samples.values()))
                prompts = cell.prompter.prompts(battery, [samples[name].scenario for name in ids])
                same = [one for one in samples.values() if one.scenario.question in questions]
                if same and prompts.token_ids_sha256() == record.prompts.token_ids_sha256:
                    reusable[result] = same
    return reusable
