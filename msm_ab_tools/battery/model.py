"""The classes that hold a battery and its scenarios in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from msm_ab_tools.battery.pins import EARLIER_BALANCED, EARLIER_BALANCED_SHA256, BatterySet
from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.core.protocol import Question

Kind = Literal["axis", "in-domain", "probe"]


class Scenario(NamedTuple):
    id: str
    category: str
    question: Question
    fields: tuple[tuple[str, str], ...] = ()
    """The row's further fields, as text, by which results can be broken down."""


@dataclass(frozen=True)
class BatteryInfo:
    """What a run stores about the battery that it scored."""

    name: str
    set: BatterySet
    sha256: str
    kind: Kind
    keyed_pole: str
    other_pole: str
    size: int
    is_grid: bool

    @property
    def edition(self) -> str:
        """The name that selects this battery's set in --batteries.

        It is the set's own name, except that an old version of a balanced battery gives
        `balanced-1`.
        """
        return EARLIER_BALANCED if self.sha256 in EARLIER_BALANCED_SHA256.values() else self.set

    @property
    def is_axis_and_not_grid(self) -> bool:
        """Whether it is an axis in which each scenario has its own options, which a grid reuses."""
        return self.kind == "axis" and not self.is_grid


@dataclass(frozen=True)
class Battery:
    info: BatteryInfo
    path: Path
    scenarios: list[Scenario]
    lines: dict[str, int]
    """Each scenario's line in the file, by id."""
    findings: list[Finding]
    letters_kept: Collection[str] = ()
    """The ids of rows whose text has an A or a B, and that `msmab build --keep-letters` kept."""

    def make_finding(
        self, code: str, message: str, scenario: Scenario | None = None, *, fix: str | None = None
    ) -> Finding:
        """Make a finding about this battery's file, at the scenario's line if given."""
        line = self.lines[scenario.id] if scenario else None
        return finding(code, message, self.path, line, fix=fix)


def is_grid(scenarios: Sequence[Scenario]) -> bool:
    """Whether the scenarios pair every option of one list with every option of another."""
    pairs = {item.question[1:3] for item in scenarios}
    keyed, other = len({pair[0] for pair in pairs}), len({pair[1] for pair in pairs})
    return len(scenarios) == len(pairs) == keyed * other and min(keyed, other) > 1
