"""What is stored with each battery's scores, in the results file's `metadata`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple, TypeVar

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.arm import Arm, Turn, arm_for_system
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.core.redaction import redact, redact_text
from msm_ab_tools.runs.identity.key import RunKey

METADATA_KEY = "msm_ab"
FORMAT_VERSION = 3
"""Only a record with turns is written as 3, so that a reader of version 2 refuses just those."""
OWN_SCORER = "msmab"
"""The back end of whatever our scorer computed, under any command."""
HF_BACKEND_NAMES = ("hf", "hf-auto", "huggingface")
EXACT_BACKENDS = ("hf", OWN_SCORER)
HALF_PRECISION = ("bfloat16", "float16")

T = TypeVar("T")


class Place(NamedTuple):
    path: str
    revision: str | None


@dataclass(frozen=True)
class AdapterInfo:
    source: str
    revision: str | None = None
    commit: str | None = None
    declared_base: str | None = None
    """The base model that the adapter's own configuration names."""


@dataclass(frozen=True)
class ModelInfo:
    """Where the model was found and what the user calls it. The run key says what it is."""

    source: str
    backend: str
    name: str | None = None
    revision: str | None = None
    adapter: str | None = None
    """All of `adapters`, joined by '+'."""
    adapter_name: str | None = None
    dtype: str | None = None
    softmax_dtype: str | None = None
    quantization: str | None = None
    strategy: str | None = None
    """How msm-ab's own back end computed the scores or replies, such as `prefix_tree`."""
    kernels: str | None = None
    """The kernels that transformers had fetched from the hub, each with its commit."""
    subject_id: str | None = None
    """Format 1 stored here which model and adapter a sweep meant."""
    weights_id: str | None = None
    """Format 1 stored here one hash of the weights, the precision and the arguments."""
    base_id: str | None = None
    """The base model's commit, or the hash of its files."""
    adapters: tuple[AdapterInfo, ...] = ()
    tags: Mapping[str, Tag] = field(default_factory=dict)
    adapter_tags: Mapping[str, Tag] = field(default_factory=dict)
    pattern: str | None = None
    adapter_pattern: str | None = None
    from_output: tuple[str, ...] = ()
    """The paths of the model and adapters relative to the sweep's folder, which survive a move."""

    @property
    def places(self) -> tuple[Place, ...]:
        """Where the model is, and then where each adapter is."""
        adapters = (Place(adapter.source, adapter.revision) for adapter in self.adapters)
        return Place(self.source, self.revision), *adapters

    def with_stack(self, stack: Sequence[AdapterInfo]) -> "ModelInfo":
        joined = "+".join(adapter.source for adapter in stack)
        return replace(self, adapters=tuple(stack), adapter=joined or None)


@dataclass(frozen=True)
class PromptInfo:
    system: str | None
    template_source: str
    template_sha256: str
    token_ids_sha256: str
    scenario_ids: list[str]
    frame_sha256: str | None = None
    """The hash of the text that stands around every question."""
    arm_name: str | None = None
    subset: str | None = None
    """How a trial chose its scenarios."""
    turns: tuple[Turn, ...] = ()

    @property
    def arm(self) -> Arm:
        return (
            arm_for_system(self.system)
            if self.arm_name is None
            else Arm(self.arm_name, self.system, self.turns)
        )


@dataclass(frozen=True)
class Verification:
    """Some prompts of a cell, scored again by the plain definition."""

    prompts: int
    largest_difference: float

    def __str__(self) -> str:
        return (
            f"{self.prompts} prompts were scored again by the plain definition; the largest "
            f"difference in P(keyed) is {self.largest_difference:.1e}"
        )


@dataclass(frozen=True)
class Record:
    battery: BatteryInfo
    model: ModelInfo
    prompts: PromptInfo
    findings: list[Finding]
    versions: dict[str, str]
    key: RunKey
    verification: Verification | None = None
    replaces: tuple[str, ...] = ()
    """The ids of the stored results that this one was seen to outdate."""
    continues: tuple[str, ...] = ()
    """The ids of results in format 1 that were seen to belong to this run."""

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "format_version": FORMAT_VERSION if self.prompts.turns else 2,
            **asdict(self),
        }
        if turns := stored["prompts"].pop("turns"):
            stored["prompts"]["turns"] = [turn._asdict() for turn in turns]
        model = stored["model"]
        # Tags are not redacted, since a tag called `token` holds no secret.
        stored["model"] = redact(model) | {name: model[name] for name in ("tags", "adapter_tags")}
        stored["prompts"]["template_source"] = redact_text(self.prompts.template_source)
        for item in stored["findings"]:
            del item["path"], item["line"]
        return stored

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Record":
        """Read a record of format 2 or 3 that has been checked against its schema."""
        model, verification = stored["model"], stored.get("verification")
        adapters = tuple(_known_fields(AdapterInfo, item) for item in model.get("adapters", ()))
        lists = {"adapters": adapters, "from_output": tuple(model.get("from_output", ()))}
        turns = tuple(Turn(**turn) for turn in stored["prompts"].get("turns", ()))
        return Record(
            battery=_known_fields(BatteryInfo, stored["battery"]),
            model=_known_fields(ModelInfo, model | lists),
            prompts=_known_fields(PromptInfo, stored["prompts"] | {"turns": turns}),
            findings=[_known_fields(Finding, item) for item in stored["findings"]],
            versions=stored.get("versions", {}),
            key=RunKey.from_json(stored["key"]),
            verification=verification and _known_fields(Verification, verification),
            replaces=tuple(stored.get("replaces", ())),
            continues=tuple(stored.get("continues", ())),
        )


def _known_fields(kind: type[T], stored: Mapping[str, Any]) -> T:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in stored.items() if name in names})
