"""Scoring what a study still lacks."""

import sys
from dataclasses import replace
from itertools import groupby

from msm_ab_tools.files import writing
from msm_ab_tools.findings import refusal
from msm_ab_tools.progress import Progress
from msm_ab_tools.runs.labels import arm_name
from msm_ab_tools.scoring.describe import default_device, default_dtype, dtype_name
from msm_ab_tools.sweep.plan import Request, plan_study
from msm_ab_tools.sweep.processes import Processes
from msm_ab_tools.sweep.store import CellStore

_SET_BY_OPTIONS = {"pretrained": "--model", "peft": "--adapter", "chat_template": "--chat-template"}


def run_study(request: Request) -> bool:
    """Score this process's share of the cells. Returns whether this is the main process."""
    processes = Processes()
    request = _with_defaults(request)
    # Shares come from the whole plan, which is the same on every machine whatever is on its disk.
    cells = plan_study(request)[processes.rank :: processes.count]
    with writing(request.output):
        request.output.mkdir(parents=True, exist_ok=True)
    stores = {cell: CellStore(request.output, cell) for cell in cells}
    todo = {cell: cell.prompt_count(lacks) for cell in cells if (lacks := stores[cell].missing())}
    share = f"process {processes.rank}: " if processes.count > 1 else ""
    print(f"{share}{len(todo)} of {len(cells)} cells to score", file=sys.stderr)

    with Progress(sum(todo.values()), "Loading", "prompt", hidden=processes.rank > 0) as progress:
        for model, own_cells in groupby(todo, key=lambda cell: cell.variant.model):
            from msm_ab_tools.harness.driver import Driver

            with Driver(model, request.settings, progress.advance) as driver:
                for cell in own_cells:
                    progress.describe(f"{cell.variant.name}@{arm_name(cell.prompter.system)}")
                    with stores[cell].locked():
                        lacks = stores[cell].missing()  # another sweep may have scored it by now
                        progress.advance(todo[cell] - cell.prompt_count(lacks))
                        if lacks:
                            with stores[cell].draft(len(lacks)) as folder:
                                driver.score(cell, lacks, folder)
    processes.join()
    return processes.rank == 0


def _with_defaults(request: Request) -> Request:
    """Settle the device and precision now, since the precision is part of a cell's identity."""
    import torch

    for name, option in _SET_BY_OPTIONS.items():
        if name in request.settings:
            raise refusal("bad-option", f"--model-args cannot set {name}", fix=f"Use {option}.")
    if request.settings.get("tp_plan"):
        message = "tp_plan needs all processes on one cell, and a sweep gives each its own"
        raise refusal("bad-option", message, fix="Use parallelize=True.")
    device = default_device(request.settings.get("device"))
    try:
        device_type = torch.empty(0, device=device).device.type
    except (RuntimeError, AssertionError) as error:
        message = f"the device {device!r} is not available here"
        raise refusal("bad-option", message, fix="Leave out --device.") from error
    dtype = request.settings.get("dtype") or default_dtype(device_type)
    if dtype != "auto":
        known = getattr(torch, str(dtype), None)
        if not isinstance(known, torch.dtype) or not known.is_floating_point:
            fix = "Use float32, bfloat16, float16 or auto."
            raise refusal("bad-option", f"{dtype!r} is not a precision", fix=fix)
        dtype = dtype_name(known)
    return replace(request, settings={**request.settings, "device": device, "dtype": dtype})
