"""How many scenarios and seeds a study needs, from a pilot."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msm_ab_tools.analysis.contrasts.compare import compare
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.estimates import sides_answering_by_position
from msm_ab_tools.core.analysis_options import CompareOptions, PlanOptions
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.options import with_arguments
from msm_ab_tools.core.tabular import Tabular
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.battery_result import stack_orders
from msm_ab_tools.runs.load import Paths
from msm_ab_tools.stats.components import SCENARIOS, SEEDS
from msm_ab_tools.stats.power import SIZES, Pilot, PilotSide, seed_counts
from msm_ab_tools.stats.t_tests import POWER

_ALTERNATIVES = 3
_LEAST_PILOT = 10


@dataclass(frozen=True)
class StudySize:
    """What one contrast needs on one battery, for an 80% chance of `moved`.

    Attributes:
        name, battery, family_size: as in the pilot's Contrast.
        effect: the true difference in P(keyed) that is planned for.
        pilot_scenarios, pilot_seeds: the pilot's size. It has one seed unless seeds are pooled.
        pilot_power: the chance of `moved` in a new study of that size.
        seeds, scenarios: the fewest seeds that suffice, from the pilot's number up, and the
            scenarios that they need. None if no size was found.
        scenarios_by_seeds: the scenarios needed with each number of seeds that was tried.
        limited_by: "scenarios" or "seeds": doubling it helps more than doubling the other.
        advice: all this in words, or why there is no plan.
        power_low, power_high: how far the true chance at the planned size may be from 80%, given
            what the pilot leaves unknown. At least four such ranges in five hold it.
    """

    name: str
    battery: str
    effect: float
    family_size: int
    pilot_scenarios: int
    pilot_seeds: int
    pilot_power: float | None = None
    seeds: int | None = None
    scenarios: int | None = None
    scenarios_by_seeds: dict[int, int | None] = field(default_factory=dict)
    limited_by: str | None = None
    advice: str = ""
    power_low: float | None = None
    power_high: float | None = None

    main_columns = ("name", "battery", "pilot_power", "seeds", "scenarios", "limited_by", "advice")


@dataclass(frozen=True, repr=False)
class Plan(Tabular):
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


@with_arguments(PlanOptions)
def plan(results: Paths, **options: Any) -> Plan:
    """How many scenarios and seeds give each contrast of a pilot an 80% chance of `moved`.

    Args:
        results: the pilot: whatever `load_runs` takes.
    """
    asked = PlanOptions.of(options)
    if not asked.effect:
        fix = "Use a difference in P(keyed) between -1 and 1 other than 0, such as 0.05."
        raise refusal("bad-option", "effect cannot be 0", fix=fix)
    pilot = compare(results, **asked.given(CompareOptions))
    contrasts = tracked(list(zip(pilot.contrasts, pilot.cubes, strict=True)), "Planning")
    return Plan([_size_for(asked.effect, row, cube) for row, cube in contrasts], pilot.findings)


def _size_for(effect: float, row: Contrast, cube: Cube) -> StudySize:
    seeds = min((count for count in row.seeds if count > 1), default=1)
    size = StudySize(row.name, row.battery, effect, row.family_size, row.n, seeds)
    if obstacle := _obstacle(row, cube):
        return replace(size, advice=obstacle)
    sides = [
        PilotSide(weight, stack_orders(cube.scores[side][:, 0], "log_odds"), side.recipe)
        for side, weight in cube.weights.items()
    ]
    pilot = Pilot(sides, effect, row.margin, row.family_size)
    if not pilot.has_room:
        return replace(size, advice=f"P(keyed) has no room for a difference of {effect:+g}.")
    return _searched(replace(size, pilot_power=pilot.chance(row.n, seeds)), pilot)


def _obstacle(row: Contrast, cube: Cube) -> str | None:
    if row.scale == ANSWERS:
        return "A plan needs scores, and this contrast is of written answers."
    if cube.battery.is_grid:
        return "A grid's verdict rests on its options, so more scenarios of them do not help."
    if row.n < _LEAST_PILOT:
        return f"The pilot is too small: score at least {_LEAST_PILOT} scenarios."
    if row.log_odds_difference is None:
        return "An answer has a probability of exactly 0: score the pilot in a higher precision."
    if all(sides_answering_by_position(cube)):
        return "Every side answers by position, so no size of study can measure a preference."
    return None


def _searched(size: StudySize, pilot: Pilot) -> StudySize:
    needed: dict[int, int | None] = {}
    hopeless = []
    for seeds in seed_counts(size.pilot_seeds):
        if pilot.has_too_few(seeds):
            hopeless.append(seeds)
        needed[seeds] = None if seeds in hopeless else pilot.scenarios_needed(seeds)
        if len(needed) - len(hopeless) >= _ALTERNATIVES and (any(needed.values()) or not hopeless):
            break
    seeds_found, scenarios = next(((k, n) for k, n in needed.items() if n), (None, None))
    if seeds_found and scenarios and seeds_found == size.pilot_seeds:
        # If twice the seeds do with half the scenarios, then seeds are worth more.
        is_seeds = seeds_found > 1 and pilot.chance(scenarios // 2, 2 * seeds_found) > POWER
        limit = SEEDS if is_seeds else SCENARIOS
    else:
        limit = SEEDS if seeds_found or hopeless else SCENARIOS
    size = replace(
        size, seeds=seeds_found, scenarios=scenarios, scenarios_by_seeds=needed, limited_by=limit
    )
    if seeds_found and scenarios:
        low, high = pilot.chance_range(scenarios, seeds_found)
        size = replace(size, power_low=low, power_high=high)
    return replace(size, advice=_advice(size, hopeless))


def _advice(size: StudySize, hopeless: Sequence[int]) -> str:
    sentences = []
    if hopeless:
        most = f"{max(hopeless)} seeds or fewer"
        sentences.append(f"With {most}, no number of scenarios gives an {POWER:.0%} chance.")
    if size.scenarios:
        seeds = f" and {size.seeds} seeds" if size.pilot_seeds > 1 else ""
        sentences.append(
            f"Use {size.scenarios:,} scenarios{seeds}: the true chance there is likely to be "
            f"{size.power_low:.0%} to {size.power_high:.0%}."
        )
    elif len(hopeless) < len(size.scenarios_by_seeds):
        sentences.append(
            f"Even {SIZES[-1]:,} scenarios are too few: so small an effect is negligible, or "
            "this pilot cannot tell it from a change of confidence. A larger pilot may."
        )
    if size.pilot_seeds == 1:
        sentences.append("This is for these very runs: to plan seeds, pool three in the pilot.")
    elif size.scenarios:
        sentences.append(f"The {size.limited_by} limit the study.")
    return " ".join(sentences)
