"""Asking an API for replies through the harness's client, so that no paid reply is lost.

The client's own loop drops all replies at a lasting error, and hides the server's complaint when
requests run side by side. So this one has the client send each request singly.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, suppress
from functools import partial
from threading import Event
from typing import Any

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from msm_ab_tools.core.decoding import Reply, mixed_seed, write_unless_cut_off
from msm_ab_tools.core.findings import Finding, MsmAbError, cause, excerpt, finding, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.harness.api_responses import FILTERED, ApiError, reply_in
from msm_ab_tools.harness.kept_replies import KeptReplies, Request
from msm_ab_tools.harness.log import rewriting_log

_LONGEST_WAIT_SECONDS = 10
_LONGEST_WAIT_AS_TOLD_SECONDS = 600
# A server such as vLLM takes these from the checkpoint unless they are sent. These values turn
# them off, so that replies are drawn from the whole vocabulary, as the record says.
_NEUTRAL = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


class ApiAsker:
    def __init__(self, lm: Any, kept: KeptReplies | None) -> None:
        self.lm, self._kept = lm, kept
        self.served_model: str | None = None
        """The model that the server's responses name, once one has."""
        self._rejected: set[str] = set()
        """The fields that we add unasked, and that this server does not take."""
        lm._create_payload = self._create_payload

    @property
    def findings(self) -> list[Finding]:
        message = f"{self.lm.model} rejects a seed, so its replies were asked for without one"
        return [finding("seed-rejected", message)] if "seed" in self._rejected else []

    def ask(self, requests: Sequence[Request], advance: Callable[[int], object]) -> list[Reply]:
        """Get one battery's replies, all of one model. Those kept earlier are not asked for."""
        distinct = {fingerprint(request): request for request in requests}
        try:
            replies = write_unless_cut_off(
                list(distinct), partial(self._ask_all, distinct, advance)
            )
        except ApiError as error:
            raise self._failure(error, requests) from None
        except MsmAbError as error:
            # The kept replies are cut off or of another model, and must not stop the next run too.
            if error.findings[0].code in ("replies-cut-off", "api-failed"):
                self.forget(requests)
            raise
        advance(len(requests) - len(distinct))
        if all(reply.filtered for reply in replies.values()):
            message = f"{self.lm.model}: a content filter rejected all {len(requests)} requests"
            fix = "Check the arm's messages, and the account's filter settings."
            raise refusal("api-failed", message, fix=fix)
        return [replies[fingerprint(request)] for request in requests]

    def forget(self, requests: Sequence[Request]) -> None:
        if self._kept:
            self._kept.forget(requests)

    def _ask_all(
        self, requests: dict[str, Request], advance: Callable[[int], object], names: Sequence[str]
    ) -> dict[str, Reply]:
        replies, stopping = {}, Event()
        with key_kept_out_of_log(self.lm), ThreadPoolExecutor(max(1, self.lm._concurrent)) as pool:
            try:
                asked = {pool.submit(self._get, requests[name], stopping): name for name in names}
                for future in as_completed(asked):
                    if reply := future.result():
                        self._check_model(reply)
                        replies[asked[future]] = reply
                        advance(1)
            finally:
                # After an error or Ctrl-C, the pool waits only for the requests under way.
                stopping.set()
        return replies

    def _check_model(self, reply: Reply) -> None:
        self.served_model = self.served_model or reply.model
        if reply.model not in (None, self.served_model):
            raise refusal(
                "api-failed",
                f"the server answered as {self.served_model}, and then as {reply.model}",
                fix="Name one exact version of the model, or run it again for the new one alone.",
            )

    def _get(self, request: Request, stopping: Event) -> Reply | None:
        """Ask until there is a reply, and keep it. There is none if the work is stopping."""
        if self._kept and (kept := self._kept.get(request)):
            return kept
        failures, waited = 0, 0.0
        while not stopping.is_set():
            optional = {"seed", *_NEUTRAL} - self._rejected
            try:
                reply = self._send(request)
            except ApiError as error:
                if error.is_filter:
                    return FILTERED
                waited += error.retry_after
                if rejected := error.find_rejected(optional):
                    self._rejected |= rejected
                    continue
                # To be told when to come back is no failure.
                failures += not error.retry_after
                is_spent = failures >= self.lm.max_retries or waited > _LONGEST_WAIT_AS_TOLD_SECONDS
                if error.is_lasting or is_spent:
                    stopping.set()
                    raise
                stopping.wait(error.retry_after or min(2 ** (failures - 1), _LONGEST_WAIT_SECONDS))
            else:
                # A filter's verdict is not kept, since the user may change the filter and go on.
                if self._kept and not reply.filtered:
                    self._kept.add(request, reply)
                return reply
        return None

    def _send(self, request: Request) -> Reply:
        lm, (prompt, settings) = self.lm, request
        try:
            if lm.tokenized_requests:
                prompt = lm.tok_encode(prompt, add_special_tokens=lm.add_bos_token)
            reply = reply_in(lm.model_call([prompt], generate=True, gen_kwargs=dict(settings)))
        except (ApiError, MsmAbError):
            raise
        except Exception as error:
            response = getattr(error, "response", None)
            said = getattr(response, "text", None) or cause(error)
            status = getattr(response, "status_code", None)
            raise ApiError(status, said, _read_retry_after(response)) from error
        if marker := getattr(lm, "think_end_token", None):
            return reply._replace(text=reply.text.split(marker)[-1].lstrip())
        return reply

    def _create_payload(self, messages: Any, *, gen_kwargs: Any = None, **options: Any) -> Any:
        """Have the client make its request, and hold that to the settings that were asked."""
        asked = dict(gen_kwargs or {})
        seed, temperature = asked.pop("reply_seed", None), asked.get("temperature")
        payload = type(self.lm)._create_payload(self.lm, messages, gen_kwargs=asked, **options)
        if seed is None:  # The request belongs to a task that is not ours.
            return payload
        # The client sends the temperature 1 to any model with a "5" or an "o1" in its name.
        payload["temperature"] = temperature
        optional = dict(_NEUTRAL)
        if payload.pop("seed", None) is not None:
            optional["seed"] = mixed_seed(seed, messages)
        payload = {k: v for k, v in optional.items() if k not in self._rejected} | payload
        # `transformers serve` rejects an empty list of stops, and Anthropic a list that holds null.
        # With null in gen_kwargs, the user leaves a field out.
        return {name: value for name, value in payload.items() if value not in (None, [], [None])}

    def _failure(self, error: ApiError, requests: Sequence[Request]) -> MsmAbError:
        status = f"status {error.status}: " if error.status else ""
        message = f"{self.lm.model}: {status}{excerpt(_without_key(error.said, self.lm), 400)}"
        if self._kept and (count := len(list(filter(None, map(self._kept.get, requests))))):
            message += (
                f"; {count} of the battery's {len(requests)} replies are kept in "
                f"{self._kept.folder}, and the same command asks only for the rest"
            )
        return refusal("api-failed", message, fix=error.fix)


def _read_retry_after(response: Any) -> float:
    """The header gives seconds or a date. An error may have no response, or a malformed header."""
    with suppress(AttributeError, InvalidHeader):
        return Retry().get_retry_after(response) or 0
    return 0


def _without_key(text: str, lm: Any) -> str:
    with suppress(ValueError, AttributeError):  # Back ends raise these if they have no key.
        return text.replace(lm.api_key, "<redacted>") if lm.api_key else text
    return text


def key_kept_out_of_log(lm: Any) -> AbstractContextManager[None]:
    """The harness logs a server's complaints, which may repeat the key."""
    return rewriting_log("lm_eval.models.api_models", lambda text: _without_key(text, lm))
