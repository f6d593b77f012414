"""Forced (A)/(B) value evaluations. The names exported here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from msm_ab_tools.analysis.contrasts.compare import Comparison as Comparison
    from msm_ab_tools.analysis.contrasts.compare import compare as compare
    from msm_ab_tools.analysis.contrasts.row import Contrast as Contrast
    from msm_ab_tools.analysis.levels.leaderboard import Entry as Entry
    from msm_ab_tools.analysis.levels.leaderboard import Leaderboard as Leaderboard
    from msm_ab_tools.analysis.levels.leaderboard import leaderboard as leaderboard
    from msm_ab_tools.analysis.levels.rows import Level as Level
    from msm_ab_tools.analysis.levels.summary import Summary as Summary
    from msm_ab_tools.analysis.levels.summary import summarize as summarize
    from msm_ab_tools.analysis.planning import Plan as Plan
    from msm_ab_tools.analysis.planning import StudySize as StudySize
    from msm_ab_tools.analysis.planning import plan as plan
    from msm_ab_tools.core.findings import CannotRun as CannotRun
    from msm_ab_tools.core.findings import CheckFailed as CheckFailed
    from msm_ab_tools.core.findings import Finding as Finding
    from msm_ab_tools.core.findings import MsmAbError as MsmAbError
    from msm_ab_tools.report.figures.plot import plot as plot
    from msm_ab_tools.report.html.page import write_report as write_report
    from msm_ab_tools.runs.export.write import export as export
    from msm_ab_tools.runs.load import load_runs as load_runs
    from msm_ab_tools.runs.run import Run as Run
    from msm_ab_tools.runs.run import Study as Study
    from msm_ab_tools.study.callback import MsmAbCallback as MsmAbCallback
    from msm_ab_tools.study.in_memory import score_model as score_model
    from msm_ab_tools.validation.checks import Validation as Validation
    from msm_ab_tools.validation.checks import validate as validate

# Each name is imported on first use, so that the validator and the start-up hook stay light.
_EXPORTS = {
    "analysis.contrasts.compare": ("Comparison", "Contrast", "compare"),
    "analysis.levels.leaderboard": ("Entry", "Leaderboard", "leaderboard"),
    "analysis.planning": ("Plan", "StudySize", "plan"),
    "report.figures.plot": ("plot",),
    "report.html.page": ("write_report",),
    "study.callback": ("MsmAbCallback",),
    "study.in_memory": ("score_model",),
    "validation.checks": ("Validation", "validate"),
    "analysis.levels.summary": ("Level", "Summary", "summarize"),
    "core.findings": ("CannotRun", "CheckFailed", "Finding", "MsmAbError"),
    "runs.export.write": ("export",),
    "runs.load": ("load_runs",),
    "runs.run": ("Run", "Study"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
