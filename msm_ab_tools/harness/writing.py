"""Writes finished scores as ordinary lm_eval files, by replaying them through the harness."""

import copy
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.api.model import LM
from lm_eval.evaluator import evaluate
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks._yaml_loader import load_yaml

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.redaction import redact
from msm_ab_tools.harness.answer_task import AnswerTask
from msm_ab_tools.harness.answering import RequestHandler
from msm_ab_tools.harness.log import silencing_harness_log
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.records import ScoredBattery
from msm_ab_tools.harness.served import wrap_reply_as_string
from msm_ab_tools.harness.task import BatteryTask
from msm_ab_tools.io.file_names import ANSWER_TASK_PREFIX, TASK_PREFIX
from msm_ab_tools.locations import TASKS_DIR
from msm_ab_tools.prompt.prompts import PromptSet
from msm_ab_tools.prompt.reply_prompts import SERVER
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.samples import Likeliest


def write_results(
    folder: Path,
    scored_batteries: Sequence[ScoredBattery],
    model_args: Mapping[str, Any],
    chat_template: str,
) -> None:
    """Write one results file and its samples files, for the batteries of one run in one wording."""
    by_task = _key_batteries_by_task_name(scored_batteries)
    record, playback = scored_batteries[0].record, _StoredScoresLM(by_task)
    model_args, system = redact(dict(model_args)), record.prompts.system
    backend, dtype = record.model.backend, record.model.dtype
    kind = _ReplyPlaybackTask if record.key.decoding else _ScorePlaybackTask
    # Given a path that ends in .json, the harness writes its files directly into `folder`.
    # Otherwise it would make a subfolder named after the model.
    tracker = EvaluationTracker(output_path=str(folder / "results.json"))
    tracker.general_config_tracker.log_experiment_args(
        backend, model_args, system, chat_template, False
    )
    with silencing_harness_log():
        tasks = {name: kind(name, one, playback) for name, one in by_task.items()}
        doc_indices = {name: task.doc_indices for name, task in tasks.items()}
        # We call `evaluate`, because `simple_evaluate` would reseed the random generators and so
        # disturb a training loop.
        results = evaluate(
            playback, {"tasks": tasks}, samples=doc_indices, system_instruction=system
        )
        samples = results.pop("samples")
        results["config"] = {
            "model": backend,
            "model_args": model_args,
            "model_dtype": dtype and f"torch.{dtype}",
            "model_sha": record.model.base_id,
            "batch_size": "auto",
            "device": model_args.get("device"),
            "limit": None,
        }
        results["date"] = time.time()
        results["lm_eval_version"] = lm_eval.__version__
        results["transformers_version"] = record.versions["transformers"]
        tracker.save_results_aggregated(results=results, samples=samples)
        for name in tasks:
            tracker.save_results_samples(task_name=name, samples=samples[name])


class _StoredScoresLM(LM):  # type: ignore[misc]
    def __init__(self, by_task: Mapping[str, ScoredBattery]) -> None:
        super().__init__()
        self.likeliest_tokens: dict[str, Likeliest] = {}
        self._answers: dict[tuple[str, str], list[Any]] = {}
        for task, one in by_task.items():
            for (name, pair), sample in zip(
                one.prompts.group_by_scenario(), one.samples, strict=True
            ):
                self._answers[task, name] = [
                    *zip(sample.logprobs, sample.is_greedy, strict=True),
                    *(wrap_reply_as_string(reply) for order in sample.replies for reply in order),
                ]
                contexts = (prompt.context for prompt in pair)
                self.likeliest_tokens.update(zip(contexts, sample.likeliest, strict=False))

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        return [self._answers[r.task_name, r.doc["source_pair_id"]][r.idx] for r in requests]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        raise NotImplementedError

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        return self.loglikelihood(requests)


class _ScorePlaybackTask(BatteryTask):
    """A task that replays a battery's finished scores, so that the harness writes them to files."""

    _CONFIG = "custom.yaml"

    def __init__(self, name: str, scored: ScoredBattery, playback: _StoredScoresLM) -> None:
        self._scored = scored
        super().__init__(copy.deepcopy(_load_task_yaml(self._CONFIG)) | {"task": name})
        self._lm, is_served = playback, scored.record.key.template == SERVER
        self._kind = ModelKind.CHAT_API if is_served else ModelKind.OWN_SCORER
        asked = set(scored.prompts.scenario_ids)
        self.doc_indices = [n for n, item in enumerate(self.battery.scenarios) if item.id in asked]

    def _load_battery(self, name: str | None) -> Battery:
        return self._scored.battery

    def _build_record_and_prompts(self, *_: Any) -> tuple[Record, PromptSet]:
        return self._scored.record, self._scored.prompts

    def _choose_request_handler(self) -> RequestHandler:
        return self._lm.loglikelihood  # type: ignore[no-any-return]


class _ReplyPlaybackTask(_ScorePlaybackTask, AnswerTask):
    _CONFIG = "gen_custom.yaml"


def _key_batteries_by_task_name(batteries: Sequence[ScoredBattery]) -> dict[str, ScoredBattery]:
    prefix = ANSWER_TASK_PREFIX if batteries[0].record.key.decoding else TASK_PREFIX
    by_task: dict[str, ScoredBattery] = {}
    for one in batteries:
        name = prefix + one.battery.info.name
        # Two sets may each have a battery of this name, and each needs its own samples file.
        while name in by_task:
            name += "_2"
        by_task[name] = one
    return by_task


@cache
def _load_task_yaml(name: str) -> dict[str, Any]:
    return dict(load_yaml(TASKS_DIR / name))
