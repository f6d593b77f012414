"""The results that a study file stands for, out of all that its output folder holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.battery.select import NamedSet
from msm_ab_tools.core.findings import Finding, finding, listing
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import tags_in
from msm_ab_tools.core.tabular import counted
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.identity.labels import LabelledRun, label_runs
from msm_ab_tools.runs.identity.names import PartName
from msm_ab_tools.runs.identity.replacement import split_replaced
from msm_ab_tools.runs.manifest.contents import contents_of
from msm_ab_tools.runs.manifest.inferred import infer_manifest
from msm_ab_tools.runs.manifest.manifest import ListedModel, find_manifest, other_manifests
from msm_ab_tools.runs.manifest.study_file import StudyFile
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.runs.storage.upgrade import complete_keys, make_incomplete

_NUMERICS = ("dtype", "softmax_dtype", "quantization")


def select_results(
    file: StudyFile, folder: Sequence[Stored], findings: list[Finding]
) -> Sequence[Stored]:
    """The results that the file lists, under its names, and the runs that its contrasts name."""
    selection = _Selection(file, folder)
    if selection.is_inferred and not selection.listed:
        # As for a callback's folder, or a sweep whose models were all given by flags.
        if selection.contents.stacks():
            message = "no stored result matches it, so it stands for its whole folder"
            findings.append(finding("study-unscored", message, file.path))
        return [result for result in folder if not file.excludes(result.identity.tags)]
    chosen = [*selection.listed, *selection.named_by_contrasts()]
    findings += (replace(item, path=str(file.path)) for item in selection.notices(chosen))
    return chosen


class _Selection:
    def __init__(self, file: StudyFile, folder: Sequence[Stored]) -> None:
        today = contents_of(file)
        manifest = find_manifest(file, today)
        self.is_inferred = manifest is None
        if manifest is None:
            # Beside another study's manifest, results of the same name may well be that study's.
            manifest = infer_manifest(file, today, folder, by_name=not any(other_manifests(file)))
        self._file, self._manifest = file, manifest
        self.contents, self._flagged = self._manifest.applied_to(file, today)
        self._folder = complete_keys(folder, (m.key.weights for m in self._manifest.models))
        self._by_key = grouped(self._folder, lambda r: (r.key.without_arm, r.key.system))
        self._unscored: list[str] = []
        self._deleted: list[str] = []
        self._runs: dict[str, list[Stored]] = defaultdict(list)
        """The runs that can still be scored, by a name to show in a notice."""
        self.listed = list(self._listed())

    def _listed(self) -> Iterator[Stored]:
        models = grouped(self._manifest.models, lambda model: model.entries)
        for stack in self.contents.stacks():
            found = models.get(tuple(entry.id for entry in stack), [])
            if not found and not any(self._file.excludes(entry.tags) for entry in stack):
                self._unscored.append(f"{stack[-1].name or stack[-1].source} in every arm")
            for model in found:
                info = model.named(stack)
                if not self._file.excludes(info.all_tags):
                    name = PartName(stack[-1].name or stack[-1].source, model.matched_tags)
                    yield from self._in_every_arm(model, info, str(name))

    def _in_every_arm(self, model: ListedModel, info: ModelInfo, name: str) -> Iterator[Stored]:
        for arm, digest in self.contents.arms.items():
            found = self._by_key.get((model.key, digest))
            found = found or self._by_key.get((make_incomplete(model.key), digest), [])
            results = [
                self._renamed(asked, info, arm)
                for result in found
                if _has_same_prompt_and_settings(model, result.key)
                and (asked := self._as_asked(result))
            ]
            if not model.deleted:
                self._runs[f"{name}@{arm}"] += results
            elif results:
                self._deleted.append(name)
            yield from results

    def _as_asked(self, result: Stored) -> Stored | None:
        """The result, if the study asks for its wording and battery, cut to its scenarios."""
        key, battery, contents = result.key, result.record.battery, self.contents
        # Without a manifest nothing tells whether a flag asked for the replies, so they stay.
        is_known = contents.decoding or not self.is_inferred
        if key.decoding and is_known and replace(key.decoding, other=()) != contents.decoding:
            return None
        if contents.wordings is not None:
            if key.wording not in contents.wordings:
                return None
            # It takes the name that the study has for that wording.
            result = result.with_key(
                wording=contents.wordings[contents.wordings.index(key.wording)]
            )
        if contents.batteries is None:
            only = map(battery_name, self._file.config.only or [battery.name])
            sources = self._file.battery_sources()
            sets = {one if isinstance(one, NamedSet) else battery.set for one in sources}
            return result if battery.name in only and battery.set in sets else None
        asked = frozenset(contents.batteries.get(battery, ()))
        if asked and asked < result.scenario_ids:
            return result.cut_to(asked, contents.trial)
        return result if result.scenario_ids <= asked else None

    def _renamed(self, result: Stored, info: ModelInfo, arm: str) -> Stored:
        """The result under the study's names. Within a study, no result replaces another."""
        record = result.record
        numerics = {name: getattr(record.model, name) for name in _NUMERICS}
        model, prompts = replace(info, **numerics), replace(record.prompts, arm_name=arm)
        record = replace(record, model=model, prompts=prompts, replaces=())
        return replace(result, record=record, slot=None)

    def named_by_contrasts(self) -> Iterator[Stored]:
        """The results of runs that the file does not list, but that one of its contrasts names."""
        listed, contrasts = label_runs(self.listed), self._file.contrasts.values()
        names = {name for contrast in contrasts for name in contrast.run_names}
        names = {name for name in names if not any(run.is_called(name) for run in listed)}
        globs = [glob for contrast in contrasts for glob in contrast.groups.values()]
        globs = [glob for glob in globs if not any(_matches(run, glob) for run in listed)]
        for run in label_runs(split_replaced(self._folder)[0]) if names or globs else ():
            if run.arm not in self.contents.arms:
                is_named = any(run.is_called(name, with_arm=True) for name in names)
            else:
                is_named = any(map(run.is_called, names)) or any(_matches(run, g) for g in globs)
                is_named &= run.record.key.system == self.contents.arms[run.arm]
                is_named &= not self._has_a_listed_name(run.record.model)
            if is_named and not self._file.excludes(run.name.tags):
                yield from filter(None, map(self._as_asked, run.results))

    def _has_a_listed_name(self, info: ModelInfo) -> bool:
        """An older run under a listed name must not stand in for one that is not scored yet."""
        if name := info.adapter_name if info.adapters else info.name:
            return any(name == stack[-1].name for stack in self.contents.stacks())
        ids = {tuple(entry.id for entry in stack) for stack in self.contents.stacks()}
        return any(m.entries in ids and m.info.places == info.places for m in self._manifest.models)

    def notices(self, chosen: Sequence[Stored]) -> Iterator[Finding]:
        if self.is_inferred:
            yield finding(
                "not-checked",
                "its runs were matched by their names and places",
                fix="Run `msmab run` on the file, which scores nothing twice and writes its "
                "manifest.",
            )
        if self._flagged:
            sections = listing(self._flagged, 7)
            yield finding("study-flags", f"it was last run with flags that changed its {sections}")
        if unscored := [*self._unscored, *self._unscored_cells()]:
            yield finding("study-unscored", f"not scored yet: {listing(unscored, 12)}")
        if deleted := list(dict.fromkeys(self._deleted)):
            yield finding(
                "checkpoint-deleted", f"no longer on disk, and kept: {listing(deleted, 12)}"
            )
        keys = {result.key.in_any_wording for result in chosen}
        ids = {result.id for result in chosen}
        if rest := {result.id: result for result in self._folder if result.id not in ids}:
            runs = {result.key.in_any_wording for result in rest.values()} - keys
            counts = (
                f"{counted(list(rest), 'stored result')}, with {counted(list(runs), 'other run')}"
            )
            yield finding(
                "input-skipped",
                f"it leaves out what it does not list in its folder: {counts}",
                fix="To read all of them, give the folder in place of the file.",
            )
        entries = [entry for stack in self.contents.stacks() for entry in stack]
        tags = {tag for entry in entries for tag in (*entry.tags, *tags_in(entry.source))}
        tags.update(*(result.identity.tags for result in chosen))
        if unknown := sorted(self._file.config.exclude.keys() - tags):
            known = listing(sorted(tags)) or "none"
            yield finding(
                "exclude-unused", f"no run has the tag {listing(unknown)}; the tags are {known}"
            )

    def _unscored_cells(self) -> Iterator[str]:
        batteries, decoding = self.contents.batteries or {}, self.contents.decoding
        # A sweep passes over a wording that a battery cannot take, or that repeats another.
        in_use = {(r.key.wording, r.record.battery) for r in self.listed}
        was_run: Sequence[Wording] = self._manifest.ran.wordings or ()
        expected = {
            (wording, battery): len(ids)
            for wording in self.contents.wordings or ()
            for battery, ids in batteries.items()
            if wording == PROTOCOL or wording not in was_run or (wording, battery) in in_use
        }
        for name, results in self._runs.items():
            done = {
                (r.key.wording, r.record.battery, len(r.scenario_ids), bool(r.key.decoding))
                for r in results
            }
            # A served model has no precision, and gives only replies.
            kinds = [""] if any(r.key.precision for r in results) else []
            if decoding:
                kinds.append("replies")
            lacking = dict.fromkeys(
                (wording.name if wording != PROTOCOL else "", kind)
                for ((wording, battery), size), kind in product(expected.items(), kinds)
                if (wording, battery, size, bool(kind)) not in done
            )
            for parts in lacking if results else [()]:
                yield f"{name} ({', '.join(filter(None, parts))})" if any(parts) else name


def _has_same_prompt_and_settings(model: ListedModel, key: RunKey) -> bool:
    """Whether the rest of a result's key is the model's too, as far as the manifest knows it."""
    if key.decoding and model.gen_kwargs is not None and key.decoding.other != (*model.gen_kwargs,):
        return False
    return key.frame in (None, model.frames.get(key.system or "", key.frame))


def _matches(run: LabelledRun, glob: str | Sequence[str]) -> bool:
    return run.name.matches(glob, run.record.model.adapter)
