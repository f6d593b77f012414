"""The prompts on which a tiny model tries a strategy."""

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
    """The prompts that also get a plain pass, to compare with."""
    budget: int


class LongestInputs(NamedTuple):
    """A run's longest prompt and widest row, in tokens. A row includes the shared opening."""

    longest_prompt: int
    widest_row: int

    def covers(self, other: "LongestInputs") -> bool:
        return self.longest_prompt >= other.longest_prompt and self.widest_row >= other.widest_row


def random_tokens(count: int, draw: random.Random) -> Tokens:
    return tuple(draw.choices(range(1, VOCABULARY), k=count))


def short_trial(most_tokens: int) -> Trial:
    """Make prompts that need padding, end in a single token, and outgrow a kernel's chunk.

    Two stems of equal length branch twice, and are long enough for `forked_cache` to fork there.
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
    """Take a run's longest prompt and widest row, and lengthen them by an eighth if they fit.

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
    # The first and last prompts keep the root as short as it is in the run.
    tried = {*row, *checked, stand_in(prompts[0]), stand_in(prompts[-1])}
    longest_inputs = LongestInputs(len(longest), len(root) + len(widest.tokens))
    return Trial(sorted(tried), sorted(checked), budget), longest_inputs
