"""Adding our tasks, back end and safeguards to an imported harness. msm_ab_hook.py calls these."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

from msm_ab_tools.locations import TASKS_DIR


def add_tasks() -> None:
    """Add our tasks to every task index, with a lower priority than any that the harness finds.

    A task in the user's include_path therefore wins over ours of the same name.
    """
    from lm_eval.tasks.manager import TaskIndex

    build: Callable[..., dict[str, Any]] = TaskIndex.build

    def build_with_ours(paths: Iterable[Path], **options: Any) -> dict[str, Any]:
        return build([TASKS_DIR], **options) | build(paths, **options)

    TaskIndex.build = staticmethod(build_with_ours)


def add_model() -> None:
    """Call this only after `lm_eval.models` is imported, or the built-in models never load."""
    from lm_eval.api.registry import model_registry

    if "msmab" not in model_registry:
        model_registry.register("msmab", target="msm_ab_tools.harness.model:MsmabLM")


def wrap_evaluation() -> None:
    evaluator: Any = sys.modules["lm_eval.evaluator"]
    simple_evaluate = evaluator.simple_evaluate

    @wraps(simple_evaluate)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        from msm_ab_tools.harness.evaluation import evaluate_safely

        return evaluate_safely(simple_evaluate, *args, **kwargs)

    evaluator.simple_evaluate = wrapped


def wrap_command() -> None:
    command = sys.modules["lm_eval._cli.run"].Run
    execute = command._execute

    @wraps(execute)
    def wrapped(flags: Any) -> None:
        from msm_ab_tools.harness.command import run_command

        run_command(execute, flags)

    command._execute = staticmethod(wrapped)
