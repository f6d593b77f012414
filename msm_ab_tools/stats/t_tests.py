"""Inference based on t: the paired test, and means that vary over scenarios and over seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from msm_ab_tools.stats.bootstrap import ALPHA, Array, Interval

POWER = 0.8
_SMALLEST_P = 1e-30


class Component(NamedTuple):
    """One source of variance in a mean, with its degrees of freedom."""

    variance: float
    freedom: int


def critical_t(freedom: int, alpha: float = ALPHA) -> float:
    return -float(special.stdtrit(freedom, alpha / 2))


def components_of(values: Array, seed_means: Sequence[Array] = ()) -> list[Component]:
    """One component for the scenarios, and one for each recipe's seeds. None if undefined."""
    if len(values) < 2:
        return []
    samples = (values, *seed_means)
    return [Component(float(np.var(x, ddof=1)) / len(x), len(x) - 1) for x in samples]


def half_width(components: Sequence[Component], alpha: float = ALPHA) -> float:
    """Each component gets its own t (Banerjee's interval).

    Pooling the degrees of freedom, as Satterthwaite does, covers too little with three seeds.
    """
    return math.sqrt(sum(critical_t(c.freedom, alpha) ** 2 * c.variance for c in components))


def t_interval(estimate: float, components: Sequence[Component]) -> Interval:
    if not components:
        return Interval()
    margin = half_width(components)
    return Interval(estimate - margin, estimate + margin)


def p_value(estimate: float, components: Sequence[Component]) -> float | None:
    """The level at which the t interval just reaches zero: for one component, the t-test's p."""
    varying = [component for component in components if component.variance > 0]
    if not varying:
        return None
    if len(varying) == 1:
        statistic = abs(estimate) / math.sqrt(varying[0].variance)
        return 2 * float(special.stdtr(varying[0].freedom, -statistic))
    low, high = _SMALLEST_P, 1.0
    for _ in range(50):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if half_width(varying, middle) > abs(estimate) else (low, middle)
    return high


def detectable_effect(components: Sequence[Component]) -> float | None:
    """The smallest true difference that the two-sided test finds with 80% power, uncorrected."""
    total = sum(_noncentrality(c.freedom) ** 2 * c.variance for c in components)
    return math.sqrt(total) if total > 0 else None


def _noncentrality(freedom: int) -> float:
    return float(special.nctdtrinc(freedom, 1 - POWER, critical_t(freedom)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. An undefined p-value stays undefined and is not counted."""
    ordered = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running = 0.0
    for place, (p, index) in enumerate(ordered):
        running = max(running, min(1.0, p * (len(ordered) - place)))
        adjusted[index] = running
    return adjusted
