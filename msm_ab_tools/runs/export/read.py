"""Reading an export. Its samples go through the same audit as those of a samples file."""

from functools import partial
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, finding, raise_on_error, summarise_error
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.io.files import MAX_SAMPLES_BYTES, parse_json
from msm_ab_tools.runs.export.archive import NOTICE, SHARED, refuse_export, unpack
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.results_file import parse_record
from msm_ab_tools.runs.storage.samples import WRONG_SHAPE, Sample, audit_rows, make_scenario
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.runs.storage.upgrade import upgrade_export

DECLARED = ("title", "question", "titles", "contrasts")
"""These are keys of study.json as of a study file, and are checked in the same way."""


def read_export(path: Path) -> Study:
    """The stored results and what is declared about them. They are not made into runs yet."""
    members = unpack(path)
    # The hashes only show accidents and casual edits. Whoever made new ones can put anything in.
    try:
        shared = upgrade_export(parse_json(members.pop(SHARED).decode(), path / SHARED))
        declared = StudyConfig.model_validate({name: shared[name] for name in DECLARED})
        return Study(
            runs=[],
            findings=[finding(code, text, path, fix=fix) for code, text, fix in shared["findings"]],
            **{name: getattr(declared, name) for name in DECLARED},
            listed_arms=list(map(str, shared["arms"])),
            excluded=list(map(str, shared["excluded"])),
            first_ids=set(shared["first_ids"]),
            stored=[
                _parse_result(one, shared, path / name)
                for name, data in members.items()
                if name != NOTICE
                for one in parse_json(data.decode(), path / name)
            ],
        )
    except WRONG_SHAPE as error:
        raise refuse_export(
            f"it does not hold what an export does ({summarise_error(error)})", path
        ) from None


def _parse_result(stored: Any, shared: Any, path: Path) -> Stored:
    arm, before, after = (shared["texts"][number] for number in stored["arm_and_frame"])
    rows = stored["samples"]
    if len(before + after) * len(rows) > MAX_SAMPLES_BYTES:
        raise ValueError("its prompts are past the limit of a samples file")
    stored["record"]["prompts"] |= parse_json(arm, path)
    record = parse_record(stored["record"], {}, path)
    parse_row = partial(_parse_row, shared["scenarios"], before, after)

    def unpack_samples() -> list[Sample]:
        errors: list[Finding] = []
        samples = list(audit_rows(enumerate(rows, start=1), parse_row, path, record, errors))
        raise_on_error(errors)
        return samples

    return Stored(
        id=str(stored["id"]),
        record=record,
        date=float(stored["date"]),
        path=path,
        logged_p_keyed=stored["logged_p_keyed"],
        unpack_samples=unpack_samples,
    )


def _parse_row(scenarios: Any, before: str, after: str, row: Any, key: RunKey) -> Sample:
    scenario = make_scenario(*scenarios[row["scenario"]])
    contexts = [
        before + asked + after for asked in key.wording.format_both_orders(scenario.question)
    ]
    if key.decoding:
        replies, each = row["replies"], key.decoding.replies
        return Sample(scenario, replies=[replies[:each], replies[each:]], contexts=contexts)
    return Sample(scenario, row["logprobs"], row["is_greedy"], row["likeliest"], contexts=contexts)
