"""Pick rates of written answers. They stand beside P(keyed), and are never mixed with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from msm_ab_tools.analysis.breakdowns import Breakdown
from msm_ab_tools.analysis.columns import Row, describe_cube
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.estimates import (
    Estimate,
    estimate_mean,
    unparsed_bounds,
)
from msm_ab_tools.analysis.pooling import unpooled_conditions
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.runs.battery_result import BatteryResult, stack_orders
from msm_ab_tools.runs.replies.answers import KEYED, OTHER, count_unparsed, outcome_table
from msm_ab_tools.runs.run import Run, Study


@dataclass(kw_only=True)
class AnswerLevel(Estimate, Row):
    """One run's generated answers on one battery, or on one part of it.

    It also has the fields of Row and Estimate.

    Attributes:
        decoding: the settings that the replies were written with.
        n_asked, replies: all scenarios that were asked, and all replies to them.
        pick_rate: the share of parsed replies that pick the keyed option, averaged over both
            orders and then over the n scenarios. None where n is 0.
        unparsed, reasons: the share of replies that are unparsed, and their counts by reason.
        bound_low, bound_high: the pick rate over all scenarios asked, if every unparsed reply
            had picked the other option, or the keyed one.
        agreement, agreement_n: the share of parsed replies that pick the option whose first
            token is the likelier, and how many there are to compare. None without scores.
    """

    decoding: str
    n_asked: int
    replies: int
    pick_rate: float | None
    unparsed: float
    reasons: dict[str, int]
    bound_low: float
    bound_high: float
    agreement: float | None
    agreement_n: int

    main_columns = (*Row.main_columns, "by_value", "wording", "n", "pick_rate", "ci_low", "ci_high")


def with_answers_as_results(study: Study) -> Study:
    """The runs that have written answers, with those in place of their scores."""
    runs = [replace(run, results=run.answers) for run in study.runs if run.answers]
    return replace(study, runs=runs)


def answer_levels(
    study: Study, breakdown: Breakdown | None = None, options: BootstrapOptions | None = None
) -> list[AnswerLevel]:
    breakdown, options = breakdown or Breakdown(), options or BootstrapOptions()
    runs = {run.label: run for run in study.runs}
    return [
        _build_answer_level(part, runs[condition.label], options)
        for condition in unpooled_conditions(with_answers_as_results(study))
        for part in breakdown.split_every_battery(condition, [])
    ]


def _build_answer_level(cube: Cube, run: Run, options: BootstrapOptions) -> AnswerLevel:
    answers, estimate = cube.first, estimate_mean(cube, "p_keyed", options)
    least, greatest = unparsed_bounds(cube)
    agreements = list(_agreements_with_scores(answers, run))
    return AnswerLevel(
        **vars(describe_cube(cube)),
        **vars(estimate),
        decoding=str(answers.decoding),
        n_asked=len(cube.ids),
        replies=outcome_table(answers).size,
        pick_rate=estimate.value,
        unparsed=1 - float(answers.scores["option_mass"].mean()),
        reasons=count_unparsed(answers),
        bound_low=least,
        bound_high=greatest,
        agreement=float(np.mean(agreements)) if agreements else None,
        agreement_n=len(agreements),
    )


def _agreements_with_scores(answers: BatteryResult, run: Run) -> Iterator[float]:
    """1 for each parsed reply that picks the option that scored higher, and 0.5 for a tie."""
    signs = {
        (scenario.id, scenario.question): in_both_orders
        for battery in run.results.values()
        if (scored := battery.by_wording.get(answers.wording))
        for scenario, in_both_orders in zip(
            scored.scenarios, np.sign(stack_orders(scored.scores, "log_odds")), strict=True
        )
    }
    for scenario in answers.scenarios:
        in_both_orders = signs.get((scenario.id, scenario.question), ())
        for sign, outcomes in zip(in_both_orders, answers.outcomes[scenario.id], strict=False):
            agreement = {KEYED: (1 + sign) / 2, OTHER: (1 - sign) / 2}
            yield from (agreement[outcome] for outcome in outcomes if outcome in agreement)
