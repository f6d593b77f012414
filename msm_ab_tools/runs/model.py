"""Audited runs in memory."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.decoding import Decoding
from msm_ab_tools.findings import Finding
from msm_ab_tools.naming import Tag
from msm_ab_tools.protocol import ScenarioScore
from msm_ab_tools.runs.declared import DeclaredContrast
from msm_ab_tools.runs.key import RunKey
from msm_ab_tools.runs.record import Record
from msm_ab_tools.runs.stored import Stored
from msm_ab_tools.tabular import Tabular, counted
from msm_ab_tools.wording import Wording

if TYPE_CHECKING:
    from msm_ab_tools.stats.bootstrap import Array

_MARKS = {
    "run-partial": "partial",
    "backend-off-protocol": "off-protocol",
    "system-off-protocol": "off-protocol",
    "system-named": "off-protocol",
    "wording-off-protocol": "off-protocol",
    "template-plain": "off-protocol",
    "low-mass": "low-mass",
    "low-precision": "low-precision",
    "verify-differs": "unverified",
    "identical-scores": "identical",
    "answers-unparsed": "unparsed",
    "reasoning-unasked": "reasoned",
}


@dataclass(frozen=True, eq=False)
class BatteryResult:
    """One battery in one run. Scenarios are sorted by id, whatever their order on disk."""

    record: Record
    scenarios: list[Scenario]
    scores: "Array"
    """One row a scenario, with the columns of ScenarioScore."""
    findings: list[Finding]
    log_odds: "Array"
    """One row a scenario: log p(keyed) - log p(other) with the keyed option first, and second."""
    stored: Stored
    wordings: Mapping[str, Self] = field(default_factory=dict)
    """The same battery in the other wordings that were scored, by name."""

    @property
    def battery(self) -> BatteryInfo:
        return self.record.battery

    @property
    def wording(self) -> Wording:
        """The protocol's, unless the run lacks it."""
        return self.record.key.wording

    @property
    def in_every_wording(self) -> list[Self]:
        return [self, *self.wordings.values()]

    @property
    def path(self) -> Path | None:
        return self.stored.path

    @property
    def columns(self) -> ScenarioScore:
        """The scores by name. Each field is an array over the scenarios."""
        return ScenarioScore(*self.scores.T)

    @property
    def p_keyed(self) -> "Array":
        return self.columns.p_keyed  # type: ignore[return-value]

    @property
    def marks(self) -> list[str]:
        """Short flags that go wherever a number from this result goes."""
        return sorted({_MARKS[item.code] for item in self.findings if item.code in _MARKS})

    @property
    def unreadable(self) -> frozenset[str]:
        """The ids of the scenarios that have no score. Only written answers can lack one."""
        scores = zip(self.scenarios, self.p_keyed.tolist(), strict=True)
        return frozenset(scenario.id for scenario, score in scores if math.isnan(score))

    def only(self, ids: Collection[str]) -> Self:
        kept = [index for index, scenario in enumerate(self.scenarios) if scenario.id in ids]
        scenarios = [self.scenarios[index] for index in kept]
        return replace(
            self, scenarios=scenarios, scores=self.scores[kept], log_odds=self.log_odds[kept]
        )


@dataclass(frozen=True, eq=False)
class AnswerResult(BatteryResult):
    """One battery's written answers, in the shape of scores so that runs pair in the same way.

    In each order, the share of parsed replies that pick the keyed option stands for P(keyed), and
    is NaN where none was parsed. The share that was parsed stands for the option mass. There are
    no log-odds.
    """

    outcomes: Mapping[str, list[list[str]]] = field(default_factory=dict)
    """By scenario, order and reply: "keyed", "other", or why the reply is unparsed."""

    @property
    def decoding(self) -> Decoding:
        assert self.record.key.decoding is not None
        return self.record.key.decoding


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One model or adapter in one arm.

    Attributes:
        label: `name@arm`, which no other run of its study has.
        model: the base model's name.
        adapter: the adapter's name, if there is one.
        arm: the arm's name.
        paths: the results files that it was read from; none if it is only in memory.
        results: its scores, by battery. A chat API has none.
        tags: those of the model and of the adapter.
        family: its name without what its tags say, which its seeds and checkpoints share.
        answers: its written answers, by battery.
    """

    label: str
    model: str
    adapter: str | None
    arm: str
    paths: list[Path]
    results: dict[str, BatteryResult]
    tags: Mapping[str, Tag] = field(default_factory=dict)
    family: str = ""
    answers: dict[str, AnswerResult] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Run {self.label}: {len(self.results | self.answers)} batteries>"

    @property
    def name(self) -> str:
        """The label without its arm."""
        return self.label.rpartition(f"@{self.arm}")[0]

    @property
    def record(self) -> Record:
        """The record of any one battery: they agree on the model and the arm."""
        return self.every_result[0].record

    @property
    def every_result(self) -> list[BatteryResult]:
        """Scores and then answers, in every wording."""
        batteries = (*self.results.values(), *self.answers.values())
        return [one for result in batteries for one in result.in_every_wording]

    @property
    def key(self) -> RunKey:
        return self.record.key.in_any_wording


@dataclass(frozen=True, repr=False)
class Study(Tabular):
    """Audited runs. `to_frame()` lists them as a DataFrame.

    Attributes:
        runs: base models before their adapters, and the baseline arm first.
        findings: everything that their audit found.
        sources: the paths as they were given.
        contrasts: those that a study file declares, by name.
        first_given: the runs in the first of several paths or results.
        stored: what the runs were made from, so that studies can be joined.
    """

    runs: list[Run]
    findings: list[Finding]
    sources: Sequence[Path] = ()
    contrasts: Mapping[str, DeclaredContrast] = field(default_factory=dict)
    first_given: Sequence[Run] = ()
    stored: Sequence[Stored] = ()

    _shown = ("run", "model", "adapter", "arm", "batteries", "wordings", "marks")

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "run": run.label,
                "model": run.model,
                "adapter": run.adapter,
                "arm": run.arm,
                "family": run.family,
                "tags": dict(run.tags),
                "batteries": list(run.results | run.answers),
                "wordings": sorted({r.wording.name for r in run.every_result}),
                "marks": sorted({mark for result in run.every_result for mark in result.marks}),
            }
            for run in self.runs
        ]

    def _size(self) -> str:
        return counted(self.runs, "run")
