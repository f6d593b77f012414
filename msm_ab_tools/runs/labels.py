"""Short, unique labels for runs: `model@arm`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msm_ab_tools.files import sha256
from msm_ab_tools.protocol import arm_of
from msm_ab_tools.runs.record import Record


class Names(NamedTuple):
    label: str
    model: str
    adapter: str | None
    arm: str


def name_runs(records: Sequence[Record]) -> tuple[list[Names], list[str]]:
    """Names for runs given oldest first, and the labels that had to be numbered."""
    models = [record.model for record in records]
    short = shortest_endings(
        [model.source for model in models] + [model.adapter for model in models if model.adapter]
    )
    revisions = Counter(source for source, _ in {(m.source, m.revision) for m in models})
    model_names = [
        m.name
        or short[m.source] + (f":{m.revision}" if m.revision and revisions[m.source] > 1 else "")
        for m in models
    ]
    adapter_names = [m.adapter_name or (short[m.adapter] if m.adapter else None) for m in models]
    bases_of: dict[str | None, set[str]] = {}
    for adapter, model in zip(adapter_names, model_names, strict=True):
        bases_of.setdefault(adapter, set()).add(model)

    names = []
    for record, model, adapter in zip(records, model_names, adapter_names, strict=True):
        name = f"{model}+{adapter}" if adapter and len(bases_of[adapter]) > 1 else adapter or model
        arm = arm_name(record.prompts.system)
        names.append(Names(f"{name}@{arm}", model, adapter, arm))

    repeated = sorted(label for label, n in Counter(item.label for item in names).items() if n > 1)
    seen: Counter[str] = Counter()
    for index, item in enumerate(names):
        if item.label in repeated:
            seen[item.label] += 1
            names[index] = item._replace(label=f"{item.label}#{seen[item.label]}")
    return names, repeated


def arm_name(system: str | None) -> str:
    return arm_of(system) or f"system-{sha256(system or '')[:6]}"


def shortest_endings(paths: Iterable[str]) -> dict[str, str]:
    """For each path or hub id, its shortest ending that no other one has."""
    parts = {path: tuple(filter(None, re.split(r"[/\\]", path))) for path in set(paths)}
    endings = Counter(own[-n:] for own in set(parts.values()) for n in range(1, len(own) + 1))
    short = {}
    for path, own in parts.items():
        unique = (own[-n:] for n in range(1, len(own) + 1) if endings[own[-n:]] == 1)
        short[path] = "/".join(next(unique, own)) or path
    return short
