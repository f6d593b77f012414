"""What is stored with each battery's scores, in the results file's `metadata`.

These classes are the only declaration of the format. pydantic checks a stored record against them,
and `make docs` writes record.schema.json from them.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePath
from typing import Annotated, Any, Final, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.arm import Arm, Turn, make_arm_for_system_prompt
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.naming import Tag, format_tags
from msm_ab_tools.core.redaction import redact_text
from msm_ab_tools.runs.identity.key import RunKey

METADATA_KEY = "msm_ab"
FORMAT_VERSION: Final = 4
OWN_SCORER = "msmab"
"""The back end that a record names if msm-ab's own scorer did the work, under any command."""
HF_BACKEND_NAMES = ("hf", "hf-auto", "huggingface")
EXACT_BACKENDS = ("hf", OWN_SCORER)
ONE_PASS = "one_pass"
"""The strategy of a server that scores both labels of a prompt at once."""
HALF_PRECISION = ("bfloat16", "float16")
_HOW_IT_RAN = (
    "dtype",
    "softmax_dtype",
    "quantization",
    "strategy",
    "kernels",
    "coarse_products",
    "served_model",
    "server",
)
# Log-probabilities may always differ by this many nats, since machines round differently.
_LEAST_TOLERANCE = 1e-3


class ModelLocation(NamedTuple):
    """Where a model or an adapter was found: a folder, or a hub id with its revision."""

    path: str
    revision: str | None


@dataclass(frozen=True)
class AdapterInfo:
    """Where an adapter was found."""

    source: str
    revision: str | None = None
    commit: str | None = None
    declared_base: str | None = None
    """The base model that the adapter's own configuration names."""


def root_mean_square_difference(one: Sequence[float], other: Sequence[float]) -> float:
    return math.dist(one, other) / math.sqrt(len(one))


@dataclass(frozen=True)
class ServerCheck:
    """How a served model scored a few fixed prompts. This is all that we know of its weights."""

    logprobs: Annotated[tuple[float, ...], Field(min_length=24, max_length=24)]
    """The log-probabilities of both letters, for each of 12 prompts."""
    noise: float
    """The root mean square difference between two scorings of those prompts, in nats."""

    @property
    def noise_tolerance_in_nats(self) -> float:
        """The largest difference in a log-probability that counts as the server's own noise."""
        return 3 * self.noise

    def matches_within_noise(self, logprobs: Sequence[float]) -> bool:
        difference = root_mean_square_difference(self.logprobs, logprobs)
        return difference <= max(self.noise_tolerance_in_nats, _LEAST_TOLERANCE)

    def require_same_weights(self, other: "ServerCheck", name: str) -> None:
        """Raise an error if a served model's scores on the fixed test prompts have changed.

        A difference within the noise of either measurement is accepted.
        """
        if not (
            self.matches_within_noise(other.logprobs) or other.matches_within_noise(self.logprobs)
        ):
            message = "it does not score as it did for the earlier results of that name"
            raise refusal("server-changed", message, name)


@dataclass(frozen=True)
class ModelInfo:
    """Where the model was found and what the user calls it. The run key says what it is."""

    source: str
    backend: str
    name: str | None = None
    revision: str | None = None
    adapter_name: str | None = None
    dtype: str | None = None
    softmax_dtype: str | None = None
    quantization: str | None = None
    strategy: str | None = None
    """How msm-ab's own back end computed the scores or replies, such as `prefix_tree`."""
    kernels: str | None = None
    """The kernels that transformers had fetched from the hub, each with its commit."""
    base_id: str | None = None
    """The base model's commit, or the hash of its files."""
    adapters: tuple[AdapterInfo, ...] = ()
    tags: Mapping[str, Tag] = field(default_factory=dict)
    adapter_tags: Mapping[str, Tag] = field(default_factory=dict)
    pattern: str | None = None
    adapter_pattern: str | None = None
    from_output: tuple[str, ...] = ()
    """The paths of the model and adapters relative to the output folder, which survive a move."""
    coarse_products: bool = False
    """Whether float32 was multiplied with fewer digits, as under TF32."""
    served_model: str | None = None
    """The `model` that a chat API's replies named."""
    server: ServerCheck | None = None
    """The check of a server, or of the harness's vLLM or SGLang, if one gave the scores."""

    def with_compute_details_from(self, other: "ModelInfo") -> "ModelInfo":
        """A copy with the other's dtype, strategy, kernels and other details of how it ran."""
        return replace(self, **{name: getattr(other, name) for name in _HOW_IT_RAN})

    @property
    def title(self) -> str:
        """The model's or adapter's name in messages. It does not depend on the other runs."""
        name = self.adapter_name if self.adapters else self.name
        tags = f"[{format_tags(self.all_tags)}]" if self.all_tags else ""
        return (name or PurePath(self.adapter or self.source).name) + tags

    @property
    def adapter(self) -> str | None:
        """The sources of all adapters, joined by '+'."""
        return "+".join(adapter.source for adapter in self.adapters) or None

    @property
    def all_tags(self) -> dict[str, Tag]:
        return {**self.tags, **self.adapter_tags}

    @property
    def locations(self) -> tuple[ModelLocation, ...]:
        """The folder or hub id of the base model, and then that of each adapter."""
        adapters = (ModelLocation(adapter.source, adapter.revision) for adapter in self.adapters)
        return ModelLocation(self.source, self.revision), *adapters


@dataclass(frozen=True)
class Message:
    """One turn of the conversation that comes before the question."""

    role: str
    content: str


@dataclass(frozen=True)
class PromptInfo:
    """The arm, the chat template and the scenarios that the prompts were made from."""

    template_source: str
    template_sha256: str
    token_ids_sha256: str
    scenario_ids: Annotated[list[str], Field(min_length=1)]
    system: str | None = None
    frame_sha256: str | None = None
    """The hash of the text before and after the question, which all prompts share."""
    arm_name: str | None = None
    subset: str | None = None
    """How the scenarios were chosen, if they are only a part of the battery."""
    turns: tuple[Message, ...] = ()

    @property
    def arm(self) -> Arm:
        if self.arm_name is None:
            return make_arm_for_system_prompt(self.system)
        return Arm(self.arm_name, self.system, tuple(Turn(**vars(turn)) for turn in self.turns))


@dataclass(frozen=True)
class Verification:
    """The result of `--verify`, which scores some prompts again by the plain definition."""

    prompts: int
    largest_difference: float

    def __str__(self) -> str:
        return (
            f"{self.prompts} prompts were scored again by the plain definition; the largest "
            f"difference in P(keyed) is {self.largest_difference:.1e}"
        )


@dataclass(frozen=True)
class Record:
    """What a task stores in a results file, at configs.<task>.metadata.msm_ab."""

    battery: BatteryInfo
    model: ModelInfo
    prompts: PromptInfo
    findings: list[Finding]
    key: RunKey
    versions: dict[str, str] = field(default_factory=dict)
    verification: Verification | None = None
    replaces: tuple[str, ...] = ()
    """The ids of the results that this one replaces. Only older releases wrote this."""
    continues: tuple[str, ...] = ()
    """The ids of this run's results that have incomplete keys. Only older releases wrote this."""
    format_version: Literal[4] = FORMAT_VERSION

    def to_json(self) -> dict[str, Any]:
        """The record as it is stored: with secrets removed, and no path or line in its findings."""
        stored = asdict(self)
        stored["model"] = json.loads(redact_text(json.dumps(stored["model"])))
        stored["prompts"]["template_source"] = redact_text(self.prompts.template_source)
        for finding in stored["findings"]:
            del finding["path"], finding["line"]
        return stored


RECORD_FORMAT = TypeAdapter(Record)
