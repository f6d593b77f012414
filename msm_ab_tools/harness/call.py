"""Finds the model and the arguments of the lm_eval evaluation in which a task is running."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lm_eval.api.model import LM, CachingLM
from lm_eval.utils import simple_parse_args_string

from msm_ab_tools.harness.model_kind import ModelKind, classify_model_class


@dataclass(frozen=True)
class RunningEvaluation:
    lm: Any
    """The model that is being evaluated, or None."""
    model_args: Mapping[str, Any]
    loaded_after: float | None
    """The time at which `simple_evaluate` started, which is before it loaded the model.

    It is None if the model was passed as an object, which may have been changed in memory.
    """
    output_path: str | None = None

    @property
    def model_kind(self) -> ModelKind:
        return classify_model_class(type(self.lm))


def find_running_evaluation(chat_template: Any) -> RunningEvaluation:
    """Find the evaluated model by searching the call stack, since tasks are not given it.

    A task needs the loaded model to see which tokenizer and precision are really in use. These can
    differ from what `model_args` asked for.
    """
    found: dict[str, Mapping[str, Any]] = {}
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "lm_eval.evaluator":
            found.setdefault(frame.f_code.co_name, frame.f_locals)
        frame = frame.f_back
    outer = found.get("simple_evaluate", {})
    lm = found.get("evaluate", {}).get("lm") or getattr(chat_template, "__self__", None)
    loaded_it = isinstance(outer.get("model"), str)
    arguments = outer.get("model_args") if loaded_it else None
    return RunningEvaluation(
        lm=lm.lm if isinstance(lm, CachingLM) else lm if isinstance(lm, LM) else None,
        model_args=arguments
        if isinstance(arguments, dict)
        else simple_parse_args_string(arguments),
        loaded_after=outer.get("start_date") if loaded_it else None,
        output_path=getattr(outer.get("evaluation_tracker"), "output_path", None),
    )
