"""The leaderboard: every run's level and rank on each battery, with no overall score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from msm_ab_tools.analysis.cautions import flag_sides_answering_by_position
from msm_ab_tools.analysis.conditions import Condition, list_battery_labels
from msm_ab_tools.analysis.confounds import find_confounds
from msm_ab_tools.analysis.cube import build_cube_of_paired_scores
from msm_ab_tools.analysis.levels.rows import Level, build_level
from msm_ab_tools.analysis.pooling import describe_seed_pooling, pool_seeds_as_asked_or_declared
from msm_ab_tools.battery.catalog import parse_battery_name
from msm_ab_tools.core.analysis_options import LeaderboardOptions
from msm_ab_tools.core.findings import (
    Finding,
    drop_repeated_findings,
    finding,
    join_first_few,
    refusal,
)
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.core.tabular import TabularResult
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.runs.load import Paths, load_runs_with_peers, load_study_if_needed
from msm_ab_tools.stats.ranks import Rank, rank_levels


@dataclass(kw_only=True)
class Entry(Level):
    """The Level of one run, or of one recipe's seeds, with its rank on that battery.

    Attributes:
        rank: 1 is nearest the keyed pole: a direction, not a merit. None for a run that answers
            by position, or that scored other scenarios than the rest.
        rank_low, rank_high: the range of ranks that holds for all runs at once.
    """

    rank: int | None
    rank_low: int | None
    rank_high: int | None

    main_columns = (*Level.main_columns, "rank", "rank_low", "rank_high")


@dataclass(frozen=True, repr=False)
class Leaderboard(TabularResult):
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


@document_options_as_arguments(LeaderboardOptions)
def leaderboard(results: Paths = (), **options: Any) -> Leaderboard:
    """Every run's level on each battery, with ranks that show near ties as ties.

    Args:
        results: whatever `load_runs` takes.
    """
    asked = LeaderboardOptions.from_arguments(options)
    study = load_runs_with_peers(results) if asked.peers else load_study_if_needed(results)
    findings = list(study.findings)
    conditions = pool_seeds_as_asked_or_declared(study, asked, findings)
    batteries, sorted_by = (
        list_battery_labels(conditions),
        asked.sort and parse_battery_name(asked.sort),
    )
    if sorted_by and sorted_by not in batteries:
        fix = f"Use one of {join_first_few(batteries, 20)}."
        raise refusal("bad-option", f"no run scored the battery {asked.sort!r}", fix=fix)

    findings += describe_seed_pooling(conditions)
    entries: list[Entry] = []
    for battery in show_progress(batteries, "Ranking"):
        entries += _rank_runs_on_battery(conditions, battery, asked, findings)
    place = {condition.label: index for index, condition in enumerate(conditions)}
    level = {entry.run: entry.p_keyed for entry in entries if entry.battery == sorted_by}
    entries.sort(key=lambda entry: (-level.get(entry.run, -1), place[entry.run]))
    return Leaderboard(entries, drop_repeated_findings(findings))


def _rank_runs_on_battery(
    conditions: Sequence[Condition],
    battery_label: str,
    given_options: LeaderboardOptions,
    findings: list[Finding],
) -> Iterator[Entry]:
    scored = [
        condition
        for condition in conditions
        if condition.check_all_seeds_scored(battery_label, findings)
    ]
    if not scored:
        return
    confounds = list(find_confounds(scored, battery_label))
    alike = _choose_comparable_runs(scored, battery_label, given_options.overlap)
    shared = build_cube_of_paired_scores(
        dict.fromkeys(alike, 1), battery_label, given_options.overlap
    )
    findings += *confounds, *shared.findings
    levels = dict(zip(alike, shared.make_weighted_sum("p_keyed").sides, strict=True))
    for condition in compress(alike, flag_sides_answering_by_position(shared)):
        del levels[condition]
    ranks = dict(zip(levels, rank_levels([*levels.values()], shared.clusterings), strict=True))
    for condition in scored:
        cube = replace(shared, weights={condition: 1})
        if condition not in shared.weights:
            message = (
                f"{condition.label} scored other scenarios of {battery_label} than the ranked runs"
            )
            fix = "Score it in full, or pass --overlap."
            findings.append(finding("unpaired", f"{message}, or another wording", fix=fix))
            cube = build_cube_of_paired_scores({condition: 1}, battery_label)
        entry = Entry(
            **vars(build_level(cube, given_options)), **ranks.get(condition, Rank())._asdict()
        )
        if entry.n < cube.first_result.battery.size:
            entry.marks = sorted({*entry.marks, "partial"})
        entry.marks += sorted({item.code for item in confounds})
        yield entry


def _choose_comparable_runs(
    scored: Sequence[Condition], battery_label: str, overlap: bool
) -> list[Condition]:
    """Returns the runs that can be ranked together: those with the same wording and, unless
    `overlap` is set, the same scenarios.

    The default wording is preferred, and so are the scenarios of the shipped open models. Otherwise
    the largest group is chosen.
    """
    results = {condition: condition.runs[0].results[battery_label] for condition in scored}
    by_wording = group_by(scored, lambda condition: results[condition].wording)
    in_wording = by_wording.get(PROTOCOL) or max(by_wording.values(), key=len)
    subsets = group_by(in_wording, lambda condition: results[condition].ids)

    def make_scenario_set_preference_key(ids: frozenset[str]) -> tuple[bool, int, int, list[str]]:
        has_peer = any(condition.runs[0].is_peer for condition in subsets[ids])
        return has_peer, len(subsets[ids]), len(ids), sorted(ids)

    return in_wording if overlap else subsets[max(subsets, key=make_scenario_set_preference_key)]
