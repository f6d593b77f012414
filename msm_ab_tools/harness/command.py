"""What the `lm_eval` command stores and prints, if it has a task of ours."""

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
from msm_ab_tools.harness.evaluation import token_in_environment, which_are_ours
from msm_ab_tools.harness.exits import exiting_cleanly
from msm_ab_tools.harness.log import quiet_harness, rewriting_log
from msm_ab_tools.io.file_names import TASK_PREFIXES, find_output_folder
from msm_ab_tools.io.threads import let_idle_threads_sleep


def run_command(execute: Callable[[Any], None], flags: Any) -> None:
    """Run the harness's command, and end on our table and the next step."""
    with ExitStack() as stack:
        command = _Command(stack)
        execute(flags)
    if command.config and command.results:
        from msm_ab_tools.harness.results_table import results_text

        print(results_text(command.results))
        print(_next_step(command.config.output_path))


class _Command:
    """Follows one run of the command. Its changes to the harness end when the stack is closed."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._only_ours = False
        self.config: Any = None
        """The command's settings, once it is known to have a task of ours."""
        self.results: Mapping[str, Any] | None = None
        process_tasks, describe = EvaluatorConfig.process_tasks, EvaluatorConfig.__repr__

        def process_and_prepare(config: Any, *arguments: Any) -> Any:
            with _indexing_only_what_is_needed(config):
                manager = process_tasks(config, *arguments)
            self._prepare(config, which_are_ours(config.tasks, manager))
            return manager

        stack.enter_context(
            temporarily_replace(EvaluatorConfig, "process_tasks", process_and_prepare)
        )
        evaluate = partial(self._evaluate, evaluator.simple_evaluate)
        stack.enter_context(temporarily_replace(evaluator, "simple_evaluate", evaluate))
        # With --config, the harness shows its settings before the tasks are known.
        stack.enter_context(
            temporarily_replace(
                EvaluatorConfig, "__repr__", lambda config: redact_text(describe(config))
            )
        )
        stack.enter_context(rewriting_log(EvaluatorConfig.__module__, redact_text))

    def _prepare(self, config: Any, are_ours: list[bool]) -> None:
        if not any(are_ours):
            return
        self.config, self._only_ours = config, all(are_ours)
        # `msmab` reads the samples, so a stored result is of no use without them.
        config.log_samples = bool(config.output_path)
        with exiting_cleanly():
            self._stack.enter_context(token_in_environment(config.model_args))
        let_idle_threads_sleep()
        if self._only_ours and not (config.verbosity or os.environ.get("LMEVAL_LOG_LEVEL")):
            self._stack.enter_context(quiet_harness(logging.WARNING))

    def _evaluate(self, simple_evaluate: Callable[..., Any], **call: Any) -> Any:
        self.results = simple_evaluate(**call)
        if self._only_ours and not self.config.show_config:
            # All that the harness still prints is its table, which ours replaces.
            self._stack.enter_context(redirect_stdout(io.StringIO()))
        return self.results


def _indexing_only_what_is_needed(config: Any) -> AbstractContextManager[None]:
    """The harness reads thousands of task files at each start, which our tasks have no use for."""
    names = ",".join(map(str, as_list(config.tasks))).split(",")
    only_ours = all(name.startswith(TASK_PREFIXES) for name in names) and not config.include_path
    if not only_ours or config.metadata.get("scorer") == "harness":
        return nullcontext()
    without_theirs = partialmethod(TaskManager.__init__, include_defaults=False)
    return temporarily_replace(TaskManager, "__init__", without_theirs)


def _next_step(output_path: str | None) -> str:
    if not output_path:
        return "Nothing was stored. Next: add --output_path runs, and then run msmab summarize runs"
    return make_printable(
        f"Next: msmab summarize {shlex.quote(str(find_output_folder(output_path)))}"
    )
