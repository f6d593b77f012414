"""Finds confounds: what differs between compared runs besides their weights and arms, such as
the chat template.
"""

from collections.abc import Iterable, Iterator, Mapping

from msm_ab_tools.analysis.conditions import Condition, list_runs_in_conditions
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.core.findings import Finding, finding, join_first_few
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.runs.identity.key import TEMPLATE, TOKENIZER, find_differing_settings
from msm_ab_tools.runs.replies.answers import differs_beyond_chance
from msm_ab_tools.runs.run import Run
from msm_ab_tools.runs.storage.record import Record


def find_confounds(conditions: Iterable[Condition], battery_label: str) -> Iterator[Finding]:
    records = {
        run: run.results[battery_label].record for run in list_runs_in_conditions(conditions)
    }
    different = find_differing_settings(list(records.values()))
    if len(set(decodings := [str(record.key.decoding) for record in records.values()])) > 1:
        different["decoding"] = list(decodings)
    # For each setting that differs between the runs, this keeps one run's name per value, to cite
    # in the warning.
    examples = {
        setting: {value: run.name for value, run in zip(values, records, strict=True)}
        for setting, values in different.items()
    }
    tokenizers = examples.pop(TOKENIZER, None)
    if templates := examples.pop(TEMPLATE, None):
        message = f"{join_first_few(sorted(set(templates.values())))} used DIFFERENT CHAT TEMPLATES"
        yield finding("templates-differ", f"{message}, which confounds every difference")
    elif names := _find_runs_tokenized_differently(records, bool(tokenizers)):
        message = f"{join_first_few(names)} used different tokenizers or token ids"
        yield finding("tokens-differ", f"{message}, which confounds every difference")
    for setting, known in examples.items():
        known.pop(None, None)
        shown = join_first_few(
            sorted(f"{name} has {value or 'none'}" for value, name in known.items())
        )
        yield finding("settings-differ", f"the {setting} differs: {shown}")
    for model, runs in group_by(records, lambda run: run.model).items():
        if len({records[run].model.base_id for run in runs} - {None, ""}) > 1:
            yield finding("settings-differ", f"the runs used different weights as {model}")


def check_unparsed_replies(contrast_name: str, cube_with_unparsed: Cube) -> Iterator[Finding]:
    """Warns if the compared runs differ in their share of unparsed replies, or if unparsed
    replies leave scenarios out of the contrast.
    """
    if not cube_with_unparsed.first_result.decoding:
        return
    unparsed = (
        sum(cube_with_unparsed.weights.values())
        - cube_with_unparsed.make_weighted_sum("option_mass").sum_sides_per_scenario()
    )
    if differs_beyond_chance(unparsed):
        message = f"the share of unparsed replies differs by {unparsed.mean():+.1%}"
        yield finding(
            "answers-left-out",
            f"{contrast_name}, {cube_with_unparsed.label}: {message}",
            fix="Parsing may have made the difference. Read its bounds, and use `msmab show`.",
        )
    if lost := cube_with_unparsed.ids - cube_with_unparsed.without_unparsed.ids:
        message = f"{len(lost)} of {len(cube_with_unparsed.ids)} scenarios are left out as unparsed"
        yield finding("answers-left-out", f"{contrast_name}, {cube_with_unparsed.label}: {message}")


def _find_runs_tokenized_differently(
    records: Mapping[Run, Record], tokenizers_differ: bool
) -> list[str]:
    """If runs may have turned the same prompts into different token ids, returns the name of
    one run for each tokenization.
    """

    def make_key_for_same_prompts(run: Run) -> object:
        record = records[run]
        return record.key.system, record.key.wording, *record.prompts.scenario_ids

    alike = group_by(records, make_key_for_same_prompts)
    for runs in alike.values():
        users = {records[run].prompts.token_ids_sha256: run.name for run in runs}
        users.pop("", None)  # a result that was cut down to a trial has no such hash
        if len(users) > 1:
            return sorted(users.values())
    # Different tokenizers are not reported if all of them gave the same token ids for the same
    # prompts, as when they differ only in a padding token.
    owners = {record.key.tokenizer: run.name for run, record in records.items()}
    are_shown_equal = any(
        {run.key.tokenizer for run in runs} == owners.keys() for runs in alike.values()
    )
    return sorted(owners.values()) if tokenizers_differ and not are_shown_equal else []
