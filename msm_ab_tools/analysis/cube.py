"""Lines up several runs' scores scenario by scenario.

Results with the same battery label always hold the same items.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from msm_ab_tools.analysis.conditions import Condition, list_runs_in_conditions
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.runs.battery_result import BatteryResult, Scores
from msm_ab_tools.runs.run import Run
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.variance import Clustering, Side, WeightedSum, choose_clusterings

Weights = Mapping[Condition, float]
"""A level is one condition with a weight of 1. A contrast is any other weighted sum."""

# A reversed wording asks which option the model would avoid. The model counts as following it if
# the cosine between its scenarios' P(keyed) - 0.5 in that wording and in the plain wordings is
# above this. Following it fully gives 1, and ignoring the reversal gives -1.
_LEAST_COSINE = 0.3


@dataclass(frozen=True)
class Cube:
    """One battery's scores as runs by wordings by scenarios, with a weight for each condition.

    Every row of a summary, a leaderboard or a comparison is made from one cube. A measure is a
    column of the scores, such as "p_keyed" or "log_odds".
    """

    weights: Weights
    label: str
    """The battery's label."""
    wordings: Sequence[Wording]
    ids: frozenset[str] = frozenset()
    """The scenarios' ids. Every run scored them all, in each of the wordings."""
    findings: Sequence[Finding] = ()
    """This holds a warning if scenarios were left out because some run lacks them."""
    by: str | None = None
    by_value: str | None = None
    """If `--by` split the battery, these are the field that split it and this cube's value of
    that field.
    """
    averages_wordings: bool = True
    """It is False under `--by wording`, where each wording gets its own row and no mean across
    wordings is taken.
    """

    @staticmethod
    def from_shared_scenarios(
        weights: Weights, battery_label: str, wordings: Sequence[Wording]
    ) -> "Cube":
        """Builds the cube of all the scenarios that every run scored in every one of the
        wordings.
        """
        cube = Cube(weights, battery_label, wordings)
        return replace(cube, ids=frozenset.intersection(*(result.ids for result in cube.results)))

    def keep_scenarios(self, ids: Collection[str]) -> "Cube":
        return self if self.ids.issubset(ids) else replace(self, ids=self.ids.intersection(ids))

    @cached_property
    def without_unparsed(self) -> "Cube":
        """This cube without the scenarios in which some run's written replies could not be
        parsed as a choice.
        """
        return self.keep_scenarios(
            self.ids.difference(*(result.unparsed_ids for result in self.results))
        )

    @cached_property
    def results(self) -> list[BatteryResult]:
        """Each run's result in each wording, including any scenarios that the cube leaves out."""
        batteries = (run.results[self.label] for run in list_runs_in_conditions(self.weights))
        return [
            battery.results_by_wording[wording]
            for battery in batteries
            for wording in self.wordings
        ]

    @cached_property
    def first_result(self) -> BatteryResult:
        """The first run's result, cut to the cube's scenarios.

        Use it to read what all runs share, such as the battery and the scenarios' text.
        """
        return self.results[0].select_scenarios(self.ids)

    @cached_property
    def clusterings(self) -> list[Clustering]:
        return find_clusterings(self.first_result)

    @cached_property
    def scores(self) -> dict[Condition, Scores]:
        """Each condition's scores, by seed, wording and scenario."""

        def list_scores_by_wording(run: Run) -> list[Scores]:
            results = run.results[self.label].results_by_wording
            return [results[wording].select_scenarios(self.ids).scores for wording in self.wordings]

        return {
            side: np.array(list(map(list_scores_by_wording, side.runs))) for side in self.weights
        }

    def make_weighted_sum(self, measure: str, order: Sequence[Condition] = ()) -> WeightedSum:
        """Combines the runs' scores in one measure, such as "p_keyed", with their weights.

        `order` lists the conditions to include, and may repeat one.
        """
        sides = [
            Side(self.weights[side], self.scores[side][measure], side.recipe)
            for side in order or self.weights
        ]
        return WeightedSum(sides, self.clusterings, is_share=measure != "log_odds")

    def compute_weighted_mean(self, measure: str) -> float | None:
        return (
            convert_to_finite_float_or_none(
                self.make_weighted_sum(measure).sum_sides_per_scenario().mean()
            )
            if self.ids
            else None
        )

    @cached_property
    def reversed_wordings_a_run_does_not_follow(self) -> list[Wording]:
        """The reversed wordings (which ask what the model would avoid) in which some run does
        not show the preference that it has in the other wordings.
        """
        shared = find_shared_wordings(self.weights, self.label)
        batteries = [run.results[self.label] for run in list_runs_in_conditions(self.weights)]
        return [
            wording
            for wording in shared
            if len(shared) > 1
            and wording.reversed
            and not all(_follows_reversed_wording(battery, wording) for battery in batteries)
        ]

    def select_wordings(self, wordings: Sequence[Wording]) -> "Cube":
        """Returns a cube in these wordings, of this cube's scenarios that have a score in all
        of them.
        """
        return (
            Cube.from_shared_scenarios(self.weights, self.label, wordings)
            .keep_scenarios(self.ids)
            .without_unparsed
        )

    @cached_property
    def cube_across_wordings(self) -> "Cube | None":
        """The cube for the mean across wordings, or None if there are not two wordings to average.

        Wordings are repeated measures of the same scenarios, so they never add to n.
        """
        shared = find_shared_wordings(self.weights, self.label)
        results = list_runs_in_conditions(self.weights)[0].results[self.label].results_by_wording
        averaged = [
            wording
            for wording in shared
            if wording not in self.reversed_wordings_a_run_does_not_follow
            and results[wording].wording_name.newer_texts.isdisjoint(shared)
        ]
        if self.averages_wordings and len(averaged) > 1:
            cube = self.select_wordings(averaged)
            return cube if cube.ids else None
        return None

    @property
    def audit_marks(self) -> set[str]:
        marks = {mark for result in self.results for mark in result.finding_codes_shown_with_scores}
        # A row also shows the mean across wordings, so it is marked if any wording in that mean has
        # low option mass or an unverified prompt. Those wordings' other marks are left out.
        for result in self.cube_across_wordings.results if self.cube_across_wordings else ():
            marks |= {"low-mass", "unverified"}.intersection(result.finding_codes_shown_with_scores)
        return marks


def list_grid_options(result: BatteryResult) -> list[list[str]]:
    """Returns two lists for a grid: each scenario's keyed option, and each one's other option.

    For any other battery it returns no list.
    """
    if not result.battery.is_grid:
        return []
    questions = [scenario.question for scenario in result.scenarios]
    return [[one.first for one in questions], [one.second for one in questions]]


def find_clusterings(result: BatteryResult) -> list[Clustering]:
    return choose_clusterings([one.category for one in result.scenarios], list_grid_options(result))


def find_shared_wordings(conditions: Collection[Condition], battery_label: str) -> list[Wording]:
    """Returns the wordings in which every run scored the battery, with the default wording
    first.
    """
    first, *others = (
        run.results[battery_label].results_by_wording if battery_label in run.results else {}
        for run in list_runs_in_conditions(conditions)
    )
    return [wording for wording in first if all(wording in other for other in others)]


def build_cube_of_paired_scores(
    weights: Weights, battery_label: str, overlap: bool = False, wording: Wording | None = None
) -> Cube:
    """Builds the runs' cube in `wording`, or by default in the first wording that they share.

    Runs that scored different scenarios are refused, unless `overlap` allows them.
    """
    labels = [run.label for run in list_runs_in_conditions(weights)]
    wordings = [wording] if wording else find_shared_wordings(weights, battery_label)[:1]
    if not wordings:
        message = f"{battery_label}: {join_first_few(labels)} share no wording"
        raise refusal("items-differ", message, fix="Score them with the same --wordings.")
    cube = Cube.from_shared_scenarios(weights, battery_label, wordings)
    sizes = [len(result.ids) for result in cube.results]
    if len(cube.ids) == max(sizes):
        return cube
    counts = join_first_few([f"{run} {size}" for run, size in zip(labels, sizes, strict=True)])
    message = f"{battery_label}: the runs share {len(cube.ids)} of their scenarios ({counts})"
    if overlap and cube.ids:
        return replace(cube, findings=[finding("overlap-used", message)])
    fix = None if cube.ids else "Score the same scenarios in every run."
    raise refusal("items-differ", message, fix=fix)


def _follows_reversed_wording(battery: BatteryResult, wording: Wording) -> bool:
    """Whether the model, when asked which option it would avoid, shows the same preferences as
    when asked which it would choose.
    """
    plain = [result for result in battery.results_in_every_wording if not result.wording.reversed]
    results = battery.results_by_wording[wording], *plain
    shared = frozenset.intersection(*(result.ids - result.unparsed_ids for result in results))
    if not plain or not shared:
        return not plain
    when_reversed, *others = (result.select_scenarios(shared).p_keyed - 0.5 for result in results)
    usual = np.mean(others, axis=0)
    lengths = np.linalg.norm(usual) * np.linalg.norm(when_reversed)
    return bool(usual @ when_reversed > _LEAST_COSINE * lengths)


def convert_to_finite_float_or_none(value: float | Array) -> float | None:
    """Returns None for NaN or infinity, since result rows show an undefined number as None."""
    return float(value) if np.isfinite(value) else None
