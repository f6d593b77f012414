"""Testing whether a training corpus uses one pole's words more often than the other pole's."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from itertools import chain
from math import log1p
from statistics import fmean

from msm_ab_tools.battery.catalog import label_batteries
from msm_ab_tools.battery.lint import FUNCTION_WORDS
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.protocol import Question
from msm_ab_tools.stats.p_values import compute_sign_test_p_value
from msm_ab_tools.validation.audit.word_rule import count_wins_and_losses
from msm_ab_tools.validation.audit.wording import flag_with_holm
from msm_ab_tools.validation.corpus.words import split_into_plain_words
from msm_ab_tools.validation.figures import PoleWords

FALSE_ALARMS = 0.05
_WORDS_SHOWN = 5


def find_words_unique_to_each_option(question: Question) -> tuple[set[str], set[str]]:
    """The content words that only the keyed option has, and those that only the other has."""
    keyed, other = (set(split_into_plain_words(text)) - FUNCTION_WORDS for text in question[1:3])
    return keyed - other, other - keyed


def compare_pole_word_frequencies(
    batteries: Sequence[Battery], counts: Mapping[str, int]
) -> list[PoleWords]:
    """For each battery, test which pole's options have the words that the corpus uses more.

    `counts` has the corpus's count of each word that only one option of a scenario has.
    """
    labels = label_batteries([battery.info for battery in batteries])
    # The logarithm keeps one very common word from deciding a scenario alone.
    weights = defaultdict(float, {word: log1p(count) for word, count in counts.items()})

    def average_log_count(words: set[str]) -> float:
        return fmean(weights[word] for word in words) if words else 0

    def pick_most_telling_words(surplus: Counter[str]) -> list[str]:
        """Pick the words that are common in the corpus and most typical of one pole's options.

        `surplus` counts how many more of this pole's options have each word than the other's.
        """
        found = sorted(filter(weights.__getitem__, surplus))
        return nlargest(_WORDS_SHOWN, found, key=lambda word: surplus[word] * weights[word])

    rows = []
    for battery in batteries:
        # A probe's poles stand for no value, so a corpus cannot give one away.
        if (info := battery.info).kind == "probe":
            continue
        pairs = [find_words_unique_to_each_option(item.question) for item in battery.scenarios]
        keyed, other = count_wins_and_losses(
            [average_log_count(a) - average_log_count(b) for a, b in pairs]
        )
        keyed_uses, other_uses = (Counter(chain(*(p[side] for p in pairs))) for side in (0, 1))
        leader = info.keyed_pole if keyed > other else info.other_pole
        row = PoleWords(
            labels[info],
            info.keyed_pole,
            info.other_pole,
            info.size,
            keyed,
            other,
            favours=None if keyed == other else leader,
            keyed_words=pick_most_telling_words(keyed_uses - other_uses),
            other_words=pick_most_telling_words(other_uses - keyed_uses),
            # A grid repeats its options, so its scenarios are not separate pieces of evidence.
            p_value=None if info.is_grid else compute_sign_test_p_value(keyed, other),
        )
        rows.append(row)
    return flag_with_holm(rows, FALSE_ALARMS)
