"""The record: its schema, its old formats, and what is refused."""

import json

import jsonschema
import pytest
from support.commands import msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import codes, refused
from support.json_files import editing_json
from support.paths import FIXTURES
from support.record_schema import RECORD_SCHEMA_PATH, record_schema_text

from msm_ab_tools import load_runs
from msm_ab_tools.runs.storage.results_file import parse_record, read_results

RELEASED = ["run_v1", "sweep_v1", "sweep_v2", "conversation_v3"]


def test_the_schema_is_that_of_the_classes():
    assert RECORD_SCHEMA_PATH.read_text(encoding="utf-8") == record_schema_text(), "run `make docs`"


@pytest.mark.parametrize("fixture", RELEASED)
def test_a_released_record_is_written_in_the_present_format_with_the_same_key(fixture):
    validator = jsonschema.Draft202012Validator(json.loads(record_schema_text()))
    for path in sorted((FIXTURES / fixture).rglob("results_*.json"))[:3]:
        configs = json.loads(path.read_text(encoding="utf-8"))["configs"]
        for result in read_results(path):
            written = json.loads(json.dumps(result.record.to_json()))
            validator.validate(written)
            assert written["format_version"] == 4
            assert parse_record(written, {}, path) == result.record
            released = configs[result.task]["metadata"]["msm_ab"]
            if "key" in released and result.key.weights.is_known:
                assert written["key"] == {"decoding": None, "end_tokens": None} | released["key"]


ERROR = {"code": "unheard-of", "severity": "error", "message": "", "fix": ""}


@pytest.mark.parametrize(
    ("edit", "saying"),
    [
        (lambda record: record["battery"].update(size="100"), "battery.size"),
        (lambda record: record["prompts"].update(scenario_ids=[]), "prompts.scenario_ids"),
        (lambda record: record["key"].update(temperature=1), "key.temperature"),
        (lambda record: record["key"]["weights"].update(merged=True), "key.weights.merged"),
        (lambda record: record.pop("format_version"), "format_version"),
        (lambda record: record["findings"].append(ERROR), "is an error"),
    ],
)
def test_a_damaged_record_is_refused_with_its_field(edit, saying, tmp_path):
    with editing_json(write_run(tmp_path, limit=2)) as results:
        edit(results["configs"][f"msm_ab_{AXIS}"]["metadata"]["msm_ab"])
    with refused("run-invalid", saying):
        load_runs(tmp_path)


def test_a_retired_code_reads_as_its_successor(tmp_path):
    with editing_json(write_run(tmp_path, limit=2)) as results:
        record = results["configs"][f"msm_ab_{AXIS}"]["metadata"]["msm_ab"]
        record["findings"] = [
            {"code": "template-plain", "severity": "warning", "message": "", "fix": ""}
        ]
    summary = msmab_json("summarize", tmp_path)
    assert "template-plain" not in codes(summary["findings"])
    assert "off-protocol" in summary["levels"][0]["marks"]
