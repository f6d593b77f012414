"""Upgrading what older releases stored, as it is read. No other module knows the old formats.

The record's format 3 is format 4 without the end tokens of replies, and format 2 also lacks
conversations. Format 1 has no run key. It does not name the tokenizer, and has one hash for an
adapter together with its base model and arguments. So an old key is incomplete until a newer
result, or a model at hand, shows what it lacks.

Before listings, each result named those that it replaced. A study file had one manifest, which
every run wrote anew, and before that it had nothing.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain, product, repeat
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.battery.select import choose_sources_for_study, select_batteries
from msm_ab_tools.core.arm import list_study_arms
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import MsmAbError, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.hashing import fingerprint, sha256
from msm_ab_tools.core.naming import Tag, convert_pattern_to_regex, list_placeholders
from msm_ab_tools.core.weights import DELTA, UNKNOWN, Weights
from msm_ab_tools.io.files import make_absolute_path, make_relative_path, read_json
from msm_ab_tools.runs.identity.identity import ModelComponent
from msm_ab_tools.runs.identity.key import (
    NO_EFFECT_ON_SCORES,
    RunKey,
    select_score_affecting_arguments,
)
from msm_ab_tools.runs.identity.labels import label_runs
from msm_ab_tools.runs.listings.listing import LISTING_FORMAT, ListedRun, Listing
from msm_ab_tools.runs.storage.record import FORMAT_VERSION
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.study_file import ARM_SECTIONS, ENTRY_SECTIONS, StudyFile, StudyFileEntry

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


def upgrade_finding_code(code: str) -> str:
    return RETIRED_CODES.get(code, code if code in CODES else "not-checked")


def upgrade_export(shared: Any) -> Any:
    """An export's study.json in today's format. Format 1 lacks some keys, and findings' fixes."""
    findings = [
        [upgrade_finding_code(code), *texts, None][:3] for code, *texts in shared["findings"]
    ]
    added: Any = {"title": None, "question": None, "excluded": [], "first_ids": []}
    return added | shared | {"findings": findings}


def upgrade_record(stored: Any, arguments: Mapping[str, Any]) -> Any:
    """The record's JSON in today's format. `arguments` are the model_args that were logged."""
    if stored["format_version"] == 1:
        stored = _add_run_key(stored, arguments)
    if stored["format_version"] in (1, 2, 3):
        stored = stored | {"format_version": FORMAT_VERSION}
    findings = [item | {"code": upgrade_finding_code(item["code"])} for item in stored["findings"]]
    return stored | {"findings": findings}


def _add_run_key(stored: Any, arguments: Mapping[str, Any]) -> Any:
    model, prompts = dict(stored["model"]), dict(stored["prompts"])
    weights, base, system = UNKNOWN, model.get("base_id"), prompts["system"]
    if base and model.get("weights_id"):
        is_on_hub = len(base) == _COMMIT_LENGTH
        weights = Weights(base, str(arguments.get("subfolder") or "") if is_on_hub else "")
        # A format 1 record with hashed weights came from `msmab run`, whose only system prompts
        # were then "You are X.", so X is the arm's name.
        prompts["arm_name"] = system and system.removeprefix("You are ").removesuffix(".")
    if adapter := model.get("adapter"):
        model["adapters"] = [{"source": adapter}]
        if weights.is_known:
            weights = replace(weights, adapters=(_COMBINED_HASH + model["weights_id"],))
    key = RunKey(
        weights=weights,
        backend=model["backend"],
        precision=model.get("dtype"),
        arguments=select_score_affecting_arguments(arguments),
        template=prompts["template_sha256"],
        tokenizer=None,
        system=sha256(system) if system else None,
        frame=prompts.get("frame_sha256"),
    )
    return stored | {"model": model, "prompts": prompts, "key": asdict(key)}


def find_format_1_replacement_key(stored: Any, key: RunKey, path: Path) -> Hashable:
    """For the oldest record format, return an id that stays the same when a model is retrained.

    Format 1 did not list the results that retraining replaced, so this id is used to find them.
    Records in later formats give None.
    """
    if model_and_adapter := stored["model"].get("subject_id"):
        # The output folder is part of the key, so that retraining in one study replaces nothing in
        # another.
        return path.resolve().parent.parent, str(model_and_adapter), key.precision, key.arguments
    return None


def find_replaced_result_ids(results: Sequence[StoredResult]) -> set[str]:
    """The ids of the results that were replaced under releases that had no listings.

    `results` must be sorted oldest first.
    """
    latest = {result.replacement_key: result.key.weights for result in results}
    retrained = {
        r.id for r in results if r.replacement_key and r.key.weights != latest[r.replacement_key]
    }
    return retrained.union(*(result.record.replaces for result in results))


def complete_old_run_keys(
    results: Sequence[StoredResult], known: Sequence[RunKey] = ()
) -> list[StoredResult]:
    """Fill in the tokenizer, adapter hash and end tokens that older releases' run keys lack.

    They are taken from newer results and from the `known` run keys. If several known keys fit, the
    first is used, since it is the nearest in time to the old results.
    """
    newer = [result for result in results if result.key.has_tokenizer_hash]
    candidates = {key.weights for key in (*known, *(result.key for result in newer))}
    results = [_recover_adapter_hash(result, candidates) for result in results]
    newer_by_key = group_by(newer, lambda result: _drop_tokenizer_and_wording(result.key))
    tokenizers = {
        _drop_tokenizer_and_wording(key): key.tokenizer
        for key in known[::-1]
        if key.has_tokenizer_hash
    }
    tokenizers |= {
        old.key: new.key.tokenizer
        for old in results
        for new in newer_by_key.get(old.key, ())
        if old.id in new.record.continues
        or old.record.prompts.token_ids_sha256 == new.record.prompts.token_ids_sha256
    }
    end_tokens = {k.in_any_wording: k.end_tokens for k in known[::-1] if k.end_tokens is not None}

    def fill_in_tokenizer_or_end_tokens(result: StoredResult) -> StoredResult:
        if result.key.decoding and result.key.end_tokens is None:
            return result.replace_run_key_fields(
                end_tokens=end_tokens.get(result.key.in_any_wording)
            )
        tokenizer = tokenizers.get(result.key)
        return result.replace_run_key_fields(tokenizer=tokenizer) if tokenizer else result

    return list(map(fill_in_tokenizer_or_end_tokens, results))


def _drop_tokenizer_and_wording(key: RunKey) -> RunKey:
    return replace(key.in_any_wording, tokenizer=None)


def _recover_adapter_hash(result: StoredResult, candidates: Iterable[Weights]) -> StoredResult:
    """Replace a format 1 result's joint hash of base and adapter with the matching weights.

    The result is returned as it is if no candidate has that hash.
    """
    stored = result.key.weights
    if "".join(stored.adapters).startswith(_COMBINED_HASH):
        for weights in candidates:
            if _convert_to_format_1_weights(weights, result.logged_arguments) == stored:
                return result.replace_run_key_fields(weights=weights)
    return result


def _convert_to_format_1_weights(weights: Weights, arguments: Mapping[str, Any]) -> Weights:
    adapter = "".join(weights.adapters)
    hashes = [None, adapter.removeprefix(DELTA)] if adapter.startswith(DELTA) else [adapter, None]
    hashed = {name: value for name, value in arguments.items() if name not in NO_EFFECT_ON_SCORES}
    combined = fingerprint([1, weights.base, *hashes, hashed])[:32]
    return replace(weights, adapters=(_COMBINED_HASH + combined,))


def make_listing_from_results(results: Iterable[StoredResult]) -> Listing:
    """A listing of results under their own names. Weights that have no hash are left out."""
    by_run = {result.identity: result for result in results if result.key.weights.is_known}
    records = (result.record for result in by_run.values())
    return Listing([ListedRun(one.model, one.prompts.arm.name, one.key) for one in records])


def reconstruct_study_listing(
    file: StudyFile, unlisted: Sequence[StoredResult], current: Sequence[StoredResult]
) -> Listing:
    """Build a listing for a study file that was last run by a release without listings.

    `current` holds the results in its output folder that nothing has replaced.
    """
    results = [result for result in (*unlisted, *current) if result.key.weights.is_known]
    manifests = list(map(_read_manifest, sorted(file.output.glob("manifests/study-*.json"))))
    own = [one for one in manifests if one["study"] == file.path_from_output] or [
        one
        for one in manifests
        if not (file.output / one["study"]).exists()
        and _study_file_matches_manifest(file, one["written"])
    ]
    if own:
        ran = own[0]["ran"]
        listed, arms, models = (
            _parse_manifest_section_as_listing(ran),
            dict(ran["arms"]),
            list(_parse_manifest_models(own[0])),
        )
        is_as_run = _study_file_matches_manifest(file, own[0]["written"])
    else:
        arms = _read_arm_hashes(file, {r.record.prompts.arm.name: r.key.system for r in results})
        # If an older release ran another study file into this folder, results are matched only by
        # path and not by name, since that study may use the same names.
        by_stack = list(
            _infer_models_from_results(file, results, by_name=() if manifests else {*unlisted})
        )
        listed = _read_requested_wordings_and_batteries(
            file, [result.record.battery for result in results]
        )
        models = list(chain(*by_stack))
        is_as_run = all(by_stack)
    frames = {(r.key.template, r.key.tokenizer, r.key.system): r.key.frame for r in results}
    runs = []
    for model, (arm, system) in product(models, arms.items()):
        frame = frames.get((model.key.template, model.key.tokenizer, system))
        runs.append(replace(model, arm=arm, key=replace(model.key, system=system, frame=frame)))
    runs += list(_find_unlisted_runs_named_in_contrasts(file, runs, current))
    settings = file.settings_hash if is_as_run else None
    listed = replace(listed, runs=runs, study=file.path_from_output, settings=settings)
    return listed.assign_file_path(file.output, 0)


def _read_manifest(path: Path) -> Any:
    """Read a manifest, which older releases wrote in place of a listing, and check its hash.

    Its key `written` holds what the study file asked for. Its key `ran` holds what was really run,
    after command-line flags were applied.
    """
    with suppress(MsmAbError, AttributeError):
        content = read_json(path)
        content.pop("format_version", None)
        if content.pop("sha256", None) == fingerprint(content):
            return content
    fix = "Restore it, or delete it and run the study again. Nothing is scored twice."
    raise refusal("run-invalid", "the manifest is cut off or edited", path, fix=fix)


def _parse_manifest_section_as_listing(contents: Any) -> Listing:
    return LISTING_FORMAT.validate_python(contents | {"runs": [], "subset": contents["trial"]})


def _parse_manifest_entries(contents: Any) -> list[tuple[str, StudyFileEntry]]:
    """Return the id and entry of each model, adapter and API model in an old-style listing."""
    return [
        (one["id"], StudyFileEntry(one["source"], one["name"], one["tags"], one["models"]))
        for section in ENTRY_SECTIONS
        for one in contents[section]
    ]


def _study_file_matches_manifest(file: StudyFile, written: Any) -> bool:
    then, arms = _parse_manifest_section_as_listing(written), dict(written["arms"])
    today = _read_requested_wordings_and_batteries(
        file, [battery for battery, _ in then.batteries or ()]
    )
    return (
        [entry for _, entry in _parse_manifest_entries(written)]
        == file.list_entries(*ENTRY_SECTIONS)
        and arms == _read_arm_hashes(file, arms)
        and today.wordings in (None, then.wordings)
        and today.batteries in (None, then.batteries)
    )


def _parse_manifest_models(manifest: Any) -> Iterator[ListedRun]:
    """Yield a run for each model or adapter that an old-style listing says was last scored.

    Its arm is left blank for the caller to fill in.
    """
    ran, run_format = manifest["ran"], TypeAdapter(ListedRun)
    entries = _parse_manifest_entries(ran)
    for model in manifest["models"]:
        decoding = ran["decoding"] and ran["decoding"] | {"other": model["gen_kwargs"] or ()}
        run = {
            "model": model["info"],
            "arm": "",
            "key": model["key"] | {"decoding": decoding},
            "result_count": len(ran["batteries"] or ()),
            "is_deleted": model["deleted"],
        }
        levels = ([entry for own, entry in entries if own == one] for one in model["entries"])
        for stack in product(*levels):
            if stack[-1].applies_to_model(stack[0]):
                yield _apply_entry_names_and_tags(stack, run_format.validate_python(run))


def _infer_models_from_results(
    file: StudyFile, results: Sequence[StoredResult], by_name: Collection[StoredResult]
) -> Iterator[list[ListedRun]]:
    """For each study file entry, find the weights last scored from its path or under its name."""
    decodings = {
        result.key.without_arm: decoding
        for result in results
        if (decoding := result.key.decoding) and file.config.generate in (None, decoding.replies)
    }
    pairs = product(file.list_entries("models"), file.list_entries("adapters"))
    for stack in (
        *([entry] for entry in file.list_entries("models", "references")),
        *([model, adapter] for model, adapter in pairs if adapter.applies_to_model(model)),
    ):
        found = _find_runs_matching_entries(file, stack, results, ())
        found = found or _find_runs_matching_entries(file, stack, results, by_name)
        latest = {frozenset(run.tags_from_path_pattern.items()): run.key.weights for run in found}
        yield [
            _apply_entry_names_and_tags(
                stack, replace(run, key=replace(run.key, decoding=decodings.get(run.key)))
            )
            for run in {
                (run.key, *run.tags_from_path_pattern.items()): run for run in found
            }.values()
            if run.key.weights == latest[frozenset(run.tags_from_path_pattern.items())]
        ]


def _find_runs_matching_entries(
    file: StudyFile,
    stack: Sequence[StudyFileEntry],
    results: Sequence[StoredResult],
    by_name: Collection[StoredResult],
) -> list[ListedRun]:
    """Find the stored runs of one study file model, or of one model and adapter.

    A run must match in source (or in name, if it is in `by_name`) and in dtype. Its arm is left
    blank for the caller to fill in.
    """

    def make_source_regex(text: str) -> str:
        """A regex for the source as a hub id, a full path, or a path from the output folder."""
        full = make_absolute_path(text, file.yaml.path.parent)
        spellings = text.removesuffix("@main"), str(full), make_relative_path(full, file.output)
        return f"({'|'.join(map(convert_pattern_to_regex, spellings))})"

    def entry_matches_stored_model_or_adapter(
        entry: StudyFileEntry, part: ModelComponent, may_use_name: bool
    ) -> bool:
        ways = [["@".join(filter(None, place)) for place in part.locations]]
        if not any(place.revision for place in part.locations):
            ways.append(list(part.from_output))
        is_there = any(re.fullmatch(sources[entry.source], "+".join(way)) for way in ways)
        is_named_so = may_use_name and entry.name and entry.name == part.naming.name
        has_tags = {*list_placeholders(entry.source)} == {
            *list_placeholders(part.naming.pattern or "")
        }
        return has_tags and bool(is_there or is_named_so)

    sources = {
        one.source: r"\+".join(map(make_source_regex, one.source.split("+"))) for one in stack
    }
    return [
        ListedRun(result.record.model, "", result.key.without_arm)
        for result in results
        if len(result.identity.parts) == len(stack)
        and stack[0].dtype in (None, "auto", result.key.precision)
        and all(
            map(
                entry_matches_stored_model_or_adapter,
                stack,
                result.identity.parts,
                repeat(result in by_name),
            )
        )
    ]


def _apply_entry_names_and_tags(stack: Sequence[StudyFileEntry], run: ListedRun) -> ListedRun:
    def collect_entry_tags(entry: StudyFileEntry) -> dict[str, Tag]:
        matched = run.tags_from_path_pattern.items()
        return {
            **entry.tags,
            **{k: tag for k, tag in matched if k in list_placeholders(entry.source)},
        }

    model = replace(run.model, name=stack[0].name, tags=collect_entry_tags(stack[0]))
    for adapter in stack[1:]:
        model = replace(model, adapter_name=adapter.name, adapter_tags=collect_entry_tags(adapter))
    return replace(run, model=model)


def _find_unlisted_runs_named_in_contrasts(
    file: StudyFile, listed: Sequence[ListedRun], current: Sequence[StoredResult]
) -> Iterator[ListedRun]:
    """Yield the folder's runs that the study file does not list, but that a contrast names.

    Older releases counted these as part of the study.
    """
    names = {name for contrast in file.config.contrasts.values() for name in contrast.run_names}
    taken = {(alias, run.arm) for run in listed for alias in (*run.recipe_aliases, run.key.weights)}
    arms = {run.arm for run in listed}
    for one in label_runs(current) if listed else ():
        endings = [f"@{one.arm}", ""] if one.arm in arms else [f"@{one.arm}"]
        if any(name + ending in names for name in one.names_a_user_may_type for ending in endings):
            for run in make_listing_from_results(one.results).runs:
                if taken.isdisjoint(
                    (alias, run.arm) for alias in (*run.recipe_aliases, run.key.weights)
                ):
                    yield run


def _read_arm_hashes(file: StudyFile, stored: Mapping[str, str | None]) -> dict[str, str | None]:
    """Map each arm's name to its hash. If an arm's file is missing, the stored hash is used."""
    arms = {arm.name: arm.digest for arm in list_study_arms(file.config.personas)}
    for section in ARM_SECTIONS:
        for name in getattr(file.config, section):
            arms[name] = stored.get(name, "")
            with suppress(MsmAbError):
                arms[name] = file.read_arm(section, name).digest
    return arms


def _read_requested_wordings_and_batteries(
    file: StudyFile, stored: Sequence[BatteryInfo]
) -> Listing:
    """Make a listing that holds the study file's wordings and batteries, and no runs.

    Wordings or batteries that cannot be read are left as None.
    """
    wordings, batteries, subset = None, None, file.read_scenario_subset()
    with suppress(MsmAbError):
        wordings = file.read_wordings()
    # The published batteries are left out, so that reading results never waits for a download.
    if "published" not in (sources := file.find_batteries()):
        with suppress(MsmAbError):
            sources, _ = choose_sources_for_study(sources, stored)
            chosen = select_batteries(sources, file.config.only)
            batteries = [
                (one.info, [item.id for item in subset.choose_scenarios(one)]) for one in chosen
            ]
    return Listing([], wordings=wordings, batteries=batteries, subset=subset.kind)
