"""The back end that gets written replies from a model behind an API, and loses none.

The request loop of the harness's API client drops all replies at a permanent error, and hides the
server's error message when requests run concurrently. So we have the client send each request
singly.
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
from msm_ab_tools.harness.api_responses import (
    FILTERED_REPLY,
    ApiError,
    convert_to_api_error,
    parse_reply,
)
from msm_ab_tools.harness.kept_replies import ApiReplyCache, Request
from msm_ab_tools.harness.log import silencing_harness_log
from msm_ab_tools.harness.model_kind import classify_model_class
from msm_ab_tools.harness.requests import make_generation_requests
from msm_ab_tools.harness.retries import send_all_with_retries
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo

# A server such as vLLM takes these sampling settings from the checkpoint unless the request gives
# them. These values turn them off, so that replies are sampled from the whole vocabulary.
_NEUTRAL = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


class ApiBackend:
    def __init__(self, lm: Any, reply_cache: ApiReplyCache | None) -> None:
        self._lm, self._reply_cache = lm, reply_cache
        self._unstored: list[Request] = []
        """The requests whose replies may be in the cache, and are not yet in a results file."""
        self._served_model: str | None = None
        """The model name in the server's responses, or None until a response has given one."""
        self._rejected: set[str] = set()
        """The optional request fields, such as seed or top_k, that this server has rejected."""
        lm._create_payload = self._create_payload

    def score(
        self, prompts: Sequence[Prompt], report_progress: Advance, without_speedups: bool = False
    ) -> NoReturn:
        raise refusal("backend-cannot-score", f"{self._lm.model} only writes text")

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, report_progress: Advance
    ) -> dict[Prompt, list[Reply]]:
        """Get the replies to one battery's prompts, requesting only those that are not cached."""
        lm, kind = self._lm, classify_model_class(type(self._lm))
        requests = {
            (prompt, number): request
            for prompt in prompts
            for number, request in enumerate(
                make_generation_requests(prompt.context, decoding, kind)
            )
        }
        self._unstored += requests.values()

        def get_reply_and_report_progress(request_key: Any) -> tuple[Any, Reply]:
            reply = self._get_cached_or_new_reply(requests[request_key])
            report_progress(1)
            return request_key, reply

        try:
            # The harness's log is hidden, because a server's error may contain the API key.
            with silencing_harness_log(logging.CRITICAL):
                replies = generate_unless_replies_are_cut_off(
                    list(requests),
                    lambda names: dict(
                        send_all_with_retries(
                            get_reply_and_report_progress, names, lm._concurrent, lm.max_retries
                        )
                    ),
                )
        except ApiError as error:
            raise self._make_api_failure_error(error) from None
        except MsmAbError as error:
            # These errors mean that the replies hit the length limit, or came from two versions of
            # the model. The cached replies are deleted, or a rerun would read them and fail in the
            # same way.
            if error.findings[0].code in ("replies-cut-off", "api-failed"):
                self.clear_disk_cache()
            raise
        if all(reply.filtered for reply in replies.values()):
            message = f"{lm.model}: a content filter rejected all {len(requests)} requests"
            fix = "Check the arm's messages, and the account's filter settings."
            raise refusal("api-failed", message, fix=fix)
        return {prompt: [replies[prompt, n] for n in range(decoding.replies)] for prompt in prompts}

    def clear_disk_cache(self) -> None:
        if self._reply_cache:
            self._reply_cache.delete_replies(self._unstored)
        self._unstored = []

    def complete_model_info(
        self, info: ModelInfo, generated_text: bool
    ) -> tuple[ModelInfo, list[Finding]]:
        message = f"{self._lm.model} rejects a seed, so its replies were asked for without one"
        findings = [finding("seed-rejected", message)] if "seed" in self._rejected else []
        return replace(info, served_model=self._served_model), findings

    def _get_cached_or_new_reply(self, request: Request) -> Reply:
        if not (reply := self._reply_cache and self._reply_cache.read_reply(request)):
            reply = self._send_request(request)
            # A content filter's rejection is not cached, so that the request is sent again if the
            # user changes the filter's settings.
            if self._reply_cache and not reply.filtered:
                self._reply_cache.save_reply(request, reply)
        self._served_model = self._served_model or reply.model
        if reply.model not in (None, self._served_model):
            raise refusal(
                "api-failed",
                f"the server answered as {self._served_model}, and then as {reply.model}",
                fix="Name one exact version of the model, or run it again for the new one alone.",
            )
        return reply

    def _send_request(self, request: Request) -> Reply:
        lm, (prompt, settings) = self._lm, request
        optional = {"seed", *_NEUTRAL} - self._rejected
        try:
            if lm.tokenized_requests:
                prompt = lm.tok_encode(prompt, add_special_tokens=lm.add_bos_token)
            reply = parse_reply(lm.model_call([prompt], gen_kwargs=settings))
        except Exception as raised:
            error = convert_to_api_error(raised)
            if error.is_content_filter_rejection:
                return FILTERED_REPLY
            if rejected := error.find_rejected_fields(optional):
                self._rejected |= rejected
                return self._send_request(request)
            raise error from None
        if marker := getattr(lm, "think_end_token", None):
            return reply._replace(text=reply.text.split(marker)[-1].lstrip())
        return reply

    def _create_payload(self, messages: Any, *, gen_kwargs: Any = None, **options: Any) -> Any:
        """Build the request body with the harness's client, then set our temperature and seed."""
        asked = dict(gen_kwargs or {})
        seed, temperature = asked.pop("reply_seed", None), asked.get("temperature")
        payload = type(self._lm)._create_payload(self._lm, messages, gen_kwargs=asked, **options)
        if seed is None:  # The request is not from an msm-ab task.
            return payload
        # The requested temperature is put back, because the harness's OpenAI client changes it to 1
        # for any model with "5" or "o1" in its name.
        payload["temperature"] = temperature
        optional = dict(_NEUTRAL)
        if payload.pop("seed", None) is not None:
            optional["seed"] = derive_seed(seed, messages)
        payload = {k: v for k, v in optional.items() if k not in self._rejected} | payload
        # Empty fields are dropped: `transformers serve` rejects an empty list of stop strings, and
        # Anthropic a list that holds null. A user can also omit a field by setting it to null.
        return {name: value for name, value in payload.items() if value not in (None, [], [None])}

    def _make_api_failure_error(self, error: ApiError) -> MsmAbError:
        message_text = (
            f"status {error.status}: {error.message_text}" if error.status else error.message_text
        )
        with suppress(ValueError, AttributeError):  # Reading api_key raises if there is none.
            message_text = (
                message_text.replace(self._lm.api_key, "<redacted>")
                if self._lm.api_key
                else message_text
            )
        message = f"{self._lm.model}: {excerpt(message_text, 400)}"
        if self._reply_cache and (
            count := len(list(filter(None, map(self._reply_cache.read_reply, self._unstored))))
        ):
            message += (
                f"; {count} of {len(self._unstored)} replies are kept in "
                f"{self._reply_cache.folder}, and the same command asks only for the rest"
            )
        return refusal("api-failed", message, fix=error.suggested_fix)
