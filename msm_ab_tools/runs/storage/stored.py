"""One battery's stored result, before its samples are read."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msm_ab_tools.runs.identity.identity import RunIdentity, split_into_model_and_adapters
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.samples import Sample


@dataclass(frozen=True, eq=False, repr=False)
class StoredResult:
    """One battery's scores or replies in one wording, with what the harness logged about them."""

    id: str
    """A hash that identifies the result. It is the same in every copy of the results file."""
    record: Record
    date: float
    path: Path | None = None
    """The results file. None for scores that are only in memory, which have `samples`."""
    samples: Sequence[Sample] | None = None
    task: str = ""
    logged_system: object = None
    logged_p_keyed: object = None
    logged_arguments: Mapping[str, Any] = field(default_factory=dict)
    replacement_key: Hashable = None
    """Set only in record format 1. Among results with equal values, the newest weights count."""
    whole: "StoredResult | None" = None
    """The result as it is on disk, if this one is cut down to fewer scenarios."""
    unpack_samples: Callable[[], Sequence[Sample]] | None = None
    """Loads the samples of a result in an export, whose `path` points into the zip file."""
    is_peer: bool = False

    @property
    def key(self) -> RunKey:
        return self.record.key

    @cached_property
    def identity(self) -> RunIdentity:
        parts = split_into_model_and_adapters(self.record.model, self.key.weights, self.is_peer)
        return RunIdentity(parts, self.key.in_any_wording)

    @cached_property
    def scenario_ids(self) -> frozenset[str]:
        return frozenset(self.record.prompts.scenario_ids)

    def replace_run_key_fields(self, **parts: Any) -> "StoredResult":
        return replace(self, record=replace(self.record, key=replace(self.key, **parts)))

    def restrict_to_scenarios(self, ids: Collection[str], subset: str | None) -> "StoredResult":
        """The result as if only those scenarios had been scored, with no hash of its tokens."""
        kept = [name for name in self.record.prompts.scenario_ids if name in ids]
        prompts = replace(
            self.record.prompts, scenario_ids=kept, subset=subset, token_ids_sha256=""
        )
        record = replace(self.record, prompts=prompts)
        return replace(self, record=record, logged_p_keyed=None, whole=self)


def sort_oldest_first(results: Sequence[StoredResult]) -> list[StoredResult]:
    return sorted(results, key=lambda result: (result.date, result.id, str(result.path)))
