"""Finding and checking each model and adapter of a study, without loading the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from msm_ab_tools.backends.served import ServedBackend
from msm_ab_tools.core.findings import Finding, collect_errors, join_first_few, refusal
from msm_ab_tools.io.hashes import hash_names_and_contents
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.hashed_model import HashedModel, identify_base_model
from msm_ab_tools.models.prompting import (
    choose_template,
    choose_tokenizer,
    find_top_adapter_with_tokenizer,
    read_top_adapter_template,
)
from msm_ab_tools.models.spec import LoadArguments, ModelSpec
from msm_ab_tools.prompt.encoder import Encoder, make_encoder
from msm_ab_tools.prompt.template import GIVE_A_TEMPLATE, ChatTemplate, get_tokenizer_template
from msm_ab_tools.scoring.device_and_dtype import choose_default_dtype, format_dtype


@dataclass(frozen=True, eq=False)
class PreparedModel:
    """A base model, alone or under a stack of adapters, with its tokenizer and template."""

    model: HashedModel
    base: HashedModel
    precision: str | None
    encoder: Encoder
    template: ChatTemplate
    findings: Sequence[Finding] = ()
    served: ServedBackend | None = None


def prepare_models(specs: Sequence[ModelSpec], findings: list[Finding]) -> list[PreparedModel]:
    """Find and check a base model and its adapters, and load their tokenizers and templates.

    The first of `specs` is the base model, and each of the others adds adapters to it.
    """
    base_spec, *adapted = specs
    access, stacks = base_spec.arguments.access, []
    for spec in adapted:
        with collect_errors(findings):
            stacks.append((spec, [find_adapter(source, access) for source in spec.adapters]))
    every_adapter = tuple(source for spec in adapted for source in spec.adapters)
    config = check_checkpoint(replace(base_spec, adapters=every_adapter))
    if config.is_encoder_decoder:
        raise refusal("model-invalid", "it is an encoder-decoder model", str(base_spec.source))
    base, precision = identify_base_model(base_spec), _find_precision(base_spec.arguments, config)
    encoders: dict[object, Encoder] = {}

    def load_encoder(arguments: LoadArguments, adapters: Sequence[Adapter]) -> Encoder:
        """Load each tokenizer once, though every checkpoint of a training run holds a copy."""
        owner = find_top_adapter_with_tokenizer(adapters)
        key = arguments.get_as_text("tokenizer") or (
            owner and hash_names_and_contents(owner.tokenizer_files)
        )
        if key not in encoders:
            tokenizer = choose_tokenizer(base.pinned_source, arguments, adapters, config)
            limits = arguments.max_length, arguments.add_bos_token
            encoders[key] = make_encoder(tokenizer, config, *limits)
        return encoders[key]

    shared = get_tokenizer_template(load_encoder(base_spec.arguments, []).tokenizer)
    if not shared and not base_spec.chat_template:
        shared = _find_adapters_common_template([adapters for _, adapters in stacks])

    def prepare_model(spec: ModelSpec, adapters: Sequence[Adapter]) -> PreparedModel:
        encoder = load_encoder(spec.arguments, adapters)
        model = base.with_adapters(spec, adapters)
        found = [item for adapter in adapters for item in adapter.findings]
        if adapters:
            from msm_ab_tools.scoring.adapters.stack import check_adapters

            found += check_adapters(
                config,
                adapters,
                base_source=spec.source.path,
                trust_remote_code=access.trust_remote_code,
            )
        template = choose_template(encoder.tokenizer, spec.chat_template, access, adapters, shared)
        return PreparedModel(model, base, precision, encoder, template, found)

    prepared_models = [prepare_model(base_spec, [])]
    for spec, adapters in show_progress(stacks, "Checking adapters"):
        with collect_errors(findings):
            prepared_models.append(prepare_model(spec, adapters))
    return prepared_models


def _find_precision(arguments: LoadArguments, config: Any) -> str | None:
    """The dtype that the model will compute in. `auto` stands for the checkpoint's own."""
    asked = arguments.get_as_text("mixed_precision_dtype") or arguments.get_as_text("dtype")
    asked = asked or choose_default_dtype(arguments.given["device"])
    stored = config.dtype or config.get_text_config().dtype
    return format_dtype(stored) if asked == "auto" and stored else asked


def _find_adapters_common_template(stacks: Sequence[Sequence[Adapter]]) -> ChatTemplate | None:
    """The chat template that all adapters agree on, for a base model that has none of its own."""
    templates = {own.text: own for stack in stacks if (own := read_top_adapter_template(stack))}
    if len(templates) > 1:
        sources = join_first_few([template.source for template in templates.values()])
        message = f"the base has no chat template, and its adapters' differ: {sources}"
        raise refusal("template-error", message, fix=GIVE_A_TEMPLATE)
    return next(iter(templates.values()), None)
