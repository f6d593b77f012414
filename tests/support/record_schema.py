"""Writes record.schema.json from the classes of the record. `make docs` calls it."""

import json

from msm_ab_tools.runs.storage.record import RECORD_FORMAT
from support.paths import ROOT

RECORD_SCHEMA_PATH = ROOT / "msm_ab_tools/schemas/record.schema.json"


def record_schema_text():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | RECORD_FORMAT.json_schema(), indent=2) + "\n"


def write_record_schema():
    RECORD_SCHEMA_PATH.write_text(record_schema_text(), encoding="utf-8")
