"""Adjusts what the `lm_eval` command stores and prints when it runs an msm-ab task."""

import io
import logging
import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, redirect_stdout
from functools import partial, partialmethod
from typing import Any

from lm_eval import evaluator
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.tasks import TaskManager

from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.redaction import redact_text
from msm_ab_tools.core.replacing import temporarily_replace
from msm_ab_tools.harness.evaluation import (
    moving_hub_token_to_environment,
    tell_which_tasks_are_msm_ab,
)
from msm_ab_tools.harness.exits import exiting_on_refusal
from msm_ab_tools.harness.log import rewriting_log_messages, silencing_harness_log
from msm_ab_tools.io.file_names import TASK_PREFIXES, find_output_folder
from msm_ab_tools.io.threads import let_idle_threads_sleep


def run_lm_eval_command(original_command: Callable[[Any], None], parsed_flags: Any) -> None:
    """Run the `lm_eval` command, then print msm-ab's results table and the command to run next."""
    with ExitStack() as stack:
        command = _LmEvalCommandPatches(stack)
        original_command(parsed_flags)
    if command.config and command.results:
        from msm_ab_tools.harness.results_table import format_results_tables

        print(format_results_tables(command.results))
        print(_format_next_step_hint(command.config.output_path))


class _LmEvalCommandPatches:
    """Patches the harness for one `lm_eval` command, and keeps that command's config and results.

    The patches are undone when `stack` is closed.
    """

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._only_ours = False
        self.config: Any = None
        """The command's config, or None unless it includes an msm-ab task."""
        self.results: Mapping[str, Any] | None = None
        process_tasks, describe = EvaluatorConfig.process_tasks, EvaluatorConfig.__repr__

        def resolve_tasks_and_adjust_config(config: Any, *arguments: Any) -> Any:
            with _skipping_builtin_task_index(config):
                manager = process_tasks(config, *arguments)
            self._configure_for_msm_ab_tasks(
                config, tell_which_tasks_are_msm_ab(config.tasks, manager)
            )
            return manager

        stack.enter_context(
            temporarily_replace(EvaluatorConfig, "process_tasks", resolve_tasks_and_adjust_config)
        )
        evaluate = partial(self._evaluate_and_keep_results, evaluator.simple_evaluate)
        stack.enter_context(temporarily_replace(evaluator, "simple_evaluate", evaluate))
        # Secrets are redacted for every command, because with --config the harness prints its
        # settings before we know whether an msm-ab task is among them.
        stack.enter_context(
            temporarily_replace(
                EvaluatorConfig, "__repr__", lambda config: redact_text(describe(config))
            )
        )
        stack.enter_context(rewriting_log_messages(EvaluatorConfig.__module__, redact_text))

    def _configure_for_msm_ab_tasks(self, config: Any, is_msm_ab_by_task: list[bool]) -> None:
        if not any(is_msm_ab_by_task):
            return
        self.config, self._only_ours = config, all(is_msm_ab_by_task)
        # Turn on `--log_samples` whenever results are stored, because `msmab` needs each scenario's
        # scores to analyse them.
        config.log_samples = bool(config.output_path)
        with exiting_on_refusal():
            self._stack.enter_context(moving_hub_token_to_environment(config.model_args))
        let_idle_threads_sleep()
        if self._only_ours and not (config.verbosity or os.environ.get("LMEVAL_LOG_LEVEL")):
            self._stack.enter_context(silencing_harness_log(logging.WARNING))

    def _evaluate_and_keep_results(
        self, simple_evaluate: Callable[..., Any], **arguments: Any
    ) -> Any:
        self.results = simple_evaluate(**arguments)
        if self._only_ours and not self.config.show_config:
            # Hide the harness's own results table, because msm-ab prints one in its place.
            self._stack.enter_context(redirect_stdout(io.StringIO()))
        return self.results


def _skipping_builtin_task_index(config: Any) -> AbstractContextManager[None]:
    """Skip indexing the harness's thousands of built-in tasks if only msm-ab tasks are run."""
    names = ",".join(map(str, as_list(config.tasks))).split(",")
    only_ours = all(name.startswith(TASK_PREFIXES) for name in names) and not config.include_path
    if not only_ours or config.metadata.get("scorer") == "harness":
        return nullcontext()
    without_theirs = partialmethod(TaskManager.__init__, include_defaults=False)
    return temporarily_replace(TaskManager, "__init__", without_theirs)


def _format_next_step_hint(output_path: str | None) -> str:
    if not output_path:
        return "Nothing was stored. Next: add --output_path runs, and then run msmab summarize runs"
    return make_printable(
        f"Next: msmab summarize {shlex.quote(str(find_output_folder(output_path)))}"
    )
