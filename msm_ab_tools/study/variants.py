"""Finding and checking each model and adapter of a study, without loading the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from msm_ab_tools.core.findings import Finding, gathering, listing, refusal
from msm_ab_tools.io.hashes import content_hash
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.hashed_model import HashedModel, find_model
from msm_ab_tools.models.prompting import (
    adapters_template,
    choose_template,
    choose_tokenizer,
    tokenizer_owner,
)
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.prompt.encoder import Encoder, make_encoder
from msm_ab_tools.prompt.template import GIVE_A_TEMPLATE, ChatTemplate, own_template
from msm_ab_tools.scoring.device_and_dtype import default_dtype, dtype_name


@dataclass(frozen=True, eq=False)
class Variant:
    """A base model, alone or under a stack of adapters, with its tokenizer and template."""

    model: HashedModel
    base: HashedModel
    precision: str | None
    encoder: Encoder
    template: ChatTemplate
    findings: Sequence[Finding] = ()


def find_variants(specs: Sequence[ModelSpec], findings: list[Finding]) -> list[Variant]:
    """`specs` are one base model, and then that model under each of its adapters."""
    spec, *adapted = specs
    stacks = []
    for other in adapted:
        with gathering(findings):
            stacks.append((other, [find_adapter(s, spec.arguments.access) for s in other.adapters]))
    every_adapter = tuple(source for other in adapted for source in other.adapters)
    config = check_checkpoint(replace(spec, adapters=every_adapter))
    base = _BaseModel(spec, config, [adapters for _, adapters in stacks])
    variants = [base.make_variant(spec, [])]
    for other, adapters in tracked(stacks, "Checking adapters"):
        with gathering(findings):
            variants.append(base.make_variant(other, adapters))
    return variants


class _BaseModel:
    """What all the variants of one base model share."""

    def __init__(self, spec: ModelSpec, config: Any, stacks: Sequence[Sequence[Adapter]]) -> None:
        self._found = find_model(spec)
        self._config = config
        if self._config.is_encoder_decoder:
            raise refusal("model-invalid", "it is an encoder-decoder model", str(spec.source))
        self._encoders: dict[object, Encoder] = {}
        own = own_template(self._encoder(spec, []).tokenizer)
        self._template = own or (None if spec.chat_template else _shared_template(stacks))

    def make_variant(self, spec: ModelSpec, adapters: Sequence[Adapter]) -> Variant:
        access, encoder = spec.arguments.access, self._encoder(spec, adapters)
        found = self._found.with_adapters(spec, adapters)
        findings = [item for adapter in adapters for item in adapter.findings]
        if adapters:
            from msm_ab_tools.scoring.adapters.stack import check_adapters

            findings += check_adapters(
                self._config,
                adapters,
                base_source=spec.source.path,
                trust_remote_code=access.trust_remote_code,
            )
        tokenizer = encoder.tokenizer
        template = choose_template(tokenizer, spec.chat_template, access, adapters, self._template)
        return Variant(found, self._found, self._precision(spec), encoder, template, findings)

    def _encoder(self, spec: ModelSpec, adapters: Sequence[Adapter]) -> Encoder:
        """Load each tokenizer once, though every checkpoint of a training run holds a copy."""
        arguments, owner = spec.arguments, tokenizer_owner(adapters)
        key = arguments.text("tokenizer") or (owner and content_hash(owner.tokenizer_files))
        if key not in self._encoders:
            tokenizer = choose_tokenizer(self._found.pinned, arguments, adapters, self._config)
            limits = arguments.max_length, arguments.add_bos_token
            self._encoders[key] = make_encoder(tokenizer, self._config, *limits)
        return self._encoders[key]

    def _precision(self, spec: ModelSpec) -> str | None:
        """The dtype that the model will compute in. `auto` stands for the checkpoint's own."""
        asked = spec.arguments.text("mixed_precision_dtype") or spec.arguments.text("dtype")
        asked = asked or default_dtype(spec.arguments.given["device"])
        configs = (self._config, self._config.get_text_config())
        stored = next(filter(None, (getattr(config, "dtype", None) for config in configs)), None)
        return dtype_name(stored) if asked == "auto" and stored else asked


def _shared_template(stacks: Sequence[Sequence[Adapter]]) -> ChatTemplate | None:
    """The template that a base without one takes from its adapters."""
    templates = {own.text: own for stack in stacks if (own := adapters_template(stack))}
    if len(templates) > 1:
        sources = listing([template.source for template in templates.values()])
        message = f"the base has no chat template, and its adapters' differ: {sources}"
        raise refusal("template-error", message, fix=GIVE_A_TEMPLATE)
    return next(iter(templates.values()), None)
