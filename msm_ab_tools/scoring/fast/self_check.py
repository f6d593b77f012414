"""Checks a few of a fast strategy's scores against plain forward passes of the user's model."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from msm_ab_tools.scoring.fast.caches import Root
from msm_ab_tools.scoring.fast.prefixes import Tokens, shared_length
from msm_ab_tools.scoring.fast.strategies import Strategy, one_at_a_time
from msm_ab_tools.scoring.next_token import NextToken

Wanted = Mapping[Tokens, Collection[int]]
"""For each prompt, the ids of the next tokens to score."""
Scores = dict[Tokens, NextToken]

_KEPT_PER_END = 32


def disagreement(
    model: Any,
    scores: Scores,
    run: Callable[[Strategy, Wanted], Scores],
    tolerance: float,
    long_root: Root | None,
) -> str | None:
    """Say how far the scores are from plain passes, or return None if within the tolerance."""
    # All forward passes run before the first comparison, because a sharded model would hang if one
    # of its processes returned early.
    for actual, plain in list(_comparisons(model, scores, run, long_root)):
        for prompt, score in plain.items():
            for token, expected in score.logprobs.items():
                value = actual[prompt].logprobs[token]
                if value != expected and not abs(value - expected) <= tolerance:
                    return f"was {abs(value - expected):.2g} nats off; the tolerance is {tolerance}"
    return None


def _comparisons(
    model: Any, scores: Scores, run: Callable[[Strategy, Wanted], Scores], long_root: Root | None
) -> Iterator[tuple[Scores, Scores]]:
    """Yield pairs of fast and plain scores, for up to three prompts that are likely to show a bug.

    A long shared prefix is too costly to run again, so it gives two pairs. First, the fast scores
    must equal plain passes that continue from its cache. Second, with the prefix's middle cut out,
    continuing from a cache must equal a plain pass of the whole prompt.
    """
    longest = max(scores, key=len)
    # The prompt that shares most tokens with its neighbour is checked, since it relies most on
    # reused computation.
    _, sharing = max(pairwise(scores), key=shared_length, default=(None, longest))
    probes = {longest, sharing, next(reversed(scores))}
    wanted = {probe: scores[probe].logprobs.keys() for probe in probes}
    yield scores, run(partial(one_at_a_time, root=long_root), wanted)
    if long_root:
        opening = long_root.tokens[:_KEPT_PER_END] + long_root.tokens[-_KEPT_PER_END:]
        short = opening + longest[len(long_root) :]
        root = Root(model, [short[: len(opening) + 1]])
        # This cache is filled in two passes, to imitate the long prefix's, which took several.
        root.cache(budget=_KEPT_PER_END)
        tokens = {short: {*wanted[longest], *(token for token, _ in scores[longest].top)}}
        yield run(partial(one_at_a_time, root=root), tokens), run(one_at_a_time, tokens)
