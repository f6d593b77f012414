"""Checks a few of a fast strategy's scores against plain forward passes of the user's model."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from msm_ab_tools.scoring.fast.caches import SharedPrefix
from msm_ab_tools.scoring.fast.prefixes import Tokens, count_shared_prefix_tokens
from msm_ab_tools.scoring.fast.strategies import Strategy, one_at_a_time
from msm_ab_tools.scoring.next_token import NextTokenScores

TokensByPrompt = Mapping[Tokens, Collection[int]]
"""For each prompt, the ids of the next tokens to score."""
Scores = dict[Tokens, NextTokenScores]

_KEPT_PER_END = 32


def compare_with_plain_passes(
    model: Any,
    scores: Scores,
    run_strategy: Callable[[Strategy, TokensByPrompt], Scores],
    tolerance: float,
    long_shared_prefix: SharedPrefix | None,
) -> str | None:
    """Say how far the scores are from plain passes, or return None if within the tolerance."""
    # All forward passes run before the first comparison, because a sharded model would hang if one
    # of its processes returned early.
    for actual, plain in list(
        _pair_fast_and_plain_scores(model, scores, run_strategy, long_shared_prefix)
    ):
        for prompt, score in plain.items():
            for token, expected in score.logprobs.items():
                value = actual[prompt].logprobs[token]
                if value != expected and not abs(value - expected) <= tolerance:
                    return f"was {abs(value - expected):.2g} nats off; the tolerance is {tolerance}"
    return None


def _pair_fast_and_plain_scores(
    model: Any,
    scores: Scores,
    run_strategy: Callable[[Strategy, TokensByPrompt], Scores],
    long_shared_prefix: SharedPrefix | None,
) -> Iterator[tuple[Scores, Scores]]:
    """Yield pairs of fast and plain scores, for up to three prompts that are likely to show a bug.

    A long shared prefix is too costly to run again, so it gives two pairs. First, the fast scores
    must equal plain passes that continue from its cache. Second, with the prefix's middle cut out,
    continuing from a cache must equal a plain pass of the whole prompt.
    """
    longest = max(scores, key=len)
    # One prompt to check is the one with the longest prefix in common with the prompt scored before
    # it, since its score relies most on reused computation.
    _, sharing = max(pairwise(scores), key=count_shared_prefix_tokens, default=(None, longest))
    probes = {longest, sharing, next(reversed(scores))}
    wanted = {probe: scores[probe].logprobs.keys() for probe in probes}
    yield scores, run_strategy(partial(one_at_a_time, shared_prefix=long_shared_prefix), wanted)
    if long_shared_prefix:
        opening = (
            long_shared_prefix.tokens[:_KEPT_PER_END] + long_shared_prefix.tokens[-_KEPT_PER_END:]
        )
        short = opening + longest[len(long_shared_prefix) :]
        shortened_prefix = SharedPrefix(model, [short[: len(opening) + 1]])
        # The shortened prefix is cached in two forward passes, because the full prefix is also
        # cached piece by piece, and the check has to cover that.
        shortened_prefix.compute_kv_cache(token_budget=_KEPT_PER_END)
        tokens = {short: {*wanted[longest], *(token for token, _ in scores[longest].top)}}
        yield (
            run_strategy(partial(one_at_a_time, shared_prefix=shortened_prefix), tokens),
            run_strategy(one_at_a_time, tokens),
        )
