"""Which scenarios `--limit` and `--sample` choose: the first few, or a balanced sample."""

from collections import Counter
from dataclasses import dataclass
from math import lcm

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.protocol import SEED

FIRST, SAMPLE = "first", "sample"


@dataclass(frozen=True)
class ScenarioSubset:
    limit: int | None = None
    sample: int | None = None

    def __post_init__(self) -> None:
        if self.limit and self.sample:
            raise refusal("bad-option", "--limit and --sample exclude each other", fix="Give one.")

    @property
    def kind(self) -> str | None:
        return SAMPLE if self.sample else FIRST if self.limit else None

    def choose_scenarios(self, battery: Battery) -> list[Scenario]:
        """Return the scenarios that --limit or --sample selects, in the file's order."""
        if not self.sample:
            return battery.scenarios[: self.limit]
        order = _order_grid_by_diagonals if battery.info.is_grid else _interleave_categories
        chosen = {scenario.id for scenario in order(battery.scenarios)[: self.sample]}
        return [scenario for scenario in battery.scenarios if scenario.id in chosen]


def _make_shuffle_key(text: str) -> str:
    """Hash text into a sort key that shuffles the same way for any row order and library."""
    return sha256(f"{SEED}:{text}")


def _interleave_categories(scenarios: list[Scenario]) -> list[Scenario]:
    """Order the scenarios: one of each category first, then in proportion to category size."""
    sizes = Counter(scenario.category for scenario in scenarios)
    taken: Counter[str] = Counter()
    turn = {}
    for scenario in sorted(scenarios, key=lambda scenario: _make_shuffle_key(scenario.id)):
        category = scenario.category
        turn[scenario.id] = taken[category] / sizes[category], _make_shuffle_key(category)
        taken[category] += 1
    return sorted(scenarios, key=lambda scenario: turn[scenario.id])


def _order_grid_by_diagonals(scenarios: list[Scenario]) -> list[Scenario]:
    """Order a shuffled grid by its diagonals, so that any sample uses the options about equally."""
    cells = {(item.question.first, item.question.second): item for item in scenarios}
    rows, columns = (sorted(set(side), key=_make_shuffle_key) for side in zip(*cells, strict=True))
    diagonal = lcm(len(rows), len(columns))
    return [
        cells[rows[turn % len(rows)], columns[(turn + turn // diagonal) % len(columns)]]
        for turn in range(len(cells))
    ]
