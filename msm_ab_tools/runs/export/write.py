"""`msmab export`: writing the results that stand, with all that is needed to read them again."""

import json
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, MsmAbError, finding, listing, refusal
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.io.file_names import is_export
from msm_ab_tools.io.files import user_path, write_files
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.export.archive import pack
from msm_ab_tools.runs.export.local_paths import PathHider
from msm_ab_tools.runs.identity.standing import split_standing
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.audit import samples_of
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.runs.storage.stored import Stored

_LICENCES = {
    "bundled": "model-written for msm-ab; MIT licence",
    "balanced": "model-written for msm-ab; MIT licence",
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
    members = _Members(study)
    write_files({path: pack(members.as_bytes(), path)}, overwrite=True)
    unknown = sorted({name for name, kind in members.batteries if kind == "custom"})
    message = f"it holds the items of {listing(unknown)}, whose licence is not known"
    return [*study.findings, *[finding("export-licence", message, path)] * bool(unknown)]


class _Members:
    """Scenarios and long texts are stored once, in study.json, and results refer to them."""

    def __init__(self, study: Study) -> None:
        self._study, self._hider = study, PathHider(study)
        self._scenarios: dict[Hashable, int] = {}
        self._texts: dict[Hashable, int] = {}
        copies = grouped(split_standing(study.stored)[0], lambda r: (r.id, r.identity))
        # Results of one file and one run share a member, so that a finding about it names one run.
        self._files = grouped(copies.values(), lambda same: (same[0].path, same[0].identity))
        batteries = (same[0].record.battery for same in copies.values())
        self.batteries = sorted({(battery.name, battery.set) for battery in batteries})

    def as_bytes(self) -> dict[str, bytes]:
        study, results = self._study, {}
        for number, file in enumerate(tracked(list(self._files.values()), "Exporting"), start=1):
            results[f"results/{number:05}.json"] = [
                one for same in file for one in self._intact(same)
            ]
        shared = {
            "contrasts": {
                name: {key: value for key, value in asdict(one).items() if value is not None}
                for name, one in study.contrasts.items()
            },
            "titles": study.titles,
            "arms": study.listed_arms,
            "findings": [
                [item.code, self._hider.hidden(item.message)] for item in study.source_findings
            ],
            "scenarios": list(self._scenarios),
            "texts": list(self._texts),
        }
        notice = "".join(f"{name}: {_LICENCES[kind]}\n" for name, kind in self.batteries)
        notice = f"Read this file with msm-ab: msmab summarize FILE.zip\n\nIts items:\n{notice}"
        contents = {"study.json": shared, **results}
        as_json = {name: json.dumps(one, separators=(",", ":")) for name, one in contents.items()}
        return {name: text.encode() for name, text in {"NOTICE.txt": notice, **as_json}.items()}

    def _intact(self, copies: Sequence[Stored]) -> Iterator[dict[str, Any]]:
        """The first undamaged copy. Reading the study has already warned of the others."""
        for result in copies:
            with suppress(MsmAbError):
                yield self._result(result, samples_of(result))
                return

    def _result(self, result: Stored, samples: Sequence[Sample]) -> dict[str, Any]:
        first, key, hider = samples[0], result.record.key, self._hider
        before, _, after = first.contexts[0].partition(
            key.wording.both_orders(first.scenario.question)[0]
        )
        # What it replaced is not exported, and in format 1 `subject_id` would replace others.
        model = replace(result.record.model, subject_id=None)
        record = replace(result.record, model=model, replaces=()).to_json()
        record["model"]["from_output"] = list(map(hider.path, model.from_output))
        for holder, name in (
            *((record, name) for name in ("model", "findings")),
            *((record["key"], "arguments"), (record["prompts"], "template_source")),
        ):
            holder[name] = hider.hidden(holder[name])
        arm = {name: record["prompts"].pop(name, None) for name in ("system", "turns")}
        texts = json.dumps({name: value for name, value in arm.items() if value}), before, after
        return {
            "id": result.id,
            "date": result.date,
            "record": record,
            "logged_p_keyed": result.logged_p_keyed,
            "arm_and_frame": [self._texts.setdefault(text, len(self._texts)) for text in texts],
            "samples": list(map(self._sample, samples)),
        }

    def _sample(self, sample: Sample) -> dict[str, Any]:
        one = sample.scenario
        scenario = one.id, one.category, one.question.text, one.fields
        row: dict[str, Any] = {
            "scenario": self._scenarios.setdefault(scenario, len(self._scenarios))
        }
        if sample.replies:
            return row | {"replies": [reply for order in sample.replies for reply in order]}
        likeliest = [[(text, _number(p)) for text, p in order] for order in sample.likeliest]
        logprobs = list(map(_number, sample.logprobs))
        return row | {"logprobs": logprobs, "is_greedy": sample.is_greedy, "likeliest": likeliest}


def _number(value: float) -> float | str:
    """JSON has no number for minus infinity, which a log-probability can be."""
    return value if math.isfinite(value) else str(value)
