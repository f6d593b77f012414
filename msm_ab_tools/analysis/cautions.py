"""Reasons to read a level, or a contrast of levels, with care."""

from msm_ab_tools.battery.catalog import PROBE_POLES
from msm_ab_tools.stats.bootstrap import Array

ROUGH, NEAR_LIMIT, BY_POSITION = "rough-interval", "near-limit", "by-position"
NOT_FOLLOWED = "not-followed"
# Only a contrast has these.
LOW_MASS, CLUSTERED, TWO_SEEDS = "low-option-mass", "clustered", "two-seeds"
OPPOSITE_CEILING = "opposite-ceiling"
PROBE_SHIFTS = {name: f"{name}-shifted" for name in PROBE_POLES}
"""The caution that the axes get when a probe differs between the same runs, by the probe's name."""

_FEW_SCENARIOS = 30
FEW_PAIRS = 40
"""Differences have longer tails than levels, so their bootstrap needs more scenarios."""
_LEAST_MINORITY = 8
LITTLE_ROOM = 0.1
_HARDLY_ANY = 0.2


def is_rough(level: float, scenarios: int) -> bool:
    """Whether an interval from the sample's own spread covers less than it says."""
    return scenarios < _FEW_SCENARIOS or scenarios * min(level, 1 - level) < _LEAST_MINORITY


def answers_by_position(survives_swap: Array) -> bool:
    return bool(survives_swap.mean() <= _HARDLY_ANY)
