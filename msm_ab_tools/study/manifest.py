"""Making a study file's manifest from the plan of its sweep, and from its earlier manifest."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from msm_ab_tools.core.findings import Finding, MsmAbError, finding, listing
from msm_ab_tools.core.naming import tag_text
from msm_ab_tools.runs.identity.identity import TrainingProgress, find_trainings
from msm_ab_tools.runs.manifest.contents import Contents, contents_of
from msm_ab_tools.runs.manifest.inferred import infer_manifest
from msm_ab_tools.runs.manifest.manifest import (
    ListedModel,
    Manifest,
    battery_keys,
    find_manifest,
    path_from_output,
)
from msm_ab_tools.runs.manifest.study_file import StudyFile
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.study.plan import Job
from msm_ab_tools.study.settings import Settings


def make_manifest(
    file: StudyFile,
    settings: Settings,
    jobs: Sequence[Job],
    stored: Sequence[Stored],
    findings: list[Finding],
) -> Manifest:
    written, ran, present = contents_of(file), _contents(settings, jobs), _listed_models(jobs)
    try:
        earlier = find_manifest(file, written)
    except MsmAbError as error:
        if error.findings[0].code != "manifest-damaged":
            raise
        earlier = None
    earlier = earlier or infer_manifest(file, written, stored, by_name=False)
    kept = _kept(file, ran, earlier.models, present, findings)
    return Manifest(path_from_output(file), written, ran, battery_keys(file), [*present, *kept])


def _contents(settings: Settings, jobs: Sequence[Job]) -> Contents:
    cells = [cell for job in jobs for cell in job.cells]
    return Contents(
        models=[model.entry for model in settings.models],
        adapters=[adapter.entry for adapter in settings.adapters],
        references=[reference.entry for reference in settings.references],
        arms={cell.prompter.arm.name: cell.key.system for cell in cells},
        wordings=list(settings.wordings),
        batteries={
            a.battery.info: a.prompts.scenario_ids for cell in cells for a in cell.batteries
        },
        trial=settings.subset.kind,
        decoding=settings.decoding,
    )


def _listed_models(jobs: Sequence[Job]) -> list[ListedModel]:
    models: dict[Hashable, ListedModel] = {}
    for job, cell in ((one, cell) for one in jobs for cell in one.cells):
        key = cell.key
        new = ListedModel(job.entries, cell.info, key.without_arm, gen_kwargs=())
        model = models.get(place := (job.entries, cell.info.places), new)
        models[place] = replace(
            model,
            frames={**model.frames, key.system or "": key.frame},
            gen_kwargs=key.decoding.other if key.decoding else model.gen_kwargs,
        )
    return list(models.values())


def _kept(
    file: StudyFile,
    ran: Contents,
    earlier: Sequence[ListedModel],
    present: Sequence[ListedModel],
    findings: list[Finding],
) -> list[ListedModel]:
    """What stays of the earlier manifest: entries that were not run, and deleted checkpoints."""
    stacks = {tuple(entry.id for entry in stack): stack for stack in ran.stacks()}
    slots = {model.slot for model in present}
    retrained = set(_trained_again(earlier, present))
    bases = {(m.entries[0], m.key.weights) for m in present if len(m.entries) == 1}
    kept, outdated = [], []
    # Base models come first, since an adapter stays only while its base does.
    for model in sorted(earlier, key=lambda model: len(model.entries)):
        if (stack := stacks.get(model.entries)) and model.slot not in slots:
            is_excluded = file.excludes(model.named(stack).all_tags)
            base = model.entries[0], model.key.weights.without_adapters
            has_lost_its_base = len(stack) > 1 and base not in bases
            if has_lost_its_base or not retrained.isdisjoint(_stages(model)):
                outdated.append(f"{stack[-1].source} ({tag_text(model.matched_tags)})")
                continue
            bases.add(base)
            model = replace(model, deleted=model.deleted or not is_excluded)
        if model.slot not in slots:
            kept.append(model)
    if outdated:
        message = f"no longer in the study, as new weights outdate them: {listing(outdated, 12)}"
        findings.append(finding("run-superseded", message, file.path, fix="Nothing to fix."))
    return kept


def _stages(model: ListedModel) -> dict[Hashable, TrainingProgress]:
    """The checkpoint's training run, by each sign of it that survives a move of the project."""
    info, tags = model.info, model.matched_tags
    found = find_trainings(None, tags, (info.from_output or [info.adapter or info.source])[-1])
    return {(model.entries, training): stage for training, stage in found}


def _trained_again(
    earlier: Sequence[ListedModel], present: Sequence[ListedModel]
) -> Iterator[Hashable]:
    """The training runs that have started again since the earlier manifest.

    Either one of their checkpoints holds new weights, or all the known ones are gone and a new
    one is not past them.
    """
    weights = {model.slot: model.key.weights for model in earlier}
    reached: dict[Hashable, TrainingProgress] = {}
    for training, stage in (item for model in earlier for item in _stages(model).items()):
        reached[training] = max(stage, reached.get(training, stage))
    checkpoints = defaultdict(list)
    for model in present:
        for training, stage in _stages(model).items():
            checkpoints[training].append((model, stage))
    for training, found in checkpoints.items():
        unchanged = [weights[m.slot] == m.key.weights for m, _ in found if m.slot in weights]
        first = min(stage for _, stage in found)
        if not all(unchanged) or (not unchanged and first < reached.get(training, first)):
            yield training
