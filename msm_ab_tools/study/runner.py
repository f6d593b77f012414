"""Carrying out `msmab run`: scoring the runs of a study that have no stored results yet."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from msm_ab_tools.battery.select import choose_sources_for_study
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.io.files import write_files
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.runs.assemble import require_one_served_model
from msm_ab_tools.study.declared_names import check_run_names_in_contrasts
from msm_ab_tools.study.filling import count_requests, score_missing_prompts
from msm_ab_tools.study.listing import make_listings
from msm_ab_tools.study.plan import PlannedRun, plan_study
from msm_ab_tools.study.reply_length import keep_stored_reply_length
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.served import connect_and_check_served_models, print_request_estimate
from msm_ab_tools.study.settings import MsmabRunSettings
from msm_ab_tools.study.store import RunWriter

_CHOOSING_RUNS = {"models", "adapters", "references", "personas", "systems", "conversations"}
_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


@dataclass(frozen=True)
class PlannedCell:
    """One row of the table that `msmab run --dry-run` prints: one run in one wording."""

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


def list_dry_run_rows(settings: MsmabRunSettings) -> tuple[list[PlannedCell], list[Finding]]:
    """List what `--dry-run` shows. All checks run, but no weights load and nothing is written."""
    planned_runs, folder, findings = _plan_runs_and_index_output(settings)
    findings += make_listings(settings, planned_runs, folder.at_start)[1]
    rows = []
    for run in planned_runs:
        for cell in run.cells:
            pending = folder.find_unfinished_cells([cell])
            row = PlannedCell(
                model=run.base_name,
                adapter=run.name if cell.info.adapters else None,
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


def run_study(settings: MsmabRunSettings) -> list[Finding] | None:
    """Score this process's share of the runs. The main process returns findings, others None."""
    processes = _join_distributed_processes()
    rank, count = (processes.process_index, processes.num_processes) if processes else (0, 1)
    planned_runs, folder, findings = _plan_runs_and_index_output(settings)
    listings, dropped = ({}, []) if rank else make_listings(settings, planned_runs, folder.at_start)
    # Runs are divided among processes before finished ones are skipped, so that all machines divide
    # them alike whatever is on their disks.
    share = planned_runs[rank::count]
    todo = {run: cells for run in share if (cells := folder.find_unfinished_cells(run.cells))}
    pending, planned = sum(map(len, todo.values())), sum(len(run.cells) for run in share)
    process = f"process {rank}: " if count > 1 else ""
    print(f"{process}{pending} of {planned} cells to score", file=sys.stderr)
    findings += connect_and_check_served_models(planned_runs, todo, folder)

    def write_listings() -> None:
        """Write the listings that are not yet on disk.

        This is called only after results are stored, so that a command that fails to start leaves
        the study as it was.
        """
        write_files(listings, overwrite=True)
        listings.clear()

    requests = {run: count_requests(cells, settings.verify) for run, cells in todo.items()}
    with Progress(sum(requests.values()), "Loading", "prompt", hidden=rank > 0) as progress:
        # The warning about runs that the study no longer includes is printed before scoring, since
        # the command may be killed before it ends.
        for warning in dropped if todo else ():
            progress.print_line(str(warning))
        for run, expected in requests.items():
            _score_and_store_run(run, expected, settings, folder, progress, write_listings)
        write_listings()
    if processes:
        processes.wait_for_everyone()
        processes.destroy_process_group()
    return findings + dropped if rank == 0 else None


def _score_and_store_run(
    run: PlannedRun,
    expected_requests: int,
    settings: MsmabRunSettings,
    folder: OutputFolder,
    progress: Progress,
    after_storing: Callable[[], None],
) -> None:
    first, verify = run.cells[0], settings.verify
    store = RunWriter(settings.output, run.name, first.key)
    progress.set_description(label := f"{run.name}@{first.prompter.arm.name}")
    with store.hold_run_lock():
        # The folder is read again, since another command, or an identical model in this study, may
        # have stored results for this run in the meantime.
        earlier = [result.record for result in folder.reload_results_of_weights(first.key.weights)]
        cells = folder.find_unfinished_cells(run.cells)
        progress.advance(expected_requests - count_requests(cells, verify))
        for cell, scored in score_missing_prompts(
            cells, run.open_backend, progress.advance, verify
        ):
            record = scored[0].record
            if record.verification:
                progress.print_line(f"{label}, {cell.key.wording.name}: {record.verification}")
            require_one_served_model([*earlier, record])
            store.write(cell, scored, run.model_args)
            after_storing()


def _join_distributed_processes() -> Any:
    """Join the process group of `accelerate launch`, or return None if there is one process.

    Joining cannot wait until a model is loaded, since a process with nothing left to score never
    loads one.
    """
    if all(int(os.environ.get(name) or 1) <= 1 for name in _WORLD_SIZE_VARIABLES):
        return None
    import torch
    from accelerate import PartialState

    return PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(weeks=52))


def _plan_runs_and_index_output(
    settings: MsmabRunSettings,
) -> tuple[list[PlannedRun], OutputFolder, list[Finding]]:
    folder = OutputFolder(settings.output, settings.verify)
    about_length = keep_stored_reply_length(settings, folder.at_start.results)
    stored = (result.record.battery for result in folder.at_start.results)
    settings.batteries, about_items = choose_sources_for_study(settings.batteries, stored)
    planned_runs, findings = plan_study(settings)
    # Contrasts are not checked if flags replaced the models or arms that they may name.
    if settings.file and _CHOOSING_RUNS.isdisjoint(settings.study.flags):
        check_run_names_in_contrasts(settings.file, planned_runs)
    folder.index_results_by_weights([cell.key for run in planned_runs for cell in run.cells])
    if settings.server:
        print_request_estimate(planned_runs, folder, settings.verify)
    return planned_runs, folder, findings + about_items + about_length
