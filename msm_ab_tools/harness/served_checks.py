"""Checks a server that the harness itself talks to: vLLM, SGLang or a completion API."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from lm_eval.api.instance import Instance

from msm_ab_tools.backends import server_checks
from msm_ab_tools.backends.server_checks import LabelLogprobs
from msm_ab_tools.backends.vllm_server import VllmModel
from msm_ab_tools.core.findings import CheckFailed, Finding, finding, refusal
from msm_ab_tools.core.protocol import LETTERS
from msm_ab_tools.harness.call import RunningEvaluation
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.model_under_test import ModelUnderTest
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ServerCheck

_checked: "WeakKeyDictionary[Any, tuple[ServerCheck, list[Finding]]]" = WeakKeyDictionary()


def refuse_lora_on_sglang(evaluation: RunningEvaluation) -> None:
    if evaluation.model_kind is ModelKind.SGLANG and any(
        "lora" in name for name in evaluation.model_args
    ):
        message = "the harness's SGLang back end never sends a LoRA, and would score the base"
        fix = "Merge the adapter into its base, or use `msmab run`."
        raise refusal("server-untrusted", message, fix=fix)


def check_server_and_record_result(
    model: ModelUnderTest, evaluation: RunningEvaluation, prompt: Prompt
) -> ModelUnderTest:
    """Check the server, and return `model` with the result added.

    The server must tokenise as we do, give repeatable scores, and really apply any adapter. The
    result is cached, unless the user passed the model as a Python object, which may have changed.
    """
    if evaluation.loaded_after is None or evaluation.lm not in _checked:
        _checked[evaluation.lm] = _run_server_checks(model, evaluation, prompt)
    check, findings = _checked[evaluation.lm]
    info = replace(model.info, server=check)
    return replace(model, info=info, findings=[*model.findings, *findings])


def _run_server_checks(
    model: ModelUnderTest, evaluation: RunningEvaluation, prompt: Prompt
) -> tuple[ServerCheck, list[Finding]]:
    lm, name, findings = evaluation.lm, model.info.title, []
    assert model.encoder
    fixed_prompts, base = server_checks.make_server_check_prompts(model.encoder), copy.copy(lm)
    server_checks.require_same_tokens(name, prompt, lm.tok_encode(prompt.context))
    adapter, base.lora_request = getattr(lm, "lora_request", None), None
    if evaluation.model_kind.is_api:
        server = VllmModel(lm.base_url, lm.model, lm.api_key)
        try:
            adapter = base.model = server.fetch_base_model_name()
            server.check_server_tokenisation(prompt)
        except CheckFailed:
            raise
        except Exception:  # Servers other than vLLM lack these endpoints, or answer differently.
            message = "the server does not show its tokens, or whether it serves an adapter"
            findings.append(finding("not-checked", message))
    # The prompts are scored again in different batches, because batching changes the rounding
    # errors, which are the noise to be measured.
    first, again = (
        _score_labels_with_harness(lm, fixed_prompts),
        _score_labels_with_harness(lm, fixed_prompts[:3])
        + _score_labels_with_harness(lm, fixed_prompts[3:]),
    )
    check = server_checks.measure_scoring_noise(name, first, again)
    if adapter:
        server_checks.require_adapter_applied(
            name, check, tuple(chain(*_score_labels_with_harness(base, fixed_prompts)))
        )
    return check, findings


def _score_labels_with_harness(lm: Any, prompts: Sequence[Prompt]) -> list[LabelLogprobs]:
    asked = [(prompt.context, letter) for prompt in prompts for letter in LETTERS]
    answers = lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in asked])
    logprobs = [logprob for logprob, _ in answers]
    return list(zip(logprobs[::2], logprobs[1::2], strict=True))
