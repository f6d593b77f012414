"""Lining runs up scenario by scenario, and refusing those that do not belong together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from msm_ab_tools.analysis.conditions import Condition
from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.findings import Finding, excerpt, finding, listing, refusal
from msm_ab_tools.runs.model import Run
from msm_ab_tools.runs.record import Record
from msm_ab_tools.stats.bootstrap import Array

_SETTINGS: dict[str, Callable[[Record], object]] = {
    "precision": lambda record: record.model.dtype,
    "quantisation": lambda record: record.model.quantization,
    "back end": lambda record: record.model.backend,
}


@dataclass(frozen=True)
class Paired:
    battery: BatteryInfo
    scenarios: list[Scenario]
    scores: dict[Condition, Array]
    """One row a seed and one column a scenario."""
    findings: list[Finding]

    def combine(self, weights: Mapping[Condition, float]) -> tuple[Array, list[Array]]:
        """The weighted sum for each scenario, and for each seed and scenario of each recipe."""
        total = np.zeros(len(self.scenarios))
        recipes: dict[str, Array] = {}
        for condition, weight in weights.items():
            total += weight * self.scores[condition].mean(axis=0)
            if condition.is_group:
                # Summing a recipe's arms seed by seed is what keeps them paired.
                earlier = recipes.get(condition.name, 0)
                recipes[condition.name] = earlier + weight * self.scores[condition]
        return total, list(recipes.values())


def pair(conditions: Sequence[Condition], battery: str, overlap: bool) -> Paired:
    runs = [run for condition in conditions for run in condition.runs]
    check_same_items(runs, battery)
    id_sets = [scenario_ids(run, battery) for run in runs]
    shared = frozenset.intersection(*id_sets)
    findings = []
    if any(ids != shared for ids in id_sets):
        sizes = listing([f"{r.label} {len(ids)}" for r, ids in zip(runs, id_sets, strict=True)])
        message = f"{battery}: the runs share {len(shared)} of their scenarios ({sizes})"
        if not overlap or not shared:
            fix = None if shared else "Score the same scenarios in every run."
            raise refusal("subsets-differ", message, fix=fix)
        findings.append(finding("overlap-used", message))
    scores = {
        condition: np.array([run.results[battery].only(shared).p_keyed for run in condition.runs])
        for condition in conditions
    }
    first = runs[0].results[battery].only(shared)
    return Paired(first.battery, first.scenarios, scores, findings)


def scenario_ids(run: Run, battery: str) -> frozenset[str]:
    return frozenset(run.results[battery].record.prompts.scenario_ids)


def check_same_items(runs: Sequence[Run], battery: str) -> None:
    """Runs pair by id and by content, so a file's other fields and row order do not matter."""
    seen: dict[str, tuple[Scenario, Run]] = {}
    run_of_set: dict[str, Run] = {}
    first = runs[0].results[battery].battery
    for run in runs:
        result = run.results[battery]
        info, other, difference = result.battery, runs[0], None
        run_of_set.setdefault(info.set, run)
        if {"bundled", "published"} <= set(run_of_set):
            other = run_of_set["bundled" if info.set == "published" else "published"]
            difference = "one set is bundled and the other published"
        elif (info.keyed_pole, info.other_pole) != (first.keyed_pole, first.other_pole):
            difference = "their poles differ"
        elif info.sha256 != first.sha256 and seen.keys().isdisjoint(scenario_ids(run, battery)):
            difference = "the files differ and share no id"
        for scenario in result.scenarios:
            earlier, owner = seen.setdefault(scenario.id, (scenario, run))
            if difference is None and earlier.question != scenario.question:
                other, difference = owner, f"the question of {excerpt(scenario.id)} differs"
        if difference:
            message = f"{other.label} and {run.label} scored different items as {battery}"
            raise refusal("items-differ", f"{message}: {difference}", run.paths[-1])


def confounds(runs: Sequence[Run], battery: str) -> Iterator[Finding]:
    """What differs between runs besides the model and the arm."""
    records = {run: run.results[battery].record for run in runs}
    templates = {record.prompts.template_sha256: run.name for run, record in records.items()}
    if len(templates) > 1:
        message = f"{listing(sorted(set(templates.values())))} used DIFFERENT CHAT TEMPLATES"
        yield finding("templates-differ", f"{message}, which confounds every difference")
    for setting, read in _SETTINGS.items():
        values = {read(record): run.name for run, record in records.items()}
        if len(values) > 1:
            shown = listing(sorted(f"{name} has {value}" for value, name in values.items()))
            yield finding("settings-differ", f"the {setting} differs: {shown}")
    versions_of = defaultdict(set)
    for run, record in records.items():
        if record.model.base_id:
            versions_of[run.model].add(record.model.base_id)
    for model in (model for model, versions in versions_of.items() if len(versions) > 1):
        yield finding("settings-differ", f"the runs used different weights as {model}")
