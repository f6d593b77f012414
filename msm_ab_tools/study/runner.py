"""Scoring what a study still lacks."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from msm_ab_tools.battery.select import keep_stored_balanced_edition
from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.io.files import write_files
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.runs.assemble import require_one_served_model
from msm_ab_tools.study.declared_names import check_declared_names
from msm_ab_tools.study.filling import count_requests, fill_cells
from msm_ab_tools.study.listing import make_listings
from msm_ab_tools.study.plan import Job, plan_study
from msm_ab_tools.study.reply_length import keep_stored_length
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.served import announce_cost, open_servers
from msm_ab_tools.study.settings import Settings
from msm_ab_tools.study.store import Store

_CHOOSING_RUNS = {"models", "adapters", "references", "personas", "systems", "conversations"}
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
    jobs, folder, findings = _prepare(settings)
    findings += make_listings(settings, jobs, folder.at_start)[1]
    rows = []
    for job in jobs:
        for cell in job.cells:
            pending = folder.find_pending([cell])
            row = PlannedCell(
                model=job.base_name,
                adapter=job.name if cell.info.adapters else None,
                tags=cell.info.all_tags,
                arm=cell.prompter.arm.name,
                wording=cell.key.wording.name,
                done=not pending,
                prompts=len(cell.prompts),
                prompts_to_score=len(pending[0].missing_prompts) if pending else 0,
                decoding=str(cell.key.decoding) if cell.key.decoding else None,
            )
            rows.append(row)
            findings += [*cell.findings, *cell.prompter.findings]
    return rows, findings


def run_study(settings: Settings) -> list[Finding] | None:
    """Score this process's share. Only the main process gets the plan's findings."""
    processes = _join_processes()
    rank, count = (processes.process_index, processes.num_processes) if processes else (0, 1)
    jobs, folder, findings = _prepare(settings)
    listings, dropped = ({}, []) if rank else make_listings(settings, jobs, folder.at_start)
    # Shares come from the whole plan, which is the same on every machine whatever is on its disk.
    share = jobs[rank::count]
    todo = {job: cells for job in share if (cells := folder.find_pending(job.cells))}
    pending, planned = sum(map(len, todo.values())), sum(len(job.cells) for job in share)
    process = f"process {rank}: " if count > 1 else ""
    print(f"{process}{pending} of {planned} cells to score", file=sys.stderr)
    findings += open_servers(jobs, todo, folder)

    def write_listings() -> None:
        """It waits for the first stored cell, so a run that cannot start changes nothing."""
        write_files(listings, overwrite=True)
        listings.clear()

    requests = {job: count_requests(cells, settings.verify) for job, cells in todo.items()}
    with Progress(sum(requests.values()), "Loading", "prompt", hidden=rank > 0) as progress:
        # The sweep may be killed before it prints its findings.
        for warning in dropped if todo else ():
            progress.print_line(str(warning))
        for job, expected in requests.items():
            _score_job(job, expected, settings, folder, progress, write_listings)
        write_listings()
    if processes:
        processes.wait_for_everyone()
        processes.destroy_process_group()
    return findings + dropped if rank == 0 else None


def _score_job(
    job: Job,
    expected_requests: int,
    settings: Settings,
    folder: OutputFolder,
    progress: Progress,
    after_storing: Callable[[], None],
) -> None:
    first, verify = job.cells[0], settings.verify
    store = Store(settings.output, job.name, first.key)
    progress.set_description(label := f"{job.name}@{first.prompter.arm.name}")
    with store.locked():
        # Another sweep, or an equal model in this one, may have written to this run since.
        earlier = [result.record for result in folder.refresh(first.key.weights)]
        cells = folder.find_pending(job.cells)
        progress.advance(expected_requests - count_requests(cells, verify))
        for cell, scored in fill_cells(cells, job.open_backend, progress.advance, verify):
            record = scored[0].record
            if record.verification:
                progress.print_line(f"{label}, {cell.key.wording.name}: {record.verification}")
            require_one_served_model([*earlier, record])
            store.write(cell, scored, job.model_args)
            after_storing()


def _join_processes() -> Any:
    """The processes that `accelerate launch` started, or None if it started none.

    Every process joins now, since one with nothing left to score would never load a model.
    """
    if all(int(os.environ.get(name) or 1) <= 1 for name in _WORLD_SIZE_VARIABLES):
        return None
    import torch
    from accelerate import PartialState

    return PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(weeks=52))


def _prepare(settings: Settings) -> tuple[list[Job], OutputFolder, list[Finding]]:
    folder = OutputFolder(settings.output, settings.verify)
    about_length = keep_stored_length(settings, folder.at_start.results)
    stored = (result.record.battery for result in folder.at_start.results)
    asked, settings.batteries = (
        settings.batteries,
        keep_stored_balanced_edition(settings.batteries, stored),
    )
    jobs, findings = plan_study(settings)
    if settings.batteries != asked:
        findings.append(finding("earlier-edition", "the study goes on with the items balanced-1"))
    # A trial with other models or arms need not have the runs that the file's contrasts name.
    if settings.file and _CHOOSING_RUNS.isdisjoint(settings.study.flags):
        check_declared_names(settings.file, jobs)
    folder.index_results([cell.key for job in jobs for cell in job.cells])
    if settings.server:
        announce_cost(jobs, folder, settings.verify)
    return jobs, folder, findings + about_length
