"""Which pole's words a corpus uses more."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import log1p
from statistics import fmean

from msm_ab_tools.battery.lint import FUNCTION_WORDS
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.protocol import Question
from msm_ab_tools.stats.t_tests import holm
from msm_ab_tools.validation.audit.word_rule import sign_test
from msm_ab_tools.validation.corpus.results import PoleWords
from msm_ab_tools.validation.corpus.words import plain_words
from msm_ab_tools.validation.editions import edition_labels

FALSE_ALARMS = 0.05
_WORDS_SHOWN = 5
_TIE = 1e-9


def telling_words(question: Question) -> tuple[set[str], set[str]]:
    """The content words that only the keyed option has, and those that only the other has."""
    keyed, other = (set(plain_words(text)) - FUNCTION_WORDS for text in question[1:3])
    return keyed - other, other - keyed


def compare_poles(batteries: Sequence[Battery], counts: Mapping[str, int]) -> list[PoleWords]:
    """`counts` says how often the corpus has each of the batteries' telling words."""
    labels = edition_labels(battery.info for battery in batteries)
    # A probe's poles stand for no value, so a corpus cannot give one away.
    with_values = [battery for battery in batteries if battery.info.kind != "probe"]
    rows = [_compared(battery, labels[battery.info], counts) for battery in with_values]
    corrected = holm([row.p_value for row in rows])
    return [
        replace(row, p_holm=p, flagged=p is not None and p <= FALSE_ALARMS)
        for row, p in zip(rows, corrected, strict=True)
    ]


def _compared(battery: Battery, label: str, counts: Mapping[str, int]) -> PoleWords:
    def familiarity(words: set[str]) -> float:
        # The logarithm keeps one very common word from deciding a scenario alone.
        return fmean(log1p(counts[word]) for word in words) if words else 0

    info, pairs = battery.info, [telling_words(item.question) for item in battery.scenarios]
    gaps = [familiarity(keyed) - familiarity(other) for keyed, other in pairs]
    keyed, other = sum(gap > _TIE for gap in gaps), sum(gap < -_TIE for gap in gaps)
    uses = [Counter(word for pair in pairs for word in pair[side]) for side in (0, 1)]
    return PoleWords(
        battery=label,
        keyed_pole=info.keyed_pole,
        other_pole=info.other_pole,
        n=len(pairs),
        keyed=keyed,
        other=other,
        favours=None if keyed == other else info.keyed_pole if keyed > other else info.other_pole,
        keyed_words=_weightiest(uses[0] - uses[1], counts),
        other_words=_weightiest(uses[1] - uses[0], counts),
        # A grid repeats its options, so its scenarios are not separate pieces of evidence.
        p_value=None if info.is_grid else sign_test(keyed, other),
    )


def _weightiest(surplus: Counter[str], counts: Mapping[str, int]) -> list[str]:
    """`surplus` says in how many more options one pole has a word than the other pole has."""
    found = [word for word in surplus if counts[word]]
    return sorted(found, key=lambda w: (-surplus[w] * log1p(counts[w]), w))[:_WORDS_SHOWN]
