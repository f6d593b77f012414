"""The JSON Schemas that editors use for study files and wordings files, made from their models."""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.study_config import StudyConfig, index_entries_by_name
from msm_ab_tools.io.wordings_file import WordingsFile
from support.paths import ROOT

SCHEMAS = {
    ROOT / "msm_ab_tools/schemas/study.schema.json": StudyConfig,
    ROOT / "msm_ab_tools/schemas/wordings.schema.json": WordingsFile,
}


class _ForEditors(GenerateJsonSchema):
    """Adds the short forms that the models expand before they check a value."""

    schema_dialect = "http://json-schema.org/draft-07/schema#"

    def field_title_should_be_set(self, schema):
        return False

    def tuple_schema(self, schema):
        """A wording's labels. An editor reads [1, 2] as numbers, where we read text."""
        found = super().tuple_schema(schema)
        label = found.pop("prefixItems")[0]
        return {**found, "items": {**label, "type": ["string", "integer"]}}

    def function_before_schema(self, schema):
        expanded = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list:
            return {"anyOf": [expanded["items"], expanded]}
        if schema["function"]["function"] is index_entries_by_name:
            keys = expanded["additionalProperties"]
            entry = {"anyOf": [self.resolve_ref_schema(keys)["properties"]["source"], keys]}
            forms = [{"type": "array", "items": entry}, {**expanded, "additionalProperties": entry}]
            return {"anyOf": [{"type": "string"}, *forms]}
        return expanded


def schema_text(path):
    schema = TypeAdapter(SCHEMAS[path]).json_schema(schema_generator=_ForEditors)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=2) + "\n"
