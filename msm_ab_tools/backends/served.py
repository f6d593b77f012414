"""The back end for a model on vLLM or Tinker, which checks the server before and after scoring."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from math import log
from multiprocessing import TimeoutError as NoAnswer
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

from pydantic import PositiveFloat, PositiveInt

from msm_ab_tools.backends import server_checks
from msm_ab_tools.backends.protocol import Advance, PromptScore
from msm_ab_tools.backends.server_checks import LabelLogprobs
from msm_ab_tools.core.findings import Finding, MsmAbError, join_first_few, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.options import Options
from msm_ab_tools.io.files import explain_write_errors
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ONE_PASS, ModelInfo, ServerCheck

T = TypeVar("T")

_TOKENIZER_ARGUMENTS = (
    "tokenizer",
    "revision",
    "add_bos_token",
    "cache_dir",
    "token",
    "trust_remote_code",
)
_TRY_AGAIN = (
    "Check the address, the key and any credit, or raise timeout in the model's arguments. Then "
    "give the same command again: it asks only for the scores that have not arrived."
)


class ServedModel(Protocol):
    """A client for one model on a server, with or without an adapter. Any method may raise."""

    backend: str
    """The name of this kind of server in a stored record, such as "tinker"."""

    def verify_model_identity(self, prompt: Prompt) -> None:
        """Refuse unless the server has this model, with the expected base model and tokenizer."""

    def score_both_labels(self, prompt: Prompt) -> LabelLogprobs:
        """Return both labels' log-probabilities from one request. Not every server supports it."""

    def score_last_token(self, token_ids: Sequence[int]) -> float:
        """Return the log-probability of the last token, given the tokens before it."""


class ConcurrencyAndTimeout(Options):
    num_concurrent: PositiveInt = 16
    timeout: PositiveFloat = 300
    """The seconds to wait for the next response, including the client's own retries."""


def read_concurrency_and_timeout(arguments: Mapping[str, Any]) -> ConcurrencyAndTimeout:
    """Read num_concurrent and timeout, and refuse arguments that a server ignores, like dtype."""
    known = *ConcurrencyAndTimeout.model_fields, *_TOKENIZER_ARGUMENTS
    if others := sorted(arguments.keys() - known):
        fix = f"Set that where the server is started. These apply here: {', '.join(known)}."
        raise refusal("bad-option", f"a served model takes no {join_first_few(others)}", fix=fix)
    return ConcurrencyAndTimeout.from_arguments(
        {name: arguments.get(name) for name in ConcurrencyAndTimeout.model_fields}
    )


def query_server_concurrently(
    model_name: str, send: Callable[[Any], T], requests: Sequence[Any], arguments: Mapping[str, Any]
) -> Iterator[T]:
    """Call `send` on several requests at a time, and yield the results in the requests' order.

    A client may retry for hours, so this uses a ThreadPool, whose threads can be abandoned after a
    timeout. Those of a ThreadPoolExecutor cannot.
    """
    limits = read_concurrency_and_timeout(arguments)
    with ThreadPool(limits.num_concurrent) as pool:
        answers = pool.imap(send, requests)
        try:
            for _ in requests:
                yield answers.next(limits.timeout)
        except MsmAbError:
            raise
        except NoAnswer:
            message = f"no answer came in {limits.timeout:g} seconds"
            raise refusal("api-failed", message, model_name, fix=_TRY_AGAIN) from None
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            # A server's error message may contain the API key, so the key is redacted.
            for key in filter(None, map(os.environ.get, ("TINKER_API_KEY", "VLLM_API_KEY"))):
                message = message.replace(key, "<redacted>")
            raise refusal("api-failed", message[:500], model_name, fix=_TRY_AGAIN) from None


@dataclass(eq=False)
class ServedBackend:
    name: str
    model: ServedModel
    fixed_prompts: list[Prompt]
    arguments: Mapping[str, Any] = field(repr=False)
    cache_file: Path
    """The file that caches each score from its arrival until it is in a results file."""
    base: "ServedBackend | None"
    check: ServerCheck = field(init=False)
    _scores_both_labels_at_once: bool = True

    def check_server(self, prompt: Prompt, stored_check: ServerCheck | None) -> None:
        """Check that the server has this model, scores repeatably, and applies any adapter.

        For an adapter, call this on the base model's back end first. `stored_check` is what this
        check saved with the model's earlier results, if any, and the scores must still match it.
        """
        name = self.name
        list(
            query_server_concurrently(
                name, self.model.verify_model_identity, [prompt], self.arguments
            )
        )
        first = self._score_server_check_prompts(without_speedups=True)
        try:
            check = server_checks.measure_scoring_noise(
                name, first, self._score_server_check_prompts()
            )
        except MsmAbError:
            # An older server cannot score both labels in one request, so use one for each label.
            self._scores_both_labels_at_once = False
            check = server_checks.measure_scoring_noise(
                name, first, self._score_server_check_prompts()
            )
        if self.base:
            server_checks.require_adapter_applied(name, check, self.base.check.logprobs)
        first_seen = stored_check or check
        check.require_same_weights(first_seen, name)
        # A served model is identified by its scores on a few test prompts. The earliest such scores
        # are kept for comparison, because a slow drift could pass as noise if each check were
        # compared only with the one before.
        self.check = replace(first_seen, noise=max(check.noise, first_seen.noise))

    def score(
        self, prompts: Sequence[Prompt], report_progress: Advance, without_speedups: bool = False
    ) -> dict[Prompt, PromptScore]:
        cached = dict(self._read_cached_scores())

        def score_and_cache(prompt: Prompt) -> LabelLogprobs:
            request = fingerprint([prompt, without_speedups])
            if request in cached:
                return cached[request]
            pair = self._score_prompt(prompt, without_speedups)
            server_checks.require_valid_logprobs(self.name, pair, self.check)
            with explain_write_errors(self.cache_file), self.cache_file.open("a") as file:
                # Each cache entry starts with a line break, so that it is not joined to a line that
                # a crash left unfinished.
                file.write("\n" + json.dumps([request, pair, self.check.logprobs]))
            return pair

        scores, pairs = (
            {},
            query_server_concurrently(self.name, score_and_cache, prompts, self.arguments),
        )
        for prompt, pair in zip(prompts, pairs, strict=True):
            # The server does not report the likeliest token, so a label is marked as the likeliest
            # only if it has over half of the probability.
            scores[prompt] = PromptScore(list(pair), [value > log(0.5) for value in pair], [])
            report_progress(1)
        if not self.check.matches_within_noise(tuple(chain(*self._score_server_check_prompts()))):
            self.clear_disk_cache()
            raise refusal("server-changed", "the model changed while it was scored", self.name)
        return scores

    def generate(self, *_: Any, **__: Any) -> NoReturn:
        raise AssertionError("MsmabRunSettings refuses written answers on a server.")

    def clear_disk_cache(self) -> None:
        self.cache_file.unlink(missing_ok=True)

    def complete_model_info(
        self, info: ModelInfo, generated_text: bool
    ) -> tuple[ModelInfo, list[Finding]]:
        strategy = ONE_PASS if self._scores_both_labels_at_once else "two_passes"
        return replace(info, server=self.check, strategy=strategy), []

    def _score_prompt(self, prompt: Prompt, without_speedups: bool) -> LabelLogprobs:
        if self._scores_both_labels_at_once and not without_speedups:
            return self.model.score_both_labels(prompt)
        return [
            self.model.score_last_token([*prompt.token_ids, label]) for label in prompt.letter_ids
        ]

    def _score_server_check_prompts(self, without_speedups: bool = False) -> list[LabelLogprobs]:
        score = partial(self._score_prompt, without_speedups=without_speedups)
        return list(query_server_concurrently(self.name, score, self.fixed_prompts, self.arguments))

    def _read_cached_scores(self) -> Iterator[tuple[str, LabelLogprobs]]:
        """Yield the cached scores that came from the weights now served. Skip damaged lines."""
        with suppress(FileNotFoundError):
            for line in self.cache_file.read_bytes().splitlines():
                with suppress(ValueError):
                    request, pair, fixed_prompt_logprobs = json.loads(line)
                    if self.check.matches_within_noise(fixed_prompt_logprobs):
                        yield request, pair
