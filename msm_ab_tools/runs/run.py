"""Audited runs in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.core.tabular import Tabular, counted
from msm_ab_tools.runs.battery_result import AnswerResult, BatteryResult
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.identity.names import Name
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.stored import Stored

_ABOUT_SOURCES = (
    *("study-unscored", "study-unmatched", "study-flags", "checkpoint-deleted", "exclude-unused"),
    "run-set-aside",
)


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
        name_parts: what its name is made of.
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
    name_parts: Name = field(default_factory=Name)

    def __repr__(self) -> str:
        return f"<Run {self.label}: {len(self.results | self.answers)} batteries>"

    @property
    def name(self) -> str:
        """The label without its arm."""
        return str(self.name_parts)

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
    def is_peer(self) -> bool:
        """True for one of the runs that ship with the package."""
        return self.every_result[0].stored.is_peer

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
        titles: what a study file calls runs, arms and batteries in tables and figures.
        listed_arms: the arms that a study file lists, in its order.
    """

    runs: list[Run]
    findings: list[Finding]
    sources: Sequence[Path] = ()
    contrasts: Mapping[str, ContrastSpec] = field(default_factory=dict)
    first_given: Sequence[Run] = ()
    stored: Sequence[Stored] = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    listed_arms: Sequence[str] = ()

    _shown = ("run", "model", "adapter", "arm", "batteries", "wordings", "marks")

    @property
    def has_peers(self) -> bool:
        return any(run.is_peer for run in self.runs)

    @property
    def arms(self) -> list[str]:
        """The baseline arm, then a study file's in its order, then any others as scored."""

        def first_scored(run: Run) -> float:
            return min(result.stored.date for result in run.every_result)

        scored = [run.arm for run in sorted(self.runs, key=first_scored)]
        in_order = dict.fromkeys([BASELINE_ARM, *self.listed_arms, *scored])
        return [arm for arm in in_order if arm in scored]

    @property
    def source_findings(self) -> list[Finding]:
        """The findings about its files and folders, which its results would not give again."""
        return [item for item in self.findings if item.code in _ABOUT_SOURCES]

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
                "wordings": sorted({r.wording_name.label for r in run.every_result}),
                "marks": sorted({mark for result in run.every_result for mark in result.marks}),
            }
            for run in self.runs
        ]

    def _size(self) -> str:
        return counted(self.runs, "run")
