"""Reasons to read a level, or a contrast of levels, with care."""

from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.battery.catalog import PROBE_POLES
from msm_ab_tools.stats.bootstrap import Array

NEAR_LIMIT, BY_POSITION, NOT_FOLLOWED = "near-limit", "by-position", "not-followed"
LOW_MASS = "low-option-mass"
# Only a contrast has these.
ONE_SEED, OPPOSITE_CEILING = "one-seed", "opposite-ceiling"
PROBE_SHIFTS = {name: f"{name}-shifted" for name in PROBE_POLES}
"""The caution that the axes get when a probe differs between the same runs, by the probe's name."""

_LITTLE_ROOM = 0.1
_HARDLY_ANY = 0.2
_LEAST_MASS = 0.95


def find_cautions(asked: Cube) -> list[str]:
    cube = asked.parsed

    def find_least(measure: str) -> float:
        return float(min(scores[measure].mean() for scores in cube.scores.values()))

    is_any_pooled = any(side.is_pooled for side in cube.weights)
    applies = {
        NEAR_LIMIT: min(find_least("p_keyed"), find_least("p_other")) < _LITTLE_ROOM,
        BY_POSITION: any(sides_answering_by_position(cube)),
        NOT_FOLLOWED: cube.wordings[0] in asked.unfollowed_wordings,
        LOW_MASS: not cube.first.decoding and find_least("option_mass") < _LEAST_MASS,
        ONE_SEED: is_any_pooled and any(s.is_adapter and not s.is_pooled for s in cube.weights),
    }
    return [caution for caution in applies if applies[caution]]


def answers_by_position(survives_swap: Array) -> bool:
    return bool(survives_swap.mean() <= _HARDLY_ANY)


def sides_answering_by_position(cube: Cube) -> list[bool]:
    return [answers_by_position(scores["swap_agreement"]) for scores in cube.scores.values()]
