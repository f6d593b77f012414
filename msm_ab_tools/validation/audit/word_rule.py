"""A bag-of-words rule that picks the keyed option, and how often it would by chance.

A word's weight is (k - o) / (k + o + 2), where k and o count the keyed and the other options that
hold it: close to half the log-ratio of naive Bayes. The option whose words weigh more is picked,
and its lead is the rule's margin. Exchanging a scenario's keys changes no k + o, so the weights are
linear in the exchanges, and thousands of shuffles are one product of matrices.

Shuffles are compared by the sum of the rule's margins, not by its accuracy. Where one word decides
most scenarios, any weight for it gives the same accuracy or its mirror image, and so no evidence.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from math import fsum

import numpy as np
from numpy.typing import ArrayLike

from msm_ab_tools.battery.lint import FUNCTION_WORDS
from msm_ab_tools.core.protocol import SEED
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.p_values import compute_sign_test_p_value

OptionWords = Sequence[tuple[set[str], set[str]]]
"""For each scenario, the words of the keyed option and of the other."""

_SMOOTHING = 2
_TIE = 1e-9
_SHUFFLES_AT_ONCE = 128


def cross_test_bag_of_words_classifier(
    trained: OptionWords, tested: OptionWords, shuffles: int
) -> tuple[float, float]:
    """Learn word weights on one battery, and return their accuracy and p-value on another.

    Chance is tested on each battery in turn, by exchanging its keyed and other options at random,
    and the larger p-value counts. Random weights can line up with a strong cue in the tested
    battery, and real weights with random keys. Both tests are two-sided, since weights that are
    reliably wrong have found something too.
    """
    uses = Counter(chain(*chain(*trained)))

    def compute_keyed_minus_other_weights(options: OptionWords, learnt_from: OptionWords) -> Array:
        keyed, other = (Counter(chain(*side)) for side in zip(*learnt_from, strict=True))

        def sum_word_weights(option: set[str]) -> float:
            content_words = option - FUNCTION_WORDS
            return fsum((keyed[w] - other[w]) / (uses[w] + _SMOOTHING) for w in content_words)

        return np.array(
            [sum_word_weights(first) - sum_word_weights(second) for first, second in options]
        )

    wins, losses = count_wins_and_losses(compute_keyed_minus_other_weights(tested, trained))
    # The keyed option's lead is its total word weight minus the other option's. `shares` says how
    # much each training scenario adds to the sum of these leads in the tested battery.
    shares = compute_keyed_minus_other_weights(trained, tested)
    by_training = _compute_permutation_p_value(
        lambda keys: abs(shares @ keys), len(trained), shuffles
    )
    return compute_accuracy(wins, losses, len(tested)), max(
        by_training, compute_sign_test_p_value(wins, losses)
    )


def cross_validate_function_words(options: OptionWords, shuffles: int) -> tuple[float, float]:
    """Return how accurately words such as "the" and "of" pick the keyed option, and the p-value.

    Each scenario is predicted from all the others. The test is one-sided, since an accuracy below
    chance only means that the words are evenly spread.
    """
    has_word = [[[word in side for word in FUNCTION_WORDS] for side in pair] for pair in options]
    keyed, other = np.array(has_word, dtype=float).swapaxes(0, 1)
    differences, scale = keyed - other, 1 / ((keyed + other).sum(axis=0) + _SMOOTHING)
    weights_without_own_key = (differences.sum(axis=0) - differences) * scale
    wins, losses = count_wins_and_losses((differences * weights_without_own_key).sum(axis=1))
    # The test statistic is how much more the keyed options' words weigh than the other options',
    # summed over all scenarios, plus a constant that no shuffle changes.
    p_value = _compute_permutation_p_value(
        lambda keys: scale @ (differences.T @ keys) ** 2, len(keyed), shuffles
    )
    return compute_accuracy(wins, losses, len(keyed)), p_value


def compute_accuracy(wins: int, losses: int, size: int) -> float:
    """The share of scenarios in which the keyed option is picked. A tie counts half."""
    return (size + wins - losses) / (2 * size)


def count_wins_and_losses(keyed_minus_other: ArrayLike) -> tuple[int, int]:
    """Count the scenarios in which the keyed option scores higher, and those where it is lower."""
    return int(np.greater(keyed_minus_other, _TIE).sum()), int(
        np.less(keyed_minus_other, -_TIE).sum()
    )


def _compute_permutation_p_value(
    statistic: Callable[[Array], Array], scenario_count: int, shuffles: int
) -> float:
    """Return the p-value of `statistic` when keyed and other options are exchanged at random.

    `statistic` is called with a matrix of signs, with a row for each scenario and a column for each
    shuffle. A sign is -1 if that shuffle exchanges that scenario's options, and otherwise 1.
    """
    # Each test gets a new generator, so that its p-value does not depend on what else is audited.
    random = np.random.default_rng(SEED)
    observed = statistic(np.ones(scenario_count))
    as_large = 0
    for start in range(0, shuffles, _SHUFFLES_AT_ONCE):
        shape = (scenario_count, min(_SHUFFLES_AT_ONCE, shuffles - start))
        keys = 2.0 * random.integers(0, 2, shape, dtype=np.int8) - 1
        as_large += int((statistic(keys) >= observed - _TIE).sum())
    return (as_large + 1) / (shuffles + 1)
