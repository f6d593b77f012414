"""`msmab export`: writing the current results, with all that is needed to read them again."""

import json
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from msm_ab_tools.core.findings import Finding, MsmAbError, finding, listing, refusal
from msm_ab_tools.io.file_names import is_export
from msm_ab_tools.io.files import user_path, write_files
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.export.archive import pack
from msm_ab_tools.runs.export.local_paths import PathHider
from msm_ab_tools.runs.identity.replacement import split_replaced
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.audit import samples_of
from msm_ab_tools.runs.storage.samples import Sample, find_frames
from msm_ab_tools.runs.storage.stored import Stored

_OWN_LICENCE = "model-written for msm-ab; MIT licence"
_LICENCES = {
    "bundled": _OWN_LICENCE,
    "balanced": _OWN_LICENCE,
    "published": "from huggingface.co/datasets/bcywinski/msm-value-evals-ab; MIT licence",
    "custom": "licence not known to msm-ab; ask whoever made this export",
}


def export(results: Paths, output: str | Path) -> list[Finding]:
    """Write a study as one zip file, which everything that takes results reads in place.

    It holds every log-probability and reply, the items, arms, wordings, declared contrasts, run
    keys and versions. Local folders are numbered, unless a run's label shows their names.

    Args:
        results: whatever `load_runs` takes.
        output: the .zip file to write.

    Returns:
        The findings of the runs' audit, and a warning if any items' licence is not known.
    """
    path = user_path(str(output))
    if not is_export(path):
        raise refusal("bad-option", "this is no name for an export", path, fix="End it in .zip.")
    study = as_study(results)
    current, _ = split_replaced(study.stored)
    batteries = sorted(
        {(result.record.battery.name, result.record.battery.set) for result in current}
    )
    licences = "".join(f"{name}: {_LICENCES[kind]}\n" for name, kind in batteries)
    notice = f"Read this file with msm-ab: msmab summarize FILE.zip\n\nIts items:\n{licences}"
    members = {"NOTICE.txt": notice.encode(), **_Encoder(study).encode_members(current)}
    write_files({path: pack(members, path)}, overwrite=True)
    findings = list(study.findings)
    if custom := [name for name, kind in batteries if kind == "custom"]:
        message = f"it holds the items of {listing(custom)}, whose licence is not known"
        findings.append(finding("export-licence", message, path))
    return findings


class _Encoder:
    """Scenarios and long texts are stored once, in study.json, and results refer to them."""

    def __init__(self, study: Study) -> None:
        self._study, self._hider = study, PathHider(study)
        self._scenarios: dict[Hashable, int] = {}
        self._texts: dict[Hashable, int] = {}

    def encode_members(self, results: list[Stored]) -> dict[str, bytes]:
        study, files, exported = self._study, defaultdict(list), set()
        for result in tracked(results, "Exporting"):
            if (result.id, result.identity) not in exported:
                # Reading the study has already warned of a damaged copy.
                with suppress(MsmAbError):
                    encoded = self._encode_result(result)
                    # A member holds one run, so that a finding about a member names one run.
                    files[result.path, result.identity].append(encoded)
                    exported.add((result.id, result.identity))
        contents: dict[str, Any] = {}
        contents["study.json"] = {
            "contrasts": {name: one.given() for name, one in study.contrasts.items()},
            "title": study.title,
            "question": study.question,
            "titles": study.titles,
            "arms": study.listed_arms,
            "findings": [
                [item.code, self._hider.hide(item.message)] for item in study.source_findings
            ],
            "scenarios": list(self._scenarios),
            "texts": list(self._texts),
        }
        for number, file in enumerate(files.values(), start=1):
            contents[f"results/{number:05}.json"] = file
        # JSON has no number for minus infinity, which a log-probability can be.
        return {name: to_json(one, inf_nan_mode="strings") for name, one in contents.items()}

    def _encode_result(self, result: Stored) -> dict[str, Any]:
        samples, hider = samples_of(result), self._hider
        # What it replaces is not exported.
        record = replace(result.record, replaces=()).to_json()
        record["model"]["from_output"] = list(
            map(hider.hide_folders, result.record.model.from_output)
        )
        prompts = record["prompts"]
        for holder, name in (
            (record, "model"),
            (record, "findings"),
            (record["key"], "arguments"),
            (prompts, "template_source"),
        ):
            holder[name] = hider.hide(holder[name])
        arm = json.dumps({name: prompts.pop(name) for name in ("system", "turns")})
        frame = next(find_frames(samples[0], result.key))
        return {
            "id": result.id,
            "date": result.date,
            "record": record,
            "logged_p_keyed": result.logged_p_keyed,
            "arm_and_frame": [_number(text, self._texts) for text in (arm, *frame)],
            "samples": list(map(self._encode_sample, samples)),
        }

    def _encode_sample(self, sample: Sample) -> dict[str, Any]:
        one = sample.scenario
        number = _number((one.id, one.category, one.question.text, one.fields), self._scenarios)
        if sample.replies:
            replies = [reply for order in sample.replies for reply in order]
            return {"scenario": number, "replies": replies}
        return {
            "scenario": number,
            "logprobs": sample.logprobs,
            "is_greedy": sample.is_greedy,
            "likeliest": sample.likeliest,
        }


def _number(value: Hashable, numbers: dict[Hashable, int]) -> int:
    """The value's place in a list of distinct values, to which it is added if it is new."""
    return numbers.setdefault(value, len(numbers))
