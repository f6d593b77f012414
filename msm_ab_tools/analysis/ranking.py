"""The leaderboard: every run's level and rank on each battery, with no overall score."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from msm_ab_tools.analysis.conditions import Condition, batteries_of, make_conditions, seed_notice
from msm_ab_tools.analysis.estimates import estimate
from msm_ab_tools.analysis.intervals import make_bootstrap
from msm_ab_tools.analysis.pairing import Paired, check_same_items, confounds, pair, scenario_ids
from msm_ab_tools.analysis.summary import battery_fields
from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.findings import Finding, finding, listing, refusal, unique
from msm_ab_tools.progress import tracked
from msm_ab_tools.protocol import RESAMPLES, SEED
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.model import Study
from msm_ab_tools.stats.bootstrap import Array, Bootstrap
from msm_ab_tools.stats.ranks import Rank, rank_intervals


@dataclass(frozen=True)
class Entry:
    run: str
    arm: str
    seeds: int
    battery: str
    battery_set: str
    kind: str
    keyed_pole: str
    other_pole: str
    n: int
    p_keyed: float
    ci_low: float | None
    ci_high: float | None
    interval: str
    rank: int | None
    """1 is nearest the keyed pole: a direction, not a merit."""
    rank_low: int | None
    rank_high: int | None
    marks: list[str]


@dataclass(frozen=True)
class Leaderboard:
    entries: list[Entry]
    findings: list[Finding]


def leaderboard(
    results: Study | Paths,
    *,
    groups: Mapping[str, str] | None = None,
    sort: str | None = None,
    overlap: bool = False,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> Leaderboard:
    """Entries run by run; with `sort`, from the highest P(keyed) on that battery down."""
    bootstrap = make_bootstrap(resamples, seed)
    study = as_study(results)
    conditions = make_conditions(study.runs, groups)
    batteries = batteries_of(conditions)
    if sort and battery_name(sort) not in batteries:
        fix = f"Use one of {listing(batteries, 20)}."
        raise refusal("bad-option", f"no run scored the battery {sort!r}", fix=fix)

    findings = study.findings + seed_notice(conditions)
    entries: list[Entry] = []
    for battery in tracked(batteries, "Ranking"):
        entries += _battery_entries(conditions, battery, overlap, bootstrap, findings)
    place = {condition.label: index for index, condition in enumerate(conditions)}
    level = {e.run: e.p_keyed for e in entries if sort and e.battery == battery_name(sort)}
    entries.sort(key=lambda entry: (-level.get(entry.run, -1), place[entry.run]))
    return Leaderboard(entries, unique(findings))


def _battery_entries(
    conditions: Sequence[Condition],
    battery: str,
    overlap: bool,
    bootstrap: Bootstrap,
    findings: list[Finding],
) -> list[Entry]:
    scored = [condition for condition in conditions if condition.has(battery)]
    for condition in conditions:
        if not condition.has(battery) and any(battery in run.results for run in condition.runs):
            message = f"{battery} was not scored in all of {condition.label}"
            findings.append(finding("battery-unpaired", message))
    if not scored:
        return []
    runs = [run for condition in scored for run in condition.runs]
    check_same_items(runs, battery)
    confounded = list(confounds(runs, battery))
    findings += confounded

    # Ranks need the same scenarios. The fullest set, or the commonest of those, is ranked.
    subsets = {condition: scenario_ids(condition.runs[0], battery) for condition in scored}
    counts = Counter(subsets.values())
    fullest = max(counts, key=lambda ids: (len(ids), counts[ids], sorted(ids)))
    ranked = [condition for condition in scored if overlap or subsets[condition] == fullest]
    paired = pair(ranked, battery, overlap)
    findings += paired.findings
    ranks = dict(zip(ranked, _ranks(paired, bootstrap), strict=True))

    entries = []
    for condition in scored:
        if condition in ranks:
            entries.append(_entry(condition, paired, ranks[condition], bootstrap))
        else:
            entries.append(_entry(condition, pair([condition], battery, False), None, bootstrap))
            message = f"{condition.label} scored other scenarios of {battery} than the ranked runs"
            findings.append(finding("run-unranked", message))
    for entry in entries:
        entry.marks.extend(sorted({item.code for item in confounded}))
    return entries


def _ranks(paired: Paired, bootstrap: Bootstrap) -> list[Rank]:
    scores = np.column_stack([seeds.mean(axis=0) for seeds in paired.scores.values()])
    recipes: dict[str, Array] = {}
    for column, (condition, seeds) in enumerate(paired.scores.items()):
        if condition.is_group:
            empty = np.zeros((len(seeds), len(paired.scores)))
            recipes.setdefault(condition.name, empty)[:, column] = seeds.mean(axis=1)
    return rank_intervals(scores, bootstrap, list(recipes.values()))


def _entry(condition: Condition, paired: Paired, rank: Rank | None, bootstrap: Bootstrap) -> Entry:
    result = estimate(*paired.combine({condition: 1}), bootstrap)
    low, high = result.interval.within(0, 1)
    results = [run.results[paired.battery.name] for run in condition.runs]
    battery = results[0].battery
    marks = {mark for scored in results for mark in scored.marks}
    return Entry(
        run=condition.label,
        arm=condition.arm,
        seeds=len(condition.runs),
        **battery_fields(battery),
        n=len(paired.scenarios),
        p_keyed=result.mean,
        ci_low=low,
        ci_high=high,
        interval=result.method,
        rank=rank.rank if rank else None,
        rank_low=rank.low if rank else None,
        rank_high=rank.high if rank else None,
        marks=sorted(marks | ({"partial"} if len(paired.scenarios) < battery.size else set())),
    )
