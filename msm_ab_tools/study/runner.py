"""Scoring what a study still lacks."""

import os
import sys
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.runs.manifest.manifest import other_manifests, write_manifest
from msm_ab_tools.study.cells import Cell
from msm_ab_tools.study.filling import count_requests, fill_cells
from msm_ab_tools.study.manifest import make_manifest
from msm_ab_tools.study.plan import Job, plan_study
from msm_ab_tools.study.reply_length import refuse_asking_again
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.settings import Settings
from msm_ab_tools.study.store import Store

_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


@dataclass(frozen=True)
class PlannedCell:
    """One line of `--dry-run`."""

    model: str
    adapter: str | None
    tags: dict[str, Tag]
    arm: str
    wording: str
    done: bool
    prompts: int
    prompts_to_score: int
    decoding: str | None = None
    """How the answers are written, if the cell holds written answers and not scores."""


def list_cells(settings: Settings) -> tuple[list[PlannedCell], list[Finding]]:
    """Every check of a real run, with no weights loaded and nothing written."""
    jobs, findings = plan_study(settings)
    folder = _open_folder(settings, jobs)
    rows = []
    for job, cell in ((one, cell) for one in jobs for cell in one.cells):
        pending = folder.find_pending(cell)
        row = PlannedCell(
            model=job.base_name,
            adapter=job.name if cell.info.adapters else None,
            tags=cell.info.all_tags,
            arm=job.arm.name,
            wording=cell.key.wording.name,
            done=pending is None,
            prompts=len(cell.prompts),
            prompts_to_score=len(pending.missing_prompts) if pending else 0,
            decoding=str(cell.key.decoding) if cell.key.decoding else None,
        )
        rows.append(row)
        findings += [*cell.findings, *cell.prompter.findings]
    return rows, findings


def run_study(settings: Settings) -> list[Finding] | None:
    """Score this process's share. Only the main process gets the plan's findings."""
    processes = _join_processes()
    rank, count = (processes.process_index, processes.num_processes) if processes else (0, 1)
    jobs, findings = plan_study(settings)
    # Shares come from the whole plan, which is the same on every machine whatever is on its disk.
    share, folder, verify = jobs[rank::count], _open_folder(settings, jobs), settings.verify
    if (file := settings.file) and rank == 0:
        write_manifest(file, make_manifest(file, settings, jobs, folder.stored, findings))
    todo = {job: cells for job in share if (cells := _find_pending(folder, job))}
    pending, planned = sum(map(len, todo.values())), sum(len(job.cells) for job in share)
    process = f"process {rank}: " if count > 1 else ""
    print(f"{process}{pending} of {planned} cells to score", file=sys.stderr)

    total = sum(count_requests(cells, verify) for cells in todo.values())
    with Progress(total, "Loading", "prompt", hidden=rank > 0) as progress:
        for job in list(todo):
            _score_job(job, todo.pop(job), settings, folder, progress)
    if processes:
        processes.wait_for_everyone()
        processes.destroy_process_group()
    return findings if rank == 0 else None


def _score_job(
    job: Job, cells: list[Cell], settings: Settings, folder: OutputFolder, progress: Progress
) -> None:
    store, verify = Store(settings.output, job.name, cells[0].key), settings.verify
    progress.describe(label := f"{job.name}@{job.arm.name}")
    with store.locked():
        if folder.refresh(cells[0].key):
            # Another sweep, or an equal model in this one, has written to this run since.
            planned, cells = count_requests(cells, verify), _find_pending(folder, job)
            progress.advance(planned - count_requests(cells, verify))
        for cell, scored in fill_cells(cells, job.open_backend, progress.advance, verify):
            if checked := scored[0].record.verification:
                progress.say(f"{label}, {cell.key.wording.name}: {checked}")
            store.write(cell, scored, job.model_args)


def _join_processes() -> Any:
    """The processes that `accelerate launch` started, or None if it started none.

    Every process joins now, since one with nothing left to score would never load a model.
    """
    if all(int(os.environ.get(name) or 1) <= 1 for name in _WORLD_SIZE_VARIABLES):
        return None
    import torch
    from accelerate import PartialState

    return PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(weeks=52))


def _open_folder(settings: Settings, jobs: list[Job]) -> OutputFolder:
    # Another study in the same folder may list the same weights, and must keep its names for them.
    others = other_manifests(settings.file) if settings.file else ()
    shared = {model.key.weights for manifest in others for model in manifest.models}
    cells = [cell for job in jobs for cell in job.cells]
    folder = OutputFolder(settings.output, cells, settings.verify, shared)
    if not settings.config.reply_tokens:
        refuse_asking_again(cells, folder.stored)
    return folder


def _find_pending(folder: OutputFolder, job: Job) -> list[Cell]:
    return list(filter(None, map(folder.find_pending, job.cells)))
