"""Reading a results file: which batteries it scored, and with what."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.files import read_json
from msm_ab_tools.findings import refusal
from msm_ab_tools.layout import TASK_PREFIX, time_stamp
from msm_ab_tools.runs.record import HALF_PRECISION, METADATA_KEY, Record

# The harness's names for the back ends that read exact log-probabilities from transformers.
_BACKEND_NAMES = {"hf": "hf", "hf-auto": "hf", "huggingface": "hf", "msmab": "msmab"}


@dataclass(frozen=True, eq=False)
class Entry:
    """One battery in one results file, before its samples are read."""

    path: Path
    task: str
    date: float
    record: Record
    logged_system: object
    logged_p_keyed: object


def read_entries(path: Path) -> list[Entry]:
    content = read_json(path)
    configs = _dig(content, "configs")
    if not isinstance(configs, dict):
        if time_stamp(path) is None:  # some other results.json
            return []
        raise refusal("run-invalid", "this is not a results file of the harness", path)
    date = _dig(content, "date")
    entries = []
    for task, config in configs.items():
        stored = _dig(config, "metadata", METADATA_KEY)
        if stored is None and not task.startswith(TASK_PREFIX):
            continue
        record = _with_logged_settings(Record.from_json(stored, path), content)
        entries.append(
            Entry(
                path=path,
                task=task,
                date=date if isinstance(date, int | float) else 0,
                record=record,
                logged_system=content.get("system_instruction", record.prompts.system),
                logged_p_keyed=_dig(content, "results", task, "p_keyed,none"),
            )
        )
    return entries


def _with_logged_settings(record: Record, content: dict[str, Any]) -> Record:
    """Where the harness itself logged the back end and precision, its word counts."""
    model = record.model
    source = content.get("model_source")
    if isinstance(source, str) and source != "CUSTOM":
        model = replace(model, backend=_BACKEND_NAMES.get(source, source))
    dtype = _dig(content, "config", "model_dtype")
    if isinstance(dtype, str) and dtype and model.dtype not in HALF_PRECISION:
        model = replace(model, dtype=dtype.removeprefix("torch."))
    return replace(record, model=model)


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
