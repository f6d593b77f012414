"""`msmab export`: writing the current results, with all that is needed to read them again."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from msm_ab_tools.battery.lint import lint_battery, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.findings import Finding, MsmAbError, drop_repeated_findings, finding, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.io.files import expand_user_path, write_files
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.runs.export.archive import (
    NOTICE,
    STUDY_MEMBER,
    build_export_zip,
    read_export_members,
)
from msm_ab_tools.runs.export.harmless import ExportRedactor, remove_paths_from_finding
from msm_ab_tools.runs.load import Paths, load_study_if_needed
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.audit import load_samples
from msm_ab_tools.runs.storage.samples import Sample, find_text_around_question
from msm_ab_tools.runs.storage.stored import StoredResult

_OWN_LICENCE = "model-written for msm-ab; MIT licence"
_LICENCES = {
    "bundled": _OWN_LICENCE,
    "balanced": _OWN_LICENCE,
    "published": "from huggingface.co/datasets/bcywinski/msm-value-evals-ab; MIT licence",
    "custom": "licence not known to msm-ab; ask whoever made this export",
}


def export(results: Paths, output: str | Path, *, force: bool = False) -> list[Finding]:
    """Write a study as one zip file, which everything that takes results reads in place.

    It holds every log-probability and reply, the items with all their fields, arms, wordings,
    declared contrasts, hashes and versions. Of paths it holds only what the runs' labels show.

    Args:
        results: whatever `load_runs` takes.
        output: the .zip file to write.
        force: replace that file even if it is not an export.

    Returns:
        The findings of the runs' audit, what a reader will be told of the items and of excluded
        runs, and a warning if any items' licence is not known.
    """
    path = expand_user_path(output)
    if path.suffix.lower() != ".zip":
        raise refusal("bad-option", "this is no name for an export", path, fix="End it in .zip.")
    study = load_study_if_needed(results)
    batteries = _collect_scored_batteries(study)
    custom = [battery for battery in batteries if battery.info.set == "custom"]
    extra_findings = list(_report_exclusions_and_item_problems(study, custom))
    notice = [
        "Read this file, zipped or not, with msm-ab: msmab summarize FILE.zip\n\nIts items:",
        *(
            f"{_format_battery_name_and_fields(one)}: {_LICENCES[one.info.set]}"
            for one in batteries
        ),
        *(f"\n{item}" for item in extra_findings),
    ]
    members = {
        NOTICE: "\n".join(notice).encode() + b"\n",
        **_StudyJsonEncoder(study).encode_study_as_json_files(extra_findings),
    }
    with suppress(MsmAbError):  # Any other zip file is the user's, even one that holds an export.
        force = force or bool(read_export_members(path))
    write_files({path: build_export_zip(members, path)}, overwrite=force)
    if custom:
        names = "; ".join(map(_format_battery_name_and_fields, custom))
        message = f"it holds the items of {names}, whose licence is not known"
        extra_findings.append(finding("export-licence", message, path))
    return [*study.findings, *extra_findings]


def _collect_scored_batteries(study: Study) -> list[Battery]:
    """Rebuild each battery from its scored scenarios, numbering them in place of file lines."""
    results = (result for run in study.runs for result in run.every_result)
    batteries = []
    for info, alike in group_by(results, lambda result: result.battery).items():
        scenarios = {one.id: one for result in alike for one in result.scenarios}
        lines = {name: line for line, name in enumerate(scenarios, start=1)}
        info = replace(info, size=len(scenarios))
        batteries.append(Battery(info, Path(info.name), list(scenarios.values()), lines, []))
    return batteries


def _format_battery_name_and_fields(battery: Battery) -> str:
    fields = sorted({name for one in battery.scenarios for name, _ in one.fields})
    return battery.info.name + (f" (with the fields {', '.join(fields)})" if fields else "")


def _report_exclusions_and_item_problems(
    study: Study, batteries: list[Battery]
) -> Iterator[Finding]:
    """Report what the scores do not show: excluded runs, and faults in the batteries' items."""
    if study.excluded:
        yield finding("runs-excluded", f"the study excludes {', '.join(study.excluded)}")
    for battery in batteries:
        for item in lint_battery(battery, read_value_words()):
            where = f", {battery.scenarios[item.line - 1].id}" if item.line else ""
            yield finding(item.code, f"{item.path}{where}: {item.message}", fix=item.fix)


class _StudyJsonEncoder:
    """Turns a study into the JSON files of an export.

    Scenarios and long texts are stored once, in study.json, and results refer to them by index.
    """

    def __init__(self, study: Study) -> None:
        self._study, self._redactor = study, ExportRedactor(study.runs)
        self._scenarios: dict[Hashable, int] = {}
        self._texts: dict[Hashable, int] = {}

    def encode_study_as_json_files(self, extra_findings: list[Finding]) -> dict[str, bytes]:
        study, redactor = self._study, self._redactor
        # Each file in the zip holds one run, so that an error about a file points to one run.
        files = defaultdict(list)
        copies = group_by(study.stored, lambda result: (result.id, result.identity))
        for same in show_progress(list(copies.values()), "Exporting"):
            for result in same:
                # A damaged copy of a result is skipped, since loading the study already warned of
                # it.
                with suppress(MsmAbError):
                    encoded = self._encode_result(result)
                    files[result.path, result.identity].append(encoded)
                    break
        findings = drop_repeated_findings(
            map(remove_paths_from_finding, [*study.findings_about_input_files, *extra_findings])
        )
        contents: dict[str, Any] = {}
        contents[STUDY_MEMBER] = {
            "title": study.title,
            "question": study.question,
            "titles": {k: v for k, v in study.titles.items() if not redactor.is_private_path(k)},
            "contrasts": {k: redactor.redact_contrast(v) for k, v in study.contrasts.items()},
            "arms": study.listed_arms,
            "excluded": study.excluded,
            "first_ids": sorted(study.first_ids),
            "findings": [[item.code, item.message, item.fix] for item in findings],
            "scenarios": list(self._scenarios),
            "texts": list(self._texts),
        }
        for number, file in enumerate(files.values(), start=1):
            contents[f"results/{number:05}.json"] = file
        # JSON has no number for minus infinity, which a log-probability can be.
        return {name: to_json(one, inf_nan_mode="strings") for name, one in contents.items()}

    def _encode_result(self, result: StoredResult) -> dict[str, Any]:
        samples, record = (
            load_samples(result),
            self._redactor.redact_record(result.record).to_json(),
        )
        arm = json.dumps({name: record["prompts"].pop(name) for name in ("system", "turns")})
        frame = next(find_text_around_question(samples[0], result.key))
        return {
            "id": result.id,
            "date": result.date,
            "record": record,
            "logged_p_keyed": result.logged_p_keyed,
            "arm_and_frame": [_assign_index(text, self._texts) for text in (arm, *frame)],
            "samples": list(map(self._encode_sample, samples)),
        }

    def _encode_sample(self, sample: Sample) -> dict[str, Any]:
        one = sample.scenario
        number = _assign_index(
            (one.id, one.category, one.question.text, one.fields), self._scenarios
        )
        if sample.replies:
            replies = [reply for order in sample.replies for reply in order]
            return {"scenario": number, "replies": replies}
        return {
            "scenario": number,
            "logprobs": sample.logprobs,
            "is_greedy": sample.is_greedy,
            "likeliest": sample.likeliest,
        }


def _assign_index(value: Hashable, numbers: dict[Hashable, int]) -> int:
    """Return the value's index in `numbers`, giving it the next free index if it is new."""
    return numbers.setdefault(value, len(numbers))
