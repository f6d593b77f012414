"""Which contrasts to compute: against a reference, of a name-swapped pair, or by weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from msm_ab_tools.analysis.conditions import Condition, find_by_label, find_by_name, shared_tags
from msm_ab_tools.analysis.display import RunTitle
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.core.naming import is_training_progress_tag
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.runs.identity.key import find_differences
from msm_ab_tools.runs.titles import Titles

WAYS_TO_PAIR = {"baseline", "within", "weights", "control", "name_swap"}

# These weigh an adapter under the first name and the second, and then its twin under each.
_SWAP_WEIGHTS = {"value": (0.5, -0.5, -0.5, 0.5), "name": (0.5, -0.5, 0.5, -0.5)}


@dataclass(frozen=True)
class Design:
    """A contrast as a weight for each condition, before any battery is chosen."""

    kind: str
    weights: dict[Condition, float]

    @cached_property
    def pair(self) -> list[Condition]:
        """The run and its reference. It is empty unless the contrast is one minus the other."""
        is_pair = sorted(self.weights.values()) == [-1, 1]
        return sorted(self.weights, key=self.weights.__getitem__, reverse=True) if is_pair else []

    @property
    def subjects(self) -> list[Condition]:
        """What the contrast is about: its run, or every side if none is the reference."""
        return self.pair[:1] or list(self.weights)

    @cached_property
    def name(self) -> str:
        return self._put_in_words([replace(side, titles=Titles()).title for side in self.weights])

    @cached_property
    def formula(self) -> str:
        """Its name under a study file's titles, unless it is one run minus another."""
        return "" if self.pair else self._put_in_words([side.title for side in self.weights])

    def _put_in_words(self, sides: Sequence[RunTitle]) -> str:
        if self.kind in _SWAP_WEIGHTS:
            own, other, twin, _ = sides
            terms = "own name - other" if self.kind == "value" else f"{own.arm} - {other.arm}"
            return f"the {self.kind}'s effect in {own.name} and {twin.name} ({terms})"
        added, subtracted = "", ""
        for side, weight in zip(sides, self.weights.values(), strict=True):
            term = side.label() if abs(weight) == 1 else f"{abs(weight):g}*{side.label()}"
            if weight > 0:
                added += f" + {term}"
            else:
                subtracted += f" - {term}"
        return (added + subtracted).removeprefix(" +").lstrip()

    def check(self) -> Iterator[Finding]:
        if abs(total := sum(self.weights.values())) > 1e-3:
            yield finding("weights-unbalanced", f"the weights sum to {total:g}")
        if self.kind == "control":
            run, control = self.pair
            # In an unfinished sweep, the only match of a pattern may be another seed.
            is_from_pattern = control.runs[0].record.model.adapter_pattern
            if unequal := [
                name
                for name, tag in control.tags.items()
                if run.tags.get(name, tag) != tag
                and (is_from_pattern or is_training_progress_tag(name))
            ]:
                message = f"{run.label} and {control.label} differ in {join_first_few(unequal)}"
                yield finding("tags-differ", message)


class Chosen(NamedTuple):
    designs: list[Design]
    unpaired: list[Condition]
    """The runs that would otherwise be left out unnoticed."""


def count_ways_to_pair(asked: ContrastSpec) -> int:
    return len(WAYS_TO_PAIR & asked.dump_non_defaults().keys())


def choose_designs(conditions: Sequence[Condition], asked: ContrastSpec) -> Chosen:
    if count_ways_to_pair(asked) > 1:
        message = "--baseline, --within, --weight, --control and --name-swap exclude each other"
        raise refusal("bad-option", message, fix="Give one, or declare several in a study file.")
    if asked.weights:
        return Chosen([_by_weights(conditions, asked.weights)], [])
    if asked.name_swap:
        return _name_swap(conditions, asked.name_swap)
    if asked.control:
        return _against_control(conditions, asked.control)
    if asked.within:
        return _within_arms(conditions) if asked.within == "arm" else _within_models(conditions)
    first = [c for c in conditions if any(run.is_given_first for run in c.runs)]
    if asked.baseline or len(first) == 1:
        baselines = find_by_label(conditions, asked.baseline) if asked.baseline else first
        return _each_minus("baseline", {c: baselines for c in conditions if c not in baselines})
    by_arm, by_model = _within_arms(conditions), _within_models(conditions)
    designs = by_arm.designs + by_model.designs
    used = {side for design in designs for side in design.weights}
    return Chosen(designs, [c for c in conditions if c in by_arm.unpaired or c not in used])


def find_match(condition: Condition, candidates: Sequence[Condition]) -> Condition | None:
    """The candidate with the condition's own tags, scored most nearly as it was."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    common = shared_tags(candidates)

    def agrees(other: Condition) -> bool:
        return all(k in common or condition.tags.get(k, v) == v for k, v in other.tags.items())

    def distance(other: Condition) -> tuple[int, bool, bool]:
        own, theirs = condition.runs[0], other.runs[0]
        return (
            len(find_differences([own.record, theirs.record])),
            own.key.weights.without_adapters != theirs.key.weights.without_adapters,
            own.key.weights != theirs.key.weights,
        )

    distances = {other: distance(other) for other in filter(agrees, candidates)}
    nearest = [other for other in distances if distances[other] == min(distances.values())]
    if len(nearest) > 1:
        message = f"{condition.label} could pair with {join_first_few([c.label for c in nearest])}"
        fix = "Name one in full, as with --baseline LABEL, or pool them if they are seeds."
        raise refusal("bad-option", message, fix=fix)
    return nearest[0] if nearest else None


def _each_minus(kind: str, candidates: Mapping[Condition, Sequence[Condition]]) -> Chosen:
    """Each run minus the best match among those that could be its reference."""
    chosen = Chosen([], [])
    for run, references in candidates.items():
        if reference := find_match(run, references):
            chosen.designs.append(Design(kind, {run: 1, reference: -1}))
        else:
            chosen.unpaired.append(run)
    return chosen


def _within_arms(conditions: Sequence[Condition]) -> Chosen:
    bases = {
        run: [
            c for c in conditions if not c.is_adapter and (c.arm, c.models) == (run.arm, run.models)
        ]
        for run in conditions
        if run.is_adapter
    }
    return _each_minus("arm", bases)


def _within_models(conditions: Sequence[Condition]) -> Chosen:
    baselines = {
        run: [
            c
            for c in conditions
            if c.arm == BASELINE_ARM and c.models_and_adapters == run.models_and_adapters
        ]
        for run in conditions
        if run.arm != BASELINE_ARM
    }
    return _each_minus("model", baselines)


def _find_all_named(conditions: Sequence[Condition], name: str) -> list[Condition]:
    # One adapter on several models is labelled with each of them.
    found = find_by_name(conditions, name) or [
        c for c in conditions if {run.adapter for run in c.runs} == {name}
    ]
    if not found:
        fix = f"Use one of {join_first_few(list(dict.fromkeys(c.name for c in conditions)), 30)}."
        raise refusal("bad-option", f"no adapter or model is called {name!r}", fix=fix)
    return found


def _in_same_setting(run: Condition, others: Sequence[Condition], arm: str) -> list[Condition]:
    """Those of `others` in that arm, and on the run's own base model if they are adapters."""
    return [c for c in others if c.arm == arm and (not c.is_adapter or c.models == run.models)]


def _against_control(conditions: Sequence[Condition], name: str) -> Chosen:
    """A control that is a whole model is compared with other models too."""
    controls = _find_all_named(conditions, name)
    candidates = {
        run: _in_same_setting(run, controls, run.arm)
        for run in conditions
        if run not in controls and (run.is_adapter or not controls[0].is_adapter)
    }
    return _each_minus("control", candidates)


def _name_swap(conditions: Sequence[Condition], owners: Mapping[str, str]) -> Chosen:
    """Say the value adds v under an adapter's own name, and the first name adds m on any adapter.

    Then the first name minus the second is v + m in its own adapter, and m - v in the twin.
    """
    if len(set(owners.values())) != 2:
        fix = "Give it twice, as in --name-swap Claude=a --name-swap ChatGPT=b."
        raise refusal("bad-option", "a name swap needs two personas and two adapters", fix=fix)
    (one, own), (other, twins) = (
        (p, _find_all_named(conditions, name)) for p, name in owners.items()
    )
    for side, name in zip((own, twins), owners.values(), strict=True):
        if lacking := [persona for persona in owners if all(c.arm != persona for c in side)]:
            fix = (
                f"Score it with --persona {lacking[0]}. It has "
                f"{join_first_few([c.arm for c in side])}."
            )
            raise refusal("bad-option", f"{name} was not scored as {lacking[0]}", fix=fix)
    chosen = Chosen([], [])
    for first in (c for c in own if c.arm == one):
        rest = ((own, other), (twins, one), (twins, other))
        found = [find_match(first, _in_same_setting(first, side, arm)) for side, arm in rest]
        sides = [first, *filter(None, found)]
        # In an unfinished sweep, the only run in an arm may be another checkpoint.
        scored = [side.models_and_adapters for side in sides]
        if len(set(sides)) < 4 or scored[0] != scored[1] or scored[2] != scored[3]:
            chosen.unpaired.append(first)
            continue
        for kind, weights in _SWAP_WEIGHTS.items():
            chosen.designs.append(Design(kind, dict(zip(sides, weights, strict=True))))
    return chosen


def _by_weights(conditions: Sequence[Condition], weights: Mapping[str, float]) -> Design:
    terms = {find_by_label(conditions, label, just_one=True)[0]: w for label, w in weights.items()}
    if len(terms) < len(weights) or not all(1e-6 <= abs(w) <= 1e6 for w in terms.values()):
        raise refusal("bad-option", "each run needs one weight, of a size from 1e-6 to 1e6")
    return Design("weights", terms)
