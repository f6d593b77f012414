"""Driving the harness for `msmab run`: one loaded base model, many cells."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import lm_eval
import transformers
from lm_eval.evaluator import evaluate
from lm_eval.loggers import EvaluationTracker
from lm_eval.loggers.utils import add_tokenizer_info
from lm_eval.models.utils import configure_pad_token
from lm_eval.tasks import TaskManager

from msm_ab_tools.battery.catalog import KNOWN
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.findings import refusal
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.layout import CUSTOM_TASK, TASK_PREFIX
from msm_ab_tools.locations import TASKS_DIR
from msm_ab_tools.redaction import redact
from msm_ab_tools.scoring.engine import free_memory
from msm_ab_tools.sweep.identity import weights_id
from msm_ab_tools.sweep.plan import Cell, Variant


class Driver:
    def __init__(
        self, model: str, settings: Mapping[str, Any], on_progress: Callable[[int], object]
    ) -> None:
        self._model = model
        self._settings = settings
        self._on_progress = on_progress
        self._lm: MsmabLM | None = None

    def __enter__(self) -> Self:
        # The sweep has one progress display, and ends with every finding.
        logging.getLogger("lm_eval").setLevel(logging.ERROR)
        transformers.logging.disable_progress_bar()
        return self

    def __exit__(self, *_: object) -> None:
        self._lm = None
        free_memory()

    def score(self, cell: Cell, batteries: Sequence[Battery], folder: Path) -> None:
        """Write ordinary harness output for these batteries into `folder`."""
        started = time.time()
        variant, system = cell.variant, cell.prompter.system
        lm = self._loaded(variant)
        adapter = {"peft": variant.adapter.source} if variant.adapter else {}
        model_args = redact({"pretrained": self._model, **adapter, **self._settings})
        # A path that ends in .json makes the harness write straight into its folder.
        tracker = EvaluationTracker(output_path=str(folder / "results.json"))
        tracker.general_config_tracker.log_experiment_args(
            "msmab", model_args, system, variant.template.text, False
        )

        # Not simple_evaluate, which returns nothing in any process but the first.
        tasks = dict(_task(cell, battery) for battery in batteries)
        results = evaluate(lm, {"tasks": tasks}, limit=cell.limit, system_instruction=system)
        samples = results.pop("samples")
        results["config"] = {
            "model": "msmab",
            "model_args": model_args,
            "model_dtype": str(lm.model.dtype),
            "model_sha": variant.base_id,
            "batch_size": "auto",
            "device": str(lm.device),
            "limit": cell.limit,
        }
        results["date"] = started
        results["lm_eval_version"] = lm_eval.__version__
        results["transformers_version"] = transformers.__version__
        add_tokenizer_info(results, lm)
        tracker.save_results_aggregated(results=results, samples=samples)
        for name in tasks:
            tracker.save_results_samples(task_name=name, samples=samples[name])

    def _loaded(self, variant: Variant) -> MsmabLM:
        if self._lm is None:
            self._lm = self._load(variant)
        if self._lm.adapter != variant.adapter:
            self._lm.use_adapter(variant.adapter)
            if weights_id(variant.base_id, variant.adapter, self._settings) != variant.weights_id:
                message = "its files changed after the sweep began"
                fix = "Run the sweep again once training has stopped writing there."
                raise refusal("adapter-unavailable", message, variant.name, fix=fix)
        self._lm.tokenizer = configure_pad_token(variant.encoder.tokenizer, self._lm.config)
        return self._lm

    def _load(self, variant: Variant) -> MsmabLM:
        settings = {**self._settings, "tokenizer": variant.encoder.tokenizer}
        if not Path(self._model).is_dir() and not settings.get("delta"):
            settings["revision"] = variant.base_id  # the commit that the identity names
        lm = MsmabLM(self._model, **settings)
        lm.revision = self._settings.get("revision", "main")
        # Each process scores whole cells, so the harness must not split a cell among them.
        lm._rank, lm._world_size = 0, 1
        lm.on_progress = self._on_progress
        return lm


def _task(cell: Cell, battery: Battery) -> tuple[str, Any]:
    variant, name = cell.variant, TASK_PREFIX + battery.info.name
    metadata = {
        "batteries": battery,
        "prompter": cell.prompter,
        "chat_template": variant.template,
        "adapter_name": variant.adapter_name,
        "msm_ab_sweep": {
            "subject_id": variant.subject_id,
            "weights_id": variant.weights_id,
            "base_id": variant.base_id,
        },
    }
    manager = TaskManager(include_path=TASKS_DIR, include_defaults=False, metadata=metadata)
    (task,) = manager.load(name if battery.info.name in KNOWN else CUSTOM_TASK)["tasks"].values()
    task.config.task = name
    return name, task
