"""The back end for a model behind an API, which loses no reply that was paid for.

The loop of the harness's client drops all replies at a lasting error, and hides the server's
complaint when requests run side by side. So we have the client send each request singly.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from msm_ab_tools.backends.protocol import Advance
from msm_ab_tools.core.decoding import (
    Decoding,
    Reply,
    derive_seed,
    generate_unless_replies_are_cut_off,
)
from msm_ab_tools.core.findings import Finding, MsmAbError, excerpt, finding, refusal
from msm_ab_tools.harness.api_responses import FILTERED, ApiError, as_api_error, reply_in
from msm_ab_tools.harness.kept_replies import KeptReplies, Request
from msm_ab_tools.harness.log import quiet_harness
from msm_ab_tools.harness.model_kind import kind_of
from msm_ab_tools.harness.requests import reply_requests
from msm_ab_tools.harness.retries import send_all
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo

# A server such as vLLM takes these from the checkpoint unless they are sent. These values turn
# them off, so that replies are drawn from the whole vocabulary, as the record says.
_NEUTRAL = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


class ApiBackend:
    def __init__(self, lm: Any, kept: KeptReplies | None) -> None:
        self._lm, self._kept = lm, kept
        self._unstored: list[Request] = []
        """The requests whose replies may be kept, and are not yet part of a result."""
        self._served_model: str | None = None
        """The model that the server's responses name, once one has."""
        self._rejected: set[str] = set()
        """The fields that we add unasked, and that this server does not take."""
        lm._create_payload = self._create_payload

    def score(self, prompts: Sequence[Prompt], advance: Advance, plainly: bool = False) -> NoReturn:
        raise refusal("backend-cannot-score", f"{self._lm.model} only writes text")

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, advance: Advance
    ) -> dict[Prompt, list[Reply]]:
        """Get one battery's replies, all of one model. Those kept earlier are not asked for."""
        lm, kind = self._lm, kind_of(type(self._lm))
        requests = {
            (prompt, number): request
            for prompt in prompts
            for number, request in enumerate(reply_requests(prompt.context, decoding, kind))
        }
        self._unstored += requests.values()

        def get(name: Any) -> tuple[Any, Reply]:
            reply = self._get(requests[name])
            advance(1)
            return name, reply

        try:
            # The harness logs a server's complaints, which may repeat the key.
            with quiet_harness(logging.CRITICAL):
                replies = generate_unless_replies_are_cut_off(
                    list(requests),
                    lambda names: dict(send_all(get, names, lm._concurrent, lm.max_retries)),
                )
        except ApiError as error:
            raise self._describe_failure(error) from None
        except MsmAbError as error:
            # The kept replies are cut off or of another model, and must not stop the next run too.
            if error.findings[0].code in ("replies-cut-off", "api-failed"):
                self.forget_kept()
            raise
        if all(reply.filtered for reply in replies.values()):
            message = f"{lm.model}: a content filter rejected all {len(requests)} requests"
            fix = "Check the arm's messages, and the account's filter settings."
            raise refusal("api-failed", message, fix=fix)
        return {prompt: [replies[prompt, n] for n in range(decoding.replies)] for prompt in prompts}

    def forget_kept(self) -> None:
        if self._kept:
            self._kept.forget(self._unstored)
        self._unstored = []

    def describe(self, info: ModelInfo, of_replies: bool) -> tuple[ModelInfo, list[Finding]]:
        message = f"{self._lm.model} rejects a seed, so its replies were asked for without one"
        findings = [finding("seed-rejected", message)] if "seed" in self._rejected else []
        return replace(info, served_model=self._served_model), findings

    def _get(self, request: Request) -> Reply:
        if not (reply := self._kept and self._kept.get(request)):
            reply = self._send(request)
            # A filter's verdict is not kept, since the user may change the filter and go on.
            if self._kept and not reply.filtered:
                self._kept.add(request, reply)
        self._served_model = self._served_model or reply.model
        if reply.model not in (None, self._served_model):
            raise refusal(
                "api-failed",
                f"the server answered as {self._served_model}, and then as {reply.model}",
                fix="Name one exact version of the model, or run it again for the new one alone.",
            )
        return reply

    def _send(self, request: Request) -> Reply:
        lm, (prompt, settings) = self._lm, request
        optional = {"seed", *_NEUTRAL} - self._rejected
        try:
            if lm.tokenized_requests:
                prompt = lm.tok_encode(prompt, add_special_tokens=lm.add_bos_token)
            reply = reply_in(lm.model_call([prompt], gen_kwargs=settings))
        except Exception as raised:
            error = as_api_error(raised)
            if error.is_filter:
                return FILTERED
            if rejected := error.find_rejected(optional):
                self._rejected |= rejected
                return self._send(request)
            raise error from None
        if marker := getattr(lm, "think_end_token", None):
            return reply._replace(text=reply.text.split(marker)[-1].lstrip())
        return reply

    def _create_payload(self, messages: Any, *, gen_kwargs: Any = None, **options: Any) -> Any:
        """Have the client make its request, and hold that to the settings that were asked."""
        asked = dict(gen_kwargs or {})
        seed, temperature = asked.pop("reply_seed", None), asked.get("temperature")
        payload = type(self._lm)._create_payload(self._lm, messages, gen_kwargs=asked, **options)
        if seed is None:  # The request belongs to a task that is not ours.
            return payload
        # The client sends the temperature 1 to any model with a "5" or an "o1" in its name.
        payload["temperature"] = temperature
        optional = dict(_NEUTRAL)
        if payload.pop("seed", None) is not None:
            optional["seed"] = derive_seed(seed, messages)
        payload = {k: v for k, v in optional.items() if k not in self._rejected} | payload
        # `transformers serve` rejects an empty list of stops, and Anthropic a list that holds null.
        # With null in gen_kwargs, the user leaves a field out.
        return {name: value for name, value in payload.items() if value not in (None, [], [None])}

    def _describe_failure(self, error: ApiError) -> MsmAbError:
        said = f"status {error.status}: {error.said}" if error.status else error.said
        with suppress(ValueError, AttributeError):  # Back ends raise these if they have no key.
            said = said.replace(self._lm.api_key, "<redacted>") if self._lm.api_key else said
        message = f"{self._lm.model}: {excerpt(said, 400)}"
        if self._kept and (count := len(list(filter(None, map(self._kept.get, self._unstored))))):
            message += (
                f"; {count} of {len(self._unstored)} replies are kept in "
                f"{self._kept.folder}, and the same command asks only for the rest"
            )
        return refusal("api-failed", message, fix=error.fix)
