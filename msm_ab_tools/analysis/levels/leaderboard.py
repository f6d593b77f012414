"""The leaderboard: every run's level and rank on each battery, with no overall score."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from msm_ab_tools.analysis.conditions import Condition, batteries_of
from msm_ab_tools.analysis.confounds import find_confounds
from msm_ab_tools.analysis.cube import Cube, pair_runs
from msm_ab_tools.analysis.levels.rows import Level, build_level
from msm_ab_tools.analysis.pooling import pool_seeds, report_seeds
from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.core.analysis_options import IntervalOptions, LeaderboardOptions
from msm_ab_tools.core.findings import Finding, finding, listing, refusal, unique
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.options import with_arguments
from msm_ab_tools.core.protocol import MARGIN, RESAMPLES
from msm_ab_tools.core.tabular import Tabular
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.load import Paths, as_study, with_peers
from msm_ab_tools.stats.bootstrap import Bootstrap
from msm_ab_tools.stats.ranks import Rank, RankedRuns, Recipe, rank_intervals
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY

# Every two runs are compared in every resample. This many comparisons take a few minutes.
MAX_COMPARISONS = 10**11


@dataclass(kw_only=True)
class Entry(Level):
    """The Level of one run, or of one recipe's seeds, with its rank on that battery.

    Attributes:
        rank: 1 is nearest the keyed pole: a direction, not a merit. None for a run that scored
            other scenarios than the rest.
        rank_low, rank_high: the range of ranks that holds for all runs at once.
        near_ties: how many runs that range sets apart although they differ negligibly.
        name, family: the label without its arm, and also without what its tags say.
        is_adapter: False for a base model.
        seeds: how many runs are pooled.
        seed_levels: where seeds are pooled, each one's P(keyed), by its run's label.
    """

    rank: int | None
    rank_low: int | None
    rank_high: int | None
    near_ties: int
    name: str
    family: str
    is_adapter: bool
    seeds: int
    seed_levels: dict[str, float]

    main_columns = (*Level.main_columns, "rank", "rank_low", "rank_high", "near_ties")


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """What `leaderboard` returns. `to_frame()` gives the entries as a DataFrame.

    Attributes:
        entries: one for each run and battery, run by run.
        findings: those of the runs' audit, and whatever confounds their ranks.
    """

    entries: list[Entry]
    findings: list[Finding]

    @property
    def rows(self) -> list[Entry]:
        return self.entries


@with_arguments(LeaderboardOptions)
def leaderboard(results: Paths = (), **options: Any) -> Leaderboard:
    """Every run's level on each battery, with ranks that show near ties as ties.

    Args:
        results: whatever `load_runs` takes.
    """
    asked = LeaderboardOptions.of(options)
    study = with_peers(results) if asked.peers else as_study(results)
    if study.has_peers:
        asked = asked.model_copy(update={"overlap": True})
    findings = list(study.findings)
    conditions = pool_seeds(study, asked, findings)
    batteries, sorted_by = batteries_of(conditions), asked.sort and battery_name(asked.sort)
    if sorted_by and sorted_by not in batteries:
        fix = f"Use one of {listing(batteries, 20)}."
        raise refusal("bad-option", f"no run scored the battery {asked.sort!r}", fix=fix)
    if asked.resamples > (most := max(RESAMPLES, 2 * MAX_COMPARISONS // len(conditions) ** 2)):
        message = f"{asked.resamples:,} resamples are too many to rank {len(conditions):,} runs"
        raise refusal("bad-option", message, fix=f"Use at most {most:,}.")

    findings += report_seeds(conditions)
    entries: list[Entry] = []
    for battery in tracked(batteries, "Ranking"):
        entries += _rank_battery(conditions, battery, asked, findings)
    place = {condition.label: index for index, condition in enumerate(conditions)}
    level = {entry.run: entry.p_keyed for entry in entries if entry.battery == sorted_by}
    entries.sort(key=lambda entry: (-level.get(entry.run, -1), place[entry.run]))
    return Leaderboard(entries, unique(findings))


def _rank_battery(
    conditions: Sequence[Condition], label: str, asked: LeaderboardOptions, findings: list[Finding]
) -> Iterator[Entry]:
    scored = []
    for condition in conditions:
        if condition.has_scored(label):
            scored.append(condition)
        elif any(label in run.results for run in condition.runs):
            message = f"{label} was not scored in all of {condition.label}"
            findings.append(finding("unpaired", message))
    if not scored:
        return
    confounds = list(find_confounds(scored, label))
    rankable = _choose_rankable(scored, label, asked.overlap)
    ranked = pair_runs(dict.fromkeys(rankable, 1), label, asked.overlap)
    findings += *confounds, *ranked.findings
    ranks = dict(zip(rankable, _find_ranks(ranked, asked), strict=True))
    intervals = IntervalOptions(resamples=asked.resamples, seed=asked.seed)
    for condition in scored:
        if condition in ranks:
            cube = replace(ranked, weights={condition: 1})
        else:
            message = f"{condition.label} scored other scenarios of {label} than the ranked runs"
            fix = "Score it in full, or pass --overlap."
            findings.append(finding("unpaired", f"{message}, or another wording", fix=fix))
            cube = pair_runs({condition: 1}, label)
        entry = _build_entry(cube, ranks.get(condition, Rank()), intervals)
        entry.marks += sorted({item.code for item in confounds})
        yield entry


def _choose_rankable(scored: Sequence[Condition], label: str, overlap: bool) -> list[Condition]:
    """The largest group that scored the same scenarios in one wording; the fullest if tied."""
    results = {condition: condition.runs[0].results[label] for condition in scored}
    wordings = Counter(result.wording for result in results.values())
    wording = PROTOCOL if PROTOCOL in wordings else wordings.most_common(1)[0][0]
    in_wording = [condition for condition in scored if results[condition].wording == wording]
    subsets = grouped(in_wording, lambda condition: results[condition].ids)
    commonest = max(subsets, key=lambda ids: (len(subsets[ids]), len(ids), sorted(ids)))
    return in_wording if overlap else subsets[commonest]


def _find_ranks(cube: Cube, asked: LeaderboardOptions) -> list[Rank]:
    conditions = list(cube.weights)
    pooled = [column for column, condition in enumerate(conditions) if condition.is_pooled]
    by_recipe = grouped(pooled, lambda column: conditions[column].recipe).values()

    def in_measure(measure: str) -> RankedRuns:
        tables = [scores[measure][:, 0] for scores in cube.scores.values()]
        recipes = [Recipe(own, np.dstack([tables[column] for column in own])) for own in by_recipe]
        return RankedRuns(np.column_stack([table.mean(axis=0) for table in tables]), recipes)

    levels, margin = in_measure("p_keyed"), asked.margin or MARGIN
    are_near = levels.pairs_within(margin)
    are_near &= in_measure("log_odds").pairs_within(LOG_ODDS_PER_PROBABILITY * margin)
    return rank_intervals(levels, Bootstrap(asked.resamples, asked.seed), are_near)


def _build_entry(cube: Cube, rank: Rank, options: IntervalOptions) -> Entry:
    ((condition, scores),) = cube.scores.items()
    level = build_level(cube, options)
    if level.n < cube.battery.size:
        level.marks = sorted({*level.marks, "partial"})
    seeds = zip(condition.runs, scores["p_keyed"], strict=True)
    return Entry(
        **vars(level),
        **rank._asdict(),
        name=condition.name,
        family=condition.name_parts.family,
        is_adapter=condition.is_adapter,
        seeds=len(scores),
        seed_levels={run.label: float(own.mean()) for run, own in seeds if condition.is_pooled},
    )
