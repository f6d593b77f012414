"""Expanding the requested models, adapters and path patterns into one `ModelSpec` each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.backends.served import read_concurrency_and_timeout
from msm_ab_tools.core.findings import Finding, collect_errors, finding, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.naming import NameAndTags, Tag, format_tags
from msm_ab_tools.io.files import expand_user_path
from msm_ab_tools.models.patterns import (
    drop_folders_before_first_tag,
    expand_path_patterns,
    is_pattern,
)
from msm_ab_tools.models.source import HubAccess, ModelSource, is_folder
from msm_ab_tools.models.spec import LoadArguments, ModelSpec, parse_model
from msm_ab_tools.scoring.device_and_dtype import choose_default_dtype, choose_device, format_dtype
from msm_ab_tools.study.served_names import find_served_adapters
from msm_ab_tools.study.settings import MsmabRunSettings, RequestedModelOrAdapter

_SET_BY_FLAGS = {"pretrained": "--model", "peft": "--adapter", "chat_template": "--chat-template"}


def make_model_specs(settings: MsmabRunSettings, findings: list[Finding]) -> list[list[ModelSpec]]:
    """Return one list of specs for each base model: the model alone, then with each adapter."""

    def has_no_excluded_tag(spec: ModelSpec) -> bool:
        return not settings.config.excludes_run_with(
            {**spec.naming.tags, **spec.adapter_naming.tags}
        )

    is_served = bool(settings.server)
    by_base: dict[str, list[ModelSpec]] = {}
    for model in settings.models:
        adapters = [
            adapter for adapter in settings.adapters if adapter.entry.applies_to_model(model.entry)
        ]
        with collect_errors(findings):
            for base in filter(
                has_no_excluded_tag, _make_base_model_specs(model, is_served, findings)
            ):
                # A model that is given twice is scored once.
                if (key := fingerprint(asdict(base))) not in by_base:
                    adapted = _make_specs_with_adapters(base, adapters, is_served, findings)
                    by_base[key] = [base, *filter(has_no_excluded_tag, adapted)]
    _refuse_duplicate_specs([specs[0] for specs in by_base.values()], "model")
    return list(by_base.values())


def format_model_or_adapter_name(spec: ModelSpec) -> str:
    """A name for the progress bar and for a folder. Labels are made later, from what is stored."""
    naming = spec.adapter_naming if spec.adapters else spec.naming
    name = naming.name or "+".join(Path(str(one)).name for one in spec.adapters or [spec.source])
    return f"{name}[{format_tags(naming.tags)}]" if naming.pattern else name


def _make_base_model_specs(
    model: RequestedModelOrAdapter, is_served: bool, findings: list[Finding]
) -> Iterator[ModelSpec]:
    if is_served:
        # A served model's name is also the hub id of its tokenizer, without the suffix that Tinker
        # adds in NAME:peft:LENGTH.
        given = {"tokenizer": model.stack[0].partition(":peft:")[0], **model.arguments}
        read_concurrency_and_timeout(given)  # A dry run should refuse what a real one would.
        name, naming = (
            ModelSource(model.entry.source),
            NameAndTags(model.entry.name, model.entry.tags),
        )
        yield ModelSpec(name, (), LoadArguments(given), model.chat_template, naming)
        return
    arguments = _resolve_device_and_dtype(model.arguments)
    config = Path(arguments.get_as_text("subfolder") or "", "config.json")
    for (source,), naming in _expand_source_patterns(
        model, arguments.access, config, "model-unavailable", findings
    ):
        spec = parse_model(source, arguments)
        yield replace(spec, naming=naming, chat_template=model.chat_template)


def _make_specs_with_adapters(
    base: ModelSpec,
    adapters: Sequence[RequestedModelOrAdapter],
    is_served: bool,
    findings: list[Finding],
) -> list[ModelSpec]:
    specs: list[ModelSpec] = []
    for adapter in adapters:
        arguments = LoadArguments({**base.arguments.given, **adapter.arguments})
        template = adapter.chat_template or base.chat_template
        under = replace(base, arguments=arguments, chat_template=template)
        with collect_errors(findings):
            if is_served:
                specs += (
                    replace(under, adapters=(ModelSource(name),), adapter_naming=naming)
                    for name, naming in find_served_adapters(adapter.entry, adapter.stack[0])
                )
                continue
            for sources, naming in _expand_source_patterns(
                adapter, arguments.access, "adapter_config.json", "adapter-unavailable", findings
            ):
                _merge_tags_or_refuse_conflict(base.naming.tags, naming.tags)
                specs.append(under.with_adapters(sources, naming))
    _refuse_duplicate_specs(specs, "adapter")
    return specs


def _expand_source_patterns(
    choice: RequestedModelOrAdapter,
    access: HubAccess,
    config: str | Path,
    code: str,
    findings: list[Finding],
) -> list[tuple[tuple[str, ...], NameAndTags]]:
    """The paths, name and tags of each model or adapter that matches what the user wrote.

    Folders without the file `config`, such as logs and unfinished checkpoints, are skipped.
    """
    stack, entry, found = choice.stack, choice.entry, []
    pattern = (
        "+".join(map(drop_folders_before_first_tag, stack)) if any(map(is_pattern, stack)) else None
    )
    for sources, tags in expand_path_patterns(stack, access, code):
        for source in sources:
            if tags and is_folder(source) and not (expand_user_path(source) / config).is_file():
                fix = "Check that training has finished writing there."
                findings.append(finding("input-skipped", f"it has no {config}", source, fix=fix))
                break
        else:
            found.append(
                (
                    sources,
                    NameAndTags(
                        entry.name, _merge_tags_or_refuse_conflict(entry.tags, tags), pattern
                    ),
                )
            )
    if not found:
        raise refusal(code, f"no folder that matches it has {config}", "+".join(stack))
    return found


def _merge_tags_or_refuse_conflict(
    one: Mapping[str, Tag], other: Mapping[str, Tag]
) -> dict[str, Tag]:
    for name, value in other.items():
        if one.get(name, value) != value:
            message = f"one run would have the tag {name} as both {one[name]} and {value}"
            raise refusal("bad-option", message, fix="Rename one of the two tags.")
    return {**one, **other}


def _refuse_duplicate_specs(specs: Sequence[ModelSpec], kind: str) -> None:
    def identify_by_name_tags_or_adapters(spec: ModelSpec) -> object:
        naming = spec.adapter_naming if spec.adapters else spec.naming
        return naming, None if naming.name else spec.adapters

    # Unnamed base models are not checked for duplicates, since one model may be given several times
    # with different settings, such as dtype.
    checked = (spec for spec in specs if spec.adapters or spec.naming.name)
    for spec, *others in group_by(checked, identify_by_name_tags_or_adapters).values():
        if others:
            fix = f"Give each {kind} once, with its own name or tags."
            raise refusal(
                "bad-option", f"{format_model_or_adapter_name(spec)} is given twice", fix=fix
            )


def _resolve_device_and_dtype(arguments: Mapping[str, Any]) -> LoadArguments:
    """Check the model arguments, and fill in the device, which decides the default precision."""
    import torch

    for name, flag in _SET_BY_FLAGS.items():
        if name in arguments:
            raise refusal("bad-option", f"--model-args cannot set {name}", fix=f"Use {flag}.")
    if arguments.get("tp_plan"):
        message = "tp_plan needs all processes on one cell, and `msmab run` gives each its own"
        raise refusal("bad-option", message, fix="Use parallelize=True.")
    device = choose_device(arguments.get("device"))
    try:
        device_type = torch.empty(0, device=device).device.type
    except (RuntimeError, AssertionError) as error:
        message = f"the device {device!r} is not available here"
        raise refusal("bad-option", message, fix="Leave out --device.") from error
    dtype = arguments.get("dtype")
    if arguments.get("mixed_precision_dtype"):  # The run key then holds the weights' type too.
        dtype = dtype or choose_default_dtype(device_type)
    if dtype and dtype != "auto":
        known = getattr(torch, str(dtype), None)
        if not isinstance(known, torch.dtype) or not known.is_floating_point:
            fix = "Use float32, bfloat16, float16 or auto."
            raise refusal("bad-option", f"{dtype!r} is not a precision", fix=fix)
        dtype = format_dtype(known)
    return LoadArguments({**arguments, "device": device, "dtype": dtype})
