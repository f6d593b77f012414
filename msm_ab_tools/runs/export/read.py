"""Reading an export. Its samples go through the same audit as those of a samples file."""

from functools import partial
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, finding, raise_on_error, summarise_error
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.io.files import MAX_SAMPLES_BYTES, parse_json
from msm_ab_tools.runs.export.archive import (
    NOTICE,
    STUDY_MEMBER,
    make_invalid_export_error,
    read_export_members,
)
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.results_file import parse_record
from msm_ab_tools.runs.storage.samples import WRONG_SHAPE, Sample, audit_rows, make_scenario
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.storage.upgrade import upgrade_export

STUDY_DECLARATION_KEYS = ("title", "question", "titles", "contrasts")
"""An export's study.json shares these keys with a study file, and they get the same checks."""


def read_export(path: Path) -> Study:
    """Read an export's stored results, titles and contrasts. The study's `runs` is left empty."""
    members = read_export_members(path)
    # The content is still untrusted: the hashes catch accidents, but a forger can recompute them.
    try:
        shared = upgrade_export(parse_json(members.pop(STUDY_MEMBER).decode(), path / STUDY_MEMBER))
        declared = StudyConfig.model_validate(
            {name: shared[name] for name in STUDY_DECLARATION_KEYS}
        )
        return Study(
            runs=[],
            findings=[finding(code, text, path, fix=fix) for code, text, fix in shared["findings"]],
            **{name: getattr(declared, name) for name in STUDY_DECLARATION_KEYS},
            listed_arms=list(map(str, shared["arms"])),
            excluded=list(map(str, shared["excluded"])),
            first_ids=set(shared["first_ids"]),
            stored=[
                _parse_exported_result(one, shared, path / name)
                for name, data in members.items()
                if name != NOTICE
                for one in parse_json(data.decode(), path / name)
            ],
        )
    except WRONG_SHAPE as error:
        raise make_invalid_export_error(
            f"it does not hold what an export does ({summarise_error(error)})", path
        ) from None


def _parse_exported_result(stored: Any, shared: Any, path: Path) -> StoredResult:
    arm, before, after = (shared["texts"][number] for number in stored["arm_and_frame"])
    rows = stored["samples"]
    if len(before + after) * len(rows) > MAX_SAMPLES_BYTES:
        raise ValueError("its prompts are past the limit of a samples file")
    stored["record"]["prompts"] |= parse_json(arm, path)
    record = parse_record(stored["record"], {}, path)
    parse_row = partial(_parse_exported_sample, shared["scenarios"], before, after)

    def unpack_samples() -> list[Sample]:
        errors: list[Finding] = []
        samples = list(audit_rows(enumerate(rows, start=1), parse_row, path, record, errors))
        raise_on_error(errors)
        return samples

    return StoredResult(
        id=str(stored["id"]),
        record=record,
        date=float(stored["date"]),
        path=path,
        logged_p_keyed=stored["logged_p_keyed"],
        unpack_samples=unpack_samples,
    )


def _parse_exported_sample(
    scenarios: Any, before: str, after: str, row: Any, key: RunKey
) -> Sample:
    scenario = make_scenario(*scenarios[row["scenario"]])
    contexts = [
        before + asked + after for asked in key.wording.format_both_orders(scenario.question)
    ]
    if key.decoding:
        replies, each = row["replies"], key.decoding.replies
        return Sample(scenario, replies=[replies[:each], replies[each:]], contexts=contexts)
    return Sample(scenario, row["logprobs"], row["is_greedy"], row["likeliest"], contexts=contexts)
