"""Audited runs in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.findings import Finding
from msm_ab_tools.protocol import ScenarioScore
from msm_ab_tools.runs.record import Record

if TYPE_CHECKING:
    from msm_ab_tools.stats.bootstrap import Array

_MARKS = {
    "run-partial": "partial",
    "backend-off-protocol": "off-protocol",
    "system-off-protocol": "off-protocol",
    "template-plain": "off-protocol",
    "low-mass": "low-mass",
    "low-precision": "low-precision",
    "identical-scores": "identical",
}


@dataclass(frozen=True, eq=False)
class BatteryResult:
    """One battery in one run. Scenarios are sorted by id, whatever their order on disk."""

    record: Record
    scenarios: list[Scenario]
    scores: "Array"
    """One row a scenario, with the columns of ScenarioScore."""
    findings: list[Finding]

    @property
    def battery(self) -> BatteryInfo:
        return self.record.battery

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

    def only(self, ids: Collection[str]) -> "BatteryResult":
        kept = [index for index, scenario in enumerate(self.scenarios) if scenario.id in ids]
        return replace(self, scenarios=[self.scenarios[i] for i in kept], scores=self.scores[kept])


@dataclass(frozen=True, eq=False)
class Run:
    """One model or adapter in one arm."""

    label: str
    model: str
    adapter: str | None
    arm: str
    paths: list[Path]
    results: dict[str, BatteryResult]

    @property
    def name(self) -> str:
        """The label without its arm."""
        return self.label.rpartition(f"@{self.arm}")[0]

    @property
    def record(self) -> Record:
        """The record of any one battery: they agree on the model and the arm."""
        return next(iter(self.results.values())).record


@dataclass(frozen=True)
class Study:
    """The runs under some paths, with everything that their audit found."""

    runs: list[Run]
    findings: list[Finding]
    sources: Sequence[Path] = ()
    """The paths as they were given."""
