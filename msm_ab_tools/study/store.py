"""Cells on disk: OUTPUT/<model or adapter>/<arm>_<time>/, each whole or absent."""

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
from msm_ab_tools.harness.records import Scored
from msm_ab_tools.io.file_names import is_results_file, make_timestamped_folder_name
from msm_ab_tools.io.files import explain_write_errors
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.audit import audit
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.study.cells import Cell

_WORK_FOLDER = ".msmab"
"""Readers pass over hidden folders, such as this one for locks and unfinished cells."""


class Store:
    """Writes the cells of one run, in any wording. Write only inside `locked`."""

    def __init__(self, output: Path, name: str, key: RunKey) -> None:
        self._output = output
        self._folder = output / f"{_slug(name)}-{key.weights.digest[:8]}"
        self._work_folder = output / _WORK_FOLDER
        self._id = fingerprint(asdict(key.in_any_wording))[:16]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make any other command that would write this run into this folder wait."""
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
        self, cell: Cell, scored: Sequence[Scored], model_args: Mapping[str, Any]
    ) -> list[Stored]:
        """The cell gets its real name only if it reads back whole."""
        from msm_ab_tools.harness.writing import write_results

        with (
            explain_write_errors(self._output),
            tempfile.TemporaryDirectory(prefix=f"{self._id}-", dir=self._work_folder) as hidden,
        ):
            draft = Path(hidden, "cell")
            draft.mkdir()
            write_results(draft, scored, model_args, cell.prompter.template.text)
            self._check_written(draft, len(scored))
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            self._folder.mkdir(exist_ok=True)
            return _read_cell(draft.rename(self._find_free_name(cell)))

    def _find_free_name(self, cell: Cell) -> Path:
        arm, wording, now = cell.prompter.arm, cell.prompter.wording, datetime.now(UTC)
        name = _slug(arm.name if wording == PROTOCOL else f"{arm.name}-{wording.name}")
        if cell.key.decoding:
            name += "-answers"
        while (path := self._folder / make_timestamped_folder_name(name, now)).exists():
            now += timedelta(microseconds=1)
        return path

    def _check_written(self, draft: Path, batteries: int) -> None:
        # The harness swallows its write errors, so reading back is the only way to learn of one.
        try:
            whole = len([audit(result) for result in _read_cell(draft)]) == batteries
            detail = "it wrote no results file"
        except MsmAbError as error:
            whole, detail = False, error.findings[0].message
        if not whole:
            message = f"the harness could not write the whole cell ({detail}); is the disk full?"
            raise refusal("write-failed", message, self._output)


def _read_cell(cell: Path) -> list[Stored]:
    return [
        result for path in filter(is_results_file, cell.iterdir()) for result in read_results(path)
    ]


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]
