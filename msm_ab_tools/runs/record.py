"""What a task stores with its run, in the results file's `metadata`."""

from dataclasses import asdict, dataclass, fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from msm_ab_tools.battery.model import Battery, BatteryInfo
from msm_ab_tools.files import fingerprint
from msm_ab_tools.findings import Finding, finding, refusal
from msm_ab_tools.prompt.prompts import Prompter, PromptSet
from msm_ab_tools.redaction import redact
from msm_ab_tools.schemas import refuse_newer_format, schema_problem

METADATA_KEY = "msm_ab"
FORMAT_VERSION = 1
EXACT_BACKENDS = ("hf", "msmab")
HALF_PRECISION = ("bfloat16", "float16")

T = TypeVar("T")


@dataclass(frozen=True)
class ModelInfo:
    source: str
    backend: str
    name: str | None = None
    revision: str | None = None
    adapter: str | None = None
    adapter_name: str | None = None
    dtype: str | None = None
    softmax_dtype: str | None = None
    quantization: str | None = None
    subject_id: str | None = None
    """From `msmab run`: which model and adapter this is, whatever their content."""
    weights_id: str | None = None
    """From `msmab run`: their content, precision and settings."""
    base_id: str | None = None
    """From `msmab run`: the base model's commit, or the hash of its files."""


@dataclass(frozen=True)
class PromptInfo:
    system: str | None
    template_source: str
    template_sha256: str
    token_ids_sha256: str
    scenario_ids: list[str]
    frame_sha256: str | None = None
    """Of the text that stands around every question."""


@dataclass(frozen=True)
class Record:
    battery: BatteryInfo
    model: ModelInfo
    prompts: PromptInfo
    findings: list[Finding]
    versions: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        stored["model"] = redact(stored["model"])
        for item in stored["findings"]:
            del item["path"], item["line"]
        return stored

    @staticmethod
    def from_json(stored: Any, path: Path) -> "Record":
        refuse_newer_format(stored, FORMAT_VERSION, path)
        if problem := schema_problem("record", stored):
            raise refusal("run-invalid", f"its {METADATA_KEY} metadata is damaged: {problem}", path)
        return Record(
            battery=_known_fields(BatteryInfo, stored["battery"]),
            model=_known_fields(ModelInfo, stored["model"]),
            prompts=_known_fields(PromptInfo, stored["prompts"]),
            findings=[_known_fields(Finding, item) for item in stored["findings"]],
            versions=stored.get("versions", {}),
        )


def make_record(battery: Battery, model: ModelInfo, prompter: Prompter, asked: PromptSet) -> Record:
    findings = [*battery.findings, *prompter.findings]
    if (battery.info.set, battery.info.kind) == ("bundled", "axis"):
        message = (
            "the bundled axis items are model-written for msm-ab; their scores are not "
            "comparable with scores on the published items"
        )
        findings.append(finding("bundled-items", message))
    prompts = PromptInfo(
        system=prompter.system,
        template_source=prompter.template.source,
        template_sha256=prompter.template.sha256,
        token_ids_sha256=asked.token_ids_sha256(),
        scenario_ids=asked.scenario_ids,
        frame_sha256=fingerprint(prompter.frame),
    )
    return Record(battery.info, model, prompts, findings, _versions())


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("msm-ab", "lm-eval", "transformers", "torch", "peft")}


def _known_fields(kind: type[T], stored: dict[str, Any]) -> T:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in stored.items() if name in names})
