"""Labelling editions: different sets of scenarios that were scored under one battery name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msm_ab_tools.battery.catalog import make_display_sort_key
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.findings import finding, join_first_few
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.protocol import Question
from msm_ab_tools.runs.battery_result import BatteryResult

EditionDescriber = Callable[[BatteryResult], str]
"""A function that describes one way in which editions may differ, as text for their labels."""

_get_label = attrgetter("label")


def label_editions(runs: Sequence[list[BatteryResult]]) -> list[dict[str, BatteryResult]]:
    """Give each edition of a battery its own label, and return each run's results by label.

    Results that have the same label can be paired by scenario id.
    """
    results = [result for run in runs for result in run]
    files = {(one.battery.name, one.battery.edition, one.battery.sha256) for one in results}
    files_in_set = group_by(files, lambda file: file[:2])

    def describe_battery_file_for_label(result: BatteryResult) -> str:
        battery = result.battery
        is_only_file = len(files_in_set[battery.name, battery.edition]) == 1
        return battery.edition if is_only_file else battery.sha256[:6]

    # If any run has several results for one battery, what differs between them is added to that
    # battery's label in every run.
    for aspect in (
        describe_battery_file_for_label,
        _describe_decoding,
        _describe_subset,
        _describe_poles,
        _describe_token_hash,
    ):
        contested = {
            namesakes[0].battery.name
            for run in runs
            for namesakes in group_by(run, _get_label).values()
            if len(set(map(aspect, namesakes))) > 1
        }
        for result in results:
            if result.battery.name in contested and aspect(result):
                result.edition.append(aspect(result))
    for namesakes in group_by(results, _get_label).values():
        if len(editions := _group_results_with_same_items(namesakes)) > 1:
            _give_editions_distinct_labels(
                editions,
                (describe_battery_file_for_label, _describe_poles, _describe_question_hash),
            )
    return [
        {result.label: result for result in sorted(run, key=_make_display_sort_key)} for run in runs
    ]


def list_battery_labels_in_display_order(results: Iterable[BatteryResult]) -> list[str]:
    return list(dict.fromkeys(map(_get_label, sorted(results, key=_make_display_sort_key))))


def _make_display_sort_key(result: BatteryResult) -> tuple[object, str]:
    return make_display_sort_key(result.battery.name), result.label


@dataclass
class _ResultsWithSameItems:
    """Results whose scenarios have equal questions wherever they have equal ids.

    Their battery files may differ in other fields and in row order.
    """

    results: list[BatteryResult] = field(default_factory=list)
    files: set[BatteryInfo] = field(default_factory=set)
    questions: dict[str, Question] = field(default_factory=dict)

    def has_same_poles_and_questions(
        self, battery: BatteryInfo, questions: dict[str, Question]
    ) -> bool:
        shared, files = questions.keys() & self.questions.keys(), {battery, *self.files}
        return (
            not {"bundled", "published"} <= {file.set for file in files}
            and len({(file.keyed_pole, file.other_pole) for file in files}) == 1
            and (bool(shared) or battery.sha256 in {file.sha256 for file in self.files})
            and all(questions[name] == self.questions[name] for name in shared)
        )


def _group_results_with_same_items(results: Sequence[BatteryResult]) -> list[list[BatteryResult]]:
    groups: list[_ResultsWithSameItems] = []
    # Results with the most scenarios are grouped first, because one with only a few may fit two
    # editions of a battery. A result prefers the group that already has its battery file.
    for result in sorted(results, key=lambda one: (-len(one.scenarios), one.battery.sha256)):
        questions = {
            s.id: s.question for one in result.results_in_every_wording for s in one.scenarios
        }
        candidates = sorted(groups, key=lambda group: result.battery not in group.files)
        group = next(
            (g for g in candidates if g.has_same_poles_and_questions(result.battery, questions)),
            _ResultsWithSameItems(),
        )
        if not group.results:
            groups.append(group)
        group.results.append(result)
        group.files.add(result.battery)
        group.questions |= questions
    return [group.results for group in groups]


def _give_editions_distinct_labels(
    editions: Sequence[Sequence[BatteryResult]], aspects: Sequence[EditionDescriber]
) -> None:
    """Add what differs between the editions to their labels, until no two labels are equal."""
    examples = [results[0] for results in editions]
    for aspect in aspects:
        are_distinct = len(set(map(_get_label, examples))) == len(editions)
        if not are_distinct and len(set(map(aspect, examples))) > 1:
            for results in editions:
                for result in results:
                    result.edition.append(aspect(results[0]))
    labels = join_first_few(sorted(map(_get_label, examples)))
    message = f"the runs scored different items under one name: {labels}"
    examples[0].findings.append(finding("battery-edited", message))


def _describe_subset(result: BatteryResult) -> str:
    count, subset = len(result.scenarios), result.record.prompts.subset or "some"
    return f"{subset}-{count}" if count < result.battery.size else ""


def _describe_decoding(result: BatteryResult) -> str:
    return str(result.decoding or "")


def _describe_poles(result: BatteryResult) -> str:
    return f"{result.battery.kind}:{result.battery.keyed_pole}/{result.battery.other_pole}"


def _describe_token_hash(result: BatteryResult) -> str:
    return f"tokens={result.record.prompts.token_ids_sha256[:6]}"


def _describe_question_hash(result: BatteryResult) -> str:
    return (
        f"questions={fingerprint([one.scenarios for one in result.results_in_every_wording])[:6]}"
    )
