"""What an export may hold of a study. Whatever is not listed here stays on the author's machine."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.core.naming import fill_placeholders, format_tags
from msm_ab_tools.core.redaction import hash_if_private, hash_private_arguments
from msm_ab_tools.runs.identity.identity import find_trainings
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.run import Run
from msm_ab_tools.runs.storage.record import AdapterInfo, ModelInfo, Record

T = TypeVar("T")

_RECORD_FIELDS = ("battery", "versions", "verification")
_MODEL_FIELDS = (
    *("name", "adapter_name", "tags", "adapter_tags", "base_id", "backend"),
    *("dtype", "softmax_dtype", "quantization", "strategy", "kernels", "coarse_products"),
    "server",
)
_PROMPT_FIELDS = (
    *("arm_name", "system", "turns", "scenario_ids", "subset"),
    *("template_sha256", "token_ids_sha256", "frame_sha256"),
)
# The messages of these findings quote only items, prompts and tags.
_QUOTABLE_CODES = {
    *("item-quality", "known-battery-differs", "provenance-missing", "bundled-items"),
    *("template-own-text", "template-date", "template-always-reasons", "template-note"),
    *("off-protocol", "runs-excluded"),
}
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)*")  # gpt2 and lab/model, but not /home/ada
_COMMIT_LENGTH = 40
_WORD = re.compile(r"[^\W_]+")
# A stack has + between its paths, and a pattern has braces around its tags.
_NAME_IN_PATH = re.compile(r"[^/\\+{}]+")


def select_finding(item: Finding) -> Finding:
    """Any other message may name a path, so what its code means stands in its place."""
    if item.code in _QUOTABLE_CODES:
        return replace(item, path=None, line=None)
    return finding(item.code, CODES[item.code].meaning, severity=item.severity)


class Selector:
    """Copies what is harmless. The runs' labels are, since every table shows them."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        shown = " ".join(
            f"{run.label} {run.model} {run.family} {fill_placeholders(run.family, run.tags)} "
            f"{format_tags(run.tags)}"
            for run in runs
        )
        self._shown_words = set(_WORD.findall(shown))
        self._numbers: dict[str, int] = {}

    def select_record(self, record: Record) -> Record:
        return _copy(
            record,
            _RECORD_FIELDS,
            model=self._select_model(record.model),
            prompts=_copy(record.prompts, _PROMPT_FIELDS, template_source=""),
            findings=list(map(select_finding, record.findings)),
            key=_select_key(record.key),
        )

    def select_contrast(self, contrast: ContrastSpec) -> dict[str, Any]:
        """A group's glob may be a path, so the names of its members stand in its place."""
        for name in filter(self.is_unknown_path, [*contrast.run_names, *contrast.only]):
            message = f"a contrast names {name}, which is the label of no run or battery"
            raise refusal("bad-option", message, fix="Use a label that `msmab summarize` shows.")
        groups = {name: self._find_members(glob) for name, glob in contrast.groups.items()}
        return contrast.model_copy(update={"groups": groups}).dump_non_defaults()

    def is_unknown_path(self, text: str) -> bool:
        return bool(re.search(r"[/\\]", text)) and not self._is_shown(text)

    def _find_members(self, glob: Any) -> list[str]:
        runs = (run for run in self._runs if run.name_parts.matches(glob, run.record.model.adapter))
        return sorted({run.name for run in runs})

    def _select_model(self, model: ModelInfo) -> ModelInfo:
        adapters = tuple(
            AdapterInfo(**self._select_place(one, one.commit), commit=one.commit)
            for one in model.adapters
        )
        return _copy(
            model,
            _MODEL_FIELDS,
            **self._select_place(model, model.base_id),
            adapters=adapters,
            pattern=self._select_path(model.pattern),
            adapter_pattern=self._select_path(model.adapter_pattern),
            served_model=model.served_model and hash_if_private(model.served_model),
            from_output=tuple(map(self._select_path, model.from_output)),
        )

    def _select_place(self, place: ModelInfo | AdapterInfo, commit: str | None) -> dict[str, Any]:
        """A commit shows that a source is on the hub. A bare name is what an API calls a model."""
        is_on_hub = len(commit or "") == _COMMIT_LENGTH
        is_public = _HUB_ID.fullmatch(place.source) and (is_on_hub or "/" not in place.source)
        return {
            name: getattr(place, name) if is_public else self._select_path(getattr(place, name))
            for name in ("source", "revision")
        }

    def _select_path(self, path: str | None) -> str | None:
        return path and _NAME_IN_PATH.sub(lambda found: self._select_folder(found[0]), path)

    def _select_folder(self, name: str) -> str:
        """Equal folders get equal numbers, so that labels come out as they did."""
        # A Trainer's checkpoint-20 keeps checkpoints of one training from being pooled as seeds.
        if self._is_shown(name) or any(find_trainings(None, {}, name)):
            return name
        return f"folder{self._numbers.setdefault(name, len(self._numbers) + 1)}"

    def _is_shown(self, text: str) -> bool:
        return self._shown_words.issuperset(_WORD.findall(text))


def _select_key(key: RunKey) -> RunKey:
    """The rest of a key is hashes. No part may be left out, or two runs would become one."""
    decoding = key.decoding and replace(
        key.decoding, other=hash_private_arguments(key.decoding.other)
    )
    return replace(key, arguments=hash_private_arguments(key.arguments), decoding=decoding)


def _copy(value: T, fields: Iterable[str], **others: Any) -> T:
    """A copy of a dataclass with only those fields. A field that is added later stays out."""
    return type(value)(**{name: getattr(value, name) for name in fields}, **others)
