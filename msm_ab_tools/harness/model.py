"""`--model msmab`: the harness's Hugging Face model, faster, and strict with adapters."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from msm_ab_tools.findings import Finding, MsmAbError, cause, describe, refusal
from msm_ab_tools.harness.exits import exiting_cleanly
from msm_ab_tools.harness.loading import StrictHFLM
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.source import HubAccess, parse_source
from msm_ab_tools.progress import Progress
from msm_ab_tools.scoring.adapters import with_adapters
from msm_ab_tools.scoring.describe import default_device, default_dtype
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.prefixes import Tokens

logger = logging.getLogger("lm_eval.msm_ab")

Request = tuple[tuple[str, str] | None, list[int], list[int]]
Answer = tuple[float, bool]


class MsmabLM(StrictHFLM):
    """Answers one-token log-likelihood requests itself, and leaves the rest to its parent."""

    _model: Any

    def __init__(self, pretrained: Any, *, peft: str | None = None, **arguments: Any) -> None:
        self.adapter: Adapter | None = None
        self.on_progress: Callable[[int], object] | None = None
        self._dtype_was_given = arguments.get("dtype") is not None
        with exiting_cleanly():
            if peft and arguments.get("delta"):
                raise refusal("bad-option", "peft and delta cannot be used together")
            if isinstance(pretrained, str):
                check_checkpoint(parse_source(pretrained), HubAccess.from_arguments(arguments))
            adapter = find_adapter(str(peft), HubAccess.from_arguments(arguments)) if peft else None
            arguments.pop("adapter_revision", None)
            if adapter and adapter.has_tokenizer and not arguments.get("tokenizer"):
                arguments["tokenizer"] = adapter.load_tokenizer(arguments)
            arguments["device"] = default_device(arguments.get("device"))
            arguments["softmax_dtype"] = torch.float32
            # The parent never sees the adapter: it would resize the embedding and load loosely.
            try:
                super().__init__(pretrained, **arguments)
            except MsmAbError:
                raise
            except Exception as error:
                source = pretrained if isinstance(pretrained, str) else None
                raise refusal("model-unavailable", cause(error), source) from error
            self._base = self._model
            self.use_adapter(adapter)

    def _create_model(self, *, dtype: Any, **arguments: Any) -> None:
        dtype = dtype if self._dtype_was_given else default_dtype(self.device.type)
        super()._create_model(dtype=dtype, **arguments)

    def use_adapter(self, adapter: Adapter | None) -> None:
        """Put an adapter on the base model, in place of any other."""
        self._model, self._scorer = self._base, None  # frees the last adapter before the next
        if adapter:
            self._model = with_adapters(self._base, [adapter])
        self.adapter, self.peft = adapter, adapter.source if adapter else None
        # The harness's default of 1 cannot be told from a choice, so only more than 1 is a cap.
        cap = self.batch_size if isinstance(self.batch_size, int) and self.batch_size > 1 else None
        self._scorer = Scorer(self.model, cap, self.mixed_precision_dtype)

    @property
    def scorer(self) -> Scorer:
        assert self._scorer is not None
        return self._scorer

    @property
    def scoring_findings(self) -> list[Finding]:
        return self.scorer.findings

    def loglikelihood(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[Answer]:
        quiet = disable_tqdm or self.on_progress is not None
        return list(super().loglikelihood(requests, disable_tqdm=quiet))

    def _loglikelihood_tokens(
        self, requests: Sequence[Request], disable_tqdm: bool = False, **options: Any
    ) -> list[Answer]:
        ours = [request for request in requests if self._is_next_token(request)]
        others = [request for request in requests if not self._is_next_token(request)]
        with exiting_cleanly():
            our_answers = iter(self._next_tokens(ours, disable_tqdm))
        other_answers = iter(
            super()._loglikelihood_tokens(others, disable_tqdm, **options) if others else ()
        )
        return [next(our_answers if self._is_next_token(r) else other_answers) for r in requests]

    def _is_next_token(self, request: Request) -> bool:
        _, context, continuation = request
        fits = 0 < len(context) <= self.max_length
        return len(continuation) == 1 and fits and self.backend == "causal"

    def _next_tokens(self, requests: Sequence[Request], quiet: bool) -> list[Answer]:
        wanted: dict[Tokens, set[int]] = defaultdict(set)
        for _, context, (token,) in requests:
            wanted[tuple(context)].add(token)
        known = len(self.scorer.findings)
        with ExitStack() as stack:
            advance = self.on_progress or (lambda count: None)
            if not quiet and self.rank == 0:
                advance = stack.enter_context(Progress(len(wanted), "Scoring", "prompt")).advance
            scores = self.scorer.score(wanted, advance)
        if fallbacks := self.scorer.findings[known:]:
            logger.warning("%s", describe(fallbacks))

        answers = []
        for texts, context, (token,) in requests:
            score = scores[tuple(context)]
            answers.append((score.logprobs[token], score.likeliest == token))
            if texts is not None:
                self.cache_hook.add_partial("loglikelihood", texts, answers[-1])
        return answers
