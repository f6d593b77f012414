"""Old formats of the record, which only this module knows. They are upgraded on reading.

Format 2 is format 3 without conversations. Format 1 has no run key. It does not name the tokenizer,
and has one hash for an adapter together with its base model and arguments. So its key is incomplete
until a newer result, or a model at hand, shows what those are.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.hashing import fingerprint, sha256
from msm_ab_tools.core.weights import DELTA, UNKNOWN, Weights
from msm_ab_tools.runs.identity.key import NO_EFFECT_ON_SCORES, RunKey, select_key_arguments
from msm_ab_tools.runs.storage.record import FORMAT_VERSION
from msm_ab_tools.runs.storage.stored import Stored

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


def make_incomplete(key: RunKey) -> RunKey:
    """The key that an old result of the same run has. Only its token ids show that it fits."""
    return replace(key, tokenizer=None)


def is_complete(key: RunKey) -> bool:
    """False if the key lacks the tokenizer. Its adapter's hash may then vary with the precision."""
    return bool(key.tokenizer)


def complete_keys(results: Sequence[Stored], known_weights: Iterable[Weights] = ()) -> list[Stored]:
    """Fill in incomplete keys, from the other results and from `known_weights`."""
    newer = [result for result in results if is_complete(result.key)]
    candidates = {*known_weights, *(result.key.weights for result in newer)}
    results = [_identify_adapter(result, candidates) for result in results]
    newer_by_key = grouped(newer, lambda result: make_incomplete(result.key.in_any_wording))
    tokenizers = {
        old.key: new.key.tokenizer
        for old in results
        for new in newer_by_key.get(old.key, ())
        if old.id in new.record.continues
        or old.record.prompts.token_ids_sha256 == new.record.prompts.token_ids_sha256
    }
    return [
        result.with_key(tokenizer=tokenizers[result.key]) if result.key in tokenizers else result
        for result in results
    ]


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
