"""What a call of `simple_evaluate` needs before its model is loaded, if it has a task of ours.

A task is built only after that, which is too late to keep a token out of the log, or to load the
model strictly.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from lm_eval.tasks._index import Kind
from lm_eval.utils import simple_parse_args_string

from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.harness.answering import wants_own_scorer
from msm_ab_tools.harness.arguments import refuse_secrets, with_adapter_revision, with_switches_read
from msm_ab_tools.harness.exits import exiting_cleanly
from msm_ab_tools.harness.log import rewriting_log
from msm_ab_tools.io.file_names import TASK_PREFIXES
from msm_ab_tools.runs.storage.record import HF_BACKEND_NAMES, OWN_SCORER

_NAMES_OF_A_TOKEN = ("token", "use_auth_token", "hf_token")


def evaluate_safely(simple_evaluate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(simple_evaluate).bind(*args, **kwargs).arguments
    manager = call.get("task_manager")
    are_ours = which_are_ours(call.get("tasks"), manager)
    if not any(are_ours) or not isinstance(call["model"], str):
        return simple_evaluate(*args, **kwargs)

    given = call.get("model_args")
    arguments = dict(given) if isinstance(given, dict) else simple_parse_args_string(given)
    metadata = (manager.metadata if manager else call.get("metadata")) or {}
    with exiting_cleanly(), ExitStack() as stack:
        stack.enter_context(token_in_environment(arguments))
        call["model_args"] = arguments = with_switches_read(arguments)
        if all(are_ours):
            stack.enter_context(rewriting_log("lm_eval.evaluator", _without_template_hint))
        if all(are_ours) and call["model"] in HF_BACKEND_NAMES and wants_own_scorer(metadata):
            # Nothing needs the model as the harness loads it, so our loader can.
            call |= {"model": OWN_SCORER, "model_args": with_adapter_revision(arguments)}
        else:
            stack.enter_context(_refusing_a_resized_base(arguments))
        return simple_evaluate(**call)


def which_are_ours(tasks: Any, manager: Any) -> list[bool]:
    """For each task, with groups opened, whether it is one of ours."""
    if isinstance(tasks, list):
        return [is_ours for task in tasks for is_ours in which_are_ours(task, manager)]
    if isinstance(tasks, Mapping):
        return which_are_ours(tasks.get("task", tasks.get("group")), manager)
    name = tasks if isinstance(tasks, str) else str(getattr(tasks, "task_name", ""))
    entry = manager.task_index.get(name) if manager else None
    if entry and entry.kind is Kind.GROUP:
        return which_are_ours(entry.cfg.get("task"), manager)
    return [name.startswith(TASK_PREFIXES)]


@contextmanager
def token_in_environment(arguments: dict[str, Any]) -> Iterator[None]:
    """Take a hub token out of the model's arguments, all of which the harness logs and stores.

    The hub's client finds it in HF_TOKEN, and without one uses the saved login.
    """
    tokens = [arguments.pop(name) for name in _NAMES_OF_A_TOKEN if arguments.get(name)]
    refuse_secrets(arguments)
    token = next((str(token) for token in tokens if token is not True), None)
    if token is None:
        yield
        return
    from accelerate.utils import patch_environment

    with patch_environment(HF_TOKEN=token):
        yield


def _without_template_hint(message: str) -> str:
    """The harness advises `apply_chat_template`, which our tasks always do themselves."""
    return "" if "`apply_chat_template`" in message else message


@contextmanager
def _refusing_a_resized_base(arguments: Mapping[str, Any]) -> Iterator[None]:
    """The harness cuts a padded vocabulary down, so a LoRA on the output layer no longer fits."""
    try:
        yield
    except RuntimeError as error:
        if not arguments.get("peft") or "size mismatch" not in str(error):
            raise
        message = f"the harness's loader cannot fit it ({summarise_error(error)})"
        fix = "Score the msm_ab tasks in a call of their own, with the default scorer."
        raise refusal("adapter-mismatch", message, str(arguments["peft"]), fix=fix) from error
