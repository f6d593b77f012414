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
from msm_ab_tools.validation.audit.wording import flag_significant_after_holm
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
    """For each battery, test whether one pole's words are commoner in the training corpus.

    Words that both options of a scenario share are ignored. `counts` says how often the corpus has
    each of the others.
    """
    labels = label_batteries([battery.info for battery in batteries])
    # The logarithm keeps one very common word from deciding a scenario alone.
    weights = defaultdict(float, {word: log1p(count) for word, count in counts.items()})

    def average_log_count(words: set[str]) -> float:
        return fmean(weights[word] for word in words) if words else 0

    def pick_most_telling_words(extra_uses: Counter[str]) -> list[str]:
        """Pick the words that are common in the corpus and most typical of one pole's options.

        `extra_uses` is, for each word, the number of this pole's options that contain it minus the
        number of the other pole's options that do.
        """
        found = sorted(filter(weights.__getitem__, extra_uses))
        return nlargest(_WORDS_SHOWN, found, key=lambda word: extra_uses[word] * weights[word])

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
    return flag_significant_after_holm(rows, FALSE_ALARMS)
