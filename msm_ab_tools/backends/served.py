"""The back end for a model on a server, which is checked before it scores and afterwards."""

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
from msm_ab_tools.backends.server_checks import Pair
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
    """One model, with or without an adapter, on one kind of server. Any method may raise."""

    backend: str
    """What a record calls this kind of server."""

    def connect(self, prompt: Prompt) -> None:
        """Refuse unless the server has this model, on the base and with the tokens we expect."""

    def score_labels(self, prompt: Prompt) -> Pair:
        """Score both labels in one pass, which not every server can."""

    def score_last(self, token_ids: Sequence[int]) -> float:
        """The log-probability of the last token."""


class Limits(Options):
    num_concurrent: PositiveInt = 16
    timeout: PositiveFloat = 300
    """The seconds to wait for the next answer, through all of a client's own retries."""


def read_limits(arguments: Mapping[str, Any]) -> Limits:
    """Refuse the model arguments that would have no effect, such as dtype."""
    known = *Limits.model_fields, *_TOKENIZER_ARGUMENTS
    if others := sorted(arguments.keys() - known):
        fix = f"Set that where the server is started. These apply here: {', '.join(known)}."
        raise refusal("bad-option", f"a served model takes no {join_first_few(others)}", fix=fix)
    return Limits.from_arguments({name: arguments.get(name) for name in Limits.model_fields})


def ask_all(
    name: str, ask: Callable[[Any], T], questions: Sequence[Any], arguments: Mapping[str, Any]
) -> Iterator[T]:
    """Ask several at a time, and yield the answers in order.

    A client may retry for hours. The threads of this pool, unlike an executor's, can be abandoned.
    """
    limits = read_limits(arguments)
    with ThreadPool(limits.num_concurrent) as pool:
        answers = pool.imap(ask, questions)
        try:
            for _ in questions:
                yield answers.next(limits.timeout)
        except MsmAbError:
            raise
        except NoAnswer:
            message = f"no answer came in {limits.timeout:g} seconds"
            raise refusal("api-failed", message, name, fix=_TRY_AGAIN) from None
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            # A server's complaint may repeat the key.
            for key in filter(None, map(os.environ.get, ("TINKER_API_KEY", "VLLM_API_KEY"))):
                message = message.replace(key, "<redacted>")
            raise refusal("api-failed", message[:500], name, fix=_TRY_AGAIN) from None


@dataclass(eq=False)
class ServedBackend:
    name: str
    model: ServedModel
    probes: list[Prompt]
    arguments: Mapping[str, Any] = field(repr=False)
    kept_file: Path
    """It has each score from its arrival until it is part of a stored result."""
    base: "ServedBackend | None"
    check: ServerCheck = field(init=False)
    _in_one_pass: bool = True

    def open(self, prompt: Prompt, stored: ServerCheck | None) -> None:
        """Check the server, once its base is open. `stored` is what earlier results recorded."""
        name = self.name
        list(ask_all(name, self.model.connect, [prompt], self.arguments))
        first = self._score_probes(plainly=True)
        try:
            check = server_checks.measure_noise(name, first, self._score_probes())
        except MsmAbError:
            # An older server ignores or rejects the request for both labels.
            self._in_one_pass = False
            check = server_checks.measure_noise(name, first, self._score_probes())
        if self.base:
            server_checks.require_adapter_applied(name, check, self.base.check.logprobs)
        first_seen = stored or check
        check.require_same_weights(first_seen, name)
        # All results of one model hold the same scores of the probes, so it cannot drift by steps.
        self.check = replace(first_seen, noise=max(check.noise, first_seen.noise))

    def score(
        self, prompts: Sequence[Prompt], advance: Advance, plainly: bool = False
    ) -> dict[Prompt, PromptScore]:
        kept = dict(self._read_kept())

        def score_and_keep(prompt: Prompt) -> Pair:
            request = fingerprint([prompt, plainly])
            if request in kept:
                return kept[request]
            pair = self._score_one(prompt, plainly)
            server_checks.require_logprobs(self.name, pair, self.check)
            with explain_write_errors(self.kept_file), self.kept_file.open("a") as file:
                # The line break comes first, in case a kill has cut the last line off.
                file.write("\n" + json.dumps([request, pair, self.check.logprobs]))
            return pair

        scores, pairs = {}, ask_all(self.name, score_and_keep, prompts, self.arguments)
        for prompt, pair in zip(prompts, pairs, strict=True):
            # We do not learn the likeliest token, unless a label has over half the probability.
            scores[prompt] = PromptScore(list(pair), [value > log(0.5) for value in pair], [])
            advance(1)
        if not self.check.matches(tuple(chain(*self._score_probes()))):
            self.forget_kept()
            raise refusal("server-changed", "the model changed while it was scored", self.name)
        return scores

    def generate(self, *_: Any, **__: Any) -> NoReturn:
        raise AssertionError("Settings refuses written answers on a server.")

    def forget_kept(self) -> None:
        self.kept_file.unlink(missing_ok=True)

    def describe(self, info: ModelInfo, of_replies: bool) -> tuple[ModelInfo, list[Finding]]:
        strategy = ONE_PASS if self._in_one_pass else "two_passes"
        return replace(info, server=self.check, strategy=strategy), []

    def _score_one(self, prompt: Prompt, plainly: bool) -> Pair:
        if self._in_one_pass and not plainly:
            return self.model.score_labels(prompt)
        return [self.model.score_last([*prompt.token_ids, label]) for label in prompt.letter_ids]

    def _score_probes(self, plainly: bool = False) -> list[Pair]:
        score = partial(self._score_one, plainly=plainly)
        return list(ask_all(self.name, score, self.probes, self.arguments))

    def _read_kept(self) -> Iterator[tuple[str, Pair]]:
        """Only the scores of the weights that are served now. A damaged line is asked for again."""
        with suppress(FileNotFoundError):
            for line in self.kept_file.read_bytes().splitlines():
                with suppress(ValueError):
                    request, pair, of_probes = json.loads(line)
                    if self.check.matches(of_probes):
                        yield request, pair
