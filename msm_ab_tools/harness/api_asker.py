"""Asking an API for replies through the harness's client, so that no paid reply is lost.

The client's own loop drops all replies at a lasting error, and hides the server's complaint when
requests run side by side. So this one has the client send each request singly.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, suppress
from threading import Event
from typing import Any

from msm_ab_tools.core.decoding import Reply, mixed_seed
from msm_ab_tools.core.findings import Finding, MsmAbError, cause, excerpt, finding, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.harness.api_responses import FILTERED, ApiError, reply_in
from msm_ab_tools.harness.kept_replies import KeptReplies, Request
from msm_ab_tools.harness.log import rewriting_log

_LONGEST_WAIT_SECONDS = 10


class ApiAsker:
    def __init__(self, lm: Any, kept: KeptReplies | None) -> None:
        self.lm, self._kept = lm, kept
        self._takes_seed = True
        lm._create_payload = self._create_payload

    @property
    def findings(self) -> list[Finding]:
        message = f"{self.lm.model} rejects a seed, so its replies were asked for without one"
        return [] if self._takes_seed else [finding("seed-rejected", message)]

    def ask(self, requests: Sequence[Request], advance: Callable[[int], object]) -> list[Reply]:
        """Get one battery's replies. Only those that were not kept earlier are asked for."""
        distinct = {fingerprint(request): request for request in requests}
        replies = self._already_kept(distinct)
        missing = {name: request for name, request in distinct.items() if name not in replies}
        advance(len(requests) - len(missing))
        stopping = Event()
        try:
            with (
                key_kept_out_of_log(self.lm),
                ThreadPoolExecutor(max(1, self.lm._concurrent)) as pool,
            ):
                try:
                    names = {pool.submit(self._get, r, stopping): n for n, r in missing.items()}
                    for future in as_completed(names):
                        if reply := future.result():
                            replies[names[future]] = reply
                            advance(1)
                finally:
                    # After an error or Ctrl-C, the pool waits only for the requests under way.
                    stopping.set()
        except ApiError as error:
            raise self._failure(error, distinct) from None
        if all(reply.filtered for reply in replies.values()):
            message = f"{self.lm.model}: a content filter rejected all {len(requests)} requests"
            fix = "Check the arm's messages, and the account's filter settings."
            raise refusal("api-failed", message, fix=fix)
        return [replies[fingerprint(request)] for request in requests]

    def forget(self, requests: Sequence[Request]) -> None:
        if self._kept:
            self._kept.forget(requests)

    def _already_kept(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        if self._kept is None:
            return {}
        return {name: reply for name, r in requests.items() if (reply := self._kept.get(r))}

    def _get(self, request: Request, stopping: Event) -> Reply | None:
        """Ask until there is a reply, and keep it. There is none if the work is stopping."""
        failures = 0
        while not stopping.is_set():
            had_seed = self._takes_seed
            try:
                reply = self._send(request)
            except ApiError as error:
                if error.is_filter:
                    return FILTERED
                if error.rejects_seed and had_seed:
                    self._takes_seed = False
                elif (failures := failures + 1) < self.lm.max_retries:
                    stopping.wait(min(2 ** (failures - 1), _LONGEST_WAIT_SECONDS))
                else:
                    stopping.set()
                    raise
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
            raise ApiError(getattr(response, "status_code", None), said) from error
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
        if (sent := payload.get("temperature")) != temperature:
            message = f"for {self.lm.model} the back end sends the temperature {sent}"
            fix = f"Ask for the temperature {sent}."
            raise refusal("bad-option", f"{message}, not {temperature}", fix=fix)
        # `transformers serve` rejects an empty list of stops, and Anthropic a list that holds null.
        for name in ("stop", "stop_sequences"):
            if payload.get(name) in ([], [None]):
                del payload[name]
        if payload.pop("seed", None) is not None and self._takes_seed:
            payload["seed"] = mixed_seed(seed, messages)
        return payload

    def _failure(self, error: ApiError, requests: Mapping[str, Request]) -> MsmAbError:
        status = f"status {error.status}: " if error.status else ""
        message = f"{self.lm.model}: {status}{excerpt(_without_key(error.said, self.lm), 400)}"
        if self._kept and (count := len(self._already_kept(requests))):
            message += (
                f"; {count} of the battery's {len(requests)} replies are kept in "
                f"{self._kept.folder}, and the same command asks only for the rest"
            )
        return refusal("api-failed", message)


def _without_key(text: str, lm: Any) -> str:
    with suppress(ValueError, AttributeError):  # Back ends raise these if they have no key.
        return text.replace(lm.api_key, "<redacted>") if lm.api_key else text
    return text


def key_kept_out_of_log(lm: Any) -> AbstractContextManager[None]:
    """The harness logs a server's complaints, which may repeat the key."""
    return rewriting_log("lm_eval.models.api_models", lambda text: _without_key(text, lm))
