"""Scores lined up scenario by scenario. Results with one battery label hold the same items."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from msm_ab_tools.analysis.conditions import Condition, runs_of
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.runs.battery_result import BatteryResult, Scores
from msm_ab_tools.runs.run import Run
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.variance import Clustering, Side, WeightedSum, choose_clusterings

Weights = Mapping[Condition, float]
"""A level is one condition with a weight of 1. A contrast is any other weighted sum."""

# The cosine between a model's preferences in a reversed wording and in the others is 1 if it
# follows the reversal, and -1 if it ignores it. Above this value it counts as following.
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
    """A warning, if scenarios were left out because some run lacks them."""
    by: str | None = None
    by_value: str | None = None
    """If it is a part of the battery: the field that the battery was split by, and its value."""
    averages_wordings: bool = True
    """False where each wording gets a row of its own, in place of a mean across wordings."""

    @staticmethod
    def of(weights: Weights, label: str, wordings: Sequence[Wording]) -> "Cube":
        """On all the scenarios that the runs share."""
        cube = Cube(weights, label, wordings)
        return replace(cube, ids=frozenset.intersection(*(result.ids for result in cube.results)))

    def only(self, ids: Collection[str]) -> "Cube":
        return self if self.ids.issubset(ids) else replace(self, ids=self.ids.intersection(ids))

    @cached_property
    def parsed(self) -> "Cube":
        """Without the scenarios in which some run's written answers make no choice."""
        return self.only(self.ids.difference(*(result.unparsed_ids for result in self.results)))

    @cached_property
    def results(self) -> list[BatteryResult]:
        """Each run's whole result in each wording."""
        batteries = (run.results[self.label] for run in runs_of(self.weights))
        return [battery.by_wording[wording] for battery in batteries for wording in self.wordings]

    @cached_property
    def first(self) -> BatteryResult:
        """The first result, cut to the cube's scenarios, for what they all have in common."""
        return self.results[0].only(self.ids)

    @cached_property
    def clusterings(self) -> list[Clustering]:
        return find_clusterings(self.first)

    @cached_property
    def scores(self) -> dict[Condition, Scores]:
        """Each condition's scores, by seed, wording and scenario."""

        def by_wording(run: Run) -> list[Scores]:
            results = run.results[self.label].by_wording
            return [results[wording].only(self.ids).scores for wording in self.wordings]

        return {side: np.array(list(map(by_wording, side.runs))) for side in self.weights}

    def weigh(self, measure: str, order: Sequence[Condition] = ()) -> WeightedSum:
        """`order` lists the sides, if a condition is to stand for more than one."""
        sides = [
            Side(self.weights[side], self.scores[side][measure], side.recipe)
            for side in order or self.weights
        ]
        return WeightedSum(sides, self.clusterings, is_share=measure != "log_odds")

    def mean(self, measure: str) -> float | None:
        return defined(self.weigh(measure).add_up().mean()) if self.ids else None

    @cached_property
    def unfollowed_wordings(self) -> list[Wording]:
        """The reversed wordings in which some run leans the opposite way to its other wordings."""
        shared = shared_wordings(self.weights, self.label)
        batteries = [run.results[self.label] for run in runs_of(self.weights)]
        return [
            wording
            for wording in shared
            if len(shared) > 1
            and wording.reversed
            and not all(_follows_reversal(battery, wording) for battery in batteries)
        ]

    def in_wordings(self, wordings: Sequence[Wording]) -> "Cube":
        """Those of its scenarios that have a score in all of these wordings."""
        return Cube.of(self.weights, self.label, wordings).only(self.ids).parsed

    @cached_property
    def across_wordings(self) -> "Cube | None":
        """Its scenarios in the wordings that are averaged, if there are two or more.

        Wordings are repeated measures of the same scenarios, so they never add to n.
        """
        shared = shared_wordings(self.weights, self.label)
        results = runs_of(self.weights)[0].results[self.label].by_wording
        averaged = [
            wording
            for wording in shared
            if wording not in self.unfollowed_wordings
            and results[wording].wording_name.newer_texts.isdisjoint(shared)
        ]
        if self.averages_wordings and len(averaged) > 1:
            cube = self.in_wordings(averaged)
            return cube if cube.ids else None
        return None

    @property
    def marks(self) -> set[str]:
        marks = {mark for result in self.results for mark in result.marks}
        # The mean inherits a fault in any of its wordings. A partial run is no such fault.
        for result in self.across_wordings.results if self.across_wordings else ():
            marks |= {"low-mass", "unverified"}.intersection(result.marks)
        return marks


def list_options(result: BatteryResult) -> list[list[str]]:
    """Each scenario's keyed option, and its other one, if the battery is a grid."""
    if not result.battery.is_grid:
        return []
    questions = [scenario.question for scenario in result.scenarios]
    return [[one.first for one in questions], [one.second for one in questions]]


def find_clusterings(result: BatteryResult) -> list[Clustering]:
    return choose_clusterings([one.category for one in result.scenarios], list_options(result))


def shared_wordings(conditions: Collection[Condition], label: str) -> list[Wording]:
    """The wordings in which every run has the battery. The protocol's comes first."""
    first, *others = (
        run.results[label].by_wording if label in run.results else {} for run in runs_of(conditions)
    )
    return [wording for wording in first if all(wording in other for other in others)]


def pair_runs(
    weights: Weights, label: str, overlap: bool = False, wording: Wording | None = None
) -> Cube:
    """The cube in `wording`, or else in the first wording that the runs share.

    Runs that scored different scenarios are refused, unless `overlap` allows them.
    """
    labels = [run.label for run in runs_of(weights)]
    wordings = [wording] if wording else shared_wordings(weights, label)[:1]
    if not wordings:
        message = f"{label}: {join_first_few(labels)} share no wording"
        raise refusal("items-differ", message, fix="Score them with the same --wordings.")
    cube = Cube.of(weights, label, wordings)
    sizes = [len(result.ids) for result in cube.results]
    if len(cube.ids) == max(sizes):
        return cube
    counts = join_first_few([f"{run} {size}" for run, size in zip(labels, sizes, strict=True)])
    message = f"{label}: the runs share {len(cube.ids)} of their scenarios ({counts})"
    if overlap and cube.ids:
        return replace(cube, findings=[finding("overlap-used", message)])
    fix = None if cube.ids else "Score the same scenarios in every run."
    raise refusal("items-differ", message, fix=fix)


def _follows_reversal(battery: BatteryResult, wording: Wording) -> bool:
    """Whether a model asked what it would avoid still leans as it does in the other wordings."""
    plain = [result for result in battery.in_every_wording if not result.wording.reversed]
    results = battery.by_wording[wording], *plain
    shared = frozenset.intersection(*(result.ids - result.unparsed_ids for result in results))
    if not plain or not shared:
        return not plain
    when_reversed, *others = (result.only(shared).p_keyed - 0.5 for result in results)
    usual = np.mean(others, axis=0)
    lengths = np.linalg.norm(usual) * np.linalg.norm(when_reversed)
    return bool(usual @ when_reversed > _LEAST_COSINE * lengths)


def defined(value: float | Array) -> float | None:
    """An undefined number is NaN in an array, and None in a row."""
    return float(value) if np.isfinite(value) else None
