"""Reading a results file: which batteries it scored, and with what."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.weights import UNKNOWN, Weights
from msm_ab_tools.io.file_names import TASK_PREFIXES, time_stamp
from msm_ab_tools.io.files import read_json
from msm_ab_tools.runs.storage import format_1
from msm_ab_tools.runs.storage.record import (
    FORMAT_VERSION,
    HALF_PRECISION,
    HF_BACKEND_NAMES,
    METADATA_KEY,
    OWN_SCORER,
    Record,
)
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.schemas import refuse_newer_format, schema_problem


def read_results(path: Path) -> list[Stored]:
    content = read_json(path)
    configs = _dig(content, "configs")
    if not isinstance(configs, dict):
        if time_stamp(path) is None:  # The file has our name, but is another program's.
            return []
        raise refusal("run-invalid", "this is not a results file of the harness", path)
    records = {
        task: stored
        for task, config in configs.items()
        if (stored := _dig(config, "metadata", METADATA_KEY)) is not None
        or task.startswith(TASK_PREFIXES)
    }
    date, arguments = _dig(content, "date"), _dig(content, "config", "model_args")
    arguments = arguments if isinstance(arguments, dict) else {}
    file_id = fingerprint([time_stamp(path), date, records, _dig(content, "results")])
    results = []
    for task, stored in records.items():
        record = _with_logged_settings(checked_record(stored, arguments, path), content)
        system = content.get("system_instruction", record.prompts.system)
        if record.prompts.turns:  # The harness does not see a system message in a conversation.
            system = system or record.prompts.system
        result = Stored(
            id=fingerprint([file_id, task])[:16],
            record=record,
            date=date if isinstance(date, int | float) else 0,
            path=path,
            task=task,
            logged_system=system,
            logged_p_keyed=_dig(content, "results", task, "p_keyed,none"),
            logged_arguments=arguments,
        )
        is_unknown = record.key.weights == UNKNOWN  # Then this file is a run of its own.
        results.append(result.with_key(weights=Weights.unknown(file_id)) if is_unknown else result)
    return results


def checked_record(stored: Any, arguments: dict[str, Any], path: Path) -> Record:
    refuse_newer_format(stored, FORMAT_VERSION, path)
    problem = schema_problem("record", stored)
    if problem:
        raise refusal("run-invalid", f"its {METADATA_KEY} metadata is damaged: {problem}", path)
    is_old = stored["format_version"] == 1
    return Record.from_json(format_1.migrated(stored, arguments) if is_old else stored)


def _with_logged_settings(record: Record, content: dict[str, Any]) -> Record:
    """Use the back end and precision that the harness itself logged, where it did."""
    model, key = record.model, record.key
    if model.backend == OWN_SCORER:  # The harness does not know who scored, or in what precision.
        return record
    source = content.get("model_source")
    if isinstance(source, str) and source not in ("CUSTOM", OWN_SCORER):
        model = replace(model, backend="hf" if source in HF_BACKEND_NAMES else source)
    dtype = _dig(content, "config", "model_dtype")
    if isinstance(dtype, str) and dtype and model.dtype not in HALF_PRECISION:
        model = replace(model, dtype=dtype.removeprefix("torch."))
    precision = key.precision if model.dtype == record.model.dtype else model.dtype
    return replace(
        record, model=model, key=replace(key, backend=model.backend, precision=precision)
    )


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
