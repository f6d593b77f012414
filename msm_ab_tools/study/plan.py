"""Checking a whole study before anything is scored, and listing the runs to score."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from msm_ab_tools.backends.protocol import Backend
from msm_ab_tools.backends.served import ServedBackend
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.findings import (
    Finding,
    collect_errors,
    drop_repeated_findings,
    finding,
    raise_on_error,
)
from msm_ab_tools.core.weights import UNKNOWN
from msm_ab_tools.harness.local_backend import ModelLoader
from msm_ab_tools.harness.records import make_model_info, make_run_key
from msm_ab_tools.harness.requests import set_extra_gen_kwargs
from msm_ab_tools.harness.served import drop_model_name_and_url
from msm_ab_tools.io.files import make_relative_path
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.reply_prompts import ChatApiPrompter, ReplyPrompter
from msm_ab_tools.runs.storage.record import OWN_SCORER, AdapterInfo, ModelInfo
from msm_ab_tools.study.cells import BatteryPrompts, Cell, build_prompts
from msm_ab_tools.study.references import ApiReferenceModel
from msm_ab_tools.study.served import prepare_served_models
from msm_ab_tools.study.settings import MsmabRunSettings
from msm_ab_tools.study.specs import format_model_or_adapter_name, make_model_specs
from msm_ab_tools.study.variants import PreparedModel, prepare_models


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """One model, with any adapters, in one arm."""

    name: str
    base_name: str
    model_args: Mapping[str, Any]
    """The arguments that the results file logs."""
    open_backend: Callable[[], Backend]
    cells: list[Cell]
    """One cell of scores for each wording, then one of written answers for each if requested."""
    served: ServedBackend | None = None


def plan_study(settings: MsmabRunSettings) -> tuple[list[PlannedRun], list[Finding]]:
    """Plan one run for each model or adapter in each arm. All errors are raised together."""
    findings: list[Finding] = []
    decoding, loader, batteries = settings.decoding, ModelLoader(), []
    prepared_models: list[PreparedModel] = []
    with collect_errors(findings):
        batteries = select_batteries(settings.batteries, settings.config.only)
    for specs in make_model_specs(settings, findings):
        with collect_errors(findings):
            if settings.server:
                prepared_models += prepare_served_models(specs, settings)
            else:
                prepared_models += prepare_models(specs, findings)

    def make_prompts(prompters: Sequence[Any]) -> dict[Any, list[BatteryPrompts]]:
        return build_prompts(prompters, batteries, settings.subset, findings)

    planned_runs = []
    # Checkpoints that share a tokenizer and a template share their prompts, which are checked once.
    checked: dict[object, dict[Prompter, list[BatteryPrompts]]] = {}
    for prepared, arm in show_progress(
        list(product(prepared_models, settings.arms)), "Checking prompts"
    ):
        shared = prepared.encoder, prepared.template.text, arm
        if shared not in checked:
            checked[shared], prompters = {}, []
            for wording in settings.wordings:
                with collect_errors(findings):
                    prompters.append(Prompter(prepared.encoder, prepared.template, arm, wording))
            with collect_errors(findings):
                checked[shared] = make_prompts(prompters)
                checked[shared] |= make_prompts(
                    [ReplyPrompter(p, decoding) for p in prompters if decoding]
                )
        planned_runs.append(_plan_run_of_model(prepared, checked[shared], settings, loader))
    for reference in settings.references:
        with collect_errors(findings):
            planned_runs += _plan_runs_of_api_reference(reference, make_prompts, settings)
    findings = drop_repeated_findings([*findings, *_warn_of_equal_weights(prepared_models)])
    raise_on_error(findings)
    return [run for run in planned_runs if run.cells], findings


def _plan_run_of_model(
    prepared: PreparedModel,
    checked: Mapping[Prompter, list[BatteryPrompts]],
    settings: MsmabRunSettings,
    loader: ModelLoader,
) -> PlannedRun:
    model, spec, served = prepared.model, prepared.model.spec, prepared.served
    if served:
        info = make_model_info(replace(spec, adapters=()), (), UNKNOWN, served.model.backend)
        info = replace(info, adapters=tuple(AdapterInfo(source.path) for source in spec.adapters))
    else:
        info = make_model_info(spec, model.adapters, model.weights, OWN_SCORER)
    paths = tuple(
        make_relative_path(place, settings.output) if Path(place).is_absolute() else place
        for place, _ in info.locations
    )
    info, cells = replace(info, from_output=paths), []
    for shared, asked in checked.items():
        prompter = shared.copy_with_equal_template(prepared.template)
        key = make_run_key(model.weights, info, prepared.precision, spec.arguments.given, shared)
        cells.append(Cell(key, info, prompter, asked, settings.subset, prepared.findings))
    adapters = {"peft": "+".join(map(str, spec.adapters))} if spec.adapters else {}
    logged = {"pretrained": str(spec.source), **adapters, **spec.arguments.given}
    load = partial(loader.load, prepared.base, model, prepared.encoder)
    open_backend = (lambda: served) if served else load
    return PlannedRun(
        format_model_or_adapter_name(spec),
        format_model_or_adapter_name(prepared.base.spec),
        logged,
        open_backend,
        cells,
        served,
    )


def _plan_runs_of_api_reference(
    reference: ApiReferenceModel, make_prompts: Callable[..., Any], settings: MsmabRunSettings
) -> Iterator[PlannedRun]:
    name, logged, entry = reference.name, reference.model_args, reference.entry
    info = ModelInfo(entry.source, reference.backend, entry.name, tags=entry.tags)
    backend = reference.create_api_backend(settings.output)
    assert settings.decoding, "MsmabRunSettings refuses a reference without written answers."
    decoding = set_extra_gen_kwargs(settings.decoding, reference.gen_kwargs)
    key = partial(make_run_key, reference.weights, info, None, drop_model_name_and_url(logged))
    for arm in settings.arms:
        prompts = make_prompts([ChatApiPrompter(arm, one, decoding) for one in settings.wordings])
        cells = [Cell(key(p), info, p, asked, settings.subset) for p, asked in prompts.items()]
        yield PlannedRun(name, name, logged, lambda: backend, cells)


def _warn_of_equal_weights(prepared_models: list[PreparedModel]) -> Iterator[Finding]:
    """Warn if two different paths hold the same weights, since they may be shown as one run."""
    first: dict[object, ModelSpec] = {}
    for prepared in prepared_models:
        spec = prepared.model.spec
        other = first.setdefault(prepared.model.weights, spec)
        if (other.source, other.adapters) != (spec.source, spec.adapters):
            message = (
                f"{format_model_or_adapter_name(other)} and {format_model_or_adapter_name(spec)} "
                "are the same weights"
            )
            yield finding("weights-equal", message)
