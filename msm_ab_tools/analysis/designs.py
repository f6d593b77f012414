"""Which contrasts to compute: against a baseline, within arms or models, or by weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msm_ab_tools.analysis.conditions import Condition, find_condition
from msm_ab_tools.findings import listing, refusal
from msm_ab_tools.protocol import BASELINE_ARM


class Design(NamedTuple):
    kind: str
    weights: dict[Condition, float]

    @property
    def name(self) -> str:
        terms = sorted(self.weights.items(), key=lambda term: term[1] < 0)
        text = " ".join(
            f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}"
            f"{condition.label}"
            for condition, weight in terms
        )
        return text.removeprefix("+ ")


def against_baseline(conditions: Sequence[Condition], baseline: Condition) -> list[Design]:
    return [Design("baseline", {c: 1, baseline: -1}) for c in conditions if c is not baseline]


def by_weights(conditions: Sequence[Condition], weights: Mapping[str, float]) -> list[Design]:
    terms = {find_condition(conditions, label): weight for label, weight in weights.items()}
    if len(terms) < len(weights) or not all(1e-6 <= abs(w) <= 1e6 for w in terms.values()):
        raise refusal("bad-option", "each run needs one weight, of a size from 1e-6 to 1e6")
    return [Design("weights", terms)]


def within(conditions: Sequence[Condition], kind: str) -> list[Design]:
    if kind not in _IS_REFERENCE:
        raise refusal("bad-option", f"cannot compare within {kind!r}", fix="Use arm or model.")
    designs = []
    for condition in conditions:
        references = [other for other in conditions if _IS_REFERENCE[kind](other, condition)]
        if len(references) > 1:
            labels = listing([reference.label for reference in references])
            fix = "Give only the results files that you mean, or choose with --baseline."
            raise refusal("bad-option", f"{condition.label} could pair with {labels}", fix=fix)
        designs += [Design(kind, {condition: 1, reference: -1}) for reference in references]
    return designs


def unpaired(
    conditions: Sequence[Condition], chosen: Sequence[Design], kind: str | None
) -> list[Condition]:
    """The runs that a comparison within `kind`, or within both, would leave out unnoticed."""
    compared = {(design.kind, side) for design in chosen for side in design.weights}
    return [
        condition
        for condition in conditions
        if (kind != "model" and condition.is_adapter and ("arm", condition) not in compared)
        or (kind == "model" and condition.arm != BASELINE_ARM and (kind, condition) not in compared)
        or (kind is None and compared.isdisjoint({("arm", condition), ("model", condition)}))
    ]


def _is_base_of(base: Condition, adapter: Condition) -> bool:
    same_model = base.runs[0].model == adapter.runs[0].model
    return adapter.is_adapter and not base.is_adapter and same_model and base.arm == adapter.arm


def _is_baseline_arm_of(baseline: Condition, persona: Condition) -> bool:
    return baseline.name == persona.name and baseline.arm == BASELINE_ARM != persona.arm


_IS_REFERENCE: dict[str, Callable[[Condition, Condition], bool]] = {
    "arm": _is_base_of,
    "model": _is_baseline_arm_of,
}
