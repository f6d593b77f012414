"""Writing results atomically into OUTPUT/<model or adapter>/<arm>_<time>/."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock

from msm_ab_tools.core.findings import MsmAbError, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.harness.records import ScoredBattery
from msm_ab_tools.io.file_names import is_results_file, make_timestamped_folder_name
from msm_ab_tools.io.files import explain_write_errors
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.audit import audit_stored_result
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.study.cells import Cell

_WORK_FOLDER = ".msmab"
"""This folder holds locks and unfinished results. Loading skips it, since it is hidden."""


class RunWriter:
    """Writes one run's results, in any wording. Call `write` only inside `hold_run_lock`."""

    def __init__(self, output: Path, name: str, key: RunKey) -> None:
        self._output = output
        self._folder = output / f"{_make_safe_folder_name(name)}-{key.weights.digest[:8]}"
        self._work_folder = output / _WORK_FOLDER
        self._id = fingerprint(asdict(key.in_any_wording))[:16]

    @contextmanager
    def hold_run_lock(self) -> Iterator[None]:
        """Hold a file lock, so that no other command writes the same run at the same time."""
        lock = FileLock(self._work_folder / f"{self._id}.lock")
        with explain_write_errors(self._output):
            self._work_folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            for abandoned in self._work_folder.glob(f"{self._id}-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            yield
        finally:
            lock.release()

    def write(
        self, cell: Cell, scored: Sequence[ScoredBattery], model_args: Mapping[str, Any]
    ) -> list[StoredResult]:
        """Write results into a temporary folder, check that they can be read, and rename it."""
        from msm_ab_tools.harness.writing import write_results

        with (
            explain_write_errors(self._output),
            tempfile.TemporaryDirectory(prefix=f"{self._id}-", dir=self._work_folder) as hidden,
        ):
            draft = Path(hidden, "cell")
            draft.mkdir()
            write_results(draft, scored, model_args, cell.prompter.template.text)
            self._check_written_results_are_readable(draft, len(scored))
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            self._folder.mkdir(exist_ok=True)
            return _read_results_in_cell_folder(
                draft.rename(self._find_unused_results_folder_path(cell))
            )

    def _find_unused_results_folder_path(self, cell: Cell) -> Path:
        arm, wording, now = cell.prompter.arm, cell.prompter.wording, datetime.now(UTC)
        name = _make_safe_folder_name(
            arm.name if wording == PROTOCOL else f"{arm.name}-{wording.name}"
        )
        if cell.key.decoding:
            name += "-answers"
        while (path := self._folder / make_timestamped_folder_name(name, now)).exists():
            now += timedelta(microseconds=1)
        return path

    def _check_written_results_are_readable(self, draft: Path, batteries: int) -> None:
        # The harness swallows its write errors, so reading back is the only way to learn of one.
        try:
            whole = (
                len([audit_stored_result(result) for result in _read_results_in_cell_folder(draft)])
                == batteries
            )
            detail = "it wrote no results file"
        except MsmAbError as error:
            whole, detail = False, error.findings[0].message
        if not whole:
            message = f"the harness could not write the whole cell ({detail}); is the disk full?"
            raise refusal("write-failed", message, self._output)


def _read_results_in_cell_folder(cell: Path) -> list[StoredResult]:
    return [
        result for path in filter(is_results_file, cell.iterdir()) for result in read_results(path)
    ]


def _make_safe_folder_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]
