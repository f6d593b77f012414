"""Scores prompts with the fastest strategy that agrees with a plain forward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch
from accelerate.utils.memory import clear_device_cache

from msm_ab_tools.core.findings import Finding, MsmAbError, finding, refusal, summarise_error
from msm_ab_tools.scoring.adapters.quantised import prevent_4_bit_repacking
from msm_ab_tools.scoring.device_and_dtype import get_input_device
from msm_ab_tools.scoring.fast.batching import TOKENS_PER_PASS_ON_CPU, TOKENS_PER_PASS_ON_GPU
from msm_ab_tools.scoring.fast.caches import SharedPrefix
from msm_ab_tools.scoring.fast.length_limits import find_longest_batchable_length
from msm_ab_tools.scoring.fast.prefixes import Tokens
from msm_ab_tools.scoring.fast.proof import TinyModelCheck
from msm_ab_tools.scoring.fast.self_check import Scores, TokensByPrompt, compare_with_plain_passes
from msm_ab_tools.scoring.fast.strategies import (
    LONG_INPUT,
    PREFIX_SHARING_STRATEGIES,
    Strategy,
    list_candidate_strategies,
    one_at_a_time,
    prefix_tree,
    unbatched,
)
from msm_ab_tools.scoring.hooks import find_foreign_code
from msm_ab_tools.scoring.memory import is_out_of_memory
from msm_ab_tools.scoring.next_token import read_next_token_scores
from msm_ab_tools.scoring.precision import find_working_precision
from msm_ab_tools.scoring.training import agree_on_reason_to_reject_strategy

TOLERANCES = {torch.float32: 2e-4, torch.float64: 2e-4, torch.float16: 0.1, torch.bfloat16: 0.5}
"""How far a fast score may be from a plain forward pass's, in nats.

In half precision, even plain passes differ this much when the batch's shape changes.
"""

Advance = Callable[[int], object]
"""A progress callback, which is told how many more prompts or replies are done."""


class Scorer:
    """Scores prompts on one model.

    It remembers which strategies failed, and how many tokens fit into memory in one forward pass.
    """

    def __init__(
        self, model: Any, max_prompts: int | None = None, autocast: torch.dtype | None = None
    ) -> None:
        self.findings: list[Finding] = []
        self.strategy: Strategy | None = None
        self._last_scored_by: str | None = None
        self.last_replied_by: str | None = None
        self._model = model
        self.max_prompts = max_prompts
        self._autocast = autocast
        self._dropped: set[Strategy] = set()
        on_cpu = get_input_device(model).type == "cpu"
        self._tokens_per_pass = TOKENS_PER_PASS_ON_CPU if on_cpu else TOKENS_PER_PASS_ON_GPU

    def score(
        self, tokens_by_prompt: TokensByPrompt, advance: Advance = lambda count: None
    ) -> Scores:
        """Return the log-probability of each requested next token after each prompt."""
        if not tokens_by_prompt:
            return {}
        self._refuse_tokens_outside_vocabulary(tokens_by_prompt)
        if self.max_prompts:
            most_tokens = self.max_prompts * max(map(len, tokens_by_prompt))
            self._tokens_per_pass = min(self._tokens_per_pass, most_tokens)
        limit = find_longest_batchable_length(self._model)
        within = {
            prompt: tokens for prompt, tokens in tokens_by_prompt.items() if len(prompt) <= limit
        }
        past = {
            prompt: tokens for prompt, tokens in tokens_by_prompt.items() if len(prompt) > limit
        }
        if past:
            self.add_length_limit_finding(limit)
        scores: Scores = {}
        names = set()
        with self.use_inference_settings():
            for part, candidates in ((past, []), (within, list_candidate_strategies(self._model))):
                if part:
                    self.strategy, found = self._score_with_fastest_safe_strategy(
                        part, candidates, advance
                    )
                    scores |= found
                    names.add(self.strategy.__name__)
        self._last_scored_by = ", ".join(sorted(names))
        return scores

    def score_with_plain_passes(
        self, tokens_by_prompt: TokensByPrompt, advance: Advance = lambda count: None
    ) -> Scores:
        """Return the requested tokens' log-probabilities, from one plain pass for each prompt."""
        self._refuse_tokens_outside_vocabulary(tokens_by_prompt)
        with self.use_inference_settings():
            return self._run_strategy(one_at_a_time, tokens_by_prompt, advance)

    @contextmanager
    def use_inference_settings(self) -> Iterator[None]:
        device = get_input_device(self._model).type
        autocast = torch.autocast(device, self._autocast, self._autocast is not None)
        with torch.no_grad(), autocast, prevent_4_bit_repacking(self._model):
            yield

    def name_last_used_strategies(self, of_replies: bool) -> str | None:
        """Name the strategies that produced the latest replies, or the latest scores.

        Two may be named, since prompts that are too long to batch are run by an unbatched strategy.
        """
        return self.last_replied_by if of_replies else self._last_scored_by

    def has_foreign_code(self) -> bool:
        """Return whether the forward pass runs third-party code, such as a steering hook.

        Batching could change what such code does. So if there is any, a finding is added, which
        says that each prompt gets a forward pass of its own.
        """
        if code := agree_on_reason_to_reject_strategy(self._model, find_foreign_code(self._model)):
            fix = "Nothing to fix: the scores include its effect. Without it, scoring is faster."
            self._add_finding("slow-path", f"{code}, so each prompt has a pass of its own", fix)
        return bool(code)

    def add_length_limit_finding(self, limit: int) -> None:
        message = f"a batch would change inputs of over {limit} tokens, so they run alone"
        fix = "Nothing to fix: each has a pass of its own, which is exact and slower."
        self._add_finding("slow-path", message, fix)

    def select_safe_strategies(
        self, candidates: Sequence[Strategy], prompts: Sequence[Tokens]
    ) -> Iterator[Strategy]:
        """Yield the candidate strategies that match plain passes on a tiny random model.

        `prompts` must be sorted. A strategy that fails is reported in a finding, except for
        `prefix_tree`, which is expected to fail on many architectures.
        """
        if not candidates:
            return
        is_half = self._get_tolerance_in_nats() > TOLERANCES[torch.float32]
        check = TinyModelCheck(self._model, prompts, self._tokens_per_pass, is_half)
        for strategy in candidates:
            if not (
                objection := agree_on_reason_to_reject_strategy(
                    self._model, check.find_why_unsafe(strategy)
                )
            ):
                yield strategy
            # `prefix_tree` is expected to fail on sliding-window and recurrent layers. That needs
            # no finding, because `forked_cache` saves the same work.
            elif strategy is not prefix_tree:
                self._add_finding("slow-path", f"{self._describe_strategy(strategy)} {objection}")

    def _score_with_fastest_safe_strategy(
        self, tokens_by_prompt: TokensByPrompt, candidates: Sequence[Strategy], advance: Advance
    ) -> tuple[Strategy, Scores]:
        if not self.has_foreign_code():
            # The last resort, the `unbatched` strategy, skips the test on a tiny model, because it
            # has no padding, mask or cache to get wrong.
            for strategy in chain(
                self.select_safe_strategies(candidates, sorted(tokens_by_prompt)), [unbatched]
            ):
                if scores := self._score_and_check_against_plain_passes(
                    strategy, tokens_by_prompt, advance
                ):
                    return strategy, scores
        return one_at_a_time, self._run_strategy(one_at_a_time, tokens_by_prompt, advance)

    def _describe_strategy(self, strategy: Strategy) -> str:
        return f"{strategy.__name__} on {self._model.config.model_type}"

    def _get_tolerance_in_nats(self) -> float:
        precision = find_working_precision(self._model, self._autocast)
        return TOLERANCES.get(precision, max(TOLERANCES.values()))

    def _add_finding(self, code: str, message: str, fix: str | None = None) -> None:
        if (item := finding(code, message, fix=fix)) not in self.findings:
            self.findings.append(item)

    def _score_and_check_against_plain_passes(
        self, strategy: Strategy, tokens_by_prompt: TokensByPrompt, advance: Advance
    ) -> Scores | None:
        if strategy in self._dropped:
            return None
        done: list[int] = []

        def count_scored_prompts(prompts: int) -> None:
            done.append(prompts)
            advance(prompts)

        try:
            # A long prefix that all prompts share is cached here, so that the comparison with plain
            # forward passes need not compute it again.
            shared = SharedPrefix(self._model, sorted(tokens_by_prompt))
            long_prefix = (
                shared
                if strategy in PREFIX_SHARING_STRATEGIES and len(shared) > LONG_INPUT
                else None
            )
            scores = self._run_strategy(
                partial(strategy, shared_prefix=long_prefix) if long_prefix else strategy,
                tokens_by_prompt,
                count_scored_prompts,
            )
            problem = compare_with_plain_passes(
                self._model, scores, self._run_strategy, self._get_tolerance_in_nats(), long_prefix
            )
        except MsmAbError:
            raise
        except Exception as error:  # If the model is at fault, the plain pass raises it again.
            problem = f"failed ({summarise_error(error)})"
        if (problem := agree_on_reason_to_reject_strategy(self._model, problem)) is None:
            return scores
        advance(-sum(done))
        self._dropped.add(strategy)
        self._add_finding("fast-path-fallback", f"{self._describe_strategy(strategy)} {problem}")
        return None

    def _run_strategy(
        self,
        strategy: Strategy,
        tokens_by_prompt: TokensByPrompt,
        advance: Advance = lambda count: None,
    ) -> Scores:
        scores: Scores = {}

        def score_remaining_prompts(remaining: list[Tokens]) -> None:
            for prompts, logprobs in strategy(self._model, remaining, self._tokens_per_pass):
                rows = read_next_token_scores(
                    logprobs, [tokens_by_prompt[prompt] for prompt in prompts]
                )
                scores.update(zip(prompts, rows, strict=True))
                advance(len(prompts))

        while remaining := sorted(tokens_by_prompt.keys() - scores.keys()):
            budget = self._tokens_per_pass
            if not run_if_memory_allows(
                partial(score_remaining_prompts, remaining), can_shrink=budget > 1
            ):
                self._tokens_per_pass = budget // 2 if budget > len(remaining[0]) else 1
        return scores

    def _refuse_tokens_outside_vocabulary(self, tokens_by_prompt: TokensByPrompt) -> None:
        size = getattr(self._model.config.get_text_config(), "vocab_size", None)
        highest = max(
            (max((*prompt, *tokens)) for prompt, tokens in tokens_by_prompt.items()), default=0
        )
        if size and highest >= size:
            message = f"a prompt holds the token id {highest}, and the model has {size} tokens"
            raise refusal("prompt-invalid", message, fix="Use the model's own tokenizer.")


def run_if_memory_allows(work: Callable[[], object], *, can_shrink: bool) -> bool:
    """Call `work`. Return False if memory ran out, so that the caller can try a smaller batch."""
    try:
        work()
        return True
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if not can_shrink:
            raise refusal("out-of-memory", summarise_error(error)) from error
    # Memory is freed only here, because inside the except block the traceback still holds the
    # batch's tensors.
    clear_device_cache(garbage_collection=True)
    return False
