"""Removing private details from an export. Only the fields listed here are exported."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.core.naming import fill_placeholders, format_tags
from msm_ab_tools.core.redaction import hash_if_private, hash_private_arguments
from msm_ab_tools.runs.identity.identity import infer_training_run_and_step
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
# Findings with these codes keep their messages in an export, since those quote only items, prompts
# and tags, and never a private path.
_QUOTABLE_CODES = {
    *("item-quality", "known-battery-differs", "provenance-missing", "bundled-items"),
    *("template-own-text", "template-date", "template-always-reasons", "template-note"),
    *("off-protocol", "runs-excluded"),
}
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)*")  # gpt2 and lab/model, but not /home/ada
_COMMIT_LENGTH = 40
_WORD = re.compile(r"[^\W_]+")
# This matches one folder or file name in a path. Besides slashes, it stops at the + between stacked
# adapters, and at the braces of a placeholder such as {seed}.
_NAME_IN_PATH = re.compile(r"[^/\\+{}]+")


def remove_paths_from_finding(item: Finding) -> Finding:
    """Drop the finding's file, and replace a message that may name a path with a generic one."""
    if item.code in _QUOTABLE_CODES:
        return replace(item, path=None, line=None)
    return finding(item.code, CODES[item.code].meaning, severity=item.severity)


class ExportRedactor:
    """Copies records and contrasts for an export, without private paths or arguments.

    Words in the runs' labels count as public, since every table shows them.
    """

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        shown = " ".join(
            f"{run.label} {run.model} {run.family} {fill_placeholders(run.family, run.tags)} "
            f"{format_tags(run.tags)}"
            for run in runs
        )
        self._shown_words = set(_WORD.findall(shown))
        self._numbers: dict[str, int] = {}

    def redact_record(self, record: Record) -> Record:
        return _copy_listed_fields(
            record,
            _RECORD_FIELDS,
            model=self._redact_model_info(record.model),
            prompts=_copy_listed_fields(record.prompts, _PROMPT_FIELDS, template_source=""),
            findings=list(map(remove_paths_from_finding, record.findings)),
            key=_redact_run_key(record.key),
        )

    def redact_contrast(self, contrast: ContrastSpec) -> dict[str, Any]:
        """Return a contrast for export, with each glob that selects runs replaced by their names.

        A glob may hold a private path.
        """
        for name in filter(self.is_private_path, [*contrast.run_names, *contrast.only]):
            message = f"a contrast names {name}, which is the label of no run or battery"
            raise refusal("bad-option", message, fix="Use a label that `msmab summarize` shows.")
        groups = {
            name: self._list_matching_run_names(glob) for name, glob in contrast.groups.items()
        }
        return contrast.model_copy(update={"groups": groups}).dump_non_defaults()

    def is_private_path(self, text: str) -> bool:
        return bool(re.search(r"[/\\]", text)) and not self._appears_in_run_labels(text)

    def _list_matching_run_names(self, glob: Any) -> list[str]:
        runs = (run for run in self._runs if run.name_parts.matches(glob, run.record.model.adapter))
        return sorted({run.name for run in runs})

    def _redact_model_info(self, model: ModelInfo) -> ModelInfo:
        adapters = tuple(
            AdapterInfo(**self._redact_source_and_revision(one, one.commit), commit=one.commit)
            for one in model.adapters
        )
        return _copy_listed_fields(
            model,
            _MODEL_FIELDS,
            **self._redact_source_and_revision(model, model.base_id),
            adapters=adapters,
            pattern=self._anonymize_path(model.pattern),
            adapter_pattern=self._anonymize_path(model.adapter_pattern),
            served_model=model.served_model and hash_if_private(model.served_model),
            from_output=tuple(map(self._anonymize_path, model.from_output)),
        )

    def _redact_source_and_revision(
        self, place: ModelInfo | AdapterInfo, commit: str | None
    ) -> dict[str, Any]:
        """Keep a hub id or an API model's name as it is, and anonymize any other path.

        A source counts as a hub id if it has a commit, and as an API model if it has no slash.
        """
        is_on_hub = len(commit or "") == _COMMIT_LENGTH
        is_public = _HUB_ID.fullmatch(place.source) and (is_on_hub or "/" not in place.source)
        return {
            name: getattr(place, name) if is_public else self._anonymize_path(getattr(place, name))
            for name in ("source", "revision")
        }

    def _anonymize_path(self, path: str | None) -> str | None:
        return path and _NAME_IN_PATH.sub(lambda found: self._anonymize_folder_name(found[0]), path)

    def _anonymize_folder_name(self, name: str) -> str:
        """Replace a private folder name with folder1, folder2 and so on.

        Equal names get equal numbers, so that runs are told apart as they were before.
        """
        # A name like checkpoint-20 is kept, or one training's checkpoints would be pooled as seeds.
        if self._appears_in_run_labels(name) or any(infer_training_run_and_step(None, {}, name)):
            return name
        return f"folder{self._numbers.setdefault(name, len(self._numbers) + 1)}"

    def _appears_in_run_labels(self, text: str) -> bool:
        return self._shown_words.issuperset(_WORD.findall(text))


def _redact_run_key(key: RunKey) -> RunKey:
    """Hash the private arguments in a run key. Dropping them could merge two different runs."""
    decoding = key.decoding and replace(
        key.decoding, other=hash_private_arguments(key.decoding.other)
    )
    return replace(key, arguments=hash_private_arguments(key.arguments), decoding=decoding)


def _copy_listed_fields(value: T, fields: Iterable[str], **others: Any) -> T:
    """Copy only the named fields of a dataclass, so that a new field is never exported unseen."""
    return type(value)(**{name: getattr(value, name) for name in fields}, **others)
