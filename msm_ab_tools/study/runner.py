"""Scoring what a study still lacks."""

import sys
from dataclasses import dataclass

from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.runs.manifest.manifest import other_manifests, write_manifest
from msm_ab_tools.study.cells import Cell
from msm_ab_tools.study.filling import count_requests, fill_cells
from msm_ab_tools.study.manifest import make_manifest
from msm_ab_tools.study.plan import Job, plan_study
from msm_ab_tools.study.processes import Processes
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.settings import Settings
from msm_ab_tools.study.store import Store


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
    """Where the cell is of written answers."""


def list_cells(settings: Settings) -> tuple[list[PlannedCell], list[Finding]]:
    """Every check of a real run, with no weights loaded and nothing written."""
    jobs, findings = plan_study(settings)
    folder = _folder(settings, jobs)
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
    processes = Processes()
    jobs, findings = plan_study(settings)
    # Shares come from the whole plan, which is the same on every machine whatever is on its disk.
    share = jobs[processes.rank :: processes.count]
    folder, verify = _folder(settings, jobs), settings.verify
    if (file := settings.file) and processes.rank == 0:
        write_manifest(file, make_manifest(file, settings, jobs, folder.stored, findings))
    todo = {job: cells for job in share if (cells := _find_pending(folder, job))}
    process = f"process {processes.rank}: " if processes.count > 1 else ""
    counts = sum(map(len, todo.values())), sum(len(job.cells) for job in share)
    print("{}{} of {} cells to score".format(process, *counts), file=sys.stderr)

    total = sum(count_requests(cells, verify) for cells in todo.values())
    with Progress(total, "Loading", "prompt", hidden=processes.rank > 0) as progress:
        for job in list(todo):
            cells, label = todo.pop(job), f"{job.name}@{job.arm.name}"
            store = Store(settings.output, job.name, cells[0].key)
            progress.describe(label)
            with store.locked():
                if folder.refresh(cells[0].key):
                    # Another sweep, or an equal model in this one, has written to this run since.
                    planned, cells = count_requests(cells, verify), _find_pending(folder, job)
                    progress.advance(planned - count_requests(cells, verify))
                for cell, scored in fill_cells(cells, job.open_backend, progress.advance, verify):
                    if checked := scored[0].record.verification:
                        progress.say(f"{label}, {cell.key.wording.name}: {checked}")
                    store.write(cell, scored, job.model_args)
    processes.join()
    return findings if processes.rank == 0 else None


def _folder(settings: Settings, jobs: list[Job]) -> OutputFolder:
    others = other_manifests(settings.file) if settings.file else ()
    shared = {model.key.weights for manifest in others for model in manifest.models}
    cells = [cell for job in jobs for cell in job.cells]
    return OutputFolder(settings.output, cells, settings.verify, shared)


def _find_pending(folder: OutputFolder, job: Job) -> list[Cell]:
    return list(filter(None, map(folder.find_pending, job.cells)))
