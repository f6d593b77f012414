"""Which contrasts to compute: against a reference, of a name-swapped pair, or by weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from msm_ab_tools.analysis.conditions import (
    Condition,
    find_conditions_by_label,
    find_conditions_by_name,
    find_shared_tags,
)
from msm_ab_tools.analysis.display import RunTitle
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.naming import is_training_progress_tag
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.runs.identity.key import find_differing_settings
from msm_ab_tools.runs.titles import DisplayTitles

WAYS_TO_PAIR = {"baseline", "within", "weights", "control", "name_swap"}

# The four weights of a name swap are for the first adapter under the first persona and under the
# second, and then for the second adapter under each.
_SWAP_WEIGHTS = {"value": (0.5, -0.5, -0.5, 0.5), "name": (0.5, -0.5, 0.5, -0.5)}


@dataclass(frozen=True)
class Design:
    """A contrast's definition: a weight for each compared run or pool of seeds, on no
    particular battery.
    """

    kind: str
    weights: dict[Condition, float]

    @cached_property
    def run_and_reference(self) -> list[Condition]:
        """The run and its reference. It is empty unless the contrast is one minus the other."""
        is_pair = sorted(self.weights.values()) == [-1, 1]
        return sorted(self.weights, key=self.weights.__getitem__, reverse=True) if is_pair else []

    @property
    def conditions_except_reference(self) -> list[Condition]:
        """The run that is compared with a reference, or all weighted runs if the contrast is
        not one run minus another.
        """
        return self.run_and_reference[:1] or list(self.weights)

    @cached_property
    def name(self) -> str:
        return self._format_weighted_sum(
            [replace(side, titles=DisplayTitles()).title for side in self.weights]
        )

    @cached_property
    def formula(self) -> str:
        """The weighted sum in words, using the study file's titles.

        It is empty if the contrast is one run minus another.
        """
        return (
            ""
            if self.run_and_reference
            else self._format_weighted_sum([side.title for side in self.weights])
        )

    def _format_weighted_sum(self, sides: Sequence[RunTitle]) -> str:
        if self.kind in _SWAP_WEIGHTS:
            own, other, twin, _ = sides
            terms = "own name - other" if self.kind == "value" else f"{own.arm} - {other.arm}"
            return f"the {self.kind}'s effect in {own.name} and {twin.name} ({terms})"
        added, subtracted = "", ""
        for side, weight in zip(sides, self.weights.values(), strict=True):
            term = (
                side.format_label()
                if abs(weight) == 1
                else f"{abs(weight):g}*{side.format_label()}"
            )
            if weight > 0:
                added += f" + {term}"
            else:
                subtracted += f" - {term}"
        return (added + subtracted).removeprefix(" +").lstrip()

    def check_weights_and_tags(self) -> Iterator[Finding]:
        if abs(total := sum(self.weights.values())) > 1e-3:
            yield finding("weights-unbalanced", f"the weights sum to {total:g}")
        if self.kind == "control":
            run, control = self.run_and_reference
            # A sole control is paired whatever its tags. If its path has a placeholder such as
            # {seed} and the study is only partly scored, its seed may differ from the run's.
            is_from_pattern = control.runs[0].record.model.adapter_pattern
            if unequal := [
                name
                for name, tag in control.tags.items()
                if run.tags.get(name, tag) != tag
                and (is_from_pattern or is_training_progress_tag(name))
            ]:
                message = f"{run.label} and {control.label} differ in {join_first_few(unequal)}"
                yield finding("tags-differ", message)


class ChosenDesigns(NamedTuple):
    designs: list[Design]
    unpaired: list[Condition]
    """The runs that found no partner. They get a warning, so that none is left out unnoticed."""


def count_pairing_options_given(given_options: ContrastSpec) -> int:
    return len(WAYS_TO_PAIR & given_options.dump_non_defaults().keys())


def choose_designs(conditions: Sequence[Condition], given_options: ContrastSpec) -> ChosenDesigns:
    if count_pairing_options_given(given_options) > 1:
        message = "--baseline, --within, --weight, --control and --name-swap exclude each other"
        raise refusal("bad-option", message, fix="Give one, or declare several in a study file.")
    if given_options.weights:
        return ChosenDesigns([_design_weighted_contrast(conditions, given_options.weights)], [])
    if given_options.name_swap:
        return _design_name_swap_contrasts(conditions, given_options.name_swap)
    if given_options.control:
        return _pair_runs_with_control(conditions, given_options.control)
    if given_options.within:
        return (
            _pair_adapters_with_base(conditions)
            if given_options.within == "arm"
            else _pair_arms_with_baseline_arm(conditions)
        )
    first = [c for c in conditions if any(run.is_given_first for run in c.runs)]
    if given_options.baseline or len(first) == 1:
        baselines = (
            find_conditions_by_label(conditions, given_options.baseline)
            if given_options.baseline
            else first
        )
        return _pair_each_run_with_reference(
            "baseline", {c: baselines for c in conditions if c not in baselines}
        )
    by_arm, by_model = (
        _pair_adapters_with_base(conditions),
        _pair_arms_with_baseline_arm(conditions),
    )
    designs = by_arm.designs + by_model.designs
    used = {side for design in designs for side in design.weights}
    return ChosenDesigns(designs, [c for c in conditions if c in by_arm.unpaired or c not in used])


def find_closest_condition(
    condition: Condition, candidates: Sequence[Condition]
) -> Condition | None:
    """Returns the candidate whose tags agree with the condition's and whose scoring settings
    differ least. A sole candidate is returned as it is, and a tie is refused.
    """
    if len(candidates) < 2:
        return next(iter(candidates), None)
    common = find_shared_tags(candidates)

    def has_matching_tags(candidate: Condition) -> bool:
        return all(k in common or condition.tags.get(k, v) == v for k, v in candidate.tags.items())

    def count_scoring_differences(candidate: Condition) -> tuple[int, bool, bool]:
        own, theirs = condition.runs[0], candidate.runs[0]
        return (
            len(find_differing_settings([own.record, theirs.record])),
            own.key.weights.without_adapters != theirs.key.weights.without_adapters,
            own.key.weights != theirs.key.weights,
        )

    distances = {
        other: count_scoring_differences(other) for other in filter(has_matching_tags, candidates)
    }
    nearest = [other for other in distances if distances[other] == min(distances.values())]
    if len(nearest) > 1:
        message = f"{condition.label} could pair with {join_first_few([c.label for c in nearest])}"
        fix = "Name one in full, as with --baseline LABEL, or pool them if they are seeds."
        raise refusal("bad-option", message, fix=fix)
    return nearest[0] if nearest else None


def _pair_each_run_with_reference(
    design_kind: str, candidates: Mapping[Condition, Sequence[Condition]]
) -> ChosenDesigns:
    """Makes a design of each run minus the closest of its candidate references."""
    chosen = ChosenDesigns([], [])
    for run, references in candidates.items():
        if reference := find_closest_condition(run, references):
            chosen.designs.append(Design(design_kind, {run: 1, reference: -1}))
        else:
            chosen.unpaired.append(run)
    return chosen


def _pair_adapters_with_base(conditions: Sequence[Condition]) -> ChosenDesigns:
    bases = {
        run: [
            c for c in conditions if not c.is_adapter and (c.arm, c.models) == (run.arm, run.models)
        ]
        for run in conditions
        if run.is_adapter
    }
    return _pair_each_run_with_reference("arm", bases)


def _pair_arms_with_baseline_arm(conditions: Sequence[Condition]) -> ChosenDesigns:
    baselines = {
        run: [
            c
            for c in conditions
            if c.arm == BASELINE_ARM and c.models_and_adapters == run.models_and_adapters
        ]
        for run in conditions
        if run.arm != BASELINE_ARM
    }
    return _pair_each_run_with_reference("model", baselines)


def _find_adapter_or_model_by_name(conditions: Sequence[Condition], name: str) -> list[Condition]:
    # If an adapter was scored on several base models, its runs' names include the model. So if no
    # run has the name, it is looked up among the adapters' names.
    found = find_conditions_by_name(conditions, name) or [
        c for c in conditions if {run.adapter for run in c.runs} == {name}
    ]
    if not found:
        fix = f"Use one of {join_first_few(list(dict.fromkeys(c.name for c in conditions)), 30)}."
        raise refusal("bad-option", f"no adapter or model is called {name!r}", fix=fix)
    return found


def _keep_same_arm_and_base_model(
    run: Condition, others: Sequence[Condition], arm: str
) -> list[Condition]:
    """Returns those of `others` that are in `arm` and, if they are adapters, on the same base
    model as `run`.
    """
    return [c for c in others if c.arm == arm and (not c.is_adapter or c.models == run.models)]


def _pair_runs_with_control(conditions: Sequence[Condition], name: str) -> ChosenDesigns:
    """Pairs each adapter with the control in the same arm.

    If the control is a whole model and not an adapter, other whole models are paired with it too.
    """
    controls = _find_adapter_or_model_by_name(conditions, name)
    candidates = {
        run: _keep_same_arm_and_base_model(run, controls, run.arm)
        for run in conditions
        if run not in controls and (run.is_adapter or not controls[0].is_adapter)
    }
    return _pair_each_run_with_reference("control", candidates)


def _design_name_swap_contrasts(
    conditions: Sequence[Condition], adapter_by_persona: Mapping[str, str]
) -> ChosenDesigns:
    """Separates the effect of the trained value from that of the persona's name, for two adapters
    that were each trained under one of two names.

    Say the value adds v under an adapter's own name, and the first name adds m on any adapter. Then
    the first name minus the second is v + m in the first adapter, and m - v in the second.
    """
    if len(set(adapter_by_persona.values())) != 2:
        fix = "Give it twice, as in --name-swap Claude=a --name-swap ChatGPT=b."
        raise refusal("bad-option", "a name swap needs two personas and two adapters", fix=fix)
    (one, own), (other, twins) = (
        (p, _find_adapter_or_model_by_name(conditions, name))
        for p, name in adapter_by_persona.items()
    )
    for side, name in zip((own, twins), adapter_by_persona.values(), strict=True):
        if lacking := [
            persona for persona in adapter_by_persona if all(c.arm != persona for c in side)
        ]:
            fix = (
                f"Score it with --persona {lacking[0]}. It has "
                f"{join_first_few([c.arm for c in side])}."
            )
            raise refusal("bad-option", f"{name} was not scored as {lacking[0]}", fix=fix)
    chosen = ChosenDesigns([], [])
    for first in (c for c in own if c.arm == one):
        rest = ((own, other), (twins, one), (twins, other))
        found = [
            find_closest_condition(first, _keep_same_arm_and_base_model(first, side, arm))
            for side, arm in rest
        ]
        sides = [first, *filter(None, found)]
        # Each adapter must be the same checkpoint under both personas, which may not hold while a
        # study is only partly scored.
        scored = [side.models_and_adapters for side in sides]
        if len(set(sides)) < 4 or scored[0] != scored[1] or scored[2] != scored[3]:
            chosen.unpaired.append(first)
            continue
        for kind, weights in _SWAP_WEIGHTS.items():
            chosen.designs.append(Design(kind, dict(zip(sides, weights, strict=True))))
    return chosen


def _design_weighted_contrast(
    conditions: Sequence[Condition], weights: Mapping[str, float]
) -> Design:
    terms = {
        find_conditions_by_label(conditions, label, just_one=True)[0]: w
        for label, w in weights.items()
    }
    if len(terms) < len(weights) or not all(1e-6 <= abs(w) <= 1e6 for w in terms.values()):
        raise refusal("bad-option", "each run needs one weight, of a size from 1e-6 to 1e6")
    return Design("weights", terms)
