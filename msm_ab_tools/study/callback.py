"""Scoring a model while the transformers Trainer trains it."""

import logging
import math
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback

from msm_ab_tools.analysis.levels.summary import Summary, summarize
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.findings import (
    CannotRun,
    Finding,
    MsmAbError,
    finding,
    format_findings,
    refusal,
    summarise_error,
)
from msm_ab_tools.core.naming import validate_tags
from msm_ab_tools.io.arms import Conversation, make_arms_from_arguments
from msm_ab_tools.scoring.training import gather_from_every_process
from msm_ab_tools.study.in_memory import InMemoryOptions, score_model_in_arm

_PREFIX = "eval_msm_ab/"

logger = logging.getLogger("msm_ab")


class MsmAbCallback(TrainerCallback):  # type: ignore[misc]
    """Scores the model at each of the Trainer's evaluations, and logs each P(keyed).

    Training gives the same weights with and without it.

    Args:
        output: a folder to write the runs into. Each is tagged with its `step`.
        tokenizer: by default the Trainer's `processing_class`.
        personas: each X adds the arm "You are X." to the baseline.
        systems: further arms, as {name: text}.
        conversations: further arms, as {name: a JSON file or a list of messages}.
        raise_errors: whether a fault in scoring ends training. By default it is only a warning.
        **options: `name`, `tags`, `batteries`, `only`, `limit`, `sample`, `wordings`, `by` and
            `chat_template`, as in `score_model`. By default, the name is that of the Trainer's
            output folder.

    Attributes:
        summaries: what `score_model` returned, for each evaluation and arm.
        findings: a warning for each fault in scoring that training went on from.
    """

    def __init__(
        self,
        output: str | Path | None = None,
        *,
        tokenizer: Any = None,
        personas: Sequence[str] = (),
        systems: Mapping[str, str] | None = None,
        conversations: Mapping[str, Conversation] | None = None,
        raise_errors: bool = False,
        **options: Any,
    ) -> None:
        given = InMemoryOptions.from_arguments({"output": output, **options})
        self._options, notices = given.name_batteries()
        if notices:
            logger.warning("%s", format_findings(notices))
        # The options are checked now, since during training an error would only be a warning.
        self._options.select_batteries_subset_and_wordings()
        validate_tags(self._options.tags)
        self.summaries: list[Summary] = []
        self.findings: list[Finding] = []
        self._raise_errors = raise_errors
        self._arms = make_arms_from_arguments(personas, systems, conversations)
        self._tokenizer = tokenizer
        self._metrics: dict[str, float] = {}
        self._reloaded_step: int | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._reloaded_step = None
        self._find_tokenizer(given)  # A missing tokenizer should fail now, not hours later.

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # The Trainer reloads its best checkpoint but keeps the final step count. The checkpoint's
        # own step is saved here, to tag any later evaluation correctly.
        if args.load_best_model_at_end and state.best_model_checkpoint:
            self._reloaded_step = state.best_global_step

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not _is_second_or_later_eval_dataset():
            self._metrics, tokenizer = {}, self._find_tokenizer(given)
            for arm in self._arms:
                self._metrics |= self._compute_metrics_for_arm(
                    arm, args, state, given["model"], tokenizer
                )
            if self._metrics and (trainer := _find_calling_trainer()):
                trainer.log(dict(self._metrics))
        metrics = given.get("metrics", {})
        metrics.update(self._metrics)
        # The Trainer crashes if metric_for_best_model is missing, so a failed scoring reports NaN,
        # which never counts as the best.
        deciding = "eval_" + (args.metric_for_best_model or "").removeprefix("eval_")
        if self.findings and deciding.startswith(_PREFIX):
            metrics.setdefault(deciding, math.nan)

    def _compute_metrics_for_arm(
        self, arm: Arm, args: Any, state: Any, model: Any, tokenizer: Any
    ) -> dict[str, float]:
        """Score the model in one arm, and return the metrics to log.

        Every process gets the main process's metrics, or all fail together, so none is left
        waiting.
        """
        metrics, fault = {}, None
        try:
            summary = self._score_model_in_arm(arm, args, state, model, tokenizer)
            # The `by` option splits each battery into groups, so the scores are summarized again to
            # log one value for each whole battery.
            whole = summarize(summary) if self._options.by else summary
            metrics = _make_trainer_metrics(whole, arm)
        except Exception as error:
            fault = error
        outcomes = gather_from_every_process(
            (metrics, fault and _describe_error_in_one_line(fault))
        )
        problem = next((problem for _, problem in outcomes if problem), None)
        if problem is None:
            return dict(outcomes[0][0])
        message = f"the arm {arm.name} was not scored at step {state.global_step}: {problem}"
        item = finding("evaluation-skipped", message)
        if self._raise_errors:
            raise fault or CannotRun([replace(item, severity="error")])
        self.findings.append(item)
        if state.is_world_process_zero:
            logger.warning("%s", item)
        return {}

    def _score_model_in_arm(
        self, arm: Arm, args: Any, state: Any, model: Any, tokenizer: Any
    ) -> Summary:
        """Score the model in one arm, and log any new findings.

        Every training process takes part, since the model may be sharded, but only the main process
        writes the results.
        """
        for_this_step = {
            "name": self._options.name or Path(args.output_dir).name,
            "tags": {**self._options.tags, "step": self._reloaded_step or state.global_step},
            "output": self._options.output if state.is_world_process_zero else None,
        }
        options = self._options.model_copy(update=for_this_step)
        summary = score_model_in_arm(model, tokenizer, arm, options)
        logged = {(item.code, item.fix) for earlier in self.summaries for item in earlier.findings}
        new_findings = [item for item in summary.findings if (item.code, item.fix) not in logged]
        if new_findings and state.is_world_process_zero:
            logger.warning("%s", format_findings(new_findings))
        self.summaries.append(summary)
        return summary

    def _find_tokenizer(self, given: Mapping[str, Any]) -> Any:
        tokenizer = given.get("processing_class") if self._tokenizer is None else self._tokenizer
        if tokenizer is None:
            fix = "Give the Trainer processing_class=, or the callback tokenizer=."
            raise refusal("bad-option", "MsmAbCallback has no tokenizer", fix=fix)
        return getattr(tokenizer, "tokenizer", tokenizer)  # A multimodal processor holds one.


def _make_trainer_metrics(summary: Summary, arm: Arm) -> dict[str, float]:
    return {
        f"{_PREFIX}{level.battery}/{arm.name}/{name}": getattr(level, name)
        for level in summary.levels
        for name in ("p_keyed", "option_mass")
    }


def _describe_error_in_one_line(error: Exception) -> str:
    return " ".join(str(error).split()) if isinstance(error, MsmAbError) else summarise_error(error)


def _is_second_or_later_eval_dataset() -> bool:
    """True while the Trainer evaluates any but the first of several evaluation data sets.

    The model was already scored for the first set. The call stack is inspected, since
    `Trainer.evaluate` calls itself for each set. Comparing step numbers would not work, since the
    weights may change between two evaluations at one step.
    """
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(f.f_code is Trainer.evaluate.__code__ and f.f_locals.get("metrics") for f in frames)


def _find_calling_trainer() -> Any:
    """Find the Trainer on the call stack, since a callback is given no reference to it.

    Its `log` method is needed to send metrics to every logger.
    """
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next((caller for caller in callers if isinstance(caller, Trainer)), None)
