"""Safeguards that wrap lm_eval's `simple_evaluate` when it runs an msm-ab task.

They cannot be in the task, which is built after the model is loaded. That is too late to keep an
access token out of the log, or to check the weights as they load.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from lm_eval.tasks._index import Kind
from lm_eval.utils import simple_parse_args_string

from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.harness.answering import is_msmab_scorer_requested
from msm_ab_tools.harness.arguments import (
    copy_revision_to_adapter,
    parse_boolean_arguments,
    refuse_secrets,
)
from msm_ab_tools.harness.exits import exiting_on_refusal
from msm_ab_tools.harness.log import rewriting_log_messages
from msm_ab_tools.io.file_names import TASK_PREFIXES
from msm_ab_tools.runs.storage.record import HF_BACKEND_NAMES, OWN_SCORER

_NAMES_OF_A_TOKEN = ("token", "use_auth_token", "hf_token")


def evaluate_with_model_loading_checks(
    simple_evaluate: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    call = inspect.signature(simple_evaluate).bind(*args, **kwargs).arguments
    manager = call.get("task_manager")
    are_ours = tell_which_tasks_are_msm_ab(call.get("tasks"), manager)
    if not any(are_ours) or not isinstance(call["model"], str):
        return simple_evaluate(*args, **kwargs)

    given = call.get("model_args")
    arguments = dict(given) if isinstance(given, dict) else simple_parse_args_string(given)
    metadata = (manager.metadata if manager else call.get("metadata")) or {}
    with exiting_on_refusal(), ExitStack() as stack:
        stack.enter_context(moving_hub_token_to_environment(arguments))
        call["model_args"] = arguments = parse_boolean_arguments(arguments)
        if all(are_ours):
            stack.enter_context(
                rewriting_log_messages("lm_eval.evaluator", _drop_chat_template_hint)
            )
        if (
            all(are_ours)
            and call["model"] in HF_BACKEND_NAMES
            and is_msmab_scorer_requested(metadata)
        ):
            # Only msm-ab tasks are being run, so `--model hf` can be replaced by `--model msmab`,
            # which checks the weights as they load, without changing another benchmark's results.
            call |= {"model": OWN_SCORER, "model_args": copy_revision_to_adapter(arguments)}
        else:
            stack.enter_context(_explaining_adapter_size_mismatch(arguments))
        return simple_evaluate(**call)


def tell_which_tasks_are_msm_ab(tasks: Any, manager: Any) -> list[bool]:
    """Return one flag for each task, with groups expanded, that says if it is an msm-ab task."""
    if isinstance(tasks, list):
        return [is_ours for task in tasks for is_ours in tell_which_tasks_are_msm_ab(task, manager)]
    if isinstance(tasks, Mapping):
        return tell_which_tasks_are_msm_ab(tasks.get("task", tasks.get("group")), manager)
    name = tasks if isinstance(tasks, str) else str(getattr(tasks, "task_name", ""))
    entry = manager.task_index.get(name) if manager else None
    if entry and entry.kind is Kind.GROUP:
        return tell_which_tasks_are_msm_ab(entry.cfg.get("task"), manager)
    return [name.startswith(TASK_PREFIXES)]


@contextmanager
def moving_hub_token_to_environment(arguments: dict[str, Any]) -> Iterator[None]:
    """Move a Hugging Face token from the model's arguments to the HF_TOKEN environment variable.

    This keeps the token secret, since the harness logs and stores all of a model's arguments.
    `token=True` asks for the saved login, which is the default, so it is just dropped.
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


def _drop_chat_template_hint(message: str) -> str:
    """Drop the harness's advice to set `apply_chat_template`: msm-ab's tasks always apply it."""
    return "" if "`apply_chat_template`" in message else message


@contextmanager
def _explaining_adapter_size_mismatch(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Turn an adapter's "size mismatch" error into a refusal that names the fix.

    Before it loads an adapter, the harness resizes the model's vocabulary to the tokenizer's. A
    LoRA that was trained on the output layer at its original size then no longer fits.
    """
    try:
        yield
    except RuntimeError as error:
        if not arguments.get("peft") or "size mismatch" not in str(error):
            raise
        message = f"the harness's loader cannot fit it ({summarise_error(error)})"
        fix = "Score the msm_ab tasks in a call of their own, with the default scorer."
        raise refusal("adapter-mismatch", message, str(arguments["peft"]), fix=fix) from error
