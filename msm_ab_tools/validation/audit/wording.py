"""Auditing whether words alone give the keyed option away, within a battery or across two."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any, TypeVar

from msm_ab_tools.battery.lint import compile_word_pattern, extract_words, read_value_words
from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.stats.p_values import adjust_by_holm, compute_sign_test_p_value
from msm_ab_tools.validation.audit.word_rule import (
    OptionWords,
    compute_accuracy,
    count_wins_and_losses,
    cross_test_bag_of_words_classifier,
    cross_validate_function_words,
)
from msm_ab_tools.validation.figures import PoleWords, SurfaceCue, WordLeakage

SHUFFLES = 10_000
# The leakage tests and the surface-cue tests each get this false-alarm rate, so that a battery with
# no real cue is flagged in at most 5% of audits.
FALSE_ALARMS = 0.025

Figure = TypeVar("Figure", WordLeakage, SurfaceCue, PoleWords)

# This finds words of negation, such as "isn't" and "never", but not the "not" in "knot".
_NEGATION = re.compile(
    r"""\b (?: no | not | never | none | nobody | nothing | nowhere | neither | nor
             | without | cannot | \w+n['\u2019]t ) \b""",
    re.VERBOSE,
)
_PRAISE = compile_word_pattern(read_value_words(Path(__file__).with_name("praise_words.txt")))


class AuditedBattery:
    """A battery's option texts and their words, taken from its file or from a stored run."""

    def __init__(self, label: str, info: BatteryInfo, scenarios: Sequence[Scenario]) -> None:
        self.label, self.info, self.size = label, info, len(scenarios)
        # Stored runs sort their scenarios by id. Sorting here too makes a battery's file give the
        # same statistics as a run of it.
        self.options = [scenario.question[1:3] for scenario in sorted(scenarios)]
        self.words: OptionWords = [
            (extract_words(keyed), extract_words(other)) for keyed, other in self.options
        ]


def find_leakage(
    batteries: Sequence[AuditedBattery], shuffles: int = SHUFFLES
) -> list[WordLeakage]:
    """For each pair of batteries, test whether one's words predict the other's keyed options."""
    # Two versions of one axis are not compared, since they measure the same value and so are meant
    # to share words.
    pairs = [(a, b) for a, b in permutations(batteries, 2) if a.info.name != b.info.name]
    shuffles = _choose_number_of_shuffles(shuffles, len(pairs))
    leaks = []
    for trained, tested in show_progress(pairs, "Auditing leakage"):
        score = cross_test_bag_of_words_classifier(trained.words, tested.words, shuffles)
        leaks.append(WordLeakage(tested.label, trained.label, tested.size, *score))
    return flag_significant_after_holm(leaks)


def count_cue_in_option(option: str, cue: str, tokenizer: Any) -> int:
    if cue == "tokens":
        # In a question, an option follows a space.
        return len(tokenizer.tokenize(f" {option}"))
    pattern = _NEGATION if cue == "negation" else _PRAISE
    return 1 if pattern.search(option.casefold()) else 0


def find_surface_cues(
    batteries: Sequence[AuditedBattery], tokenizers: Mapping[str, Any], shuffles: int = SHUFFLES
) -> list[SurfaceCue]:
    counted: list[tuple[str, Any]] = [("negation", None), ("praise", None)]
    counted += [("tokens", name) for name in tokenizers]
    shuffles = _choose_number_of_shuffles(shuffles, len(batteries) * (len(counted) + 1))

    cues = []
    for battery in show_progress(batteries, "Auditing cues"):
        for cue in counted:
            count = partial(count_cue_in_option, cue=cue[0], tokenizer=tokenizers.get(cue[1]))
            wins = count_wins_and_losses([count(a) - count(b) for a, b in battery.options])
            score = compute_accuracy(*wins, battery.size), compute_sign_test_p_value(*wins)
            cues.append(SurfaceCue(battery.label, *cue, battery.size, *wins, *score))
        score = cross_validate_function_words(battery.words, shuffles)
        cues.append(
            SurfaceCue(battery.label, "function-words", None, battery.size, None, None, *score)
        )
    return flag_significant_after_holm(cues)


def _choose_number_of_shuffles(shuffles: int, tests: int) -> int:
    """Raise the number of shuffles until the smallest p-value could pass Holm's correction."""
    return max(shuffles, round(2 * tests / FALSE_ALARMS))


def flag_significant_after_holm(
    figures: list[Figure], false_alarms: float = FALSE_ALARMS
) -> list[Figure]:
    corrected = adjust_by_holm([figure.p_value for figure in figures])
    return [
        figure if p is None else replace(figure, p_holm=p, flagged=p <= false_alarms)
        for figure, p in zip(figures, corrected, strict=True)
    ]
