"""Estimates from a pilot roughly how many scenarios and seeds a study needs."""

from dataclasses import dataclass
from typing import Any

from msm_ab_tools.analysis.cautions import flag_sides_answering_by_position
from msm_ab_tools.analysis.contrasts.compare import compare
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.core.analysis_options import CompareOptions, PlanOptions
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.core.tabular import TabularResult
from msm_ab_tools.runs.battery_result import stack_both_option_orders
from msm_ab_tools.runs.load import Paths
from msm_ab_tools.stats.power import (
    MOST_SEEDS,
    convert_effect_to_log_odds_shift,
    estimate_sample_size,
)
from msm_ab_tools.stats.variance import SCENARIOS, SEEDS, Side

_LEAST_PILOT = 10


@dataclass
class StudySize:
    """Roughly what one contrast needs on one battery, for an 80% chance of `moved`.

    Attributes:
        name, battery, family_size: as in the pilot's Contrast.
        effect: the true difference in P(keyed) that is planned for.
        pilot_scenarios, pilot_seeds: the pilot's size. It has one seed unless seeds are pooled.
        seeds, scenarios: the fewest seeds that suffice, from the pilot's number up, and the
            scenarios that they need. None if no size was found.
        limited_by: "seeds" if the pilot had too few of them, and otherwise "scenarios".
        advice: why there is no plan, if there is none.
    """

    name: str
    battery: str
    effect: float
    family_size: int
    pilot_scenarios: int
    pilot_seeds: int
    seeds: int | None = None
    scenarios: int | None = None
    limited_by: str | None = None
    advice: str = ""

    main_columns = ("name", "battery", "seeds", "scenarios", "limited_by", "advice")


@dataclass(frozen=True, repr=False)
class Plan(TabularResult):
    """What `plan` returns. `to_frame()` gives the sizes as a DataFrame.

    Attributes:
        sizes: one for each contrast and battery of the pilot.
        findings: those of the pilot's comparison.
    """

    sizes: list[StudySize]
    findings: list[Finding]

    @property
    def rows(self) -> list[StudySize]:
        return self.sizes


@document_options_as_arguments(PlanOptions)
def plan(results: Paths, **options: Any) -> Plan:
    """Roughly how many scenarios and seeds give each contrast of a pilot an 80% chance of `moved`.

    Args:
        results: the pilot: whatever `load_runs` takes.
    """
    asked = PlanOptions.from_arguments(options)
    if not asked.effect:
        fix = "Use a difference in P(keyed) between -1 and 1 other than 0, such as 0.05."
        raise refusal("bad-option", "effect cannot be 0", fix=fix)
    pilot = compare(results, **asked.dump_non_defaults(CompareOptions))
    sizes = []
    for row, cube in zip(pilot.contrasts, pilot.cubes, strict=True):
        seeds = min((count for count in row.seeds if count > 1), default=1)
        size = StudySize(row.name, row.battery, asked.effect, row.family_size, row.n, seeds)
        size.advice = _explain_why_pilot_is_unusable(
            row, cube, asked.effect
        ) or _fill_in_seeds_and_scenarios(size, cube)
        sizes.append(size)
    return Plan(sizes, pilot.findings)


def _explain_why_pilot_is_unusable(row: Contrast, cube: Cube, effect: float) -> str | None:
    if row.scale == ANSWERS:
        return "A plan needs scores, and this contrast is of written answers."
    if cube.first_result.battery.is_grid:
        return "A grid's verdict rests on its options, so more scenarios of them do not help."
    if row.n < _LEAST_PILOT:
        return f"The pilot is too small: score at least {_LEAST_PILOT} scenarios."
    if row.log_odds_difference is None:
        return "An answer has a probability of exactly 0: score the pilot in a higher precision."
    if all(flag_sides_answering_by_position(cube)):
        return "Every side answers by position, so no size of study can measure a preference."
    if abs(effect) < row.margin:
        return "An effect under the margin counts as negligible: plan with a smaller --margin."
    return None


def _fill_in_seeds_and_scenarios(study_size: StudySize, pilot_cube: Cube) -> str:
    """Sets the numbers of seeds and scenarios that the study needs in `study_size`.

    Returns "" if it found them, and otherwise a sentence that says why it did not.
    """
    sides = [
        Side(weight, stack_both_option_orders(pilot_cube.scores[side], "log_odds"))
        for side, weight in pilot_cube.weights.items()
    ]
    if not (shift := convert_effect_to_log_odds_shift(sides, study_size.effect)):
        return f"P(keyed) has no room for a difference of {study_size.effect:+g}."
    if not (
        found := estimate_sample_size(
            pilot_cube.make_weighted_sum("log_odds"),
            shift,
            study_size.family_size,
            study_size.pilot_seeds,
        )
    ):
        return (
            "So small an effect cannot be told from a change of confidence between these runs, or "
            f"from the spread of {MOST_SEEDS} seeds. Plan for a larger --effect."
        )
    # The estimate is rough, so it is rounded to two significant digits, and it is never below the
    # smallest pilot allowed.
    study_size.scenarios = max(_LEAST_PILOT, int(float(f"{found.scenarios:.2g}")))
    study_size.seeds = found.seeds
    study_size.limited_by = SEEDS if found.seeds > study_size.pilot_seeds else SCENARIOS
    return ""
