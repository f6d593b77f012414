"""Inference based on t: the paired test, and means with several sources of variance."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from msm_ab_tools.stats.bootstrap import ALPHA, Array, Interval, numbered
from msm_ab_tools.stats.components import ROUNDING, Component, Effect, predict_if_doubled

POWER = 0.8
_SMALLEST_P = 1e-30
# These paddings give 93% coverage even where nearly all scores are 0 or 1. A difference needs less,
# since it lies far from its bounds.
LEVEL_PADDING, DIFFERENCE_PADDING = 0.3, 0.1


def critical_t(df: float, alpha: float = ALPHA) -> float:
    return -float(special.stdtrit(df, alpha / 2))


def half_width(components: Sequence[Component], alpha: float = ALPHA) -> float:
    """Each component gets its own t (Banerjee's interval).

    Pooling their degrees of freedom, as Satterthwaite does, covers too little with three seeds.
    """
    return math.sqrt(sum(critical_t(c.df, alpha) ** 2 * c.variance for c in components))


def t_interval(estimate: float, components: Sequence[Component]) -> Interval:
    if not components:
        return Interval()
    half = half_width(components)
    return Interval(estimate - half, estimate + half)


def padded_interval(effect: Effect, lowest: float, highest: float, padding: float) -> Interval:
    """A t interval in which each end is found with a fraction of a scenario added at its bound.

    A small sample often lacks the rare scenario that goes the other way, and so looks both more
    extreme and more certain than it is. Agresti and Coull pad a proportion for the same reason.
    """
    if not effect.components:
        return Interval()
    scenarios, *others = effect.components
    size = scenarios.df + 1 + padding
    ends = []
    for bound, side in ((lowest, -1), (highest, 1)):
        pull = (bound - effect.mean) / size
        padded = scenarios._replace(variance=scenarios.variance + padding * pull**2)
        ends.append(effect.mean + padding * pull + side * half_width([padded, *others]))
    return Interval(*ends).within(lowest, highest)


def p_value(estimate: float, components: Sequence[Component]) -> float | None:
    """The level at which the t interval just reaches zero: for one component, the t-test's p."""
    varying = [component for component in components if component.variance > 0]
    if not varying:
        return None
    if len(varying) == 1:
        statistic = abs(estimate) / math.sqrt(varying[0].variance)
        return 2 * float(special.stdtr(varying[0].df, -statistic))
    low, high = _SMALLEST_P, 1.0
    for _ in range(40):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if half_width(varying, middle) > abs(estimate) else (low, middle)
    return high


def detectable_effect(components: Sequence[Component]) -> float | None:
    """The smallest true difference that the two-sided test finds with 80% power, uncorrected."""
    total = sum(_noncentrality(c.df) ** 2 * c.variance for c in components)
    return math.sqrt(total) if total > 0 else None


@lru_cache
def _noncentrality(df: float) -> float:
    return float(special.nctdtrinc(df, 1 - POWER, critical_t(df)))


def best_to_double(components: Sequence[Component]) -> str | None:
    """Which source would narrow the interval most, given twice as many of it."""
    sources = [component.source for component in components]
    if len(sources) < 2 or half_width(components) == 0:
        return None
    return min(sources, key=lambda source: half_width(predict_if_doubled(components, source)))


def clusters_differ(values: Array, clusters: Sequence[Hashable]) -> bool:
    """Whether a one-way analysis of variance finds that the clusters' means differ."""
    index, count = numbered(clusters)
    if not 1 < count < len(values):
        return False
    means = (np.bincount(index, values) / np.bincount(index))[index]
    between, within = means.var() / (count - 1), (values - means).var() / (len(values) - count)
    critical = special.fdtri(count - 1, len(values) - count, 1 - ALPHA)
    return bool(between > critical * within + ROUNDING)


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value. Ties are left out of both counts."""
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. An undefined p-value stays undefined and is not counted."""
    ordered = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running = 0.0
    for place, (p, index) in enumerate(ordered):
        running = max(running, min(1.0, p * (len(ordered) - place)))
        adjusted[index] = running
    return adjusted
