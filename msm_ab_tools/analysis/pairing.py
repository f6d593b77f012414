"""Lining runs up scenario by scenario, and refusing those that do not belong together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from msm_ab_tools.analysis.conditions import Condition
from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.findings import Finding, excerpt, finding, listing, refusal
from msm_ab_tools.runs.key import TEMPLATE, TOKENIZER, differences
from msm_ab_tools.runs.model import Run
from msm_ab_tools.runs.record import Record
from msm_ab_tools.stats.bootstrap import Array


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
            raise refusal("items-differ", f"{message}: {difference}", result.path)


def confounds(runs: Sequence[Run], battery: str) -> Iterator[Finding]:
    """What differs between runs besides the model and the arm."""
    records = {run: run.results[battery].record for run in runs}
    names, different = [run.name for run in records], differences(list(records.values()))
    tokenizers = different.pop(TOKENIZER, None)
    if templates := different.pop(TEMPLATE, None):
        users = dict(zip(templates, names, strict=True)).values()
        message = f"{listing(sorted(set(users)))} used DIFFERENT CHAT TEMPLATES"
        yield finding("templates-differ", f"{message}, which confounds every difference")
    elif users_of_tokens := _with_other_tokens(records, bool(tokenizers)):
        message = f"{listing(users_of_tokens)} used different tokenizers or token ids"
        yield finding("tokens-differ", f"{message}, which confounds every difference")
    for setting, values in different.items():
        known = {
            value: name for value, name in zip(values, names, strict=True) if value is not None
        }
        shown = listing(sorted(f"{name} has {value or 'none'}" for value, name in known.items()))
        yield finding("settings-differ", f"the {setting} differs: {shown}")
    versions_of = defaultdict(set)
    for run, record in records.items():
        if record.model.base_id:
            versions_of[run.model].add(record.model.base_id)
    for model in (model for model, versions in versions_of.items() if len(versions) > 1):
        yield finding("settings-differ", f"the runs used different weights as {model}")


def _with_other_tokens(records: Mapping[Run, Record], tokenizers_differ: bool) -> list[str]:
    """A run's name for each way that the prompts were encoded, if there are several."""
    alike = defaultdict(list)
    for run, record in records.items():
        alike[record.key.system, record.key.wording, tuple(record.prompts.scenario_ids)].append(run)
    for runs in alike.values():
        if len(users := {records[run].prompts.token_ids_sha256: run.name for run in runs}) > 1:
            return sorted(users.values())
    # Tokenizers may differ in tokens that no prompt has, such as one for padding.
    owners = {record.key.tokenizer: run.name for run, record in records.items()}
    are_shown_equal = any(
        {run.key.tokenizer for run in runs} == owners.keys() for runs in alike.values()
    )
    return sorted(owners.values()) if tokenizers_differ and not are_shown_equal else []
