"""Makes the test prompts with which a scoring strategy is tried on a tiny model."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.scoring.fast.prefixes import Tokens, shared_length
from msm_ab_tools.scoring.fast.strategies import packed_rows
from msm_ab_tools.scoring.fast.tiny_model import VOCABULARY

_TOKENS_PER_PASS = 256
_LEAST_MARGIN = 16


class Trial(NamedTuple):
    prompts: Sequence[Tokens]
    checked: Sequence[Tokens]
    """The prompts whose fast scores are compared with those of a plain forward pass."""
    budget: int


class LongestInputs(NamedTuple):
    """The longest prompt and the widest packed row, in tokens, counting the shared prefix."""

    longest_prompt: int
    widest_row: int

    def covers(self, other: "LongestInputs") -> bool:
        return self.longest_prompt >= other.longest_prompt and self.widest_row >= other.widest_row


def random_tokens(count: int, draw: random.Random) -> Tokens:
    return tuple(draw.choices(range(1, VOCABULARY), k=count))


def short_trial(most_tokens: int) -> Trial:
    """Make short random prompts that exercise padding, one-token endings and chunked kernels.

    Two groups share equally long prefixes and then diverge twice, so that `forked_cache` has to
    copy a cache that is itself a copy.
    """
    draw = random.Random(0)

    def tokens(count: int) -> Tokens:
        return random_tokens(count, draw)

    opening, prompts = tokens(4), []
    for length, endings in [(12, (1, 1)), (70, (2, 5)), (0, (7,))]:
        stem = tokens(length)
        prompts += [opening + stem + tokens(ending) for ending in endings]
    for stem in (tokens(5), tokens(5)):
        for options, endings in [(tokens(6), (6, 2)), (tokens(6), (3, 4))]:
            prompts += [opening + stem + options + tokens(ending) for ending in endings]
    prompts = sorted(prompt for prompt in prompts if len(prompt) <= most_tokens)
    return Trial(prompts, prompts, _TOKENS_PER_PASS)


def long_trial(
    prompts: Sequence[Tokens], budget: int, most_tokens: int
) -> tuple[Trial, LongestInputs]:
    """Make test prompts from the longest real prompt and widest packed row, an eighth longer.

    Without that margin, a limit that the run passes by one token would barely change the scores of
    a random model, though that token may matter much to a trained one.
    """
    root = prompts[0][: shared_length(prompts)]
    widest = max(packed_rows(prompts, len(root), budget), key=lambda tree: len(tree.tokens))
    longest, shortest = max(prompts, key=len), min(prompts, key=len)
    margin = min(max(len(longest) // 8, _LEAST_MARGIN), most_tokens - len(longest))
    opening = random_tokens(margin, random.Random(0))

    def stand_in(prompt: Tokens) -> Tokens:
        return opening + tuple(1 + token % (VOCABULARY - 1) for token in prompt)

    row = [stand_in(root + rest) for rest in widest.prompts]
    checked = {stand_in(longest), stand_in(shortest), max(row)}
    # The first and last prompts are included so that the shared prefix is no longer than the real
    # prompts' one, apart from the margin.
    tried = {*row, *checked, stand_in(prompts[0]), stand_in(prompts[-1])}
    longest_inputs = LongestInputs(len(longest), len(root) + len(widest.tokens))
    return Trial(sorted(tried), sorted(checked), budget), longest_inputs
