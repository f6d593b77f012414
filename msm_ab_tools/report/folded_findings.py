"""Merges similar findings into one line, which names the runs instead of their files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from msm_ab_tools.core.findings import Finding, join_first_few, sort_by_severity
from msm_ab_tools.core.grouping import group_by

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Run

_MOST_RUNS_NAMED = 3


def map_paths_to_run_labels(runs: Sequence["Run"]) -> dict[str | None, str]:
    return {str(path): run.label for run in runs for path in run.paths}


def merge_similar_findings(findings: Iterable[Finding], runs: Sequence["Run"]) -> list[Finding]:
    """Returns one finding for each group of findings with the same severity, code and fix."""
    labels = map_paths_to_run_labels(runs)
    named = (replace(item, path=labels.get(item.path, item.path)) for item in findings)
    groups = group_by(sort_by_severity(named), lambda item: (item.severity, item.code, item.fix))
    return [
        replace(
            group[0], message=_summarize_similar_findings(group, set(labels.values())), path=None
        )
        for group in groups.values()
    ]


def _summarize_similar_findings(group: list[Finding], every_run: set[str]) -> str:
    """Returns the first finding's message, with the runs that it applies to or the number of
    similar findings.
    """
    first, *others = group
    runs = list(dict.fromkeys(item.path for item in group))
    is_about_runs = every_run.issuperset(runs)
    if is_about_runs and all(item.message == first.message for item in others):
        is_all = len(runs) == len(every_run) > _MOST_RUNS_NAMED
        where = f"all {len(runs)} runs" if is_all else join_first_few(runs, _MOST_RUNS_NAMED)
        return f"{where}: {first.message}"
    where = f", in {len(runs)} runs" if is_about_runs and len(runs) > 1 else ""
    return f"{first.located} (and {len(others)} more{where})" if others else first.located
