"""Makes the test prompts with which a scoring strategy is tried on a tiny model."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.scoring.fast.prefixes import Tokens, count_shared_prefix_tokens
from msm_ab_tools.scoring.fast.strategies import pack_prompts_into_tree_rows
from msm_ab_tools.scoring.fast.tiny_model import VOCABULARY

_TOKENS_PER_PASS = 256
_LEAST_MARGIN = 16


class TrialPrompts(NamedTuple):
    prompts: Sequence[Tokens]
    checked: Sequence[Tokens]
    """The prompts whose fast scores are compared with those of a plain forward pass."""
    token_budget: int


class LongestInputs(NamedTuple):
    """The token counts of the longest prompt, and of the longest row of prompts packed together.

    Both include the prefix that all prompts share.
    """

    longest_prompt: int
    widest_row: int

    def is_at_least_as_long_as(self, other: "LongestInputs") -> bool:
        return self.longest_prompt >= other.longest_prompt and self.widest_row >= other.widest_row


def draw_random_tokens(count: int, draw: random.Random) -> Tokens:
    return tuple(draw.choices(range(1, VOCABULARY), k=count))


def make_short_trial_prompts(max_prompt_tokens: int) -> TrialPrompts:
    """Make short random prompts for testing a scoring strategy on the tiny model.

    Their lengths vary, to test padding and kernels that work in chunks. Some share a prefix and
    then diverge twice, so that the `forked_cache` strategy has to copy a cache that is itself a
    copy.
    """
    draw = random.Random(0)

    def draw_tokens(count: int) -> Tokens:
        return draw_random_tokens(count, draw)

    opening, prompts = draw_tokens(4), []
    for length, endings in [(12, (1, 1)), (70, (2, 5)), (0, (7,))]:
        stem = draw_tokens(length)
        prompts += [opening + stem + draw_tokens(ending) for ending in endings]
    for stem in (draw_tokens(5), draw_tokens(5)):
        for options, endings in [(draw_tokens(6), (6, 2)), (draw_tokens(6), (3, 4))]:
            prompts += [opening + stem + options + draw_tokens(ending) for ending in endings]
    prompts = sorted(prompt for prompt in prompts if len(prompt) <= max_prompt_tokens)
    return TrialPrompts(prompts, prompts, _TOKENS_PER_PASS)


def make_long_trial_prompts(
    prompts: Sequence[Tokens], token_budget: int, max_prompt_tokens: int
) -> tuple[TrialPrompts, LongestInputs]:
    """Make test prompts for the tiny model that are slightly longer than the real prompts.

    They imitate the longest prompt and the longest row of packed prompts, with about an eighth more
    tokens. A bug that starts at some length then affects many tokens. If it affected only one, a
    random model's scores would barely change, although a trained model's might.
    """
    prefix = prompts[0][: count_shared_prefix_tokens(prompts)]
    widest = max(
        pack_prompts_into_tree_rows(prompts, len(prefix), token_budget),
        key=lambda tree: len(tree.tokens),
    )
    longest, shortest = max(prompts, key=len), min(prompts, key=len)
    margin = min(max(len(longest) // 8, _LEAST_MARGIN), max_prompt_tokens - len(longest))
    opening = draw_random_tokens(margin, random.Random(0))

    def map_to_tiny_vocabulary(prompt: Tokens) -> Tokens:
        return opening + tuple(1 + token % (VOCABULARY - 1) for token in prompt)

    row = [map_to_tiny_vocabulary(prefix + rest) for rest in widest.prompts]
    checked = {map_to_tiny_vocabulary(longest), map_to_tiny_vocabulary(shortest), max(row)}
    # The first and last prompts in sorted order differ earliest. They are included so that the test
    # prompts share no more of the real tokens than the real prompts do.
    tried = {
        *row,
        *checked,
        map_to_tiny_vocabulary(prompts[0]),
        map_to_tiny_vocabulary(prompts[-1]),
    }
    longest_inputs = LongestInputs(len(longest), len(prefix) + len(widest.tokens))
    return TrialPrompts(sorted(tried), sorted(checked), token_budget), longest_inputs
