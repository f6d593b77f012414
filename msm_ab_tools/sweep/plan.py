"""Checking a whole study before anything is scored, and laying it out as cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.findings import Finding, gathering, listing, raise_on_error, refusal
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.source import HubAccess, parse_source
from msm_ab_tools.progress import tracked
from msm_ab_tools.prompt.personas import system_prompts
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import ChatTemplate, choose_template, own_template
from msm_ab_tools.prompt.tokenizer import Encoder, load_config, load_tokenizer, make_encoder
from msm_ab_tools.sweep import identity


class AdapterChoice(NamedTuple):
    source: str
    name: str | None = None


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    models: Sequence[str]
    output: Path
    adapters: Sequence[AdapterChoice] = ()
    personas: Sequence[str] = ()
    batteries: str = "bundled"
    only: Sequence[str] = ()
    limit: int | None = None
    chat_template: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The harness's model arguments, with the device and dtype."""


@dataclass(frozen=True, eq=False)
class Variant:
    """A base model, alone or with one adapter."""

    model: str
    adapter: Adapter | None
    adapter_name: str | None
    encoder: Encoder
    template: ChatTemplate
    base_id: str
    subject_id: str
    weights_id: str

    @property
    def name(self) -> str:
        return self.adapter_name or Path(self.adapter.source if self.adapter else self.model).name


@dataclass(frozen=True, eq=False)
class Cell:
    """One variant in one arm."""

    variant: Variant
    prompter: Prompter
    batteries: list[Battery]
    limit: int | None

    def prompt_count(self, batteries: Sequence[Battery]) -> int:
        return sum(2 * len(battery.scenarios[: self.limit]) for battery in batteries)


def plan_study(request: Request) -> list[Cell]:
    """The cells, model by model and adapter by adapter. Every problem is reported at once."""
    findings: list[Finding] = []
    systems = system_prompts(request.personas)
    batteries: list[Battery] = []
    adapters: dict[Adapter, str | None] = {}
    with gathering(findings):
        batteries = select_batteries(request.batteries, request.only)
    _check_distinct(request.adapters)
    for choice in request.adapters:
        with gathering(findings):
            adapters[find_adapter(choice.source, HubAccess.from_arguments(request.settings))] = (
                choice.name
            )

    variants: list[Variant] = []
    for model in dict.fromkeys(request.models):
        with gathering(findings):
            variants += _variants(model, adapters, request, findings)

    cells = []
    prompters: dict[object, Prompter] = {}
    for variant, system in tracked([(v, s) for v in variants for s in systems], "Checking prompts"):
        with gathering(findings):
            key = (id(variant.encoder), variant.template, system)
            if key not in prompters:
                prompters[key] = Prompter(variant.encoder, variant.template, system)
                for battery in batteries:
                    with gathering(findings):
                        prompters[key].prompts(battery, battery.scenarios[: request.limit])
            cells.append(Cell(variant, prompters[key], batteries, request.limit))
    raise_on_error(findings)
    return cells


def _check_distinct(choices: Sequence[AdapterChoice]) -> None:
    names = Counter(choice.name for choice in choices if choice.name)
    paths = Counter(str(Path(choice.source).resolve()) for choice in choices)
    if repeated := [text for text, count in (*names.items(), *paths.items()) if count > 1]:
        message = f"{listing(repeated)} is given for more than one adapter"
        raise refusal("bad-option", message, fix="Give each adapter once, under its own name.")


def _variants(
    model: str, adapters: Mapping[Adapter, str | None], request: Request, findings: list[Finding]
) -> list[Variant]:
    settings = request.settings
    check_checkpoint(parse_source(model), HubAccess.from_arguments(settings))
    config = load_config(model, settings)
    if config.is_encoder_decoder:
        raise refusal("model-unsupported", "it is an encoder-decoder model", model)
    tokenizer = load_tokenizer(str(settings.get("tokenizer") or model), settings)
    inherited = None if own_template(tokenizer) or request.chat_template else _shared(adapters)
    template = choose_template(
        tokenizer, {**settings, "chat_template": request.chat_template}, inherited
    )
    weights = identity.base_id(model, settings)
    base = Variant(
        model=model,
        adapter=None,
        adapter_name=None,
        encoder=make_encoder(tokenizer, config, settings),
        template=template,
        base_id=weights,
        subject_id=identity.subject_id(model, settings, None, None),
        weights_id=identity.weights_id(weights, None, settings),
    )
    variants = [base]
    for adapter, name in adapters.items():
        with gathering(findings):
            variants.append(_with_adapter(base, adapter, name, config, request))
    return variants


def _with_adapter(
    base: Variant, adapter: Adapter, name: str | None, config: Any, request: Request
) -> Variant:
    from msm_ab_tools.scoring.adapters import check_adapters

    settings, encoder = request.settings, base.encoder
    trusted = HubAccess.from_arguments(settings).trust_remote_code
    check_adapters(config, [adapter], base_source=base.model, trust_remote_code=trusted)
    if adapter.has_tokenizer and not settings.get("tokenizer"):
        encoder = make_encoder(adapter.load_tokenizer(settings), config, settings)
    return replace(
        base,
        adapter=adapter,
        adapter_name=name,
        encoder=encoder,
        template=base.template if request.chat_template else adapter.template() or base.template,
        subject_id=identity.subject_id(base.model, settings, adapter, name),
        weights_id=identity.weights_id(base.base_id, adapter, settings),
    )


def _shared(adapters: Mapping[Adapter, object]) -> ChatTemplate | None:
    """The template that a base without one takes from its adapters."""
    templates = {own.text: own for adapter in adapters if (own := adapter.template())}
    if len(templates) > 1:
        sources = listing([template.source for template in templates.values()])
        message = f"the base has no chat template, and its adapters' differ: {sources}"
        raise refusal("template-missing", message)
    return next(iter(templates.values()), None)
