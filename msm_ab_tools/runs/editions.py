"""Different items under one battery name are editions of it, and are analysed side by side."""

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

Aspect = Callable[[BatteryResult], str]
"""It describes one way in which editions may differ, in words that go into their labels."""

_label = attrgetter("label")


def label_editions(runs: Sequence[list[BatteryResult]]) -> list[dict[str, BatteryResult]]:
    """Each run's results by their labels. Results with one label can be paired by scenario id."""
    results = [result for run in runs for result in run]
    files = {(one.battery.name, one.battery.edition, one.battery.sha256) for one in results}
    files_in_set = group_by(files, lambda file: file[:2])

    def describe_file(result: BatteryResult) -> str:
        battery = result.battery
        is_only_file = len(files_in_set[battery.name, battery.edition]) == 1
        return battery.edition if is_only_file else battery.sha256[:6]

    # Where one run has several results of a battery, every run's result says which kind it is.
    for aspect in (
        describe_file,
        _describe_decoding,
        _describe_subset,
        _describe_poles,
        _describe_tokens,
    ):
        contested = {
            namesakes[0].battery.name
            for run in runs
            for namesakes in group_by(run, _label).values()
            if len(set(map(aspect, namesakes))) > 1
        }
        for result in results:
            if result.battery.name in contested and aspect(result):
                result.edition.append(aspect(result))
    for namesakes in group_by(results, _label).values():
        if len(editions := _group_by_items(namesakes)) > 1:
            _tell_apart(editions, (describe_file, _describe_poles, _describe_questions))
    return [{result.label: result for result in sorted(run, key=_shown_order)} for run in runs]


def labels_in_order(results: Iterable[BatteryResult]) -> list[str]:
    return list(dict.fromkeys(map(_label, sorted(results, key=_shown_order))))


def _shown_order(result: BatteryResult) -> tuple[object, str]:
    return make_display_sort_key(result.battery.name), result.label


@dataclass
class _SameItems:
    """Results that agree by id and by content. A file's other fields and row order may differ."""

    results: list[BatteryResult] = field(default_factory=list)
    files: set[BatteryInfo] = field(default_factory=set)
    questions: dict[str, Question] = field(default_factory=dict)

    def accepts(self, battery: BatteryInfo, questions: dict[str, Question]) -> bool:
        shared, files = questions.keys() & self.questions.keys(), {battery, *self.files}
        return (
            not {"bundled", "published"} <= {file.set for file in files}
            and len({(file.keyed_pole, file.other_pole) for file in files}) == 1
            and (bool(shared) or battery.sha256 in {file.sha256 for file in self.files})
            and all(questions[name] == self.questions[name] for name in shared)
        )


def _group_by_items(results: Sequence[BatteryResult]) -> list[list[BatteryResult]]:
    groups: list[_SameItems] = []
    # A partial result may agree with two files, so it comes last and tries its own file first.
    for result in sorted(results, key=lambda one: (-len(one.scenarios), one.battery.sha256)):
        questions = {s.id: s.question for one in result.in_every_wording for s in one.scenarios}
        candidates = sorted(groups, key=lambda group: result.battery not in group.files)
        group = next((g for g in candidates if g.accepts(result.battery, questions)), _SameItems())
        if not group.results:
            groups.append(group)
        group.results.append(result)
        group.files.add(result.battery)
        group.questions |= questions
    return [group.results for group in groups]


def _tell_apart(editions: Sequence[Sequence[BatteryResult]], aspects: Sequence[Aspect]) -> None:
    """Add to the labels the aspects that differ, until each edition has a label of its own."""
    examples = [results[0] for results in editions]
    for aspect in aspects:
        are_distinct = len(set(map(_label, examples))) == len(editions)
        if not are_distinct and len(set(map(aspect, examples))) > 1:
            for results in editions:
                for result in results:
                    result.edition.append(aspect(results[0]))
    labels = join_first_few(sorted(map(_label, examples)))
    message = f"the runs scored different items under one name: {labels}"
    examples[0].findings.append(finding("battery-edited", message))


def _describe_subset(result: BatteryResult) -> str:
    count, subset = len(result.scenarios), result.record.prompts.subset or "some"
    return f"{subset}-{count}" if count < result.battery.size else ""


def _describe_decoding(result: BatteryResult) -> str:
    return str(result.decoding or "")


def _describe_poles(result: BatteryResult) -> str:
    return f"{result.battery.kind}:{result.battery.keyed_pole}/{result.battery.other_pole}"


def _describe_tokens(result: BatteryResult) -> str:
    return f"tokens={result.record.prompts.token_ids_sha256[:6]}"


def _describe_questions(result: BatteryResult) -> str:
    return f"questions={fingerprint([one.scenarios for one in result.in_every_wording])[:6]}"
