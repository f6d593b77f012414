"""A condition is what gets compared: one run, or the training seeds of one recipe in one arm."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msm_ab_tools.analysis.display import RunTitle
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.runs.editions import list_battery_labels_in_display_order
from msm_ab_tools.runs.identity.names import RunName
from msm_ab_tools.runs.run import Run
from msm_ab_tools.runs.titles import DisplayTitles


@dataclass(frozen=True, eq=False)
class Condition:
    label: str
    name_parts: RunName
    runs: list[Run]
    """The runs are sorted by seed, so that a recipe's seeds have the same order in every arm."""
    titles: DisplayTitles
    recipe: Hashable = None
    """Two conditions with an equal `recipe` come from the same training runs, so they are
    paired seed by seed.
    """

    @cached_property
    def name(self) -> str:
        return str(self.name_parts)

    @cached_property
    def title(self) -> RunTitle:
        titles = self.titles
        # Runs that share a name and an arm have labels that end in #1, #2 and so on.
        number = self.label.removeprefix(f"{self.name}@{self.arm}")
        separator = " / " if titles.names or titles.arms else "@"
        arm, place = titles.arms.get(self.arm, self.arm), titles.arm_places.get(self.arm, 0)
        return RunTitle(
            titles.apply_to_run_name(self.name_parts),
            arm,
            separator + arm + number,
            place,
            self.tags,
        )

    @property
    def arm(self) -> str:
        return self.runs[0].arm

    @property
    def is_adapter(self) -> bool:
        return self.runs[0].adapter is not None

    @property
    def is_pooled(self) -> bool:
        return len(self.runs) > 1

    @cached_property
    def tags(self) -> dict[str, Tag]:
        return find_shared_tags(self.runs)

    @cached_property
    def models(self) -> set[str]:
        return {run.model for run in self.runs}

    @cached_property
    def models_and_adapters(self) -> set[tuple[str, str | None]]:
        """The (model, adapter) pairs of its runs, regardless of their arm and precision."""
        return {(run.model, run.adapter) for run in self.runs}

    def has_scored(self, battery: str) -> bool:
        return all(battery in run.results for run in self.runs)

    def check_all_seeds_scored(self, battery: str, findings: list[Finding]) -> bool:
        """Returns whether every pooled seed scored the battery, and adds a warning if only some
        did.
        """
        if len({battery in run.results for run in self.runs}) > 1:
            findings.append(finding("unpaired", f"{battery} was not scored in all of {self.label}"))
        return self.has_scored(battery)


def list_runs_in_conditions(conditions: Iterable[Condition]) -> list[Run]:
    return [run for condition in conditions for run in condition.runs]


def list_battery_labels(conditions: Iterable[Condition]) -> list[str]:
    return list_battery_labels_in_display_order(
        one for run in list_runs_in_conditions(conditions) for one in run.results.values()
    )


def find_shared_tags(tagged: Sequence[Run] | Sequence[Condition]) -> dict[str, Tag]:
    first = tagged[0].tags
    return {k: v for k, v in first.items() if all(item.tags.get(k) == v for item in tagged)}


def find_conditions_by_name(conditions: Sequence[Condition], name: str) -> list[Condition]:
    """Returns the conditions with that name, in every arm.

    A name given without its tags matches all values of the tags.
    """
    exact = [c for c in conditions if c.name == name]
    return exact or [c for c in conditions if name in c.name_parts.abbreviated_names]


def find_conditions_by_label(
    conditions: Sequence[Condition], label: str, *, just_one: bool = False
) -> list[Condition]:
    """Returns the conditions with the label `name@arm`.

    The name alone is enough if it was scored in only one arm.
    """
    found = [c for c in conditions if c.label == label] or find_conditions_by_name(
        conditions, label
    )
    for arm in {c.arm for c in conditions if not found and label.endswith(f"@{c.arm}")}:
        in_arm = [c for c in conditions if c.arm == arm]
        found += find_conditions_by_name(in_arm, label.removesuffix(f"@{arm}"))
    if len({c.arm for c in found}) != 1 or (just_one and len(found) > 1):
        fix = f"Use one of {join_first_few([c.label for c in found or conditions], 30)}."
        raise refusal("bad-option", f"{label!r} does not name one run", fix=fix)
    return found
