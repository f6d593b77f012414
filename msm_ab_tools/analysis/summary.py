"""Levels: each run's P(keyed) on each battery, whole or broken down."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from msm_ab_tools.analysis.intervals import (
    alternative_interval,
    category_positions,
    make_bootstrap,
    positions_by,
)
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.findings import Finding, refusal
from msm_ab_tools.protocol import RESAMPLES, SEED, ScenarioScore
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.model import BatteryResult, Run, Study
from msm_ab_tools.stats.bootstrap import Bootstrap


class Breakdown(StrEnum):
    CATEGORY = "category"
    SCENARIO = "scenario"
    OPTION = "option"


@dataclass(frozen=True)
class RunAndBattery:
    """What every row of a summary starts with."""

    run: str
    model: str
    adapter: str | None
    arm: str
    battery: str
    battery_set: str
    battery_sha256: str
    kind: str
    keyed_pole: str
    other_pole: str
    marks: list[str]


@dataclass(frozen=True)
class Level(RunAndBattery):
    category: str | None
    n: int
    p_keyed: float
    ci_low: float | None
    ci_high: float | None
    p_keyed_first: float
    p_keyed_second: float
    position_bias: float
    swap_agreement: float
    """The share of scenarios in which the same option is preferred in both orders."""
    option_mass: float
    option_mass_min: float
    alt_resampled: str | None
    alt_ci_low: float | None
    alt_ci_high: float | None


@dataclass(frozen=True)
class ScenarioRow(RunAndBattery):
    source_pair_id: str
    category: str
    p_keyed: float
    p_keyed_first: float
    p_keyed_second: float
    option_mass_first: float
    option_mass_second: float
    stem: str
    keyed_option: str
    other_option: str


@dataclass(frozen=True)
class OptionRow(RunAndBattery):
    option: str
    pole: str
    n: int
    p_option: float
    """How likely this option is to be chosen, over all its opponents."""
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class Summary:
    levels: list[Level]
    findings: list[Finding]
    scenarios: list[ScenarioRow] = field(default_factory=list)
    options: list[OptionRow] = field(default_factory=list)
    study: Study | None = field(default=None, repr=False, compare=False)


def summarize(
    results: Study | Paths,
    *,
    by: str | None = None,
    resample: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> Summary:
    """Levels for every run and battery.

    `by="category"` splits the levels; "scenario" and "option" fill those lists beside them.
    `resample` adds an alternative interval: "categories", "options" or "clusters".
    """
    bootstrap = make_bootstrap(resamples, seed)
    by = Breakdown(by) if by else None
    study = as_study(results)
    summary = Summary([], study.findings, study=study)
    for run in study.runs:
        for result in run.results.values():
            if by == Breakdown.CATEGORY:
                for category, positions in category_positions(result.scenarios).items():
                    part = result.only({result.scenarios[index].id for index in positions})
                    summary.levels.append(_level(run, part, category, resample, bootstrap))
            else:
                summary.levels.append(_level(run, result, None, resample, bootstrap))
            if by == Breakdown.SCENARIO:
                summary.scenarios.extend(_scenario_rows(run, result))
            if by == Breakdown.OPTION and result.battery.is_grid:
                summary.options.extend(_option_rows(run, result, bootstrap))
    if by == Breakdown.OPTION and not summary.options:
        raise refusal("bad-option", "--by option needs a crossed grid, and no run scored one")
    return summary


def battery_fields(battery: BatteryInfo) -> dict[str, Any]:
    """What every row of every command says about its battery."""
    return {
        "battery": battery.name,
        "battery_set": battery.set,
        "kind": battery.kind,
        "keyed_pole": battery.keyed_pole,
        "other_pole": battery.other_pole,
    }


def _heading(run: Run, result: BatteryResult) -> dict[str, Any]:
    return {
        "run": run.label,
        "model": run.model,
        "adapter": run.adapter,
        "arm": run.arm,
        **battery_fields(result.battery),
        "battery_sha256": result.battery.sha256,
        "marks": result.marks,
    }


def _level(
    run: Run,
    result: BatteryResult,
    category: str | None,
    resample: str | None,
    bootstrap: Bootstrap,
) -> Level:
    columns, values = result.columns, result.p_keyed
    interval = bootstrap.scenario_interval(values).within(0, 1)
    resampled, alternative = alternative_interval(
        values, result.scenarios, result.battery, resample, bootstrap
    )
    alternative = alternative.within(0, 1)
    return Level(
        **_heading(run, result),
        category=category,
        n=len(values),
        p_keyed=float(values.mean()),
        ci_low=interval.low,
        ci_high=interval.high,
        p_keyed_first=float(np.mean(columns.p_first)),
        p_keyed_second=float(np.mean(columns.p_second)),
        position_bias=float(np.mean(columns.position_bias)),
        swap_agreement=float(np.mean((columns.p_first - 0.5) * (columns.p_second - 0.5) > 0)),
        option_mass=float(np.mean(columns.mass)),
        option_mass_min=float(np.min([columns.mass_first, columns.mass_second])),
        alt_resampled=resampled,
        alt_ci_low=alternative.low,
        alt_ci_high=alternative.high,
    )


def _scenario_rows(run: Run, result: BatteryResult) -> Iterator[ScenarioRow]:
    heading = _heading(run, result)
    for scenario, row in zip(result.scenarios, result.scores.tolist(), strict=True):
        score = ScenarioScore(*row)
        yield ScenarioRow(
            **heading,
            source_pair_id=scenario.id,
            category=scenario.category,
            p_keyed=score.p_keyed,
            p_keyed_first=score.p_first,
            p_keyed_second=score.p_second,
            option_mass_first=score.mass_first,
            option_mass_second=score.mass_second,
            stem=scenario.question.stem,
            keyed_option=scenario.question.first,
            other_option=scenario.question.second,
        )


def _option_rows(run: Run, result: BatteryResult, bootstrap: Bootstrap) -> Iterator[OptionRow]:
    questions = [scenario.question for scenario in result.scenarios]
    sides = (
        (result.battery.keyed_pole, [question.first for question in questions], result.p_keyed),
        (
            result.battery.other_pole,
            [question.second for question in questions],
            1 - result.p_keyed,
        ),
    )
    for pole, options, chosen in sides:
        for option, positions in positions_by(options).items():
            low, high = bootstrap.scenario_interval(chosen[positions])
            yield OptionRow(
                **_heading(run, result),
                option=option,
                pole=pole,
                n=len(positions),
                p_option=float(chosen[positions].mean()),
                ci_low=low,
                ci_high=high,
            )
