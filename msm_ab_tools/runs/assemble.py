"""Checking stored results, and grouping them into the labelled runs of a `Study`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msm_ab_tools.core.findings import (
    Finding,
    collect_errors,
    drop_repeated_findings,
    finding,
    join_first_few,
    refusal,
)
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import (
    Tag,
    list_placeholders,
    make_natural_sort_key,
    make_tag_sort_key,
)
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.core.redaction import hash_if_private
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.runs.battery_result import BatteryResult
from msm_ab_tools.runs.by_battery import name_wordings, read_battery_results
from msm_ab_tools.runs.editions import label_editions
from msm_ab_tools.runs.identity.key import find_differing_settings
from msm_ab_tools.runs.identity.labels import label_runs
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.stored import StoredResult, sort_oldest_first
from msm_ab_tools.runs.storage.upgrade import complete_old_run_keys


def assemble_study(stored: Sequence[StoredResult], first_ids: Collection[str] = ()) -> Study:
    """Check stored results and group them into the labelled runs of a `Study`.

    Errors go into the study's findings, and are not raised. `first_ids` are the ids of the results
    in the first path that the user gave.
    """
    stored, findings = sort_oldest_first(complete_old_run_keys(stored)), list[Finding]()
    for same_model in group_by(stored, lambda result: result.key.weights).values():
        with collect_errors(findings):
            require_one_served_model([result.record for result in same_model])
    labelled, wordings = label_runs(stored), name_wordings(stored)
    read = [
        read_battery_results(run.results, wordings, findings)
        for run in show_progress(labelled, "Reading runs")
    ]
    all_scores = label_editions([[one for one in own if not one.decoding] for own in read])
    all_answers = label_editions([[one for one in own if one.decoding] for own in read])
    runs = []
    for run, scores, answers in zip(labelled, all_scores, all_answers, strict=True):
        if scores or answers:
            is_first = any(result.id in first_ids for result in run.results)
            runs.append(
                Run(run.label, run.name, run.model, run.adapter, run.arm, scores, answers, is_first)
            )
    findings += _report_runs_told_apart_only_by_number(runs)
    runs.sort(key=_make_display_sort_key)
    findings += (
        *_report_runs_sharing_a_name(runs),
        *_report_equal_weights(runs),
        *_report_text_in_numeric_tags(runs),
    )
    _warn_of_identical_scores(runs)

    findings += (item for run in runs for result in run.every_result for item in result.findings)
    return Study(runs, drop_repeated_findings(findings), stored=stored)


def require_one_served_model(records: Sequence[Record]) -> None:
    """Raise an error if a server used one name for different models in these records."""
    checks = [record.model.server for record in records if record.model.server]
    for check in checks:
        check.require_same_weights(checks[0], records[0].model.title)
    # The model names that a server reported are compared by their hashes, since an export may hold
    # only the hash of a private name.
    models = (record.model for record in records)
    by_name = {hash_if_private(one.served_model): one for one in models if one.served_model}
    if len(by_name) > 1:
        earlier, later, *_ = by_name.values()
        message = (
            f"the server of {earlier.title} answered as {earlier.served_model}, "
            f"and then as {later.served_model}"
        )
        fix = "Serve the earlier model again, or score the later one under a new name."
        raise refusal("api-failed", message, fix=fix)


def _make_display_sort_key(run: Run) -> tuple[object, ...]:
    tags = [(name, make_tag_sort_key(value)) for name, value in run.tags.items()]
    # Runs sort by tag values before names, since as text 1e-3 would precede 1e-4.
    model = run.family if run.tags and not run.adapter else run.model
    subject = (
        bool(run.adapter),
        make_natural_sort_key(run.family),
        tags,
        make_natural_sort_key(run.name),
    )
    return (
        make_natural_sort_key(model),
        subject,
        run.arm != BASELINE_ARM,
        make_natural_sort_key(run.label),
    )


def _report_runs_told_apart_only_by_number(runs: Sequence[Run]) -> Iterator[Finding]:
    for first, *others in group_by(runs, lambda run: (run.name, run.arm)).values():
        if others:
            places = [
                f"{run.label} is {next(iter(run.paths), 'in memory')}" for run in (first, *others)
            ]
            yield finding(
                "name-ambiguous", join_first_few(places), fix="Remove those you do not want."
            )


def _report_runs_sharing_a_name(runs: Sequence[Run]) -> Iterator[Finding]:
    for namesakes in group_by(runs, _get_model_adapter_and_arm).values():
        if len(names := list(dict.fromkeys(run.name for run in namesakes))) > 1:
            what = (
                ", ".join(find_differing_settings([run.record for run in namesakes])) or "weights"
            )
            yield finding(
                "name-ambiguous", f"{join_first_few(names)} share a name, and differ in {what}"
            )


def _get_model_adapter_and_arm(run: Run) -> object:
    return run.model, run.adapter, run.arm


def _report_equal_weights(runs: Sequence[Run]) -> Iterator[Finding]:
    for equal in group_by(runs, lambda run: run.key).values():
        if len(equal) > 1:
            names = join_first_few([run.name for run in equal])
            yield finding("weights-equal", f"{names} are the same weights")


def _report_text_in_numeric_tags(runs: Sequence[Run]) -> Iterator[Finding]:
    """Warn if a tag is mostly a number, but is text in some runs.

    A stray folder such as seed2_old matches the pattern seed{seed}, and would be pooled as a seed.
    """
    values: dict[tuple[str, str], set[Tag]] = defaultdict(set)
    for run in runs:
        model = run.record.model
        for tag in run.tags.keys() & list_placeholders(f"{model.pattern}{model.adapter_pattern}"):
            values[run.name_parts.family, tag].add(run.tags[tag])
    for (family, tag), found in sorted(values.items()):
        texts = sorted(value for value in found if isinstance(value, str))
        if 0 < len(texts) <= len(found) / 2:
            message = f"in {family}, the tag {tag} is a number except for {join_first_few(texts)}"
            yield finding(
                "name-ambiguous",
                message,
                fix="If that folder is no part of the study, move it, or use exclude in a study "
                "file.",
            )


def _warn_of_identical_scores(runs: Sequence[Run]) -> None:
    """Warn if different runs have exactly equal scores on the scenarios that they share.

    That happens when one run was answered from the harness's cache of another.
    """
    run_of = {result: run for run in runs for result in run.results.values()}
    for results in group_by(run_of, lambda result: result.label).values():
        for subset in sorted({result.ids for result in results}, key=sorted):
            by_scores: dict[bytes, list[BatteryResult]] = defaultdict(list)
            for result in results:
                if subset <= result.ids:
                    by_scores[result.select_scenarios(subset).scores.tobytes()].append(result)
            for identical in by_scores.values():
                _warn_if_identical_scores_span_different_runs(
                    identical, [run_of[result] for result in identical]
                )


def _warn_if_identical_scores_span_different_runs(
    identical: Sequence[BatteryResult], runs: Sequence[Run]
) -> None:
    are_named_apart = len(set(map(_get_model_adapter_and_arm, runs))) > 1
    if are_named_apart and len({(run.key.weights, run.key.system) for run in runs}) > 1:
        message = f"{join_first_few([run.label for run in runs])} have identical log-probabilities"
        for result in identical:
            result.findings.append(finding("identical", message))
