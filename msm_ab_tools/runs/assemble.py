"""From stored results to audited, labelled runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msm_ab_tools.core.findings import Finding, finding, listing, unique
from msm_ab_tools.core.naming import Tag, natural_order, tag_order, tags_in
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.battery_result import AnswerResult, BatteryResult
from msm_ab_tools.runs.by_battery import name_wordings, read_run
from msm_ab_tools.runs.editions import by_battery_name
from msm_ab_tools.runs.identity.key import RunKey, differences
from msm_ab_tools.runs.identity.labels import label_runs
from msm_ab_tools.runs.identity.replacement import split_replaced
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.storage.stored import Stored


def assemble(stored: Sequence[Stored], first: Collection[str] = ()) -> Study:
    """Errors are gathered, not raised. `first` has the ids of the results given first."""
    standing, replaced = split_replaced(stored)
    findings = list(_replaced_notices(replaced))
    labelled, wordings = label_runs(standing), name_wordings(standing)
    read = [read_run(run.results, wordings, findings) for run in tracked(labelled, "Reading runs")]
    runs, first_given = [], []
    scores = by_battery_name([[r for r in own if not isinstance(r, AnswerResult)] for own in read])
    written = by_battery_name([[r for r in own if isinstance(r, AnswerResult)] for own in read])
    for run, results, answers in zip(labelled, scores, written, strict=True):
        if every := [*results.values(), *answers.values()]:
            paths = {one.path for result in every for one in result.in_every_wording}
            name, basics = run.name, (run.label, run.model, run.adapter, run.arm)
            family, paths_read = name.with_settings(name.family), sorted(filter(None, paths))
            runs.append(Run(*basics, paths_read, results, name.tags, family, answers, name))
            first_given += runs[-1:] if any(result.id in first for result in run.results) else []
    findings += _numbered_notices(runs)
    runs.sort(key=_reading_order)
    findings += (*_split_warnings(runs), *_equal_weights_notices(runs), *_odd_tag_warnings(runs))
    _mark_identical(runs)

    findings += (item for run in runs for result in run.every_result for item in result.findings)
    return Study(runs, unique(findings), first_given=first_given, stored=stored)


def _reading_order(run: Run) -> tuple[object, ...]:
    tags = [(name, tag_order(value)) for name, value in run.tags.items()]
    # Tags come before the name, in which 1e-3 would precede 1e-4.
    model = run.family if run.tags and not run.adapter else run.model
    subject = bool(run.adapter), natural_order(run.family), tags, natural_order(run.name)
    return natural_order(model), subject, run.arm != BASELINE_ARM, natural_order(run.label)


def _replaced_notices(replaced: Sequence[Stored]) -> Iterator[Finding]:
    batteries = defaultdict(list)
    for result in replaced:
        batteries[result.path].append(result.record.battery.name)
    for path, names in batteries.items():
        message = f"a newer result replaces this one of {listing(names, 6)}"
        yield finding("run-superseded", message, path)


def _numbered_notices(runs: Sequence[Run]) -> Iterator[Finding]:
    numbered = defaultdict(list)
    for run in runs:
        if run.label != (plain := f"{run.name}@{run.arm}"):
            numbered[plain].append(f"{run.label} is {run.paths[0] if run.paths else 'in memory'}")
    return (finding("label-repeated", listing(places)) for places in numbered.values())


def _split_warnings(runs: Sequence[Run]) -> Iterator[Finding]:
    namesakes = defaultdict(list)
    for run in runs:
        namesakes[run.model, run.adapter, run.arm].append(run)
    for rivals in namesakes.values():
        if len(names := list(dict.fromkeys(run.name for run in rivals))) > 1:
            what = ", ".join(differences([run.record for run in rivals])) or "weights"
            yield finding("run-split", f"{listing(names)} share a name, and differ in {what}")


def _equal_weights_notices(runs: Sequence[Run]) -> Iterator[Finding]:
    names: dict[RunKey, list[str]] = defaultdict(list)
    for run in runs:
        names[run.key].append(run.name)
    for equal in (equal for equal in names.values() if len(equal) > 1):
        yield finding("weights-equal", f"{listing(equal)} are the same weights")


def _odd_tag_warnings(runs: Sequence[Run]) -> Iterator[Finding]:
    """A stray folder such as seed2_old matches seed{seed}, and would be pooled as a seed."""
    values: dict[tuple[str, str], set[Tag]] = defaultdict(set)
    for run in runs:
        info = run.record.model
        for tag in run.tags.keys() & tags_in(f"{info.pattern}{info.adapter_pattern}"):
            values[run.name_parts.family, tag].add(run.tags[tag])
    for (family, tag), found in sorted(values.items()):
        texts = sorted(value for value in found if isinstance(value, str))
        if 0 < len(texts) <= len(found) / 2:
            message = f"in {family}, the tag {tag} is a number except for {listing(texts)}"
            yield finding("tag-unlike", message)


def _mark_identical(runs: Sequence[Run]) -> None:
    """Runs that shared the harness's cache have equal scores on every scenario that both have."""
    by_battery = defaultdict(list)
    for run in runs:
        for name, result in run.results.items():
            by_battery[name].append((run, result, frozenset(result.record.prompts.scenario_ids)))
    for scored in by_battery.values():
        for subset in sorted({ids for *_, ids in scored}, key=sorted):
            sharing = defaultdict(list)
            for run, result, ids in scored:
                if subset <= ids:
                    sharing[result.only(subset).scores.tobytes()].append((run, result))
            for group in sharing.values():
                _warn_if_different_runs(group)


def _warn_if_different_runs(identical: Sequence[tuple[Run, BatteryResult]]) -> None:
    runs = [run for run, _ in identical]
    are_named_apart = len({(run.model, run.adapter, run.arm) for run in runs}) > 1
    if are_named_apart and len({(run.key.weights, run.key.system) for run in runs}) > 1:
        labels = listing([run.label for run in runs])
        warning = finding("identical-scores", f"{labels} have identical log-probabilities")
        for _, result in identical:
            result.findings.append(warning)
