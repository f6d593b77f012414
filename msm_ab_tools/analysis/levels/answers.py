"""Computes how often written answers pick the keyed option.

This pick rate is reported beside P(keyed), and is never mixed with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from msm_ab_tools.analysis.breakdowns import Breakdown
from msm_ab_tools.analysis.columns import Row, build_run_and_battery_columns
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.estimates import (
    Estimate,
    bound_pick_rate_given_unparsed,
    estimate_mean,
)
from msm_ab_tools.analysis.pooling import make_one_condition_per_run
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.runs.battery_result import BatteryResult, stack_both_option_orders
from msm_ab_tools.runs.replies.answers import (
    KEYED,
    OTHER,
    count_unparsed_replies,
    tabulate_reply_outcomes,
)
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


def replace_scores_with_written_answers(study: Study) -> Study:
    """Returns a study of only the runs that have written answers, with those answers in place
    of their scores.
    """
    runs = [replace(run, results=run.answers) for run in study.runs if run.answers]
    return replace(study, runs=runs)


def build_answer_levels(
    study: Study, breakdown: Breakdown | None = None, options: BootstrapOptions | None = None
) -> list[AnswerLevel]:
    breakdown, options = breakdown or Breakdown(), options or BootstrapOptions()
    runs = {run.label: run for run in study.runs}
    return [
        _build_answer_level(part, runs[condition.label], options)
        for condition in make_one_condition_per_run(replace_scores_with_written_answers(study))
        for part in breakdown.make_cubes_for_every_battery(condition, [])
    ]


def _build_answer_level(cube: Cube, run: Run, options: BootstrapOptions) -> AnswerLevel:
    answers, estimate = cube.first_result, estimate_mean(cube, "p_keyed", options)
    least, greatest = bound_pick_rate_given_unparsed(cube)
    agreements = list(_compare_replies_with_scores(answers, run))
    return AnswerLevel(
        **vars(build_run_and_battery_columns(cube)),
        **vars(estimate),
        decoding=str(answers.decoding),
        n_asked=len(cube.ids),
        replies=tabulate_reply_outcomes(answers).size,
        pick_rate=estimate.value,
        unparsed=1 - float(answers.scores["option_mass"].mean()),
        reasons=count_unparsed_replies(answers),
        bound_low=least,
        bound_high=greatest,
        agreement=float(np.mean(agreements)) if agreements else None,
        agreement_n=len(agreements),
    )


def _compare_replies_with_scores(answers: BatteryResult, run: Run) -> Iterator[float]:
    """Yields a number for each parsed reply: 1 if it picks the option that scored higher, 0 if
    it picks the other, and 0.5 if the scores tie.
    """
    signs = {
        (scenario.id, scenario.question): in_both_orders
        for battery in run.results.values()
        if (scored := battery.results_by_wording.get(answers.wording))
        for scenario, in_both_orders in zip(
            scored.scenarios,
            np.sign(stack_both_option_orders(scored.scores, "log_odds")),
            strict=True,
        )
    }
    for scenario in answers.scenarios:
        in_both_orders = signs.get((scenario.id, scenario.question), ())
        for sign, outcomes in zip(in_both_orders, answers.outcomes[scenario.id], strict=False):
            agreement = {KEYED: (1 + sign) / 2, OTHER: (1 - sign) / 2}
            yield from (agreement[outcome] for outcome in outcomes if outcome in agreement)
