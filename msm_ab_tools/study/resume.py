"""Resuming: what an output folder already holds of each cell, looked up by the run key."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.io.file_names import is_results_file
from msm_ab_tools.io.files import walk_files
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.identity.replacement import split_replaced
from msm_ab_tools.runs.storage.audit import audit, samples_of
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.runs.storage.upgrade import is_complete, make_incomplete
from msm_ab_tools.study.cells import BatteryPrompts, Cell
from msm_ab_tools.study.folder_names import FolderNames


class OutputFolder:
    """The stored results of an output folder. `shared` are weights that other studies list."""

    def __init__(
        self, path: Path, planned: Sequence[Cell], verify: int, shared: Collection[Weights]
    ) -> None:
        self._path, self._verify = path, verify
        self._files_read: set[Path] = set()
        self._runs_written_since: set[RunKey] = set()
        self.stored = self._read_new_files([path] if path.is_dir() else [])
        """What the folder held at the start."""
        current, replaced = split_replaced(self.stored, {cell.key.weights for cell in planned})
        self._by_key = grouped(current + replaced, lambda result: result.key)
        self._names = FolderNames(current, planned, shared)

    def refresh(self, key: RunKey) -> bool:
        """Read new results of the key's weights. True if its run has got any since the start."""
        for result in self._read_new_files(self._path.glob(f"*-{key.weights.digest[:8]}")):
            self._by_key.setdefault(result.key, []).append(result)
            self._names.add(result)
            self._runs_written_since.add(result.key.in_any_wording)
        return key.in_any_wording in self._runs_written_since

    def _read_new_files(self, folders: Iterable[Path]) -> list[Stored]:
        results = []
        for path in (path for folder in folders for path in walk_files(folder)):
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
        keys = cell.key, make_incomplete(cell.key)
        stored = [result for key in keys for result in self._by_key.get(key, ())]
        batteries = [
            replace(asked, reusable=_find_reusable(stored, cell, asked)) for asked in cell.batteries
        ]
        pending = [asked for asked in batteries if not self._is_done(asked, cell)]
        outdated = self._names.outdated_by(cell)
        # A verification is one figure for the whole cell, so the whole cell is written again.
        if outdated or (pending and self._verify and not cell.key.decoding):
            pending = batteries
        if not pending:
            return None
        renamed = {
            result.id
            for asked in pending
            for result in asked.reusable
            if result.record.battery == asked.battery.info
            and result.scenario_ids.issubset(asked.prompts.scenario_ids)
            and self._names.is_renamed_by(result, cell)
        }
        replaces = sorted(outdated | renamed | self._names.already_replaced_by(cell))
        continues = [r.id for asked in batteries for r in asked.reusable if not is_complete(r.key)]
        return replace(
            cell, batteries=pending, replaces=tuple(replaces), continues=tuple(continues)
        )

    def _is_done(self, asked: BatteryPrompts, cell: Cell) -> bool:
        """True if one stored result has all these scenarios or more, under the cell's names."""
        to_verify = 0 if cell.key.decoding else min(self._verify, len(cell.prompts))
        return any(
            result.record.battery == asked.battery.info
            and result.scenario_ids.issuperset(asked.prompts.scenario_ids)
            and getattr(result.record.verification, "prompts", 0) >= to_verify
            and self._names.is_listed_as(result, cell)
            for result in asked.reusable
        )


def _find_reusable(
    results: Sequence[Stored], cell: Cell, asked: BatteryPrompts
) -> dict[Stored, list[Sample]]:
    """The undamaged results of this battery, each with the samples whose prompts are unchanged.

    So after an edit to a battery, only the scenarios that were edited are scored again.
    """
    questions = {scenario.id: scenario.question for scenario in asked.battery.scenarios}
    reusable = {}
    for result in results:
        record, ids = result.record, result.record.prompts.scenario_ids
        if record.battery.name == asked.battery.info.name and questions.keys() >= set(ids):
            with suppress(MsmAbError):
                samples = {sample.scenario.id: sample for sample in samples_of(result)}
                audit(result, list(samples.values()))
                prompts = cell.prompter.prompts(asked.battery, [samples[n].scenario for n in ids])
                same = [s for n, s in samples.items() if s.scenario.question == questions[n]]
                if same and prompts.token_ids_sha256() == record.prompts.token_ids_sha256:
                    reusable[result] = same
    return reusable
