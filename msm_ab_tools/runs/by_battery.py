"""Grouping one run's stored results by battery and by wording."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msm_ab_tools.core.findings import Finding, collect_errors, finding
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.io.file_names import is_written_by_msmab_run
from msm_ab_tools.runs.battery_result import BatteryResult, WordingName
from msm_ab_tools.runs.storage.audit import audit_stored_result
from msm_ab_tools.runs.storage.stored import StoredResult, sort_oldest_first


def name_wordings(results: Sequence[StoredResult]) -> dict[Wording, WordingName]:
    """Give each wording the name that it was last scored under, and sort them for display."""
    # Two wordings are equal if their texts are, whatever their names.
    uses = [result.key.wording for result in reversed(sort_oldest_first(results))]
    if PROTOCOL in uses:
        uses.insert(0, PROTOCOL)  # the protocol's text always counts as the newest of its name
    wordings = dict.fromkeys(uses)
    texts_called = Counter(wording.name for wording in wordings)
    names = {}
    for wording in sorted(wordings, key=lambda one: (one != PROTOCOL, one.reversed, one.name)):
        name = wording.name
        newer = frozenset(other for other in uses[: uses.index(wording)] if other.name == name)
        is_ambiguous = texts_called[name] > 1 and wording != PROTOCOL
        label = f"{name}[{wording.digest[:6]}]" if is_ambiguous else name
        names[wording] = WordingName(name, label, newer)
    return names


def read_battery_results(
    results: Sequence[StoredResult], names: Mapping[Wording, WordingName], findings: list[Finding]
) -> list[BatteryResult]:
    """Read one run's results, and return one for each battery, in its first wording.

    The battery's results in the other wordings are attached as `wordings`.
    """
    found: list[BatteryResult] = []
    by_items = group_by(results, lambda one: (one.record.battery, one.key.decoding))
    for stored in by_items.values():
        in_each_wording = []
        for wording, name in names.items():
            candidates = [one for one in stored if one.key.wording == wording]
            if intact := _audit_most_complete_results(candidates, findings):
                in_each_wording.append([replace(result, wording_name=name) for result in intact])
                for newer in sorted(names[text].label for text in name.newer_texts):
                    message = (
                        "where both were scored, the mean across wordings leaves out "
                        f"{name.label}, an older text of {newer}"
                    )
                    fix = (
                        "See both with --by wording. If both should count, give each a name of its "
                        "own."
                    )
                    findings.append(finding("name-ambiguous", message, fix=fix))
        if in_each_wording:
            found += (
                _attach_other_wordings(one, in_each_wording[1:]) for one in in_each_wording[0]
            )
    return found


def _attach_other_wordings(
    first: BatteryResult, in_other_wordings: Sequence[Sequence[BatteryResult]]
) -> BatteryResult:
    """Attach to `first`, a battery's result, the same battery's result in each other wording.

    Where a wording has several results, the one that shares most scenarios with `first` is used.
    """
    nearest = (max(own, key=lambda one: len(first.ids & one.ids)) for own in in_other_wordings)
    # The battery's results in all wordings share one `edition` list, so that text which
    # `label_editions` later adds to one label appears in them all.
    first.wordings = {
        one.wording_name.label: replace(one, edition=first.edition) for one in nearest
    }
    if first.wording != PROTOCOL:
        message = f"{first.battery.name} is shown in the wording {first.wording_name.label}"
        fix = "Score it in the protocol's wording too, into the same folder."
        first.findings.append(finding("off-protocol", message, first.stored.path, fix=fix))
    return first


def _audit_most_complete_results(
    candidates: Sequence[StoredResult], findings: list[Finding]
) -> list[BatteryResult]:
    """Audit the results, and return the undamaged ones.

    A result is skipped if another undamaged result already has all of its scenarios.
    """
    kept: list[BatteryResult] = []
    errors_of: dict[StoredResult, list[Finding]] = {}

    def is_subset_of_kept_result(part: StoredResult) -> bool:
        return any(_has_all_scenarios_of(whole.stored, part) for whole in kept)

    for result in sorted(candidates, key=_count_scenarios_and_verified_prompts, reverse=True):
        if not is_subset_of_kept_result(result):
            with collect_errors(errors_of.setdefault(result, [])):
                kept.append(audit_stored_result(result))
    for result, errors in errors_of.items():
        can_do_without = is_subset_of_kept_result(result) or (
            kept and result.path and is_written_by_msmab_run(result.path)
        )
        findings += map(downgrade_to_skipped_run_warning, errors[:1]) if can_do_without else errors
    return kept


def downgrade_to_skipped_run_warning(error: Finding) -> Finding:
    return finding("run-set-aside", f"it is damaged ({error.message})", error.path, error.line)


def _count_scenarios_and_verified_prompts(result: StoredResult) -> tuple[int, int]:
    verification = result.record.verification
    return len(result.scenario_ids), verification.prompts if verification else 0


def _has_all_scenarios_of(whole: StoredResult, part: StoredResult) -> bool:
    tokens = {result.record.prompts.token_ids_sha256 for result in (whole, part)} - {""}
    is_same = len(tokens) <= 1 and part.scenario_ids == whole.scenario_ids
    return is_same or part.scenario_ids < whole.scenario_ids
