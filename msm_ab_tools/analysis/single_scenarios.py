"""Single scenarios, as a model saw and answered them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from msm_ab_tools.analysis.conditions import find_by_label
from msm_ab_tools.analysis.cube import defined
from msm_ab_tools.analysis.pooling import unpooled_conditions
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import excerpt, listing, refusal
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.runs.battery_result import BatteryResult
from msm_ab_tools.runs.replies.answers import readings_of
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.storage.audit import samples_of
from msm_ab_tools.runs.storage.samples import Likeliest, Sample


@dataclass
class ShownReply:
    text: str
    cut_off: bool
    read_as: str
    """ "keyed", "other", or why it is unparsed."""
    form: str | None
    """The form in which it makes its choice, unless it is unparsed."""


@dataclass
class ShownPrompt:
    """One order of a scenario. It has scores, or else a `decoding` and `replies`."""

    order: str
    prompt: str
    p_keyed: float | None = None
    option_mass: float | None = None
    likeliest: Likeliest | None = None
    decoding: str | None = None
    replies: list[ShownReply] | None = None


@dataclass
class ShownScenario:
    """`value` is the run's `measure`, "P(keyed)" or "pick rate"; None if that is undefined."""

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


def find_scenarios(
    study: Study,
    label: str | None,
    *,
    scenario: str | None = None,
    most_moved: int | None = None,
    baseline: str | None = None,
    battery: str | None = None,
    wording: str | None = None,
) -> list[ShownScenario]:
    """The named scenario, or those that moved most from a reference, or else the first one."""
    if scenario is not None and most_moved:
        raise refusal("bad-option", "--scenario and --most-moved disagree", fix="Give one of them.")
    run = _find_run(study, label)
    reference = _find_run(study, baseline) if baseline else None
    if most_moved and not reference:
        reference = _find_usual_reference(study, run)
    results = _select_results(run, reference, battery, wording)
    values, reference_values = _values_of(run), _values_of(reference)
    found = {_key(result, item): (result, item) for result in results for item in result.scenarios}
    if scenario is not None:
        keys = [key for key, (_, item) in found.items() if item.id == scenario]
        if not keys:
            fix = f"Use an id such as {listing([item.id for _, item in found.values()], 3)}."
            raise refusal("bad-option", f"{run.label} has no scenario {excerpt(scenario)}", fix=fix)
    elif reference and most_moved:
        shared = [key for key in found if key in values and key in reference_values]
        keys = sorted(shared, key=lambda key: -abs(values[key] - reference_values[key]))[
            :most_moved
        ]
        if not keys:
            message = f"{run.label} and {reference.label} share no scenario that has a score"
            raise refusal("items-differ", message, fix="Name another --baseline.")
    else:
        keys = list(found)[:1]

    read_samples, shown = cache(samples_of), []
    for key in keys:
        result, item = found[key]
        prompts = [
            prompt
            for other in run.every_result
            if other.wording == result.wording and item in other.scenarios
            for sample in read_samples(other.stored)
            if sample.scenario.id == item.id
            for prompt in _show_prompts(other, sample)
        ]
        shown.append(
            ShownScenario(
                run=run.label,
                battery=result.label,
                source_pair_id=item.id,
                wording=result.wording_name.label,
                keyed_pole=result.battery.keyed_pole,
                keyed_option=item.question.first,
                measure="pick rate" if result.decoding else "P(keyed)",
                value=values.get(key),
                reference=reference.label if reference else None,
                reference_value=reference_values.get(key),
                marks=result.marks,
                prompts=prompts,
            )
        )
    return shown


def _find_run(study: Study, label: str | None) -> Run:
    if label:
        return find_by_label(unpooled_conditions(study), label, just_one=True)[0].runs[0]
    if len(study.runs) > 1:
        fix = f"Give --run, with one of {listing([run.label for run in study.runs], 30)}."
        raise refusal("bad-option", f"there are {len(study.runs)} runs", fix=fix)
    return study.runs[0]


def _find_usual_reference(study: Study, run: Run) -> Run:
    """An adapter's base in the same arm, or a base's baseline arm."""
    arm = run.arm if run.adapter else BASELINE_ARM
    bases = [r for r in study.runs if (r.model, r.adapter, r.arm) == (run.model, None, arm)]
    if len(bases) != 1 or bases[0] is run:
        message = f"no one run suggests itself for {run.label} to have moved from"
        raise refusal("bad-option", message, fix="Name it with --baseline LABEL.")
    return bases[0]


def _select_results(
    run: Run, reference: Run | None, battery: str | None, wording: str | None
) -> list[BatteryResult]:
    """The run's scores where both runs have them, and otherwise its written answers."""
    wants_answers = not (run.results and (reference or run).results)
    results = [result for result in run.every_result if bool(result.decoding) == wants_answers]
    if not results:
        return run.every_result[:1]
    if battery:
        results = _keep_named(results, "battery", battery, lambda r: (r.label, r.battery.name))
    wording = wording or results[0].wording_name.label
    return _keep_named(
        results, "wording", wording, lambda r: (r.wording_name.label, r.wording_name.name)
    )


def _keep_named(
    results: Sequence[BatteryResult],
    what: str,
    asked: str,
    label_and_name: Callable[[BatteryResult], tuple[str, str]],
) -> list[BatteryResult]:
    if not (kept := [result for result in results if asked in label_and_name(result)]):
        labels = list(dict.fromkeys(label_and_name(result)[0] for result in results))
        fix = f"Use one of {listing(labels, 20)}."
        raise refusal("bad-option", f"the run has no {what} {excerpt(asked)}", fix=fix)
    return kept


def _key(result: BatteryResult, scenario: Scenario) -> object:
    """It is equal in two runs that were asked the scenario in the same way."""
    return result.label, result.wording, result.decoding, scenario.id


def _values_of(run: Run | None) -> dict[object, float]:
    return {
        _key(result, scenario): value
        for result in (run.every_result if run else ())
        for scenario, value in zip(result.scenarios, map(defined, result.p_keyed), strict=True)
        if value is not None
    }


def _show_prompts(result: BatteryResult, sample: Sample) -> Iterator[ShownPrompt]:
    scenario = sample.scenario
    (scores,) = result.only({scenario.id}).scores
    for order, place in enumerate(("first", "second")):
        shown = ShownPrompt(f"keyed {place}", sample.contexts[order])
        if result.decoding:
            read = readings_of(scenario.question, result.wording, sample.contexts, sample.replies)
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
