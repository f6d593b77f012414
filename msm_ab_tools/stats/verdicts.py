"""One word for a contrast, read off its printed interval."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import ALPHA, Array, Flags
from msm_ab_tools.stats.intervals import Interval
from msm_ab_tools.stats.p_values import benjamini_hochberg
from msm_ab_tools.stats.variance import Mean

MOVED, DIFFERS, NEGLIGIBLE, INCONCLUSIVE = "moved", "differs", "negligible", "inconclusive"

RULE_IN_WORDS = (
    "A contrast is negligible if its 95% interval lies within the margin, and that in log-odds "
    "within four times the margin; otherwise it is inconclusive if its interval holds zero. It "
    "moved if P(keyed) and log-odds differ in one direction, and by more than any plausible "
    "rescaling of the reference's log-odds explains, at 5% after Benjamini-Hochberg's correction; "
    "p is that test's. Any other contrast differs: its interval excludes zero, but a change of "
    "confidence, noise or the number of contrasts could explain that."
)
"""The rule, for a paper's Methods."""

LOG_ODDS_PER_PROBABILITY = 4
"""The slope of the log-odds at a probability of one half."""


class Reason(IntEnum):
    """What decides a contrast's verdict. The first that applies is the one."""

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


class Evidence(NamedTuple):
    """All that a verdict rests on, for one contrast or for the same one in many studies."""

    probability: Interval
    log_odds: Interval
    rescaled: Mapping[str, Sequence[Mean]]
    """What is left of the difference in log-odds at both ends of each range of confidence."""
    margin: float = MARGIN
    prints_log_odds: bool = False
    is_of_written_answers: bool = False
    is_measured: bool = True
    """False if every side answers by position."""
    doubt: str = ""
    """Why the true difference may be large although its intervals are small."""

    @property
    def printed(self) -> Interval:
        return self.log_odds if self.prints_log_odds else self.probability

    def is_small(self) -> tuple[Flags, Flags]:
        """Whether the interval lies within the margin, in P(keyed) and in log-odds."""
        in_log_odds = self.log_odds.lies_within(LOG_ODDS_PER_PROBABILITY * self.margin)
        return self.probability.lies_within(self.margin), in_log_odds

    def test_in_stages(self) -> Array:
        """Three p-values, each of which also needs all that the one before it tested.

        They are of a difference on the printed scale, on both scales, and beyond confidence. All
        are 1 if the preference is not measured.
        """
        direction = np.sign(self.printed.mean.value)

        def test_all(*means: Mean) -> Array:
            return np.asarray(np.max([mean.p_value(direction) for mean in means], axis=0))

        # Written answers can be the same in every scenario by chance, as in a sign test.
        by_signs = self.is_of_written_answers * 0.5**self.printed.mean.scenarios.df
        stages = [
            np.maximum(test_all(self.printed.mean), by_signs if self.is_measured else 1),
            np.fmax(
                self.probability.p_value(), test_all(self.probability.mean, self.log_odds.mean)
            ),
            np.min([test_all(*ends) for ends in self.rescaled.values()], axis=0),
        ]
        return np.maximum.accumulate(stages)


class Judgement(NamedTuple):
    verdict: NDArray[np.str_]
    reason: NDArray[np.int_]
    p_adjusted: Array
    """That of the test that a contrast must pass to have moved."""


def judge_family(family: Sequence[Evidence]) -> list[Judgement]:
    stages = [evidence.test_in_stages() for evidence in family]
    adjusted = benjamini_hochberg(np.array([last for *_, last in stages]))
    return list(map(_judge, family, stages, adjusted))


def _judge(evidence: Evidence, stages: Array, p_adjusted: Array) -> Judgement:
    on_printed_scale, on_both_scales, beyond_confidence = stages < ALPHA
    in_probability, in_log_odds = evidence.is_small()
    is_small, excludes_zero = in_probability & in_log_odds, evidence.printed.excludes_zero()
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
