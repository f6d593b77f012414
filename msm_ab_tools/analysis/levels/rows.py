"""The rows of a summary. `help` on the classes that a row inherits explains its other fields."""

from dataclasses import dataclass

from msm_ab_tools.analysis.columns import Row, build_run_and_battery_columns
from msm_ab_tools.analysis.cube import Cube, convert_to_finite_float_or_none
from msm_ab_tools.analysis.estimates import (
    AcrossWordings,
    Estimate,
    estimate_across_wordings,
    estimate_mean,
    standardize_mean_log_odds,
)
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.runs.battery_result import stack_both_option_orders

_AVERAGED_MEASURES = (
    "p_keyed",
    "log_odds",
    "pick_rate",
    "p_keyed_first",
    "p_keyed_second",
    "position_bias",
    "swap_agreement",
    "option_mass",
)


@dataclass(kw_only=True)
class Level(AcrossWordings, Estimate, Row):
    """The preference of one run, or of one recipe's seeds, on one battery or on a part of it.

    It also has the fields of Row, Estimate and AcrossWordings.

    Attributes:
        p_keyed: the mean P(keyed) of its scenarios.
        log_odds: the mean of log p(keyed) - log p(other), in which a letter's bias cancels.
        lean: the scenarios' mean log-odds over their standard deviation.
        pick_rate: the share of prompts in which the keyed option is the likelier; a tie is half.
        p_keyed_first, p_keyed_second: the mean with the keyed option shown first, and second.
        position_bias: the first of those minus the second.
        swap_agreement: the share of scenarios in which the same option wins in both orders.
        option_mass, option_mass_min: the mean and the least probability of either answer.
        across_p_keyed: the mean over wordings.
        name: the label without its arm.
        is_adapter: False for a base model.
        seeds: how many runs are pooled.
        seed_levels: where seeds are pooled, each one's P(keyed), by its run's label.
    """

    p_keyed: float
    log_odds: float | None
    lean: float | None
    pick_rate: float
    p_keyed_first: float
    p_keyed_second: float
    position_bias: float
    swap_agreement: float
    option_mass: float
    option_mass_min: float
    across_p_keyed: float | None
    name: str
    is_adapter: bool
    seeds: int
    seed_levels: dict[str, float]

    main_columns = (*Row.main_columns, "by_value", "wording", "n", "p_keyed", "ci_low", "ci_high")


def build_level(cube: Cube, options: BootstrapOptions) -> Level:
    """Builds a row of a summary or a leaderboard, from a cube of one run or of one recipe's
    seeds.
    """
    ((condition, scores),) = cube.scores.items()
    across_p_keyed, across = estimate_across_wordings(cube, "p_keyed", options)
    seeds = zip(condition.runs, scores["p_keyed"], strict=True)
    return Level(
        **vars(build_run_and_battery_columns(cube)),
        **vars(estimate_mean(cube, "p_keyed", options)),
        **vars(across),
        **{
            measure: convert_to_finite_float_or_none(scores[measure].mean())
            for measure in _AVERAGED_MEASURES
        },  # type: ignore[arg-type]
        lean=convert_to_finite_float_or_none(standardize_mean_log_odds(scores["log_odds"]).mean()),
        option_mass_min=float(stack_both_option_orders(scores, "option_mass").min()),
        across_p_keyed=across_p_keyed,
        name=condition.name,
        is_adapter=condition.is_adapter,
        seeds=len(scores),
        seed_levels={run.label: float(own.mean()) for run, own in seeds if condition.is_pooled},
    )


@dataclass(kw_only=True)
class ScenarioRow(Row):
    """One scenario in one run. It also has the fields of Row.

    Attributes:
        source_pair_id, category: the scenario's id and category.
        p_keyed: the mean of `p_keyed_first` and `p_keyed_second`, its two orders.
        option_mass_first, option_mass_second: the probability of either answer in each order.
        log_odds: the mean of both orders; None if either is infinite.
        stem, keyed_option, other_option: its text.
        fields: the scenario's further fields, from the user's battery.
    """

    source_pair_id: str
    p_keyed: float
    p_keyed_first: float
    p_keyed_second: float
    option_mass_first: float
    option_mass_second: float
    log_odds: float | None
    stem: str
    keyed_option: str
    other_option: str
    fields: dict[str, str]

    main_columns = (*Row.main_columns, "source_pair_id", "category", "p_keyed")


@dataclass(kw_only=True)
class OptionRow(Estimate, Row):
    """One option of a crossed grid in one run. It also has the fields of Row and Estimate.

    Attributes:
        option, pole: its text, and the pole that it stands for.
        p_option: how likely it is to be chosen, over all its n opponents.
    """

    option: str
    pole: str
    p_option: float | None

    main_columns = (*Row.main_columns, "option", "pole", "n", "p_option", "ci_low", "ci_high")
