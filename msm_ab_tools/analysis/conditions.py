"""A condition is what gets compared: one run, or the training seeds of one recipe in one arm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from msm_ab_tools.battery.catalog import display_order
from msm_ab_tools.findings import Finding, finding, listing, refusal
from msm_ab_tools.runs.model import Run


@dataclass(frozen=True, eq=False)
class Condition:
    label: str
    name: str
    runs: list[Run]
    """Sorted by name, so that the seeds of a recipe line up across its arms."""

    @property
    def arm(self) -> str:
        return self.runs[0].arm

    @property
    def is_adapter(self) -> bool:
        return self.runs[0].adapter is not None

    @property
    def is_group(self) -> bool:
        return len(self.runs) > 1

    def has(self, battery: str) -> bool:
        return all(battery in run.results for run in self.runs)


def make_conditions(runs: Sequence[Run], groups: Mapping[str, str] | None) -> list[Condition]:
    """Nothing is pooled except the runs that `groups` (name to glob) asks for."""
    group_of: dict[Run, str] = {}
    for name, pattern in (groups or {}).items():
        members = [run for run in runs if _matches(run, pattern)]
        _check_group(name, pattern, members, runs)
        for run in members:
            if (other := group_of.setdefault(run, name)) != name:
                raise refusal("bad-option", f"{run.label} is in the groups {other} and {name}")

    members_of: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        group = group_of.get(run)
        members_of[(f"{group}@{run.arm}", group) if group else (run.label, run.name)].append(run)
    return [
        Condition(label, name, sorted(members, key=lambda run: run.name))
        for (label, name), members in members_of.items()
    ]


def _matches(run: Run, pattern: str) -> bool:
    path = run.record.model.adapter or ""
    by_name = run.name == pattern or fnmatchcase(run.name, pattern)
    return by_name or ("/" in pattern and fnmatchcase(f"/{path}", f"*/{pattern}"))


def _check_group(name: str, pattern: str, members: list[Run], runs: Sequence[Run]) -> None:
    seeds_in: dict[str, list[str]] = defaultdict(list)
    for run in members:
        seeds_in[run.arm].append(run.name)
    problem = None
    if not members:
        problem = f"it matches none of {listing(sorted({run.name for run in runs}), 20)}"
    elif any(run.name == name and run not in members for run in runs):
        problem = "another run has that name"
    elif len({run.adapter and run.model for run in members}) > 1:
        problem = "it mixes base models, or adapters with a base model"
    elif any(len(set(seeds)) < len(seeds) for seeds in seeds_in.values()):
        problem = "one of its seeds was scored twice in one arm"
    elif len({frozenset(seeds) for seeds in seeds_in.values()}) > 1:
        arms = [f"{arm} has {', '.join(seeds)}" for arm, seeds in seeds_in.items()]
        problem = f"its arms have different seeds ({'; '.join(arms)})"
    if problem:
        fix = "Match the adapters of one recipe, each scored once in the same arms."
        raise refusal("bad-option", f"cannot use the group {name}={pattern}: {problem}", fix=fix)


def find_condition(conditions: Sequence[Condition], label: str) -> Condition:
    """By label, or by name alone where that has one arm."""
    found = [c for c in conditions if c.label == label] or [
        c for c in conditions if c.name == label
    ]
    if len(found) != 1:
        fix = f"Use one of {listing([condition.label for condition in conditions], 30)}."
        raise refusal("bad-option", f"{label!r} does not name one run", fix=fix)
    return found[0]


def batteries_of(conditions: Sequence[Condition]) -> list[str]:
    names = {name for condition in conditions for run in condition.runs for name in run.results}
    return sorted(names, key=display_order)


def seed_notice(conditions: Sequence[Condition]) -> list[Finding]:
    """Which runs were pooled as seeds, and which adapters stand alone."""
    findings = []
    for group in (condition for condition in conditions if condition.is_group):
        message = f"{group.name} pools {listing([run.name for run in group.runs], 20)} as seeds"
        if group.is_adapter:
            findings.append(finding("group-members", message))
        else:
            fix = "They are whole models, not adapters: check that one recipe made them all."
            findings.append(replace(finding("group-members", message, fix=fix), severity="warning"))
    if names := sorted({c.name for c in conditions if c.is_adapter and not c.is_group}):
        message = f"seed variance is not included for {listing(names)}: each is one adapter"
        findings.append(finding("seeds-not-included", message))
    return findings
