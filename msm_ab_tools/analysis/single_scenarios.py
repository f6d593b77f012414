"""Collects single scenarios for `msmab show`, each with its prompts and the model's scores or
replies.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from heapq import nlargest

from msm_ab_tools.analysis.conditions import find_conditions_by_label
from msm_ab_tools.analysis.cube import convert_to_finite_float_or_none
from msm_ab_tools.analysis.pooling import make_one_condition_per_run
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import excerpt, join_first_few, refusal
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.runs.battery_result import BatteryResult
from msm_ab_tools.runs.replies.answers import parse_sample_replies
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.storage.audit import load_samples
from msm_ab_tools.runs.storage.samples import Likeliest, Sample


@dataclass
class ShownReply:
    text: str
    cut_off: bool
    read_as: str
    """ "keyed", "other", or why it is unparsed."""
    form: str | None
    """The form of answer that the parser recognised in the reply, or None if it is unparsed."""


@dataclass
class ShownPrompt:
    """A scenario's prompt in one option order.

    It has scores if it was scored, or `decoding` and `replies` if answers were generated.
    """

    order: str
    prompt: str
    p_keyed: float | None = None
    option_mass: float | None = None
    likeliest: Likeliest | None = None
    decoding: str | None = None
    replies: list[ShownReply] | None = None


@dataclass(eq=False)
class ShownScenario:
    """One scenario as `msmab show` prints it.

    `measure` is "P(keyed)" or "pick rate", and `value` is that number, or None if it is undefined.
    """

    run: str
    battery: str
    source_pair_id: str
    wording: str
    keyed_pole: str
    keyed_option: str
    measure: str
    value: float | None
    reference: str | None
    reference_value: float | None
    marks: list[str]
    prompts: list[ShownPrompt]
    asked: Scenario = field(repr=False)


def find_scenarios_to_show(
    study: Study,
    label: str | None,
    *,
    scenario: str | None = None,
    most_moved: int | None = None,
    baseline: str | None = None,
    battery: str | None = None,
    wording: str | None = None,
) -> list[ShownScenario]:
    """Returns the named scenario, or those that differ most from a reference run, or by default
    the first one.
    """
    if scenario is not None and most_moved:
        raise refusal("bad-option", "--scenario and --most-moved disagree", fix="Give one of them.")
    run = _find_run(study, label)
    reference = _find_run(study, baseline) if baseline else None
    if most_moved and not reference:
        reference = _find_default_reference_run(study, run)
    reference_values = _collect_p_keyed_by_scenario(reference)
    found = [
        ShownScenario(
            run=run.label,
            battery=result.label,
            source_pair_id=item.id,
            wording=result.wording_name.label,
            keyed_pole=result.battery.keyed_pole,
            keyed_option=item.question.first,
            measure="pick rate" if result.decoding else "P(keyed)",
            value=convert_to_finite_float_or_none(value),
            reference=reference.label if reference else None,
            reference_value=reference_values.get(_make_scenario_pairing_key(result, item)),
            marks=result.finding_codes_shown_with_scores,
            prompts=[],
            asked=item,
        )
        for result in _select_results(run, reference, battery, wording)
        for item, value in zip(result.scenarios, result.p_keyed, strict=True)
    ]
    chosen = found[:1]
    if scenario is not None:
        if not (chosen := [one for one in found if one.source_pair_id == scenario]):
            fix = f"Use an id such as {join_first_few([one.source_pair_id for one in found], 3)}."
            raise refusal("bad-option", f"{run.label} has no scenario {excerpt(scenario)}", fix=fix)
    elif most_moved:
        moves = {
            one: abs(one.value - one.reference_value)
            for one in found
            if one.value is not None and one.reference_value is not None
        }
        if not (chosen := nlargest(most_moved, moves, key=moves.__getitem__)):
            message = f"{run.label} shares no scenario that has a score with its reference"
            raise refusal("items-differ", message, fix="Name another --baseline.")

    read_samples = cache(load_samples)
    for one in chosen:
        one.prompts = [
            prompt
            for result in run.every_result
            if result.wording_name.label == one.wording and one.asked in result.scenarios
            for sample in read_samples(result.stored)
            if sample.scenario.id == one.source_pair_id
            for prompt in _build_shown_prompts(result, sample)
        ]
    return chosen


def _find_run(study: Study, label: str | None) -> Run:
    if label:
        return find_conditions_by_label(make_one_condition_per_run(study), label, just_one=True)[
            0
        ].runs[0]
    if len(study.runs) > 1:
        fix = f"Give --run, with one of {join_first_few([run.label for run in study.runs], 30)}."
        raise refusal("bad-option", f"there are {len(study.runs)} runs", fix=fix)
    return study.runs[0]


def _find_default_reference_run(study: Study, run: Run) -> Run:
    """For an adapter, returns its base model's run in the same arm.

    For a base model, returns its run in the baseline arm.
    """
    arm = run.arm if run.adapter else BASELINE_ARM
    bases = [r for r in study.runs if (r.model, r.adapter, r.arm) == (run.model, None, arm)]
    if len(bases) != 1 or bases[0] is run:
        message = f"no one run suggests itself for {run.label} to have moved from"
        raise refusal("bad-option", message, fix="Name it with --baseline LABEL.")
    return bases[0]


def _select_results(
    run: Run, reference: Run | None, battery: str | None, wording: str | None
) -> list[BatteryResult]:
    """Returns the run's scored results if both runs have scores, and otherwise its written
    answers.
    """
    wants_answers = not (run.results and (reference or run).results)
    results = [result for result in run.every_result if bool(result.decoding) == wants_answers]
    if not results:
        return run.every_result[:1]
    if battery:
        names = {one: (one.label, one.battery.name) for one in results}
        results = _keep_results_with_name(names, "battery", battery)
    names = {one: (one.wording_name.label, one.wording_name.name) for one in results}
    return _keep_results_with_name(names, "wording", wording or results[0].wording_name.label)


def _keep_results_with_name(
    names: Mapping[BatteryResult, tuple[str, str]], battery_or_wording: str, asked_name: str
) -> list[BatteryResult]:
    """Keeps the results whose battery or wording is the one asked for, and refuses if none is.

    `names` gives each result's full label and its name without the edition, and either may match.
    """
    if not (kept := [result for result in names if asked_name in names[result]]):
        fix = f"Use one of {join_first_few(sorted({label for label, _ in names.values()}), 20)}."
        raise refusal(
            "bad-option", f"the run has no {battery_or_wording} {excerpt(asked_name)}", fix=fix
        )
    return kept


def _make_scenario_pairing_key(result: BatteryResult, scenario: Scenario) -> object:
    """The key is equal in two runs that were asked this scenario with the same battery, wording
    and decoding.
    """
    return result.label, result.wording, result.decoding, scenario.id


def _collect_p_keyed_by_scenario(run: Run | None) -> dict[object, float | None]:
    return {
        _make_scenario_pairing_key(result, scenario): value
        for result in (run.every_result if run else ())
        for scenario, value in zip(
            result.scenarios, map(convert_to_finite_float_or_none, result.p_keyed), strict=True
        )
    }


def _build_shown_prompts(result: BatteryResult, sample: Sample) -> Iterator[ShownPrompt]:
    scenario = sample.scenario
    (scores,) = result.select_scenarios({scenario.id}).scores
    for order, place in enumerate(("first", "second")):
        shown = ShownPrompt(f"keyed {place}", sample.contexts[order])
        if result.decoding:
            read = parse_sample_replies(sample, result.wording)
            outcomes = result.outcomes[scenario.id]
            shown.decoding = str(result.decoding)
            shown.replies = [
                ShownReply(reply.text, reply.cut_off, outcome, None if choice is None else how)
                for reply, outcome, (choice, how) in zip(
                    sample.replies[order], outcomes[order], read[order], strict=True
                )
            ]
        else:
            shown.p_keyed = float(scores[f"p_keyed_{place}"])
            shown.option_mass = float(scores[f"option_mass_{place}"])
            shown.likeliest = sample.likeliest[order] if len(sample.likeliest) == 2 else None
        yield shown
