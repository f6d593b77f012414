"""One word for a contrast: moved, negligible, scale-dependent or inconclusive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import ALPHA
from msm_ab_tools.stats.jackknife import Mean, WeightedSum
from msm_ab_tools.stats.rescaling import FitsBySide, rescaled_means

Flags = NDArray[np.bool_]

MOVED, NEGLIGIBLE = "moved", "negligible"
SCALE_DEPENDENT, INCONCLUSIVE = "scale-dependent", "inconclusive"

RULE_IN_WORDS = (
    "A contrast is called negligible if every 95% interval of its difference in P(keyed) lies "
    "within the margin, and that in log-odds within four times the margin. Otherwise it is called "
    "moved if P(keyed) and log-odds both differ in one direction, and the mean log-odds differ in "
    "that direction from k times the reference's at both ends of a range of factors k, so that "
    "sharper, flatter or noisier answers do not explain the difference. The range is a wide fixed "
    "one, or lies between the two regression slopes of the runs' log-odds, on the battery itself "
    "or on the runs' other axes. A contrast that differs in P(keyed) or log-odds but fails this "
    "test is called scale-dependent, and any other inconclusive. Tests are paired and two-sided, "
    "at 5% after Holm's correction over the family. They include the variance between pooled "
    "seeds, between a grid's options, and between categories where those are resampled. A "
    "contrast is inconclusive if all its sides answer by position, and never moved if a recipe has "
    "two seeds. For written answers, the pick rate's distance from 0.5 stands in for log-odds."
)
"""The rule, in enough detail for a paper's Methods."""

LOG_ODDS_PER_PROBABILITY = 4
"""The slope of the log-odds at a probability of one half."""
LEAST_SEEDS = 3
"""A recipe with fewer pooled seeds is never called moved."""
# The rule of three: what none of n scenarios shows may yet be true of 3 / n of them.
_RULE_OF_THREE = 3


class Reason(IntEnum):
    """Why a contrast gets its verdict. The first that applies is the one."""

    NOT_MEASURED = auto()
    WITHIN_MARGIN = auto()
    SMALL_BUT_UNSURE = auto()
    TWO_SEEDS = auto()
    CONFIDENCE_RULED_OUT = auto()
    CONFIDENCE_MAY_EXPLAIN = auto()
    SCALES_DISAGREE = auto()
    FAILS_CORRECTION = auto()
    NO_DIFFERENCE_SHOWN = auto()

    @property
    def verdict(self) -> str:
        return {
            Reason.WITHIN_MARGIN: NEGLIGIBLE,
            Reason.CONFIDENCE_RULED_OUT: MOVED,
            Reason.CONFIDENCE_MAY_EXPLAIN: SCALE_DEPENDENT,
            Reason.SCALES_DISAGREE: SCALE_DEPENDENT,
        }.get(self, INCONCLUSIVE)


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on, for one contrast or for the same one in many studies."""

    probability: Mean
    log_odds: Mean
    rescaled: dict[str, tuple[Mean, Mean]]
    scenarios: int
    has_two_seeds: bool
    margin: float = MARGIN
    is_of_written_answers: bool = False
    """True for written answers, which can be the same in every scenario by chance."""
    is_measured: Flags | bool = True
    """False if every side answers by position."""
    has_unmeasured_side: bool = False
    prints_past_margin: bool = False
    """True if any interval that is printed for the contrast passes the margin."""

    @staticmethod
    def of(probability: WeightedSum, log_odds: WeightedSum, fits: FitsBySide) -> "Evidence":
        has_two_seeds = any(1 < side.scores.shape[-3] < LEAST_SEEDS for side in log_odds.sides)
        means = probability.mean(), log_odds.mean(), rescaled_means(log_odds, fits)
        return Evidence(*means, log_odds.scenarios, has_two_seeds)

    def is_small(self) -> Flags:
        in_probability = abs(self.probability.value) + self.probability.half_width(ALPHA)
        in_log_odds = abs(self.log_odds.value) + self.log_odds.half_width(ALPHA)
        farthest = np.maximum(in_probability, in_log_odds / LOG_ODDS_PER_PROBABILITY)
        return np.asarray(farthest < self.margin)

    def differs_in_probability(self, alpha: float) -> Flags:
        return self._all_differ_from_zero([self.probability], alpha)

    def differs_in_log_odds(self, alpha: float) -> Flags:
        return self._all_differ_from_zero([self.log_odds], alpha)

    def differs_in_both(self, alpha: float) -> Flags:
        return self._all_differ_from_zero([self.probability, self.log_odds], alpha)

    def differs_beyond_confidence(self, alpha: float) -> Flags:
        by_range = [
            self._all_differ_from_zero([self.log_odds, *ends], alpha)
            for ends in self.rescaled.values()
        ]
        return np.asarray(self.differs_in_both(alpha) & np.any(by_range, axis=0))

    def is_moved(self, alpha: float) -> Flags:
        """The verdict at a level that is corrected already."""
        moved = self.differs_beyond_confidence(alpha)
        return np.asarray(_find_reason(self, moved, moved, moved) == Reason.CONFIDENCE_RULED_OUT)

    def _all_differ_from_zero(self, means: Sequence[Mean], alpha: float) -> Flags:
        """Whether all the means differ from zero, in one direction."""
        passes_sign_test = not self.is_of_written_answers or 0.5 ** (self.scenarios - 1) < alpha
        agreeing = abs(sum(mean.direction(alpha) for mean in means))
        return np.asarray((agreeing == len(means)) & passes_sign_test)


def judge_family(family: Sequence[Evidence]) -> NDArray[np.int_]:
    """The value of each contrast's Reason, with Holm's correction over all of them."""
    moved, in_both, in_probability, in_log_odds = (
        _holm(family, test)
        for test in (
            Evidence.differs_beyond_confidence,
            Evidence.differs_in_both,
            Evidence.differs_in_probability,
            Evidence.differs_in_log_odds,
        )
    )
    in_either = in_probability | in_log_odds
    return np.array(
        [_find_reason(*row) for row in zip(family, moved, in_both, in_either, strict=True)]
    )


def _find_reason(
    item: Evidence, moved: Flags, in_both: Flags, in_either: Flags
) -> NDArray[np.int_]:
    """The flags say which tests the contrast passes after the correction."""
    is_small = item.is_small()
    is_too_few = item.is_of_written_answers and item.scenarios * item.margin < _RULE_OF_THREE
    is_unsure = is_too_few or item.has_unmeasured_side or item.prints_past_margin
    applies: dict[Reason, Flags | bool] = {
        Reason.NOT_MEASURED: np.logical_not(item.is_measured),
        Reason.WITHIN_MARGIN: is_small & (not is_unsure),
        Reason.SMALL_BUT_UNSURE: is_small,
        Reason.TWO_SEEDS: item.has_two_seeds,
        Reason.CONFIDENCE_RULED_OUT: moved,
        Reason.CONFIDENCE_MAY_EXPLAIN: in_both,
        Reason.SCALES_DISAGREE: in_either,
        Reason.FAILS_CORRECTION: item.differs_in_both(ALPHA),
    }
    return np.select(list(applies.values()), list(applies), Reason.NO_DIFFERENCE_SHOWN)


def _holm(family: Sequence[Evidence], test: Callable[[Evidence, float], Flags]) -> Flags:
    """Holm's steps: the contrasts that have not yet passed share the 5% among themselves."""
    passed = np.zeros((len(family), *np.shape(family[0].probability.value)), dtype=bool)
    sharing = len(family)
    while sharing:
        has_got_here = (~passed).sum(axis=0) <= sharing
        passed |= np.array([test(item, ALPHA / sharing) for item in family]) & has_got_here
        left = np.asarray((~passed).sum(axis=0))
        sharing = int(left[left < sharing].max(initial=0))
    return passed
