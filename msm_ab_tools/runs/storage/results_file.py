"""Reading a results file: which batteries it scored, and with what."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from msm_ab_tools.core.findings import refusal, summarise_error
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.weights import UNKNOWN, Weights
from msm_ab_tools.io.file_names import TASK_PREFIXES, extract_time_stamp
from msm_ab_tools.io.files import read_json
from msm_ab_tools.runs.storage.record import (
    FORMAT_VERSION,
    HALF_PRECISION,
    HF_BACKEND_NAMES,
    METADATA_KEY,
    OWN_SCORER,
    RECORD_FORMAT,
    Record,
)
from msm_ab_tools.runs.storage.samples import WRONG_SHAPE
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.storage.upgrade import find_format_1_replacement_key, upgrade_record
from msm_ab_tools.schemas import refuse_newer_format


def read_results(path: Path) -> list[StoredResult]:
    content = read_json(path)
    configs = _get_nested_value(content, "configs")
    if not isinstance(configs, dict):
        if extract_time_stamp(path) is None:  # It is called results.json, but is another program's.
            return []
        raise refusal("run-invalid", "this is not a results file of the harness", path)
    records = {
        task: stored
        for task, config in configs.items()
        if (stored := _get_nested_value(config, "metadata", METADATA_KEY)) is not None
        or task.startswith(TASK_PREFIXES)
    }
    date, arguments = content.get("date"), _get_nested_value(content, "config", "model_args")
    arguments = arguments if isinstance(arguments, dict) else {}
    file_id = fingerprint([extract_time_stamp(path), date, records, content.get("results")])
    results = []
    for task, stored in records.items():
        record = _apply_logged_backend_and_dtype(parse_record(stored, arguments, path), content)
        system = content.get("system_instruction", record.prompts.system)
        if record.prompts.turns:  # The harness does not see a system message in a conversation.
            system = system or record.prompts.system
        result = StoredResult(
            id=fingerprint([file_id, task])[:16],
            record=record,
            date=date if isinstance(date, int | float) else 0,
            path=path,
            task=task,
            logged_system=system,
            logged_p_keyed=_get_nested_value(content, "results", task, "p_keyed,none"),
            logged_arguments=arguments,
            replacement_key=find_format_1_replacement_key(stored, record.key, path),
        )
        if record.key.weights == UNKNOWN:  # Nothing ties it to another file, so it is its own run.
            result = result.replace_run_key_fields(weights=Weights.make_unknown(file_id))
        results.append(result)
    return results


def parse_record(stored: Any, arguments: dict[str, Any], path: Path) -> Record:
    """Check a record of any known format. `arguments` are the model_args that were logged."""
    refuse_newer_format(stored, FORMAT_VERSION, path)
    try:
        # The record is validated as JSON text, because in strict mode pydantic would reject a
        # Python dict for a dataclass, and a list for a tuple.
        as_text = json.dumps(upgrade_record(stored, arguments))
        record = RECORD_FORMAT.validate_json(as_text, strict=True)
        if all(finding.severity != "error" for finding in record.findings):
            return record
        problem = "one of its findings is an error, which would have stopped the scoring"
    except ValidationError as error:
        # pydantic's whole message quotes the value, which may be long, or a secret.
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except WRONG_SHAPE as error:
        problem = summarise_error(error)
    raise refusal("run-invalid", f"its {METADATA_KEY} metadata is damaged: {problem}", path)


def _apply_logged_backend_and_dtype(record: Record, content: dict[str, Any]) -> Record:
    """Use the back end and precision that the harness itself logged, where it did."""
    backend, dtype, precision = record.model.backend, record.model.dtype, record.key.precision
    if backend == OWN_SCORER:  # The harness logs neither back end nor dtype correctly here.
        return record
    source = content.get("model_source")
    if isinstance(source, str) and source not in ("CUSTOM", OWN_SCORER):
        backend = "hf" if source in HF_BACKEND_NAMES else source
    logged = _get_nested_value(content, "config", "model_dtype")
    logged = logged.removeprefix("torch.") if isinstance(logged, str) else None
    if logged and logged != dtype and dtype not in HALF_PRECISION:
        dtype = precision = logged
    return replace(
        record,
        model=replace(record.model, backend=backend, dtype=dtype),
        key=replace(record.key, backend=backend, precision=precision),
    )


def _get_nested_value(value: Any, *keys: str) -> Any:
    """Return value[key1][key2]..., or None if any key is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
