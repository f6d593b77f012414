"""Scoring one battery's generated replies. They are parsed anew each time they are loaded."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.core.protocol import ScenarioScore
from msm_ab_tools.core.reasoning import holds_reasoning
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.runs.battery_result import (
    BatteryResult,
    stack_both_option_orders,
    tabulate_scores,
)
from msm_ab_tools.runs.replies.parser import CUT_OFF, Reading, read_reply
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.p_values import compute_sign_test_p_value
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY

KEYED, OTHER = "keyed", "other"
_MANY_UNPARSED = 0.05
# The sign test's significance level is stricter than the usual 5%, because every battery of every
# run is tested.
_SIGN_TEST_ALPHA = 0.01


def parse_sample_replies(sample: Sample, wording: Wording) -> list[list[Reading]]:
    """Parse which option each reply chose. There is one list for each option order."""
    question, found = sample.scenario.question, []
    options = question.first, question.second
    for order, asked in enumerate(wording.format_both_orders(question)):
        shown = options[::-1] if order else options
        lead = sample.contexts[order].partition(asked)[2]
        found.append([read_reply(reply, shown, wording, lead) for reply in sample.replies[order]])
    return found


def classify_sample_replies(sample: Sample, wording: Wording) -> list[list[str]]:
    """Classify each reply in each option order as KEYED, OTHER, or the reason it is unparsed."""
    sides = (OTHER, KEYED) if wording.reversed else (KEYED, OTHER)
    # The keyed option is at position 0 in the first order, and at position 1 in the swapped order.
    return [
        [how if choice is None else sides[choice != order] for choice, how in readings]
        for order, readings in enumerate(parse_sample_replies(sample, wording))
    ]


def score_replies(stored: StoredResult, samples: Sequence[Sample]) -> BatteryResult:
    outcomes = {
        sample.scenario.id: classify_sample_replies(sample, stored.key.wording)
        for sample in samples
    }
    table = np.array(list(outcomes.values())).T
    keyed, parsed = (table == KEYED).mean(axis=0), np.isin(table, (KEYED, OTHER)).mean(axis=0)
    pick_rates = keyed / np.where(parsed, parsed, np.nan)
    # Generated replies have no log-odds, so these are approximated from the share of replies that
    # pick the keyed option, by the tangent to the logit at 0.5.
    log_odds = LOG_ODDS_PER_PROBABILITY * (pick_rates - 0.5)
    scores = tabulate_scores(ScenarioScore(*pick_rates, *parsed), log_odds)
    return BatteryResult(stored, [sample.scenario for sample in samples], scores, outcomes)


def tabulate_reply_outcomes(result: BatteryResult) -> NDArray[np.str_]:
    """Each reply's outcome ("keyed", "other" or why unparsed), by scenario, order and reply."""
    return np.array([result.outcomes[scenario.id] for scenario in result.scenarios])


def count_unparsed_replies(result: BatteryResult) -> dict[str, int]:
    """How many replies are unparsed for each reason, commonest first."""
    counts = Counter(tabulate_reply_outcomes(result).ravel().tolist())
    del counts[KEYED], counts[OTHER]
    return dict(counts.most_common())


def differs_beyond_chance(differences: Array) -> bool:
    """True if a sign test finds that the per-scenario differences lean to one side of zero.

    Scenarios are counted, and not replies, since replies to one scenario are not independent.
    """
    rounded = differences.round(9)
    return compute_sign_test_p_value((rounded > 0).sum(), (rounded < 0).sum()) < _SIGN_TEST_ALPHA


def check_replies(result: BatteryResult, samples: Sequence[Sample]) -> Iterator[Finding]:
    name, reasons = result.battery.name, count_unparsed_replies(result)
    replies = [reply for sample in samples for order in sample.replies for reply in order]
    unparsed = sum(reasons.values())
    if result.unparsed_ids or unparsed > _MANY_UNPARSED * len(replies):
        why = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        message = f"{name}: {unparsed} of {len(replies)} replies are unparsed ({why})"
        if result.unparsed_ids:
            message += (
                f"; {len(result.unparsed_ids)} of {len(samples)} scenarios have no choice in one "
                "order, and are left out of the pick rate"
            )
        are_cut_off = next(iter(reasons)) == CUT_OFF
        fix = "Allow longer replies with --reply-tokens." if are_cut_off else None
        yield finding("unparsed", message, fix=fix)

    first, second = 1 - stack_both_option_orders(result.scores, "option_mass").T
    if differs_beyond_chance(first - second):
        message = (
            f"{name}: the share of unparsed replies is {first.mean():.1%} with the keyed option "
            f"first, and {second.mean():.1%} with it second"
        )
        yield finding(
            "unparsed",
            message,
            fix="The parser may miss one kind of choice. Read the bounds, and use `msmab show`.",
        )

    if filtered := sum(reply.filtered for reply in replies):
        message = f"{name}: a content filter withheld {filtered} of {len(replies)} replies"
        fix = (
            "Read the bounds beside the pick rate, since a filter does not pick prompts at random."
        )
        yield finding("answers-left-out", message, fix=fix)

    reasoned = sum(holds_reasoning(reply.text) for reply in replies)
    if reasoned and result.decoding and not result.decoding.reasoning:
        message = f"{name}: {reasoned} of {len(replies)} replies hold reasoning"
        yield finding("reasoned", message)
