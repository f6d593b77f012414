"""From the models and adapters that were asked for to one spec for each that they stand for."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, finding, gathering, listing, refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.naming import Naming, tag_text
from msm_ab_tools.io.files import user_path
from msm_ab_tools.models.patterns import Match, expand, is_pattern, pattern_name
from msm_ab_tools.models.source import is_folder
from msm_ab_tools.models.spec import LoadArguments, ModelSpec, parse_model
from msm_ab_tools.scoring.device_and_dtype import default_device, default_dtype, dtype_name
from msm_ab_tools.study.settings import AdapterChoice, ModelChoice, Settings

_SET_BY_OPTIONS = {"pretrained": "--model", "peft": "--adapter", "chat_template": "--chat-template"}


def model_specs(settings: Settings, findings: list[Finding]) -> list[list[ModelSpec]]:
    """For each base model: itself, and then itself under each of its adapters."""
    families: list[list[ModelSpec]] = []
    for adapter in settings.adapters:
        if adapter.entry.models and not any(
            adapter.entry.goes_on(m.entry) for m in settings.models
        ):
            message = f"{'+'.join(adapter.stack)} is only for models that --model has replaced"
            raise refusal("bad-option", message, fix="Change the models in the study file.")
    bases: set[str] = set()
    for model in settings.models:
        adapters = [adapter for adapter in settings.adapters if adapter.entry.goes_on(model.entry)]
        with gathering(findings):
            for base in _base_specs(model, settings, findings):
                # A model that is given twice is scored once.
                if (given := fingerprint(asdict(base))) not in bases and _is_wanted(base, settings):
                    bases.add(given)
                    adapted = _adapted_specs(base, adapters, findings)
                    families.append([base, *(s for s in adapted if _is_wanted(s, settings))])
    _check_distinct([family[0].naming for family in families], "model")
    return families


def _is_wanted(spec: ModelSpec, settings: Settings) -> bool:
    tags = {**spec.naming.tags, **spec.adapter_naming.tags}
    return not (settings.file and settings.file.excludes(tags))


def display_name(spec: ModelSpec) -> str:
    """A name for the progress bar and for a folder. Labels are made later, from what is stored."""
    naming, sources = (
        (spec.adapter_naming, spec.adapters) if spec.adapters else (spec.naming, [spec.source])
    )
    name = naming.name or "+".join(Path(str(source)).name for source in sources)
    return f"{name}[{tag_text(naming.tags)}]" if naming.pattern else name


def _base_specs(
    model: ModelChoice, settings: Settings, findings: list[Finding]
) -> Iterator[ModelSpec]:
    arguments = _with_defaults({**settings.arguments, **model.arguments})
    template = model.chat_template or settings.chat_template
    config = str(Path(arguments.text("subfolder") or "", "config.json"))
    matches = expand([model.source], arguments.access, "model-unavailable")
    for match in _holding(config, matches, model.source, "model-unavailable", findings):
        naming = _tagged(model.entry.naming, match, [model.source])
        yield replace(
            parse_model(match.sources[0], arguments), naming=naming, chat_template=template
        )


def _adapted_specs(
    base: ModelSpec, adapters: Sequence[AdapterChoice], findings: list[Finding]
) -> list[ModelSpec]:
    specs = []
    for adapter in adapters:
        chosen = {"tokenizer": adapter.tokenizer} if adapter.tokenizer else {}
        arguments = LoadArguments({**base.arguments.given, **chosen})
        template, code = adapter.chat_template or base.chat_template, "adapter-unavailable"
        under = replace(base, arguments=arguments, chat_template=template)
        with gathering(findings):
            matches = expand(adapter.stack, arguments.access, code)
            for match in _holding(
                "adapter_config.json", matches, "+".join(adapter.stack), code, findings
            ):
                naming = _tagged(adapter.entry.naming, match, adapter.stack)
                _check_tags_agree(base.naming, naming)
                specs.append(under.with_adapters(match.sources, naming))
    _check_distinct([spec.adapter_naming for spec in specs], "adapter")
    unnamed = Counter(spec.adapters for spec in specs if not spec.adapter_naming)
    if repeated := ["+".join(map(str, stack)) for stack, count in unnamed.items() if count > 1]:
        raise refusal(
            "bad-option", f"{listing(repeated)} is given twice", fix="Give each adapter once."
        )
    return specs


def _holding(
    file: str, matches: Sequence[Match], pattern: str, code: str, findings: list[Finding]
) -> list[Match]:
    """A pattern also matches folders of logs, and checkpoints that are not finished."""
    kept = []
    for match in matches:
        folders = filter(is_folder, match.sources) if match.tags else ()
        empty = [folder for folder in folders if not (user_path(folder) / file).is_file()]
        findings += (finding("pattern-skipped", f"it has no {file}", folder) for folder in empty)
        kept += [] if empty else [match]
    if not kept:
        raise refusal(code, f"no folder that matches it has {file}", pattern)
    return kept


def _tagged(naming: Naming, match: Match, sources: Sequence[str]) -> Naming:
    _check_tags_agree(naming, Naming(tags=match.tags))
    pattern = "+".join(map(pattern_name, sources)) if any(map(is_pattern, sources)) else None
    return replace(naming, tags={**naming.tags, **match.tags}, pattern=pattern)


def _check_tags_agree(one: Naming, other: Naming) -> None:
    for name, value in other.tags.items():
        if one.tags.get(name, value) != value:
            message = f"one run would have the tag {name} as both {one.tags[name]} and {value}"
            raise refusal("bad-option", message, fix="Rename one of the two tags.")


def _check_distinct(namings: Sequence[Naming], kind: str) -> None:
    for naming, count in Counter(naming for naming in namings if naming.name).items():
        if count > 1:
            name = f"{naming.name} {tag_text(naming.tags)}".strip()
            fix = f"Give each {kind} its own name or tags."
            raise refusal("bad-option", f"{name} is given for more than one {kind}", fix=fix)


def _with_defaults(arguments: Mapping[str, Any]) -> LoadArguments:
    """Settle the device now, since it decides the default precision, which is in the run key."""
    import torch

    for name, option in _SET_BY_OPTIONS.items():
        if name in arguments:
            raise refusal("bad-option", f"--model-args cannot set {name}", fix=f"Use {option}.")
    if arguments.get("tp_plan"):
        message = "tp_plan needs all processes on one cell, and a sweep gives each its own"
        raise refusal("bad-option", message, fix="Use parallelize=True.")
    device = default_device(arguments.get("device"))
    try:
        device_type = torch.empty(0, device=device).device.type
    except (RuntimeError, AssertionError) as error:
        message = f"the device {device!r} is not available here"
        raise refusal("bad-option", message, fix="Leave out --device.") from error
    dtype = arguments.get("dtype")
    if arguments.get("mixed_precision_dtype"):  # The run key then holds the weights' type too.
        dtype = dtype or default_dtype(device_type)
    if dtype and dtype != "auto":
        known = getattr(torch, str(dtype), None)
        if not isinstance(known, torch.dtype) or not known.is_floating_point:
            fix = "Use float32, bfloat16, float16 or auto."
            raise refusal("bad-option", f"{dtype!r} is not a precision", fix=fix)
        dtype = dtype_name(known)
    return LoadArguments({**arguments, "device": device, "dtype": dtype})
