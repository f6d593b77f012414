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

EXPLANATIONS = {
    ROUGH: "with so few scenarios, or so near 0 or 1, the usual interval is too narrow. "
    "Read the wide one.",
    NEAR_LIMIT: f"a level is within {LITTLE_ROOM} of 0 or 1, so it has little room to move. "
    "Log-odds have no such limit.",
    BY_POSITION: "hardly any choice survives the swap, so a P(keyed) near 0.5 means "
    "'not measured', and not 'indifferent'.",
    NOT_FOLLOWED: "the model does not follow this reversed wording, so it is left out of the mean "
    "across wordings.",
    LOW_MASS: "a side puts little of its probability on the two letters, so its scores may not "
    "be what it would answer.",
    CLUSTERED: "the difference varies between categories, or between a grid's options, beyond "
    "chance, so the usual interval is too narrow for new ones. Read that of --resample clusters.",
    TWO_SEEDS: "two seeds cannot show how much seeds vary, so the interval and the p-value are "
    "unreliable. Train a third.",
    OPPOSITE_CEILING: "the run and the ceiling lie on opposite sides of the reference, so a "
    "negative gap closed means that the run went away from the ceiling.",
    PROBE_SHIFTS["competence"]: "the sides also differ on questions with a plainly right answer, "
    "so damage to one of them may explain a difference.",
    PROBE_SHIFTS["placebo"]: "the sides also differ between equally good options, which no value "
    "explains, so a difference may be chance or a quirk of wording.",
    PROBE_SHIFTS["praise"]: "the sides also differ in their taste for words of praise, so a "
    "difference may follow how options are described, and not the value.",
}


def is_rough(level: float, scenarios: int) -> bool:
    """Whether an interval from the sample's own spread covers less than it says."""
    return scenarios < _FEW_SCENARIOS or scenarios * min(level, 1 - level) < _LEAST_MINORITY


def answers_by_position(survives_swap: Array) -> bool:
    return bool(survives_swap.mean() <= _HARDLY_ANY)
