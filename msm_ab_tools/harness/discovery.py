"""Adds msm-ab's tasks, back end and safeguards to lm_eval. msm_ab_hook.py calls these on import."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

from msm_ab_tools.locations import TASKS_DIR


def register_msm_ab_tasks() -> None:
    """Add our tasks to every task index, with a lower priority than any that the harness finds.

    A task in the user's include_path therefore wins over ours of the same name.
    """
    from lm_eval.tasks.manager import TaskIndex

    build: Callable[..., dict[str, Any]] = TaskIndex.build

    def build_index_with_msm_ab_tasks(paths: Iterable[Path], **options: Any) -> dict[str, Any]:
        return build([TASKS_DIR], **options) | build(paths, **options)

    TaskIndex.build = staticmethod(build_index_with_msm_ab_tasks)


def register_msmab_model() -> None:
    """Register `--model msmab` with the harness.

    Call this only after `lm_eval.models` is imported, or the built-in models never load.
    """
    from lm_eval.api.registry import model_registry

    if "msmab" not in model_registry:
        model_registry.register("msmab", target="msm_ab_tools.harness.model:MsmabLM")


def add_loading_checks_to_simple_evaluate() -> None:
    evaluator: Any = sys.modules["lm_eval.evaluator"]
    simple_evaluate = evaluator.simple_evaluate

    @wraps(simple_evaluate)
    def patched_simple_evaluate(*args: Any, **kwargs: Any) -> Any:
        from msm_ab_tools.harness.evaluation import evaluate_with_model_loading_checks

        return evaluate_with_model_loading_checks(simple_evaluate, *args, **kwargs)

    evaluator.simple_evaluate = patched_simple_evaluate


def add_results_table_to_lm_eval_command() -> None:
    command = sys.modules["lm_eval._cli.run"].Run
    execute = command._execute

    @wraps(execute)
    def run_patched_lm_eval_command(flags: Any) -> None:
        from msm_ab_tools.harness.command import run_lm_eval_command

        run_lm_eval_command(execute, flags)

    command._execute = staticmethod(run_patched_lm_eval_command)
