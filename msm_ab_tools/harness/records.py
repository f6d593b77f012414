"""Builds the record and the run key that are stored with a battery's scores."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.core.findings import Finding, MsmAbError, finding
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.io.files import make_absolute_path, read_json
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.models.source import ModelSource, is_folder
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.prompt.prompts import PromptSet
from msm_ab_tools.prompt.reply_prompts import AnyPrompter
from msm_ab_tools.runs.identity.key import RunKey, select_score_affecting_arguments
from msm_ab_tools.runs.storage.record import AdapterInfo, Message, ModelInfo, PromptInfo, Record
from msm_ab_tools.runs.storage.samples import Sample

UNNAMED = "model"


class ScoredBattery(NamedTuple):
    """A battery's scores and record, ready to be written. The samples are in the prompts' order."""

    battery: Battery
    record: Record
    prompts: PromptSet
    samples: Sequence[Sample]


def make_source_from_name(model_name: str | None) -> ModelSource:
    """Make a ModelSource from a name such as a loaded model's `name_or_path`.

    A folder is made absolute, and any other text is kept as it is.
    """
    return ModelSource(
        str(make_absolute_path(model_name))
        if model_name and is_folder(model_name)
        else model_name or UNNAMED
    )


def make_model_info(
    spec: ModelSpec, adapters: Sequence[Adapter], weights: Weights, backend: str
) -> ModelInfo:
    stack = [
        AdapterInfo(source.path, source.revision, adapter.commit, adapter.declared_base)
        for source, adapter in zip(spec.adapters, adapters, strict=True)
    ]
    # The harness's `delta` (weights added to the model's) and vLLM's `lora_local_path` are recorded
    # as adapters, since each modifies a base model.
    others = filter(None, map(spec.arguments.get_as_text, ("delta", "lora_local_path")))
    return ModelInfo(
        source=spec.source.path,
        backend=backend,
        name=spec.naming.name,
        revision=spec.source.revision,
        adapter_name=spec.adapter_naming.name,
        base_id=weights.base if weights.is_known else None,
        tags=spec.naming.tags,
        adapter_tags=spec.adapter_naming.tags,
        pattern=spec.naming.pattern,
        adapter_pattern=spec.adapter_naming.pattern,
        adapters=tuple(stack or (AdapterInfo(make_source_from_name(text).path) for text in others)),
    )


def make_run_key(
    weights: Weights,
    model: ModelInfo,
    precision: str | None,
    arguments: Mapping[str, Any],
    prompter: AnyPrompter,
) -> RunKey:
    template, tokenizer, frame = prompter.run_key_hashes
    return RunKey(
        weights,
        model.backend,
        precision,
        select_score_affecting_arguments(arguments),
        template,
        tokenizer,
        prompter.arm.digest,
        frame,
        prompter.wording,
        prompter.decoding,
        read_eos_token_ids(model) if prompter.decoding else None,
    )


def read_eos_token_ids(model: ModelInfo) -> tuple[int, ...]:
    """Return the end-of-sequence token ids in a local model's generation_config.json.

    The run key needs them, because the hash of the weights does not cover that file.
    """
    # A missing or damaged generation_config.json gives no ids, since transformers ignores it too.
    with suppress(MsmAbError, AttributeError):
        settings = read_json(Path(model.source, "generation_config.json"))
        return tuple(
            filter(lambda one: isinstance(one, int), as_list(settings.get("eos_token_id")))
        )
    return ()


def make_record(
    battery: Battery,
    model: ModelInfo,
    run_key: RunKey,
    prompter: AnyPrompter,
    prompt_set: PromptSet,
    subset_name: str | None,
    findings: Iterable[Finding],
) -> Record:
    """Build the record to store with a battery's scores.

    Pass only the findings about the model. Those about the battery and the prompts are added here.
    """
    findings = [*battery.findings, *prompter.findings, *findings]
    if battery.info.set in SHIPPED_SHA256 and battery.info.kind == "axis":
        message = (
            f"the {battery.info.set} axis items are model-written for msm-ab; their scores are not "
            "comparable with scores on the published items"
        )
        findings.append(finding("bundled-items", message))
    prompts = PromptInfo(
        system=prompter.arm.system,
        template_source=prompter.template.source,
        template_sha256=prompter.template.sha256,
        token_ids_sha256=prompt_set.hash_token_ids(),
        scenario_ids=prompt_set.scenario_ids,
        frame_sha256=fingerprint(prompter.text_around_question),
        turns=tuple(Message(turn.role, turn.content) for turn in prompter.arm.turns),
        arm_name=prompter.arm.name,
        subset=subset_name if len(prompt_set.scenario_ids) < battery.info.size else None,
    )
    return Record(battery.info, model, prompts, findings, run_key, _read_package_versions())


@cache
def _read_package_versions() -> dict[str, str]:
    return {name: version(name) for name in ("msm-ab", "lm-eval", "transformers", "torch", "peft")}
