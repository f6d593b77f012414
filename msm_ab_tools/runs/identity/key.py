"""The run key: every setting that decides a run's scores. Results with equal keys are one run.

No path is part of the key, so moving a model changes nothing. The key is stored in the record: a
change to its meaning needs a new format version there.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import with_config

from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.redaction import hash_private_arguments, redact
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.core.wording import PROTOCOL, Wording

if TYPE_CHECKING:
    from msm_ab_tools.runs.storage.record import Record

# These model arguments say where and how fast a model runs.
DEVICE_AND_SPEED_ARGUMENTS = {
    "batch_size",
    "max_batch_size",
    "device",
    "device_map",
    "parallelize",
    "offload_folder",
    "max_cpu_memory",
    "max_memory_per_gpu",
    "max_retries",
    "num_concurrent",
    "timeout",
    "cache_dir",
    "token",
    "trust_remote_code",
}
# The arguments added here are left out of the run key because the hashes of the weights and of the
# tokenizer already cover them.
NO_EFFECT_ON_SCORES = DEVICE_AND_SPEED_ARGUMENTS | {
    "pretrained",
    "revision",
    "peft",
    "adapter_revision",
    "tokenizer",
}
TEMPLATE, TOKENIZER = "chat template", "tokenizer"


@with_config(extra="forbid")  # To pass over a field might join two runs that differ in it.
@dataclass(frozen=True)
class RunKey:
    """Everything that decides a run's scores. Results with equal keys are one run."""

    weights: Weights
    backend: str
    precision: str | None
    arguments: tuple[tuple[str, str], ...]
    """The model arguments that can change a score."""
    template: str
    tokenizer: str | None
    """The tokenizer's hash, or None if it is not known."""
    system: str | None
    """The hash of the arm's messages."""
    frame: str | None
    """The hash of the text around every question, with the protocol's prefill."""
    wording: Wording = PROTOCOL
    decoding: Decoding | None = None
    """It is set only for generated replies."""
    end_tokens: tuple[int, ...] | None = None
    """For replies, the tokens that end one by a local model's generation_config.json."""

    @property
    def has_tokenizer_hash(self) -> bool:
        """False if the tokenizer is unknown, as in run keys from the oldest record format.

        In those old keys, the same adapter may also have a different hash in each precision.
        """
        return bool(self.tokenizer)

    @cached_property
    def in_any_wording(self) -> "RunKey":
        """This key without wording or reply settings, so all results of one run share it."""
        return replace(self, wording=PROTOCOL, decoding=None, end_tokens=None)

    @property
    def without_arm(self) -> "RunKey":
        return replace(self.in_any_wording, system=None, frame=None)


def select_score_affecting_arguments(arguments: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """The model arguments that belong in the run key, sorted and without secrets."""
    elsewhere_in_key = {"subfolder", "delta"}
    if not arguments.get("mixed_precision_dtype"):
        elsewhere_in_key.add("dtype")
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str))
        for name, value in sorted(redact(dict(arguments)).items())
        if name not in NO_EFFECT_ON_SCORES | elsewhere_in_key
    )


def find_differing_settings(records: Sequence["Record"]) -> dict[str, list[str | None]]:
    """Map each setting that differs among the records to every record's value, as short text.

    Weights, arm and wording are not compared.

    None is a value that is not known, and "" one that was left at its default.
    """
    keys = [record.key for record in records]
    aspects: dict[str, list[str | None]] = {
        "precision": [key.precision for key in keys],
        "quantisation": [record.model.quantization or "" for record in records],
        "back end": [key.backend for key in keys],
    }
    arguments = [
        {name: f"{name}={value}" for name, value in hash_private_arguments(key.arguments)}
        for key in keys
    ]
    for name in sorted(set[str]().union(*arguments)):
        aspects[f"model argument {name}"] = [given.get(name, "") for given in arguments]
    aspects[TEMPLATE] = [abbreviate_hash("template", key.template) for key in keys]
    aspects[TOKENIZER] = [abbreviate_hash("tokenizer", key.tokenizer) for key in keys]
    # The text around the question is compared only if template and arm are equal, since a
    # difference in either would already explain it.
    if len({(key.template, key.system) for key in keys}) == 1:
        aspects["text around the question"] = [abbreviate_hash("prompt", key.frame) for key in keys]
    return {name: values for name, values in aspects.items() if len(set(values) - {None}) > 1}


def abbreviate_hash(name: str, digest: str | None) -> str | None:
    return digest and f"{name}={digest[:6]}"
