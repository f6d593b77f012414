"""Answers the requests of msm-ab's tasks separately from those of other lm_eval tasks.

Our requests have a request type of their own. So the harness neither caches them nor puts them into
the batches of other tasks, whose results stay as they would be without ours.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from msm_ab_tools.backends.protocol import Backend
from msm_ab_tools.core.findings import excerpt, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.harness.exits import exiting_on_refusal
from msm_ab_tools.harness.model_kind import ModelKind, classify_model_class
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import OWN_SCORER
from msm_ab_tools.runs.storage.samples import Likeliest

REQUEST_TYPE = "msm_ab"

_METHODS_THAT_SCORE = (
    "loglikelihood",
    "generate_until",
    "tok_encode",
    "_encode_pair",
    "_loglikelihood_tokens",
    "_model_call",
    "_model_generate",
)

RequestHandler = Callable[[Sequence["Request"]], list[Any]]


@dataclass(kw_only=True)
class Request(Instance):  # type: ignore[misc]
    prompt: Prompt
    request_handler: RequestHandler


def _dispatch_requests_to_handlers(_lm: LM, requests: Sequence[Request]) -> list[Any]:
    answers: dict[int, Any] = {}
    with exiting_on_refusal():
        for request_handler, group in group_by(
            requests, lambda request: request.request_handler
        ).items():
            answers.update(zip(map(id, group), request_handler(group), strict=True))
    return [answers[id(request)] for request in requests]


# The harness answers a request by calling the model's method that is named after the request's
# type, so every model gets a method for our type.
setattr(LM, REQUEST_TYPE, _dispatch_requests_to_handlers)


def is_msmab_scorer_requested(metadata: Mapping[str, Any]) -> bool:
    scorer = metadata.get("scorer", OWN_SCORER)
    if scorer not in (OWN_SCORER, "harness"):
        fix = 'Give "harness", or leave it out.'
        raise refusal("bad-option", f"there is no scorer {excerpt(scorer)}", fix=fix)
    return bool(scorer == OWN_SCORER)


def is_supported_by_msmab_scorer(lm: Any) -> bool:
    """Return True if `lm` is an HFLM with a transformers model and no overridden scoring method."""
    if classify_model_class(type(lm)) is not ModelKind.HF:
        return False
    from lm_eval.models.huggingface import HFLM
    from transformers import PreTrainedModel

    scores_as_usual = all(
        getattr(getattr(lm, name), "__func__", None) is getattr(HFLM, name)
        for name in _METHODS_THAT_SCORE
    )
    # An HFLM subclass for another runtime, such as OpenVINO, holds a model with no `modules()`
    # method. Such a model is treated as having no torch modules, and so is not supported.
    modules: Any = getattr(lm.model, "modules", list)()
    return scores_as_usual and any(isinstance(module, PreTrainedModel) for module in modules)


class LoglikelihoodScorer:
    """Answers the harness's log-likelihood requests with the fast scorer that `msmab run` uses.

    It takes the requests of all msm-ab tasks at once.
    """

    def __init__(self, backend: Backend, shows_progress: bool) -> None:
        self.backend = backend
        self._shows_progress = shows_progress
        self.likeliest_tokens: dict[str, Likeliest] = {}
        """The likeliest next tokens after each context that was scored."""

    def loglikelihood(self, requests: Sequence[Request]) -> list[tuple[float, bool]]:
        prompts = list(dict.fromkeys(request.prompt for request in requests))
        with Progress(len(prompts), "Scoring", "prompt", not self._shows_progress) as progress:
            scores = self.backend.score(prompts, progress.advance)
        self.likeliest_tokens |= {prompt.context: scores[prompt].likeliest for prompt in prompts}
        answers = []
        for request in requests:
            score, label = scores[request.prompt], request.idx % len(request.prompt.letter_ids)
            answers.append((score.logprobs[label], score.is_greedy[label]))
        return answers
