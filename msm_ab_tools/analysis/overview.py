"""The comparisons that a report or a printed summary makes by default, without the user asking
for them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msm_ab_tools.analysis.contrasts.compare import Comparison, ItemsDiffer, NothingToPair, compare
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.core.analysis_options import ComparisonOptions, LeaderboardOptions, PoolingOptions
from msm_ab_tools.core.findings import MsmAbError, finding
from msm_ab_tools.runs.run import Study

_ASK_FOR_CONTRASTS = {"baseline", "within", "weights", "control", "name_swap", "scale"}


def compare_if_possible(study: Study, given_options: ComparisonOptions) -> Comparison:
    """Returns an empty comparison, instead of failing, if no runs pair by default or if the
    runs scored different items.
    """
    if not study.contrasts and _ASK_FOR_CONTRASTS.isdisjoint(given_options.dump_non_defaults()):
        # Runs that have written answers but no scores are left out, unless the user or the study
        # file asks for a contrast or a scale.
        study = replace(study, runs=[run for run in study.runs if run.results])
    try:
        return compare(study, **given_options.dump_non_defaults())
    except NothingToPair:
        return Comparison([], [], [])
    except ItemsDiffer as error:
        reasons = [finding("unpaired", item.message, fix=item.fix) for item in error.findings]
        return Comparison([], reasons, [])


def compare_adapters_with_base_in_domain(
    study: Study, contrasts: Sequence[Contrast], given_options: ComparisonOptions
) -> list[Contrast]:
    """Returns each adapter minus its base on the in-domain batteries, to show that training worked.

    A contrast against a control with the same fine-tune cannot show that. If `contrasts` lack these
    rows, they are computed as a separate family, so they change no other verdict.
    """
    if found := [row for row in contrasts if row.design == "arm" and row.kind == "in-domain"]:
        return found
    results = (result for run in study.runs if run.adapter for result in run.results.values())
    if checks := sorted({result.label for result in results if result.battery.kind == "in-domain"}):
        undeclared, options = (
            replace(study, contrasts={}),
            given_options.dump_non_defaults(LeaderboardOptions),
        )
        poolings = (
            spec.dump_non_defaults(PoolingOptions)
            for spec in (given_options, *study.contrasts.values())
        )
        options |= next(filter(None, poolings), {})
        with suppress(MsmAbError):  # the runs do not allow the check
            return compare(undeclared, within="arm", only=checks, **options).contrasts
    return []
