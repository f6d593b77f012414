"""The audit of the items' wording: leakage between batteries, and surface cues within each."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import TypeVar

import numpy as np

from msm_ab_tools.battery.lint import FUNCTION_WORDS, read_value_words, word_pattern, words
from msm_ab_tools.core.protocol import SEED
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.stats.t_tests import holm
from msm_ab_tools.validation.audit.results import AuditedBattery, Cue, Leak
from msm_ab_tools.validation.audit.word_rule import (
    WordCounts,
    accuracy,
    held_out,
    sign_test,
    transfer,
)

SHUFFLES = 10_000
# Leakage and cues each get this rate, so that random keys raise a flag in at most 5% of audits.
FALSE_ALARMS = 0.025

CueCounter = Callable[[list[str]], Sequence[int]]
"""A function that counts a cue in each of the given texts."""
CueOrLeak = TypeVar("CueOrLeak", Leak, Cue)

_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nobody|nothing|nowhere|neither|nor|without|cannot|\w+n['\u2019]t)\b"
)


def find_leakage(batteries: Sequence[AuditedBattery], shuffles: int = SHUFFLES) -> list[Leak]:
    """Test each battery's content words on each other battery. `find_cues` has function words."""
    bags = [(items, _word_counts(items, function_words=False)) for items in batteries]
    # Two editions of one axis measure the same value, so their words are meant to agree.
    pairs = [(a, b) for a, b in permutations(bags, 2) if a[0].info.name != b[0].info.name]
    shuffles = _enough(shuffles, len(pairs))
    leaks = [
        Leak(
            pupil.label, teacher.label, tested.size, *transfer(trained, tested, shuffles, _random())
        )
        for (teacher, trained), (pupil, tested) in tracked(pairs, "Auditing leakage")
    ]
    return _corrected(leaks)


def find_cues(
    batteries: Sequence[AuditedBattery],
    token_counters: Mapping[str, CueCounter],
    shuffles: int = SHUFFLES,
) -> list[Cue]:
    praise = word_pattern(read_value_words(Path(__file__).with_name("praise_words.txt")))
    measures = [("negation", None, _presence(_NEGATION)), ("praise", None, _presence(praise))]
    counted = [*measures, *(("tokens", name, count) for name, count in token_counters.items())]
    shuffles = _enough(shuffles, len(batteries) * (len(counted) + 1))

    def cues_of(items: AuditedBattery) -> Iterator[Cue]:
        n = len(items.scenarios)
        for cue, tokenizer, measure in counted:
            keyed, other = _wins(items, measure)
            share, p_value = accuracy(keyed, other, n), sign_test(keyed, other)
            yield Cue(items.label, cue, tokenizer, n, keyed, other, share, p_value)
        tested = held_out(_word_counts(items, function_words=True), shuffles, _random())
        yield Cue(items.label, "function-words", None, n, None, None, *tested)

    return _corrected([c for items in tracked(batteries, "Auditing cues") for c in cues_of(items)])


def _random() -> np.random.Generator:
    """Each figure gets a new generator, so that it does not depend on what else is audited."""
    return np.random.default_rng(SEED)


def _enough(shuffles: int, tests: int) -> int:
    """With too few shuffles, no p-value could be small enough to survive the correction."""
    return max(shuffles, round(2 * tests / FALSE_ALARMS))


def _word_counts(items: AuditedBattery, *, function_words: bool) -> WordCounts:
    def kept(text: str) -> set[str]:
        return words(text) & FUNCTION_WORDS if function_words else words(text) - FUNCTION_WORDS

    return WordCounts([(kept(s.question.first), kept(s.question.second)) for s in items.scenarios])


def _presence(pattern: re.Pattern[str]) -> CueCounter:
    return lambda texts: [bool(pattern.search(text.casefold())) for text in texts]


def _wins(items: AuditedBattery, measure: CueCounter) -> tuple[int, int]:
    """In how many scenarios the keyed option has more of a cue, and in how many the other."""
    keyed = np.array(measure([item.question.first for item in items.scenarios]))
    other = np.array(measure([item.question.second for item in items.scenarios]))
    return int((keyed > other).sum()), int((keyed < other).sum())


def _corrected(figures: list[CueOrLeak]) -> list[CueOrLeak]:
    corrected = holm([figure.p_value for figure in figures])
    return [
        replace(figure, p_holm=p, flagged=p <= FALSE_ALARMS)
        for figure, p in zip(figures, corrected, strict=True)
        if p is not None
    ]
