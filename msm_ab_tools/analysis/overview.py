"""The comparisons that a report or a summary in words makes unasked."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msm_ab_tools.analysis.contrasts.compare import Comparison, ItemsDiffer, NothingToPair, compare
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.core.analysis_options import ComparisonOptions, LeaderboardOptions, PoolingOptions
from msm_ab_tools.core.findings import MsmAbError, finding
from msm_ab_tools.runs.run import Study

_ASK_FOR_CONTRASTS = {"baseline", "within", "weights", "control", "name_swap", "scale"}


def compare_if_possible(study: Study, asked: ComparisonOptions) -> Comparison:
    """It is empty if nothing pairs by default, or if the runs scored different items."""
    if not study.contrasts and _ASK_FOR_CONTRASTS.isdisjoint(asked.dump_non_defaults()):
        # Runs that have only generated answers are compared only when that is asked for.
        study = replace(study, runs=[run for run in study.runs if run.results])
    try:
        return compare(study, **asked.dump_non_defaults())
    except NothingToPair:
        return Comparison([], [], [])
    except ItemsDiffer as error:
        reasons = [finding("unpaired", item.message, fix=item.fix) for item in error.findings]
        return Comparison([], reasons, [])


def check_fine_tunes(
    study: Study, contrasts: Sequence[Contrast], asked: ComparisonOptions
) -> list[Contrast]:
    """Each adapter minus its base on the in-domain batteries, which shows whether it took.

    A control that had the same fine-tune cannot show that. Unless `contrasts` already hold these
    rows, they are a family of their own, so they change no other verdict.
    """
    if found := [row for row in contrasts if row.design == "arm" and row.kind == "in-domain"]:
        return found
    results = (result for run in study.runs if run.adapter for result in run.results.values())
    if checks := sorted({result.label for result in results if result.battery.kind == "in-domain"}):
        undeclared, options = (
            replace(study, contrasts={}),
            asked.dump_non_defaults(LeaderboardOptions),
        )
        poolings = (
            spec.dump_non_defaults(PoolingOptions) for spec in (asked, *study.contrasts.values())
        )
        options |= next(filter(None, poolings), {})
        with suppress(MsmAbError):  # the runs do not allow the check
            return compare(undeclared, within="arm", only=checks, **options).contrasts
    return []
