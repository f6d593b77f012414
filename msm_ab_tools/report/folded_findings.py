"""Folding findings into one line for each kind, which names runs and not their files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from msm_ab_tools.core.findings import Finding, listing, printable, worst_first
from msm_ab_tools.core.grouping import grouped

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Run

_MOST_RUNS_NAMED = 3


class FindingGroup(NamedTuple):
    """The findings of one kind. Their fix tells apart the kinds that share a code."""

    severity: str
    code: str
    summary: str
    """It names runs by their labels, in place of their paths."""

    def __str__(self) -> str:
        return printable(f"{self.severity} [{self.code}] {self.summary}")


def labels_by_path(runs: Sequence["Run"]) -> dict[str | None, str]:
    return {str(path): run.label for run in runs for path in run.paths}


def group_findings(findings: Iterable[Finding], runs: Sequence["Run"]) -> list[FindingGroup]:
    labels = labels_by_path(runs)
    named = (replace(item, path=labels.get(item.path, item.path)) for item in findings)
    groups = grouped(worst_first(named), lambda item: (item.severity, item.code, item.fix))
    return [
        FindingGroup(severity, code, _summarize(group, labels))
        for (severity, code, _), group in groups.items()
    ]


def _summarize(group: list[Finding], labels: Mapping[str | None, str]) -> str:
    """The first finding, followed by how many others there are, and in which runs."""
    first, *others = group
    every_run = set(labels.values())
    runs = list(dict.fromkeys(item.path for item in group))
    is_about_runs = every_run.issuperset(runs)
    if is_about_runs and all(item.message == first.message for item in others):
        is_all = len(runs) == len(every_run) > _MOST_RUNS_NAMED
        where = f"all {len(runs)} runs" if is_all else listing(runs, _MOST_RUNS_NAMED)
        return f"{where}: {first.message}"
    where = f", in {len(runs)} runs" if is_about_runs and len(runs) > 1 else ""
    return f"{first.located} (and {len(others)} more{where})" if others else first.located
