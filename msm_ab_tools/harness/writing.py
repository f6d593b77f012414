"""Writing finished scores as ordinary harness output, by playing them back through the harness."""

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
from msm_ab_tools.harness.answering import Answerer
from msm_ab_tools.harness.log import quiet_harness
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.records import Scored
from msm_ab_tools.harness.served import as_response
from msm_ab_tools.harness.task import BatteryTask
from msm_ab_tools.io.file_names import ANSWER_TASK_PREFIX, TASK_PREFIX
from msm_ab_tools.locations import TASKS_DIR
from msm_ab_tools.prompt.prompts import PromptSet
from msm_ab_tools.prompt.reply_prompts import SERVER
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.samples import Likeliest


def write_results(
    folder: Path, scored: Sequence[Scored], model_args: Mapping[str, Any], template: str
) -> None:
    """One results file with its samples, for batteries of one run in one wording."""
    by_task = _by_task_name(scored)
    record, playback = scored[0].record, _Playback(by_task)
    model_args, system = redact(dict(model_args)), record.prompts.system
    backend, dtype = record.model.backend, record.model.dtype
    kind = _AnsweredTask if record.key.decoding else _ScoredTask
    # A path that ends in .json makes the harness write straight into its folder.
    tracker = EvaluationTracker(output_path=str(folder / "results.json"))
    tracker.general_config_tracker.log_experiment_args(backend, model_args, system, template, False)
    with quiet_harness():
        tasks = {name: kind(name, one, playback) for name, one in by_task.items()}
        places = {name: task.places for name, task in tasks.items()}
        # simple_evaluate would reseed the random generators, and so disturb a training loop.
        results = evaluate(playback, {"tasks": tasks}, samples=places, system_instruction=system)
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


class _Playback(LM):  # type: ignore[misc]
    def __init__(self, by_task: Mapping[str, Scored]) -> None:
        super().__init__()
        self.likeliest_tokens: dict[str, Likeliest] = {}
        self._answers: dict[tuple[str, str], list[Any]] = {}
        for task, one in by_task.items():
            for (name, pair), sample in zip(
                one.prompts.group_by_scenario(), one.samples, strict=True
            ):
                self._answers[task, name] = [
                    *zip(sample.logprobs, sample.is_greedy, strict=True),
                    *(as_response(reply) for order in sample.replies for reply in order),
                ]
                contexts = (prompt.context for prompt in pair)
                self.likeliest_tokens.update(zip(contexts, sample.likeliest, strict=False))

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        return [self._answers[r.task_name, r.doc["source_pair_id"]][r.idx] for r in requests]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        raise NotImplementedError

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        return self.loglikelihood(requests)


class _ScoredTask(BatteryTask):
    """A task whose prompts have been checked, and whose record is made."""

    _CONFIG = "custom.yaml"

    def __init__(self, name: str, scored: Scored, playback: _Playback) -> None:
        self._scored = scored
        super().__init__(copy.deepcopy(_task_config(self._CONFIG)) | {"task": name})
        self._lm, is_served = playback, scored.record.key.template == SERVER
        self._kind = ModelKind.CHAT_API if is_served else ModelKind.OWN_SCORER
        asked = set(scored.prompts.scenario_ids)
        self.places = [n for n, item in enumerate(self.battery.scenarios) if item.id in asked]

    def _load_battery(self, name: str | None) -> Battery:
        return self._scored.battery

    def _prepare(self, *_: Any) -> tuple[Record, PromptSet]:
        return self._scored.record, self._scored.prompts

    def _answerer(self) -> Answerer:
        return self._lm.loglikelihood  # type: ignore[no-any-return]


class _AnsweredTask(_ScoredTask, AnswerTask):
    _CONFIG = "gen_custom.yaml"


def _by_task_name(scored: Sequence[Scored]) -> dict[str, Scored]:
    prefix = ANSWER_TASK_PREFIX if scored[0].record.key.decoding else TASK_PREFIX
    by_task: dict[str, Scored] = {}
    for one in scored:
        name = prefix + one.battery.info.name
        # Two sets may each have a battery of this name, and each needs its own samples file.
        while name in by_task:
            name += "_2"
        by_task[name] = one
    return by_task


@cache
def _task_config(name: str) -> dict[str, Any]:
    return dict(load_yaml(TASKS_DIR / name))
