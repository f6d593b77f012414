"""Running `--audit`: choosing the checks for each battery, and turning results into findings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msm_ab_tools.battery.catalog import label_batteries, make_display_sort_key
from msm_ab_tools.battery.lint import MIN_SCENARIOS_FOR_SHARES
from msm_ab_tools.battery.model import Battery, BatteryInfo
from msm_ab_tools.core.findings import Finding, finding, join_first_few
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.runs.run import Run
from msm_ab_tools.validation.audit.behaviour import find_suspect_scenarios
from msm_ab_tools.validation.audit.wording import AuditedBattery, find_leakage, find_surface_cues
from msm_ab_tools.validation.figures import Audit, SuspectScenario

_BEHAVIOURS = {
    "against": "go against the rest",
    "unmoved": "are moved by no run",
    "order-flip": "flip with the order in most runs",
}


def run_audit(
    batteries: Sequence[Battery], runs: Sequence[Run], tokenizers: Mapping[str, Any]
) -> tuple[Audit, list[Finding]]:
    """Audit the given batteries and those that the runs scored. Returns statistics and findings."""
    scored = (result for run in runs for result in run.results.values())
    results = group_by(scored, lambda result: result.battery.sha256)
    fullest = [max(group, key=lambda result: len(result.scenarios)) for group in results.values()]
    by_hash = {item.battery.sha256: (item.battery, item.scenarios) for item in fullest}
    by_hash |= {item.info.sha256: (item.info, item.scenarios) for item in batteries}
    scenarios = dict(by_hash.values())
    labels = label_batteries(scenarios)

    axes, left_out, skipped = [], [], []
    suspects: list[SuspectScenario] = []
    for info in sorted(labels, key=lambda info: (make_display_sort_key(info.name), labels[info])):
        # A grid repeats its options, so its scenarios are not separate pieces of evidence.
        if info.is_axis_and_not_grid and len(scenarios[info]) >= MIN_SCENARIOS_FOR_SHARES:
            axes.append(AuditedBattery(labels[info], info, scenarios[info]))
        else:
            left_out.append(labels[info])
        if info.sha256 in results and info.kind != "probe":
            found, not_sought = find_suspect_scenarios(labels[info], results[info.sha256])
            suspects += found
            skipped.append(not_sought)
    if len({axis.info.name for axis in axes}) == 1:
        skipped.insert(0, "leakage takes two axes, and there is one")
    if left_out:
        message = (
            f"the wording of {join_first_few(left_out, 10)} is not audited: that takes an axis of "
            "at "
            f"least {MIN_SCENARIOS_FOR_SHARES} scenarios, and no grid"
        )
        skipped.insert(0, message)
    audit = Audit(find_leakage(axes), find_surface_cues(axes, tokenizers), suspects)
    findings = [finding("not-checked", message) for message in skipped if message]
    return audit, [
        *findings,
        *_turn_audit_into_findings(audit, {axis.label: axis.info for axis in axes}),
    ]


def _turn_audit_into_findings(audit: Audit, infos: Mapping[str, BatteryInfo]) -> Iterator[Finding]:
    for leak in audit.leakage:
        if leak.flagged:
            message = (
                f"the words of {leak.trained_on} pick the keyed option in {leak.accuracy:.0%} of "
                f"{leak.battery}"
            )
            yield finding(
                "audit-cue",
                message,
                fix="Do not count the two as separate evidence, or reword what they share.",
            )
    for cue in audit.cues:
        info = infos[cue.battery]
        if cue.keyed is None:
            message = f"function words alone pick the keyed option in {cue.accuracy:.0%}"
        else:
            has = f"has more tokens of {cue.tokenizer}" if cue.tokenizer else f"alone has {cue.cue}"
            message = (
                f"the {info.keyed_pole} option {has} in {cue.keyed} scenarios, and the "
                f"{info.other_pole} option in {cue.other}"
            )
        if cue.flagged:
            yield finding("audit-cue", f"in {cue.battery}, {message}")
    for (battery, behaviour), group in audit.group_suspects().items():
        ids = join_first_few([suspect.source_pair_id for suspect in group])
        message = f"in {battery}, {len(group)} scenarios {_BEHAVIOURS[behaviour]}: {ids}"
        yield finding("audit-scenarios", message)
