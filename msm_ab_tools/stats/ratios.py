"""One mean as a share of another, both from the same scenarios."""

from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.stats.bootstrap import Array, Bootstrap, Interval
from msm_ab_tools.stats.components import ROUNDING, effect_of
from msm_ab_tools.stats.t_tests import half_width

SumAndRecipes = tuple[Array, Sequence[Array]]
"""One number for each scenario, and each recipe's contribution to it, seed by seed."""

_FARTHEST = 1e6


class Share(NamedTuple):
    value: float | None = None
    interval: Interval = Interval()


def share_of(part: SumAndRecipes, whole: SumAndRecipes, bootstrap: Bootstrap | None) -> Share:
    """The share is undefined unless the interval of the whole excludes zero.

    The interval is the bootstrap's. With seeds or with no bootstrap it is Fieller's: the shares
    for which the t interval of `part - share * whole` holds zero.
    """
    from scipy.optimize import brentq

    size = effect_of(*whole)
    if not size.components or abs(size.mean) <= half_width(size.components) + ROUNDING:
        return Share()
    share = float(part[0].mean()) / size.mean
    if not abs(share) < _FARTHEST:
        return Share()
    if bootstrap and not part[1]:
        return Share(share, bootstrap.ratio_interval(part[0].ravel(), whole[0].ravel()))

    def excess(tried: float) -> float:
        recipes = [
            of_part - tried * of_whole for of_part, of_whole in zip(part[1], whole[1], strict=True)
        ]
        rest = effect_of(part[0] - tried * whole[0], recipes)
        return abs(rest.mean) - half_width(rest.components) - ROUNDING

    ends = (share - _FARTHEST, share + _FARTHEST)
    if min(map(excess, ends)) <= 0:
        return Share(share)
    return Share(share, Interval(*(float(brentq(excess, share, end)) for end in ends)))
