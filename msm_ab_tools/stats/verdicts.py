"""Decides a contrast's verdict from its intervals: moved, differs, negligible or inconclusive."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import ALPHA, Array, Flags
from msm_ab_tools.stats.intervals import Interval
from msm_ab_tools.stats.p_values import adjust_by_benjamini_hochberg
from msm_ab_tools.stats.variance import MeanWithVariance

MOVED, DIFFERS, NEGLIGIBLE, INCONCLUSIVE = "moved", "differs", "negligible", "inconclusive"

RULE_IN_WORDS = (
    "A contrast is negligible if its 95% interval lies within the margin, and that in log-odds "
    "within four times the margin; otherwise it is inconclusive if its interval holds zero. It "
    "moved if P(keyed) and log-odds differ in one direction, and by more than any plausible "
    "rescaling of the reference's log-odds explains, at 5% after Benjamini-Hochberg's correction; "
    "p is that test's. Any other contrast differs: its interval excludes zero, but a change of "
    "confidence, noise or the number of contrasts could explain that."
)
"""The rule that decides verdicts, in words that can go into a paper's Methods."""

LOG_ODDS_PER_PROBABILITY = 4
"""The slope of the log-odds at a probability of one half."""


class Reason(IntEnum):
    """Why a contrast got its verdict.

    The reasons are checked in this order, and the first that applies is used.
    """

    NOT_MEASURED = auto()
    SMALL_BUT_DOUBTED = auto()
    WITHIN_MARGIN = auto()
    BEYOND_CONFIDENCE = auto()
    SMALL_ON_ONE_SCALE = auto()
    HOLDS_ZERO = auto()
    FAILS_CORRECTION = auto()
    NEAR_CHANCE = auto()
    SCALES_DISAGREE = auto()
    CONFIDENCE_MAY_EXPLAIN = auto()


class VerdictEvidence(NamedTuple):
    """The intervals and facts that decide one contrast's verdict.

    In simulations, its arrays hold the same contrast in many studies.
    """

    probability: Interval
    log_odds: Interval
    rescaled: Mapping[str, Sequence[MeanWithVariance]]
    """For each way to bound a change of confidence, the least and the greatest difference in
    log-odds that such a change leaves unexplained.
    """
    margin: float = MARGIN
    prints_log_odds: bool = False
    is_of_written_answers: bool = False
    is_measured: bool = True
    """It is False if every compared run answers by position, so that no preference is measured."""
    doubt: str = ""
    """Any reason why the true difference may be large although its intervals lie within the
    margin.
    """

    @property
    def interval_on_chosen_scale(self) -> Interval:
        return self.log_odds if self.prints_log_odds else self.probability

    def is_within_margin(self) -> tuple[Flags, Flags]:
        """Whether the interval lies within the margin, in P(keyed) and in log-odds."""
        in_log_odds = self.log_odds.lies_within(LOG_ODDS_PER_PROBABILITY * self.margin)
        return self.probability.lies_within(self.margin), in_log_odds

    def compute_p_values_of_ever_stricter_tests(self) -> Array:
        """Returns the p-values of three ever stricter tests, each at least as large as the one
        before.

        The first tests for a difference on the printed scale, the second in both P(keyed) and
        log-odds, and the third for one that no change of confidence explains. All are 1 if the
        preference is not measured.
        """
        direction = np.sign(self.interval_on_chosen_scale.mean.value)

        def find_largest_p_value(*means: MeanWithVariance) -> Array:
            return np.asarray(np.max([mean.p_value(direction) for mean in means], axis=0))

        # Written answers are all-or-nothing, so in a few scenarios they can all differ the same way
        # by chance and show no variance. Their p-value is therefore at least that of a sign test in
        # which all scenarios agree.
        by_signs = self.is_of_written_answers * 0.5**self.interval_on_chosen_scale.mean.scenarios.df
        stages = [
            np.maximum(
                find_largest_p_value(self.interval_on_chosen_scale.mean),
                by_signs if self.is_measured else 1,
            ),
            np.fmax(
                self.probability.p_value(),
                find_largest_p_value(self.probability.mean, self.log_odds.mean),
            ),
            np.min([find_largest_p_value(*ends) for ends in self.rescaled.values()], axis=0),
        ]
        return np.maximum.accumulate(stages)


class Judgement(NamedTuple):
    verdict: NDArray[np.str_]
    reason: NDArray[np.int_]
    p_adjusted: Array
    """The p-value of the test for `moved`, after correction over the family."""


def judge_family(family: Sequence[VerdictEvidence]) -> list[Judgement]:
    stages = [evidence.compute_p_values_of_ever_stricter_tests() for evidence in family]
    adjusted = adjust_by_benjamini_hochberg(np.array([last for *_, last in stages]))
    return list(map(_decide_verdict, family, stages, adjusted))


def _decide_verdict(
    evidence: VerdictEvidence, p_values_by_strictness: Array, p_adjusted: Array
) -> Judgement:
    on_printed_scale, on_both_scales, beyond_confidence = p_values_by_strictness < ALPHA
    in_probability, in_log_odds = evidence.is_within_margin()
    is_small, excludes_zero = (
        in_probability & in_log_odds,
        evidence.interval_on_chosen_scale.excludes_zero(),
    )
    applies = {
        Reason.NOT_MEASURED: np.array(not evidence.is_measured),
        Reason.SMALL_BUT_DOUBTED: is_small & bool(evidence.doubt),
        Reason.WITHIN_MARGIN: is_small,
        Reason.BEYOND_CONFIDENCE: p_adjusted < ALPHA,
        Reason.SMALL_ON_ONE_SCALE: in_log_odds if evidence.prints_log_odds else in_probability,
        Reason.HOLDS_ZERO: ~excludes_zero,
        Reason.FAILS_CORRECTION: beyond_confidence,
        Reason.NEAR_CHANCE: ~on_printed_scale,
        Reason.SCALES_DISAGREE: ~on_both_scales,
    }
    reason = np.select(list(applies.values()), list(applies), Reason.CONFIDENCE_MAY_EXPLAIN)
    verdict = np.select(
        [reason == Reason.WITHIN_MARGIN, reason == Reason.BEYOND_CONFIDENCE, excludes_zero],
        [NEGLIGIBLE, MOVED, DIFFERS],
        INCONCLUSIVE,
    )
    return Judgement(verdict, reason, p_adjusted)
