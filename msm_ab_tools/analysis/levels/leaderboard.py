"""The leaderboard: every run's level and rank on each battery, with no overall score."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from msm_ab_tools.analysis import arguments
from msm_ab_tools.analysis.columns import battery_columns
from msm_ab_tools.analysis.conditions import Condition, batteries_of
from msm_ab_tools.analysis.confounds import confounds
from msm_ab_tools.analysis.display import Display, RunTitle
from msm_ab_tools.analysis.estimates import level_of
from msm_ab_tools.analysis.levels.level import LevelDetails, level_details
from msm_ab_tools.analysis.measures import Measure, keyed_share, log_odds
from msm_ab_tools.analysis.pairing import Paired, pair
from msm_ab_tools.analysis.pooling import make_conditions, seed_notice
from msm_ab_tools.analysis.slices import Slice
from msm_ab_tools.analysis.wordings import pair_wordings
from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.core.findings import Finding, finding, listing, refusal, unique
from msm_ab_tools.core.protocol import MARGIN, RESAMPLES, SEED
from msm_ab_tools.core.tabular import Tabular, as_row, counted
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.identity.names import Name
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.peers import with_peers
from msm_ab_tools.runs.titles import Titles
from msm_ab_tools.stats.bootstrap import Bootstrap
from msm_ab_tools.stats.ranks import Rank, RankedRuns, Recipe, rank_intervals
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY

# Every two runs are compared in every resample. This many comparisons take a few minutes.
MAX_COMPARISONS = 10**11


@dataclass(frozen=True)
class Entry(LevelDetails):
    """The level and rank of one run, or of one recipe's seeds, on one battery.

    It also has the fields of LevelDetails (tags, log-odds, lean, pick rate, cautions) and of
    AcrossWordings.

    Attributes:
        run, arm: the label, `name@arm`, and its arm.
        seeds: how many runs are pooled.
        battery, battery_set, kind, keyed_pole, other_pole, n, p_keyed, marks: as in a Level.
        ci_low, ci_high, interval: the 95% interval, and the name of the method.
        rank: 1 is nearest the keyed pole: a direction, not a merit. None for a run that scored
            other scenarios than the rest.
        rank_low, rank_high: the range of ranks that holds for all runs at once.
        near_ties: how many runs that range sets apart although they differ negligibly.
        name, family: the label without its arm, and also without what its tags say.
        is_adapter: False for a base model.
        seed_levels: where seeds are pooled, each one's P(keyed), by its run's label.
        display: what tables and figures call its runs and its battery. Data formats leave it out.
    """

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
    rank_low: int | None
    rank_high: int | None
    marks: list[str]
    near_ties: int = 0
    name: str = ""
    family: str = ""
    is_adapter: bool = False
    seed_levels: dict[str, float] = field(default_factory=dict)
    display: Display = field(default=Display("", ()), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """What `leaderboard` returns. `to_frame()` gives the entries as a DataFrame.

    Attributes:
        entries: one for each run and battery, run by run.
        findings: those of the runs' audit, and whatever confounds their ranks.
        names: what each entry's name is made of, by its label.
    """

    entries: list[Entry]
    findings: list[Finding]
    names: Mapping[str, Name] = field(default_factory=dict)

    _shown = (
        *("run", "battery", "keyed_pole", "n", "p_keyed", "ci_low", "ci_high"),
        *("rank", "rank_low", "rank_high", "near_ties", "marks", "cautions"),
    )

    def _rows(self) -> list[dict[str, Any]]:
        return list(map(as_row, self.entries))

    def _size(self) -> str:
        runs = list({entry.run for entry in self.entries})
        return f"{counted(self.entries, 'row')} of {counted(runs, 'run')}"


def leaderboard(
    results: Paths = (),
    *,
    groups: Mapping[str, str] | None = None,
    pool: str | None = None,
    sort: str | None = None,
    margin: float | None = None,
    overlap: bool = False,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    peers: bool = False,
) -> Leaderboard:
    """Every run's level on each battery, with ranks that show near ties as ties.

    Args:
        results: whatever `load_runs` takes.
        groups: for each recipe's name, a glob of the runs that are its training seeds.
        pool: the tag whose values are training seeds.
        sort: a battery; runs are listed from its highest P(keyed) down.
        margin: the largest difference in P(keyed) that is negligible; 0.05 by default.
        overlap: rank all runs, on the scenarios that they share.
        resamples: how many the bootstrap draws.
        seed: the bootstrap's seed.
        peers: add the open models whose scores ship with msm-ab. It implies `overlap`.
    """
    bootstrap = arguments.make_bootstrap(resamples, seed)
    arguments.check_pooling(groups, pool)
    arguments.check_texts(sort=sort)
    arguments.check_margin(margin)
    arguments.check_switch("overlap", overlap)
    arguments.check_switch("peers", peers)
    study = with_peers(results) if peers else as_study(results)
    overlap = overlap or study.has_peers
    findings = list(study.findings)
    conditions = make_conditions(study.runs, groups, pool, findings)
    batteries = batteries_of(conditions)
    if sort and battery_name(sort) not in batteries:
        fix = f"Use one of {listing(batteries, 20)}."
        raise refusal("bad-option", f"no run scored the battery {sort!r}", fix=fix)
    if resamples > (most := max(RESAMPLES, 2 * MAX_COMPARISONS // len(conditions) ** 2)):
        message = f"{resamples:,} resamples are too many to rank {len(conditions):,} runs"
        raise refusal("bad-option", message, fix=f"Use at most {most:,}.")

    findings += seed_notice(conditions)
    entries: list[Entry] = []
    for battery in tracked(batteries, "Ranking"):
        scored = _scored(conditions, battery, findings)
        if scored:
            entries += _entries(scored, battery, overlap, margin or MARGIN, bootstrap, findings)
    place = {condition.label: index for index, condition in enumerate(conditions)}
    level = {e.run: e.p_keyed for e in entries if sort and e.battery == battery_name(sort)}
    entries.sort(key=lambda entry: (-level.get(entry.run, -1), place[entry.run]))
    titles, arms = Titles.of(study), study.arms
    runs = {c.label: [RunTitle.of(c, titles, arms)] for c in conditions}
    entries = [replace(e, display=Display(titles.battery(e.battery), runs[e.run])) for e in entries]
    return Leaderboard(entries, unique(findings), {c.label: c.name_parts for c in conditions})


def _scored(
    conditions: Sequence[Condition], battery: str, findings: list[Finding]
) -> list[Condition]:
    for condition in conditions:
        if not condition.has(battery) and any(battery in run.results for run in condition.runs):
            message = f"{battery} was not scored in all of {condition.label}"
            findings.append(finding("battery-unpaired", message))
    return [condition for condition in conditions if condition.has(battery)]


def _entries(
    scored: Sequence[Condition],
    battery: str,
    overlap: bool,
    margin: float,
    bootstrap: Bootstrap,
    findings: list[Finding],
) -> list[Entry]:
    confounded = list(confounds([run for condition in scored for run in condition.runs], battery))
    ranked = pair(_rankable(scored, battery, overlap), battery, overlap)
    findings += confounded + ranked.findings
    ranks = dict(zip(ranked.results, _ranks(ranked, margin, bootstrap), strict=True))
    entries = []
    for condition in scored:
        if condition in ranks:
            alone = Paired({condition: ranked.results[condition]})
        else:
            message = f"{condition.label} scored other scenarios of {battery} than the ranked runs"
            findings.append(finding("run-unranked", f"{message}, or another wording"))
            alone = pair([condition], battery)
        entries.append(_entry(Slice(alone, pair_wordings(alone)), ranks.get(condition), bootstrap))
        entries[-1].marks.extend(sorted({item.code for item in confounded}))
    return entries


def _rankable(scored: Sequence[Condition], battery: str, overlap: bool) -> list[Condition]:
    """The largest group that scored the same scenarios in one wording; the fullest if tied."""
    results = {condition: condition.runs[0].results[battery] for condition in scored}
    wordings = Counter(result.wording for result in results.values())
    wording = PROTOCOL if PROTOCOL in wordings else wordings.most_common(1)[0][0]
    subsets = {c: result.ids for c, result in results.items() if result.wording == wording}
    counts = Counter(subsets.values())
    commonest = max(counts, key=lambda ids: (counts[ids], len(ids), sorted(ids)))
    return [condition for condition in subsets if overlap or subsets[condition] == commonest]


def _ranks(paired: Paired, margin: float, bootstrap: Bootstrap) -> list[Rank]:
    columns_of: dict[Hashable, list[int]] = defaultdict(list)
    for column, condition in enumerate(paired.results):
        if condition.is_group:
            columns_of[condition.recipe].append(column)

    def in_measure(measure: Measure) -> RankedRuns:
        tables = [paired.table(condition, measure) for condition in paired.results]
        recipes = [Recipe(cs, np.dstack([tables[c] for c in cs])) for cs in columns_of.values()]
        return RankedRuns(np.column_stack([table.mean(axis=0) for table in tables]), recipes)

    levels = in_measure(keyed_share)
    in_log_odds = in_measure(log_odds).pairs_within(LOG_ODDS_PER_PROBABILITY * margin)
    return rank_intervals(levels, bootstrap, levels.pairs_within(margin) & in_log_odds)


def _entry(part: Slice, rank: Rank | None, bootstrap: Bootstrap) -> Entry:
    paired, (condition,), level = part.paired, part.paired.results, level_of(part, bootstrap)
    is_partial = len(paired.scenarios) < paired.battery.size
    labels = [run.label for run in condition.runs]
    seed_levels = dict(zip(labels, paired.table(condition).mean(axis=1).tolist(), strict=True))
    return Entry(
        run=condition.label,
        arm=condition.arm,
        seeds=len(condition.runs),
        **battery_columns(paired.first),
        n=len(paired.scenarios),
        p_keyed=level.effect.mean,
        ci_low=level.interval.low,
        ci_high=level.interval.high,
        interval=level.method,
        rank=rank.rank if rank else None,
        rank_low=rank.low if rank else None,
        rank_high=rank.high if rank else None,
        marks=sorted(part.marks | ({"partial"} if is_partial else set())),
        near_ties=rank.near_ties if rank else 0,
        name=condition.name,
        family=condition.family,
        is_adapter=condition.is_adapter,
        seed_levels=seed_levels if condition.is_group else {},
        **vars(level_details(part, level)),
    )
