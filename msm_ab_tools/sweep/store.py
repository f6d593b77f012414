"""Cells on disk: OUTPUT/<variant>/<arm>_<time>/, each whole or absent."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.files import fingerprint, walk_files, writing
from msm_ab_tools.findings import MsmAbError, refusal
from msm_ab_tools.layout import is_results_file
from msm_ab_tools.runs.audit import audit_entry
from msm_ab_tools.runs.current import group_into_runs
from msm_ab_tools.runs.labels import arm_name
from msm_ab_tools.runs.results import Entry, read_entries
from msm_ab_tools.sweep.plan import Cell


class CellStore:
    def __init__(self, output: Path, cell: Cell) -> None:
        self._cell = cell
        self._folder = output / f"{_slug(cell.variant.name)}-{cell.variant.subject_id[:8]}"
        self._arm = _slug(arm_name(cell.prompter.system))
        self._key = fingerprint(cell.prompter.system)[:12]

    def missing(self) -> list[Battery]:
        """The batteries with no current, intact result of this identity."""
        entries: list[Entry] = []
        for path in _results_in(self._folder):
            with suppress(MsmAbError):
                entries += read_entries(path)
        current = [entry for run in group_into_runs(entries)[0] for entry in run]
        return [
            battery
            for battery in self._cell.batteries
            if not any(self._covers(entry, battery) for entry in current)
        ]

    def _covers(self, entry: Entry, battery: Battery) -> bool:
        cell, record = self._cell, entry.record
        stored = len(record.prompts.scenario_ids)
        # A fuller result serves a smaller --limit, so that a quick trial never hides it.
        if (
            record.battery != battery.info
            or record.model.weights_id != cell.variant.weights_id
            or record.prompts.system != cell.prompter.system
            or record.prompts.template_sha256 != cell.prompter.template.sha256
            or stored < len(battery.scenarios[: cell.limit])
        ):
            return False
        try:
            audit_entry(entry)
            prompts = cell.prompter.prompts(battery, battery.scenarios[:stored])
        except MsmAbError:
            return False
        return prompts.token_ids_sha256() == record.prompts.token_ids_sha256

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second sweep into the same folder waiting until this cell is done."""
        lock = FileLock(self._folder / f".{self._key}.lock")
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def draft(self, batteries: int) -> Iterator[Path]:
        """A hidden folder to write into. It gets its real name only if it audits whole."""
        for abandoned in self._folder.glob(f".{self._key}-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with (
            writing(self._folder),
            tempfile.TemporaryDirectory(prefix=f".{self._key}-", dir=self._folder) as hidden,
        ):
            draft = Path(hidden, "cell")
            draft.mkdir()
            yield draft
            self._check(draft, batteries)
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.rename(self._folder / f"{self._arm}_{datetime.now(UTC):%Y%m%dT%H%M%S%f}")

    def _check(self, draft: Path, batteries: int) -> None:
        # The harness swallows its write errors, so reading back is the only way to learn of one.
        try:
            entries = [entry for path in _results_in(draft) for entry in read_entries(path)]
            whole = len([audit_entry(entry) for entry in entries]) == batteries
            detail = "it wrote no results file"
        except MsmAbError as error:
            whole, detail = False, error.findings[0].message
        if not whole:
            message = f"the harness could not write the whole cell ({detail}); is the disk full?"
            raise refusal("write-failed", message, self._folder)


def _results_in(folder: Path) -> list[Path]:
    return list(filter(is_results_file, walk_files(folder))) if folder.is_dir() else []


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]
