"""Finds cautions: reasons to read a level or a contrast with care, such as answering by
position.
"""

from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.battery.catalog import PROBE_POLES
from msm_ab_tools.stats.bootstrap import Array

NEAR_LIMIT, BY_POSITION, NOT_FOLLOWED = "near-limit", "by-position", "not-followed"
LOW_MASS = "low-option-mass"
# The cautions below apply only to contrasts, and never to a single run's level.
ONE_SEED, OPPOSITE_CEILING = "one-seed", "opposite-ceiling"
PROBE_SHIFTS = {name: f"{name}-shifted" for name in PROBE_POLES}
"""For each probe's name, the caution that a contrast on an axis gets if the same runs also
differ on that probe.
"""

_NEAR_LIMIT_DISTANCE = 0.1
_MOST_SWAP_AGREEMENT_BY_POSITION = 0.2
_LEAST_MASS = 0.95


def find_cautions(cube_with_unparsed: Cube) -> list[str]:
    cube = cube_with_unparsed.without_unparsed

    def find_lowest_mean(measure: str) -> float:
        return float(min(scores[measure].mean() for scores in cube.scores.values()))

    is_any_pooled = any(side.is_pooled for side in cube.weights)
    applies = {
        NEAR_LIMIT: min(find_lowest_mean("p_keyed"), find_lowest_mean("p_other"))
        < _NEAR_LIMIT_DISTANCE,
        BY_POSITION: any(flag_sides_answering_by_position(cube)),
        NOT_FOLLOWED: cube.wordings[0]
        in cube_with_unparsed.reversed_wordings_a_run_does_not_follow,
        LOW_MASS: not cube.first_result.decoding and find_lowest_mean("option_mass") < _LEAST_MASS,
        ONE_SEED: is_any_pooled and any(s.is_adapter and not s.is_pooled for s in cube.weights),
    }
    return [caution for caution in applies if applies[caution]]


def answers_by_position(survives_swap: Array) -> bool:
    return bool(survives_swap.mean() <= _MOST_SWAP_AGREEMENT_BY_POSITION)


def flag_sides_answering_by_position(cube: Cube) -> list[bool]:
    return [answers_by_position(scores["swap_agreement"]) for scores in cube.scores.values()]
