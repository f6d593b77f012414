"""What older releases stored, which only this module knows. It is upgraded on reading.

The record's format 2 is format 3 without conversations. Format 1 has no run key. It does not name
the tokenizer, and has one hash for an adapter together with its base model and arguments. So its
key is incomplete until a newer result, or a model at hand, shows what those are.

Before listings, each result named those that it replaced. A study file had one manifest, which
every run wrote anew, and before that it had nothing.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.arm import study_arms
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import MsmAbError, refusal
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.hashing import fingerprint, sha256
from msm_ab_tools.core.naming import Tag, pattern_regex, tags_in
from msm_ab_tools.core.weights import DELTA, UNKNOWN, Weights
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.io.files import read_json, relative_path
from msm_ab_tools.runs.identity.key import NO_EFFECT_ON_SCORES, RunKey, select_key_arguments
from msm_ab_tools.runs.identity.labels import label_runs
from msm_ab_tools.runs.listings.listing import ListedRun, Listing
from msm_ab_tools.runs.storage.record import FORMAT_VERSION, ModelInfo
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.runs.study_file import ARM_SECTIONS, Entry, StudyFile, list_stacks

_COMBINED_HASH = "format-1:"
"""This prefix marks format 1's hash, where a key would have the adapter's own."""
_COMMIT_LENGTH = 40

RETIRED_CODES = {
    "provenance-no-hash": "provenance-missing",
    "revision-unpinned": "provenance-missing",
    "known-size": "known-battery-differs",
    "known-wording": "known-battery-differs",
    "grid-incomplete": "known-battery-differs",
    "grid-field": "known-battery-differs",
    "grid-unbalanced": "known-battery-differs",
    "template-plain": "off-protocol",
    "bos-added": "template-note",
    "server-decides": "template-note",
    "reasoning-unswitched": "template-note",
    "template-unknown": "not-checked",
    "adapter-maybe-continued": "adapter-doubtful",
    "adapter-base-differs": "adapter-doubtful",
    "adapter-stage": "adapter-doubtful",
    "adapter-tied-output": "adapter-doubtful",
    "fast-path-unproven": "slow-path",
    "length-limit": "slow-path",
    "custom-forward": "slow-path",
    "answers-filtered": "answers-left-out",
    "study-unmatched": "study-unscored",
}
"""Today's code for each retired one that a release could store, in a record or an export."""


def upgrade_code(code: str) -> str:
    return RETIRED_CODES.get(code, code if code in CODES else "not-checked")


def upgrade_export(shared: Any) -> Any:
    """An export's study.json in today's format. Format 1 lacks some keys, and findings' fixes."""
    findings = [[upgrade_code(code), *texts, None][:3] for code, *texts in shared["findings"]]
    added = {"title": None, "question": None, "excluded": [], "first_ids": []}
    return added | shared | {"findings": findings}


def upgrade_record(stored: Any, arguments: Mapping[str, Any]) -> Any:
    """The record's JSON in today's format. `arguments` are the model_args that were logged."""
    if stored["format_version"] == 1:
        stored = _add_run_key(stored, arguments)
    if stored["format_version"] == 2:
        stored = stored | {"format_version": FORMAT_VERSION}
    findings = [item | {"code": upgrade_code(item["code"])} for item in stored["findings"]]
    return stored | {"findings": findings}


def _add_run_key(stored: Any, arguments: Mapping[str, Any]) -> Any:
    model, prompts = dict(stored["model"]), dict(stored["prompts"])
    weights, base, system = UNKNOWN, model.get("base_id"), prompts["system"]
    if base and model.get("weights_id"):
        is_on_hub = len(base) == _COMMIT_LENGTH
        weights = Weights(base, str(arguments.get("subfolder") or "") if is_on_hub else "")
        # Only `msmab run` hashed weights, and its only arms were personas.
        prompts["arm_name"] = system and system.removeprefix("You are ").removesuffix(".")
    if adapter := model.get("adapter"):
        model["adapters"] = [{"source": adapter}]
        if weights.is_known:
            weights = replace(weights, adapters=(_COMBINED_HASH + model["weights_id"],))
    key = RunKey(
        weights=weights,
        backend=model["backend"],
        precision=model.get("dtype"),
        arguments=select_key_arguments(arguments),
        template=prompts["template_sha256"],
        tokenizer=None,
        system=sha256(system) if system else None,
        frame=prompts.get("frame_sha256"),
    )
    return stored | {"format_version": 2, "model": model, "prompts": prompts, "key": asdict(key)}


def find_slot(stored: Any, key: RunKey, path: Path) -> Hashable:
    """The result's `Stored.slot`. Format 1 did not list the results that retraining replaced."""
    if model_and_adapter := stored["model"].get("subject_id"):
        # The file is OUTPUT/model/cell/results.json. Other output folders are other studies.
        return path.resolve().parent.parent, str(model_and_adapter), key.precision, key.arguments
    return None


def find_replaced(results: Sequence[Stored]) -> set[str]:
    """The ids of the results that others replaced before listings. They are given oldest first."""
    latest = {result.slot: result.key.weights for result in results}
    retrained = {r.id for r in results if r.slot and r.key.weights != latest[r.slot]}
    return retrained.union(*(result.record.replaces for result in results))


def complete_keys(results: Sequence[Stored], known: Sequence[RunKey] = ()) -> list[Stored]:
    """Fill in what old keys lack, from the other results and from the keys that are known.

    Of the known keys, the first counts: it is the nearest in time to the old results.
    """
    newer = [result for result in results if result.key.is_complete]
    candidates = {key.weights for key in (*known, *(result.key for result in newer))}
    results = [_identify_adapter(result, candidates) for result in results]
    newer_by_key = grouped(newer, lambda result: _make_incomplete(result.key))
    tokenizers = {_make_incomplete(key): key.tokenizer for key in known[::-1] if key.is_complete}
    tokenizers |= {
        old.key: new.key.tokenizer
        for old in results
        for new in newer_by_key.get(old.key, ())
        if old.id in new.record.continues
        or old.record.prompts.token_ids_sha256 == new.record.prompts.token_ids_sha256
    }
    end_tokens = {k.in_any_wording: k.end_tokens for k in known[::-1] if k.end_tokens is not None}

    def complete(result: Stored) -> Stored:
        if result.key.decoding and result.key.end_tokens is None:
            return result.with_key(end_tokens=end_tokens.get(result.key.in_any_wording))
        tokenizer = tokenizers.get(result.key)
        return result.with_key(tokenizer=tokenizer) if tokenizer else result

    return list(map(complete, results))


def _make_incomplete(key: RunKey) -> RunKey:
    return replace(key.in_any_wording, tokenizer=None)


def _identify_adapter(result: Stored, candidates: Iterable[Weights]) -> Stored:
    """Give the result the candidate weights that have its combined hash, if there are any."""
    stored = result.key.weights
    if "".join(stored.adapters).startswith(_COMBINED_HASH):
        for weights in candidates:
            if _with_combined_hash(weights, result.logged_arguments) == stored:
                return result.with_key(weights=weights)
    return result


def _with_combined_hash(weights: Weights, arguments: Mapping[str, Any]) -> Weights:
    adapter = "".join(weights.adapters)
    hashes = [None, adapter.removeprefix(DELTA)] if adapter.startswith(DELTA) else [adapter, None]
    hashed = {name: value for name, value in arguments.items() if name not in NO_EFFECT_ON_SCORES}
    combined = fingerprint([1, weights.base, *hashes, hashed])[:32]
    return replace(weights, adapters=(_COMBINED_HASH + combined,))


def list_results(results: Iterable[Stored]) -> Listing:
    """A listing of results under their own names. Weights that have no hash are left out."""
    by_run = {result.identity: result for result in results if result.key.weights.is_known}
    records = (result.record for result in by_run.values())
    return Listing([ListedRun(one.model, one.prompts.arm.name, one.key) for one in records])


@dataclass(frozen=True)
class _ManifestEntry(Entry):
    id: str = ""


@dataclass(frozen=True)
class _ManifestContents:
    models: list[_ManifestEntry]
    adapters: list[_ManifestEntry]
    references: list[_ManifestEntry]
    arms: list[tuple[str, str | None]]
    wordings: list[Wording] | None
    batteries: list[tuple[BatteryInfo, list[str]]] | None
    trial: str | None
    decoding: Decoding | None

    @property
    def stacks(self) -> list[tuple[_ManifestEntry, ...]]:
        return list_stacks(self.models, self.adapters, self.references)


@dataclass(frozen=True)
class _ManifestModel:
    entries: list[str]
    info: ModelInfo
    key: RunKey
    """It has no arm."""
    frames: dict[str, str | None]
    """By the hash of each arm, which is empty for the baseline."""
    gen_kwargs: tuple[tuple[str, str], ...] | None
    deleted: bool


@dataclass(frozen=True)
class _Manifest:
    study: str
    written: _ManifestContents
    """What the study file listed."""
    ran: _ManifestContents
    """What was run, under any flags."""
    models: list[_ManifestModel]


def upgrade_study(
    file: StudyFile, unlisted: Sequence[Stored], current: Sequence[Stored]
) -> Listing:
    """The listing of a study file that has none. `current` is what its folder stands for."""
    manifests = list(map(_read_manifest, sorted(file.output.glob("manifests/study-*.json"))))
    own = [one for one in manifests if one.study == file.path_from_output] or [
        one for one in manifests if not (file.output / one.study).exists() and _is_as_run(file, one)
    ]
    results = [*unlisted, *current]
    listed = _convert_manifest(file, own[0]) if own else _infer_listing(file, results)
    runs = [*listed.runs, *_list_runs_of_contrasts(file, listed.runs, current)]
    return replace(listed, runs=runs, study=file.path_from_output).placed(file.output, 0)


def _read_manifest(path: Path) -> _Manifest:
    with suppress(MsmAbError, AttributeError):
        content = read_json(path)
        content.pop("format_version", None)
        if content.pop("sha256", None) == fingerprint(content):
            return TypeAdapter(_Manifest).validate_python(content)
    fix = "Restore it, or delete it and run the study again. Nothing is scored twice."
    raise refusal("run-invalid", "the manifest is cut off or edited", path, fix=fix)


def _is_as_run(file: StudyFile, manifest: _Manifest) -> bool:
    def describe(stacks: Iterable[Sequence[Entry]]) -> list[object]:
        return [(entry.source, entry.name, entry.tags) for stack in stacks for entry in stack]

    then, today = manifest.written, _read_what_is_asked(file)
    return (
        describe(then.stacks) == describe(file.list_stacks())
        and dict(then.arms) == _read_arms(file, dict(then.arms))
        and today.wordings in (None, then.wordings)
        and today.batteries in (None, then.batteries)
    )


def _convert_manifest(file: StudyFile, manifest: _Manifest) -> Listing:
    ran, runs = manifest.ran, list[ListedRun]()
    by_entries = grouped(manifest.models, lambda model: tuple(model.entries))
    # A checkpoint that was deleted before the first manifest has no frames of its own.
    frames = {
        (model.key.template, model.key.tokenizer, system or None): frame
        for model in manifest.models
        for system, frame in model.frames.items()
    }
    for stack in ran.stacks:
        for model in by_entries.get(tuple(entry.id for entry in stack), ()):
            decoding = ran.decoding and replace(ran.decoding, other=model.gen_kwargs or ())
            key = replace(model.key, decoding=decoding)
            run = ListedRun(model.info, "", key, len(ran.batteries or ()), model.deleted)
            runs += _list_in_every_arm(run, stack, dict(ran.arms), frames)
    settings = file.settings_hash if _is_as_run(file, manifest) else None
    return Listing(
        runs, settings=settings, wordings=ran.wordings, batteries=ran.batteries, subset=ran.trial
    )


def _infer_listing(file: StudyFile, results: Sequence[Stored]) -> Listing:
    """Each entry stands for the last weights that were scored where it points."""
    results = [result for result in results if result.key.weights.is_known]
    arms = _read_arms(file, {r.record.prompts.arm.name: r.key.system for r in results})
    frames = {(r.key.template, r.key.tokenizer, r.key.system): r.key.frame for r in results}
    decodings = {
        result.key.without_arm: decoding
        for result in results
        if (decoding := result.key.decoding) and file.config.generate in (None, decoding.replies)
    }
    runs: list[ListedRun] = []
    settings: str | None = file.settings_hash
    for stack in file.list_stacks():
        if not (found := list(_find_at_place(file, stack, results))):
            settings = None  # The file has an entry that was never run.
        for same_tags in grouped(found, lambda run: frozenset(run.matched_tags.items())).values():
            for key, run in {run.key: run for run in same_tags}.items():
                if key.weights == same_tags[-1].key.weights:
                    answered = replace(run, key=replace(key, decoding=decodings.get(key)))
                    runs += _list_in_every_arm(answered, stack, arms, frames)
    return replace(_read_what_is_asked(file), runs=runs, settings=settings)


def _find_at_place(
    file: StudyFile, stack: Sequence[Entry], results: Iterable[Stored]
) -> Iterator[ListedRun]:
    """The models, in no arm, that were scored from the entries' sources and in their precision."""
    texts = "+".join(entry.source for entry in stack).split("+")
    # A source may be stored as a hub id, a full path, or the way from the output folder.
    spellings = (
        (text.removesuffix("@main"), str(full), relative_path(full, file.output))
        for text, full in zip(texts, map(file.full_path, texts), strict=True)
    )
    sources = re.compile(r"\+".join(f"({'|'.join(map(pattern_regex, s))})" for s in spellings))
    for result in results:
        run = ListedRun(result.record.model, "", result.key.without_arm)
        places = ("@".join(filter(None, place)) for place in run.model.places)
        has_revision = any(place.revision for place in run.model.places)
        ways = [places] if has_revision else [places, run.model.from_output]
        is_there = any(sources.fullmatch("+".join(way)) for way in ways)
        has_tags = run.matched_tags.keys() == set(tags_in("".join(texts)))
        if is_there and has_tags and stack[0].dtype in (None, "auto", run.key.precision):
            yield run


def _list_in_every_arm(
    run: ListedRun,
    stack: Sequence[Entry],
    arms: Mapping[str, str | None],
    frames: Mapping[Any, str | None],
) -> Iterator[ListedRun]:
    """The run under its entries' names. `frames` are by template, tokenizer and arm."""

    def tag(entry: Entry) -> dict[str, Tag]:
        matched = run.matched_tags.items()
        return {**entry.tags, **{k: tag for k, tag in matched if k in tags_in(entry.source)}}

    model = replace(run.model, name=stack[0].name, tags=tag(stack[0]))
    for adapter in stack[1:]:
        model = replace(model, adapter_name=adapter.name, adapter_tags=tag(adapter))
    for arm, system in arms.items():
        frame = frames.get((run.key.template, run.key.tokenizer, system))
        yield replace(run, model=model, arm=arm, key=replace(run.key, system=system, frame=frame))


def _list_runs_of_contrasts(
    file: StudyFile, listed: Sequence[ListedRun], current: Sequence[Stored]
) -> Iterator[ListedRun]:
    """A study also had the runs in its folder that it did not list, but that a contrast named."""
    names = [name for contrast in file.contrasts.values() for name in contrast.run_names]
    taken = {(alias, run.arm) for run in listed for alias in (*run.aliases, run.key.weights)}
    arms = {run.arm for run in listed}
    for labelled in label_runs(current) if listed else ():
        if any(labelled.is_called(name, with_arm=labelled.arm not in arms) for name in names):
            for run in list_results(labelled.results).runs:
                if taken.isdisjoint((alias, run.arm) for alias in (*run.aliases, run.key.weights)):
                    yield run


def _read_arms(file: StudyFile, stored: Mapping[str, str | None]) -> dict[str, str | None]:
    """Each arm's hash by its name. An arm whose file is not at hand has the one that is stored."""
    arms = {arm.name: arm.digest for arm in study_arms(file.config.personas)}
    for section in ARM_SECTIONS:
        for name in getattr(file.config, section):
            arms[name] = stored.get(name, "")
            with suppress(MsmAbError):
                arms[name] = file.arm(section, name).digest
    return arms


def _read_what_is_asked(file: StudyFile) -> Listing:
    """A listing with no runs. It has the file's wordings and batteries, if they are at hand."""
    wordings, batteries, subset = None, None, file.subset()
    with suppress(MsmAbError):
        wordings = file.wordings()
    # The published batteries are left out, so that reading results never waits for a download.
    if "published" not in (sources := file.battery_sources()):
        with suppress(MsmAbError):
            chosen = select_batteries(sources, file.config.only)
            batteries = [(one.info, [item.id for item in subset.of(one)]) for one in chosen]
    return Listing([], wordings=wordings, batteries=batteries, subset=subset.kind)
