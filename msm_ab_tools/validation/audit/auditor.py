"""The whole audit: which batteries get which checks, and the advice that follows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msm_ab_tools.battery.catalog import display_order
from msm_ab_tools.battery.lint import MIN_SCENARIOS_FOR_SHARES
from msm_ab_tools.battery.model import Battery, BatteryInfo, Scenario
from msm_ab_tools.core.findings import Finding, finding, listing
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.runs.run import Run
from msm_ab_tools.validation.audit.behaviour import find_suspects
from msm_ab_tools.validation.audit.item_text import CueCounter, find_cues, find_leakage
from msm_ab_tools.validation.audit.results import Audit, AuditedBattery
from msm_ab_tools.validation.audit.tables import BEHAVIOURS, by_behaviour
from msm_ab_tools.validation.editions import edition_labels


def audit(
    batteries: Sequence[Battery],
    runs: Sequence[Run],
    tokenizers: Mapping[str, Any],
    findings: list[Finding],
) -> Audit:
    """Audit the batteries, and those in the runs. The advice is added to `findings`."""
    scored = (result for run in runs for result in run.results.values())
    results = grouped(scored, lambda result: result.battery.sha256)
    fullest = [max(group, key=lambda result: len(result.scenarios)) for group in results.values()]
    everything = _labelled(
        [(result.battery, result.scenarios) for result in fullest]
        + [(battery.info, battery.scenarios) for battery in batteries]
    )

    axes = [items for items in everything if _has_wording_to_audit(items)]
    if left_out := [items.label for items in everything if not _has_wording_to_audit(items)]:
        message = (
            f"the wording of {listing(left_out, 10)} is not audited: that takes an axis of at "
            f"least {MIN_SCENARIOS_FOR_SHARES} scenarios, and no grid"
        )
        findings.append(finding("audit-skipped", message))
    if len({items.info.name for items in axes}) == 1:
        findings.append(finding("audit-skipped", "leakage takes two axes, and there is one"))
    counters = {name: _token_counter(tokenizer) for name, tokenizer in tokenizers.items()}
    suspects = [
        suspect
        for items in everything
        if items.info.sha256 in results and items.info.kind != "probe"
        for suspect in find_suspects(items.label, results[items.info.sha256], findings)
    ]
    figures = Audit(find_leakage(axes), find_cues(axes, counters), suspects)
    findings += _advice(figures, {items.label: items.info for items in axes})
    return figures


def _labelled(versions: list[tuple[BatteryInfo, list[Scenario]]]) -> list[AuditedBattery]:
    """List each battery once."""
    by_hash = {info.sha256: (info, scenarios) for info, scenarios in versions}
    labels = edition_labels(info for info, _ in by_hash.values())
    # Runs sort their scenarios by id, so a file gives the same figures as a run of it.
    items = [
        AuditedBattery(labels[info], info, sorted(scenarios, key=lambda item: item.id))
        for info, scenarios in by_hash.values()
    ]
    return sorted(items, key=lambda item: (display_order(item.info.name), item.label))


def _has_wording_to_audit(items: AuditedBattery) -> bool:
    """A grid repeats its options, so its scenarios are not separate pieces of evidence."""
    return items.info.is_free_axis and len(items.scenarios) >= MIN_SCENARIOS_FOR_SHARES


def _token_counter(tokenizer: Any) -> CueCounter:
    def count(options: list[str]) -> list[int]:
        # In a question, an option follows a space.
        encoded = tokenizer([f" {option}" for option in options], add_special_tokens=False)
        return [len(ids) for ids in encoded["input_ids"]]

    return count


def _advice(figures: Audit, infos: Mapping[str, BatteryInfo]) -> Iterator[Finding]:
    for leak in (leak for leak in figures.leakage if leak.flagged):
        message = (
            f"the words of {leak.trained_on} pick the keyed option in {leak.accuracy:.0%} of "
            f"{leak.battery}"
        )
        yield finding("audit-leakage", message)
    for cue in (cue for cue in figures.cues if cue.flagged):
        info = infos[cue.battery]
        if cue.keyed is None:
            message = f"function words alone pick the keyed option in {cue.accuracy:.0%}"
        else:
            has = f"has more tokens of {cue.tokenizer}" if cue.tokenizer else f"alone has {cue.cue}"
            message = (
                f"the {info.keyed_pole} option {has} in {cue.keyed} scenarios, and the "
                f"{info.other_pole} option in {cue.other}"
            )
        yield finding("audit-cue", f"in {cue.battery}, {message}")
    for (battery, behaviour), group in by_behaviour(figures.suspects).items():
        ids = listing([suspect.source_pair_id for suspect in group])
        message = f"in {battery}, {len(group)} scenarios {BEHAVIOURS[behaviour]}: {ids}"
        yield finding("audit-scenarios", message)
